// Arithmetic on several numbers at a time.
//
// The number of lanes is set by the code that uses them, and not by the processor. Narrow registers
// are simply used several at a time. Every sum therefore has the same order on every processor.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>

#include "registers.h"
#include "span.h"

namespace krkgpu {

// The lanes of the solver's loops. Its vectors are padded to a multiple of this.
constexpr Index WIDTH = 8;

// Stands for infinity, which `Tags` cannot take.
constexpr double FAR = 1e300;

template <class T, Index N>
struct Lanes {
    using Register = typename registers::Of<T>::Values;
    using Bits = typename registers::Of<T>::Bits;
    static constexpr Index PER_REGISTER = registers::BYTES / Index{sizeof(T)};
    static constexpr Index PARTS = N / PER_REGISTER;
    static_assert(PARTS * PER_REGISTER == N);

    Register parts[PARTS];  // NOLINT(*-avoid-c-arrays): a template argument would lose its size.

    Lanes() = default;

    // A number stands for itself in every lane.
    KRKGPU_INLINE Lanes(T value) {
        KRKGPU_UNROLL
        for (Index p = 0; p < PARTS; ++p) {
            parts[p] = value - Register{};
        }
    }

    KRKGPU_INLINE static Lanes load(Span<const T> array, Index start) {
        const T* source = array.part(start, N).begin();
        Lanes result;
        KRKGPU_UNROLL
        for (Index p = 0; p < PARTS; ++p) {
            using Unaligned = typename registers::Of<T>::Unaligned;
            result.parts[p] = *reinterpret_cast<const Unaligned*>(source + p * PER_REGISTER);
        }
        return result;
    }

    KRKGPU_INLINE friend void store(Span<T> array, Index start, const Lanes& values) {
        T* target = array.part(start, N).begin();
        KRKGPU_UNROLL
        for (Index p = 0; p < PARTS; ++p) {
            using Unaligned = typename registers::Of<T>::Unaligned;
            *reinterpret_cast<Unaligned*>(target + p * PER_REGISTER) = values.parts[p];
        }
    }

    KRKGPU_INLINE T operator[](Index lane) const {
        return parts[lane / PER_REGISTER][lane % PER_REGISTER];
    }

    KRKGPU_INLINE void set(Index lane, T value) {
        parts[lane / PER_REGISTER][lane % PER_REGISTER] = value;
    }

    // Apply a function to the first registers of the arguments, then to the second, and so on.
    template <class Function, class... Arguments>
    KRKGPU_INLINE static Lanes map(Function function, const Arguments&... arguments) {
        Lanes result;
        KRKGPU_UNROLL
        for (Index p = 0; p < PARTS; ++p) {
            result.parts[p] = function(arguments.parts[p]...);
        }
        return result;
    }

    KRKGPU_INLINE friend Lanes operator+(const Lanes& a, const Lanes& b) {
        return map([](Register x, Register y) { return x + y; }, a, b);
    }

    KRKGPU_INLINE friend Lanes operator-(const Lanes& a, const Lanes& b) {
        return map([](Register x, Register y) { return x - y; }, a, b);
    }

    KRKGPU_INLINE friend Lanes operator*(const Lanes& a, const Lanes& b) {
        return map([](Register x, Register y) { return x * y; }, a, b);
    }

    KRKGPU_INLINE friend Lanes operator/(const Lanes& a, const Lanes& b) {
        return map([](Register x, Register y) { return x / y; }, a, b);
    }

    KRKGPU_INLINE friend Lanes operator-(const Lanes& a) {
        return map([](Register x) { return -x; }, a);
    }

    // Return sum + a * b.
    KRKGPU_INLINE friend Lanes plus_product(const Lanes& sum, const Lanes& a, const Lanes& b) {
        const auto fused = [](Register s, Register x, Register y) {
            return registers::multiply_add(x, y, s);
        };
        return map(fused, sum, a, b);
    }

    // Return sum - a * b.
    KRKGPU_INLINE friend Lanes minus_product(const Lanes& sum, const Lanes& a, const Lanes& b) {
        return plus_product(sum, -a, b);
    }

    // Return a where it is the larger, and b otherwise, which includes any NaN.
    KRKGPU_INLINE friend Lanes larger(const Lanes& a, const Lanes& b) {
        return map([](Register x, Register y) { return registers::larger(x, y); }, a, b);
    }

    KRKGPU_INLINE friend Lanes if_less(const Lanes& a, const Lanes& b, const Lanes& then,
                                       const Lanes& otherwise) {
        const auto choose = [](Register x, Register y, Register yes, Register no) {
            return x < y ? yes : no;
        };
        return map(choose, a, b, then, otherwise);
    }

    // Return a where it is the smaller, and b otherwise.
    KRKGPU_INLINE friend Lanes smaller(const Lanes& a, const Lanes& b) {
        return map([](Register x, Register y) { return registers::smaller(x, y); }, a, b);
    }

    KRKGPU_INLINE friend Lanes magnitude(const Lanes& a) { return larger(a, -a); }

    // Return a number in which bit k says whether a < b in lane k.
    KRKGPU_INLINE friend std::uint64_t less_bits(const Lanes& a, const Lanes& b) {
        std::uint64_t bits = 0;
        KRKGPU_UNROLL
        for (Index p = 0; p < PARTS; ++p) {
            bits |= registers::less_bits(a.parts[p], b.parts[p]) << (p * PER_REGISTER);
        }
        return bits;
    }

    // Combine the upper half of the lanes with the lower half, and so on until one is left.
    template <class Combine>
    KRKGPU_INLINE T fold(Combine combine) const {
        Lanes rest = *this;
        KRKGPU_UNROLL
        for (Index half = PARTS / 2; half > 0; half /= 2) {
            KRKGPU_UNROLL
            for (Index p = 0; p < half; ++p) {
                rest.parts[p] = combine(rest.parts[p], rest.parts[p + half]);
            }
        }
        return registers::fold(rest.parts[0], combine);
    }

    KRKGPU_INLINE friend T total(const Lanes& a) {
        return a.fold([](Register x, Register y) { return x + y; });
    }

    KRKGPU_INLINE friend T largest(const Lanes& a) {
        return a.fold([](Register x, Register y) { return registers::larger(x, y); });
    }
};

using Doubles = Lanes<double, WIDTH>;
using Square = std::array<Doubles, WIDTH>;  // A matrix of WIDTH by WIDTH, by rows.

KRKGPU_INLINE Doubles load(Span<const double> array, Index start) {
    return Doubles::load(array, start);
}

// Store WIDTH doubles as T, and load them back.
template <class T>
KRKGPU_INLINE void store_as(Span<T> array, Index start, const Doubles& values) {
    using Converted [[gnu::vector_size(sizeof(T) * Doubles::PER_REGISTER)]] = T;
    KRKGPU_UNROLL
    for (Index p = 0; p < Doubles::PARTS; ++p) {
        const Converted part = __builtin_convertvector(values.parts[p], Converted);
        const Span<T> target = array.part(start + p * Doubles::PER_REGISTER, Doubles::PER_REGISTER);
        std::memcpy(target.begin(), &part, sizeof part);
    }
}

template <class T>
KRKGPU_INLINE Doubles load_as_doubles(Span<const T> array, Index start) {
    using Stored [[gnu::vector_size(sizeof(T) * Doubles::PER_REGISTER)]] = T;
    Doubles values;
    KRKGPU_UNROLL
    for (Index p = 0; p < Doubles::PARTS; ++p) {
        Stored part;
        const Index first = start + p * Doubles::PER_REGISTER;
        std::memcpy(&part, array.part(first, Doubles::PER_REGISTER).begin(), sizeof part);
        values.parts[p] = __builtin_convertvector(part, Doubles::Register);
    }
    return values;
}

// Return every other lane of a and then of b, from lane FIRST on.
template <std::size_t FIRST>
KRKGPU_INLINE Doubles every_other(const Doubles& a, const Doubles& b) {
    const auto part = [&](Index p) {
        return p < Doubles::PARTS ? a.parts[p] : b.parts[p - Doubles::PARTS];
    };
    Doubles result;
    KRKGPU_UNROLL
    for (Index p = 0; p < Doubles::PARTS; ++p) {
        result.parts[p] = registers::every_other<FIRST>(part(2 * p), part(2 * p + 1));
    }
    return result;
}

// Return in lane k the total of row k.
KRKGPU_INLINE Doubles row_totals(Square rows) {
    KRKGPU_UNROLL
    for (Index left = WIDTH / 2; left > 0; left /= 2) {
        KRKGPU_UNROLL
        for (Index k = 0; k < left; ++k) {
            const Doubles a = rows[2 * k];
            const Doubles b = rows[2 * k + 1];
            rows[k] = every_other<0>(a, b) + every_other<1>(a, b);
        }
    }
    return rows[0];
}

// Dealing the 64 numbers into two piles three times takes each from (i, j) to (j, i).
KRKGPU_INLINE Square transposed(Square rows) {
    KRKGPU_UNROLL
    for (Index deal = 0; deal < 3; ++deal) {
        Square dealt;
        KRKGPU_UNROLL
        for (Index k = 0; k < WIDTH / 2; ++k) {
            dealt[k] = every_other<0>(rows[2 * k], rows[2 * k + 1]);
            dealt[k + WIDTH / 2] = every_other<1>(rows[2 * k], rows[2 * k + 1]);
        }
        KRKGPU_UNROLL
        for (Index k = 0; k < WIDTH; ++k) {
            rows[k] = dealt[k];
        }
    }
    return rows;
}

// Return the lanes after this one, with zeros up to it.
KRKGPU_INLINE Doubles lanes_after(const Doubles& values, Index lane) {
    static constexpr std::array<double, WIDTH> NUMBERS = {0, 1, 2, 3, 4, 5, 6, 7};
    return if_less(static_cast<double>(lane), load({NUMBERS.data(), WIDTH}, 0), values, 0.0);
}

// Call a function with the number of each bit that is set.
template <class Function>
KRKGPU_INLINE void for_each_bit(std::uint64_t bits, Function function) {
    for (; bits != 0; bits &= bits - 1) {
        function(Index{__builtin_ctzll(bits)});
    }
}

// Return 1 / x within 0.3%, for a positive x. It is much quicker than a division, and unlike the
// processors' own estimates it is the same on all of them.
KRKGPU_INLINE Doubles rough_reciprocal(const Doubles& x) {
    const auto negate_exponent = [](Doubles::Register value) {
        constexpr std::uint64_t ABOUT_TWICE_THE_BITS_OF_ONE = 0x7FDE623822FC16E6;
        const auto bits = reinterpret_cast<Doubles::Bits>(value);
        return reinterpret_cast<Doubles::Register>(ABOUT_TWICE_THE_BITS_OF_ONE - bits);
    };
    const Doubles guess = Doubles::map(negate_exponent, x);
    return guess * minus_product(2.0, x, guess);  // One step of Newton's method.
}

// Writes each value's place into its last bits, so that a maximum also tells where it was found.
class Tags {
public:
    // The values of so many places are to be tagged, in their order.
    KRKGPU_INLINE explicit Tags(Index places)
        : mask_(~std::uint64_t{0} >> __builtin_clzll(static_cast<std::uint64_t>(places) | WIDTH)) {
        KRKGPU_UNROLL
        for (Index k = 0; k < Doubles::PER_REGISTER; ++k) {
            next_places_[k] = static_cast<std::uint64_t>(k);
        }
    }

    // Tag the values of the next WIDTH places.
    KRKGPU_INLINE Doubles tag_next(const Doubles& values) {
        Doubles result;
        KRKGPU_UNROLL
        for (Index p = 0; p < Doubles::PARTS; ++p) {
            const Doubles::Bits cleared = reinterpret_cast<Doubles::Bits>(values.parts[p]) & ~mask_;
            result.parts[p] = reinterpret_cast<Doubles::Register>(cleared | next_places_);
            next_places_ += static_cast<std::uint64_t>(Doubles::PER_REGISTER);
        }
        return result;
    }

    KRKGPU_INLINE Index place_of(double tagged_value) const {
        std::uint64_t bits = 0;
        std::memcpy(&bits, &tagged_value, sizeof bits);
        return static_cast<Index>(bits & mask_);
    }

private:
    Doubles::Bits next_places_{};
    std::uint64_t mask_;
};

}  // namespace krkgpu
