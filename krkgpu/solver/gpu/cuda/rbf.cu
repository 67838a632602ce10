// Entries of the RBF kernel. A stored entry and one computed on demand are the same to the bit.

__device__ double square_between(const double *by_feature, int n, int features, int i, int j) {
    double sum = 0.0;
    for (int feature = 0; feature < features; ++feature) {
        const double *column = by_feature + (long long)feature * n;
        const double difference = column[j] - column[i];
        sum = fma(difference, difference, sum);
    }
    return sum;
}

__device__ double exponential(double square, double gamma) {
    return -gamma * square > NEGLIGIBLE_EXPONENT ? exp(-gamma * square) : 0.0;
}

// Fills row first_row + blockIdx.x of the matrices of all gammas, which share its distances.
extern "C" __global__ void __launch_bounds__(THREADS)
fill_rows(const double *by_feature, int n, int features, const double *gammas, int gamma_count,
          int first_row, int stored, double *matrices) {
    const int i = first_row + blockIdx.x;
    FOR_MINE(j, 0, n) {
        const double square = square_between(by_feature, n, features, i, j);
        for (int k = 0; k < gamma_count; ++k)
            matrices[((long long)k * stored + i) * n + j] = exponential(square, gammas[k]);
    }
}
