// Entries of the kernel, computed by the whole grid in square patches, as a matrix product is.
// Each is summed over the features in order, so its bits do not depend on its patch.

// Dense points are stored feature by feature, and sparse ones as compressed rows.
struct Points {
    const double *values;
    const long long *starts;
    const int *indices;
    int n, features, is_sparse, by_distance;
};

constexpr int SIDE = 16, EACH = PATCH / SIDE;  // A thread has EACH by EACH entries of a patch.
static_assert(SIDE * SIDE == THREADS && 2 * SIDE * PATCH * 8 == PATCH_BYTES);

// The kernel is a function of a pairwise value: the squared distance, or else the dot product.
__device__ double add_feature(bool by_distance, double sum, double u, double v) {
    return by_distance ? fma(v - u, v - u, sum) : fma(u, v, sum);
}

// `kernel` holds GAMMA, DEGREE, which is -1 for the RBF kernel, and COEF0.
__device__ double apply_kernel(const double *kernel, double pairwise) {
    const double scaled = kernel[GAMMA] * pairwise;
    if (kernel[DEGREE] < 0) return -scaled > NEGLIGIBLE_EXPONENT ? exp(-scaled) : 0.0;
    const double base = fma(kernel[GAMMA], pairwise, kernel[COEF0]);
    double power = 1.0;
    for (int k = 0; k < kernel[DEGREE]; ++k) power *= base;
    return power;
}

__device__ double sparse_pairwise(const Points &points, int i, int j) {
    long long a = points.starts[i];
    long long b = points.starts[j];
    const long long a_end = points.starts[i + 1];
    const long long b_end = points.starts[j + 1];
    double sum = 0.0;
    while (a < a_end || b < b_end) {
        const int in_a = a < a_end ? points.indices[a] : points.features;
        const int in_b = b < b_end ? points.indices[b] : points.features;
        const double u = in_a <= in_b ? points.values[a++] : 0.0;
        sum = add_feature(points.by_distance, sum, u, in_b <= in_a ? points.values[b++] : 0.0);
    }
    return sum;
}

// Takes SIDE features at a time through shared memory, from where each value is used PATCH times.
template <class RowPoint, class ColumnPoint>
__device__ void dense_pairwise(const Points &points, RowPoint row_point, ColumnPoint column_point,
                               double (&sums)[EACH][EACH]) {
    double *of_rows = shared_memory;
    double *of_columns = shared_memory + SIDE * PATCH;
    const int i = row_point(threadIdx.x % PATCH);
    const int j = column_point(threadIdx.x % PATCH);
    for (int first = 0; first < points.features; first += SIDE) {
        const int count = min(SIDE, points.features - first);
        FOR_MINE(k, 0, count * PATCH) {
            const double *feature = points.values + (long long)(first + k / PATCH) * points.n;
            of_rows[k] = feature[i];
            of_columns[k] = feature[j];
        }
        __syncthreads();
        for (int f = 0; f < count; ++f) {
            const double *u = of_rows + f * PATCH + threadIdx.x / SIDE;
            const double *v = of_columns + f * PATCH + threadIdx.x % SIDE;
#pragma unroll
            for (int e = 0; e < EACH * EACH; ++e) {
                double &sum = sums[e / EACH][e % EACH];
                sum = add_feature(points.by_distance, sum, u[e / EACH * SIDE], v[e % EACH * SIDE]);
            }
        }
        __syncthreads();
    }
}

// Calls put(row, column, pairwise) for one patch of a table, whose rows and columns stand for the
// points that the two functions give.
template <class RowPoint, class ColumnPoint, class Put>
__device__ void pairwise_patch(const Points &points, long long patch, int rows, int columns,
                              RowPoint row_point, ColumnPoint column_point, Put put) {
    const int across = (columns + PATCH - 1) / PATCH;
    const int top = patch / across * PATCH;
    const int left = patch % across * PATCH;
    if (top >= rows) return;
    double sums[EACH][EACH] = {};
    if (!points.is_sparse) {
        dense_pairwise(points, [&](int k) { return row_point(min(top + k, rows - 1)); },
                       [&](int k) { return column_point(min(left + k, columns - 1)); }, sums);
    }
#pragma unroll
    for (int e = 0; e < EACH * EACH; ++e) {
        const int row = top + threadIdx.x / SIDE + e / EACH * SIDE;
        const int column = left + threadIdx.x % SIDE + e % EACH * SIDE;
        if (row >= rows || column >= columns) continue;
        put(row, column, points.is_sparse ? sparse_pairwise(points, row_point(row), column_point(column))
                                          : sums[e / EACH][e % EACH]);
    }
}

// Block b of each kernel below takes patch first_patch + b, so that no launch need be long.

// The whole matrices of several kernels, which share their pairwise values.
extern "C" __global__ void __launch_bounds__(THREADS, 2)
fill_matrices(const double *values, const long long *starts, const int *indices, int n, int features,
              int is_sparse, int by_distance, long long first_patch, const double *kernels,
              int kernel_count, double *matrices) {
    const auto itself = [](int i) { return i; };
    pairwise_patch({values, starts, indices, n, features, is_sparse, by_distance}, first_patch + blockIdx.x,
                  n, n, itself, itself, [&](int i, int j, double pairwise) {
#pragma unroll 1
        for (long long k = 0; k < kernel_count; ++k)
            matrices[(k * n + i) * n + j] = apply_kernel(kernels + k * KERNEL, pairwise);
    });
}

// The pairwise values of some points with all, into their rows of the cache.
extern "C" __global__ void __launch_bounds__(THREADS, 2)
compute_rows(const double *values, const long long *starts, const int *indices, int n, int features,
             int is_sparse, int by_distance, long long first_patch, const int *missing, const int *cache_rows,
             int count, double *cache) {
    pairwise_patch({values, starts, indices, n, features, is_sparse, by_distance}, first_patch + blockIdx.x,
                  count, n, [&](int k) { return missing[k]; }, [](int j) { return j; },
                  [&](int k, int j, double pairwise) { cache[(long long)cache_rows[k] * n + j] = pairwise; });
}

// The kernel between the members of each waiting chain, in at most `patches` patches each.
extern "C" __global__ void __launch_bounds__(THREADS, 2)
compute_blocks(const double *values, const long long *starts, const int *indices, int n, int features,
               int is_sparse, int by_distance, long long first_patch, const double *kernels,
               const int *waiting, long long patches, const long long *layouts, const int *progress,
               const int *ids, double *work) {
    const long long patch = first_patch + blockIdx.x;
    const int chain = waiting[patch / patches];
    const Workspace workspace{work, ((const Layout *)layouts)[chain]};
    const int m = ((const Progress *)progress)[chain].members;
    const auto point = [&](int p) { return ids[workspace.layout.first + workspace.members()[p].row]; };
    pairwise_patch({values, starts, indices, n, features, is_sparse, by_distance}, patch % patches, m, m,
                  point, point, [&](long long p, int q, double pairwise) {
        workspace.block()[p * m + q] = apply_kernel(kernels + workspace.layout.kernel * KERNEL, pairwise);
    });
}
