"""The block: the kernel among the members of the working set, a line for each member.

A short chain needs none. Its members are all its rows, so its lines are its kernel rows.
"""

from krkgpu.solver.cpu.entries import apply_kernel, measures_by_product, squares_by_feature
from krkgpu.solver.cpu.jit import compiled, inlined
from krkgpu.solver.cpu.ring import is_stored, shrink_ring, sparse_indices
from krkgpu.solver.cpu.rows import compute_and_subtract, is_short
from krkgpu.solver.cpu.state import (
    BLOCK_ROWS,
    GROUP,
    MANY_FEATURES,
    SPARE_LINES,
    Scratch,
    WorkingSet,
)
from krkgpu.solver.cpu.structs import WIDTH
from krkgpu.solver.cpu.table import add_to_table
from krkgpu.solver.cpu.team import BLOCK_LINES, shared_out
from krkgpu.solver.cpu.vectors import FAR, fill, whole_groups, whole_lanes
from krkgpu.support.arrays import Floats

_ROW_IN_CACHE = 2048  # Columns.
_LINES_PER_PART = 16
# Rows computed together for a short chain. A line must outlast the next SPARE_LINES - 1 blocks, so
# unless the ring holds every row, that many must fit in its margin.
_ROWS_AHEAD, _ROWS_AHEAD_IN_MARGIN = 20, 8


@compiled
def place_block(ws: WorkingSet, end: int) -> None:
    """Put the block below `end`, where the factor begins. It goes before the kernel rows."""
    rows, ws.line_length, ws.lines = ws.rows, whole_groups(ws.m), SPARE_LINES
    room = end - rows.ring_start - 2 * rows.margin - GROUP
    ws.most_lines = 0 if is_short(rows) else min(SPARE_LINES + ws.m, room // ws.line_length)
    ws.block_start = end - ws.most_lines * ws.line_length
    shrink_ring(rows, ws.block_start)


@inlined
def has_room(ws: WorkingSet) -> bool:
    return ws.lines < ws.most_lines


@inlined
def new_line(ws: WorkingSet, p: int) -> int:
    """Return where member p's line of the block is to be written. In a full block it is not kept,
    and lasts until SPARE_LINES more have been asked for."""
    if not has_room(ws):
        ws.spare = (ws.spare + 1) % SPARE_LINES
        return ws.block_start + ws.spare * ws.line_length
    ws.line_start[p] = ws.block_start + ws.lines * ws.line_length
    ws.lines += 1
    return ws.line_start[p]


@compiled
def pick_from_row(ws: WorkingSet, i: int, line: Floats) -> None:
    values, count = ws.rows.values[ws.rows.start[i] :], ws.rows.entries[i]
    if count == ws.rows.n:
        for q in range(whole_lanes(ws.m)):
            line[q] = values[ws.members[q]]
        return
    fill(line, 0.0, ws.m)
    indices = sparse_indices(ws.rows, i)
    for k in range(count):
        if ws.position[indices[k]] >= 0:
            line[ws.position[indices[k]]] = values[k]


@inlined
def is_picked(ws: WorkingSet, p: int) -> bool:
    """With few features, entries are computed sooner than they are picked from a long row."""
    rows, points = ws.rows, ws.rows.points
    picking_pays = points.by_product or (points.features >= WIDTH and rows.n <= _ROW_IN_CACHE)
    return picking_pays and is_stored(rows, ws.members[p])


@compiled
def begin_line(ws: WorkingSet, scratch: Scratch, p: int, start: int, waiting: int) -> int:
    """Write member p's line, or else add it to those that wait in `scratch` for a matrix product.

    Return how many are waiting.
    """
    rows, line = ws.rows, ws.block[start:]
    if is_picked(ws, p):
        pick_from_row(ws, ws.members[p], line)
    elif rows.points.by_product:
        scratch.points[waiting], scratch.starts[waiting] = ws.ids[p], start
        return waiting + 1
    else:
        squares_by_feature(rows.points, ws.ids[p], ws.by_feature, line, ws.m)
        apply_kernel(rows, line, line, ws.m)
    return waiting


@compiled
def finish_lines(ws: WorkingSet, scratch: Scratch, waiting: int) -> None:
    measures_by_product(ws.rows.points, scratch, waiting, ws.rows.points, ws.ids, ws.m, ws.block)
    for k in range(waiting):
        line = ws.block[scratch.starts[k] :]
        apply_kernel(ws.rows, line, line, ws.m)


@compiled
def fill_listed_part(ws: WorkingSet, scratch: Scratch, part: int) -> None:
    waiting = 0
    for k in range(part * _LINES_PER_PART, min((part + 1) * _LINES_PER_PART, ws.listed_count)):
        waiting = begin_line(ws, scratch, ws.listed[k], ws.line_start[ws.listed[k]], waiting)
    finish_lines(ws, scratch, waiting)


fill_listed = shared_out(BLOCK_LINES, fill_listed_part)


@compiled
def prepare_block(ws: WorkingSet) -> None:
    """Fill at once the lines that need a matrix product and, if helpers can take them, the rest."""
    rows, count, products = ws.rows, 0, 0
    # Cheap lines are computed sooner than they are fetched from another core's cache.
    is_shared = rows.job.helpers > 0 and rows.points.by_product and rows.n > _ROW_IN_CACHE
    for p in range(ws.m):
        needs_product = rows.points.by_product and not is_picked(ws, p)
        if has_room(ws) and (needs_product or is_shared):
            new_line(ws, p)
            ws.listed[count] = p
            count += 1
            if needs_product:
                rows.missing_points[products] = ws.ids[p]
                products += 1
        if products == BLOCK_ROWS or p == ws.m - 1:
            add_to_table(ws, rows.missing_points, products)
            products = 0
    ws.listed_count, parts = count, (count + _LINES_PER_PART - 1) // _LINES_PER_PART
    fill_listed(ws, parts, count * ws.m * rows.points.entry_cycles)


@compiled
def list_likely_rows(ws: WorkingSet, asked: int) -> int:
    """List as missing a row that is asked for, and those that SMO is likeliest to ask for next.

    Those are the rows, not yet stored, that most want to rise and to fall in each of a few buckets.
    """
    rows, count = ws.rows, 1
    rows.missing[0] = asked
    holds_all = rows.n * rows.length <= rows.ring_size - rows.margin
    buckets = (_ROWS_AHEAD if holds_all else _ROWS_AHEAD_IN_MARGIN) - 1
    for bucket in range(buckets):
        best, greatest = -1, -FAR / 2
        for p in range(bucket, ws.m, buckets):
            urge = ws.g[p] - ws.rise_bar[p] if bucket % 2 else -ws.g[p] - ws.fall_bar[p]
            if urge > greatest and p != asked and not is_stored(rows, p):
                best, greatest = p, urge
        if best >= 0:
            rows.missing[count] = best
            count += 1
    return count


@compiled
def fill_line(ws: WorkingSet, p: int) -> int:
    rows = ws.rows
    if not is_short(rows):
        start = new_line(ws, p)
        if begin_line(ws, rows.scratch, p, start, 0):
            finish_lines(ws, rows.scratch, 1)
        return start
    rows.missing[0], count = p, 1
    # One wide row takes nearly as long as several, since all points have to be read for it.
    if (
        rows.points.features >= MANY_FEATURES
        and not rows.points.is_sparse
        and not rows.points.slots
    ):
        count = list_likely_rows(ws, p)
    compute_and_subtract(ws, count, 0, 0)
    return rows.start[p]


@inlined
def line_of(ws: WorkingSet, p: int) -> int:
    """Return where in `block` the kernel between member p and every member starts."""
    if ws.line_start[p] >= 0:
        return ws.line_start[p]
    if is_short(ws.rows) and is_stored(ws.rows, p):
        return ws.rows.start[p]
    return fill_line(ws, p)
