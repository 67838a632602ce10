// The cache of a chain's kernel rows, which is a ring buffer: new rows overwrite the oldest.
//
// At a large gamma most entries are negligible. A row in which most are is stored sparse, as the
// values of the other entries followed by their columns.
#pragma once

#include <algorithm>
#include <cstdint>

#include "span.h"
#include "vectors.h"

namespace krkgpu {

// The column of a sparse row's entry. It lies in memory that holds doubles at other times.
struct [[gnu::may_alias]] Column {
    std::uint32_t number;
};

// Where the entries of a kernel row are.
struct RowEntries {
    Vector values;
    Span<Column> columns;  // Of the values, if the row is sparse.
    bool is_sparse = false;

    // The doubles that a sparse row of so many entries takes.
    static Index sparse_length(Index entries) {
        return padded(entries) + padded(divide_up(entries, 2));
    }

    static RowEntries sparse(Vector memory, Index entries) {
        const Vector after_values = memory.part(padded(entries), divide_up(entries, 2));
        auto* columns = reinterpret_cast<Column*>(after_values.begin());
        return {memory.first(padded(entries)), {columns, entries}, true};
    }
};

class RowCache {
public:
    // One block of new rows takes at most `margin` doubles.
    RowCache(Arena& arena, Index most_rows, Index margin)
        : records_(arena.take<Record>(most_rows)), margin_(margin) {}

    Index least_length() const { return 2 * margin_; }
    bool can_hold(Index length) const { return length <= memory_.size() - margin_; }

    // Start again in this memory, for a matrix of n rows.
    void clear(Vector memory, Index n) {
        whole_length_ = memory.size();
        memory_ = memory;
        n_ = n;
        forget_rows();
    }

    // A new chain has begun on the same matrix. `is_shared` says whether more fits will follow.
    void forget_uses(bool is_shared) {
        is_shared_ = is_shared;
        for (Record& record : records_.first(n_)) {
            record.computed_at = NEVER;
            record.times_computed = 0;
        }
    }

    // Give up all but the first `length` doubles. If rows lie there, all rows are forgotten.
    void shrink(Index length) {
        if (length >= memory_.size()) {
            return;
        }
        // It shrinks by a quarter more than it must, so that this seldom happens again.
        length = std::max(length - (whole_length_ - length) / 4, least_length()) / WIDTH * WIDTH;
        if (written_ > length - margin_) {
            forget_rows();
        }
        memory_ = memory_.first(length);
    }

    // Return whether row i is stored, and will stay while one more block is written.
    bool has(Index i) const { return can_hold(written_ - records_[i].written_at); }

    // Note that row i is being computed, and return whether it is likely to be needed again soon.
    //
    // In a fit by itself most rows are needed only once or twice, so one is not stored until
    // computing it has cost as much as fresh memory for it would. Nor is a row stored that this
    // chain last computed long ago, or a sweep through more rows than fit would push out each one
    // just before its next use.
    bool is_worth_storing(Index i, Index length, Index entry_cycles) {
        constexpr Index FRESH_MEMORY_CYCLES = 12;  // The system has to find a page, and clear it.
        Record& record = records_[i];
        const Index half = memory_.size() / 2;
        const bool was_long_ago = record.computed_at >= 0 && computed_ - record.computed_at > half;
        record.computed_at = computed_;
        record.times_computed += 1;
        computed_ += length;
        if (was_long_ago && written_ > half) {
            return false;
        }
        return is_shared_ || record.times_computed * entry_cycles >= FRESH_MEMORY_CYCLES;
    }

    // Return where row i is to be written.
    Vector reserve(Index i, Index length) {
        const Index to_end = memory_.size() - written_ % memory_.size();
        if (length > to_end) {
            written_ += to_end;
        }
        const Index start = written_ % memory_.size();
        records_[i].written_at = written_;
        written_ += length;
        return memory_.part(start, length);
    }

private:
    static constexpr Index NEVER = -(Index{1} << 62);

    // Times are counted in doubles: those that have been stored, or all that have been computed.
    struct Record {
        Index written_at = NEVER;
        Index computed_at = NEVER;
        Index times_computed = 0;  // In this chain.
    };

    void forget_rows() {
        written_ = 0;
        for (Record& record : records_.first(n_)) {
            record.written_at = NEVER;
        }
    }

    Span<Record> records_;
    Index margin_;
    Vector memory_{};
    Index whole_length_ = 0;
    Index n_ = 0;
    Index written_ = 0;
    Index computed_ = 0;
    bool is_shared_ = false;
};

}  // namespace krkgpu
