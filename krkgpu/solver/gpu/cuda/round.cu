// One round of a fit: choose a working set, solve it, and update the gradient.

// Lets Newton descents solve the face and SMO change it.
__device__ void alternate(const KernelRows &rows, const WorkingSet &ws, Face &face, double tolerance) {
    for (int burst = 0; burst < MAX_BURSTS; ++burst) {
        newton_descent(rows, ws, face);
        if (smo_burst(rows, ws, MIN_BURST + face.size * face.size / (4 * ws.m), tolerance)) return;
    }
}

// Returns how far the coefficients moved.
__device__ double run_round(const KernelRows &rows, Chain &chain, WorkingSet &ws, Face &face,
                            const Survey &found) {
    Progress &state = chain.progress;
    const double free = found.free, middle = (found.top + found.bottom) / 2;
    // A large face is first left to SMO, until that has cost as much as factoring it would.
    if (free > SMALL_FACE && state.partial_work > free * free * free / 3) state.wide = true;
    const bool whole = (state.wide || free <= SMALL_FACE) && free + MIN_VIOLATORS <= ws.capacity;
    choose_members(chain, ws, whole, middle);
    load_members(chain, ws, middle);
    const double share = whole ? INNER_SHARE : PARTIAL_INNER_SHARE;
    const double tolerance = larger(chain.tol / 2, share * (found.top - found.bottom));
    if (whole || (!smo_burst(rows, ws, 4 * ws.m, tolerance) && state.wide))
        alternate(rows, ws, face, tolerance);
    if (!whole) state.partial_work += ws.m * (chain.n + 4.0 * ws.m);
    sweep_dust(ws, chain.tol);
    return store_members(rows, chain, ws);
}
