// A kernel's function, which turns the pairwise value of two points into an entry of K.
//
// The exponential is 2^k exp(r), with r small and exp(r) a polynomial (Cody and Waite, "Software
// Manual for the Elementary Functions", 1980).
#pragma once

#include <algorithm>
#include <array>
#include <limits>

#include "lanes.h"
#include "vectors.h"

namespace krkgpu {

// What the pairwise value of two points is.
enum class Measure : Index {
    squared_distance,  // The entry is exp(-gamma value).
    dot_product,       // The entry is (gamma value + coef0)^degree.
};

struct Kernel {
    Measure measure = Measure::squared_distance;
    double gamma = 0.0;
    Index degree = 0;
    double coef0 = 0.0;

    bool operator==(const Kernel& other) const {
        return measure == other.measure && gamma == other.gamma && degree == other.degree &&
               coef0 == other.coef0;
    }
};

constexpr double LOG2_E = 1.4426950408889634;

// Adding this rounds a small number to a whole one, k, and leaves 2^k's exponent in the last bits.
template <class T>
constexpr T ROUNDER =
    T{1.5} / std::numeric_limits<T>::epsilon() + T{std::numeric_limits<T>::max_exponent - 1};

// Return 2^k, given k + ROUNDER.
template <class T, Index N>
KRKGPU_INLINE Lanes<T, N> power_of_two(const Lanes<T, N>& shifted) {
    using Register = typename Lanes<T, N>::Register;
    using Bits = typename Lanes<T, N>::Bits;
    const auto to_exponent = [](Register x) {
        constexpr int FRACTION_BITS = std::numeric_limits<T>::digits - 1;
        return reinterpret_cast<Register>(reinterpret_cast<Bits>(x) << FRACTION_BITS);
    };
    return Lanes<T, N>::map(to_exponent, shifted);
}

// Evaluate a polynomial by Horner's rule. The coefficient of the highest power comes first.
template <class T, Index N, std::size_t TERMS>
KRKGPU_INLINE Lanes<T, N> polynomial(const std::array<T, TERMS>& coefficients,
                                     const Lanes<T, N>& x) {
    Lanes<T, N> sum = coefficients[0];
    KRKGPU_UNROLL
    for (std::size_t k = 1; k < TERMS; ++k) {
        sum = plus_product(coefficients[k], sum, x);
    }
    return sum;
}

// exp(r) for |r| <= ln(2) / 2. It is Taylor's series to degree 15, with the last four powers traded
// for lower ones by Chebyshev's polynomials.
constexpr std::array<double, 12> EXP_SERIES = {
    2.511487016770692e-08,
    2.763264060292086e-07,
    2.755722495622737e-06,
    2.4801485479363404e-05,
    0.0001984126990921974,
    0.0013888888952317937,
    0.008333333333309526,
    0.04166666666648808,
    0.16666666666666702,
    0.5000000000000019,
    1.0,
    1.0,
};

// Return exp(x) within one unit in the last place, or 0 where x is not above the floor.
template <Index N>
KRKGPU_INLINE Lanes<double, N> exponential(const Lanes<double, N>& x, double floor) {
    // ln 2 in two parts. The first has 32 significant bits, so its product with k is exact.
    constexpr double LN2_HIGH = 0x1.62e42feep-1;
    constexpr double LN2_LOW = 1.9082149292705877e-10;
    const auto shifted = plus_product(ROUNDER<double>, x, LOG2_E);
    const auto k = shifted - ROUNDER<double>;
    const auto r = minus_product(minus_product(x, k, LN2_HIGH), k, LN2_LOW);
    return if_less(floor, x, polynomial(EXP_SERIES, r) * power_of_two(shifted), 0.0);
}

template <class T, Index N>
KRKGPU_INLINE Lanes<T, N> raised(const Lanes<T, N>& base, Index degree) {
    Lanes<T, N> power = base;
    for (Index k = 1; k < degree; ++k) {
        power = power * base;
    }
    return power;
}

// Write a function of each value. Four registers go in step, so that each fills the others' waits.
template <class Function>
KRKGPU_INLINE void transform(ConstVector values, Vector out, Function function) {
    constexpr Index IN_STEP = std::max(WIDTH, 4 * Doubles::PER_REGISTER);
    Index k = 0;
    for (; k + IN_STEP <= values.size(); k += IN_STEP) {
        store(out, k, function(Lanes<double, IN_STEP>::load(values, k)));
    }
    for (; k < values.size(); k += WIDTH) {
        store(out, k, function(load(values, k)));
    }
}

// Turn pairwise values into entries. Those of the RBF kernel that are below exp(floor) become 0.
inline void apply_kernel(Kernel kernel, double floor, ConstVector pairwise, Vector out) {
    if (kernel.measure == Measure::squared_distance) {
        transform(pairwise, out, [=](const auto& squares) __attribute__((always_inline)) {
            return exponential(squares * -kernel.gamma, floor);
        });
    } else {
        transform(pairwise, out, [=](const auto& dots) __attribute__((always_inline)) {
            return raised(plus_product(kernel.coef0, dots, kernel.gamma), kernel.degree);
        });
    }
}

}  // namespace krkgpu
