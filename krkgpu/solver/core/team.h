// Sharing the work of one chain with threads that have none of their own.
//
// The thread that owns the chain posts a job in parts. It and its helpers then claim parts until
// none is left, so a helper that is slow or absent holds nothing up. No two parts write the same
// number, and no sum runs across parts, so the result does not depend on who does what.
//
// Python starts and ends the threads. So none outlives a call, and a fork inherits none.
#pragma once

#include <algorithm>
#include <atomic>

#ifdef _WIN32
extern "C" __declspec(dllimport) int __stdcall SwitchToThread();
#else
#include <sched.h>
#endif

#include "points.h"
#include "registers.h"
#include "span.h"
#include "vectors.h"

namespace krkgpu {

using Counter = std::atomic<Index>;

constexpr Index STRIP_COLUMNS = 1024;  // The most columns of a block that are worked on at once.

// Rows of few features gain nothing from a full block.
inline Index rows_in_block(const Points& points) {
    return points.features < MANY_FEATURES ? BLOCK_ROWS / 2 : BLOCK_ROWS;
}

// What one thread needs to do its part of a job on chains of up to n rows.
struct Scratch {
    Scratch(Arena& arena, const Points& points, Index n)
        : strip(arena.take_unset<double>(
              std::max(BLOCK_ROWS * GROUP,
                       rows_in_block(points) * std::min(STRIP_COLUMNS, round_up(n, GROUP))))),
          pairwise(arena.take_unset<double>(pairwise_scratch_length(points))),
          near(arena.take_unset<std::uint32_t>(n)) {}

    Vector strip;              // Some columns of each row of a block.
    Vector pairwise;           // For `compute_pairwise`.
    Span<std::uint32_t> near;  // The columns in which a kernel row is not negligible.
};

// Counts the turns of a loop that waits for another thread.
class Wait {
public:
    // After a while it offers its core to other threads, since the awaited one may have lost its
    // own.
    void turn() {
        if (++turns_ <= TURNS_BEFORE_GIVING_WAY) {
            registers::pause();
            return;
        }
#ifdef _WIN32
        SwitchToThread();
#else
        sched_yield();
#endif
    }

    bool has_been_long() const { return turns_ > 2 * TURNS_BEFORE_GIVING_WAY; }

private:
    static constexpr Index TURNS_BEFORE_GIVING_WAY = 500;

    Index turns_ = 0;
};

// Held for a few instructions at a time.
class SpinLock {
public:
    template <class Function>
    auto with_lock(Function function) {
        for (Wait wait; is_held_.exchange(true, std::memory_order_acquire);) {
            wait.turn();
        }
        const auto result = function();
        is_held_.store(false, std::memory_order_release);
        return result;
    }

private:
    std::atomic<bool> is_held_{false};
};

class Team {
public:
    // In cycles, roughly. Handing over a smaller part would cost more than doing it.
    static constexpr Index LEAST_PART = 50'000;

    Team(Arena& arena, const Points& points, Index n)
        : own_scratch_(arena, points, n),
          is_claimed_(
              arena.take<std::atomic<bool>>(BLOCK_ROWS + padded(points.count + n) / WIDTH)) {}

    Index helpers() const { return helpers_.load(std::memory_order_relaxed); }
    const Scratch& own_scratch() const { return own_scratch_; }

    // Return into how many parts to cut a job, so that the threads finish at about the same time.
    Index parts_for(Index cycles, Index per_thread = 4) const {
        const Index threads = helpers() + 1;
        if (threads == 1) {
            return 1;
        }
        return std::clamp(cycles / LEAST_PART, Index{1},
                          std::min(per_thread * threads, is_claimed_.size()));
    }

    // The owner calls this to have do_part(part, scratch) done for every part.
    template <class Function>
    void run(Index parts, Index cycles, const Function& do_part) {
        if (helpers() == 0 || parts < 2 || cycles < 2 * LEAST_PART) {
            for (Index part = 0; part < parts; ++part) {
                do_part(part, own_scratch_);
            }
            return;
        }
        job_ = &do_part;
        call_ = [](const void* job, Index part, const Scratch& scratch) {
            (*static_cast<const Function*>(job))(part, scratch);
        };
        share_out(parts);
    }

    // Any other thread calls this to help for a while. It then returns to Python, where it can be
    // cancelled or move to another chain.
    void assist(const Scratch& scratch) {
        constexpr Index MOST_PARTS = 2000;
        const Index rank = ++helpers_;
        Wait wait;
        for (Index done = 0; done < MOST_PARTS && !wait.has_been_long();) {
            if (do_one_part(rank, scratch)) {
                ++done;
                wait = Wait();
            } else {
                wait.turn();
            }
        }
        --helpers_;
    }

private:
    void share_out(Index parts) {
        parts_ = parts;
        for (std::atomic<bool>& is_claimed : is_claimed_.first(parts)) {
            is_claimed.store(false, std::memory_order_relaxed);
        }
        unfinished_ = parts;
        unclaimed_ = parts;
        while (do_one_part(0, own_scratch_)) {
        }
        for (Wait wait; unfinished_ > 0;) {
            wait.turn();
        }
    }

    // Each thread starts at a place of its own, by its rank, which is 0 for the owner. So it gets
    // the same columns from job to job, and finds them in its own cache.
    bool do_one_part(Index rank, const Scratch& scratch) {
        // Reading first keeps a helper that only waits from writing to the shared cache line.
        if (unclaimed_ <= 0 || unclaimed_.fetch_sub(1) <= 0) {
            return false;
        }
        const Index threads = helpers() + 1;
        Index part = parts_ * (rank % threads) / threads;
        while (is_claimed_[part] || is_claimed_[part].exchange(true)) {
            part = (part + 1) % parts_;
        }
        call_(job_, part, scratch);
        --unfinished_;
        return true;
    }

    Scratch own_scratch_;
    Span<std::atomic<bool>> is_claimed_;
    const void* job_ = nullptr;
    void (*call_)(const void*, Index, const Scratch&) = nullptr;
    Index parts_ = 0;
    alignas(64) Counter helpers_{0};  // These three have a cache line to themselves.
    Counter unclaimed_{0};
    Counter unfinished_{0};
};

}  // namespace krkgpu
