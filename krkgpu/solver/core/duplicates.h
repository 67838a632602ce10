// Rows that have the same features and the same label: finding them with a hash table, and sharing
// out the coefficient of the one row that stands for them all.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "points.h"
#include "span.h"
#include "vectors.h"

namespace krkgpu {

// Rows are compared by their bytes.
class LabelledRows {
public:
    LabelledRows(const Points& points, ConstVector labels) : points_(points), labels_(labels) {}

    Index size() const { return labels_.size(); }

    std::uint64_t hash(Index i) const {
        return mixed(mixed(mixed(0, labels_.part(i, 1)), values(i)), features(i));
    }

    bool are_equal(Index i, Index j) const {
        return labels_[i] == labels_[j] && have_same_bytes(values(i), values(j)) &&
               have_same_bytes(features(i), features(j));
    }

private:
    template <class T>
    Span<const T> of_sparse_row(Span<const T> array, Index i) const {
        const Span<const Index> starts = points_.by_point.starts;
        return array.part(starts[i], starts[i + 1] - starts[i]);
    }

    bool is_sparse() const { return points_.route == Route::sparse; }

    ConstVector values(Index i) const {
        return is_sparse() ? of_sparse_row(points_.by_point.values, i) : points_.point(i);
    }

    Span<const Index> features(Index i) const {
        return is_sparse() ? of_sparse_row(points_.by_point.indices, i) : Span<const Index>();
    }

    template <class Word>
    static std::uint64_t mixed(std::uint64_t hash, Span<const Word> words) {
        constexpr std::uint64_t GOLDEN_RATIO = 0x9E3779B97F4A7C15;
        for (const Word& word : words) {
            std::uint64_t bits = 0;
            std::memcpy(&bits, &word, sizeof bits);
            hash = (hash ^ bits ^ (bits >> 32)) * GOLDEN_RATIO;
            hash ^= hash >> 32;
        }
        return hash;
    }

    template <class T>
    static bool have_same_bytes(Span<const T> a, Span<const T> b) {
        const std::size_t bytes = sizeof(T) * static_cast<std::size_t>(a.size());
        return a.size() == b.size() && (a.empty() || std::memcmp(a.begin(), b.begin(), bytes) == 0);
    }

    const Points& points_;
    ConstVector labels_;
};

// Write for each row the first that equals it, and return how many are distinct. The table starts
// as zeros, and is longer than the rows are many.
inline Index find_first_copies(const LabelledRows& rows, Span<Index> table,
                               Span<Index> first_copy) {
    Index distinct = 0;
    for (Index i = 0; i < rows.size(); ++i) {
        auto place = static_cast<Index>(rows.hash(i) % static_cast<std::uint64_t>(table.size()));
        while (table[place] != 0 && !rows.are_equal(table[place] - 1, i)) {
            place = (place + 1) % table.size();
        }
        if (table[place] == 0) {
            table[place] = i + 1;
            ++distinct;
        }
        first_copy[i] = table[place] - 1;
    }
    return distinct;
}

// Python lays this out.
struct Copies {
    Span<const Index> place;     // For each row, the one that stands for it, among the merged ones.
    ConstVector weights;         // Of the rows.
    ConstVector merged_weights;  // The sum of those of each one's copies.
    ConstVector c_values;
    Vector merged;  // For each C, one or more lists of coefficients. They are used up.
    Vector shares;  // The same for all rows.
};

// Copies fill up in turn, so at most one of them is free.
inline void share_out(const Copies& copies, double c, Vector merged, Vector shares) {
    for (Index i = 0; i < shares.size(); ++i) {
        const Index place = copies.place[i];
        const double limit = c * copies.weights[i];
        const double left = std::abs(merged[place]);
        // A coefficient at its bound is left as it is, so that all copies get theirs exactly.
        const bool is_at_bound = left >= c * copies.merged_weights[place];
        shares[i] = std::copysign(is_at_bound ? limit : std::min(left, limit), merged[place]);
        if (!is_at_bound) {
            merged[place] -= shares[i];
        }
    }
}

inline void share_out(const Copies& copies) {
    const Index rows = copies.place.size();
    const Index distinct = copies.merged_weights.size();
    const Index lists = copies.shares.size() / rows;
    for (Index list = 0; list < lists; ++list) {
        const double c = copies.c_values[list * copies.c_values.size() / lists];
        share_out(copies, c, copies.merged.part(list * distinct, distinct),
                  copies.shares.part(list * rows, rows));
    }
}

}  // namespace krkgpu
