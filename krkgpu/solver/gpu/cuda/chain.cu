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

// One round of a fit: choose a working set, solve it, and update the gradient.

// Lets Newton descents solve the face and SMO change it.
__device__ void alternate(const KernelRows &rows, const WorkingSet &ws, Face &face, double tolerance) {
    for (int burst = 0; burst < MAX_BURSTS; ++burst) {
        newton_descent(rows, ws, face);
        if (face.outgrown) return;
        if (smo_burst(rows, ws, MIN_BURST + face.size * face.size / (4 * ws.m), tolerance)) return;
    }
}

// A round is idle if it gained no more than rounding could have, and began at no new low.
__device__ void note_progress(Chain &chain, double violation, double distance, double gain) {
    Progress &state = chain.progress;
    const double noise = ROUNDING * beta_sums(chain).first * distance;
    const bool is_idle = !(gain > noise || violation < state.least_violation);
    state.idle_rounds = is_idle ? state.idle_rounds + 1 : 0;
    state.least_violation = smaller(violation, state.least_violation);
    state.drift += ROUNDING * distance;
}

__device__ void run_round(const KernelRows &rows, Chain &chain, WorkingSet &ws, Face &face,
                          const Survey &found) {
    Progress &state = chain.progress;
    const double lines = min(found.free, face.limit), middle = (found.top + found.bottom) / 2;
    // A large face is left to SMO until that has cost as much as factoring it would, and again if
    // it then grows far past what that has paid for.
    const double credit = state.partial_work * (state.wide ? GROWTH_ON_CREDIT : 1.0);
    state.wide = found.free > SMALL_FACE && lines * lines * lines / 3 < credit;
    face.outgrown = state.wide && lines > face.room;
    if (face.outgrown) return;
    const bool whole = (state.wide || found.free <= SMALL_FACE) && found.free <= face.limit;
    // A face past the limit is solved in parts, each as large as can be factored.
    choose_members(chain, ws, whole, max(WORKING_SET, state.wide && !whole ? face.limit : 0), middle);
    load_members(rows, chain, ws, middle);
    const double share = whole ? INNER_SHARE : PARTIAL_INNER_SHARE;
    const double tolerance = larger(chain.tol / 2, share * (found.top - found.bottom));
    if (whole || (!smo_burst(rows, ws, 4 * ws.m, tolerance) && state.wide))
        alternate(rows, ws, face, tolerance);
    if (!whole) state.partial_work += ws.m * (chain.n + 4.0 * ws.m);
    sweep_dust(ws, chain.tol);
    const Pair moved = store_members(rows, chain, ws, middle);
    note_progress(chain, found.top - found.bottom, moved.first, moved.second);
}

// A chain, solved for each C in ascending order.

// Where a chain's fits go: a line for each C.
struct Results {
    const int *held_out;
    double *scores, *coefficients, *offsets;
    int *converged;
    int scored, coefficient_count;  // The lengths of a line; the second may be 0.
};

__device__ void start_chain(const Chain &chain, const WorkingSet &ws, const Face &face) {
    FOR_MINE(i, 0, chain.n) {
        chain.beta[i] = chain.start[i], chain.lo[i] = chain.hi[i] = 0.0;
        ws.position[i] = -1, face.contains[i] = 0;
    }
    __syncthreads();
}

__device__ void recompute_gradient(const KernelRows &rows, Chain &chain, const WorkingSet &ws) {
    FOR_MINE(i, 0, chain.n) chain.g[i] = chain.y[i];
    const int count = compact(
        chain.n, 0, [&](int i) { return chain.beta[i] != 0.0; },
        [&](int i, int k) { ws.changed[k] = i, ws.change[k] = chain.beta[i]; });
    update_gradient(rows, chain.g, ws, count);
    chain.progress.drift = 0.0;
}

__device__ void record_fit(Chain &chain, const Survey &found, const Results &out) {
    const long long step = chain.progress.step;
    const double offset = found.free ? found.free_sum / found.free : (found.top + found.bottom) / 2;
    FOR_MINE(k, 0, out.scored) {
        const int i = out.held_out[k];
        out.scores[step * out.scored + k] = chain.y[i] - chain.g[i] + offset;
    }
    FOR_MINE(i, 0, min(chain.n, out.coefficient_count))
        out.coefficients[step * out.coefficient_count + i] = chain.beta[i];
    const Pair sums = beta_sums(chain);
    // With coefficients so large that rounding alone exceeds tol, g proves nothing.
    const bool trusted = ROUNDING * sums.first < chain.tol;
    const bool balanced = fabs(sums.second) <= MAX_IMBALANCE * sums.first;
    if (threadIdx.x == 0) {
        out.offsets[step] = offset;
        out.converged[step] = trusted && balanced && found.top - found.bottom < chain.tol;
    }
    chain.progress.step += 1, chain.progress.idle_rounds = -1;
}

// Does one round, or finishes a fit.
__device__ void take_turn(const KernelRows &rows, Chain &chain, WorkingSet &ws, Face &face,
                          const Results &out) {
    Progress &state = chain.progress;
    if (state.idle_rounds < 0) {
        if (state.step == 0) {
            start_chain(chain, ws, face);
            recompute_gradient(rows, chain, ws);
        }
        warm_start(chain);
    }
    const Survey found = survey(chain);
    if (found.top - found.bottom >= chain.tol && state.idle_rounds < IDLE_ROUNDS) {
        run_round(rows, chain, ws, face, found);
    } else if (state.drift > DRIFT_SHARE * chain.tol) {
        recompute_gradient(rows, chain, ws);
    } else {
        record_fit(chain, found, out);
    }
}
