// Rows of the kernel matrix: read where they are stored, else computed as they are needed.

// Kept out of line, for it would otherwise be copied into every loop of the solver.
__device__ __noinline__ double computed_entry(Points points, const double *kernel, int i, int j) {
    return apply_kernel(kernel, measure(points, kernel[DEGREE] < 0, i, j));
}

// Between two of the chain's rows. For one thread alone.
__device__ double entry(const KernelRows &rows, int first, int second) {
    const int i = rows.ids[first], j = rows.ids[second];
    if (i < rows.stored) return rows.matrix[(long long)i * rows.points.n + j];
    return computed_entry(rows.points, rows.kernel, i, j);
}

// Subtracts change[k] times kernel row changed[k] from g. The loop that only reads is kept apart,
// so that many of its loads can be in flight at once; both add in the same order.
__device__ void update_gradient(const KernelRows &rows, double *g, const WorkingSet &ws, int count) {
    FOR_MINE(j, 0, rows.n) {
        double sum = 0.0;
        if (rows.stored == rows.points.n) {
            const double *column = rows.matrix + rows.ids[j];
#pragma unroll 16
            for (int k = 0; k < count; ++k)
                sum = fma(ws.change[k], column[(long long)rows.ids[ws.changed[k]] * rows.points.n], sum);
        } else {
            for (int k = 0; k < count; ++k)
                sum = fma(ws.change[k], entry(rows, ws.changed[k], j), sum);
        }
        g[j] -= sum;
    }
    __syncthreads();
}
