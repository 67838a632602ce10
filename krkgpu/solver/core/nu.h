// What nu-SVM and the SVM of one class do to the present point of a fit. multiplier.h says when.

#pragma once

#include <algorithm>
#include <cmath>

#include "iterate.h"
#include "rows.h"
#include "span.h"
#include "vectors.h"

namespace krkgpu {

// What nu fixes, as its share of the sum of the rows' limits.
enum class Constraint : Index {
    none,
    sum,   // sum(beta), for one class.
    size,  // sum(|beta|), beside sum(beta) = 0.
};

inline void set_epsilon(Iterate& at, double epsilon) {
    const double change = epsilon - at.epsilon;
    for (Index i = 0; i < at.n; ++i) {
        at.linear[i] -= change * at.y[i];
        at.g[i] -= change * at.y[i];
    }
    at.epsilon = epsilon;
}

// Return the greatest size that two classes can have, since each must have half of it.
inline double greatest_size(const Iterate& at) {
    double above = 0.0;
    double below = 0.0;
    for (Index i = 0; i < at.n; ++i) {
        above += at.hi[i];
        below -= at.lo[i];
    }
    return 2 * std::min(above, below);
}

// A solution that is kept to be mixed. Its residuals are z - K beta.
struct Kept {
    Vector beta;
    Vector residuals;
};

inline void keep(const Iterate& at, Kept kept) {
    for (Index i = 0; i < kept.beta.size(); ++i) {
        kept.beta[i] = at.beta[i];
        kept.residuals[i] = at.g[i] + at.epsilon * at.y[i];
    }
}

// Move to `share` of the way from one solution to another. What is equal in both stays exact.
inline void mix(Iterate& at, Kept from, Kept to, double share, double epsilon) {
    for (Index i = 0; i < from.beta.size(); ++i) {
        const double target = at.linear[i] + at.epsilon * at.y[i];
        const double beta = from.beta[i] + share * (to.beta[i] - from.beta[i]);
        if (beta * at.y[i] < 0.0) {
            const double lo = at.lo[i];
            at.y[i] = -at.y[i];
            at.lo[i] = 0.0 - at.hi[i];
            at.hi[i] = 0.0 - lo;
        }
        at.beta[i] = std::clamp(beta, at.lo[i], at.hi[i]);
        at.linear[i] = target - epsilon * at.y[i];
        at.g[i] =
            from.residuals[i] + share * (to.residuals[i] - from.residuals[i]) - epsilon * at.y[i];
    }
    at.epsilon = epsilon;
}

// The multiplier of one side's sum. As in LIBSVM, it is the middle of its range if no row is free.
struct Level {
    double value = 0.0;
    double slack = 0.0;
};

inline Level level_of_side(const Iterate& at, double side) {
    Survey found{-FAR, FAR};
    double g_of_free = 0.0;
    for (Index i = 0; i < at.n; ++i) {
        const bool can_change_sides = at.is_two_sided && at.beta[i] == 0.0;
        if (at.weight[i] == 0.0 || (at.y[i] != side && !can_change_sides)) {
            continue;
        }
        const double g = at.g[i] + at.epsilon * (at.y[i] - side);
        const bool can_grow = std::abs(at.beta[i]) < at.hi[i] - at.lo[i];
        const bool can_dwindle = at.beta[i] != 0.0;
        if (side > 0.0 ? can_grow : can_dwindle) {
            found.top = std::max(found.top, g);
        }
        if (side > 0.0 ? can_dwindle : can_grow) {
            found.bottom = std::min(found.bottom, g);
        }
        if (can_grow && can_dwindle) {
            ++found.free;
            g_of_free += g;
        }
    }
    if (found.free > 0) {
        return {g_of_free / static_cast<double>(found.free), 0.0};
    }
    const bool has_both_ends = found.top > -FAR && found.bottom < FAR;
    return {intercept_without_free_rows(found),
            has_both_ends ? std::max(-found.violation(), 0.0) / 2 : 0.0};
}

// Return by how much the rows whose gradient is above a level could still rise.
inline double room_above(const Iterate& at, double level) {
    Doubles room = 0.0;
    for (Index k = 0; k < at.n; k += WIDTH) {
        room = room + if_less(level, load(at.g, k), load(at.hi, k) - load(at.beta, k), 0.0);
    }
    return total(room);
}

// Raise the coefficients of one class by `amount` in all, those of the largest gradient first.
// Return how many changes that has made. The gradient is left to the caller.
inline Index raise_by(Iterate& at, double amount, Span<Change> changes) {
    constexpr Index HALVINGS = 24;
    const auto [least, greatest] = std::minmax_element(at.g.begin(), at.g.begin() + at.n);
    double enough = *least - 1.0;
    double too_little = *greatest;
    for (Index halving = 0; halving < HALVINGS; ++halving) {
        const double middle = (enough + too_little) / 2;
        (room_above(at, middle) >= amount ? enough : too_little) = middle;
    }
    Index count = 0;
    for (const double level : {too_little, enough}) {
        for (Index i = 0; i < at.n && amount > 0.0; ++i) {
            const double room = at.hi[i] - at.beta[i];
            if (at.g[i] > level && room > 0.0) {
                changes[count++] = {i, std::min(room, amount)};
                at.beta[i] = room <= amount ? at.hi[i] : at.beta[i] + amount;
                amount -= room;
            }
        }
    }
    return count;
}

}  // namespace krkgpu
