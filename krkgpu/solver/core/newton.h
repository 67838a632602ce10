// Newton steps on the free rows F, which cross in one move the valleys where SMO zigzags.
//
// A step solves  K_FF d = g_F - b  with  sum(d) = deficit,  as an active-set method does
// (Scheinberg, JMLR 7, 2006). A *descent* is a series of them. Each but the last ends where a row
// reaches its bound, and that row is then dropped. "The Newton step" in docs/solver.md has the
// derivation, in the same symbols.
#pragma once

#include <algorithm>
#include <cmath>

#include "factor.h"
#include "lanes.h"
#include "method.h"
#include "smo.h"
#include "span.h"
#include "team.h"
#include "vectors.h"
#include "working_set.h"

namespace krkgpu {

enum class Descent {
    done,
    spoilt,    // By rounding, or cancelled. Nothing has moved.
    outgrown,  // The free rows are more than the capacity.
};

// The free rows, with the factor of their kernel and the state of a descent, slot by slot.
class Face {
public:
    // The method factors at most `limit` rows, and these arrays hold `capacity`. A long descent
    // gives up once another thread has set `is_cancelled`.
    Face(Arena& arena, Index most_rows, Index most_members, Index capacity, Index limit, Team& team,
         const Counter& is_cancelled)
        : factor_(arena, capacity),
          capacity_(capacity),
          limit_(limit),
          team_(team),
          is_cancelled_(is_cancelled),
          rows_(arena.take<Index>(capacity)),
          places_(arena.take<Index>(capacity)),
          has_slot_(arena.take<bool>(most_rows)),
          ones_(arena.take<double>(padded(capacity))),
          slope_(arena.take<double>(padded(capacity))),
          direction_(arena.take<double>(padded(capacity))),
          beta_(arena.take<double>(padded(capacity))),
          lo_(arena.take<double>(padded(capacity))),
          hi_(arena.take<double>(padded(capacity))),
          scratch_(arena.take<double>(most_members)) {}

    Index size() const { return factor_.size(); }
    Index capacity() const { return capacity_; }
    Index limit() const { return limit_; }
    Factor& factor() { return factor_; }
    ConstVector beta() const { return in_use(beta_); }
    ConstVector direction() const { return in_use(direction_); }

    void clear() {
        for (const Index i : rows_.first(size())) {
            if (i != HOLE) {
                has_slot_[i] = false;
            }
        }
        factor_.clear();
    }

    // Keep the factor for a chain with the same kernel, in which row i has become new_row[i]. The
    // rows that have become -1 are dropped.
    void renumber(Span<const Index> new_row) {
        drop_rows([&](Index i) { return new_row[i] < 0; });
        const Span<Index> rows = rows_.first(size());
        for (const Index i : rows) {
            has_slot_[i] = false;
        }
        for (Index& i : rows) {
            i = new_row[i];
            has_slot_[i] = true;
        }
    }

    // Go to the optimum over the free rows, dropping each one that reaches a bound on the way.
    //
    // A descent that drops several at once may end lower than it began. It is then tried again with
    // one at a time. If that too ends lower, rounding has spoilt the factor, which is cleared.
    template <class Matrix>
    Descent descend(WorkingSet& set, Matrix& kernel) {
        for (const bool several_at_once : {true, false}) {
            drop_bounded_rows(set);
            if (!append_free_rows(set, kernel)) {
                return Descent::outgrown;
            }
            if (is_cancelled_ != 0) {
                break;
            }
            if (size() < 2) {
                return Descent::done;
            }
            start_descent(set);
            if (take_steps(several_at_once) && accept_if_better(set, kernel)) {
                return Descent::done;
            }
            if (size() < FREE_ROWS_PER_DROP) {
                break;
            }
        }
        clear();
        return Descent::spoilt;
    }

    // The steps of a descent follow. They are public so that each can be tested.

    // Take out the rows that are no longer free members of the working set.
    void drop_bounded_rows(const WorkingSet& set) {
        drop_rows([&](Index i) { return set.place_of(i) < 0 || !set.is_free(set.place_of(i)); });
    }

    // Give a slot to each free member that has none, as far as the limit allows. Return false if
    // the capacity does not.
    template <class Matrix>
    bool append_free_rows(const WorkingSet& set, Matrix& kernel) {
        Index slots = size();
        for (Index p = 0; p < set.size && slots < limit_; ++p) {
            if (set.is_free(p) && !has_slot_[set.members[p]]) {
                if (slots == capacity_) {
                    return false;
                }
                rows_[slots++] = set.members[p];
            }
        }
        for (Index r = 0; r < slots; ++r) {
            has_slot_[rows_[r]] = true;
            places_[r] = set.place_of(rows_[r]);
        }
        if (slots > size()) {
            factor_from(factor_.grow(slots), kernel);
        }
        return true;
    }

    // Copy in the free rows' state, and solve for `ones` and `slope`. The mean of g is taken out
    // first. That changes only b, and keeps more digits.
    void start_descent(const WorkingSet& set) {
        for (Index r = 0; r < size(); ++r) {
            const Index p = places_[r];
            ones_[r] = 1.0;
            slope_[r] = set.g[p];
            beta_[r] = set.beta[p];
            lo_[r] = set.lo[p];
            hi_[r] = set.hi[p];
        }
        for (Index r = size(); r < padded(size()); ++r) {
            ones_[r] = slope_[r] = beta_[r] = lo_[r] = hi_[r] = 0.0;
        }
        const double mean = sum_of(in_use(slope_)) / static_cast<double>(size());
        subtract_multiple(in_use(slope_), mean, ones_);
        factor_.solve_lower({ones_, slope_});
    }

    // Find b = (ones'D slope - deficit) / (ones'D ones), and then solve U d = slope - b ones.
    void find_direction(double deficit) {
        const ConstVector pivots = factor_.pivots();
        const double ones_slope = weighted_dot(in_use(ones_), slope_, pivots);
        const double ones_ones = weighted_dot(in_use(ones_), ones_, pivots);
        subtract_multiple(in_use(slope_), (ones_slope - deficit) / ones_ones, ones_);
        factor_.solve_upper(slope_, direction_);
        // What rounding has added to the sum is taken from the rows in proportion to their moves.
        const Vector d = in_use(direction_);
        const double excess = (sum_of(d) - deficit) / std::max(sum_of_magnitudes(d), TINY);
        for (Index r = 0; r < d.size(); r += WIDTH) {
            const Doubles corrected = minus_product(load(d, r), excess, magnitude(load(d, r)));
            store(d, r, if_less(0.0, load(pivots, r), corrected, 0.0));
        }
    }

    // Return the first slots to reach a bound within a whole step, in that order. The first is the
    // one with the largest speed, which is |d| over the distance to its bound.
    SlotList find_blocking(Index most) const {
        const Vector speeds = in_use(scratch_);
        Tags tags(speeds.size());
        for (Index r = 0; r < speeds.size(); r += WIDTH) {
            const Doubles d = load(direction_, r);
            const Doubles beta = load(beta_, r);
            const Doubles distance = if_less(0.0, d, load(hi_, r) - beta, beta - load(lo_, r));
            store(speeds, r, tags.tag_next(magnitude(d) / larger(distance, TINY)));
        }
        SlotList blocking;
        while (blocking.size() < most) {
            Doubles greatest = -1.0;
            for (Index r = 0; r < speeds.size(); r += WIDTH) {
                greatest = larger(load(speeds, r), greatest);
            }
            const double speed = largest(greatest);
            if (speed < 0.0) {  // All are taken, or NaN.
                break;
            }
            const Index slot = tags.place_of(speed);
            if (!(std::abs(bound_ahead(slot) - beta_[slot]) < std::abs(direction_[slot]))) {
                break;
            }
            blocking.add(slot);
            speeds[slot] = -1.0;
        }
        return blocking;
    }

    // Go on until the last of the blocking rows reaches its bound, holding the others at theirs.
    //
    // Holding a row back adds a multiple of its column of U to `slope`. It also changes sum(beta),
    // which the next direction makes good as its deficit.
    void step_to_bounds(const SlotList& blocking) {
        const Index last = blocking[blocking.size() - 1];
        const double length = (bound_ahead(last) - beta_[last]) / direction_[last];
        List<double, DROPS_AT_ONCE> held_back;
        for (const Index c : blocking) {
            held_back.add(beta_[c] + length * direction_[c] - bound_ahead(c));
        }
        take_step(length);
        beta_[last] = bound_ahead(last);
        for (Index k = 0; k < blocking.size() - 1; ++k) {
            const Index c = blocking[k];
            beta_[c] = bound_ahead(c);
            factor_.add_column(c, held_back[k], slope_);
        }
    }

    void drop(const SlotList& slots) {
        for (const Index slot : slots) {
            has_slot_[rows_[slot]] = false;
            rows_[slot] = HOLE;
        }
        factor_.drop(slots, {ones_, slope_});
    }

    void close_holes() {
        Index kept = 0;
        for (Index r = 0; r < size(); ++r) {
            if (rows_[r] != HOLE) {
                places_[kept] = r;  // The places are set again when rows are appended.
                rows_[kept++] = rows_[r];
            }
        }
        if (kept < size()) {
            factor_.close_holes(places_.first(kept));
        }
    }

private:
    static constexpr Index HOLE = -1;
    static constexpr double TINY = 1e-200;  // Keeps a division finite.
    // A step takes one more row to its bound for each so many that are free.
    static constexpr Index FREE_ROWS_PER_DROP = 32;

    Vector in_use(Vector by_slot) const { return by_slot.first(padded(size())); }

    template <class Predicate>
    void drop_rows(Predicate must_go) {
        const auto is_stale = [&](Index i) { return i != HOLE && must_go(i); };
        if (5 * std::count_if(rows_.begin(), rows_.begin() + size(), is_stale) > size()) {
            clear();  // Starting again is cheaper.
        }
        SlotList stale;
        for (Index r = 0; r < size(); ++r) {
            if (is_stale(rows_[r])) {
                stale.add(r);
            }
            if (stale.full() || (r == size() - 1 && !stale.empty())) {
                drop(stale);
                stale.clear();
            }
        }
        close_holes();
    }

    // Columns are appended as many at a time as the team can work on.
    template <class Matrix>
    void factor_from(Index start, Matrix& kernel) {
        constexpr Index COLUMNS = Factor::COLUMNS_AT_ONCE;
        for (Index first = start, end = 0; first < size() && is_cancelled_ == 0; first = end) {
            const Index cycles_per_part = COLUMNS * first * first / (4 * WIDTH);
            const Index parts = team_.parts_for(cycles_per_part, /*per_thread=*/2);
            end = std::min(first + parts * COLUMNS, size());
            for (Index c = first; c < end; ++c) {
                const double ridge = RIDGE * size_of_entries(kernel.diagonal()[places_[c]]);
                factor_.set_column(c, kernel.row(places_[c]), places_, ridge);
            }
            team_.run(divide_up(end - first, COLUMNS), parts * cycles_per_part,
                      [&](Index part, const Scratch& /*scratch*/) {
                          factor_.eliminate_finished(first + part * COLUMNS, first);
                      });
            for (Index columns = first; columns < end; columns += COLUMNS) {
                factor_.finish_columns(columns, /*eliminated=*/first);
            }
        }
    }

    // Return the bound toward which the direction moves a slot's coefficient.
    double bound_ahead(Index slot) const { return direction_[slot] > 0 ? hi_[slot] : lo_[slot]; }

    // Move beta by `length` times d. What is left of `slope` is 1 - length times what it was.
    void take_step(double length) {
        for (Index r = 0; r < size(); r += WIDTH) {
            const Doubles moved = plus_product(load(beta_, r), length, load(direction_, r));
            store(beta_, r, smaller(larger(moved, load(lo_, r)), load(hi_, r)));
            store(slope_, r, (1.0 - length) * load(slope_, r));
        }
    }

    // Step and drop until a whole step stays in bounds. Return whether sum(beta) is as it was.
    bool take_steps(bool several_at_once) {
        constexpr double SUM_ERROR = 1e-13;  // What rounding may add, against the terms' sizes.
        const double wanted = sum_of(beta());
        const double size_before = sum_of_magnitudes(beta());
        for (Index free = size(); free > 1 && is_cancelled_ == 0;) {
            find_direction(wanted - sum_of(beta()));
            const Index several = std::min(1 + free / FREE_ROWS_PER_DROP, DROPS_AT_ONCE);
            const SlotList blocking = find_blocking(several_at_once ? several : 1);
            if (blocking.empty()) {
                take_step(1.0);
                break;
            }
            step_to_bounds(blocking);
            drop(blocking);
            free -= blocking.size();
        }
        const double allowed = SUM_ERROR * (size_before + sum_of_magnitudes(beta()));
        return std::abs(wanted - sum_of(beta())) <= allowed;
    }

    // Move the working set to the end of the descent, unless that is worse.
    template <class Matrix>
    bool accept_if_better(WorkingSet& set, Matrix& kernel) {
        const Vector g = scratch_.first(set.padded_size());
        copy(g, set.g);
        Subtraction<SPARE_ROWS> subtraction(g);
        for (Index r = 0; r < size(); ++r) {
            subtraction.add(beta_[r] - set.beta[places_[r]], kernel.row(places_[r]));
        }
        subtraction.finish();
        double twice_the_gain = 0.0;  // The move times the gradients at its two ends.
        for (Index r = 0; r < size(); ++r) {
            const Index p = places_[r];
            twice_the_gain += (beta_[r] - set.beta[p]) * (g[p] + set.g[p]);
        }
        if (!(twice_the_gain >= 0.0)) {
            return false;
        }
        for (Index r = 0; r < size(); ++r) {
            set.set_beta(places_[r], beta_[r]);
        }
        copy(set.g.first(g.size()), g);
        return true;
    }

    Factor factor_;
    Index capacity_;
    Index limit_;
    Team& team_;
    const Counter& is_cancelled_;
    Span<Index> rows_;     // For each slot its row of the chain, or HOLE.
    Span<Index> places_;   // For each slot its place in the working set.
    Span<bool> has_slot_;  // For each row of the chain.
    Vector ones_;          // U'D ones = 1.
    Vector slope_;         // U'D slope = g_F, less some constant.
    Vector direction_;     // d.
    Vector beta_;
    Vector lo_;
    Vector hi_;
    Vector scratch_;
};

}  // namespace krkgpu
