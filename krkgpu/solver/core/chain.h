// A *chain* is one kernel and one set of rows, solved for ascending values of C. Start reading
// here.
//
// Each fit starts from the one before (DeCoste and Wagstaff, KDD 2000), and goes in *rounds* until
// it meets the stopping rule of iterate.h. A round chooses a working set, solves the problem on it
// by SMO and Newton steps, and updates the gradient. See "The method" in docs/solver.md.
#pragma once

#include <algorithm>
#include <cmath>

#include "iterate.h"
#include "kernel.h"
#include "method.h"
#include "multiplier.h"
#include "newton.h"
#include "nu.h"
#include "product.h"
#include "rows.h"
#include "smo.h"
#include "source.h"
#include "span.h"
#include "submatrix.h"
#include "task.h"
#include "team.h"
#include "vectors.h"
#include "working_set.h"

namespace krkgpu {

// What a workspace has room for.
struct Shape {
    Index most_rows;    // A multiple of WIDTH.
    Index capacity;     // The slots of the factor.
    Index limit;        // The most slots that the method may use.
    Index spare;        // Doubles beyond the least, for kernel rows and the submatrix.
    Index most_packed;  // Doubles for the chain's packed points, if they have many features.

    Index most_members() const {
        if (most_rows <= SHORT_CHAIN) {
            return most_rows;
        }
        const Index violators =
            std::max({MIN_VIOLATORS, capacity / 2, most_rows / ROWS_PER_VIOLATOR});
        return padded(std::max(SHORT_CHAIN + 1, capacity + violators));
    }
};

enum class Status : Index { working, finished, outgrown };

// One thread's memory and state. It solves one chain after another.
class Workspace {
public:
    Workspace(Arena& arena, const Points& points, const Table& table, const Shape& shape)
        : source_(points, table),
          team_(arena, points, shape.most_rows),
          rows_(arena, source_, team_, shape.most_rows, shape.most_packed),
          rough_update_(points, team_),
          at_(arena, shape.most_rows),
          set_(arena, shape.most_rows, shape.most_members()),
          submatrix_(arena, rows_, team_, set_, shape.most_members(), shape.most_packed / 2),
          face_(arena, shape.most_rows, shape.most_members(), shape.capacity, shape.limit, team_,
                is_cancelled_),
          root_diagonal_(arena.take<double>(shape.most_rows)),
          changes_(arena.take<Change>(shape.most_rows)),
          store_(arena.take_unset<double>(store_length(shape))),
          most_cached_(padded(rows_.cache().least_length() + shape.spare)) {}

    const Points& points() const { return source_.points(); }
    Team& team() { return team_; }

    // Any thread may call this. The workspace cannot be used again.
    void cancel() { is_cancelled_ = 1; }

    // Do a bounded amount of work on a task, taking its chains one after another.
    Status advance(Task& task, Index turns) {
        for (Index turn = 0; turn < turns && is_cancelled_ == 0; ++turn) {
            if (task_ == nullptr && !take_chain(task)) {
                return Status::finished;
            }
            found_ = survey(at_);
            if (task.is_block != 0) {
                task.violation = found_.violation();
            }
            if (found_.violation() >= tol_ && idle_rounds_ < IDLE_ROUNDS) {
                if (!run_round()) {
                    task_ = nullptr;
                    return Status::outgrown;
                }
            } else if (drift_ > DRIFT_SHARE * tol_) {
                recompute_gradient();
            } else if (task.constraint != Constraint::size || has_found_multiplier()) {
                record_fit();
                go_to_next_fit();
            }
        }
        return Status::working;
    }

private:
    // In the time of reading one entry of a kernel row: Newton steps on f rows take
    // f^3 / FACTOR_RATE, and a round of SMO on m rows takes SMO_COST m^2.
    static constexpr double FACTOR_RATE = 6.0;
    static constexpr double BLOCK_FACTOR_RATE = 8.0;  // A block inherits most of its factor.
    static constexpr double SMO_COST = 12.0;
    // The rows of each part of a block's face, until factoring it whole has been paid for.
    static constexpr Index BLOCK_PART = 3000;

    // The store holds the kernel rows from its start, and the factor and the submatrix at its end.
    Index store_length(const Shape& shape) {
        const Index n = shape.most_rows;
        const Index members = n > SHORT_CHAIN ? shape.most_members() : 0;
        const Index least = rows_.cache().least_length() + Factor::length_for(shape.capacity) +
                            SPARE_ROWS * members;
        return padded(least + std::min(shape.spare, n * n + members * members));
    }

    bool take_chain(Task& task) {
        number_ = task.next_chain++;
        if (number_ >= task.chains()) {
            return false;
        }
        task_ = &task;
        step_ = 0;
        is_wide_ = task.newton_credit > 0.0;
        if (task.new_rows.empty()) {
            face_.clear();
        } else {
            face_.renumber(task.new_rows);
        }
        const Index before_factor = store_.size() - Factor::length_for(face_.size());
        const Vector cache = store_.first(std::min(most_cached_, before_factor));
        rows_.begin(task.kernel, of_chain(task.rows), task.shares_rows != 0, cache);
        if (is_rough()) {
            rough_update_.begin(task.kernel, task.centre, rows_.ids(), task.tile_room);
        }
        load_chain();
        recompute_gradient();
        start_fit(1.0, /*keeps_bounded=*/false);
        return true;
    }

    // Return this chain's part of an array that has an element for each row of the task.
    template <class T>
    Span<T> of_chain(Span<T> array) const {
        const Index first = task_->starts[number_];
        return array.part(first, task_->starts[number_ + 1] - first);
    }

    // The sum of beta has to be C times this.
    double total() const {
        if (task_->constraint == Constraint::sum) {
            return share_of_weights();
        }
        return task_->totals.empty() ? 0.0 : task_->totals[number_];
    }

    double share_of_weights() const {
        return task_->nu_values[step_] * sum_of(at_.weight.first(at_.n));
    }

    void load_chain() {
        const ConstVector targets = of_chain(task_->targets);
        const ConstVector sides = of_chain(task_->sides);
        const ConstVector weights = of_chain(task_->weights);
        const ConstVector start = task_->start.empty() ? ConstVector() : of_chain(task_->start);
        at_.n = rows_.size();
        at_.epsilon = task_->epsilon;
        at_.is_two_sided = sides[0] == 0.0;
        largest_linear_ = 1.0;
        for (Index i = 0; i < targets.size(); ++i) {
            at_.beta[i] = start.empty() ? 0.0 : start[i];
            const double side_of_beta = at_.beta[i] < 0.0 ? -1.0 : 1.0;
            at_.y[i] = at_.is_two_sided ? side_of_beta : sides[i];
            at_.linear[i] = targets[i] - at_.epsilon * at_.y[i];
            at_.weight[i] = weights[i];
            largest_linear_ = std::max(largest_linear_, std::abs(at_.linear[i]));
        }
        for (Index i = targets.size(); i < at_.n; ++i) {
            at_.y[i] = at_.linear[i] = at_.weight[i] = at_.beta[i] = 0.0;
        }
        const Vector roots = root_diagonal_.first(at_.n);
        source_.diagonal(task_->kernel, rows_.ids(), roots);
        for (double& root : roots) {
            root = std::sqrt(root);
        }
    }

    bool is_rough() const { return !task_->tile_room.empty() && !rows_.is_short(); }

    // Return the work that it took, in the time of reading one entry of a kernel row.
    Index update_gradient(Span<const Change> changes) {
        if (!is_rough()) {
            return rows_.subtract(changes, at_.g);
        }
        rough_update_.subtract(changes, at_.g);
        return changes.size() * at_.n;
    }

    // Compute g from beta afresh, which clears the rounding error that updates have left.
    void recompute_gradient() {
        const ConstVector in_targets =
            task_->is_block != 0 ? of_chain(task_->start) : ConstVector();
        Index count = 0;
        for (Index i = 0; i < at_.n; ++i) {
            const double amount = at_.beta[i] - (i < in_targets.size() ? in_targets[i] : 0.0);
            if (amount != 0.0) {
                changes_[count++] = {i, amount};
            }
        }
        copy(at_.g.first(at_.n), at_.linear);
        update_gradient(changes_.first(count));
        drift_ = 0.0;
    }

    // Return a bound on the sum of the sizes of the terms of any entry of K beta.
    double size_of_terms() const {
        return weighted_dot(at_.beta.first(at_.n), at_.y, root_diagonal_);
    }

    void start_fit(double scale, bool keeps_bounded) {
        rescale(at_, task_->c_values[step_], scale, keeps_bounded);
        if (scale != 1.0) {
            drift_ = scale * (drift_ + ROUNDING * largest_linear_) + ROUNDING * size_of_terms();
        }
        rounds_ = 0;
        aim_at(task_->tol);
        if (!is_wide_ || task_->is_block != 0) {
            partial_work_ = task_->newton_credit;
        }
        is_given_up_ = false;
        if (task_->constraint == Constraint::sum) {
            start_one_class();
        } else if (task_->constraint == Constraint::size) {
            start_nu();
        }
    }

    void aim_at(double tol) {
        tol_ = tol;
        idle_rounds_ = 0;
        least_violation_ = FAR;
    }

    // Fill the sum up in stages, each with the rows that are then furthest from all filled ones.
    void start_one_class() {
        constexpr double FIRST_ROWS = 4.0;
        const double c = task_->c_values[step_];
        const double wanted = c * total();
        const double first =
            FIRST_ROWS * c * sum_of(at_.weight.first(at_.n)) / static_cast<double>(at_.n);
        for (double sum = sum_of(at_.beta.first(at_.n)); sum < wanted;) {
            const double next = std::min(wanted, sum + std::max(first, sum / 3));
            update_gradient(changes_.first(raise_by(at_, next - sum, changes_)));
            sum = next;
        }
        tol_ *= std::min(1.0, total());  // The gradient is in proportion to the sum.
    }

    void start_nu() {
        constexpr double NEARLY_ALL = 1.0 - 1e-9;
        const double c = task_->c_values[step_];
        const bool is_rho = !at_.is_two_sided;
        const double first = std::abs(at_.epsilon) * (is_rho && step_ == 0 ? c : 1.0);
        multiplier_.begin(c * share_of_weights(), task_->tol, is_rho, first);
        is_given_up_ = is_rho && multiplier_.wanted > NEARLY_ALL * greatest_size(at_);
        if (is_given_up_) {
            aim_at(FAR);
        } else {
            try_multiplier();
        }
    }

    void try_multiplier() {
        set_epsilon(at_, -multiplier_.direction * multiplier_.value);
        largest_linear_ = std::max(largest_linear_, multiplier_.value);
        aim_at(multiplier_.tolerance);
    }

    // The room for the latest solution that was too large, or for the latest that was too small.
    Kept kept(bool is_large) const {
        const Index rows = task_->rows.size();
        const Vector room = task_->kept.part(is_large ? 2 * rows : 0, 2 * rows);
        return {of_chain(room), of_chain(room.from(rows))};
    }

    // The problem has been solved for one multiplier. Return whether the fit ends with that.
    bool has_found_multiplier() {
        is_given_up_ = is_given_up_ || found_.violation() >= tol_;
        if (is_given_up_) {
            return true;
        }
        const double size = sum_of_magnitudes(at_.beta.first(at_.n));
        keep(at_, kept(size > multiplier_.wanted));
        const Step step = multiplier_.after(size);
        is_given_up_ = step == Step::give_up;
        if (step == Step::mix) {
            const double epsilon = -multiplier_.direction * multiplier_.value;
            mix(at_, kept(false), kept(true), multiplier_.share, epsilon);
        }
        if (step != Step::solve) {
            found_ = survey(at_);
            tol_ = multiplier_.final_tolerance();
            if (is_given_up_ || found_.violation() < tol_) {
                return true;
            }
            multiplier_.reject();
        }
        try_multiplier();
        return false;
    }

    void go_to_next_fit() {
        if (++step_ == task_->c_values.size()) {
            task_ = nullptr;
            return;
        }
        const double ratio = task_->c_values[step_] / task_->c_values[step_ - 1];
        // A sum other than 0 has to grow with C.
        const double scale =
            total() == 0.0 ? choose_scale(at_, found_.free, is_wide_, ratio) : ratio;
        start_fit(scale, /*keeps_bounded=*/scale == ratio);
    }

    double cost_of_factoring(Index slots) const {
        const auto f = static_cast<double>(slots);
        return f * f * f / (task_->is_block != 0 ? BLOCK_FACTOR_RATE : FACTOR_RATE);
    }

    // A large face is left to SMO until that has cost as much as Newton steps would, and again if
    // it then grows far past what that has paid for.
    bool is_worth_factoring(Index slots) const {
        const bool is_factored = is_wide_ && (task_->is_block == 0 || slots < 2 * face_.size());
        return cost_of_factoring(slots) < partial_work_ * (is_factored ? GROWTH_ON_CREDIT : 1.0);
    }

    // Return the most free rows to factor together in this round.
    Index face_limit() const {
        const bool is_paid_for = found_.free <= face_.limit() && is_worth_factoring(found_.free);
        return task_->is_block == 0 || is_paid_for ? face_.limit()
                                                   : std::min(BLOCK_PART, face_.limit());
    }

    // A round costs the square of its members, so small sets gain most for their cost. But tiles
    // need more rows at a time than stored kernel rows do.
    Index least_members() const { return is_rough() ? WORKING_SET : WORKING_SET / 2; }

    // Choose a working set, solve it, and update g. Return false if the face has outgrown.
    bool run_round() {
        const Index free = found_.free;
        const Index slots = std::min(free, face_limit());
        const double middle = found_.middle();
        is_wide_ = free > SMALL_FACE && is_worth_factoring(slots);
        if (is_wide_ && slots > face_.capacity()) {
            return false;
        }
        if (at_.is_two_sided) {
            choose_sides(at_, middle);
        }
        const bool holds_face = (is_wide_ || free <= SMALL_FACE) && free == slots;
        choose_members(holds_face, slots, middle);
        load_members(set_, at_, middle);
        divide_store(holds_face);
        const bool has_fitted = solve_members(holds_face);
        snap_to_bounds(set_, tol_);
        const Index members = set_.size;
        const Move move = store_members(set_, at_, middle, changes_);
        const Index entries = update_gradient(with_likely_rows(move.changed, members));
        if (!holds_face) {
            partial_work_ +=
                SMO_COST * static_cast<double>(members * members) + static_cast<double>(entries);
        }
        note_progress(move);
        return has_fitted;
    }

    // Return the round's changes. For very wide points, reading them all takes as long as computing
    // a block of rows does. So the last block is filled up with the members that are nearest to
    // moving, as changes of 0.
    Span<const Change> with_likely_rows(Index changed, Index members) {
        const bool is_bound_by_reading =
            points().route != Route::sparse && points().features >= VERY_MANY_FEATURES;
        if (!is_bound_by_reading || is_rough() || rows_.is_short()) {
            return changes_.first(changed);
        }
        const auto is_missing = [&](const Change& change) { return !rows_.is_stored(change.row); };
        const Index missing =
            std::count_if(changes_.begin(), changes_.begin() + changed, is_missing);
        const Vector urgency = set_.lo.first(members);  // The members have been stored.
        for (Index p = 0, k = 0; p < members; ++p) {
            const bool has_changed = k < changed && changes_[k].row == set_.members[p];
            k += has_changed ? 1 : 0;
            const double rising = set_.g[p] - set_.rise_penalty[p];
            const double falling = -set_.g[p] - set_.fall_penalty[p];
            const bool is_candidate = !has_changed && !rows_.is_stored(set_.members[p]);
            urgency[p] = is_candidate ? std::max(rising, falling) : -FAR;
        }
        for (Index added = missing; added % BLOCK_ROWS != 0; ++added) {
            double* most = std::max_element(urgency.begin(), urgency.end());
            if (*most <= -FAR / 2) {
                break;
            }
            *most = -FAR;
            changes_[changed++] = {set_.members[most - urgency.begin()], 0.0};
        }
        return changes_.first(changed);
    }

    // A face past the limit is solved in parts, each as large as can be factored.
    void choose_members(bool holds_face, Index slots, double middle) {
        if (rows_.is_short()) {
            add_all_rows(set_, at_);
            return;
        }
        Index size = is_wide_ ? slots : least_members();
        if (holds_face) {
            add_free_rows(set_, at_);
            size = set_.size + std::max(MIN_VIOLATORS, set_.size / 2);
        }
        size = std::max({least_members(), size, set_.size + at_.n / ROWS_PER_VIOLATOR});
        add_violators(set_, at_, size, middle);
        if (has_costly_entries(source_.points())) {
            sort_members(set_, at_.n);
        }
    }

    // The factor has the first claim on the store, and the submatrix the second.
    void divide_store(bool holds_face) {
        const Index slots = std::max(face_.size(), std::min(set_.size, face_.capacity()));
        const Index before_factor = store_.size() - Factor::length_for(slots);
        const Index length = submatrix_.length_within(before_factor - rows_.cache().least_length());
        rows_.cache().shrink(before_factor - length);
        face_.factor().set_memory(store_.from(before_factor));
        submatrix_.begin(store_.part(before_factor - length, length), holds_face);
    }

    // A descent solves the face and SMO changes it. They take turns, for about the same time each.
    // Return false if the face has outgrown.
    bool solve_members(bool holds_face) {
        const bool is_thorough = holds_face || (is_wide_ && task_->is_block != 0);
        const double share = is_thorough ? INNER_SHARE : PARTIAL_INNER_SHARE;
        const double tolerance = std::max(tol_ / 2, share * found_.violation());
        if (!holds_face && (smo_burst(set_, submatrix_, 4 * set_.size, tolerance) || !is_wide_)) {
            return true;
        }
        // Where rounding is all that is left to solve, more bursts would only chase it.
        constexpr Index MOST_SPOILT = 3;
        const Index bursts = idle_rounds_ > 0 ? 1 : MAX_BURSTS;
        Index spoilt = 0;
        for (Index burst = 0; burst < bursts && spoilt < MOST_SPOILT; ++burst) {
            const Descent descent = face_.descend(set_, submatrix_);
            if (descent == Descent::outgrown) {
                return false;
            }
            if (!holds_face && burst == 0) {
                partial_work_ += cost_of_factoring(face_.size());
            }
            if (descent == Descent::spoilt) {
                ++spoilt;
            }
            const Index steps = MIN_BURST + face_.size() * face_.size() / (4 * set_.size);
            if (smo_burst(set_, submatrix_, steps, tolerance)) {
                break;
            }
        }
        return true;
    }

    // A round is idle if it gained no more than rounding could have, and began at no new low of
    // the violation. So is any round that ends where g cannot be trusted.
    void note_progress(const Move& move) {
        const double noise = ROUNDING * size_of_terms() * move.distance;
        const bool has_progressed = move.gain > noise || found_.violation() < least_violation_;
        idle_rounds_ = has_progressed && is_gradient_trusted() ? 0 : idle_rounds_ + 1;
        least_violation_ = std::min(found_.violation(), least_violation_);
        drift_ += ROUNDING * move.distance;
        ++rounds_;
    }

    // With coefficients so large that rounding alone exceeds tol, g proves nothing.
    bool is_gradient_trusted() const {
        return ROUNDING * (size_of_terms() + largest_linear_) < tol_;
    }

    bool has_converged() const {
        const ConstVector beta = at_.beta.first(at_.n);
        const double imbalance = std::abs(sum_of(beta) - task_->c_values[step_] * total());
        const bool is_balanced = imbalance <= MAX_IMBALANCE * sum_of_magnitudes(beta);
        return !is_given_up_ && is_gradient_trusted() && is_balanced && found_.violation() < tol_;
    }

    // What is stored of a fit, beside its coefficients.
    struct Result {
        double intercept;
        double slack;
        double epsilon;
        double unit;  // The scores are divided by this.
    };

    Result result() const {
        Result found{found_.intercept, std::max(-found_.violation(), 0.0) / 2, at_.epsilon, 1.0};
        if (task_->constraint != Constraint::size || is_given_up_) {
            return found;
        }
        const Level above = level_of_side(at_, 1.0);
        const Level below = level_of_side(at_, -1.0);
        found.intercept = (above.value + below.value) / 2;
        found.slack = std::max(above.slack, below.slack);
        found.epsilon += (above.value - below.value) / 2;
        found.unit = at_.is_two_sided ? 1.0 : -found.epsilon;
        return found;
    }

    void record_fit() const {
        Task& task = *task_;
        const Result found = result();
        const Index scored = task.held_out.size();
        for (Index k = 0; k < scored; ++k) {
            const Index i = task.held_out[k];
            task.scores[step_ * scored + k] =
                (at_.linear[i] - at_.g[i] + found.intercept) / found.unit;
        }
        if (!task.coefficients.empty()) {
            const Vector out = of_chain(task.coefficients.from(step_ * task.rows.size()));
            std::transform(at_.beta.begin(), at_.beta.begin() + out.size(), out.begin(),
                           [&](double beta) { return beta / found.unit; });
        }
        const Index fit = step_ * task.chains() + number_;
        if (task.is_block != 0) {
            task.newton_credit = is_wide_ ? partial_work_ : 0.0;
        }
        task.intercepts[fit] = found.intercept / found.unit;
        task.slack[fit] = found.slack / found.unit;
        if (!task.epsilons.empty()) {
            task.epsilons[fit] = found.epsilon;
        }
        task.rounds[fit] = rounds_;
        if (!has_converged()) {
            ++task.stalled[step_];
        }
    }

    Counter is_cancelled_{0};
    KernelSource source_;
    Team team_;
    KernelRows rows_;
    RoughUpdate rough_update_;
    Iterate at_;
    WorkingSet set_;
    Submatrix submatrix_;
    Face face_;
    Vector root_diagonal_;  // The root of K_ii, which no entry of row i exceeds in size.
    Span<Change> changes_;
    Vector store_;
    Index most_cached_;

    // The present chain.
    Task* task_ = nullptr;
    Index number_ = 0;             // Among the task's chains.
    double largest_linear_ = 0.0;  // In size, and at least 1.
    double drift_ = 0.0;           // An estimate of the rounding error in g.
    double partial_work_ = 0.0;    // Spent on working sets that left free rows out.
    bool is_wide_ = false;         // Whether the working set grows to hold every free row.

    // The present fit.
    Index step_ = 0;  // Among the values of C.
    double tol_ = 0.0;
    Survey found_;
    Index rounds_ = 0;
    Index idle_rounds_ = 0;  // Since the last one that made progress.
    double least_violation_ = FAR;
    MultiplierSearch multiplier_;
    bool is_given_up_ = false;  // Whether no multiplier can be found.
};

}  // namespace krkgpu
