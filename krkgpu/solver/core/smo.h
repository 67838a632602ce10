// Sequential minimal optimisation on the working set.
//
// A step raises beta_i and lowers beta_j by the same amount, and the objective gains
//
//     step (g_i - g_j) - step^2 curvature / 2,    where curvature = K_ii + K_jj - 2 K_ij.
//
// The pair is chosen by the second-order rule of Fan, Chen and Lin (JMLR 6, 2005). See "SMO" in
// docs/solver.md.
#pragma once

#include <algorithm>

#include "lanes.h"
#include "method.h"
#include "vectors.h"
#include "working_set.h"

namespace krkgpu {

// Return the size of the entries in a row with this diagonal. The floors of the curvature and of a
// pivot are relative to it, since one huge point makes the entries of all others tiny.
inline double size_of_entries(double k_ii) {
    return std::max(k_ii, LEAST_DIAGONAL);
}

// The member of largest g that can rise, and the violation of the working set.
struct Riser {
    Index place;
    double violation;
};

// Update g for a step, and find the next riser in the same pass.
KRKGPU_INLINE Riser shift_gradient(const WorkingSet& set, double step, ConstVector k_i,
                                   ConstVector k_j) {
    const Vector g = set.g.first(set.padded_size());
    const ConstVector rise_penalty = set.rise_penalty;
    const ConstVector fall_penalty = set.fall_penalty;
    Tags tags(g.size());
    Doubles top = -FAR;
    Doubles bottom = FAR;
    for (Index p = 0; p < g.size(); p += WIDTH) {
        const Doubles shifted = minus_product(load(g, p), step, load(k_i, p) - load(k_j, p));
        store(g, p, shifted);
        top = larger(tags.tag_next(shifted - load(rise_penalty, p)), top);
        bottom = smaller(shifted + load(fall_penalty, p), bottom);
    }
    const double highest = largest(top);
    return {tags.place_of(highest), highest + largest(-bottom)};
}

// Return the member whose fall, against the rise of member i, gains most, or very nearly.
KRKGPU_INLINE Index best_partner(const WorkingSet& set, ConstVector diagonal, Index i,
                                 ConstVector k_i) {
    const double g_i = set.g[i];
    const double k_ii = diagonal[i];
    const double least_curvature = MIN_CURVATURE * size_of_entries(k_ii);
    Tags tags(set.padded_size());
    Doubles best = -FAR;
    for (Index p = 0; p < set.size; p += WIDTH) {
        const Doubles gap = larger(g_i - load(set.g, p) - load(set.fall_penalty, p), 0.0);
        const Doubles curvature = minus_product(k_ii + load(diagonal, p), 2.0, load(k_i, p));
        const Doubles gain = gap * gap * rough_reciprocal(larger(curvature, least_curvature));
        best = larger(tags.tag_next(gain), best);
    }
    return tags.place_of(largest(best));
}

// Raise beta_i and lower beta_j by the best amount that their bounds allow, and return it.
KRKGPU_INLINE double move_pair(WorkingSet& set, ConstVector diagonal, Index i, Index j,
                               double k_ij) {
    const double most_rise = set.hi[i] - set.beta[i];
    const double most_fall = set.beta[j] - set.lo[j];
    const double least_curvature = MIN_CURVATURE * size_of_entries(diagonal[i]);
    const double curvature = std::max(diagonal[i] + diagonal[j] - 2.0 * k_ij, least_curvature);
    const double step = std::min((set.g[i] - set.g[j]) / curvature, std::min(most_rise, most_fall));
    set.set_beta(i, step == most_rise ? set.hi[i] : set.beta[i] + step);
    set.set_beta(j, step == most_fall ? set.lo[j] : set.beta[j] - step);
    return step;
}

// Take up to so many steps. Return whether the working set is solved to the tolerance.
template <class Matrix>
bool smo_burst(WorkingSet& set, Matrix& kernel, Index steps, double tolerance) {
    const ConstVector diagonal = kernel.diagonal();
    Riser riser = shift_gradient(set, 0.0, set.beta, set.beta);  // No step: only a survey.
    for (Index taken = 0; taken < steps && riser.violation >= tolerance; ++taken) {
        const Index i = riser.place;
        const ConstVector k_i = kernel.row(i);
        const Index j = best_partner(set, diagonal, i, k_i);
        const ConstVector k_j = kernel.row(j);
        const double step = move_pair(set, diagonal, i, j, k_i[j]);
        riser = shift_gradient(set, step, k_i, k_j);
    }
    return !(riser.violation >= tolerance);
}

}  // namespace krkgpu
