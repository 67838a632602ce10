// What CUDA source needs in order to compile for the CPU harness. For tests only.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "harness.h"

#define __device__
#define __global__
#define __noinline__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static
#define threadIdx harness::place.thread
#define blockIdx harness::place.block
#define blockDim harness::place.threads
#define __syncthreads() harness::barrier(__COUNTER__, false)
#define __syncthreads_or(vote) harness::barrier(__COUNTER__, vote)
#define clock64 harness::clock

using std::exp, std::fabs, std::fma, std::max, std::min;

template <class To, class From>
static inline To same_bits(From value) {
    To bits = 0;
    std::memcpy(&bits, &value, std::min(sizeof(To), sizeof(From)));
    return bits;
}

static inline long long __double_as_longlong(double value) { return same_bits<long long>(value); }
static inline double __longlong_as_double(long long bits) { return same_bits<double>(bits); }

static inline void __syncwarp(unsigned mask = ~0u) { harness::exchange(mask, 0, harness::SYNCWARP); }

template <class T>
static inline T __shfl_sync(unsigned mask, T value, int lane) {
    return same_bits<T>(harness::exchange(mask, same_bits<long long>(value), lane & 31));
}

template <class T>
static inline T __shfl_xor_sync(unsigned mask, T value, int bits) {
    return __shfl_sync(mask, value, threadIdx.x ^ bits);
}

template <class T>
static inline T __shfl_up_sync(unsigned mask, T value, int distance) {
    const int lane = threadIdx.x % 32;
    return __shfl_sync(mask, value, lane < distance ? lane : lane - distance);
}
