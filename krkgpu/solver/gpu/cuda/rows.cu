// Rows of the kernel matrix: read where they are stored, else computed as they are needed.

// Kept out of line, for it would otherwise be copied into every loop of the solver.
__device__ __noinline__ double computed_entry(const double *by_feature, int n, int features,
                                              double gamma, int i, int j) {
    return exponential(square_between(by_feature, n, features, i, j), gamma);
}

// For one thread alone.
__device__ double entry(const KernelRows &rows, int i, int j) {
    if (i < rows.stored) return rows.matrix[(long long)i * rows.n + j];
    return computed_entry(rows.by_feature, rows.n, rows.features, rows.gamma, i, j);
}

// Subtracts change[k] times kernel row changed[k] from g. The loop that only reads is kept apart,
// so that many of its loads can be in flight at once; both add in the same order.
__device__ void update_gradient(const KernelRows &rows, double *g, const WorkingSet &ws, int count) {
    FOR_MINE(j, 0, rows.n) {
        double sum = 0.0;
        if (rows.stored == rows.n) {
#pragma unroll 16
            for (int k = 0; k < count; ++k)
                sum = fma(ws.change[k], rows.matrix[(long long)ws.changed[k] * rows.n + j], sum);
        } else {
            for (int k = 0; k < count; ++k)
                sum = fma(ws.change[k], entry(rows, ws.changed[k], j), sum);
        }
        g[j] -= sum;
    }
    __syncthreads();
}
