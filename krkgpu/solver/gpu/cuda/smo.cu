// Sequential minimal optimisation on the working set, with second-order choice of the pair.
// See "SMO" in docs/solver.md.

// Returns the violation of the working set, and in i the member that most wants to rise.
__device__ double worst_pair(Chain &chain, int &i) {
    double top = -FAR;
    double minus_bottom = -FAR;
    FOR_MINE(p, 0, chain.members) {
        const Member &member = chain.set[p];
        if (member.beta < member.hi) top = larger(tagged(member.g, p), top);
        if (member.beta > member.lo) minus_bottom = larger(-member.g, minus_bottom);
    }
    const Pair extremes = chain.block.largest(top, minus_bottom);
    i = place_of(extremes.first);
    return extremes.first + extremes.second;
}

__device__ double curvature(const Chain &chain, int i, int j) {
    return larger(chain.set[i].diagonal + chain.set[j].diagonal - 2.0 * chain.between(i, j),
                  MIN_CURVATURE * size_of_entries(chain.set[i]));
}

// Returns the member whose fall, against the rise of member i, gains most.
__device__ int best_partner(Chain &chain, int i) {
    double best = -FAR;
    FOR_MINE(p, 0, chain.members) {
        const Member &member = chain.set[p];
        const double gap = chain.set[i].g - member.g;
        if (gap > 0.0 && member.beta > member.lo)
            best = larger(tagged(gap * gap / curvature(chain, i, p), p), best);
    }
    return place_of(chain.block.largest(best).first);
}

// Raises beta_i and lowers beta_j by the best amount that their bounds allow. It ends with no
// barrier: each thread writes only its own members, which are all that worst_pair reads.
__device__ void move_pair(const Chain &chain, int i, int j) {
    Member *set = chain.set;
    const double i_to_bound = set[i].hi - set[i].beta;
    const double j_to_bound = set[j].beta - set[j].lo;
    const double unbounded = (set[i].g - set[j].g) / curvature(chain, i, j);
    const double step = smaller(unbounded, smaller(i_to_bound, j_to_bound));
    __syncthreads();  // All have read the pair.
    if (i % blockDim.x == threadIdx.x) set[i].beta = step == i_to_bound ? set[i].hi : set[i].beta + step;
    if (j % blockDim.x == threadIdx.x) set[j].beta = step == j_to_bound ? set[j].lo : set[j].beta - step;
    read_ahead<2>(
        threadIdx.x, chain.members, blockDim.x,
        [&](int p) { return set[p].g - step * (chain.between(i, p) - chain.between(j, p)); },
        [&](int p, double g) { set[p].g = g; });
}

// Takes up to `steps` steps. Returns whether the working set is solved.
__device__ bool smo_steps(Chain &chain, int steps, double tolerance) {
    for (int i;; --steps) {
        if (!(worst_pair(chain, i) >= tolerance)) return true;
        if (steps == 0) return false;
        move_pair(chain, i, best_partner(chain, i));
    }
}
