// The factor U'DU = K_FF + ridge of the free rows F, kept up to date as rows come and go.
//
// A row is dropped by an update of rank one (Gill, Golub, Murray and Saunders, Mathematics of
// Computation 28, 1974), with Givens rotations that need no square roots (Gentleman, IMA Journal of
// Applied Mathematics 12, 1973). "The factor" in docs/solver.md derives both updates.
//
// Each free row has a *slot*, which is a row and a column of U and a pivot of D. U is upper
// triangular with ones on its diagonal, in place of which zeros are stored. It is held in *panels*
// of WIDTH columns, so it takes half of a square, and grows without moving. A dropped slot is a
// *hole* of zeros until `close_holes`, and so are the slots from `size` to the end of their panel.
#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "lanes.h"
#include "span.h"
#include "vectors.h"

namespace krkgpu {

constexpr Index DROPS_AT_ONCE = 16;  // The most slots that leave the factor in one pass over it.

using SlotList = List<Index, DROPS_AT_ONCE>;

// Two vectors x with U'Dx = v. A drop turns them along with U, so that they stay solutions.
using SolvedPair = std::array<Vector, 2>;

class Factor {
public:
    // Return how many doubles the panels of so many slots take.
    static constexpr Index length_for(Index slots) {
        return padded(slots) * (padded(slots) + WIDTH) / 2;
    }

    Factor(Arena& arena, Index capacity)
        : pivot_(arena.take<double>(padded(capacity))),
          inverse_pivot_(arena.take<double>(padded(capacity))),
          ridge_(arena.take<double>(padded(capacity))),
          rotations_(arena.take_unset<Rotation>(DROPS_AT_ONCE * capacity)) {}

    Index size() const { return size_; }
    ConstVector pivots() const { return pivot_.first(padded(size_)); }
    double entry(Index r, Index c) const { return column(c)[WIDTH * r]; }

    // The panels lie downward from the end of this memory, which stays where it is.
    void set_memory(Vector memory) { memory_ = memory; }
    void clear() { size_ = 0; }

    // Grow to `size` slots, and return the first whose column is to be given again. That is the
    // start of a panel, since one that is partly filled is factored anew.
    Index grow(Index size) {
        const Index start = size_ / WIDTH * WIDTH;
        size_ = size;
        fill(panel(padded(size) - WIDTH), 0.0);  // Its last columns may stay unused.
        return start;
    }

    // Give column c of the matrix, down to the diagonal: its entry r is kernel_row[places[r]].
    void set_column(Index c, ConstVector kernel_row, Span<const Index> places, double ridge) {
        const Vector entries = column(c);
        for (Index r = 0; r <= c; ++r) {
            entries[WIDTH * r] = kernel_row[places[r]];
        }
        for (Index r = c + 1; r < padded(c + 1); ++r) {
            entries[WIDTH * r] = 0.0;
        }
        ridge_[c] = ridge;
    }

    static constexpr Index COLUMNS_AT_ONCE = 4 * WIDTH;  // They share one reading of the old ones.

    // Eliminate the finished columns before `finished` from the new ones that start at `first`.
    // Different threads may do that for different new columns.
    void eliminate_finished(Index first, Index finished) {
        for (Index old = 0; old < finished; old += WIDTH) {
            eliminate_from(first, std::min(first + COLUMNS_AT_ONCE, size_), old);
        }
    }

    // Finish the same new columns, once all before them are finished.
    void finish_columns(Index first, Index eliminated) {
        const Index end = std::min(first + COLUMNS_AT_ONCE, size_);
        for (Index old = eliminated; old < end; old += WIDTH) {
            if (old >= first) {
                finish_panel(old);
            }
            eliminate_from(std::max(first, old + WIDTH), end, old);
        }
    }

    // Add a multiple of column c of U to a vector.
    void add_column(Index c, double multiple, Vector target) const {
        const ConstVector entries = column(c);
        for (Index r = 0; r < c; ++r) {
            target[r] += multiple * entries[WIDTH * r];
        }
        target[c] += multiple;
    }

    // Replace each of two vectors v by the solution x of U'Dx = v.
    void solve_lower(SolvedPair vectors) const {
        const auto [y, z] = vectors;
        for (Index first = 0; first < size_; first += WIDTH) {
            const ConstVector u = panel(first);
            // Even and odd rows have sums of their own, so that no addition waits for the last.
            std::array<Doubles, 2> y_sums = {load(y, first), 0.0};
            std::array<Doubles, 2> z_sums = {load(z, first), 0.0};
            for (Index r = 0; r < first; r += 2) {
                KRKGPU_UNROLL
                for (Index odd = 0; odd < 2; ++odd) {
                    const Doubles u_row = load(u, WIDTH * (r + odd));
                    y_sums[odd] = minus_product(y_sums[odd], y[r + odd], u_row);
                    z_sums[odd] = minus_product(z_sums[odd], z[r + odd], u_row);
                }
            }
            Doubles y_part = y_sums[0] + y_sums[1];
            Doubles z_part = z_sums[0] + z_sums[1];
            KRKGPU_UNROLL
            for (Index j = 0; j < WIDTH - 1; ++j) {
                const Doubles u_row = load(u, WIDTH * (first + j));
                y_part = minus_product(y_part, y_part[j], u_row);
                z_part = minus_product(z_part, z_part[j], u_row);
            }
            store(y, first, y_part);
            store(z, first, z_part);
        }
        for (Index r = 0; r < size_; r += WIDTH) {
            store(y, r, load(y, r) * load(inverse_pivot_, r));
            store(z, r, load(z, r) * load(inverse_pivot_, r));
        }
    }

    // Solve Ux = z.
    void solve_upper(ConstVector z, Vector x) const {
        for (Index first = padded(size_) - WIDTH; first >= 0; first -= WIDTH) {
            Square sums = zero_square();
            // The nearest panel comes last, since its part of x has only just been found.
            for (Index later = padded(size_) - WIDTH; later > first; later -= WIDTH) {
                const ConstVector u = panel(later).from(WIDTH * first);
                const Doubles known = load(x, later);
                KRKGPU_UNROLL
                for (Index j = 0; j < WIDTH; ++j) {
                    sums[j] = plus_product(sums[j], load(u, WIDTH * j), known);
                }
            }
            const Square corner_columns = transposed(square_at(panel(first), first));
            Doubles rest = load(z, first) - row_totals(sums);
            KRKGPU_UNROLL
            for (Index c = WIDTH - 1; c > 0; --c) {
                rest = minus_product(rest, rest[c], corner_columns[c]);
            }
            store(x, first, rest);
        }
    }

    // Remove these slots in one pass over U. The row of each is folded into the rows below it.
    void drop(const SlotList& slots, SolvedPair solved) {
        const Span<Drop> drops = begin_drops(slots);
        for (Index first = drops[drops.size() - 1].slot / WIDTH * WIDTH; first < size_;
             first += WIDTH) {
            const Index begun = take_dropped_rows(drops, first);
            for (Index k = begun; k < drops.size();) {
                if (k % DROPS_IN_STEP == 0 && k + DROPS_IN_STEP <= drops.size()) {
                    rotate_above_corner<DROPS_IN_STEP>(first, drops.from(k));
                    k += DROPS_IN_STEP;
                } else {
                    rotate_above_corner<1>(first, drops.from(k));
                    k += 1;
                }
            }
            for (Drop& each : drops.from(begun)) {
                rotate_corner(first, each, solved);
            }
        }
    }

    // Keep only these slots, which ascend and are all but the holes.
    void close_holes(Span<const Index> kept) {
        Index first_hole = 0;
        while (first_hole < kept.size() && kept[first_hole] == first_hole) {
            ++first_hole;
        }
        for (Index first = first_hole / WIDTH * WIDTH; first < kept.size(); first += WIDTH) {
            move_columns(first, kept);
        }
        for (Index c = first_hole; c < padded(kept.size()); ++c) {
            pivot_[c] = c < kept.size() ? pivot_[kept[c]] : 0.0;
            inverse_pivot_[c] = c < kept.size() ? inverse_pivot_[kept[c]] : 0.0;
        }
        size_ = kept.size();
    }

private:
    // As many as the registers hold.
    static constexpr Index PANELS_IN_STEP = registers::BYTES == 64 ? 2 : 1;
    // One drop alone would wait for its own last result.
    static constexpr Index DROPS_IN_STEP = 4;

    struct Rotation {
        double p;
        double keep;
        double take;
    };

    // A slot that is being dropped, in the symbols of "Dropping a row".
    struct Drop {
        Doubles w;  // Its part in the present panel.
        Index slot;
        Span<Rotation> rotations;  // One for each slot.
        double t;
        std::array<double, 2> w_of_solved;
    };

    // Return the panel that starts at column `first`: U[r, first + j] is at [WIDTH * r + j].
    Vector panel(Index first) const {
        return memory_.last(length_for(first + WIDTH)).first(WIDTH * (first + WIDTH));
    }

    // Return column c: U[r, c] is at [WIDTH * r].
    Vector column(Index c) const { return panel(c / WIDTH * WIDTH).from(c % WIDTH); }

    KRKGPU_INLINE static Square zero_square() {
        Square square;
        KRKGPU_UNROLL
        for (Index j = 0; j < WIDTH; ++j) {
            square[j] = 0.0;
        }
        return square;
    }

    KRKGPU_INLINE static Square square_at(ConstVector panel, Index first_row) {
        Square square;
        KRKGPU_UNROLL
        for (Index j = 0; j < WIDTH; ++j) {
            square[j] = load(panel, WIDTH * (first_row + j));
        }
        return square;
    }

    // Subtract from a square the outer product of one row of a panel and some values.
    KRKGPU_INLINE static void subtract_outer(Square& square, ConstVector panel, Index r,
                                             const Doubles& values) {
        KRKGPU_UNROLL
        for (Index j = 0; j < WIDTH; ++j) {
            square[j] = minus_product(square[j], values, panel[WIDTH * r + j]);
        }
    }

    // In PANELS new panels from column `later` on, turn WIDTH rows from entries of K into those of
    // V = DX. This is one step of solving U'V = K_FN, with the finished panel at column `old`.
    template <Index PANELS>
    void eliminate(Index later, Index old) {
        const ConstVector u = panel(old);
        std::array<Vector, PANELS> v;
        std::array<Square, PANELS> sums;
        KRKGPU_UNROLL
        for (Index k = 0; k < PANELS; ++k) {
            v[k] = panel(later + WIDTH * k);
            sums[k] = square_at(v[k], old);
        }
        for (Index r = 0; r < old; ++r) {
            KRKGPU_UNROLL
            for (Index k = 0; k < PANELS; ++k) {
                subtract_outer(sums[k], u, r, load(v[k], WIDTH * r));
            }
        }
        KRKGPU_UNROLL
        for (Index j = 0; j < WIDTH; ++j) {
            KRKGPU_UNROLL
            for (Index k = 0; k < PANELS; ++k) {
                const Doubles v_row = sums[k][j];
                store(v[k], WIDTH * (old + j), v_row);
                subtract_outer(sums[k], u, old + j, v_row);
            }
        }
    }

    void eliminate_from(Index later, Index end, Index old) {
        for (; later + (PANELS_IN_STEP - 1) * WIDTH < end; later += PANELS_IN_STEP * WIDTH) {
            eliminate<PANELS_IN_STEP>(later, old);
        }
        for (; later < end; later += WIDTH) {
            eliminate<1>(later, old);
        }
    }

    // Turn a panel from V into X, which is its part of U, and factor its corner on the diagonal.
    void finish_panel(Index first) {
        const Vector u = panel(first);
        const Vector inverse_pivot = inverse_pivot_;
        Square corner = square_at(u, first);  // It loses X'DX.
        for (Index r = 0; r < first; ++r) {
            const Doubles v_row = load(u, WIDTH * r);
            store(u, WIDTH * r, v_row * inverse_pivot[r]);
            subtract_outer(corner, u, r, v_row);
        }
        KRKGPU_UNROLL
        for (Index j = 0; j < WIDTH; ++j) {
            const Index r = first + j;
            const Doubles v_row = corner[j];
            pivot_[r] = r < size_ ? std::max(v_row[j], 0.0) + ridge_[r] : 0.0;
            inverse_pivot[r] = r < size_ ? 1.0 / pivot_[r] : 0.0;
            store(u, WIDTH * r, lanes_after(v_row, j) * inverse_pivot[r]);
            subtract_outer(corner, u, r, v_row);
        }
    }

    // Fill the panel at column `first` from the slots that are kept. Nothing that is still needed
    // is written over, since every entry moves up and to the left.
    void move_columns(Index first, Span<const Index> kept) {
        const Vector target = panel(first);
        const Index count = std::min(WIDTH, kept.size() - first);
        std::array<ConstVector, WIDTH> sources;
        for (Index j = 0; j < WIDTH; ++j) {
            sources[j] = column(kept[first + std::min(j, count - 1)]);
        }
        for (Index r = 0; r < first; ++r) {
            const Index place = WIDTH * kept[r];
            KRKGPU_UNROLL
            for (Index j = 0; j < WIDTH; ++j) {
                target[WIDTH * r + j] = j < count ? sources[j][place] : 0.0;
            }
        }
        for (Index r = first; r < first + WIDTH; ++r) {
            for (Index j = 0; j < WIDTH; ++j) {
                const bool is_above_diagonal = j < count && r < first + j;
                target[WIDTH * r + j] = is_above_diagonal ? sources[j][WIDTH * kept[r]] : 0.0;
            }
        }
    }

    // Sort the drops from last to first, so that none changes a later one's w. Those that go in
    // step start at the same row of U, so each gets rotations that do nothing down to its own slot.
    Span<Drop> begin_drops(const SlotList& slots) {
        const Span<Drop> drops = Span<Drop>(drops_).first(slots.size());
        for (const Index slot : slots) {
            const auto is_later = [&](Index other) { return other > slot; };
            drops[std::count_if(slots.begin(), slots.end(), is_later)].slot = slot;
        }
        for (Index k = 0; k < drops.size(); ++k) {
            drops[k].rotations = rotations_.part(k * size_, size_);
            const Index last_in_step = std::min(round_up(k + 1, DROPS_IN_STEP), drops.size()) - 1;
            for (Index r = drops[last_in_step].slot + 1; r <= drops[k].slot; ++r) {
                drops[k].rotations[r] = {0.0, 1.0, 0.0};
            }
        }
        return drops;
    }

    // Move each dropped row's part of a panel into its w. Return the first drop that has one.
    Index take_dropped_rows(Span<Drop> drops, Index first) {
        const Vector u = panel(first);
        Index begun = drops.size();
        while (begun > 0 && drops[begun - 1].slot < first + WIDTH) {
            Drop& drop = drops[--begun];
            drop.w = load(u, WIDTH * drop.slot);
            store(u, WIDTH * drop.slot, Doubles(0.0));
        }
        return begun;
    }

    // Fold w into one row of a panel, and leave in w what is left of it.
    KRKGPU_INLINE static void rotate(Doubles& u_row, Doubles& w, Rotation rotation) {
        const Doubles left = minus_product(w, rotation.p, u_row);
        u_row = plus_product(rotation.take * w, rotation.keep, u_row);
        w = left;
    }

    // Apply to a panel the rotations that earlier panels have found, for the first COUNT drops.
    template <Index COUNT>
    void rotate_above_corner(Index first, Span<Drop> drops) {
        const Vector u = panel(first);
        std::array<Doubles, COUNT> w;
        std::array<Span<Rotation>, COUNT> rotations;
        KRKGPU_UNROLL
        for (Index k = 0; k < COUNT; ++k) {
            w[k] = drops[k].w;
            rotations[k] = drops[k].rotations;
        }
        for (Index r = drops[COUNT - 1].slot + 1; r < first; ++r) {
            Doubles u_row = load(u, WIDTH * r);
            KRKGPU_UNROLL
            for (Index k = 0; k < COUNT; ++k) {
                rotate(u_row, w[k], rotations[k][r]);
            }
            store(u, WIDTH * r, u_row);
        }
        KRKGPU_UNROLL
        for (Index k = 0; k < COUNT; ++k) {
            drops[k].w = w[k];
        }
    }

    // Make a hole of a drop's own slot, and carry on with what it held.
    void empty_slot(Drop& drop, SolvedPair solved) {
        drop.t = std::exchange(inverse_pivot_[drop.slot], 0.0);
        pivot_[drop.slot] = 0.0;
        for (Index k = 0; k < 2; ++k) {
            drop.w_of_solved[k] = std::exchange(solved[k][drop.slot], 0.0);
        }
    }

    // Find and apply a drop's rotations for the rows that meet the diagonal in this panel.
    void rotate_corner(Index first, Drop& drop, SolvedPair solved) {
        const Vector u = panel(first);
        if (drop.slot >= first) {
            empty_slot(drop, solved);
        }
        Doubles w = drop.w;
        double t = drop.t;
        std::array<double, 2> w_of_solved = drop.w_of_solved;
        KRKGPU_UNROLL
        for (Index j = 0; j < WIDTH; ++j) {
            const Index r = first + j;
            if (r <= drop.slot || r >= size_) {
                continue;
            }
            const double p = w[j];
            const double p_by_pivot = p * inverse_pivot_[r];
            const double grown = t + p * p_by_pivot;
            const Rotation rotation{p, t / grown, p_by_pivot / grown};
            drop.rotations[r] = rotation;
            Doubles u_row = load(u, WIDTH * r);
            Doubles w_after = lanes_after(w, j);
            w = minus_product(w, p, u_row);
            rotate(u_row, w_after, rotation);
            store(u, WIDTH * r, u_row);
            KRKGPU_UNROLL
            for (Index k = 0; k < 2; ++k) {
                const double entry = solved[k][r];
                solved[k][r] = rotation.keep * entry + rotation.take * w_of_solved[k];
                w_of_solved[k] -= p * entry;
            }
            pivot_[r] /= rotation.keep;
            inverse_pivot_[r] *= rotation.keep;
            t = grown;
        }
        drop.t = t;
        drop.w_of_solved = w_of_solved;
    }

    std::array<Drop, DROPS_AT_ONCE> drops_{};
    Vector memory_{};
    Index size_ = 0;  // Counting the holes.
    Vector pivot_;    // The diagonal of D.
    Vector inverse_pivot_;
    Vector ridge_;  // Of the columns that are being appended.
    Span<Rotation> rotations_;
};

}  // namespace krkgpu
