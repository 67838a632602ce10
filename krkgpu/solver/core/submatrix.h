// The submatrix: the kernel among the members of the working set, with a row for each member.
//
// Its rows are computed when they are first asked for. A short chain needs no submatrix of its own,
// since its members are all its rows, and so its kernel rows serve.
#pragma once

#include <algorithm>

#include "kernel.h"
#include "method.h"
#include "points.h"
#include "rows.h"
#include "span.h"
#include "team.h"
#include "vectors.h"
#include "working_set.h"

namespace krkgpu {

class Submatrix {
public:
    Submatrix(Arena& arena, KernelRows& rows, Team& team, const WorkingSet& set, Index most_members,
              Index most_packed)
        : rows_(rows),
          team_(team),
          set_(set),
          ids_(arena.take<Index>(most_members)),
          diagonal_(arena.take<double>(most_members)),
          row_of_(arena.take<Vector>(most_members)),
          listed_(arena.take<Index>(most_members)),
          columns_(rows.points(), arena.take_unset<double>(packing_room(
                                      rows.points(), most_members > SHORT_CHAIN ? most_members : 0,
                                      most_packed))) {}

    // Return how many doubles it would use, of so many that are available.
    Index length_within(Index available) const {
        if (rows_.is_short()) {
            return 0;
        }
        const Index length = set_.padded_size();
        return length * std::min(SPARE_ROWS + set_.size, available / length);
    }

    // Get ready for the present members, in this memory. Newton steps will ask for every free row.
    void begin(Vector memory, bool needs_free_rows) {
        const Index m = set_.padded_size();
        memory_ = memory;
        rows_taken_ = SPARE_ROWS;
        for (Index p = 0; p < m; ++p) {
            ids_[p] = rows_.ids()[set_.members[p]];
            row_of_[p] = {};
        }
        rows_.source().diagonal(rows_.kernel(), ids_.first(m), diagonal_.first(m));
        if (!rows_.is_short()) {
            columns_.assign(ids_.first(m));
            fill_ahead(needs_free_rows);
        }
    }

    ConstVector diagonal() const { return diagonal_; }

    // Return the kernel between member p and every member.
    ConstVector row(Index p) {
        if (!row_of_[p].empty()) {
            return row_of_[p];
        }
        if (rows_.is_short()) {
            if (!rows_.is_stored(p)) {
                rows_.compute(likely_rows(p));
            }
            return rows_.stored(p).values;
        }
        const Vector out = new_row(p);
        if (is_picked(p)) {
            pick(p, out);
        } else {
            const Wanted wanted{ids_[p], out};
            compute({&wanted, 1}, team_.own_scratch());
        }
        return out;
    }

private:
    static constexpr Index ROW_IN_CACHE = 2048;  // The longest that stays in the processor's cache.

    static constexpr Index DOUBLES_IN_CACHE = Index{1} << 15;

    const Points& points() const { return rows_.points(); }

    bool can_keep_row() const { return (rows_taken_ + 1) * set_.padded_size() <= memory_.size(); }

    // Return where member p's row is to be written. If the memory is full, the row is not kept.
    Vector new_row(Index p) {
        const Index length = set_.padded_size();
        if (!can_keep_row()) {
            spare_ = (spare_ + 1) % SPARE_ROWS;
            return memory_.part(spare_ * length, length);
        }
        row_of_[p] = memory_.part(rows_taken_++ * length, length);
        return row_of_[p];
    }

    // With few features, entries are computed sooner than they are picked from a long stored row.
    bool is_picked(Index p) const {
        return has_costly_entries(points()) && rows_.is_stored(set_.members[p]);
    }

    // Copy the members' entries out of member p's stored kernel row.
    void pick(Index p, Vector out) const {
        const RowEntries row = rows_.stored(set_.members[p]);
        if (!row.is_sparse) {
            gather(row.values, set_.members.first(out.size()), out);
            return;
        }
        fill(out, 0.0);
        for (Index k = 0; k < row.columns.size(); ++k) {
            const Index place = set_.place_of(row.columns[k].number);
            if (place >= 0) {
                out[place] = row.values[k];
            }
        }
    }

    void compute(Span<const Wanted> wanted, const Scratch& scratch) const {
        rows_.source().pairwise(wanted, columns_, 0, set_.padded_size(), scratch);
        for (const Wanted& row : wanted) {
            apply_kernel(rows_.kernel(), NEGLIGIBLE_EXPONENT, row.out, row.out);
        }
    }

    // Rows are cheaper together. So those that are costly or sure to be needed are computed at the
    // start. Those that can be picked wait until they are asked for, unless helpers can do it.
    void fill_ahead(bool needs_free_rows) {
        const bool are_costly = has_costly_entries(points());
        const bool picks_too = team_.helpers() > 0 && rows_.size() > ROW_IN_CACHE;
        Index count = 0;
        RowList new_points;
        for (Index p = 0; p < set_.size && can_keep_row(); ++p) {
            const bool is_wanted = are_costly || (needs_free_rows && set_.is_free(p));
            if (!is_wanted || (is_picked(p) && !picks_too)) {
                continue;
            }
            new_row(p);
            listed_[count++] = p;
            if (!is_picked(p)) {
                new_points.add(ids_[p]);
            }
            if (new_points.full()) {
                rows_.source().remember(new_points.span(), team_);
                new_points.clear();
            }
        }
        rows_.source().remember(new_points.span(), team_);
        const Index cycles = count * set_.size * points().entry_cycles;
        team_.run(divide_up(count, BLOCK_ROWS), cycles, [&](Index part, const Scratch& scratch) {
            const Index first = part * BLOCK_ROWS;
            fill_rows(listed_.part(first, std::min(BLOCK_ROWS, count - first)), scratch);
        });
    }

    void fill_rows(Span<const Index> places, const Scratch& scratch) const {
        WantedList wanted;
        for (const Index p : places) {
            if (is_picked(p)) {
                pick(p, row_of_[p]);
            } else {
                wanted.add({ids_[p], row_of_[p]});
            }
        }
        compute(wanted.span(), scratch);
    }

    // Return the rows of a short chain to compute when one is asked for. One wide row takes nearly
    // as long as several, since all points have to be read for it. So it is joined by the missing
    // rows that SMO is likeliest to ask for next: the worst violators of a few buckets.
    RowList likely_rows(Index asked) const {
        RowList missing;
        missing.add(asked);
        const bool is_in_cache = rows_.size() * points().features <= DOUBLES_IN_CACHE;
        if (is_in_cache || points().route == Route::sparse || rows_.source().has_table()) {
            return missing;
        }
        // A row has to outlast SPARE_ROWS - 1 more such lists.
        const bool holds_all = rows_.cache().can_hold(rows_.size() * rows_.size());
        const Index together = holds_all ? 20 : 8;
        const Index buckets = together - 1;
        for (Index bucket = 0; bucket < buckets; ++bucket) {
            const Index worst = worst_missing(bucket, buckets, asked);
            if (worst >= 0) {
                missing.add(worst);
            }
        }
        return missing;
    }

    // Odd buckets give a row that can rise, and even ones a row that can fall. Return -1 for none.
    Index worst_missing(Index bucket, Index buckets, Index asked) const {
        Index worst = -1;
        double greatest = -FAR / 2;
        for (Index p = bucket; p < set_.size; p += buckets) {
            const double violation = bucket % 2 == 1 ? set_.g[p] - set_.rise_penalty[p]
                                                     : -set_.g[p] - set_.fall_penalty[p];
            if (violation > greatest && p != asked && !rows_.is_stored(p)) {
                worst = p;
                greatest = violation;
            }
        }
        return worst;
    }

    KernelRows& rows_;
    Team& team_;
    const WorkingSet& set_;
    Span<Index> ids_;      // The point of each member.
    Vector diagonal_;      // K_pp.
    Span<Vector> row_of_;  // Empty for a member whose row is not kept.
    Span<Index> listed_;   // The members whose rows are being computed together.
    Columns columns_;
    Vector memory_{};  // SPARE_ROWS that are reused in turn, and then the rows that are kept.
    Index rows_taken_ = 0;
    Index spare_ = 0;
};

}  // namespace krkgpu
