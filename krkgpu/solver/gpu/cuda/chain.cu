// A chain, solved for each C in ascending order. It goes in turns, each of one phase, and none of
// which passes over the factor more than a few times. It can stop after any turn, and where it
// stops has no effect on the results. A turn leaves its last barrier to `advance`.
//
// A round is SURVEY, LOAD, bursts of SMO with a Newton descent (DROP, APPEND, DESCEND) before each,
// and STORE. See "The method" in docs/solver.md.

constexpr int SMO_STEPS_IN_A_TURN = 128;

__device__ void enter(Chain &chain, int phase, int count) {
    chain.phase = phase;
    chain.count = count;
    chain.done = 0;
}

__device__ void start_chain(Chain &chain) {
    const long long start_at = chain.workspace.layout.start_at;
    FOR_MINE(i, 0, chain.n) {
        chain.beta(i) = start_at < 0 ? 0.0 : chain.common.starts[start_at + i];
        chain.lo(i) = chain.hi(i) = 0.0;
        chain.workspace.positions()[i] = -1;
    }
    chain.idle_rounds = -1;
    chain.phase = RESTART;
}

__device__ void begin_round(Chain &chain, const Survey &found) {
    const int limit = chain.common.face_limit;
    const double slots = min(found.free, limit);
    chain.violation = found.top - found.bottom;
    chain.middle = (found.top + found.bottom) / 2;
    // A large face is left to SMO until that has cost as much as factoring it would, and again if
    // it then grows far past what that has paid for.
    const double credit = chain.partial_work * (chain.wide ? GROWTH_ON_CREDIT : 1.0);
    chain.wide = found.free > SMALL_FACE && slots * slots * slots / 3 < credit;
    chain.whole = (chain.wide || found.free <= SMALL_FACE) && found.free <= limit;
    if ((chain.wide || chain.whole) && slots > chain.workspace.layout.capacity) return enter(chain, OUTGROWN, 0);
    // A face past the limit is solved in parts, each as large as can be factored.
    choose_members(chain, found.free, max(WORKING_SET, chain.wide && !chain.whole ? limit : 0));
    chain.phase = chain.common.is_cached ? AWAIT_BLOCK : LOAD;
}

__device__ void survey_turn(Chain &chain) {
    if (chain.idle_rounds < 0) warm_start(chain);
    const Survey found = survey(chain);
    if (found.top - found.bottom >= chain.common.tol && chain.idle_rounds < IDLE_ROUNDS) {
        begin_round(chain, found);
    } else if (chain.drift > DRIFT_SHARE * chain.common.tol) {
        chain.phase = RESTART;
    } else {
        record_fit(chain, found);
        chain.step += 1;
        chain.idle_rounds = -1;
        if (chain.step == chain.workspace.layout.steps) chain.phase = FINISHED;
    }
}

__device__ void load_turn(Chain &chain) {
    load_members(chain);
    chain.bursts = 0;
    if (chain.whole) enter(chain, DROP, -1);
    else enter(chain, SMO, 4 * chain.members);
}

// A round is cheap beside its steps, so every working set is solved as loosely as a partial one.
__device__ void smo_turn(Chain &chain) {
    const double tolerance = larger(chain.common.tol / 2, PARTIAL_INNER_SHARE * chain.violation);
    const int steps = min(chain.count - chain.done, SMO_STEPS_IN_A_TURN);
    if (smo_steps(chain, steps, tolerance)) return enter(chain, STORE, 0);
    chain.done += steps;
    if (chain.done < chain.count) return;
    enter(chain, (chain.whole || chain.wide) && chain.bursts < MAX_BURSTS ? DROP : STORE, -1);
}

// On a GPU a descent costs about one SMO step for every few slots, whatever the set's size.
__device__ void begin_burst(Chain &chain) {
    chain.bursts += 1;
    enter(chain, SMO, LEAST_STEPS + chain.slots / SLOTS_PER_SMO_STEP);
}

// The count is -1 until the stale slots have been queued. The last goes first.
__device__ void drop_turn(Chain &chain) {
    if (chain.count < 0) chain.count = queue_stale_slots(chain);
    if (chain.count > 0) return drop_slot(chain, chain.face[--chain.count].source);
    close_holes(chain);
    const int wanted = min(chain.slots + queue_free_members(chain), chain.common.face_limit);
    enter(chain, wanted > chain.workspace.layout.capacity ? OUTGROWN : APPEND, wanted - chain.slots);
}

__device__ void append_turn(Chain &chain) {
    if (const int count = min(warps(), chain.count - chain.done)) {
        append_rows(chain, chain.set + chain.done, count);
        chain.done += count;
    } else if (chain.slots < 2) {
        begin_burst(chain);
    } else {
        start_descent(chain);
        enter(chain, DESCEND, chain.slots);
    }
}

// The count is of the rows that are still free.
__device__ void descend_turn(Chain &chain) {
    if (chain.count > 1) {
        find_direction(chain, chain.count);
        const int blocking = step_to_bound(chain);
        chain.count = blocking < 0 ? 0 : chain.count - 1;
        if (blocking >= 0) drop_slot(chain, blocking);
    } else {
        if (!accept_if_better(chain)) clear_face(chain);
        begin_burst(chain);
    }
}

// A round is idle if it gained no more than rounding could have, and began at no new low.
__device__ int end_round(Chain &chain) {
    if (!chain.whole) chain.partial_work += chain.members * (chain.n + 4.0 * chain.members);
    snap_to_bounds(chain);
    int changes;
    const Pair moved = store_members(chain, changes);
    const double distance = moved.first;
    const double noise = ROUNDING * beta_sums(chain).first * distance;
    const bool is_idle = !(moved.second > noise || chain.violation < chain.least_violation);
    chain.idle_rounds = is_idle ? chain.idle_rounds + 1 : 0;
    chain.least_violation = smaller(chain.violation, chain.least_violation);
    chain.drift += ROUNDING * distance;
    return changes;
}

__device__ void take_turn(Chain &chain) {
    switch (chain.phase) {
        case START: return start_chain(chain);
        case SURVEY: return survey_turn(chain);
        case LOAD: return load_turn(chain);
        case SMO: return smo_turn(chain);
        case DROP: return drop_turn(chain);
        case APPEND: return append_turn(chain);
        case DESCEND: return descend_turn(chain);
        default: update_gradient(chain, chain.phase == STORE ? end_round(chain) : restart_gradient(chain));
    }
}

// Since the last launch, the grid has computed the block, or applied `piece` more rows.
__device__ void resume(Chain &chain, int piece) {
    if (chain.phase == AWAIT_BLOCK) chain.phase = LOAD;
    if (chain.phase != AWAIT_ROWS) return;
    chain.done += piece;
    chain.phase = SURVEY;
    if (chain.done < chain.count) request_rows(chain);
}

// Block b takes chain b up where the last launch left it, and works until it must wait for the grid
// or `cycles` clock cycles have passed.
extern "C" __global__ void __launch_bounds__(THREADS, 2)
advance(const long long *layouts, int *progress, const int *ids, double *work, const int *held_out,
        const double *targets, const double *sides, const double *weights, const double *starts,
        const double *c_values, const double *matrices, double *results, int *requests, double tol,
        double epsilon, int points, int is_cached, int face_limit, int request_length,
        int shared_bytes, int piece, long long handover, long long cycles) {
    Progress &saved = ((Progress *)progress)[blockIdx.x];
    if (saved.phase >= OUTGROWN) return;
    const Common common{ids, held_out, targets, sides, weights, starts, c_values, matrices, results, requests,
                        tol, epsilon, handover, points, is_cached, face_limit, shared_bytes, request_length};
    const Workspace workspace{work, ((const Layout *)layouts)[blockIdx.x]};
    const double *entries = is_cached ? workspace.block() : matrices + workspace.layout.kernel * points * points;
    Chain chain{saved, common, workspace, (int)workspace.layout.n, workspace.by_row(0), entries, {0}};
    chain.global_tiles = workspace.tiles();
    place_in_shared(chain);
    copy_shared(chain, true);
    resume(chain, piece);
    const long long deadline = clock64() + cycles;
    while (chain.phase < AWAIT_BLOCK) {
        take_turn(chain);
        // The threads read the clock at different moments, and must all decide alike.
        if (__syncthreads_or(clock64() >= deadline)) break;
    }
    if (chain.phase < OUTGROWN) copy_shared(chain, false);
    if (threadIdx.x == 0) saved = chain;
}
