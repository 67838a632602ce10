// Scans over the rows of a large fit: how far they are from optimal, and which most want to move.
//
// A row's gradient as it rises and as it falls is that of iterate.h, for both of its sides at once.
// The rows are cut into a fixed number of slices, so nothing depends on the threads.
#pragma once

#include <algorithm>
#include <array>
#include <limits>

#include "product.h"
#include "span.h"
#include "team.h"
#include "vectors.h"

namespace krkgpu {

// The arrays of `Subset` in solver/large/rows.py.
struct Subset {
    ConstVector beta;
    ConstVector residuals;
    ConstVector lo;
    ConstVector hi;
    double epsilon;

    static constexpr double NEVER = std::numeric_limits<double>::infinity();

    double rising(Index i) const {
        const double slope = residuals[i] - (beta[i] >= 0.0 ? epsilon : -epsilon);
        return beta[i] < hi[i] ? slope : -NEVER;
    }

    double falling(Index i) const {
        const double slope = residuals[i] - (beta[i] > 0.0 ? epsilon : -epsilon);
        return beta[i] > lo[i] ? slope : NEVER;
    }
};

constexpr Index SLICES = 64;

// Call function(slice, first, end) for each slice of the rows.
template <class Function>
void for_each_slice(const Subset& rows, Team& team, const Function& function) {
    constexpr Index CYCLES_PER_ROW = 10;
    const Index count = rows.beta.size();
    share_range(team, SLICES, CYCLES_PER_ROW * count, [&](Index slice, const Scratch& /*own*/) {
        function(slice, count * slice / SLICES, count * (slice + 1) / SLICES);
    });
}

struct Extremes {
    double top = -Subset::NEVER;
    double bottom = Subset::NEVER;
    Index free = 0;

    void add(const Extremes& other) {
        top = std::max(top, other.top);
        bottom = std::min(bottom, other.bottom);
        free += other.free;
    }
};

inline Extremes find_extremes(const Subset& rows, Team& team) {
    std::array<Extremes, SLICES> of_slices;
    for_each_slice(rows, team, [&](Index slice, Index first, Index end) {
        Extremes found;
        for (Index i = first; i < end; ++i) {
            const double rising = rows.rising(i);
            const double falling = rows.falling(i);
            found.add({rising, falling, rising == falling ? 1 : 0});
        }
        of_slices[slice] = found;
    });
    Extremes all;
    for (const Extremes& found : of_slices) {
        all.add(found);
    }
    return all;
}

// Python lays this out.
struct Selection {
    Index keeps_free;
    double least_rising;  // Rows beyond these two are near. Ties are settled by `tie_breaker`.
    double most_falling;
    double spread;
    Span<Index> places;  // The near rows, and then the others.
};

// Many rows can have the same gradient, as all do at the start. A share of a tiny `spread` sets
// them apart, in an order that looks random. solver/cpu/engine.py has the same formula.
inline double tie_breaker(Index i, double spread) {
    constexpr Index MULTIPLIER = 648055;
    constexpr Index MODULUS = Index{1} << 20;
    return spread * static_cast<double>(i * MULTIPLIER % MODULUS) / MODULUS;
}

// List the near rows and then the others, each in their order. Return how many are near.
inline Index select_near(const Subset& rows, const Selection& selection, Team& team) {
    const auto is_near = [&](Index i) {
        const double rising = rows.rising(i);
        const double falling = rows.falling(i);
        const double shift = tie_breaker(i, selection.spread);
        return (selection.keeps_free != 0 && rising == falling) ||
               rising + shift >= selection.least_rising ||
               falling - shift <= selection.most_falling;
    };
    std::array<Index, SLICES + 1> near_before{};
    for_each_slice(rows, team, [&](Index slice, Index first, Index end) {
        Index count = 0;
        for (Index i = first; i < end; ++i) {
            count += is_near(i) ? 1 : 0;
        }
        near_before[slice + 1] = count;
    });
    for (Index slice = 0; slice < SLICES; ++slice) {
        near_before[slice + 1] += near_before[slice];
    }
    for_each_slice(rows, team, [&](Index slice, Index first, Index end) {
        Index near = near_before[slice];
        Index far = near_before[SLICES] + first - near;
        for (Index i = first; i < end; ++i) {
            selection.places[is_near(i) ? near++ : far++] = i;
        }
    });
    return near_before[SLICES];
}

}  // namespace krkgpu
