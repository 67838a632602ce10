// Runs CUDA source on the CPU, for tests only. Each thread of a block is a fiber that runs until
// its next barrier. Code with all its barriers gives the same result in any order of the fibers.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <vector>

#define __device__
#define __global__
#define __noinline__
#define __launch_bounds__(threads)
#define __shared__ static
#define __syncthreads() harness::barrier(__COUNTER__ + 1)

using std::exp, std::fabs, std::fma, std::max, std::min;

static struct { unsigned x; } threadIdx, blockIdx;

static inline long long __double_as_longlong(double value) {
    long long bits;
    std::memcpy(&bits, &value, 8);
    return bits;
}

static inline double __longlong_as_double(long long bits) {
    double value;
    std::memcpy(&value, &bits, 8);
    return value;
}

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

namespace harness {

constexpr int MAX_THREADS = 1024, ENDED = 0;
constexpr size_t STACK = 64 * 1024 + 1216;  // The odd part spreads the stacks over the cache sets.

static Context fibers[MAX_THREADS + 1];  // In running order; after the last comes the launcher.
static std::function<void()> kernel;
static int thread_count, turn, reverse, first_site, diverged;
static long long barriers;

static void enter(int next, Context *from) {
    turn = next;
    threadIdx.x = reverse ? thread_count - 1 - next : next;
    switch_context(from, &fibers[next]);
}

__attribute__((noinline)) static void barrier(int site) {
    if (turn == 0) first_site = site;
    diverged |= site != first_site;
    enter(turn + 1, &fibers[turn]);
}

static void run_thread() {
    kernel();
    barrier(ENDED);
}

// Returns 1 if the threads of a block did not all reach the same barrier.
static int launch(int blocks, int threads, int reversed, std::function<void()> call) {
    static std::vector<char> stacks;
    stacks.resize(threads * STACK);
    kernel = call, thread_count = threads, reverse = reversed, diverged = 0;
    for (int block = 0; block < blocks && !diverged; ++block) {
        blockIdx.x = reverse ? blocks - 1 - block : block;
        for (int t = 0; t < threads; ++t) make_context(&fibers[t], &stacks[t * STACK], STACK, run_thread);
        do {
            enter(0, &fibers[threads]);
            ++barriers;
        } while (first_site != ENDED && !diverged);
    }
    return diverged;
}

}  // namespace harness

// As on a card, threads read the clock at different moments.
static long long clock64() { return 200 * harness::barriers + harness::barriers * harness::turn % 199; }
