// The two ends of a fit: starting from the solution at the previous C, and recording the result.

__device__ bool at_outer_bound(const Row &row) {
    return (row.beta != 0.0) & ((row.beta == row.lo) | (row.beta == row.hi));
}

// Returns sum(|beta|) and sum(beta).
__device__ Pair beta_sums(Chain &chain) {
    double magnitude = 0.0;
    double sum = 0.0;
#pragma unroll 4
    FOR_MINE(i, 0, chain.n) {
        magnitude += fabs(chain.beta(i));
        sum += chain.beta(i);
    }
    return chain.block.sum(magnitude, sum);
}

// Returns the factor, from 1 to `ratio` = new C / old C, by which to multiply beta.
__device__ double choose_scale(Chain &chain, double ratio) {
    double bounded = 0.0;
    double support = 0.0;
    double linear = 0.0;
    double quadratic = 0.0;
    FOR_MINE(i, 0, chain.n) {
        const Row row = row_of(chain, i);
        bounded += at_outer_bound(row);
        support += row.beta != 0.0;
        const double target = chain.target(i);
        linear += row.beta * gradient(chain, target, row.beta > 0.0);
        quadratic += row.beta * (target - row.g);
    }
    const Pair counts = chain.block.sum(bounded, support);
    const Pair terms = chain.block.sum(linear, quadratic);
    // With none bounded, the old solution is still optimal.
    if (counts.first == 0.0 || ratio > MAX_SCALE) return 1.0;
    if (counts.second <= 2 * counts.first || chain.wide || !(terms.second > 0.0))
        return ratio;  // Keeps every row in its place, and so the face and its factor.
    return smaller(larger(terms.first / terms.second, 1.0), ratio);  // The best point on the ray.
}

__device__ void warm_start(Chain &chain) {
    const double *c_values = chain.common.c_values + chain.workspace.layout.c_values_at;
    const double *weights = chain.common.weights + chain.workspace.layout.first;
    const double *sides = chain.common.sides + chain.workspace.layout.first;
    const double c = c_values[chain.step];
    const double ratio = c / c_values[max(chain.step - 1, 0)];
    const double scale = choose_scale(chain, ratio);
    double largest_target = 0.0;
    FOR_MINE(i, 0, chain.n) {
        const Row row = row_of(chain, i);
        const double target = chain.target(i);
        const double side = sides[i];
        const double limit = c * weights[i];
        const double lo = side > 0.0 ? 0.0 : -limit;
        const double hi = side < 0.0 ? 0.0 : limit;
        const bool stays_bound = scale == ratio && at_outer_bound(row);
        chain.beta(i) = stays_bound ? (row.beta > 0.0 ? hi : lo) : smaller(larger(scale * row.beta, lo), hi);
        chain.lo(i) = lo;
        chain.hi(i) = hi;
        if (scale != 1.0) chain.g(i) = target - scale * (target - row.g);
        largest_target = larger(fabs(target), largest_target);
    }
    largest_target = chain.block.largest(largest_target).first;
    const double total = beta_sums(chain).first;  // Its barrier ends this function.
    if (scale != 1.0) chain.drift = scale * (chain.drift + ROUNDING * largest_target) + ROUNDING * total;
    chain.idle_rounds = 0;
    chain.least_violation = FAR;
    if (!chain.wide) chain.partial_work = 0.0;
}

// Sets g to the targets, and lists as changes all that must then be taken from it. Returns how
// many.
__device__ int restart_gradient(Chain &chain) {
    FOR_MINE(i, 0, chain.n) chain.g(i) = chain.target(i);
    chain.drift = 0.0;
    return compact(chain.block, chain.n, 0, [&](int i) { return chain.beta(i) != 0.0; },
                   [&](int i, int k) { chain.workspace.changed()[k] = chain.point(i), chain.change(k) = chain.beta(i); });
}

__device__ void record_fit(Chain &chain, const Survey &found) {
    const Layout &layout = chain.workspace.layout;
    double *record = chain.common.results + layout.results_at + chain.step * layout.results_stride;
    const double intercept = found.free ? found.free_sum / found.free : (found.top + found.bottom) / 2;
    FOR_MINE(k, 0, (int)layout.scored) {
        const int i = chain.common.held_out[layout.held_out_at + k];
        record[k] = chain.target(i) - chain.g(i) + intercept;
    }
    if (layout.coefficients_at >= 0) {
        FOR_MINE(i, 0, chain.n) record[layout.coefficients_at + i] = chain.beta(i);
    }
    const Pair sums = beta_sums(chain);
    // With coefficients so large that rounding alone exceeds tol, g proves nothing.
    const bool trusted = ROUNDING * sums.first < chain.common.tol;
    const bool balanced = fabs(sums.second) <= MAX_IMBALANCE * sums.first;
    if (threadIdx.x == 0) {
        record[layout.intercept_at] = intercept;
        record[layout.intercept_at + 1] = trusted && balanced && found.top - found.bottom < chain.common.tol;
        record[layout.intercept_at + 2] = larger(found.bottom - found.top, 0.0) / 2;
    }
}
