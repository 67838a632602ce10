// The update of g from kernel rows: g -= change[k] times the row of point changed[k], for each k.
// A small one is done by the chain's own block, and any other by the whole grid between two
// launches, a piece at a time. Both add in the same order.

__device__ void update_in_block(const Chain &chain) {
    const int *changed = chain.workspace.changed();
    FOR_MINE(j, 0, chain.n) {
        const double *column = chain.entries + chain.point(j);
        double sum = 0.0;
#pragma unroll 16
        for (int k = 0; k < chain.count; ++k)
            sum = fma(chain.change(k), column[(long long)changed[k] * chain.common.points], sum);
        chain.g(j) -= sum;
    }
}

// Leaves the chain waiting for the next piece, and tells the host which rows that needs.
__device__ void request_rows(Chain &chain) {
    const Common &common = chain.common;
    FOR_MINE(k, 0, min(common.request_length, chain.count - chain.done))
        common.requests[(long long)blockIdx.x * common.request_length + k] = chain.workspace.changed()[chain.done + k];
    chain.phase = AWAIT_ROWS;
}

// Applies the first `count` changes, or asks for that. It ends with no barrier.
__device__ void update_gradient(Chain &chain, int count) {
    chain.count = count;
    chain.done = 0;
    chain.phase = SURVEY;
    if ((long long)count * chain.n >= chain.common.handover) request_rows(chain);
    else if (count) update_in_block(chain);
}

// Takes `piece` more rows for each chain that waits, with `blocks` blocks for each. `source` is the
// whole matrices, or a cache of pairwise values in which `cache_rows` locates the rows that were
// requested.
extern "C" __global__ void __launch_bounds__(THREADS, 2)
update_gradients(const long long *layouts, const int *progress, const int *ids, double *work,
                 const double *kernels, const double *source, int points, int is_cached,
                 const int *cache_rows, int request_length, int piece, int blocks) {
    const long long chain = blockIdx.x / blocks;
    const Progress &state = ((const Progress *)progress)[chain];
    const Workspace workspace{work, ((const Layout *)layouts)[chain]};
    const int j = blockIdx.x % blocks * THREADS + threadIdx.x;
    if (state.phase != AWAIT_ROWS || j >= workspace.layout.n) return;
    const int count = min(piece, state.count - state.done);
    const double *change = workspace.by_row(CHANGE) + state.done;
    const double *column = source + ids[workspace.layout.first + j];
    double sum = state.done ? workspace.by_row(PARTIAL_SUM)[j] : 0.0;
    if (is_cached) {
        const int *rows = cache_rows + chain * request_length;
        const double *kernel = kernels + workspace.layout.kernel * KERNEL;
        read_ahead(0, count, 1, [&](int k) { return column[(long long)rows[k] * points]; },
                   [&](int k, double pairwise) { sum = fma(change[k], apply_kernel(kernel, pairwise), sum); });
    } else {
        const int *rows = workspace.changed() + state.done;
        column += workspace.layout.kernel * points * points;
#pragma unroll 16
        for (int k = 0; k < count; ++k) sum = fma(change[k], column[(long long)rows[k] * points], sum);
    }
    if (state.done + count < state.count) workspace.by_row(PARTIAL_SUM)[j] = sum;
    else workspace.by_row(G)[j] -= sum;
}
