// Starting a fit from the solution at the previous C.

__device__ bool at_outer_bound(const Chain &chain, int i) {
    return chain.beta[i] != 0.0 && chain.beta[i] == chain.lo[i] + chain.hi[i];
}

// Returns sum(|beta|) and sum(beta).
__device__ Pair beta_sums(const Chain &chain) {
    double magnitude = 0.0, sum = 0.0;
    FOR_MINE(i, 0, chain.n) magnitude += fabs(chain.beta[i]), sum += chain.beta[i];
    return block_sum(magnitude, sum);
}

// Returns the factor, from 1 to `ratio` = new C / old C, by which to multiply beta.
__device__ double choose_scale(const Chain &chain, double ratio) {
    double bounded = 0.0, support = 0.0, linear = 0.0, quadratic = 0.0;
    FOR_MINE(i, 0, chain.n) {
        bounded += at_outer_bound(chain, i), support += chain.beta[i] != 0.0;
        linear += fabs(chain.beta[i]), quadratic += chain.beta[i] * (chain.y[i] - chain.g[i]);
    }
    const Pair counts = block_sum(bounded, support), terms = block_sum(linear, quadratic);
    // With none bounded, the old solution is still optimal.
    if (counts.first == 0.0 || ratio > MAX_SCALE) return 1.0;
    if (counts.second <= 2 * counts.first || chain.progress.wide || !(terms.second > 0.0))
        return ratio;  // Keeps every row in its place, and so the face and its factor.
    return smaller(larger(terms.first / terms.second, 1.0), ratio);  // The best point on the ray.
}

__device__ void warm_start(Chain &chain) {
    Progress &state = chain.progress;
    const double c = chain.c_values[state.step];
    const double ratio = c / chain.c_values[max(state.step - 1, 0)];
    const double scale = choose_scale(chain, ratio);
    FOR_MINE(i, 0, chain.n) {
        const double y = chain.y[i], bound = c * chain.weight[i] * y;
        const double lo = smaller(bound, 0.0), hi = larger(bound, 0.0);
        const bool stays_bound = scale == ratio && at_outer_bound(chain, i);
        chain.beta[i] = stays_bound ? bound : smaller(larger(scale * chain.beta[i], lo), hi);
        chain.lo[i] = lo, chain.hi[i] = hi;
        if (scale != 1.0) chain.g[i] = y - scale * (y - chain.g[i]);
    }
    const double total = beta_sums(chain).first;  // Its barriers end this function.
    if (scale != 1.0) state.drift = scale * (state.drift + ROUNDING) + ROUNDING * total;
    state.idle_rounds = 0, state.least_violation = FAR;
    if (!state.wide) state.partial_work = 0.0;
}
