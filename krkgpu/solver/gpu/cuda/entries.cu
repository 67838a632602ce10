// Entries of the kernel. A stored entry and one computed on demand are the same to the bit.

// What the kernel is a function of: the squared distance, or else the dot product.
__device__ double measure(const Points &points, bool is_rbf, int i, int j) {
    double sum = 0.0;
    for (int feature = 0; feature < points.features; ++feature) {
        const double *column = points.by_feature + (long long)feature * points.n;
        const double difference = column[j] - column[i];
        sum = is_rbf ? fma(difference, difference, sum) : fma(column[i], column[j], sum);
    }
    return sum;
}

__device__ double apply_kernel(const double *kernel, double measured) {
    const double scaled = kernel[GAMMA] * measured;
    if (kernel[DEGREE] < 0) return -scaled > NEGLIGIBLE_EXPONENT ? exp(-scaled) : 0.0;
    const double base = fma(kernel[GAMMA], measured, kernel[COEF0]);
    double power = 1.0;
    for (int k = 0; k < kernel[DEGREE]; ++k) power *= base;
    return power;
}

// Fills row first_row + blockIdx.x of the matrices of all kernels, which share its measures.
extern "C" __global__ void __launch_bounds__(THREADS)
fill_rows(const double *by_feature, int n, int features, const double *kernels, int kernel_count,
          int first_row, int stored, double *matrices) {
    const int i = first_row + blockIdx.x;
    FOR_MINE(j, 0, n) {
        const double measured = measure({by_feature, n, features}, kernels[DEGREE] < 0, i, j);
        for (int k = 0; k < kernel_count; ++k)
            matrices[((long long)k * stored + i) * n + j] = apply_kernel(kernels + k * KERNEL, measured);
    }
}
