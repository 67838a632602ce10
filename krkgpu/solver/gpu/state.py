"""The layout of device memory. source.py gives these names and numbers to the CUDA code."""

import bisect
from typing import Any

import numpy as np

from krkgpu.solver.method import MIN_VIOLATORS, WORKING_SET

THREADS = 256
PANEL = 32  # Lines of the factor that one warp solves.
PATCH = 64  # The side of a square of kernel entries that one block computes.
MAX_VIOLATORS = 512
# A burst of SMO is this many steps, and one more for each so many lines of the face. It is shorter
# than on a CPU, since each step waits at three barriers.
LEAST_STEPS, LINES_PER_SMO_STEP = 4, 8
MEMBER_BYTES, LINE_BYTES, PROGRESS_BYTES, SCRATCH_BYTES = 72, 88, 88, 768
TILE_BYTES, PATCH_BYTES = 8 * PANEL * (PANEL + 1), 256 * PATCH
REQUEST_LENGTH = 512

ENUMS = {
    "ROW_FLOATS": ("BETA", "G", "LO", "HI", "CHANGE", "PARTIAL_SUM"),
    "KERNEL": ("GAMMA", "DEGREE", "COEF0"),
    # From AWAIT_BLOCK on, a chain cannot go on within its launch.
    "PHASES": (
        *("START", "RESTART", "SURVEY", "LOAD", "SMO", "DROP", "APPEND", "DESCEND", "STORE"),
        *("AWAIT_BLOCK", "AWAIT_ROWS", "OUTGROWN", "FINISHED"),
    ),
}
AWAIT_BLOCK, AWAIT_ROWS, OUTGROWN, FINISHED = range(len(ENUMS["PHASES"]))[-4:]
PHASE, COUNT, DONE, MEMBERS = range(4)  # The first integers of a chain's Progress.

# What the CUDA code is told of each chain. A name that ends in _at is a place in a flat array, or
# -1 for none. `first` is that of its rows and their inputs; `room` is for the lines of its face.
LAYOUT = (
    *("n", "room", "kernel", "steps", "first", "start_at", "c_values_at", "held_out_at", "scored"),
    *("rows_at", "members_at", "lines_at", "tiles_at", "block_at"),
    *("results_at", "results_stride", "offset_at", "coefficients_at"),
)


def work_doubles(n: Any, room: int, is_cached: bool) -> dict[str, Any]:
    """Return the length of each part of the working memory of a chain, or of chains, of n rows."""
    lines = np.minimum(n, room)
    members = np.maximum(WORKING_SET, lines + np.clip(lines // 2, MIN_VIOLATORS, MAX_VIOLATORS))
    panels = -(-lines // PANEL)
    return {
        "rows_at": (len(ENUMS["ROW_FLOATS"]) + 1) * n,
        "members_at": members * MEMBER_BYTES // 8,
        "lines_at": lines * LINE_BYTES // 8,
        "tiles_at": panels * (panels + 1) // 2 * TILE_BYTES // 8,
        "block_at": is_cached * np.minimum(members, n) ** 2,
    }


def chain_bytes(n: Any, room: int, is_cached: bool, result_doubles: Any) -> Any:
    """With its inputs, as though it shared them with no other chain."""
    small = PROGRESS_BYTES + 8 * len(LAYOUT) + is_cached * 8 * REQUEST_LENGTH
    return 8 * (sum(work_doubles(n, room, is_cached).values()) + result_doubles + 5 * n) + small


def largest_room(n: int, memory: float) -> int:
    """Return the most lines for which one chain fits, with a little left for rows and results."""
    rooms = range(PANEL, max(n, WORKING_SET) + 1)
    fitting = bisect.bisect(rooms, memory, key=lambda room: chain_bytes(n, room, True, 32 * n))
    return rooms[max(fitting - 1, 0)]
