// What the threads of a block do together. There are no atomics and no warp operations, and every
// sum has a fixed order, so a run repeats bit for bit.
//
// Throughout the solver, all threads call each function with the same arguments and get the same
// result. A function that writes memory ends with a barrier, unless it says otherwise.

constexpr int GROUPS = 16, GROUP = THREADS / GROUPS;
constexpr double FAR = 1e300;  // Stands for infinity, which cannot be tagged.
constexpr long long MEMBER_TAG = (1 << 18) - 1;

// The indices from `first` up to `end` that are this thread's.
#define FOR_MINE(index, first, end) \
    for (int index = (first) + (int)threadIdx.x; index < (end); index += THREADS)

struct Pair {
    double first, second;
};

// Combines the threads' pairs in two levels. Each buffer is next written after a barrier that
// follows its last read, so two barriers suffice.
template <class Combine>
__device__ Pair block_reduce(Pair mine, Combine combine) {
    __shared__ Pair of_thread[THREADS], of_group[GROUPS];
    of_thread[threadIdx.x] = mine;
    __syncthreads();
    if (threadIdx.x < GROUPS) {
        for (int k = 1; k < GROUP; ++k) mine = combine(mine, of_thread[threadIdx.x + k * GROUPS]);
        of_group[threadIdx.x] = mine;
    }
    __syncthreads();
    Pair all = of_group[0];
    for (int k = 1; k < GROUPS; ++k) all = combine(all, of_group[k]);
    return all;
}

__device__ double larger(double a, double b) { return b < a ? a : b; }
__device__ double smaller(double a, double b) { return a < b ? a : b; }

__device__ Pair block_sum(double first, double second = 0.0) {
    return block_reduce({first, second}, [](Pair a, Pair b) {
        return Pair{a.first + b.first, a.second + b.second};
    });
}

__device__ Pair block_max(double first, double second = 0.0) {
    return block_reduce({first, second}, [](Pair a, Pair b) {
        return Pair{larger(a.first, b.first), larger(a.second, b.second)};
    });
}

// Calls put(index, place) for the indices below `count` that keep(index) accepts, with their
// places in order from `start`. Returns the place after the last.
template <class Keep, class Put>
__device__ int compact(int count, int start, Keep keep, Put put) {
    __shared__ int of_thread[THREADS], of_group[GROUPS];
    const int t = threadIdx.x, chunk = (count + THREADS - 1) / THREADS;
    const int first = t * chunk, end = first + chunk < count ? first + chunk : count;
    int mine = 0;
    for (int k = first; k < end; ++k) mine += keep(k);
    of_thread[t] = mine;
    __syncthreads();
    if (t < GROUPS) {
        int sum = 0;
        for (int k = 0; k < GROUP; ++k) sum += of_thread[t * GROUP + k];
        of_group[t] = sum;
    }
    __syncthreads();
    int place = start, after = start;
    for (int k = 0; k < GROUPS; ++k) {
        after += of_group[k];
        if (k < t / GROUP) place += of_group[k];
    }
    for (int k = t / GROUP * GROUP; k < t; ++k) place += of_thread[k];
    for (int k = first; k < end; ++k)
        if (keep(k)) put(k, place++);
    __syncthreads();
    return after;
}

// Writes a place into the last bits of a value, so that the largest tells where it came from.
__device__ double tagged(double value, int place) {
    return __longlong_as_double((__double_as_longlong(value) | MEMBER_TAG) ^ place);
}

__device__ int place_of(double value) { return (int)(~__double_as_longlong(value) & MEMBER_TAG); }
