// Finds races in global and shared memory, and counts dependent reads of global memory.
//
// With -fsanitize=thread the compiler calls a hook before each access; these stand in for the
// sanitizer's own. Two accesses are ordered by a launch, by a barrier of their block, or by a
// __syncwarp that names both lanes. A shuffle orders nothing, as on a GPU.

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "harness.h"

extern double shared_memory[32 * 1024];
extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];

namespace harness::watch {

constexpr int SEVERAL = -1, PAGE = 1024, READS_IN_FLIGHT = 16, MAX_SITES = 32;

// The last write of four bytes, or their reads since.
struct Accesses {
    uint64_t time;  // 0 for none.
    int warp;       // Or SEVERAL since the last barrier.
    unsigned lanes;
    bool in_several_blocks;
};

struct Word {
    Accesses write, reads;
};

struct Region {
    char *start, *end;
    std::vector<Word *> pages;
};

// A thread's reads of global memory since it last stored or met another.
struct Batch {
    const void *sites[MAX_SITES];
    int repeats[MAX_SITES], count;
    bool after_index;
};

static std::vector<Region> regions;  // Shared memory, then each argument.
static uint64_t now, block_began, last_barrier, last_syncwarp[MAX_THREADS / WARP];
static uint64_t met[MAX_THREADS][WARP];  // When a thread last shared a __syncwarp with each lane.
static Batch batches[MAX_THREADS];
static int shared_bytes;
static bool is_watching;

void begin_launch(const Launch &launch) {
    for (Region &region : regions)
        for (Word *page : region.pages) std::free(page);
    regions = {{__bss_start, _end, {}}};
    for (int k = 0; k < launch.arguments; ++k) regions.push_back({launch.starts[k], launch.ends[k], {}});
    shared_bytes = launch.shared_bytes;
}

void after_barrier() {
    last_barrier = ++now;
    for (unsigned t = 0; is_watching && t < place.threads.x; ++t) batches[t].count = 0;
}

void begin_block() { after_barrier(), block_began = now; }

void after_exchange(int warp, unsigned mask, bool orders_memory) {
    if (!is_watching) return;
    if (orders_memory) last_syncwarp[warp] = ++now;
    for (int lane = 0; lane < WARP; ++lane) {
        if (!(mask >> lane & 1)) continue;
        batches[warp * WARP + lane].count = 0;
        for (int other = 0; orders_memory && other < WARP; ++other)
            if (mask >> other & 1) met[warp * WARP + lane][other] = now;
    }
}

// Returns the other lanes of this warp whose accesses are not ordered before this thread's.
static unsigned unordered_lanes(const Accesses &earlier) {
    unsigned lanes = earlier.lanes & ~(1u << place.thread.x % WARP);
    if (last_syncwarp[earlier.warp] > earlier.time)
        for (int lane = 0; lane < WARP; ++lane)
            if (met[place.thread.x][lane] > earlier.time) lanes &= ~(1u << lane);
    return lanes;
}

static bool races_with(const Accesses &earlier, bool is_shared) {
    if (earlier.time == 0) return false;
    if (!is_shared && (earlier.in_several_blocks || earlier.time < block_began)) return true;
    if (earlier.time < last_barrier) return false;
    return earlier.warp != (int)place.thread.x / WARP || unordered_lanes(earlier);
}

static void check_word(Word &word, bool is_shared, bool is_write) {
    if (races_with(word.write, is_shared) || (is_write && races_with(word.reads, is_shared)))
        fail(is_shared ? "a race in shared memory" : "a race in global memory");
    Accesses mine = {now, (int)place.thread.x / WARP, 1u << place.thread.x % WARP, false};
    if (is_write) return (void)(word = {mine, {}});
    const Accesses &before = word.reads;
    mine.in_several_blocks = before.in_several_blocks || (before.time && before.time < block_began);
    if (before.time >= last_barrier) {
        if (before.warp == mine.warp) mine.lanes |= unordered_lanes(before);
        else mine.warp = SEVERAL;
    }
    word.reads = mine;
}

// A thread waits for its first read after a store or a meeting, and again for one that follows the
// read of an index. The reads of a loop with no store are in flight READS_IN_FLIGHT turns at a
// time.
static void count_read(const void *site, bool is_index) {
    Batch &batch = batches[place.thread.x];
    const int known = std::find(batch.sites, batch.sites + batch.count, site) - batch.sites;
    if (known < batch.count && ++batch.repeats[known] <= READS_IN_FLIGHT) return;
    if (known < batch.count || batch.count == MAX_SITES) batch.count = 0;
    paths[place.thread.x].reads += batch.count == 0 || batch.after_index;
    batch.sites[batch.count] = site, batch.repeats[batch.count++] = 1;
    batch.after_index = is_index;
}

static Region &region_of(char *address, size_t size) {
    static size_t last;
    const auto holds = [&](Region &r) { return r.start <= address && address + size <= r.end; };
    if (last >= regions.size() || !holds(regions[last]))
        last = std::find_if(regions.begin(), regions.end(), holds) - regions.begin();
    const size_t in_dynamic = address - (char *)shared_memory;
    if (last == regions.size() || (in_dynamic < sizeof shared_memory && in_dynamic + size > (size_t)shared_bytes))
        fail("an access out of bounds");
    return regions[last];
}

static inline void access(void *pointer, size_t size, bool is_write, const void *site) {
    char *address = (char *)pointer;
    if ((size_t)(address - stacks) < MAX_THREADS * STACK || (size_t)(address - (char *)&place) < sizeof place)
        return;
    is_watching = true;
    Region &region = region_of(address, size);
    const bool is_shared = &region == &regions[0];
    if (is_write) batches[place.thread.x].count = 0;
    else if (!is_shared) count_read(site, size == 4);
    region.pages.resize((region.end - region.start) / 4 / PAGE + 1);
    const size_t first = (address - region.start) / 4;
    for (size_t k = first; k < first + (size + 3) / 4; ++k) {
        Word *&page = region.pages[k / PAGE];
        if (!page) page = (Word *)std::calloc(PAGE, sizeof(Word));
        check_word(page[k % PAGE], is_shared, is_write);
    }
}

}  // namespace harness::watch

#define HOOK(name, size, is_write, ...) \
    extern "C" void __tsan_##name(void *address, ##__VA_ARGS__) { \
        harness::watch::access(address, size, is_write, __builtin_return_address(0)); \
    }
#define HOOKS(size) HOOK(read##size, size, false) HOOK(write##size, size, true)

HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
HOOK(read_range, size, false, size_t size) HOOK(write_range, size, true, size_t size)
extern "C" void __tsan_init() {}
