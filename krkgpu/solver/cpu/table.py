"""The table of measures. They are the same for every gamma, fold and pair, so in a search of
several gammas all threads keep those of the points that they have needed in one table."""

from krkgpu.solver.cpu.entries import dense_measures, sparse_measures
from krkgpu.solver.cpu.jit import compiled
from krkgpu.solver.cpu.state import STRIP_COLUMNS, Scratch, WorkingSet
from krkgpu.solver.cpu.team import TABLE, atomic_add, atomic_read, atomic_swap, shared_out
from krkgpu.support.arrays import Ints


@compiled
def fill_table_part(ws: WorkingSet, scratch: Scratch, part: int) -> None:
    """A part is one new sparse point, or a strip of all the new dense ones."""
    rows, points = ws.rows, ws.rows.points
    if points.is_sparse:
        out = points.table[rows.new_starts[part] :]
        sparse_measures(points, scratch, rows.new_points[part], points.all, points.n, out)
        return
    first = part * STRIP_COLUMNS
    ids, count = points.all[first:], min(STRIP_COLUMNS, points.n - first)
    out = points.table[first:]
    dense_measures(
        points, rows.new_points, rows.new_count, points, ids, count, out, rows.new_starts
    )


fill_table = shared_out(TABLE, fill_table_part)


@compiled
def add_to_table(ws: WorkingSet, own: Ints, count: int) -> None:
    """Add up to BLOCK_ROWS points, as far as the table has room."""
    rows, points, new = ws.rows, ws.rows.points, 0
    for k in range(count if points.slots else 0):
        if atomic_read(points.slot_of[own[k] :]) < 0:
            slot = atomic_add(points.slots_taken, 1)
            if slot < points.slots:
                rows.new_points[new], rows.new_starts[new] = own[k], slot * points.n
                new += 1
    if new == 0:
        return
    rows.new_count = new
    parts = new if points.is_sparse else (points.n + STRIP_COLUMNS - 1) // STRIP_COLUMNS
    fill_table(ws, parts, new * points.n * points.entry_cycles)
    for k in range(new):
        atomic_swap(points.slot_of[rows.new_points[k] :], rows.new_starts[k] // points.n)
