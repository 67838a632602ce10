// The kernel product of a large fit: for each of many *targets*, the sum over some *vectors* of
// weight times kernel entry.
//
// Entries are computed in tiles that stay in registers, and are used at once (Charlier, Feydy,
// Glaunes, Collin and Durif, "Kernel operations on the GPU, with autodiff, without memory
// overflows", JMLR 22, 2021). "Large fits" in docs/solver.md derives the bound on their error.
//
// A target's sum never depends on the other targets, or on the thread that computes it.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <type_traits>

#include "kernel.h"
#include "lanes.h"
#include "method.h"
#include "points.h"
#include "span.h"
#include "team.h"
#include "vectors.h"

namespace krkgpu {

enum class Precision : Index {
    float32,  // Tiles of float32.
    float64,  // Tiles of float64, which also lose digits to points that are far from the centre.
    careful,  // The entries that the chains use.
};

// Python lays this out.
struct Product {
    Kernel kernel;
    Precision precision;
    ConstVector centre;  // For the RBF kernel, a point amid the data. For the others, zeros.
    Span<const Index> targets;
    Span<const Index> vectors;  // Those of positive weight come first.
    ConstVector weights;
    Vector sums;    // The product is added to these.
    Vector errors;  // If this is not empty, a bound on the RBF kernel's errors is added to it.
    Vector room;    // For the vectors as the tiles take them.
    Vector packed;  // The targets as `pack_targets` has left them. If empty, they are packed anew.
};

template <class T>
constexpr Index IN_A_DOUBLE = std::is_same_v<T, float> ? 2 : 1;

// Return memory for doubles as memory for T. Nothing reads it as doubles until it is written again.
template <class T>
Span<T> viewed_as(Vector memory) {
    return {reinterpret_cast<T*>(memory.begin()), memory.size() * IN_A_DOUBLE<T>};
}

// The terms of one sign that are summed in the tile's own type, before that is added in float64.
constexpr Index RUN = 24;

// 2^r for |r| <= 1/2, from Chebyshev's nodes, and the most by which that can be wrong.
template <class T>
struct PowerSeries;

template <>
struct PowerSeries<float> {
    static constexpr std::array<float, 6> COEFFICIENTS = {0.0013390863F, 0.009676032F, 0.05550357F,
                                                          0.24022107F,   0.6931472F,   1.0000001F};
    static constexpr double RELATIVE_ERROR = 1.7e-7;
};

template <>
struct PowerSeries<double> {
    static constexpr std::array<double, 9> COEFFICIENTS = {
        1.325497460306718e-06, 1.531007807039615e-05, 0.00015403457039410448,
        0.0013333450573018062, 0.009618129157656703,  0.055504109412010456,
        0.24022650695821055,   0.6931471805459343,    0.9999999999999997};
    static constexpr double RELATIVE_ERROR = 1.2e-12;
};

// Smaller entries of a tile are raised to 2 to this power, since subnormal numbers are slow.
template <class T>
constexpr T LEAST_POWER = T{std::numeric_limits<T>::min_exponent} / 2;

template <class T, Index N>
KRKGPU_INLINE Lanes<T, N> two_to_the(const Lanes<T, N>& exponent) {
    const auto x = larger(exponent, LEAST_POWER<T>);
    const auto shifted = x + ROUNDER<T>;
    return polynomial(PowerSeries<T>::COEFFICIENTS, x - (shifted - ROUNDER<T>)) *
           power_of_two(shifted);
}

// Points are moved and scaled so that an entry is a function of  a.b + shift(a) + shift(b).  That
// is the exponent of two for the RBF kernel, and the base for the polynomial one.
class Coordinates {
public:
    Coordinates(const Kernel& kernel, ConstVector centre)
        : kernel_(kernel),
          centre_(centre),
          scale_(std::sqrt(is_rbf() ? 2 * LOG2_E * kernel.gamma : kernel.gamma)) {}

    bool is_rbf() const { return kernel_.measure == Measure::squared_distance; }

    template <class Values>
    KRKGPU_INLINE Values scaled(const Values& values, const Values& centre) const {
        return (values - centre) * scale_;
    }

    ConstVector centre() const { return centre_; }

    double shift(double squared_length) const {
        return is_rbf() ? -squared_length / 2 : kernel_.coef0 / 2;
    }

private:
    Kernel kernel_;
    ConstVector centre_;
    double scale_;
};

// The vectors in runs of one sign, each filled up with vectors of weight 0. A vector is its scaled
// features, its shift and its weight.
template <class T>
class Runs {
public:
    Runs(const Points& points, const Product& product, const Coordinates& coordinates)
        : points_(points),
          product_(product),
          coordinates_(coordinates),
          length_(points.features + 2),
          values_(viewed_as<T>(product.room)) {
        const auto is_positive = [](double weight) { return weight > 0.0; };
        const ConstVector weights = product.weights;
        positives_ =
            std::partition_point(weights.begin(), weights.end(), is_positive) - weights.begin();
    }

    Index count() const {
        return divide_up(positives_, RUN) + divide_up(product_.vectors.size() - positives_, RUN);
    }

    Span<T> vector(Index run, Index k) const {
        return values_.part((run * RUN + k) * length_, length_);
    }

    T shift(Span<const T> vector) const { return vector[length_ - 2]; }
    T weight(Span<const T> vector) const { return vector[length_ - 1]; }

    double largest_shift(Index run) const {
        T largest = 0;
        for (Index k = 0; k < RUN; ++k) {
            largest = std::max(largest, std::abs(shift(vector(run, k))));
        }
        return largest;
    }

    void fill_run(Index run) const {
        const Index positive_runs = divide_up(positives_, RUN);
        const bool is_positive = run < positive_runs;
        const Index first = is_positive ? run * RUN : positives_ + (run - positive_runs) * RUN;
        const Index end = is_positive ? positives_ : product_.vectors.size();
        for (Index k = 0; k < RUN; ++k) {
            const Index v = std::min(first + k, end - 1);
            const double weight = first + k < end ? product_.weights[v] : 0.0;
            fill_vector(points_.point(product_.vectors[v]), weight, vector(run, k));
        }
    }

private:
    void fill_vector(ConstVector point, double weight, Span<T> out) const {
        const ConstVector centre = coordinates_.centre();
        Doubles squares = 0.0;
        Index f = 0;
        for (; f + WIDTH <= point.size(); f += WIDTH) {
            const Doubles values = coordinates_.scaled(load(point, f), load(centre, f));
            squares = plus_product(squares, values, values);
            store_as(out, f, values);
        }
        double squared_length = total(squares);
        for (; f < point.size(); ++f) {
            const double value = coordinates_.scaled(point[f], centre[f]);
            squared_length += value * value;
            out[f] = static_cast<T>(value);
        }
        out[length_ - 2] = static_cast<T>(coordinates_.shift(squared_length));
        out[length_ - 1] = static_cast<T>(weight);
    }

    const Points& points_;
    const Product& product_;
    const Coordinates& coordinates_;
    Index length_;
    Span<T> values_;
    Index positives_;
};

// Targets go in groups of as many as fill four of the widest registers.
template <class T>
constexpr Index TARGETS_IN_GROUP = GROUP * IN_A_DOUBLE<T>;

// Lay out group `number` of the targets in the memory of a packed group of doubles: feature by
// feature, and then their shifts. A last group is filled up with copies of the last target.
template <class T>
void pack_targets(const Points& points, const Product& product, Index number, Vector memory) {
    constexpr Index SIZE = TARGETS_IN_GROUP<T>;
    const Coordinates coordinates(product.kernel, product.centre);
    const Span<T> packed = viewed_as<T>(memory);
    for (Index column = 0; column < SIZE; column += WIDTH) {
        std::array<Index, WIDTH> ids;
        for (Index j = 0; j < WIDTH; ++j) {
            const Index target = number * SIZE + column + j;
            ids[j] = product.targets[std::min(target, product.targets.size() - 1)];
            if (target + WIDTH < product.targets.size()) {
                prefetch(points.point(product.targets[target + WIDTH]));
            }
        }
        Doubles squares = 0.0;
        for_each_feature(points, ids, [&](Index f, const Doubles& given) {
            const Doubles values = coordinates.scaled(given, Doubles(coordinates.centre()[f]));
            squares = plus_product(squares, values, values);
            store_as(packed, SIZE * f + column, values);
        });
        for (Index j = 0; j < WIDTH; ++j) {
            const double shift = coordinates.shift(squares[j]);
            packed[SIZE * points.features + column + j] = static_cast<T>(shift);
        }
    }
}

// One packed group of targets, against all vectors.
template <class T>
class TargetGroup {
public:
    static constexpr Index SIZE = TARGETS_IN_GROUP<T>;

    TargetGroup(const Points& points, const Product& product, Index number, Vector packed)
        : product_(product),
          features_(points.features),
          first_(number * SIZE),
          count_(std::min(SIZE, product.targets.size() - first_)),
          packed_(viewed_as<T>(packed)) {}

    template <bool IS_RBF>
    void add_sums(const Runs<T>& runs) {
        for (Index run = 0; run < runs.count(); ++run) {
            for (Index column = 0; column < count_; column += COLUMNS) {
                store(Span<T>(run_sums_), column, sum_run<IS_RBF>(runs, run, column));
            }
            end_run(product_.errors.empty() ? 0.0 : runs.largest_shift(run));
        }
        for (Index j = 0; j < count_; ++j) {
            product_.sums[first_ + j] += sums_[j];
            if (!product_.errors.empty()) {
                product_.errors[first_ + j] += error_bound(j);
            }
        }
    }

private:
    // A tile takes as many registers as leave room for its operands.
    static constexpr Index COLUMNS = registers::BYTES == 64 ? SIZE : SIZE / 4;
    static constexpr Index ROWS = registers::BYTES == 32 ? 6 : registers::COUNT / 8;
    using Row = Lanes<T, COLUMNS>;

    template <bool IS_RBF>
    KRKGPU_INLINE Row sum_run(const Runs<T>& runs, Index run, Index column) const {
        const Span<const T> packed = packed_.from(column);
        Row sums = T{0};
        for (Index k = 0; k < RUN; k += ROWS) {
            std::array<Span<const T>, ROWS> vectors;
            std::array<Row, ROWS> tile;
            KRKGPU_UNROLL
            for (Index r = 0; r < ROWS; ++r) {
                vectors[r] = runs.vector(run, k + r);
                tile[r] = Row::load(packed, SIZE * features_) + runs.shift(vectors[r]);
            }
            for (Index f = 0; f < features_; ++f) {
                const Row targets = Row::load(packed, SIZE * f);
                KRKGPU_UNROLL
                for (Index r = 0; r < ROWS; ++r) {
                    tile[r] = plus_product(tile[r], targets, vectors[r][f]);
                }
            }
            KRKGPU_UNROLL
            for (Index r = 0; r < ROWS; ++r) {
                if constexpr (IS_RBF) {
                    tile[r] = two_to_the(tile[r]);
                } else {
                    tile[r] = raised(tile[r], product_.kernel.degree);
                }
                sums = plus_product(sums, runs.weight(vectors[r]), tile[r]);
            }
        }
        return sums;
    }

    // The terms of a run have one sign, so the size of their sum is the sum of their sizes.
    KRKGPU_INLINE void end_run(double largest_shift) {
        for (Index j = 0; j < count_; j += WIDTH) {
            const Doubles sums = load_as_doubles(Span<const T>(run_sums_), j);
            store(sums_, j, load(sums_, j) + sums);
            if (!product_.errors.empty()) {
                const Doubles sizes = magnitude(sums);
                store(sizes_, j, load(sizes_, j) + sizes);
                store(shifted_, j, plus_product(load(shifted_, j), largest_shift, sizes));
            }
        }
    }

    double error_bound(Index j) const {
        constexpr double UNIT = std::numeric_limits<T>::epsilon() / 2;
        constexpr double OF_EACH_TERM = (RUN + 8) * UNIT + PowerSeries<T>::RELATIVE_ERROR;
        const double per_shift = static_cast<double>(2 * features_ + 4) * UNIT / LOG2_E;
        const double own_shift = std::abs(packed_[SIZE * features_ + j]);
        return sizes_[j] * (OF_EACH_TERM + per_shift * own_shift) + per_shift * shifted_[j];
    }

    const Product& product_;
    Index features_;
    Index first_;  // Among the product's targets.
    Index count_;
    Span<T> packed_;
    alignas(64) std::array<T, SIZE> run_sums_{};
    alignas(64) std::array<double, SIZE> sums_{};
    alignas(64) std::array<double, SIZE> sizes_{};    // Of the terms.
    alignas(64) std::array<double, SIZE> shifted_{};  // Those times their vectors' shifts.
};

// Have function(k, scratch) called for each k below `count`, which takes so many cycles in all.
template <class Function>
void share_range(Team& team, Index count, Index cycles, const Function& function) {
    const Index parts = std::min(count, team.parts_for(cycles, /*per_thread=*/16));
    team.run(parts, cycles, [&](Index part, const Scratch& scratch) {
        for (Index k = count * part / parts; k < count * (part + 1) / parts; ++k) {
            function(k, scratch);
        }
    });
}

template <class T>
void add_by_tiles(const Points& points, const Product& product, Team& team) {
    const Coordinates coordinates(product.kernel, product.centre);
    const Runs<T> runs(points, product, coordinates);
    const Index vectors = product.vectors.size();
    share_range(team, runs.count(), vectors * (100 + points.features),
                [&](Index run, const Scratch& /*scratch*/) { runs.fill_run(run); });
    const Index groups = divide_up(product.targets.size(), TargetGroup<T>::SIZE);
    const Index cycles = groups * vectors * WIDTH * points.entry_cycles;
    share_range(team, groups, cycles, [&](Index number, const Scratch& scratch) {
        Vector packed = scratch.pairwise;
        if (product.packed.empty()) {
            pack_targets<T>(points, product, number, packed);
        } else {
            packed = product.packed.part(number * points.group_length(), points.group_length());
        }
        TargetGroup<T> group(points, product, number, packed);
        if (coordinates.is_rbf()) {
            group.template add_sums<true>(runs);
        } else {
            group.template add_sums<false>(runs);
        }
    });
}

// Add the sums of up to GROUP targets.
inline void add_carefully(const Points& points, const Product& product, Index first,
                          const Scratch& scratch) {
    using Sums = Lanes<double, GROUP>;
    const Index count = std::min(GROUP, product.targets.size() - first);
    std::array<Index, GROUP> ids;
    for (Index j = 0; j < GROUP; ++j) {
        ids[j] = product.targets[first + std::min(j, count - 1)];
    }
    Columns columns(points, scratch.pairwise);
    columns.assign(ids);
    Sums sums = 0.0;
    for (Index block = 0; block < product.vectors.size(); block += BLOCK_ROWS) {
        const Index rows = std::min(BLOCK_ROWS, product.vectors.size() - block);
        const Vector entries = scratch.strip.first(GROUP * rows);
        write_entries(points, product.kernel, product.vectors.part(block, rows), columns, entries);
        for (Index r = 0; r < rows; ++r) {
            sums = plus_product(sums, product.weights[block + r], Sums::load(entries, GROUP * r));
        }
    }
    for (Index j = 0; j < count; ++j) {
        product.sums[first + j] += sums[j];
    }
}

inline void add_product(const Points& points, const Product& product, Team& team) {
    if (product.precision == Precision::float32) {
        add_by_tiles<float>(points, product, team);
    } else if (product.precision == Precision::float64) {
        add_by_tiles<double>(points, product, team);
    } else {
        const Index cycles = product.targets.size() * product.vectors.size() * points.entry_cycles;
        share_range(team, divide_up(product.targets.size(), GROUP), cycles,
                    [&](Index number, const Scratch& scratch) {
                        add_carefully(points, product, number * GROUP, scratch);
                    });
    }
}

// Updates a chain's gradient by float32 tiles, in place of its kernel rows.
class RoughUpdate {
public:
    RoughUpdate(const Points& points, Team& team) : points_(points), team_(team) {}

    // The room is for MOST_VECTORS and, if there is enough of it, for all the chain's points.
    void begin(const Kernel& kernel, ConstVector centre, Span<const Index> ids, Vector room) {
        const Index length = points_.group_length();
        const Index for_vectors = padded((MOST_VECTORS / 2 + RUN) * (points_.features + 2));
        product_ = {kernel, Precision::float32,      centre, ids, {}, {}, {},
                    {},     room.first(for_vectors), {}};
        const Index groups = divide_up(ids.size(), TARGETS_IN_GROUP<float>);
        if (for_vectors + groups * length > room.size()) {
            return;
        }
        product_.packed = room.part(for_vectors, groups * length);
        share_range(team_, groups, 2 * groups * length, [&](Index number, const Scratch& /*own*/) {
            pack_targets<float>(points_, product_, number, product_.packed.from(number * length));
        });
    }

    // Subtract from g each change times its row of the kernel.
    void subtract(Span<const Change> changes, Vector g) {
        for (Index first = 0; first < changes.size(); first += MOST_VECTORS) {
            const Index count = std::min(MOST_VECTORS, changes.size() - first);
            std::array<Index, MOST_VECTORS> vectors;
            std::array<double, MOST_VECTORS> weights;
            Index positives = 0;
            Index negatives = 0;
            for (const Change& change : changes.part(first, count)) {
                const Index place = change.amount < 0.0 ? positives++ : count - ++negatives;
                vectors[place] = product_.targets[change.row];
                weights[place] = -change.amount;
            }
            product_.vectors = {vectors.data(), count};
            product_.weights = {weights.data(), count};
            product_.sums = g;
            add_by_tiles<float>(points_, product_, team_);
        }
    }

private:
    static constexpr Index MOST_VECTORS = 480;

    const Points& points_;
    Team& team_;
    Product product_{};
};

}  // namespace krkgpu
