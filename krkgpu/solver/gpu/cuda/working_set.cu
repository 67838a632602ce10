// Choosing the rows of a round.

struct Survey {
    double top, bottom;  // max(g[beta < hi]) and min(g[beta > lo]).
    double free_sum;     // Of g over the free rows.
    int free;
};

__device__ bool is_free(const Chain &chain, int i) {
    return chain.lo[i] < chain.beta[i] && chain.beta[i] < chain.hi[i];
}

__device__ Survey survey(const Chain &chain) {
    double top = -FAR, minus_bottom = -FAR, free = 0.0, free_sum = 0.0;
    FOR_MINE(i, 0, chain.n) {
        if (chain.beta[i] < chain.hi[i]) top = larger(chain.g[i], top);
        if (chain.beta[i] > chain.lo[i]) minus_bottom = larger(-chain.g[i], minus_bottom);
        if (is_free(chain, i)) free += 1.0, free_sum += chain.g[i];
    }
    const Pair extremes = block_max(top, minus_bottom), sums = block_sum(free, free_sum);
    return {extremes.first, -extremes.second, sums.second, (int)sums.first};
}

// Returns the row of a bucket that most wants to rise (side 1) or to fall (side -1), or -1. Row i
// belongs to bucket i % buckets. A free row can go to one side only. For one thread alone.
__device__ int worst_of_bucket(const Chain &chain, int bucket, int buckets, double side,
                               double middle, bool whole) {
    int worst = -1;
    double most = -FAR;
    for (int i = bucket; i < chain.n; i += buckets) {
        const double excess = side * (chain.g[i] - middle);
        const bool can_move = chain.beta[i] != (side > 0 ? chain.hi[i] : chain.lo[i]);
        const bool eligible = is_free(chain, i) ? !whole && excess > 0.0 : can_move;
        if (eligible && excess > most) worst = i, most = excess;
    }
    return worst;
}

// Fills the working set with every free row, if `whole`, and with the worst row of each bucket.
// That takes no sorting, and the worst row of all is always among them.
__device__ void choose_members(const Chain &chain, WorkingSet &ws, bool whole, int least_size,
                               double middle) {
    const auto add = [&](int i, int p) { ws.members[p] = i, ws.position[i] = p; };
    const int m = whole ? compact(chain.n, 0, [&](int i) { return is_free(chain, i); }, add) : 0;
    const int size = max(least_size, m + max(MIN_VIOLATORS, m / 2));
    const int buckets = (size - m) / 2;
    FOR_MINE(k, 0, 2 * buckets) {
        const double side = k < buckets ? 1.0 : -1.0;
        ws.violators[k] = worst_of_bucket(chain, k % buckets, buckets, side, middle, whole);
    }
    __syncthreads();
    ws.m = compact(
        2 * buckets, m, [&](int k) { return ws.violators[k] >= 0; },
        [&](int k, int p) { add(ws.violators[k], p); });
}

// Moving the members' part of the problem into the working set, and back.

// Only differences of g matter, so it is centred for precision.
__device__ void load_members(const KernelRows &rows, const Chain &chain, const WorkingSet &ws,
                             double middle) {
    FOR_MINE(p, 0, ws.m) {
        const int i = ws.members[p];
        ws.beta[p] = chain.beta[i], ws.g[p] = chain.g[i] - middle;
        ws.lo[p] = chain.lo[i], ws.hi[p] = chain.hi[i], ws.diagonal[p] = entry(rows, i, i);
    }
    __syncthreads();
}

// The kernel between two members. For one thread alone.
__device__ double between(const KernelRows &rows, const WorkingSet &ws, int p, int q) {
    return entry(rows, ws.members[p], ws.members[q]);
}

// Sets to their bound the coefficients that only rounding keeps from it.
__device__ void sweep_dust(const WorkingSet &ws, double tol) {
    double largest = 0.0;
    FOR_MINE(p, 0, ws.m) largest = larger(fabs(ws.beta[p]), largest);
    const double dust = smaller(DUST_OF_BETA * block_max(largest).first, DUST_OF_TOL * tol);
    FOR_MINE(p, 0, ws.m) {
        const double below = ws.beta[p] - ws.lo[p], above = ws.hi[p] - ws.beta[p];
        if (smaller(below, above) < dust) ws.beta[p] = below < above ? ws.lo[p] : ws.hi[p];
    }
    __syncthreads();
}

// Copies the coefficients back, updates g, and empties the set. Returns how far they moved, and
// what the objective gained.
__device__ Pair store_members(const KernelRows &rows, const Chain &chain, const WorkingSet &ws,
                              double middle) {
    double distance = 0.0, gain = 0.0;
    FOR_MINE(p, 0, ws.m) ws.position[ws.members[p]] = -1;
    const int count = compact(
        ws.m, 0, [&](int p) { return ws.beta[p] != chain.beta[ws.members[p]]; },
        [&](int p, int k) {
            const int i = ws.members[p];
            ws.changed[k] = i, ws.change[k] = ws.beta[p] - chain.beta[i];
            chain.beta[i] = ws.beta[p];
            distance += fabs(ws.change[k]);
            gain += ws.change[k] * (chain.g[i] - middle + ws.g[p]) / 2;
        });
    update_gradient(rows, chain.g, ws, count);
    return block_sum(distance, gain);
}
