// Moving the members' part of the problem into the working set, and back.

// Only differences of g matter, so it is centred for precision.
__device__ void load_members(const Chain &chain, const WorkingSet &ws, double middle) {
    FOR_MINE(p, 0, ws.m) {
        const int i = ws.members[p];
        ws.beta[p] = chain.beta[i], ws.g[p] = chain.g[i] - middle;
        ws.lo[p] = chain.lo[i], ws.hi[p] = chain.hi[i];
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
