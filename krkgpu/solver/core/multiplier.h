// The search for the multiplier of a nu-SVM's second constraint, sum(|beta|) = wanted.
//
// The multiplier is epsilon in a regression, and the margin rho in a classification. For any one
// value the problem is an ordinary one, and the *size* of its solution, sum(|beta|), is monotonic
// in that value. So this is the secant method, on logarithms, within a bracket. It ends by mixing
// two solutions, one on each side. See "nu-SVM and one class" in docs/solver.md.

#pragma once

#include <algorithm>
#include <cmath>

#include "span.h"

namespace krkgpu {

// What the solver has to do next.
enum class Step : Index {
    solve,   // Solve for `value`, to `tolerance`, and report the size.
    accept,  // The last solution is the answer.
    mix,     // Take `share` of the large trial, and the rest of the small one.
    give_up,
};

struct Trial {
    double value = -1.0;  // Negative while there is none.
    double size = 0.0;
    double tolerance = 0.0;

    bool is_known() const { return value >= 0.0; }
};

// Python uses it too, for large fits, so all its fields are plain and public.
struct MultiplierSearch {
    double wanted = 0.0;
    double tol = 0.0;
    double direction = 0.0;  // 1 for rho, with which the size grows, and -1 for epsilon.
    double value = 0.0;
    double tolerance = 0.0;
    double share = 0.0;
    double floor = 0.0;       // The least value that is tried.
    double slope = 0.0;       // Of log(size) against log(value), without its sign.
    double reach = 0.0;       // Doubles while the shortest steps do not cross the answer.
    double strictness = 0.0;  // Falls each time that a mix is not good enough.
    Index trials = 0;
    Trial small;
    Trial large;
    Trial last;

    void begin(double wanted_size, double fit_tol, bool is_rho, double first_value) {
        constexpr double FIRST_SHARE = 0.2;
        *this = {};
        wanted = wanted_size;
        tol = fit_tol;
        direction = is_rho ? 1.0 : -1.0;
        floor = is_rho ? tol : 0.0;
        value = std::max(first_value, floor);
        slope = is_rho ? 0.3 : 1.0;
        reach = strictness = 1.0;
        tolerance = std::max(tight(), FIRST_SHARE * value);
    }

    // What the answer is held to. The scores of a classification are divided by rho.
    double final_tolerance() const { return direction > 0.0 ? tol * std::min(1.0, value) : tol; }

    Step after(double size) {
        constexpr Index MOST_TRIALS = 200;
        constexpr double EQUAL = 1e-12;
        if (++trials > MOST_TRIALS) {
            return Step::give_up;
        }
        const bool is_large = size > wanted;
        const bool is_met = std::abs(size - wanted) <= EQUAL * wanted;
        const bool is_past_floor = value <= floor && is_large == (direction > 0.0);
        if (is_past_floor && direction > 0.0) {
            return at_least_margin();
        }
        if ((is_met || is_past_floor) && !is_tight(tolerance)) {
            tolerance = tight();
            return Step::solve;
        }
        if (is_met || is_past_floor) {
            return Step::accept;
        }
        const Trial now{value, size, tolerance};
        (is_large ? large : small) = now;
        Trial& other = is_large ? small : large;
        const double width = std::abs(other.value - value);
        if (!is_tight(other.tolerance) && other.tolerance > width / 2) {
            other = {};  // It was too rough to say on which side the answer lies.
        }
        if (other.is_known() && is_tight(tolerance) && width <= 2 * resolution()) {
            share = (wanted - small.size) / (large.size - small.size);
            value = share * large.value + (1.0 - share) * small.value;
            return Step::mix;
        }
        move_on(now, other);
        return Step::solve;
    }

    // A margin below the tolerance decides nothing, so the fit has no answer that we could promise.
    Step at_least_margin() {
        constexpr double SURE_SHARE = 0.1;
        if (tolerance <= SURE_SHARE * value) {
            return Step::give_up;
        }
        tolerance = SURE_SHARE * value;
        return Step::solve;
    }

    // The mixed solution is not optimal enough, so search on from it.
    void reject() {
        strictness /= 4;
        small = large = last = {};
        tolerance = tight();
    }

    double resolution() const { return strictness * final_tolerance() / 2; }
    double tight() const { return resolution() / 2; }
    bool is_tight(double given) const { return given <= 1.5 * tight(); }

    // An epsilon of 0 has to have a logarithm too.
    double shifted(double plain) const { return direction > 0.0 ? plain : plain + tol; }

    double secant_from(const Trial& now) {
        constexpr double MOST_FACTOR = 4.0;
        if (last.is_known() && last.value != now.value) {
            const double rise = direction * std::log(now.size / last.size);
            const double measured = rise / std::log(shifted(now.value) / shifted(last.value));
            slope = measured > 0.0 && std::isfinite(measured) ? measured : slope / 4;
        }
        const double factor = std::exp(direction * std::log(wanted / now.size) / slope);
        return now.value +
               shifted(now.value) * (std::clamp(factor, 1.0 / MOST_FACTOR, MOST_FACTOR) - 1.0);
    }

    void move_on(const Trial& now, const Trial& other) {
        constexpr double SHARE_OF_STEP = 0.5;
        constexpr double DECAY = 0.9;  // So rough trials cannot mislead the search for ever.
        const bool is_large = now.size > wanted;
        const bool is_same_side = last.is_known() && (last.size > wanted) == is_large;
        const double way = is_large ? -direction : direction;
        double step = std::abs(secant_from(now) - now.value);
        const double shortest = 1.5 * resolution() * (is_same_side ? reach : 1.0);
        reach = step < shortest && is_same_side ? 2 * reach : 1.0;
        step = std::max(step, shortest);
        if (other.is_known() && step >= std::abs(other.value - now.value)) {
            value = (now.value + other.value) / 2;
        } else {
            value = std::max(now.value + way * step, floor);
        }
        const double allowed = SHARE_OF_STEP * std::pow(DECAY, static_cast<double>(trials));
        tolerance = std::max(tight(), allowed * std::abs(value - now.value));
        last = now;
    }
};

}  // namespace krkgpu
