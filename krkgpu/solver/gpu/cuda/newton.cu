// Newton steps on the free rows, which cross in one move the valleys where SMO zigzags.

constexpr double NO_ROOM = 1e-200;  // Keeps a division by the room finite.

__device__ bool is_free(const WorkingSet &ws, int p) {
    return p >= 0 && ws.lo[p] < ws.beta[p] && ws.beta[p] < ws.hi[p];
}

// Takes out of the face the rows that are no longer free members of the working set.
__device__ void drop_bound_rows(const WorkingSet &ws, Face &face) {
    const int stale = compact(
        face.size, 0,
        [&](int r) { return face.rows[r] >= 0 && !is_free(ws, ws.position[face.rows[r]]); },
        [&](int r, int k) { face.queue[k] = r; });
    if (3 * stale > face.size) return clear_face(face);  // Starting again is cheaper.
    for (int k = stale - 1; k >= 0; --k) drop_line(face, face.queue[k]);
    close_holes(face);
}

__device__ void append_free_rows(const KernelRows &rows, const WorkingSet &ws, Face &face) {
    const int count = compact(
        ws.m, 0, [&](int p) { return is_free(ws, p) && !face.contains[ws.members[p]]; },
        [&](int p, int k) { face.queue[k] = ws.members[p]; });
    face.outgrown = min(face.size + count, face.limit) > face.room;
    for (int k = 0; k < count && face.size < face.room; ++k) {
        const int i = face.queue[k];
        FOR_MINE(r, 0, face.size) face.given[r] = entry(rows, i, face.rows[r]);
        __syncthreads();
        append_row(face, i, entry(rows, i, i));
    }
}

// Replaces z by the solution of U'Dx = z.
__device__ void solve_in_place(const Face &face, double *z) {
    solve_lower(face, 0, z);
    FOR_MINE(r, 0, face.size) z[r] = face.solved[r] * face.inverse_d[r];
    __syncthreads();
}

__device__ void start_descent(const WorkingSet &ws, const Face &face) {
    double sum = 0.0;
    FOR_MINE(r, 0, face.size) {
        const int p = ws.position[face.rows[r]];
        face.places[r] = p, face.beta[r] = ws.beta[p];
        sum += ws.g[p];
    }
    const double mean = block_sum(sum).first / face.size;
    FOR_MINE(r, 0, face.size) face.ones[r] = 1.0, face.slope[r] = ws.g[face.places[r]] - mean;
    __syncthreads();
    solve_in_place(face, face.ones);
    solve_in_place(face, face.slope);
}

// Solves K_FF d = g_F - b for the d and b with sum(d) = 0. It ends with no barrier: each thread
// has last written only its own lines, which are all that step_to_bound reads at first.
__device__ void find_direction(const Face &face, int free) {
    double across = 0.0, along = 0.0, sum = 0.0;
    FOR_MINE(r, 0, face.size) {
        across += face.ones[r] * face.d[r] * face.slope[r];
        along += face.ones[r] * face.d[r] * face.ones[r];
    }
    const Pair dots = block_sum(across, along);
    FOR_MINE(r, 0, face.size) {
        face.slope[r] -= dots.first / dots.second * face.ones[r];
        face.given[r] = face.slope[r];
    }
    __syncthreads();
    solve_upper(face, face.given);
    FOR_MINE(r, 0, face.size) sum += face.direction[r];
    const double excess = block_sum(sum).first / free;  // What rounding has left of sum(d).
    FOR_MINE(r, 0, face.size) face.direction[r] = face.rows[r] < 0 ? 0.0 : face.direction[r] - excess;
}

// The bound toward which a line moves. For one thread alone.
__device__ double bound_ahead(const WorkingSet &ws, const Face &face, int r) {
    return face.direction[r] > 0.0 ? ws.hi[face.places[r]] : ws.lo[face.places[r]];
}

// Goes along the direction as far as the bounds allow. Returns the line that blocks, or -1.
__device__ int step_to_bound(const WorkingSet &ws, const Face &face) {
    double most = tagged(0.0, 0);
    FOR_MINE(r, 0, face.size) {
        const double room = larger(fabs(bound_ahead(ws, face, r) - face.beta[r]), NO_ROOM);
        const double urgency = fabs(face.direction[r]) / room;
        if (urgency < FAR) most = larger(tagged(urgency, r), most);
    }
    const int line = place_of(block_max(most).first);
    const double bound = bound_ahead(ws, face, line), room = bound - face.beta[line];
    const bool blocked = fabs(room) < fabs(face.direction[line]);
    const double length = blocked ? room / face.direction[line] : 1.0;
    __syncthreads();  // All have read that line.
    FOR_MINE(r, 0, face.size) {
        const int p = face.places[r];
        const double beta = face.beta[r] + length * face.direction[r];
        face.beta[r] = blocked && r == line ? bound : smaller(larger(beta, ws.lo[p]), ws.hi[p]);
        face.slope[r] *= 1.0 - length;
    }
    __syncthreads();
    return blocked ? line : -1;
}

// Computes the working set's gradient at the end of the descent.
__device__ void gradient_after(const KernelRows &rows, const WorkingSet &ws, const Face &face) {
    FOR_MINE(p, 0, ws.m) {
        double change = 0.0;
        for (int r = 0; r < face.size; ++r) {
            const int q = face.places[r];
            change += (face.beta[r] - ws.beta[q]) * between(rows, ws, q, p);
        }
        face.g[p] = ws.g[p] - change;
    }
    __syncthreads();
}

// Moves the working set to the end of the descent, unless rounding has made that worse.
__device__ bool accept_if_better(const WorkingSet &ws, const Face &face) {
    double gain = 0.0;
    FOR_MINE(r, 0, face.size) {
        const int p = face.places[r];
        gain += (face.beta[r] - ws.beta[p]) * (face.g[p] + ws.g[p]);
    }
    if (!(block_sum(gain).first >= 0.0)) return false;
    FOR_MINE(r, 0, face.size) ws.beta[face.places[r]] = face.beta[r];
    FOR_MINE(p, 0, ws.m) ws.g[p] = face.g[p];
    __syncthreads();
    return true;
}

// Goes to the optimum over the free rows, dropping each one that reaches a bound on the way.
__device__ void newton_descent(const KernelRows &rows, const WorkingSet &ws, Face &face) {
    drop_bound_rows(ws, face);
    append_free_rows(rows, ws, face);
    if (face.size < 2 || face.outgrown) return;
    start_descent(ws, face);
    for (int free = face.size; free > 1; --free) {
        find_direction(face, free);
        const int blocking = step_to_bound(ws, face);
        if (blocking < 0) break;
        drop_line(face, blocking);
    }
    gradient_after(rows, ws, face);
    if (!accept_if_better(ws, face)) clear_face(face);
}
