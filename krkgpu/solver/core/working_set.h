// The rows of one round, called *members*: choosing them, copying them in, and putting them back.
//
// They are the free rows and some of the worst violators, as in a decomposition method (Joachims,
// "Making large-scale SVM learning practical", 1999). See "Rounds" in docs/solver.md.
#pragma once

#include <algorithm>
#include <cmath>

#include "iterate.h"
#include "lanes.h"
#include "method.h"
#include "rows.h"
#include "span.h"
#include "vectors.h"

namespace krkgpu {

// So many rows of the members' kernel can be held at once. Asking for more may spoil the oldest.
constexpr Index SPARE_ROWS = 4;

// What a round has done.
struct Move {
    Index changed = 0;      // How many coefficients.
    double distance = 0.0;  // The sum of the sizes of their changes.
    double gain = 0.0;      // Of the objective.
};

struct WorkingSet {
    WorkingSet(Arena& arena, Index most_rows, Index most_members)
        : members(arena.take<Index>(most_members)),
          place_after(arena.take<Index>(most_rows)),
          beta(arena.take<double>(most_members)),
          g(arena.take<double>(most_members)),
          lo(arena.take<double>(most_members)),
          hi(arena.take<double>(most_members)),
          rise_penalty(arena.take<double>(most_members)),
          fall_penalty(arena.take<double>(most_members)) {}

    // Return the place of row i among the members, or -1.
    Index place_of(Index i) const { return place_after[i] - 1; }
    Index padded_size() const { return padded(size); }
    bool is_free(Index p) const { return rise_penalty[p] + fall_penalty[p] == 0.0; }

    // Make row i a member, unless it is one already.
    void add(Index i) {
        if (place_of(i) < 0) {
            members[size] = i;
            place_after[i] = ++size;
        }
    }

    void set_beta(Index p, double value) {
        beta[p] = value;
        rise_penalty[p] = value < hi[p] ? 0.0 : FAR;
        fall_penalty[p] = value > lo[p] ? 0.0 : FAR;
    }

    Index size = 0;
    Span<Index> members;      // Their rows.
    Span<Index> place_after;  // For each row, 1 more than its place, so that 0 means none.
    Vector beta;
    Vector g;  // Less a constant. Only its differences matter, so it is centred for precision.
    Vector lo;
    Vector hi;
    Vector rise_penalty;  // 0 for a member that can rise, and FAR for one at its upper bound.
    Vector fall_penalty;  // 0 for a member that can fall, and FAR for one at its lower bound.
};

inline void add_all_rows(WorkingSet& set, const Iterate& at) {
    for (Index i = 0; i < at.n; ++i) {
        set.add(i);
    }
}

inline void add_free_rows(WorkingSet& set, const Iterate& at) {
    for (Index k = 0; k < at.n; k += WIDTH) {
        const Doubles beta = load(at.beta, k);
        const auto is_free = less_bits(load(at.lo, k), beta) & less_bits(beta, load(at.hi, k));
        for_each_bit(is_free, [&](Index lane) { set.add(k + lane); });
    }
}

// Fill the set up to `size`, with each bucket's worst violator in either direction.
//
// Row i belongs to bucket i % buckets. That takes one pass and no sorting, and the worst row of all
// is always found. If the set has members, they are the free rows, and are passed over.
inline void add_violators(WorkingSet& set, Iterate at, Index size, double middle) {
    const Index buckets = (size - set.size) / (2 * WIDTH) * WIDTH;
    const Vector rising = set.lo.first(buckets);  // The members have not been loaded yet.
    const Vector falling = set.hi.first(buckets);
    Tags rising_tags(at.n);
    Tags falling_tags(at.n);
    const double if_free = set.size > 0 ? FAR : 0.0;
    fill(rising, -FAR);
    fill(falling, -FAR);
    Index bucket = 0;
    for (Index k = 0; k < at.n; k += WIDTH) {
        const Doubles beta = load(at.beta, k);
        const Doubles lo = load(at.lo, k);
        const Doubles hi = load(at.hi, k);
        const Doubles excess = load(at.g, k) - middle;
        const Doubles up = if_less(beta, hi, excess - if_less(lo, beta, if_free, 0.0), -FAR);
        const Doubles down = if_less(lo, beta, -excess - if_less(beta, hi, if_free, 0.0), -FAR);
        store(rising, bucket, larger(rising_tags.tag_next(up), load(rising, bucket)));
        store(falling, bucket, larger(falling_tags.tag_next(down), load(falling, bucket)));
        bucket = bucket + WIDTH < buckets ? bucket + WIDTH : 0;
    }
    for (const Vector worst_of_buckets : {rising, falling}) {
        for (const double worst : worst_of_buckets) {
            if (worst > -FAR / 2) {
                set.add(rising_tags.place_of(worst));
            }
        }
    }
}

// Put the members in the order of their rows, in which stored kernel rows are read fastest.
inline void sort_members(WorkingSet& set, Index n) {
    const Span<Index> members = set.members;
    const Span<Index> place_after = set.place_after;
    const Index size = set.size;
    for (Index i = 0, p = 0; i < n && p < size; ++i) {
        members[p] = i;  // It stays only if it is a member. A branch would be mispredicted.
        p += place_after[i] != 0 ? 1 : 0;
    }
    for (Index p = 0; p < size; ++p) {
        place_after[members[p]] = p + 1;
    }
}

// Copy in the members' state. The set is padded with members that cannot move.
inline void load_members(WorkingSet& set, const Iterate& at, double middle) {
    for (Index p = 0; p < set.size; ++p) {
        const Index i = set.members[p];
        set.g[p] = at.g[i] - middle;
        set.lo[p] = at.lo[i];
        set.hi[p] = at.hi[i];
        set.set_beta(p, at.beta[i]);
    }
    for (Index p = set.size; p < set.padded_size(); ++p) {
        set.members[p] = 0;
        set.g[p] = set.lo[p] = set.hi[p] = 0.0;
        set.set_beta(p, 0.0);
    }
}

// Set to their bound the coefficients that only rounding keeps from it.
inline void snap_to_bounds(WorkingSet& set, double tol) {
    Doubles sizes = 0.0;
    for (Index p = 0; p < set.size; p += WIDTH) {
        sizes = larger(magnitude(load(set.beta, p)), sizes);
    }
    const double threshold = std::min(SNAP_SHARE_OF_BETA * largest(sizes), SNAP_SHARE_OF_TOL * tol);
    for (Index p = 0; p < set.size; p += WIDTH) {
        const Doubles beta = load(set.beta, p);
        const Doubles lo = load(set.lo, p);
        const Doubles hi = load(set.hi, p);
        const Doubles nearer = if_less(beta - lo, hi - beta, lo, hi);
        store(set.beta, p, if_less(magnitude(beta - nearer), threshold, nearer, beta));
    }
}

// Copy the coefficients back, list those that have changed, and empty the set.
inline Move store_members(WorkingSet& set, Iterate& at, double middle, Span<Change> changes) {
    Move move;
    for (Index p = 0; p < set.size; ++p) {
        const Index i = set.members[p];
        const double amount = set.beta[p] - at.beta[i];
        set.place_after[i] = 0;
        if (amount != 0.0) {
            changes[move.changed++] = {i, amount};
            move.distance += std::abs(amount);
            move.gain += amount * (at.g[i] - middle + set.g[p]) / 2;
            at.beta[i] = set.beta[p];
        }
    }
    set.size = 0;
    return move;
}

}  // namespace krkgpu
