// One chain's view of device memory. state.py lays it out, and defines Layout, the phases and the
// sizes in capitals.

// Members and slots are an odd number of doubles long, which spreads neighbours over the banks of
// shared memory.

// A row of the working set, with its part of the problem.
struct Member {
    double beta, g, lo, hi, diagonal;
    double g_after;        // A descent.
    long long row_start;   // Of its kernel row in `entries`.
    int column;            // Its place in another's kernel row.
    int row, in_face;
    int queued;            // Not about this member: an element of whichever list is in use.
};

// The floors of a pivot and of the curvature are relative to this, since one huge point makes the
// entries of all others tiny.
__device__ double size_of_entries(const Member &member) { return larger(member.diagonal, LEAST_DIAGONAL); }

// A slot of the factor U'DU = K_FF + ridge of the free rows F. A hole's slot is zero.
struct Slot {
    double pivot, inverse_pivot;  // Of D.
    double ones, slope;           // U'D ones = 1, and U'D slope = g_F less a constant.
    double direction, beta, solved, keep;
    union {
        double to_bound;  // While a step is chosen.
        double take;  // While a slot is dropped.
    };
    int row;    // Of the problem, or -1 for a hole.
    int place;  // In the working set, or -1.
    int source, padding;  // The slot that is to move here.
};

// Where a chain stands. Every thread has its own copy, and all copies stay equal. Zeros are a
// start.
struct Progress {
    int phase;
    int count, done;  // The length of the phase's list, and how much of it is behind.
    int members, slots;
    int width;        // How many of each the present use of shared memory allows for.
    int step;         // Which value of C is being solved.
    int idle_rounds;  // In a row; -1 before its warm start.
    int bursts;       // Of this round.
    int whole;        // Whether this round's working set holds every free row.
    int wide;         // Whether a large face is being factored.
    int padding;
    double partial_work;  // Work spent on working sets that left free rows out.
    double drift;         // An estimate of the rounding error in g.
    double least_violation, violation, middle;
};

static_assert(sizeof(Member) == MEMBER_BYTES && sizeof(Slot) == SLOT_BYTES);
static_assert(sizeof(Progress) == PROGRESS_BYTES && sizeof(Scratch) == SCRATCH_BYTES);

// U has ones on its diagonal. The part above is kept in square tiles, column after column, so a
// small face is the first few tiles. A tile's rows are one longer, again for the banks.
constexpr int TILE_STRIDE = PANEL + 1;
constexpr int TILE = PANEL * TILE_STRIDE;
static_assert(PANEL == WARP && 8 * TILE == TILE_BYTES);

__device__ int tiles_for(int slots) {
    const int panels = (slots + PANEL - 1) / PANEL;
    return panels * (panels + 1) / 2;
}

// A chain's own global memory.
struct Workspace {
    double *work;
    const Layout &layout;

    __device__ double *by_row(int which) const { return work + layout.rows_at + which * layout.n; }
    __device__ int *positions() const { return (int *)by_row(ROW_FLOATS); }  // In the set, or -1.
    __device__ int *changed() const { return positions() + layout.n; }  // The points of CHANGE.
    __device__ Member *members() const { return (Member *)(work + layout.members_at); }
    __device__ Slot *slots() const { return (Slot *)(work + layout.slots_at); }
    __device__ double *tiles() const { return work + layout.tiles_at; }
    __device__ double *block() const { return work + layout.block_at; }
};

// What is the same for all chains of a launch.
struct Common {
    const int *ids, *held_out;
    const double *targets, *sides, *weights, *starts, *c_values;
    const double *matrices;
    double *results;
    int *requests;  // The points whose rows each chain's next piece of an update needs.
    double tol, epsilon;
    long long handover;  // Updates of this many kernel entries go to the whole grid.
    int points, is_cached, face_limit, shared_bytes, request_length;
};

struct Chain : Progress {
    const Common &common;
    Workspace workspace;
    int n;
    double *rows;           // The vectors of `workspace.by_row`.
    const double *entries;  // Its kernel's whole matrix, or else the working set's own block.
    Block block;
    // In shared memory where they fit, and else in the workspace.
    Member *set;
    Slot *face;
    double *shared_tiles, *global_tiles;
    int shared_tile_count;

    // A row has its whole box here, and g = target - K beta. See `on_its_side`.
    __device__ double &beta(int i) const { return rows[BETA * n + i]; }
    __device__ double &g(int i) const { return rows[G * n + i]; }
    __device__ double &lo(int i) const { return rows[LO * n + i]; }
    __device__ double &hi(int i) const { return rows[HI * n + i]; }
    __device__ double &change(int k) const { return rows[CHANGE * n + k]; }
    __device__ int point(int i) const { return common.ids[workspace.layout.first + i]; }
    __device__ double target(int i) const { return common.targets[workspace.layout.first + i]; }

    // The kernel between two members.
    __device__ double between(int p, int q) const { return entries[set[p].row_start + set[q].column]; }

    __device__ double *tile(int slot_panel, int column_panel) const {
        const int index = column_panel * (column_panel + 1) / 2 + slot_panel;
        return (index < shared_tile_count ? shared_tiles : global_tiles) + (long long)index * TILE;
    }

    __device__ double &u(unsigned slot, unsigned column) const {
        return tile(slot / PANEL, column / PANEL)[slot % PANEL * TILE_STRIDE + column % PANEL];
    }
};

// Shared memory takes the members, the slots and the first tiles, in that order, as far as it can.
__device__ void place_in_shared(Chain &chain) {
    char *next = (char *)shared_memory + sizeof(Scratch);
    const char *end = (char *)shared_memory + chain.common.shared_bytes;
    const auto take = [&](long long bytes, void *else_at) {
        if (bytes > end - next) return else_at;
        next += bytes;
        return (void *)(next - bytes);
    };
    const long long members = chain.width;
    const long long slots = min(chain.width, (int)chain.workspace.layout.capacity);
    chain.set = (Member *)take(members * sizeof(Member), chain.workspace.members());
    chain.face = (Slot *)take(slots * sizeof(Slot), chain.workspace.slots());
    chain.shared_tiles = (double *)next;
    chain.shared_tile_count = (end - next) / TILE_BYTES;
}

// Copies what is in use into shared memory, or back to the workspace.
__device__ void copy_shared(const Chain &chain, bool inward) {
    const auto copy = [&](void *shared, void *workspace, int bytes) {
        const long long *from = (long long *)(inward ? workspace : shared);
        long long *to = (long long *)(inward ? shared : workspace);
        read_ahead(threadIdx.x, shared == workspace ? 0 : bytes / 8, blockDim.x,
                   [&](int k) { return from[k]; }, [&](int k, long long bits) { to[k] = bits; });
    };
    __syncthreads();
    copy(chain.set, chain.workspace.members(), chain.members * sizeof(Member));
    copy(chain.face, chain.workspace.slots(), chain.slots * sizeof(Slot));
    copy(chain.shared_tiles, chain.global_tiles, min(chain.shared_tile_count, tiles_for(chain.slots)) * TILE_BYTES);
    __syncthreads();
}

// Divides shared memory anew for a round. Where a thing is kept has no effect on the results.
__device__ void divide_shared_memory(Chain &chain, int members) {
    const int width = (max(members, chain.slots) + PANEL - 1) / PANEL * PANEL;
    if (width == chain.width) return;
    copy_shared(chain, false);
    chain.width = width;
    place_in_shared(chain);
    copy_shared(chain, true);
}
