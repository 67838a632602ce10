// The factors U'DU of the face, kept up to date as rows become free and reach their bounds.
// "The factor" in docs/solver.md derives the updates: (5) appends rows, and (7) drops one.

// What is left of the kernel between this warp's new row and each one up to it, once the old slots
// have been taken out. Four lanes share each sum. For one warp alone.
__device__ void fill_corner(const Chain &chain, const Member *queue) {
    constexpr int PARTS = WARP / MAX_WARPS;
    const int f = chain.slots;
    const int mine = warp();
    const int other = min(lane() / PARTS, mine);
    double explained = 0.0;
#pragma unroll 4
    for (int r = lane() % PARTS; r < f; r += PARTS)
        explained += chain.u(r, f + other) * chain.face[r].inverse_pivot * chain.u(r, f + mine);
    for (int bits = 1; bits < PARTS; bits *= 2) explained += __shfl_xor_sync(ALL_LANES, explained, bits);
    const double ridge = other == mine ? RIDGE * size_of_entries(chain.set[queue[mine].queued]) : 0.0;
    const double entry = chain.between(queue[mine].queued, queue[other].queued) + ridge;
    if (lane() % PARTS == 0) scratch().corner[lane() / PARTS][mine] = entry - explained;
}

// Factors the corner into the new slots, with a lane for each column. For one warp alone.
__device__ void factor_corner(const Chain &chain, const Member *queue, int count) {
    const int f = chain.slots;
    const int mine = lane();
    double column[MAX_WARPS], pivot = 0.0;
#pragma unroll
    for (int r = 0; r < MAX_WARPS; ++r) column[r] = scratch().corner[r][min(mine, count - 1)];
#pragma unroll
    for (int r = 0; r < MAX_WARPS; ++r) {
        if (r >= count) break;
        const double its_pivot = larger(__shfl_sync(ALL_LANES, column[r], r), RIDGE * size_of_entries(chain.set[queue[r].queued]));
        const double entry = column[r] / its_pivot;
        if (mine == r) pivot = its_pivot;
        if (r < mine && mine < count) chain.u(f + r, f + mine) = entry;
#pragma unroll
        for (int below = r + 1; below < MAX_WARPS; ++below)
            if (below < count) column[below] -= entry * __shfl_sync(ALL_LANES, column[r], below);
    }
    if (mine >= count) return;
    Slot &slot = chain.face[f + mine];
    slot.pivot = pivot;
    slot.inverse_pivot = 1.0 / pivot;
    slot.place = queue[mine].queued;
    slot.row = chain.set[slot.place].row;
    chain.set[slot.place].in_face = 1;
}

// Adds the `count` members that the queue names, a warp for each. It ends with no barrier.
__device__ void append_rows(Chain &chain, const Member *queue, int count) {
    const int f = chain.slots;
    const auto column = [&](int r) -> double & { return chain.u(r, f + warp()); };
    if (warp() < count) {
        const int p = queue[warp()].queued;
        solve_in_warp(chain, [&](int r) { return chain.between(p, chain.face[r].place); }, column);
    }
    __syncthreads();
    if (warp() < count) fill_corner(chain, queue);
    __syncthreads();
    if (warp() < count) {
        read_ahead<4>(lane(), f, WARP, [&](int r) { return column(r) * chain.face[r].inverse_pivot; },
                      [&](int r, double scaled) { column(r) = scaled; });
    }
    if (warp() == 0) factor_corner(chain, queue, count);
    chain.slots += count;
}

// Finds how each slot below the dropped one rotates. `solved` is the p of equation (7).
__device__ void find_rotations(Chain &chain, int dropped) {
    Slot *face = chain.face;
    const Run run(dropped + 1, chain.slots);
    const auto growth = [&](int r) { return face[r].solved * face[r].solved * face[r].inverse_pivot; };
    double t = 0.0;
    for (int r = run.first; r < run.end; ++r) t += growth(r);
    t = face[dropped].inverse_pivot + chain.block.running_sum(t).first;
    for (int r = run.first; r < run.end; ++r) {
        const double grown = t + growth(r);
        const double keep = t / grown;
        face[r].keep = keep;
        face[r].take = face[r].solved * face[r].inverse_pivot / grown;
        face[r].pivot /= keep;
        face[r].inverse_pivot *= keep;
        t = grown;
    }
    __syncthreads();
}

// Rotates column c through the slots below the dropped one, and clears its entry in that. `ones`
// and `slope` are the two columns after the last. For one thread alone.
__device__ void rotate_column(const Chain &chain, int dropped, int c) {
    struct Rotation {
        double kept, take, taken;
    };
    Slot *face = chain.face;
    const int f = chain.slots;
    const auto entry = [&](int r) -> double & {
        if (c < f) return chain.u(r, c);
        return c == f ? face[r].ones : face[r].slope;
    };
    double w = entry(dropped);
    entry(dropped) = 0.0;
    read_ahead<4>(
        dropped + 1, min(c, f), 1,
        [&](int r) { return Rotation{face[r].keep * entry(r), face[r].take, face[r].solved * entry(r)}; },
        [&](int r, Rotation rotation) {
            entry(r) = rotation.kept + rotation.take * w;
            w -= rotation.taken;
        });
}

// Removes a row, by folding its slot into those below as an update of rank one. One solve gives
// all the rotations, and then every column rotates by itself. It ends with no barrier.
__device__ void drop_slot(Chain &chain, int dropped) {
    solve<DOWN>(chain, dropped + 1, [&](int c) { return chain.u(dropped, c); },
                [&](int r) -> double & { return chain.face[r].solved; });
    find_rotations(chain, dropped);
    FOR_MINE(c, dropped + 1, chain.slots + 2) rotate_column(chain, dropped, c);
    if (threadIdx.x == 0) {
        Slot &slot = chain.face[dropped];
        if (slot.place >= 0) chain.set[slot.place].in_face = 0;
        slot.row = -1;
        slot.pivot = 0.0;
        slot.inverse_pivot = 0.0;
    }
}

// Moves each column's entries up, and then each slot's entries left. One thread owns each, and
// goes through it in the order that reads an entry before writing over it.
__device__ void close_holes(Chain &chain) {
    Slot *face = chain.face;
    const int kept = compact(chain.block, chain.slots, 0, [&](int r) { return face[r].row >= 0; },
                             [&](int r, int k) { face[k].source = r; });
    if (kept == chain.slots) return;
    FOR_MINE(c, 0, kept) {
        const int column = face[c].source;
        read_ahead(0, c, 1, [&](int r) { return chain.u(face[r].source, column); },
                   [&](int r, double entry) { chain.u(r, column) = entry; });
    }
    __syncthreads();
    FOR_MINE(r, 0, kept) {
        read_ahead(r + 1, kept, 1, [&](int c) { return chain.u(r, face[c].source); },
                   [&](int c, double entry) { chain.u(r, c) = entry; });
    }
    for (int first = 0; first < kept; first += blockDim.x) {
        const int r = min(first + (int)threadIdx.x, kept - 1);
        const Slot &from = face[face[r].source];
        const double pivot = from.pivot;
        const double inverse_pivot = from.inverse_pivot;
        const int row = from.row;
        const int place = from.place;
        __syncthreads();
        if (r != first + threadIdx.x) continue;
        face[r].pivot = pivot;
        face[r].inverse_pivot = inverse_pivot;
        face[r].row = row;
        face[r].place = place;
    }
    chain.slots = kept;
    __syncthreads();
}

__device__ void clear_face(Chain &chain) {
    FOR_MINE(p, 0, chain.members) chain.set[p].in_face = 0;
    chain.slots = 0;
    __syncthreads();
}
