// Choosing the rows of a round, and moving their part of the problem into the set and back.

struct Survey {
    double top, bottom;  // max(g[beta < hi]) and min(g[beta > lo]).
    double free_sum;     // Of g over the free rows.
    int free;
};

// A row's part of the problem, read at once.
struct Row {
    double beta, g, lo, hi;
};

__device__ Row row_of(const Chain &chain, int i) { return {chain.beta(i), chain.g(i), chain.lo(i), chain.hi(i)}; }

// Zero is a bound of either side.
template <class RowOrMember>
__device__ bool is_free(const RowOrMember &row) {
    return (row.lo < row.beta) & (row.beta < row.hi) & (row.beta != 0.0);
}

// The gradient of a row whose coefficient is, or is about to be, above 0 or else below it.
__device__ double gradient(const Chain &chain, double g, bool is_above) {
    return is_above ? g - chain.common.epsilon : g + chain.common.epsilon;
}

// A row as this round sees it: with one half of its box, on which the objective is smooth. A row
// at 0 that has both halves takes the side of its residual, with `middle` for the intercept.
__device__ Row on_its_side(const Chain &chain, int i) {
    const Row row = row_of(chain, i);
    const bool would_rise = (row.lo == 0.0) | ((row.hi > 0.0) & (row.g >= chain.middle));
    const bool is_above = row.beta == 0.0 ? would_rise : row.beta > 0.0;
    return {row.beta, gradient(chain, row.g, is_above), is_above ? 0.0 : row.lo, is_above ? row.hi : 0.0};
}

// A row at 0 counts on both sides, if it has both.
__device__ Survey survey(Chain &chain) {
    double top = -FAR;
    double minus_bottom = -FAR;
    double free = 0.0;
    double free_sum = 0.0;
#pragma unroll 4
    FOR_MINE(i, 0, chain.n) {
        const Row row = row_of(chain, i);
        const double rising = gradient(chain, row.g, row.beta >= 0.0);
        const double falling = gradient(chain, row.g, row.beta > 0.0);
        if (row.beta < row.hi) top = larger(rising, top);
        if (row.beta > row.lo) minus_bottom = larger(-falling, minus_bottom);
        if (is_free(row)) {
            free += 1.0;
            free_sum += rising;
        }
    }
    const Pair extremes = chain.block.largest(top, minus_bottom);
    const Pair sums = chain.block.sum(free, free_sum);
    return {extremes.first, -extremes.second, sums.second, (int)sums.first};
}

// Returns the row of a bucket that most wants to rise (way 1) or to fall (way -1), or -1. Row i
// belongs to bucket i % buckets. No row is eligible both ways. For one thread alone.
__device__ int worst_of_bucket(const Chain &chain, int bucket, int buckets, double way) {
    int worst = -1;
    double most = -FAR;
#pragma unroll 4
    for (int i = bucket; i < chain.n; i += buckets) {
        const Row row = on_its_side(chain, i);
        const double excess = way * (row.g - chain.middle);
        const bool can_move = row.beta != (way > 0 ? row.hi : row.lo);
        const bool eligible = is_free(row) ? !chain.whole && excess > 0.0 : can_move;
        if (eligible && excess > most) {
            worst = i;
            most = excess;
        }
    }
    return worst;
}

// Fills the working set with the `free` free rows, if it is to be whole, and with the worst row of
// each bucket. That takes no sorting, and the worst row of all is always among them.
__device__ void choose_members(Chain &chain, int free, int least_size) {
    const int m = chain.whole ? free : 0;
    const int size = max(least_size, m + max(MIN_VIOLATORS, min(m / 2, MAX_VIOLATORS)));
    const int buckets = min((size - m) / 2, chain.n);
    divide_shared_memory(chain, m + 2 * buckets);
    Member *set = chain.set;
    FOR_MINE(k, 0, 2 * buckets)
        set[k].queued = worst_of_bucket(chain, k % buckets, buckets, k < buckets ? 1.0 : -1.0);
    compact(chain.block, m ? chain.n : 0, 0, [&](int i) { return is_free(row_of(chain, i)); },
            [&](int i, int p) { set[p].row = i; });
    chain.members = compact(chain.block, 2 * buckets, m, [&](int k) { return set[k].queued >= 0; },
                            [&](int k, int p) { set[p].row = set[k].queued; });
}

// Only differences of g matter, so it is centred for precision.
__device__ void load_members(const Chain &chain) {
    const bool own_block = chain.common.is_cached;
    int *positions = chain.workspace.positions();
    FOR_MINE(p, 0, chain.members) {
        Member &member = chain.set[p];
        const int i = member.row;
        const int column = own_block ? p : chain.point(i);
        const Row row = on_its_side(chain, i);
        const long long row_start = (long long)column * (own_block ? chain.members : chain.common.points);
        const double diagonal = chain.entries[row_start + column];
        member.beta = row.beta;
        member.g = row.g - chain.middle;
        member.lo = row.lo;
        member.hi = row.hi;
        member.diagonal = diagonal;
        member.row_start = row_start;
        member.column = column;
        member.in_face = 0;
        positions[i] = p;
    }
    __syncthreads();
    FOR_MINE(r, 0, chain.slots) {
        Slot &slot = chain.face[r];
        slot.place = slot.row < 0 ? -1 : positions[slot.row];
        if (slot.place >= 0) chain.set[slot.place].in_face = 1;
    }
    __syncthreads();
}

// Sets to their bound the coefficients that only rounding keeps from it.
__device__ void snap_to_bounds(Chain &chain) {
    double largest = 0.0;
    FOR_MINE(p, 0, chain.members) largest = larger(fabs(chain.set[p].beta), largest);
    largest = chain.block.largest(largest).first;
    const double threshold = smaller(SNAP_SHARE_OF_BETA * largest, SNAP_SHARE_OF_TOL * chain.common.tol);
    FOR_MINE(p, 0, chain.members) {
        Member &member = chain.set[p];
        const double below = member.beta - member.lo;
        const double above = member.hi - member.beta;
        if (smaller(below, above) < threshold) member.beta = below < above ? member.lo : member.hi;
    }
    __syncthreads();
}

// Copies the coefficients back, lists the `count` changes, and empties the set. Returns how far
// they moved, and what the objective gained.
__device__ Pair store_members(Chain &chain, int &count) {
    const Member *set = chain.set;
    double distance = 0.0;
    double gain = 0.0;
    FOR_MINE(p, 0, chain.members) chain.workspace.positions()[set[p].row] = -1;
    count = compact(
        chain.block, chain.members, 0, [&](int p) { return set[p].beta != chain.beta(set[p].row); },
        [&](int p, int k) {
            const int i = set[p].row;
            const int point = chain.point(i);
            const double change = set[p].beta - chain.beta(i);
            const double g_before = gradient(chain, chain.g(i), set[p].hi > 0.0);
            distance += fabs(change);
            gain += change * (g_before - chain.middle + set[p].g) / 2;
            chain.workspace.changed()[k] = point;
            chain.change(k) = change;
            chain.beta(i) = set[p].beta;
        });
    chain.members = 0;
    return chain.block.sum(distance, gain);
}
