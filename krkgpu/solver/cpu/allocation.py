"""Allocating the solver's structs, and how many bytes they take."""

import ctypes
import sys
from functools import cache
from typing import Any

import numpy as np

from krkgpu.solver.cpu.state import (
    BLOCK_ROWS,
    DROPS_AT_ONCE,
    GROUP,
    MANY_FEATURES,
    SHORT_CHAIN,
    SPARE_LINES,
    STRIP_COLUMNS,
    Batch,
    Chain,
    Face,
    Job,
    KernelRows,
    Points,
    Scratch,
    WorkingSet,
    factor_size,
    in_groups,
    padded,
)
from krkgpu.solver.cpu.structs import WIDTH, zeros
from krkgpu.solver.method import MIN_VIOLATORS, ROWS_PER_VIOLATOR, WORKING_SET
from krkgpu.solver.task import Task
from krkgpu.support.arrays import Floats
from krkgpu.support.sparse import Rows, is_sparse, squared_norms
from krkgpu.svm.kernel import centre_of

_MEMBER_ARRAYS = (
    *("members", "ids", "line_start", "listed", "half_diagonal"),
    *("beta", "g", "lo", "hi", "rise_bar", "fall_bar", "rising", "falling"),
)
_ROW_ARRAYS = (
    *("ids", "start", "entries", "written_at", "computed_at", "times_computed"),
    *("changed", "change", "changed_start"),
)
_BLOCK_ARRAYS = ("missing", "missing_points", "new_points", "new_starts")
_SCRATCH_LISTS = ("points", "starts", "unlisted", "unlisted_starts")
_FACE_ARRAYS = (
    *("rows", "places", "d", "inverse_d", "ones", "slope", "direction"),
    *("beta", "lo", "hi"),
)
_CHAIN_ARRAYS = ("y", "linear", "weight", "reach", "beta", "lo", "hi")


def new_points(x: Rows, is_rbf: bool, like: Points | None = None) -> Points:
    """Points are centred `like` those that they will be measured against, if these are others."""
    features, n = x.shape[1], padded(x.shape[0])
    by_product = features >= MANY_FEATURES or not is_rbf or is_sparse(x)
    points = Points(n=n, features=features, is_rbf=is_rbf, by_product=by_product)
    if is_sparse(x):
        points.assign(**_sparse_values(x, n, with_columns=like is None), entry_cycles=10)
        return points
    points.entry_cycles = 2 + features // WIDTH
    if not by_product:
        points.assign(by_row=np.ascontiguousarray(x, np.float64), row_length=features)
        return points
    by_row = zeros(n, padded(features))
    if not is_rbf:
        centre = np.zeros(features)
    else:
        centre = centre_of(x).astype(np.float64) if like is None else like.centre
    np.subtract(x, centre, out=by_row[: len(x), :features])
    norms = squared_norms(by_row)
    points.assign(by_row=by_row, row_length=by_row.shape[1], norms=norms, centre=centre)
    return points


def _sparse_values(x: Rows, n: int, with_columns: bool) -> dict[str, Any]:
    padding = (0, n - x.shape[0])
    values = {
        "is_sparse": True,
        "by_row": x.data,
        "row_starts": np.pad(x.indptr.astype(np.int64), padding, "edge"),
        "row_features": x.indices.astype(np.int64),
        "norms": np.pad(squared_norms(x), padding),
    }
    if with_columns:
        columns = x.tocsc()
        values["by_column"] = columns.data
        values["column_starts"] = columns.indptr.astype(np.int64)
        values["column_points"] = columns.indices.astype(np.int64)
    return values


def new_table(points: Points, slots: int) -> None:
    points.assign(
        slots=slots,
        table=np.empty((slots, points.n)),
        slots_taken=np.zeros(1, np.int64),
        slot_of=np.full(points.n, -1),
        all=np.arange(points.n),
    )


def _largest_set(n: int, room: int) -> int:
    violators = max(MIN_VIOLATORS, room // 2, n // ROWS_PER_VIOLATOR)
    return in_groups(max(2 * WORKING_SET, room + violators))


def _least_arena(n: int, room: int, block_rows: int) -> int:
    rows = (3 * block_rows + 3) * in_groups(n)  # A block, and a ring of twice the margin.
    return rows + GROUP + SPARE_LINES * _largest_set(n, room) + factor_size(room)


def least_bytes(n: int, room: int) -> int:
    """Return what a thread needs for faces of `room` rows, if it keeps next to no kernel rows.

    With few features the blocks are half as large, which makes up for the copies in `by_feature`.
    """
    vectors = 62 * n + 30 * _largest_set(n, room) + 60 * room
    return 8 * (_least_arena(n, room, BLOCK_ROWS) + vectors)


def helper_bytes(points: Points, n: int) -> int:
    return 8 * (BLOCK_ROWS * STRIP_COLUMNS + n + points.n)


def new_scratch(points: Points, n: int, strip: Floats | None = None) -> Scratch:
    lengths = dict.fromkeys(_SCRATCH_LISTS, BLOCK_ROWS)
    lengths["near"] = n
    if points.is_sparse:
        lengths["dots"] = points.n
    if strip is None:
        return Scratch({**lengths, "strip": BLOCK_ROWS * min(STRIP_COLUMNS, in_groups(n))})
    return Scratch(lengths, strip=strip)


def new_workspace(
    points: Points, n: int, room: int, limit: int, memory: int
) -> tuple[Chain, WorkingSet, Face]:
    """One array holds the kernel rows from its start, and the block and the factor from its end."""
    block_rows = BLOCK_ROWS if points.by_product else BLOCK_ROWS // 2
    chosen = _largest_set(n, room) if n > SHORT_CHAIN else 0  # The most that are chosen from more.
    members = max(chosen, in_groups(min(n, SHORT_CHAIN)))
    useful = in_groups(n) ** 2 + min(chosen, in_groups(n)) ** 2
    spare = min(useful, max(0, memory - least_bytes(n, room)) // 8)
    arena = zeros(padded(_least_arena(n, room, block_rows) + spare))
    chain = Chain(dict.fromkeys(_CHAIN_ARRAYS, n), g=zeros(n))
    lengths = dict.fromkeys(_MEMBER_ARRAYS, members)
    if not points.by_product:
        lengths["by_feature"] = points.features * chosen
    rows = _new_rows(points, n, block_rows, arena, chain.g)
    working_set = WorkingSet(lengths, rows=rows, position=np.full(n, -1), block=arena)
    return chain, working_set, _new_face(n, room, limit, members, arena)


def _new_rows(points: Points, n: int, block_rows: int, arena: Floats, g: Floats) -> KernelRows:
    length = in_groups(n)
    lengths = dict.fromkeys(_ROW_ARRAYS, n) | dict.fromkeys(_BLOCK_ARRAYS, BLOCK_ROWS)
    if not points.by_product:
        lengths["by_feature"] = points.features * length
    return KernelRows(
        lengths,
        points=points,
        job=_new_job(points),
        scratch=new_scratch(points, n, strip=arena[: block_rows * length]),
        g=g,
        length=length,
        block_rows=block_rows,
        values=arena,
        indices=arena.view(np.uint32),
        size=len(arena),
        ring_start=block_rows * length,
        margin=(block_rows + 1) * length,
    )


def _new_job(points: Points) -> Job:
    most_parts = BLOCK_ROWS + points.n // WIDTH
    lengths = {"unclaimed": 1, "unfinished": 1, "lock": 1, "is_claimed": most_parts}
    return Job(lengths, give_way=_give_way_address())


@cache
def _give_way_address() -> int:
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def _new_face(n: int, room: int, limit: int, members: int, arena: Floats) -> Face:
    lengths = dict.fromkeys(_FACE_ARRAYS, padded(room))
    lengths |= {
        "contains": n,
        "g": members,
        "dropping": DROPS_AT_ONCE,
        "rotations": DROPS_AT_ONCE * 3 * room,
        "left": DROPS_AT_ONCE * WIDTH,
        "carried": DROPS_AT_ONCE * 3,
    }
    return Face(lengths, limit=limit, room=room, u=arena, end=len(arena))


def new_batch(task: Task, tol: float, coefficients: bool, shares_rows: bool) -> Batch:
    chains, steps = task.chains, len(task.c_values)
    batch = Batch(
        gamma=task.kernel.gamma,
        degree=task.kernel.degree,
        coef0=task.kernel.coef0,
        c_values=task.c_values,
        steps=steps,
        tol=tol,
        chains=len(chains),
        next_chain=np.zeros(1, np.int64),
        shares_rows=shares_rows,
        **vars(chains),
        scored=len(chains.held_out),
        scores=np.empty((steps, len(chains.held_out))),
        offsets=np.empty((steps, len(chains))),
        slack=np.empty((steps, len(chains))),
        rounds=np.empty((steps, len(chains)), np.int64),
        stalled=np.zeros(steps, np.int64),
    )
    if task.start is not None:
        batch.assign(has_start=True, start=task.start)
    if coefficients:
        batch.assign(keeps_coefficients=True, coefficients=np.empty((steps, len(chains.rows))))
    return batch
