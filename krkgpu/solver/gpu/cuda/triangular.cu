// Solving U'x = z, from the top, and Ux = z, from the bottom, on the lines from `first` on.
// They go a panel of lines at a time, whose triangle one warp solves with a lane for each line.

enum Sweep { DOWN = 1, UP = -1 };

// The entry by which the solved line `from` counts in the line `to`, within their tile.
template <Sweep SWEEP>
__device__ double coupling(const double *tile, int from, int to) {
    return SWEEP == DOWN ? tile[from * TILE_STRIDE + to] : tile[to * TILE_STRIDE + from];
}

// Returns what the solved lines of a panel take from another line. For one thread alone.
template <Sweep SWEEP, class X>
__device__ double panel_product(const Chain &chain, X x, int first, int panel, int line) {
    const double *tile = SWEEP == DOWN ? chain.tile(panel, line / PANEL) : chain.tile(line / PANEL, panel);
    const int top = panel * PANEL, end = min(PANEL, chain.lines - top);
    double sum = 0.0;
#pragma unroll 8
    for (int a = max(first - top, 0); a < end; ++a) sum += x(top + a) * coupling<SWEEP>(tile, a, line % PANEL);
    return sum;
}

// Takes what is left of each lane's right side, and returns its solution. For one warp alone.
template <Sweep SWEEP>
__device__ double solve_panel(const Chain &chain, int first, int panel, double mine) {
    const double *tile = chain.tile(panel, panel);
    const int begin = max(first - panel * PANEL, 0), end = min(PANEL, chain.lines - panel * PANEL);
    const auto source = [&](int turn) { return SWEEP == DOWN ? begin + turn : end - 1 - turn; };
    const auto follows = [&](int a) { return (lane() - a) * SWEEP > 0 && lane() >= begin && lane() < end; };
    read_ahead(
        0, end - begin - 1, 1,
        [&](int turn) { return follows(source(turn)) ? coupling<SWEEP>(tile, source(turn), lane()) : 0.0; },
        [&](int turn, double entry) {
            const double solved = __shfl_sync(ALL_LANES, mine, source(turn));
            if (follows(source(turn))) mine -= solved * entry;
        });
    return mine;
}

// Solves into x(line) for the right side z(line), with one barrier for each panel: while the first
// warp solves a panel, the others take the panel before it from the lines that lie beyond.
template <Sweep SWEEP, class Z, class X>
__device__ void solve(const Chain &chain, int first, Z z, X x) {
    const int f = chain.lines, panels = first < f ? (f - 1) / PANEL - first / PANEL + 1 : 0;
    for (int turn = 0; turn < panels; ++turn) {
        const int panel = SWEEP == DOWN ? first / PANEL + turn : (f - 1) / PANEL - turn;
        const auto rest = [&](int line) {
            const double before = turn < 2 ? z(line) : x(line);
            return turn ? before - panel_product<SWEEP>(chain, x, first, panel - SWEEP, line) : before;
        };
        if (warp() == 0) {
            const int line = panel * PANEL + lane();
            const bool is_line = first <= line && line < f;
            const double solved = solve_panel<SWEEP>(chain, first, panel, is_line ? rest(line) : 0.0);
            if (is_line) x(line) = solved;
        } else if (turn) {
            const int begin = SWEEP == DOWN ? (panel + 1) * PANEL : first, end = SWEEP == DOWN ? f : panel * PANEL;
            for (int line = begin + threadIdx.x - WARP; line < end; line += blockDim.x - WARP) x(line) = rest(line);
        }
        __syncthreads();
    }
}

// Solves U'x = z on all lines with one warp alone, so that each warp can take a right side.
template <class Z, class X>
__device__ void solve_in_warp(const Chain &chain, Z z, X x) {
    for (int panel = 0; panel * PANEL < chain.lines; ++panel) {
        const int line = panel * PANEL + lane();
        double rest = 0.0;
        if (line < chain.lines) {
            rest = z(line);
            for (int above = 0; above < panel; ++above) rest -= panel_product<DOWN>(chain, x, 0, above, line);
        }
        const double solved = solve_panel<DOWN>(chain, 0, panel, rest);
        if (line < chain.lines) x(line) = solved;
        __syncwarp(ALL_LANES);  // The next panel reads what the other lanes have solved.
    }
}
