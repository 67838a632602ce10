// The source of the kernel: the points, and a table of the pairwise values that are already known.
//
// Pairwise values are the same for every gamma, fold and pair of classes. So in a search of several
// gammas, all threads keep in one table those of the first points that they have needed.
#pragma once

#include <algorithm>

#include "kernel.h"
#include "points.h"
#include "span.h"
#include "team.h"
#include "vectors.h"

namespace krkgpu {

// Python lays this out. Without a table, its arrays are empty.
struct Table {
    Vector values;             // Rows of one point against all.
    Span<const Index> all;     // Every point in turn, padded.
    Span<Counter> row_of;      // For each point its row of the table, or -1.
    Span<Counter> rows_taken;  // One element.
};

class KernelSource {
public:
    KernelSource(const Points& points, const Table& table) : points_(points), table_(table) {}

    const Points& points() const { return points_; }
    bool has_table() const { return !table_.values.empty(); }

    // Write the pairwise values of some points in `count` columns from `first` on.
    void pairwise(Span<const Wanted> rows, const Columns& columns, Index first, Index count,
                  const Scratch& scratch) const {
        if (!has_table()) {
            compute_pairwise(rows, columns, first, count, scratch.pairwise);
            return;
        }
        WantedList unknown;
        for (const Wanted& row : rows) {
            const Index place = table_.row_of[row.point];
            if (place < 0) {
                unknown.add(row);
            } else {
                gather(table_row(place), columns.ids().part(first, count), row.out);
            }
        }
        compute_pairwise(unknown.span(), columns, first, count, scratch.pairwise);
    }

    // Write the kernel of each of these points with itself.
    void diagonal(const Kernel& kernel, Span<const Index> ids, Vector out) const {
        if (kernel.measure == Measure::squared_distance) {
            fill(out, 1.0);
            return;
        }
        gather(points_.norms, ids, out);
        apply_kernel(kernel, NEGLIGIBLE_EXPONENT, out, out);
    }

    // Add up to BLOCK_ROWS points to the table, as far as it has room.
    void remember(Span<const Index> ids, Team& team) const {
        if (!has_table()) {
            return;
        }
        const Index capacity = table_.values.size() / table_.all.size();
        WantedList rows;
        List<Index, BLOCK_ROWS> places;
        for (const Index id : ids) {
            const Index place = table_.row_of[id] < 0 ? table_.rows_taken[0]++ : capacity;
            if (place < capacity) {
                rows.add({id, table_row(place)});
                places.add(place);
            }
        }
        fill_table(rows.span(), team);
        for (Index r = 0; r < rows.size(); ++r) {
            table_.row_of[rows[r].point] = places[r];
        }
    }

private:
    Vector table_row(Index place) const {
        return table_.values.part(place * table_.all.size(), table_.all.size());
    }

    // A part of this job is one sparse point, or a strip of all the dense ones.
    void fill_table(Span<const Wanted> rows, Team& team) const {
        const Index length = table_.all.size();
        const Index cycles = rows.size() * length * points_.entry_cycles;
        Columns all(points_, {});
        all.assign(table_.all);
        if (points_.route == Route::sparse) {
            team.run(rows.size(), cycles, [&](Index r, const Scratch& scratch) {
                compute_pairwise(rows.part(r, 1), all, 0, length, scratch.pairwise);
            });
            return;
        }
        team.run(divide_up(length, STRIP_COLUMNS), cycles, [&](Index part, const Scratch& scratch) {
            const Index first = part * STRIP_COLUMNS;
            WantedList strip;
            for (const Wanted& row : rows) {
                strip.add({row.point, row.out.from(first)});
            }
            const Index count = std::min(STRIP_COLUMNS, length - first);
            compute_pairwise(strip.span(), all, first, count, scratch.pairwise);
        });
    }

    const Points& points_;
    const Table& table_;
};

}  // namespace krkgpu
