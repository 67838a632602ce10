// Between the CUDA source, the scheduler of its threads, and the watch on its memory.

#include <cstddef>

namespace harness {

constexpr int MAX_THREADS = 1024, WARP = 32, SYNCWARP = -1;
constexpr size_t STACK = 64 * 1024 + 1216;  // The odd part spreads the stacks over the cache sets.

struct Place {
    struct { unsigned x; } thread, block, threads;
};

// What a thread has waited for, itself or through those that it has met: its critical path.
struct Path {
    long long barriers, exchanges, reads;
};

struct Launch {
    int blocks, threads, shared_bytes, reverse, arguments;
    char **starts, **ends;  // Of each argument's memory.
};

extern Place place;
extern Path paths[MAX_THREADS];
extern char *stacks;

bool barrier(int site, bool vote);
long long exchange(unsigned mask, long long value, int source_lane);
long long clock();
[[noreturn]] void fail(const char *what);

// Returns what went wrong, or null, and gives the longest of its blocks' paths.
const char *launch(const Launch &launch, void (*kernel)(char **), Path *longest);

namespace watch {
void begin_launch(const Launch &launch);
void begin_block();
void after_barrier();
void after_exchange(int warp, unsigned mask, bool orders_memory);
}  // namespace watch

}  // namespace harness
