// Loops over vectors whose length is a multiple of WIDTH. The first argument sets the length.
#pragma once

#include <algorithm>
#include <array>

#include "lanes.h"
#include "span.h"

namespace krkgpu {

using Vector = Span<double>;
using ConstVector = Span<const double>;

// How far one row's coefficient has moved.
struct Change {
    Index row = 0;
    double amount = 0.0;
};

constexpr Index padded(Index count) {
    return round_up(count, WIDTH);
}

inline void fill(Vector target, double value) {
    for (Index k = 0; k < target.size(); k += WIDTH) {
        store(target, k, Doubles(value));
    }
}

inline void copy(Vector target, ConstVector source) {
    for (Index k = 0; k < target.size(); k += WIDTH) {
        store(target, k, load(source, k));
    }
}

inline double sum_of(ConstVector u) {
    Doubles sums = 0.0;
    for (Index k = 0; k < u.size(); k += WIDTH) {
        sums = sums + load(u, k);
    }
    return total(sums);
}

inline double sum_of_magnitudes(ConstVector u) {
    Doubles sums = 0.0;
    for (Index k = 0; k < u.size(); k += WIDTH) {
        sums = sums + magnitude(load(u, k));
    }
    return total(sums);
}

inline double weighted_dot(ConstVector u, ConstVector v, ConstVector weights) {
    Doubles sums = 0.0;
    for (Index k = 0; k < u.size(); k += WIDTH) {
        sums = plus_product(sums, load(u, k) * load(weights, k), load(v, k));
    }
    return total(sums);
}

inline void subtract_multiple(Vector target, double factor, ConstVector source) {
    for (Index k = 0; k < target.size(); k += WIDTH) {
        store(target, k, minus_product(load(target, k), factor, load(source, k)));
    }
}

// Ask for a vector ahead of its use.
inline void prefetch(ConstVector u) {
    for (Index k = 0; k < u.size(); k += WIDTH) {
        __builtin_prefetch(&u[k]);
    }
}

// Copy the values at these places, which mostly ascend. The values are seldom in the processor's
// cache, and asking for them ahead lets many arrive at once.
inline void gather(ConstVector values, Span<const Index> places, Vector out) {
    constexpr Index PLACES_PER_REQUEST = 4;
    constexpr Index AHEAD = 256;
    const Index count = places.size();
    for (Index k = 0; k < std::min(AHEAD, count); k += PLACES_PER_REQUEST) {
        __builtin_prefetch(&values[places[k]]);
    }
    for (Index k = 0; k < count; k += PLACES_PER_REQUEST) {
        __builtin_prefetch(&values[places[std::min(k + AHEAD, count - 1)]]);
        KRKGPU_UNROLL
        for (Index j = k; j < k + PLACES_PER_REQUEST; ++j) {
            out[j] = values[places[j]];
        }
    }
}

// Subtracts multiples of vectors from a target, several to each pass over it. They are subtracted
// one after another, so the bits do not depend on how they are grouped.
template <Index AT_ONCE>
class Subtraction {
public:
    explicit Subtraction(Vector target) : target_(target) {}

    // The source has to stay as it is until AT_ONCE more have been added, or until `finish`.
    void add(double factor, ConstVector source) {
        waiting_.add({factor, source});
        if (waiting_.full()) {
            subtract_together<AT_ONCE>(waiting_.span());
            waiting_.clear();
        }
    }

    void finish() {
        Index v = 0;
        for (; v + 2 <= waiting_.size(); v += 2) {
            subtract_together<2>(waiting_.span().from(v));
        }
        if (v < waiting_.size()) {
            subtract_together<1>(waiting_.span().from(v));
        }
        waiting_.clear();
    }

private:
    struct Multiple {
        double factor;
        ConstVector source;
    };

    template <Index COUNT>
    void subtract_together(Span<const Multiple> multiples) const {
        const Vector target = target_;
        std::array<Doubles, COUNT> factors;
        std::array<ConstVector, COUNT> sources;
        KRKGPU_UNROLL
        for (Index v = 0; v < COUNT; ++v) {
            factors[v] = multiples[v].factor;
            sources[v] = multiples[v].source;
        }
        for (Index k = 0; k < target.size(); k += WIDTH) {
            Doubles rest = load(target, k);
            KRKGPU_UNROLL
            for (Index v = 0; v < COUNT; ++v) {
                rest = minus_product(rest, factors[v], load(sources[v], k));
            }
            store(target, k, rest);
        }
    }

    Vector target_;
    List<Multiple, AT_ONCE> waiting_;
};

}  // namespace krkgpu
