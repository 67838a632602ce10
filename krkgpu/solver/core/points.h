// The data, and the pairwise values of its points: their squared distances or their dot products.
//
// A *point* is one of the data's distinct feature vectors. Dense values are computed in tiles that
// stay in registers, as in a matrix product (Goto and van de Geijn, ACM TOMS 34(3), 2008). A
// value's bits depend on its two points alone, never on the tile that it is computed in.
#pragma once

#include <algorithm>
#include <array>

#include "kernel.h"
#include "lanes.h"
#include "method.h"
#include "span.h"
#include "vectors.h"

namespace krkgpu {

constexpr Index GROUP = 4 * WIDTH;  // Points whose features are packed together.
constexpr Index BLOCK_ROWS = 32;    // The most rows of pairwise values that are computed at once.

// How the pairwise values are computed.
enum class Route : Index {
    differences,  // Dense squared distances, feature by feature.
    products,     // Dense dot products, and from those and the norms any distances.
    sparse,       // The same for sparse points.
};

// A sparse matrix in SciPy's compressed form, by rows or by columns.
struct Compressed {
    Span<const Index> starts;
    Span<const Index> indices;
    ConstVector values;
};

struct Points {
    Measure measure;
    Route route;
    Index count;
    Index features;
    Index entry_cycles;  // Roughly how many processor cycles one entry of the kernel costs.
    ConstVector dense;   // Point by point.
    ConstVector norms;   // Squared. The route of differences has none.
    Compressed by_point;
    Compressed by_feature;

    ConstVector point(Index id) const { return dense.part(id * features, features); }

    // The length of a packed group. After the features come the norms.
    Index group_length() const { return route == Route::sparse ? 0 : GROUP * (features + 1); }
};

// Return whether an entry costs much more to compute than to read.
inline bool has_costly_entries(const Points& points) {
    return points.route == Route::sparse || points.features >= MANY_FEATURES;
}

// Call function(f, values) for each feature f, with its values in WIDTH points.
template <class Function>
KRKGPU_INLINE void for_each_feature(const Points& points, Span<const Index> ids,
                                    Function function) {
    std::array<ConstVector, WIDTH> own;
    for (Index j = 0; j < WIDTH; ++j) {
        own[j] = points.point(ids[j]);
    }
    Index f = 0;
    for (; f + WIDTH <= points.features; f += WIDTH) {
        Square square;
        KRKGPU_UNROLL
        for (Index j = 0; j < WIDTH; ++j) {
            square[j] = load(own[j], f);
        }
        const Square by_feature = transposed(square);
        KRKGPU_UNROLL
        for (Index k = 0; k < WIDTH; ++k) {
            function(f + k, by_feature[k]);
        }
    }
    for (; f < points.features; ++f) {
        Doubles values = 0.0;
        KRKGPU_UNROLL
        for (Index j = 0; j < WIDTH; ++j) {
            values.set(j, own[j][f]);
        }
        function(f, values);
    }
}

// Lay out up to GROUP points feature by feature: feature f of point j goes to [GROUP * f + j].
inline void pack_group(const Points& points, Span<const Index> ids, Vector group) {
    for (Index first = 0; first < ids.size(); first += WIDTH) {
        const Span<const Index> some = ids.part(first, WIDTH);
        for_each_feature(points, some, [=](Index f, const Doubles& values) {
            store(group, GROUP * f + first, values);
        });
        for (Index j = 0; points.route == Route::products && j < WIDTH; ++j) {
            group[GROUP * points.features + first + j] = points.norms[some[j]];
        }
    }
}

// The points of a matrix's columns. If there is room they are packed once, and else on each use.
class Columns {
public:
    Columns(const Points& points, Vector room) : points_(&points), room_(room) {}

    // The number of ids is a multiple of WIDTH.
    void assign(Span<const Index> ids) {
        ids_ = ids;
        const Index length = points_->group_length();
        is_packed_ = length > 0 && divide_up(ids.size(), GROUP) * length <= room_.size();
        for (Index first = 0; is_packed_ && first < ids.size(); first += GROUP) {
            pack_group(*points_, group_ids(first), room_.part(first / GROUP * length, length));
        }
    }

    const Points& points() const { return *points_; }
    Span<const Index> ids() const { return ids_; }
    bool is_packed() const { return is_packed_; }

    ConstVector packed_from(Index first) const {
        return room_.from(first / GROUP * points_->group_length());
    }

    // Return the packed group that starts at this column.
    ConstVector group(Index first, Vector scratch) const {
        if (is_packed_) {
            return packed_from(first).first(points_->group_length());
        }
        pack_group(*points_, group_ids(first), scratch);
        return scratch;
    }

private:
    Span<const Index> group_ids(Index first) const {
        return ids_.part(first, std::min(GROUP, ids_.size() - first));
    }

    const Points* points_;
    Vector room_;
    Span<const Index> ids_{};
    bool is_packed_ = false;
};

// A point whose pairwise values are wanted, and where they are to be written.
struct Wanted {
    Index point;
    Vector out;
};

using WantedList = List<Wanted, BLOCK_ROWS>;

inline double squared_distance(ConstVector u, ConstVector v) {
    Doubles sums = 0.0;
    Index f = 0;
    for (; f + WIDTH <= u.size(); f += WIDTH) {
        const Doubles difference = load(u, f) - load(v, f);
        sums = plus_product(sums, difference, difference);
    }
    double sum = total(sums);
    for (; f < u.size(); ++f) {
        sum += (u[f] - v[f]) * (u[f] - v[f]);
    }
    return sum;
}

// Write the sums over the features for ROWS points and COLUMNS columns of a packed group.
// Meanwhile, fetch one cache line of `ahead` for each feature.
template <Route ROUTE, Index ROWS, Index COLUMNS>
KRKGPU_INLINE void sum_tile(const Points& points, Span<const Wanted> rows, ConstVector packed,
                            Index out_column, ConstVector ahead = {}) {
    using Sums = Lanes<double, COLUMNS>;
    std::array<ConstVector, ROWS> own;
    std::array<Sums, ROWS> sums;
    KRKGPU_UNROLL
    for (Index r = 0; r < ROWS; ++r) {
        own[r] = points.point(rows[r].point);
        sums[r] = 0.0;
    }
    for (Index f = 0; f < own[0].size(); ++f) {
        const Sums others = Sums::load(packed, GROUP * f);
        if (ROUTE == Route::products && !ahead.empty()) {
            __builtin_prefetch(&ahead[WIDTH * f], /*for_writing=*/0, /*second_level_cache=*/2);
        }
        KRKGPU_UNROLL
        for (Index r = 0; r < ROWS; ++r) {
            if constexpr (ROUTE == Route::differences) {
                const Sums difference = others - own[r][f];
                sums[r] = plus_product(sums[r], difference, difference);
            } else {
                sums[r] = plus_product(sums[r], others, own[r][f]);
            }
        }
    }
    KRKGPU_UNROLL
    for (Index r = 0; r < ROWS; ++r) {
        store(rows[r].out, out_column, sums[r]);
    }
}

// Write those sums for any number of points, and the first `count` columns of a group.
template <Route ROUTE>
KRKGPU_INLINE void sum_group(const Points& points, Span<const Wanted> rows, ConstVector group,
                             Index count, Index out_column, ConstVector next_group = {}) {
    // The sums of a tile take half of the registers.
    constexpr Index TILE_COLUMNS = registers::BYTES == 64 ? GROUP : WIDTH;
    constexpr Index TILE_ROWS = registers::COUNT / 2 / Lanes<double, TILE_COLUMNS>::PARTS;
    Index r = 0;
    for (; r + TILE_ROWS <= rows.size(); r += TILE_ROWS) {
        Index j = 0;
        for (; j + TILE_COLUMNS <= count; j += TILE_COLUMNS) {
            sum_tile<ROUTE, TILE_ROWS, TILE_COLUMNS>(points, rows.from(r), group.from(j),
                                                     out_column + j, next_group);
            const Index fetched = WIDTH * points.features;
            next_group =
                next_group.size() >= 2 * fetched ? next_group.from(fetched) : ConstVector();
        }
        for (; j < count; j += WIDTH) {
            sum_tile<ROUTE, TILE_ROWS, WIDTH>(points, rows.from(r), group.from(j), out_column + j);
        }
    }
    constexpr Index ROW_COLUMNS = std::min(GROUP, registers::COUNT / 2 * Doubles::PER_REGISTER);
    for (; r < rows.size(); ++r) {
        Index j = 0;
        for (; j + ROW_COLUMNS <= count; j += ROW_COLUMNS) {
            sum_tile<ROUTE, 1, ROW_COLUMNS>(points, rows.from(r), group.from(j), out_column + j);
        }
        for (; j < count; j += WIDTH) {
            sum_tile<ROUTE, 1, WIDTH>(points, rows.from(r), group.from(j), out_column + j);
        }
    }
}

// Turn one point's dot products with some others into |u|^2 + |v|^2 - 2 u.v. Pairs so close that
// this would cancel digits are computed from their differences.
inline void products_to_distances(const Points& points, Index id, const Points& others,
                                  Span<const Index> other_ids, ConstVector other_norms,
                                  Vector values) {
    for (Index k = 0; k < other_ids.size(); k += WIDTH) {
        const Doubles terms = load(other_norms, k) + points.norms[id];
        const Doubles squares = minus_product(terms, 2.0, load(values, k));
        store(values, k, squares);
        for_each_bit(less_bits(squares, CLOSE * terms), [&](Index j) {
            values[k + j] = squared_distance(points.point(id), others.point(other_ids[k + j]));
        });
    }
}

// With few features a tile would cost more to set up than to compute. So each point goes by itself
// through so many packed columns, which stay in the first cache.
inline void distances_point_by_point(const Points& points, Span<const Wanted> rows,
                                     ConstVector groups, Index count) {
    constexpr Index COLUMNS_AT_ONCE = 4 * GROUP;
    const Index length = points.group_length();
    for (Index first = 0; first < count; first += COLUMNS_AT_ONCE) {
        const Index end = std::min(first + COLUMNS_AT_ONCE, count);
        for (const Wanted row : rows) {
            for (Index k = first; k < end; k += GROUP) {
                const ConstVector group = groups.part(k / GROUP * length, length);
                sum_group<Route::differences>(points, {&row, 1}, group, std::min(GROUP, end - k),
                                              k);
            }
        }
    }
}

// Write the pairwise values of dense points in `count` columns from `first` on, which is the start
// of a group. The scratch holds one group.
inline void dense_pairwise(const Points& points, Span<const Wanted> rows, const Columns& columns,
                           Index first, Index count, Vector scratch) {
    const bool has_short_sums = rows.size() == 1 || (points.features <= WIDTH && count > GROUP);
    if (has_short_sums && points.route == Route::differences && columns.is_packed()) {
        distances_point_by_point(points, rows, columns.packed_from(first), count);
        return;
    }
    for (Index k = 0; k < count && !rows.empty(); k += GROUP) {
        const Index in_group = std::min(GROUP, count - k);
        const ConstVector group = columns.group(first + k, scratch);
        if (points.route == Route::differences) {
            sum_group<Route::differences>(points, rows, group, in_group, k);
            continue;
        }
        const bool has_next = columns.is_packed() && k + GROUP < count;
        const ConstVector next = has_next ? columns.group(first + k + GROUP, {}) : ConstVector();
        sum_group<Route::products>(points, rows, group, in_group, k, next);
        if (points.measure == Measure::squared_distance) {
            const Span<const Index> ids = columns.ids().part(first + k, in_group);
            const ConstVector norms = group.from(GROUP * points.features);
            for (const Wanted& row : rows) {
                products_to_distances(points, row.point, columns.points(), ids, norms,
                                      row.out.from(k));
            }
        }
    }
}

// A fit drops entries that are negligible beside its diagonal. A new row has no diagonal, and where
// the intercept is 0 the tiniest entries decide its class. So all are kept that a double holds.
constexpr double LEAST_EXPONENT = -708.0;

// Write the kernel between some dense points and one packed group, point by point.
inline void write_entries(const Points& points, const Kernel& kernel, Span<const Index> ids,
                          const Columns& group, Vector entries) {
    const Index width = group.ids().size();
    for (Index first = 0; first < ids.size(); first += BLOCK_ROWS) {
        WantedList wanted;
        for (Index r = first; r < std::min(first + BLOCK_ROWS, ids.size()); ++r) {
            wanted.add({ids[r], entries.part(width * r, width)});
        }
        dense_pairwise(points, wanted.span(), group, 0, width, {});
    }
    apply_kernel(kernel, LEAST_EXPONENT, entries, entries);
}

// Return the squared distance between two sparse points, by merging their features.
inline double sparse_squared_distance(const Compressed& us, Index i, const Compressed& vs,
                                      Index j) {
    constexpr Index NONE_LEFT = std::numeric_limits<Index>::max();
    Index a = us.starts[i];
    Index b = vs.starts[j];
    double sum = 0.0;
    while (a < us.starts[i + 1] || b < vs.starts[j + 1]) {
        const Index in_u = a < us.starts[i + 1] ? us.indices[a] : NONE_LEFT;
        const Index in_v = b < vs.starts[j + 1] ? vs.indices[b] : NONE_LEFT;
        const double u = in_u <= in_v ? us.values[a++] : 0.0;
        const double v = in_v <= in_u ? vs.values[b++] : 0.0;
        sum += (u - v) * (u - v);
    }
    return sum;
}

// One sparse point against all of a set. Only those that share a feature with it are visited.
class SparseRow {
public:
    // The scratch has a place for each of the others, padded.
    SparseRow(const Points& points, Index id, const Points& others, Vector scratch)
        : points_(points), id_(id), others_(others), dots_(scratch) {
        const Compressed own = points.by_point;
        const Compressed index = others.by_feature;
        fill(scratch, 0.0);
        for (Index a = own.starts[id]; a < own.starts[id + 1]; ++a) {
            const Index feature = own.indices[a];
            const double value = own.values[a];
            for (Index b = index.starts[feature]; b < index.starts[feature + 1]; ++b) {
                scratch[index.indices[b]] += value * index.values[b];
            }
        }
    }

    double pairwise_value(Index other) const {
        if (points_.measure == Measure::dot_product) {
            return dots_[other];
        }
        const double terms = points_.norms[id_] + others_.norms[other];
        const double square = terms - 2.0 * dots_[other];
        if (square < CLOSE * terms) {
            return sparse_squared_distance(points_.by_point, id_, others_.by_point, other);
        }
        return square;
    }

private:
    const Points& points_;
    Index id_;
    const Points& others_;
    ConstVector dots_;
};

// The length of the scratch that `dense_pairwise` or `SparseRow` needs for these points.
inline Index pairwise_scratch_length(const Points& points) {
    return points.route == Route::sparse ? padded(points.count) : points.group_length();
}

// Write the pairwise values of some points in `count` of their own set's columns.
inline void compute_pairwise(Span<const Wanted> rows, const Columns& columns, Index first,
                             Index count, Vector scratch) {
    const Points& points = columns.points();
    if (points.route != Route::sparse) {
        dense_pairwise(points, rows, columns, first, count, scratch);
        return;
    }
    const Span<const Index> ids = columns.ids().part(first, count);
    for (const Wanted& row : rows) {
        const SparseRow products(points, row.point, points, scratch);
        for (Index k = 0; k < count; ++k) {
            row.out[k] = products.pairwise_value(ids[k]);
        }
    }
}

}  // namespace krkgpu
