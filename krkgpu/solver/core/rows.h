// Rows of a chain's kernel matrix: computing them in blocks, and subtracting them from the
// gradient.
//
// This is the update g -= K (beta - old beta) of a decomposition method (Joachims, "Making
// large-scale SVM learning practical", 1999). A *row* is a point's part in one chain.
//
// Most rows are computed and subtracted a *strip* of columns at a time, which stays in the
// processor's cache. Those of sparse points, and those that may be stored sparse, are computed
// whole.
#pragma once

#include <algorithm>
#include <cstdint>

#include "cache.h"
#include "kernel.h"
#include "method.h"
#include "points.h"
#include "source.h"
#include "span.h"
#include "team.h"
#include "vectors.h"

namespace krkgpu {

constexpr Index SHORT_CHAIN = 1024;  // Up to this many rows, the working set is the whole chain.

using RowList = List<Index, BLOCK_ROWS>;

// Return the room for packing the features of n points. Many features get no more than `most`.
inline Index packing_room(const Points& points, Index n, Index most) {
    const Index needed = divide_up(n, GROUP) * points.group_length();
    return points.features < MANY_FEATURES ? needed : std::min(needed, most);
}

class KernelRows {
public:
    KernelRows(Arena& arena, const KernelSource& source, Team& team, Index most_rows,
               Index most_packed)
        : source_(source),
          team_(team),
          block_rows_(rows_in_block(source.points())),
          ids_(arena.take<Index>(most_rows)),
          entries_(arena.take<RowEntries>(most_rows)),
          block_(arena.take_unset<double>(block_rows_ * most_rows)),
          columns_(points(),
                   arena.take_unset<double>(packing_room(points(), most_rows, most_packed))),
          cache_(arena, most_rows, (block_rows_ + 1) * most_rows) {}

    const KernelSource& source() const { return source_; }
    const Points& points() const { return source_.points(); }
    const Kernel& kernel() const { return kernel_; }
    Span<const Index> ids() const { return ids_.first(n_); }
    Index size() const { return n_; }
    bool is_short() const { return n_ <= SHORT_CHAIN; }
    RowCache& cache() { return cache_; }
    bool is_stored(Index i) const { return cache_.has(i); }
    const RowEntries& stored(Index i) const { return entries_[i]; }

    // Get ready for a chain. What is stored stays if it has the same kernel and points.
    void begin(const Kernel& kernel, Span<const Index> ids, bool is_shared, Vector cache_memory) {
        bool is_same = n_ == padded(ids.size()) && kernel_ == kernel;
        n_ = padded(ids.size());
        kernel_ = kernel;
        for (Index i = 0; i < n_; ++i) {
            const Index id = ids[std::min(i, ids.size() - 1)];
            is_same = is_same && ids_[i] == id;
            ids_[i] = id;
        }
        if (!is_same) {
            cache_.clear(cache_memory, n_);
            columns_.assign(ids_.first(n_));
            rows_searched_ = 0;
            rows_sparse_ = 0;
        }
        cache_.forget_uses(is_shared);
    }

    // Subtract from g each change times its row. Return the number of entries that this took.
    Index subtract(Span<const Change> changes, Vector g) {
        Index entries = 0;
        Index first = 0;
        RowList missing;
        for (Index k = 0; k < changes.size(); ++k) {
            if (!cache_.has(changes[k].row)) {
                missing.add(changes[k].row);
            }
            if (missing.size() == block_rows_ || k == changes.size() - 1) {
                entries += compute_and_subtract(missing, changes.part(first, k + 1 - first), g);
                first = k + 1;
                missing.clear();
            }
        }
        return entries;
    }

    // Compute and store some rows of a short chain.
    void compute(const RowList& missing) { compute_and_subtract(missing, {}, {}); }

private:
    struct Strip {
        Index first;
        Index count;
    };

    Index compute_and_subtract(const RowList& missing, Span<const Change> changes, Vector g) {
        RowList points_of_missing;
        for (const Index i : missing) {
            points_of_missing.add(ids_[i]);
        }
        source_.remember(points_of_missing.span(), team_);
        Span<const Index> by_strips{};
        if (points().route == Route::sparse || may_be_sparse()) {
            compute_whole(missing.span());
        } else {
            by_strips = missing.span();
            place(by_strips);
        }
        Index entries = 0;
        for (const Change& change : changes) {
            const RowEntries& row = entries_[change.row];
            if (change.amount != 0.0) {  // Else the count would depend on what is stored.
                entries += row.is_sparse ? row.columns.size() : n_;
            }
        }
        const Index cycles = by_strips.size() * n_ * points().entry_cycles + entries;
        const Index most_columns = by_strips.empty() ? n_ : STRIP_COLUMNS;
        for_each_strip(cycles, most_columns, [&](Strip strip, const Scratch& scratch) {
            compute_strip(by_strips, strip, scratch);
            if (!changes.empty()) {
                subtract_strip(changes, by_strips, strip, scratch, g);
            }
        });
        return entries;
    }

    template <class Function>
    void for_each_strip(Index cycles, Index most_columns, const Function& function) {
        const Index even_share = divide_up(n_, team_.parts_for(cycles));
        const Index width = round_up(std::min(even_share, most_columns), GROUP);
        team_.run(divide_up(n_, width), cycles, [&](Index part, const Scratch& scratch) {
            function(Strip{part * width, std::min(width, n_ - part * width)}, scratch);
        });
    }

    bool is_worth_storing(Index i, Index length) {
        return cache_.is_worth_storing(i, length, points().entry_cycles) || is_short();
    }

    // Say where each row is to go. One without a place lives only in the scratch of each strip.
    void place(Span<const Index> missing) {
        for (const Index i : missing) {
            entries_[i] = RowEntries();
            if (is_worth_storing(i, n_)) {
                entries_[i].values = cache_.reserve(i, n_);
            }
        }
    }

    static Vector in_scratch(Index r, Strip strip, const Scratch& scratch) {
        return scratch.strip.part(r * strip.count, strip.count);
    }

    Vector strip_of_missing(Span<const Index> missing, Index r, Strip strip,
                            const Scratch& scratch) const {
        const Vector stored = entries_[missing[r]].values;
        if (stored.empty()) {
            return in_scratch(r, strip, scratch);
        }
        return stored.part(strip.first, strip.count);
    }

    void compute_strip(Span<const Index> missing, Strip strip, const Scratch& scratch) const {
        if (missing.empty()) {
            return;
        }
        WantedList wanted;
        for (Index r = 0; r < missing.size(); ++r) {
            wanted.add({ids_[missing[r]], in_scratch(r, strip, scratch)});
        }
        source_.pairwise(wanted.span(), columns_, strip.first, strip.count, scratch);
        for (Index k = 0; k < missing.size(); ++k) {
            // Strips start at different rows, so that two threads do not ask for one fresh page.
            const Index r = (k + missing.size() * strip.first / n_) % missing.size();
            const Vector out = strip_of_missing(missing, r, strip, scratch);
            apply_kernel(kernel_, NEGLIGIBLE_EXPONENT, wanted[r].out, out);
        }
    }

    // Subtract a strip of the changed rows from g, in their order. The missing ones are among them.
    void subtract_strip(Span<const Change> changes, Span<const Index> missing, Strip strip,
                        const Scratch& scratch, Vector g) const {
        Subtraction<8> subtraction(g.part(strip.first, strip.count));
        Index r = 0;
        for (const Change& change : changes) {
            const RowEntries& row = entries_[change.row];
            if (r < missing.size() && missing[r] == change.row) {
                subtraction.add(change.amount, strip_of_missing(missing, r++, strip, scratch));
            } else if (row.is_sparse) {
                subtraction.finish();
                subtract_sparse(change.amount, row, strip, g);
            } else {
                subtraction.add(change.amount, row.values.part(strip.first, strip.count));
            }
        }
        subtraction.finish();
    }

    void subtract_sparse(double amount, RowEntries row, Strip strip, Vector g) const {
        const auto place_of = [&](Index column) -> Index {
            const auto is_before = [&](Column entry) { return entry.number < column; };
            const Column* begin = row.columns.begin();
            return std::partition_point(begin, begin + row.columns.size(), is_before) - begin;
        };
        const bool is_whole = strip.count == n_;
        const Index begin = is_whole ? 0 : place_of(strip.first);
        const Index end = is_whole ? row.columns.size() : place_of(strip.first + strip.count);
        for (Index k = begin; k < end; ++k) {
            double& entry = g[row.columns[k].number];
            entry = registers::multiply_add(-amount, row.values[k], entry);
        }
    }

    // New rows are searched for negligible entries, unless the first ones seldom had enough.
    bool may_be_sparse() const {
        if (kernel_.measure != Measure::squared_distance || is_short()) {
            return false;
        }
        return rows_searched_ < BLOCK_ROWS || 4 * rows_sparse_ >= rows_searched_;
    }

    Vector in_block(Index r) const { return block_.part(r * n_, n_); }

    void compute_whole(Span<const Index> missing) {
        const Index cycles = missing.size() * n_ * points().entry_cycles;
        const bool has_sparse_points = points().route == Route::sparse;
        if (!has_sparse_points && !missing.empty()) {
            for_each_strip(cycles, n_, [&](Strip strip, const Scratch& scratch) {
                WantedList wanted;
                for (Index r = 0; r < missing.size(); ++r) {
                    wanted.add({ids_[missing[r]], in_block(r).from(strip.first)});
                }
                source_.pairwise(wanted.span(), columns_, strip.first, strip.count, scratch);
            });
        }
        team_.run(missing.size(), cycles, [&](Index r, const Scratch& scratch) {
            if (has_sparse_points) {
                const Wanted row{ids_[missing[r]], in_block(r)};
                source_.pairwise({&row, 1}, columns_, 0, n_, scratch);
            }
            finish_whole(missing[r], in_block(r), scratch);
        });
        rows_searched_ += missing.size();
        for (const Index i : missing) {
            if (entries_[i].is_sparse) {
                ++rows_sparse_;
            }
        }
    }

    // Turn a row's pairwise values into entries: in the cache, or else where they are.
    void finish_whole(Index i, Vector pairwise, const Scratch& scratch) {
        const Index entries = may_be_sparse() ? keep_near(pairwise, scratch.near) : n_;
        const Index length = entries < n_ ? RowEntries::sparse_length(entries) : n_;
        const Vector memory = cache_lock_.with_lock(
            [&] { return is_worth_storing(i, length) ? cache_.reserve(i, length) : pairwise; });
        apply_kernel(kernel_, NEGLIGIBLE_EXPONENT, pairwise.first(padded(entries)), memory);
        entries_[i] = entries < n_ ? RowEntries::sparse(memory, entries) : RowEntries{memory, {}};
        const Span<Column> columns = entries_[i].columns;
        for (Index k = 0; k < columns.size(); ++k) {
            columns[k].number = scratch.near[k];
        }
    }

    // If few entries matter, move their distances to the front. Return how many the row then has.
    Index keep_near(Vector squares, Span<std::uint32_t> near) const {
        constexpr Index SAMPLE_STEP = 16 * WIDTH;
        constexpr Index WORD_BITS = 64;
        // Slightly too far, so that rounding cannot leave out an entry that a whole row would have.
        const Doubles cutoff = -1.001 * NEGLIGIBLE_EXPONENT / kernel_.gamma;
        const Index n = squares.size();
        Doubles in_sample = 0.0;
        for (Index k = 0; k < n; k += SAMPLE_STEP) {
            in_sample = in_sample + if_less(load(squares, k), cutoff, 1.0, 0.0);
        }
        if (total(in_sample) * SAMPLE_STEP > SPARSE_SHARE * static_cast<double>(n * WIDTH)) {
            return n;
        }
        Index count = 0;
        for (Index k = 0; k < n; k += WORD_BITS) {
            std::uint64_t is_near = 0;
            for (Index j = 0; j < std::min(WORD_BITS, n - k); j += WIDTH) {
                is_near |= less_bits(load(squares, k + j), cutoff) << j;
            }
            for_each_bit(is_near,
                         [&](Index j) { near[count++] = static_cast<std::uint32_t>(k + j); });
        }
        if (2 * (count + WIDTH) > n) {  // The sample has misled.
            return n;
        }
        for (Index k = 0; k < count; ++k) {
            squares[k] = squares[near[k]];
        }
        return count;
    }

    const KernelSource& source_;
    Team& team_;
    Index block_rows_;
    Span<Index> ids_;           // The point of each row.
    Span<RowEntries> entries_;  // Of the rows that are stored, or in the present block.
    Vector block_;              // Rows that are computed whole.
    Columns columns_;
    RowCache cache_;
    SpinLock cache_lock_;
    Kernel kernel_;
    Index n_ = 0;
    Index rows_searched_ = 0;  // For negligible entries.
    Index rows_sparse_ = 0;    // Those of them that had enough to be stored sparse.
};

}  // namespace krkgpu
