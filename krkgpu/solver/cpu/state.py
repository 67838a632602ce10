"""The arrays that the kernels work on. All are allocated here, so that kernels allocate nothing.

The problem is padded to whole lanes with rows that do not train.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from krkgpu.arrays import Floats, Ints, Mask
from krkgpu.solver.cpu.lanes import WIDTH, padded
from krkgpu.solver.task import Task

ROWS_AT_ONCE = 4
NEVER = -(2**62)
_CACHE_LINE = 64


class Points(NamedTuple):
    """The data, in the form from which its distances come fastest. The others have no lines."""

    by_feature: Floats  # For few features.
    by_row: Floats  # For many, where there is no room for `squares`.
    squares: Floats  # All squared distances.


class KernelRows(NamedTuple):
    """The rows of one gamma's kernel matrix that have been asked for, in a ring buffer."""

    points: Points
    gamma: Floats  # One element.
    ring: Floats
    ring_indices: NDArray[np.uint32]  # The same memory, for the indices of sparse rows.
    written: Ints  # One element: how much has been put in the ring since gamma was set.
    written_at: Ints  # For each row, what `written` was when it was stored, or NEVER.
    entries: Ints  # For each row, how many it has; fewer than n make it sparse.
    work: Ints  # For benchmarks: the entries of rows computed, and read into gradients.
    squares: Floats  # Scratch.
    near: NDArray[np.uint32]  # Scratch.


class WorkingSet(NamedTuple):
    """The rows that one round works on, and their part of the problem."""

    members: Ints
    position: Ints  # For each row of the problem its place in `members`, or -1.
    beta: Floats
    g: Floats
    lo: Floats
    hi: Floats
    rise_bar: Floats  # 0 for a member that can rise, else FAR.
    fall_bar: Floats
    by_feature: Floats  # The members' columns of Points.by_feature.
    block: Floats  # The kernel among the m members, flat, filled a row at a time.
    has_block_row: Mask
    rising: Floats  # The worst violator of each bucket, tagged.
    falling: Floats
    changed: Ints  # Rows, and by how much, for the update of the whole gradient.
    change: Floats


class Face(NamedTuple):
    """The free rows F and the factors of their kernel: U'DU = K_FF + RIDGE I.

    U is upper triangular with ones on its diagonal; what is stored on and below that is never
    read. The line of a dropped row, and all beyond `size`, are zero in U and in every vector.
    """

    size: Ints  # One element.
    rows: Ints  # For each line of U its row of the problem, or -1 where one has been dropped.
    contains: Mask  # For each row of the problem.
    u: Floats
    d: Floats
    inverse_d: Floats
    ones: Floats  # Solves U'Dz = 1.
    slope: Floats  # Solves U'Dz = g_F, less a multiple of `ones`.
    direction: Floats
    places: Ints  # In the working set.
    beta: Floats  # In the order of the lines, during a descent.
    lo: Floats
    hi: Floats
    g: Floats  # The working set's gradient after a descent, until that is accepted.


PROGRESS = np.dtype(
    [
        ("step", np.int64),  # Which value of C is being solved.
        ("rounds", np.int64),  # Rounds spent on it; -1 before its warm start.
        ("partial_work", np.float64),  # Work spent on working sets that left free rows out.
        ("wide", np.bool_),  # Whether the working set grows to hold every free row.
        ("drift", np.float64),  # An estimate of the rounding error in g.
    ],
    align=True,
)


class Chain(NamedTuple):
    """One gamma and one fold: the problem, the current point, and the results so far."""

    y: Floats
    weight: Floats
    held_out: Ints
    c_values: Floats
    tol: float
    max_rounds: int
    beta: Floats
    g: Floats
    lo: Floats
    hi: Floats
    progress: Any  # One PROGRESS record.
    scores: Floats  # C by held-out rows.
    coefficients: Floats  # C by rows, or no lines when they are not wanted.
    offsets: Floats
    converged: Mask


def zeros(*shape: int) -> Floats:
    """Return zeros that start on a cache line, so that lanes never lie across two."""
    size = int(np.prod(shape))
    memory = np.zeros(size + WIDTH)
    start = -memory.ctypes.data % _CACHE_LINE // memory.itemsize
    return memory[start : start + size].reshape(shape)


def with_padding(values: Floats) -> Floats:
    longer = zeros(*values.shape[:-1], padded(values.shape[-1]))
    longer[..., : values.shape[-1]] = values
    return longer


def new_kernel_rows(points: Points, n: int, slots: int) -> KernelRows:
    """The ring holds `slots` whole rows beside those that are being written or read."""
    ring = zeros((slots + ring_margin(1)) * n)
    return KernelRows(
        points,
        gamma=np.full(1, np.nan),
        ring=ring,
        ring_indices=ring.view(np.uint32),
        written=np.zeros(1, np.int64),
        written_at=np.full(n, NEVER),
        entries=np.zeros(n, np.int64),
        work=np.zeros(2, np.int64),
        squares=zeros(n),
        near=np.zeros(n + 1, np.uint32),
    )


def ring_margin(n: int) -> int:
    return (ROWS_AT_ONCE + 3) * n


def new_working_set(points: Points, n: int, capacity: int) -> WorkingSet:
    vectors = ("beta", "g", "lo", "hi", "rise_bar", "fall_bar", "rising", "falling")
    return WorkingSet(
        members=np.zeros(capacity, np.int64),
        position=np.full(n, -1),
        by_feature=zeros(len(points.by_feature), capacity + WIDTH),
        block=zeros(capacity * capacity),
        has_block_row=np.empty(capacity, np.bool_),
        changed=np.empty(n, np.int64),
        change=np.empty(n),
        **{name: zeros(capacity) for name in vectors},
    )


def new_face(n: int, capacity: int) -> Face:
    # Lines an even number of cache lines apart would compete for the same cache sets.
    length = (capacity // WIDTH + 2 | 1) * WIDTH
    vectors = ("d", "inverse_d", "ones", "slope", "direction", "beta", "lo", "hi", "g")
    return Face(
        size=np.zeros(1, np.int64),
        rows=np.empty(capacity, np.int64),
        contains=np.zeros(n, np.bool_),
        u=zeros(capacity, length),
        places=np.empty(capacity, np.int64),
        **{name: zeros(length) for name in vectors},
    )


def new_chain(y: Floats, task: Task, tol: float, coefficients: bool) -> Chain:
    n, steps = padded(len(y)), len(task.c_values)
    progress = np.zeros(1, PROGRESS)
    progress["rounds"] = -1
    return Chain(
        with_padding(y),
        with_padding(task.weight),
        task.held_out,
        task.c_values,
        float(tol),
        task.max_rounds,
        beta=zeros(n),
        g=with_padding(y),
        lo=zeros(n),
        hi=zeros(n),
        progress=progress,
        scores=np.empty((steps, len(task.held_out))),
        coefficients=np.empty((steps if coefficients else 0, n)),
        offsets=np.empty(steps),
        converged=np.zeros(steps, np.bool_),
    )
