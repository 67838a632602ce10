// Runs the threads of a block as fibers. Each runs alone until it must wait: at a barrier, or at a
// warp operation for the lanes of its mask. Those are the only points at which threads meet, and a
// warp that can go on runs ahead of the others.

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "harness.h"

#if defined(__x86_64__) && defined(__linux__)
// swapcontext makes a system call, and is a hundred times slower than this.
struct Context { void *stack_pointer; };
extern "C" void switch_context(Context *from, Context *to);
asm(R"(
    .pushsection .text
    .hidden switch_context
    .globl switch_context
switch_context:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov (%rsi), %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
    .popsection
)");

static void make_context(Context *context, char *stack, size_t size, void (*start)()) {
    void **top = (void **)((uintptr_t)(stack + size) & ~uintptr_t(15));
    top[-2] = (void *)start;
    context->stack_pointer = top - 8;
}
#else
#include <ucontext.h>
using Context = ucontext_t;
#define switch_context swapcontext

static void make_context(Context *context, char *stack, size_t size, void (*start)()) {
    getcontext(context);
    context->uc_stack.ss_sp = stack, context->uc_stack.ss_size = size;
    makecontext(context, start, 0);
}
#endif

double shared_memory[32 * 1024];  // What a kernel declares as extern __shared__.

namespace harness {

Place place;
Path paths[MAX_THREADS];
char *stacks = new char[MAX_THREADS * STACK];

struct Offer {
    unsigned mask;
    int source;
    long long given, received;
};

static Context fibers[MAX_THREADS], launcher;
static Offer offers[MAX_THREADS];
static unsigned waiting_lanes[MAX_THREADS / WARP];
static int ready[MAX_THREADS], ready_count, at_barrier, barrier_site, ended;
static bool votes, outcome;
static const char *fault;
static const Launch *current;
static void (*entry)(char **);

void fail(const char *what) {
    fault = what;
    for (;;) switch_context(&fibers[place.thread.x], &launcher);
}

static void run_next(Context *from) {
    if (ready_count == 0) {
        if (ended < current->threads)
            fail(at_barrier + ended == current->threads
                     ? "its threads did not all reach the same barrier"
                     : "a warp operation waits for a lane of its mask that does not come");
        return (void)switch_context(from, &launcher);
    }
    place.thread.x = ready[--ready_count];
    if (from != &fibers[place.thread.x]) switch_context(from, &fibers[place.thread.x]);
}

static void extend(Path &path, const Path &other) {
    path = {std::max(path.barriers, other.barriers), std::max(path.exchanges, other.exchanges),
            std::max(path.reads, other.reads)};
}

static void release_block(Path path) {
    const int n = current->threads;
    for (int t = 0; t < n; ++t) paths[t] = path, ready[t] = current->reverse ? t : n - 1 - t;
    ready_count = n, at_barrier = 0, outcome = votes, votes = false;
}

static Path longest_in_block() {
    Path path = {};
    for (int t = 0; t < current->threads; ++t) extend(path, paths[t]);
    return path;
}

bool barrier(int site, bool vote) {
    if (at_barrier++ == 0) barrier_site = site;
    if (site != barrier_site) fail("its threads did not all reach the same barrier");
    votes |= vote;
    if (at_barrier == current->threads) {
        ++paths[0].barriers;
        release_block(longest_in_block());
        watch::after_barrier();
    }
    run_next(&fibers[place.thread.x]);
    return outcome;
}

static void release_lanes(int warp, unsigned mask, bool is_syncwarp) {
    Offer *lanes = offers + warp * WARP;
    Path path = {};
    for (int lane = 0; lane < WARP; ++lane) {
        if (!(mask >> lane & 1)) continue;
        if (lanes[lane].mask != mask || (lanes[lane].source == SYNCWARP) != is_syncwarp)
            fail("the lanes of a warp operation do not all give the same mask");
        if (!is_syncwarp) lanes[lane].received = lanes[lanes[lane].source].given;
        extend(path, paths[warp * WARP + lane]);
    }
    ++path.exchanges;
    for (int k = 0; k < WARP; ++k) {
        const int lane = current->reverse ? k : WARP - 1 - k;
        if (mask >> lane & 1) paths[ready[ready_count++] = warp * WARP + lane] = path;
    }
    waiting_lanes[warp] &= ~mask;
    watch::after_exchange(warp, mask, is_syncwarp);
}

long long exchange(unsigned mask, long long value, int source) {
    const int thread = place.thread.x, warp = thread / WARP, lane = thread % WARP;
    if (!(mask >> lane & 1)) fail("a lane is not in the mask of its own warp operation");
    if (source != SYNCWARP && !(mask >> source & 1)) fail("a shuffle reads a lane outside its mask");
    offers[thread] = {mask, source, value, 0};
    waiting_lanes[warp] |= 1u << lane;
    if ((waiting_lanes[warp] & mask) == mask) release_lanes(warp, mask, source == SYNCWARP);
    run_next(&fibers[thread]);
    return offers[thread].received;
}

// As on a GPU, threads read the clock at different moments.
long long clock() {
    const Path &path = paths[place.thread.x];
    return 40 * (path.barriers + path.exchanges) + path.barriers * place.thread.x % 39;
}

static void run_thread() {
    entry(current->starts);
    ++ended;
    run_next(&fibers[place.thread.x]);
}

const char *launch(const Launch &launch, void (*kernel)(char **), Path *longest) {
    current = &launch, entry = kernel, fault = nullptr, place.threads.x = launch.threads;
    watch::begin_launch(launch);
    for (int block = 0; block < launch.blocks && !fault; ++block) {
        place.block.x = launch.reverse ? launch.blocks - 1 - block : block;
        for (int t = 0; t < launch.threads; ++t)
            make_context(&fibers[t], stacks + t * STACK, STACK, run_thread);
        std::memset(waiting_lanes, 0, sizeof waiting_lanes);
        std::memset(shared_memory, 0xff, launch.shared_bytes);
        ended = 0;
        release_block({});
        watch::begin_block();
        run_next(&launcher);
        extend(*longest, longest_in_block());
    }
    return fault;
}

}  // namespace harness
