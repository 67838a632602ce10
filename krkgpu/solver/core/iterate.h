// The present point of one fit:
//
//     maximise    z'beta - epsilon |beta| - beta'K beta / 2
//     subject to  sum(beta) = C total  and  lo <= beta <= hi.
//
// Each row is on one *side* y, +1 or -1, and within a round it keeps to that half of its box. There
// the objective has the gradient g = z - epsilon y - K beta. The fit has converged when
//
//     max(g[beta < hi]) - min(g[beta > lo]) < tol,
//
// which is LIBSVM's rule (Fan, Chen and Lin, JMLR 6, 2005). A row of a regression that is at 0
// counts on both sides. "Optimality and the stopping rule" in docs/solver.md derives this.
#pragma once

#include <algorithm>

#include "lanes.h"
#include "method.h"
#include "span.h"
#include "vectors.h"

namespace krkgpu {

// How far from optimal a point is.
struct Survey {
    double top = 0.0;        // max(g[beta < hi]).
    double bottom = 0.0;     // min(g[beta > lo]).
    Index free = 0;          // How many rows are strictly between their bounds.
    double intercept = 0.0;  // b.

    double violation() const { return top - bottom; }
    double middle() const { return (top + bottom) / 2; }
};

// A chain is padded to a multiple of WIDTH with rows of weight 0, which do not train.
struct Iterate {
    Iterate(Arena& arena, Index most_rows)
        : y(arena.take<double>(most_rows)),
          linear(arena.take<double>(most_rows)),
          weight(arena.take<double>(most_rows)),
          beta(arena.take<double>(most_rows)),
          g(arena.take<double>(most_rows)),
          lo(arena.take<double>(most_rows)),
          hi(arena.take<double>(most_rows)) {}

    Index n = 0;
    double epsilon = 0.0;
    bool is_two_sided = false;  // Whether rows at 0 may change sides.
    Vector y;
    Vector linear;  // z - epsilon y.
    Vector weight;
    Vector beta;
    Vector g;
    Vector lo;
    Vector hi;
};

// Widen `top` and `bottom` by what the rows at 0 would gain on their other side, where their
// gradient is g + 2 epsilon y.
inline void survey_other_sides(const Iterate& at, Survey& found) {
    Doubles top = found.top;
    Doubles minus_bottom = -found.bottom;
    for (Index k = 0; k < at.n; k += WIDTH) {
        const Doubles y = load(at.y, k);
        const Doubles other = plus_product(load(at.g, k), 2.0 * at.epsilon, y);
        // A penalty of FAR rules out the rows that are not at 0, and those that do not train.
        const Doubles unless_at_zero = if_less(0.0, y * load(at.beta, k), FAR, 0.0);
        const Doubles penalty = if_less(0.0, load(at.weight, k), unless_at_zero, FAR);
        top = larger(if_less(y, 0.0, other - penalty, -FAR), top);
        minus_bottom = larger(if_less(0.0, y, -other - penalty, -FAR), minus_bottom);
    }
    found.top = largest(top);
    found.bottom = -largest(minus_bottom);
}

// Without free rows, any intercept from top to bottom is optimal. One of the two may be missing.
inline double intercept_without_free_rows(const Survey& found) {
    if (found.top <= -FAR) {
        return found.bottom;
    }
    return found.bottom >= FAR ? found.top : found.middle();
}

inline Survey survey(const Iterate& at) {
    Doubles top = -FAR;
    Doubles minus_bottom = -FAR;
    Doubles free = 0.0;
    Doubles g_of_free = 0.0;
    for (Index k = 0; k < at.n; k += WIDTH) {
        const Doubles beta = load(at.beta, k);
        const Doubles g = load(at.g, k);
        const Doubles lo = load(at.lo, k);
        const Doubles hi = load(at.hi, k);
        top = larger(if_less(beta, hi, g, -FAR), top);
        minus_bottom = larger(if_less(lo, beta, -g, -FAR), minus_bottom);
        const Doubles is_free = if_less(beta, hi, if_less(lo, beta, 1.0, 0.0), 0.0);
        free = free + is_free;
        g_of_free = plus_product(g_of_free, is_free, g);
    }
    Survey found{largest(top), -largest(minus_bottom), static_cast<Index>(total(free))};
    if (at.is_two_sided) {
        survey_other_sides(at, found);
    }
    if (found.free > 0) {
        found.intercept = total(g_of_free) / total(free);
    } else {
        found.intercept = intercept_without_free_rows(found);
    }
    return found;
}

// Put each row that is at 0 on the side of its residual, for this intercept.
inline void choose_sides(Iterate at, double intercept) {
    for (Index k = 0; k < at.n; k += WIDTH) {
        const Doubles y = load(at.y, k);
        const Doubles g = load(at.g, k);
        const Doubles lo = load(at.lo, k);
        const Doubles hi = load(at.hi, k);
        const Doubles residual = plus_product(g, at.epsilon, y) - intercept;
        const Doubles is_on_wrong_side = if_less(y * residual, 0.0, 1.0, 0.0);
        const Doubles flips = if_less(0.0, y * load(at.beta, k), 0.0, is_on_wrong_side);
        const Doubles shift = if_less(0.0, flips, 2.0 * at.epsilon * y, 0.0);
        store(at.y, k, if_less(0.0, flips, -y, y));
        store(at.g, k, g + shift);
        store(at.linear, k, load(at.linear, k) + shift);
        store(at.lo, k, if_less(0.0, flips, 0.0 - hi, lo));
        store(at.hi, k, if_less(0.0, flips, 0.0 - lo, hi));
    }
}

// Return the number, from 1 to `ratio` = new C / old C, by which to multiply beta for a warm start
// (DeCoste and Wagstaff, KDD 2000). See "Chains and warm starts" in docs/solver.md.
inline double choose_scale(const Iterate& at, Index free, bool has_large_factor, double ratio) {
    Doubles support = 0.0;      // Counts the rows that are not at 0.
    Doubles linear_part = 0.0;  // (z - epsilon y)'beta.
    Doubles quadratic = 0.0;    // beta'K beta.
    for (Index k = 0; k < at.n; k += WIDTH) {
        const Doubles beta = load(at.beta, k);
        const Doubles linear = load(at.linear, k);
        support = support + if_less(0.0, beta * load(at.y, k), 1.0, 0.0);
        linear_part = plus_product(linear_part, beta, linear);
        quadratic = plus_product(quadratic, beta, linear - load(at.g, k));
    }
    const Index bounded = static_cast<Index>(total(support)) - free;
    if (bounded == 0 || ratio > MAX_SCALE) {  // With none bounded, beta is still optimal.
        return 1.0;
    }
    if (free <= bounded || has_large_factor || !(total(quadratic) > 0.0)) {
        return ratio;  // Keeps every row in its place, and so the face and its factor.
    }
    return std::clamp(total(linear_part) / total(quadratic), 1.0, ratio);
}

// Set the box for a new C, and multiply beta by `scale`. With `keeps_bounded`, the rows that were
// at their limit go to the new one exactly.
inline void rescale(Iterate at, double c, double scale, bool keeps_bounded) {
    for (Index k = 0; k < at.n; k += WIDTH) {
        const Doubles y = load(at.y, k);
        const Doubles limit = c * load(at.weight, k);
        const Doubles alpha = y * load(at.beta, k);
        Doubles scaled = smaller(scale * alpha, limit);
        if (keeps_bounded) {
            scaled = if_less(alpha, load(at.hi, k) - load(at.lo, k), scaled, limit);
        }
        store(at.beta, k, y * scaled);
        store(at.lo, k, if_less(y, 0.0, 0.0 - limit, 0.0));
        store(at.hi, k, if_less(y, 0.0, 0.0, limit));
        if (scale != 1.0) {
            const Doubles linear = load(at.linear, k);
            store(at.g, k, minus_product(linear, scale, linear - load(at.g, k)));
        }
    }
}

}  // namespace krkgpu
