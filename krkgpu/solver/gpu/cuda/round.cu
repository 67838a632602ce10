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
    load_members(chain, ws, middle);
    const double share = whole ? INNER_SHARE : PARTIAL_INNER_SHARE;
    const double tolerance = larger(chain.tol / 2, share * (found.top - found.bottom));
    if (whole || (!smo_burst(rows, ws, 4 * ws.m, tolerance) && state.wide))
        alternate(rows, ws, face, tolerance);
    if (!whole) state.partial_work += ws.m * (chain.n + 4.0 * ws.m);
    sweep_dust(ws, chain.tol);
    const Pair moved = store_members(rows, chain, ws, middle);
    note_progress(chain, found.top - found.bottom, moved.first, moved.second);
}
