"""The layout of device memory. source.py gives these names and numbers to the CUDA code."""

import bisect
from typing import Any

import numpy as np

from krkgpu.solver.method import MIN_VIOLATORS, WORKING_SET

THREADS = 256
PANEL = 32  # Slots of the factor that one warp solves.
PATCH = 64  # The side of a square of kernel entries that one block computes.
MAX_VIOLATORS = 512
# A burst of SMO is this many steps, and one more for each so many slots of the face. It is shorter
# than on a CPU, since each step waits at three barriers.
LEAST_STEPS = 4
SLOTS_PER_SMO_STEP = 8
REQUEST_LENGTH = 512  # The most rows that a chain asks of the cache at once.

# The CUDA code asserts that its structs have these sizes.
MEMBER_BYTES = 72
SLOT_BYTES = 88
PROGRESS_BYTES = 88
SCRATCH_BYTES = 768
TILE_BYTES = 8 * PANEL * (PANEL + 1)
PATCH_BYTES = 256 * PATCH

# A chain's vectors, each with a number for every row.
ROW_FLOATS = ("BETA", "G", "LO", "HI", "CHANGE", "PARTIAL_SUM")
KERNEL_FLOATS = ("GAMMA", "DEGREE", "COEF0")
PHASES = (
    "START",
    "RESTART",
    "SURVEY",
    "LOAD",
    "SMO",
    "DROP",
    "APPEND",
    "DESCEND",
    "STORE",
    # From here on, a chain cannot go on within its launch.
    "AWAIT_BLOCK",
    "AWAIT_ROWS",
    "OUTGROWN",
    "FINISHED",
)
# Each becomes an enum, whose last member has the name of the key and counts the others.
ENUMS = {"ROW_FLOATS": ROW_FLOATS, "KERNEL": KERNEL_FLOATS, "PHASES": PHASES}
AWAIT_BLOCK = PHASES.index("AWAIT_BLOCK")
AWAIT_ROWS = PHASES.index("AWAIT_ROWS")
OUTGROWN = PHASES.index("OUTGROWN")
FINISHED = PHASES.index("FINISHED")
PHASE, COUNT, DONE, MEMBERS = range(4)  # The first integers of a chain's Progress.

# What the CUDA code is told of each chain. A name that ends in _at is a place in a flat array, or
# -1 for none.
LAYOUT = (
    "n",  # Its rows.
    "capacity",  # The slots of its factor.
    "kernel",
    "steps",  # Its values of C.
    "first",  # The place of its rows and their inputs.
    "start_at",
    "c_values_at",
    "held_out_at",
    "scored",  # How many rows are held out.
    "rows_at",
    "members_at",
    "slots_at",
    "tiles_at",
    "block_at",
    "results_at",
    "results_stride",
    "intercept_at",
    "coefficients_at",
)


def work_doubles(n: Any, capacity: int, is_cached: bool) -> dict[str, Any]:
    """Return the length of each part of the workspace of a chain, or of chains, of n rows."""
    slots = np.minimum(n, capacity)
    members = np.maximum(WORKING_SET, slots + np.clip(slots // 2, MIN_VIOLATORS, MAX_VIOLATORS))
    panels = (slots + PANEL - 1) // PANEL
    tiles = panels * (panels + 1) // 2
    return {
        "rows_at": (len(ROW_FLOATS) + 1) * n,  # The last holds two vectors of integers.
        "members_at": members * MEMBER_BYTES // 8,
        "slots_at": slots * SLOT_BYTES // 8,
        "tiles_at": tiles * TILE_BYTES // 8,
        "block_at": np.minimum(members, n) ** 2 if is_cached else np.zeros_like(n),
    }


def chain_bytes(n: Any, capacity: int, is_cached: bool, result_doubles: Any) -> Any:
    """Return a chain's memory, as though it shared its inputs with no other chain."""
    input_doubles = 5 * n
    doubles = sum(work_doubles(n, capacity, is_cached).values()) + result_doubles + input_doubles
    fixed_bytes = PROGRESS_BYTES + 8 * len(LAYOUT)
    if is_cached:
        fixed_bytes += 8 * REQUEST_LENGTH
    return 8 * doubles + fixed_bytes


def largest_capacity(n: int, memory: float) -> int:
    """Return the most slots for which one chain fits, with a little left for rows and results."""

    def bytes_with(capacity: int) -> Any:
        return chain_bytes(n, capacity, is_cached=True, result_doubles=32 * n)

    capacities = range(PANEL, max(n, WORKING_SET) + 1)
    fitting = bisect.bisect(capacities, memory, key=bytes_with)
    return capacities[max(fitting - 1, 0)]
