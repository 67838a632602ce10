"""The arrays that the kernels work on. All are allocated here, so that kernels allocate nothing."""

from typing import Any, NamedTuple

import numpy as np

from krkgpu.arrays import Floats, Ints, Mask
from krkgpu.solver.task import Task


class KernelRows(NamedTuple):
    """The kernel matrix of one gamma, as a cache of the rows that have been asked for."""

    columns: Floats  # The data, one feature in each row.
    gamma: Floats  # One element.
    store: Floats  # Slots by rows.
    slot_of: Ints  # For each row its slot, or -1.
    row_in: Ints  # For each slot its row, or -1.
    next_slot: Ints  # One element.
    last_used: Ints  # The slots of the last rows handed out, which must not be overwritten yet.


class WorkingSet(NamedTuple):
    """The rows that one round works on, and their part of the problem."""

    members: Ints
    position: Ints  # For each row of the problem its place in `members`, or -1.
    beta: Floats
    g: Floats
    lo: Floats
    hi: Floats
    block: Floats  # The kernel among the m members, flat, filled a row at a time.
    has_block_row: Mask
    bucket_keys: Ints
    changed: Ints  # Rows, and by how much, for the update of the whole gradient.
    change: Floats


class Face(NamedTuple):
    """The free rows F and the factor of their kernel: U'U = K_FF + RIDGE I, U upper triangular."""

    size: Ints  # One element.
    rows: Ints  # For each line of U its row of the problem, or -1 where one has been dropped.
    contains: Mask  # For each row of the problem.
    u: Floats
    ones: Floats  # Solves U'z = 1.
    slope: Floats  # Solves U'z = g_F, less a multiple of `ones`.
    direction: Floats
    spare: Floats
    kept: Ints  # The lines that are not holes.
    beta: Floats  # The working set's coefficients and gradient after a descent, until accepted.
    g: Floats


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


ROWS_AT_ONCE = 4


def new_kernel_rows(columns: Floats, slots: int) -> KernelRows:
    n = columns.shape[1]
    return KernelRows(
        columns,
        gamma=np.full(1, np.nan),
        store=np.empty((slots, n)),
        slot_of=np.full(n, -1),
        row_in=np.full(slots, -1),
        next_slot=np.zeros(1, np.int64),
        last_used=np.full(ROWS_AT_ONCE, -1),
    )


def new_working_set(n: int, capacity: int) -> WorkingSet:
    return WorkingSet(
        members=np.empty(capacity, np.int64),
        position=np.full(n, -1),
        beta=np.empty(capacity),
        g=np.empty(capacity),
        lo=np.empty(capacity),
        hi=np.empty(capacity),
        block=np.empty(capacity * capacity),
        has_block_row=np.empty(capacity, np.bool_),
        bucket_keys=np.empty(capacity, np.int64),
        changed=np.empty(n, np.int64),
        change=np.empty(n),
    )


def new_face(n: int, capacity: int) -> Face:
    return Face(
        size=np.zeros(1, np.int64),
        rows=np.empty(capacity, np.int64),
        contains=np.zeros(n, np.bool_),
        # Lines a power of two apart would compete for the same cache sets.
        u=np.empty((capacity, capacity + 8)),
        ones=np.empty(capacity),
        slope=np.empty(capacity),
        direction=np.empty(capacity),
        spare=np.empty(capacity),
        kept=np.empty(capacity, np.int64),
        beta=np.empty(capacity),
        g=np.empty(capacity),
    )


def new_chain(y: Floats, task: Task, tol: float, coefficients: bool) -> Chain:
    n, steps = len(y), len(task.c_values)
    progress = np.zeros(1, PROGRESS)
    progress["rounds"] = -1
    return Chain(
        y,
        task.weight,
        task.held_out,
        task.c_values,
        float(tol),
        task.max_rounds,
        beta=np.zeros(n),
        g=y.copy(),
        lo=np.zeros(n),
        hi=np.zeros(n),
        progress=progress,
        scores=np.empty((steps, len(task.held_out))),
        coefficients=np.empty((steps if coefficients else 0, n)),
        offsets=np.empty(steps),
        converged=np.zeros(steps, np.bool_),
    )
