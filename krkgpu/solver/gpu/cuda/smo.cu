// Sequential minimal optimisation on the working set, with second-order choice of the pair.

// Returns the violation of the working set, and in i the member that most wants to rise.
__device__ double worst_pair(const WorkingSet &ws, int &i) {
    double top = -FAR, minus_bottom = -FAR;
    FOR_MINE(p, 0, ws.m) {
        if (ws.beta[p] < ws.hi[p]) top = larger(tagged(ws.g[p], p), top);
        if (ws.beta[p] > ws.lo[p]) minus_bottom = larger(-ws.g[p], minus_bottom);
    }
    const Pair extremes = block_max(top, minus_bottom);
    i = place_of(extremes.first);
    return extremes.first + extremes.second;
}

__device__ double curvature(const KernelRows &rows, const WorkingSet &ws, int i, int j) {
    return larger(ws.diagonal[i] + ws.diagonal[j] - 2.0 * between(rows, ws, i, j), MIN_CURVATURE);
}

// Returns the member whose fall, against the rise of member i, gains most.
__device__ int best_partner(const KernelRows &rows, const WorkingSet &ws, int i) {
    double best = -FAR;
    FOR_MINE(p, 0, ws.m) {
        const double gap = ws.g[i] - ws.g[p];
        if (gap > 0.0 && ws.beta[p] > ws.lo[p])
            best = larger(tagged(gap * gap / curvature(rows, ws, i, p), p), best);
    }
    return place_of(block_max(best).first);
}

// Raises beta_i and lowers beta_j by the best amount that their bounds allow. It ends with no
// barrier: each thread writes only its own members, which are all that worst_pair reads.
__device__ void move_pair(const KernelRows &rows, const WorkingSet &ws, int i, int j) {
    const double room_i = ws.hi[i] - ws.beta[i], room_j = ws.beta[j] - ws.lo[j];
    const double unbounded = (ws.g[i] - ws.g[j]) / curvature(rows, ws, i, j);
    const double step = smaller(unbounded, smaller(room_i, room_j));
    __syncthreads();  // All have read the pair.
    FOR_MINE(p, 0, ws.m) {
        if (p == i) ws.beta[p] = step == room_i ? ws.hi[p] : ws.beta[p] + step;
        if (p == j) ws.beta[p] = step == room_j ? ws.lo[p] : ws.beta[p] - step;
        ws.g[p] -= step * (between(rows, ws, i, p) - between(rows, ws, j, p));
    }
}

// Takes up to `steps` steps. Returns whether the working set is solved.
__device__ bool smo_burst(const KernelRows &rows, const WorkingSet &ws, int steps, double tolerance) {
    for (int i;; --steps) {
        if (!(worst_pair(ws, i) >= tolerance)) return true;
        if (steps == 0) return false;
        move_pair(rows, ws, i, best_partner(rows, ws, i));
    }
}
