// One gamma and one fold, solved for each C in ascending order.

// Where a chain's fits go: a line for each C.
struct Results {
    const int *held_out;
    double *scores, *coefficients, *offsets;
    int *converged;
    int scored, coefficient_count;  // The lengths of a line; the second is n or 0.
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
    FOR_MINE(i, 0, out.coefficient_count) out.coefficients[step * chain.n + i] = chain.beta[i];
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
