"""The arrays that the solver works on. All are allocated here, so compiled code allocates nothing.

The problem is padded to whole lanes with rows that do not train.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from krkgpu.solver.cpu.structs import Struct
from krkgpu.solver.method import MIN_VIOLATORS, ROWS_PER_VIOLATOR, WORKING_SET
from krkgpu.solver.task import Task
from krkgpu.support.arrays import Floats, Ints
from krkgpu.support.sparse import Rows, is_sparse, squared_norms
from krkgpu.svm.kernel import centre_of

Indices: TypeAlias = NDArray[np.uint32]

WIDTH = 8  # Lanes.
GROUP = 4 * WIDTH  # Points whose features lie together in `by_feature`.
MANY_FEATURES = 16  # From this many on, distances come from matrix products.
BLOCK_ROWS = 32  # Kernel rows computed at once from many features; from few, a quarter of that.
SPARE_LINES = 4
DROPS_AT_ONCE = 16
NEVER = -(2**62)
_CACHE_LINE = 64


class Points(Struct):
    """The data, which all threads share. A point's *measure* against another is what the kernel is
    a function of: their squared distance, or else their dot product."""

    n: int
    features: int
    is_rbf: bool
    by_product: bool  # Whether measures come from matrix products, or feature by feature.
    by_row: Floats  # Centred, for distances by product.
    row_length: int
    is_sparse: bool  # Then `by_row` holds only the values that are not zero,
    row_starts: Ints  # with the start of each point's
    row_features: Ints  # and the feature of each.
    by_column: Floats  # The same three, feature by feature.
    column_starts: Ints
    column_points: Ints
    norms: Floats  # Squared.
    all: Ints  # 0, 1, 2 and so on.
    table: Floats  # The measures of the first points to be asked for, against all.
    slots: int  # How many points that has room for.
    slots_taken: Ints  # One element.
    slot_of: Ints  # For each point its place in `table`, or -1.


class KernelRows(Struct):
    """The rows of a chain's kernel matrix that have been asked for."""

    points: Points
    gamma: float
    degree: int
    coef0: float
    n: int
    ids: Ints  # The point of each row.
    by_feature: Floats  # Where distances come that way: groups of rows, by features, by GROUP.
    length: int  # Of the longest row.
    block_rows: int
    values: Floats  # Scratch space for a block of rows, and then the ring.
    indices: Indices  # The same memory, for the indices of sparse rows.
    size: int
    ring_start: int
    ring_size: int
    margin: int  # What one block can write over.
    start: Ints  # For each row, where it is in `values`.
    entries: Ints  # For each row, how many it has; fewer than n make it sparse.
    written: int  # How much has been put in the ring.
    written_at: Ints  # For each row, what `written` was when it was stored, or NEVER.
    computed: int  # The same two for all that has been computed, stored or not.
    computed_at: Ints
    missing: Ints  # Scratch: the rows of a block.
    new_rows: Ints  # Scratch: rows for a matrix product, and where each is to go.
    new_starts: Ints
    slots: Ints  # Scratch: where those are in the table,
    unlisted: Ints  # and the same as the two above for those that are not there.
    unlisted_starts: Ints
    near: Indices  # Scratch.
    dots: Floats  # Scratch: the products of a sparse point with all.
    entries_read: int  # Into gradients, which measures the work done.


class WorkingSet(Struct):
    """The m rows that one round works on, and their part of the problem."""

    rows: KernelRows
    m: int
    mask: int  # Of the tags of its places.
    members: Ints
    position: Ints  # For each row of the problem its place in `members`, or -1.
    beta: Floats
    g: Floats
    lo: Floats
    hi: Floats
    rise_bar: Floats  # 0 for a member that can rise, else FAR.
    fall_bar: Floats
    ids: Ints  # The point of each member.
    half_diagonal: Floats
    by_feature: Floats  # The members' part of KernelRows.by_feature.
    block: Floats  # The kernel among the members: SPARE_LINES, and then the lines that are kept.
    block_start: int
    most_lines: int
    line_length: int
    line_start: Ints  # For each member, where its line is in `block`, or -1.
    lines: int
    spare: int  # The spare line that was last written.
    rising: Floats  # The worst violator of each bucket, tagged.
    falling: Floats
    changed: Ints  # Rows, and by how much, for the update of the whole gradient.
    change: Floats


class Face(Struct):
    """The free rows F and the factors of their kernel: U'DU = K_FF + RIDGE I.

    U is upper triangular with ones on its diagonal, in place of which zeros are stored. The line
    of a dropped row, and all from `size` to the end of its panel, are zero in U and in D.
    """

    size: int
    limit: int  # The most lines that the method may use.
    room: int  # The most that these arrays hold.
    outgrown: bool  # Whether the chain has had to stop because it needs more room.
    rows: Ints  # For each line of U its row of the problem, or -1 where one has been dropped.
    contains: Ints  # For each row of the problem.
    u: Floats  # Its panels lie downward from `end`.
    end: int
    d: Floats
    inverse_d: Floats
    ones: Floats  # Solves U'Dz = 1.
    slope: Floats  # Solves U'Dz = g_F, less a multiple of `ones`.
    direction: Floats
    places: Ints  # In the working set.
    beta: Floats  # In the order of the lines, during a descent.
    lo: Floats
    hi: Floats
    g: Floats  # Scratch, and then the working set's gradient after a descent.
    dropping: Ints  # Lines.
    rotations: Floats  # For each of those, three numbers for each line.
    left: Floats  # For each of those, what is left of it in the present panel.
    carried: Floats  # For each of those, three numbers that pass from panel to panel.


class Batch(Struct):
    """A task, and its results so far. The arrays are those of Task, Chains and Solution."""

    gamma: float
    degree: int
    coef0: float
    c_values: Floats
    steps: int
    tol: float
    chains: int
    done: int
    starts: Ints
    rows: Ints
    signs: Floats
    weights: Floats
    start: Floats
    held_out: Ints
    scored: int
    scores: Floats
    keeps_coefficients: bool
    coefficients: Floats
    offsets: Floats
    stalled: Ints  # For each C, how many fits have not converged.


class Chain(Struct):
    """The chain that is being solved, and the current point."""

    batch: Batch
    n: int
    y: Floats
    weight: Floats
    reach: Floats  # No entry of a row is larger: the root of its diagonal.
    tol: float
    beta: Floats
    g: Floats
    lo: Floats
    hi: Floats
    top: float  # These four are what `survey` last found.
    bottom: float
    free: int
    offset: float
    step: int  # Which value of C is being solved.
    started: bool  # Whether it has had its warm start.
    idle_rounds: int  # In a row.
    least_violation: float
    partial_work: float  # Spent on working sets that left free rows out.
    wide: bool  # Whether the working set grows to hold every free row.
    drift: float  # An estimate of the rounding error in g.


def padded(count: int) -> int:
    return (count + WIDTH - 1) & -WIDTH


def _in_groups(count: int) -> int:
    return (count + GROUP - 1) & -GROUP


def zeros(*shape: int) -> Floats:
    """Return zeros that start on a cache line, so that lanes never lie across two."""
    size = math.prod(shape)
    memory = np.zeros(size + WIDTH)
    start = -memory.ctypes.data % _CACHE_LINE // memory.itemsize
    return memory[start : start + size].reshape(shape)


def new_points(x: Rows, is_rbf: bool) -> Points:
    features, n = x.shape[1], padded(x.shape[0])
    by_product = features >= MANY_FEATURES or not is_rbf or is_sparse(x)
    return Points(
        n=n,
        features=features,
        is_rbf=is_rbf,
        by_product=by_product,
        **(_sparse_values(x, n) if is_sparse(x) else _dense_values(x, n, by_product, is_rbf)),
        all=np.arange(n),
        slots_taken=np.zeros(1, np.int64),
        slot_of=np.full(n, -1),
    )


def _dense_values(x: Floats, n: int, by_product: bool, is_rbf: bool) -> dict[str, Any]:
    rows, features = x.shape
    by_row = zeros(n, padded(features) if by_product else features)
    np.subtract(x, centre_of(x) if by_product and is_rbf else 0.0, out=by_row[:rows, :features])
    return {"by_row": by_row, "row_length": by_row.shape[1], "norms": squared_norms(by_row)}


def _sparse_values(x: Rows, n: int) -> dict[str, Any]:
    columns, padding = x.tocsc(), (0, n - x.shape[0])
    return {
        "is_sparse": True,
        "by_row": x.data,
        "row_starts": np.pad(x.indptr.astype(np.int64), padding, "edge"),
        "row_features": x.indices.astype(np.int64),
        "by_column": columns.data,
        "column_starts": columns.indptr.astype(np.int64),
        "column_points": columns.indices.astype(np.int64),
        "norms": np.pad(squared_norms(x), padding),
    }


def _largest_set(n: int, room: int) -> int:
    violators = max(MIN_VIOLATORS, room // 2, n // ROWS_PER_VIOLATOR)
    return _in_groups(max(2 * WORKING_SET, room + violators))


def factor_size(lines: int) -> int:
    columns = (lines + WIDTH - 1) & -WIDTH
    return columns * (columns + WIDTH) // 2


def _least_arena(n: int, room: int) -> int:
    rows = (3 * BLOCK_ROWS + 3) * _in_groups(n)  # A block, and a ring of twice the margin.
    return rows + SPARE_LINES * _largest_set(n, room) + factor_size(room)


def _vector_bytes(n: int, room: int) -> int:
    return 8 * (63 * n + (14 + MANY_FEATURES) * _largest_set(n, room) + 60 * room)


def least_bytes(n: int, room: int) -> int:
    """Return what a thread needs for faces of `room` rows, if it keeps next to no kernel rows."""
    return 8 * _least_arena(n, room) + _vector_bytes(n, room)


def new_workspace(
    points: Points, n: int, room: int, limit: int, memory: int
) -> tuple[Chain, WorkingSet, Face]:
    """One array holds the kernel rows from its start, and the block and the factor from its end."""
    members = _largest_set(n, room)
    useful = n * _in_groups(n) + min(members, _in_groups(n)) ** 2
    spare = min(useful, max(0, memory - least_bytes(n, room)) // 8)
    arena = zeros(padded(_least_arena(n, room) + spare))
    vectors = (
        "beta",
        "g",
        "lo",
        "hi",
        "rise_bar",
        "fall_bar",
        "rising",
        "falling",
        "half_diagonal",
    )
    working_set = WorkingSet(
        rows=_new_rows(points, n, arena),
        members=np.zeros(members, np.int64),
        ids=np.zeros(members, np.int64),
        position=np.full(n, -1),
        by_feature=zeros(0 if points.by_product else points.features * members),
        block=arena,
        line_start=np.zeros(members, np.int64),
        changed=np.empty(n, np.int64),
        change=np.empty(n),
        **{name: zeros(members) for name in vectors},
    )
    chain = Chain(**{name: zeros(n) for name in ("y", "weight", "reach", "beta", "g", "lo", "hi")})
    return chain, working_set, _new_face(n, room, limit, arena)


def _new_rows(points: Points, n: int, arena: Floats) -> KernelRows:
    length = _in_groups(n)
    block_rows = BLOCK_ROWS if points.by_product else BLOCK_ROWS // 4
    for_a_block = ("missing", "new_rows", "new_starts", "slots", "unlisted", "unlisted_starts")
    return KernelRows(
        points=points,
        ids=np.zeros(n, np.int64),
        by_feature=zeros(0 if points.by_product else points.features * length),
        length=length,
        block_rows=block_rows,
        values=arena,
        indices=arena.view(np.uint32),
        size=len(arena),
        ring_start=block_rows * length,
        margin=(block_rows + 1) * length,
        near=np.zeros(n, np.uint32),
        dots=zeros(points.n * points.is_sparse),
        **{k: np.zeros(n, np.int64) for k in ("start", "entries", "written_at", "computed_at")},
        **{k: np.zeros(BLOCK_ROWS, np.int64) for k in for_a_block},
    )


def _new_face(n: int, room: int, limit: int, arena: Floats) -> Face:
    vectors = ("d", "inverse_d", "ones", "slope", "direction", "beta", "lo", "hi")
    return Face(
        limit=limit,
        room=room,
        rows=np.empty(room, np.int64),
        contains=np.zeros(n, np.int64),
        u=arena,
        end=len(arena),
        places=np.empty(room, np.int64),
        g=zeros(_largest_set(n, room)),
        dropping=np.empty(DROPS_AT_ONCE, np.int64),
        rotations=zeros(DROPS_AT_ONCE * 3 * room),
        left=zeros(DROPS_AT_ONCE * WIDTH),
        carried=zeros(DROPS_AT_ONCE * 3),
        **{name: zeros(padded(room)) for name in vectors},
    )


def new_batch(task: Task, tol: float, coefficients: bool) -> Batch:
    chains, steps = task.chains, len(task.c_values)
    return Batch(
        gamma=task.kernel.gamma,
        degree=task.kernel.degree,
        coef0=task.kernel.coef0,
        c_values=task.c_values,
        steps=steps,
        tol=tol,
        chains=len(chains),
        **vars(chains),
        start=np.zeros(len(chains.rows)) if task.start is None else task.start,
        scored=len(chains.held_out),
        scores=np.empty((steps, len(chains.held_out))),
        keeps_coefficients=coefficients,
        coefficients=np.empty((steps if coefficients else 0, len(chains.rows))),
        offsets=np.empty((steps, len(chains))),
        stalled=np.zeros(steps, np.int64),
    )
