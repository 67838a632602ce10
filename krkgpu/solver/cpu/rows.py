"""Rows of the kernel matrix: computed in blocks when they are needed, and kept in a ring buffer.

At a large gamma most entries are negligible. A row of mostly such entries is sparse: the others'
values, and then their indices.
"""

from krkgpu.solver.cpu.entries import (
    apply_kernel,
    gather_features,
    measures_by_product,
    squares_by_feature,
)
from krkgpu.solver.cpu.jit import compiled, inlined
from krkgpu.solver.cpu.lanes import atomic_add, atomic_max, less_bits, load, lowest_bit
from krkgpu.solver.cpu.state import GROUP, NEVER, WIDTH, Batch, Indices, KernelRows
from krkgpu.solver.cpu.vectors import subtract_multiples, whole_lanes
from krkgpu.solver.method import NEGLIGIBLE_EXPONENT, SPARSE_SHARE
from krkgpu.support.arrays import Floats, Ints

_SAMPLE_STEP = 16 * WIDTH
_COLUMNS_AT_ONCE = 256  # Few enough for their features to stay in the first cache.
_WORD_BITS = 64


@inlined
def is_stored(rows: KernelRows, i: int) -> bool:
    """Return whether row i is in the ring, and will stay there while one more block is written."""
    return rows.written - rows.written_at[i] <= rows.ring_size - rows.margin


@inlined
def sparse_indices(rows: KernelRows, i: int) -> Indices:
    return rows.indices[2 * (rows.start[i] + whole_lanes(rows.entries[i])) :]


@compiled
def forget_rows(rows: KernelRows) -> None:
    rows.written = 0
    for i in range(rows.n):
        rows.written_at[i] = NEVER


@compiled
def set_rows(rows: KernelRows, batch: Batch, ids: Ints, count: int) -> None:
    """Get ready for a chain. What is stored stays if it has the same kernel and points."""
    same = rows.n == whole_lanes(count) and rows.gamma == batch.gamma
    same &= rows.degree == batch.degree and rows.coef0 == batch.coef0
    rows.n = whole_lanes(count)
    rows.gamma, rows.degree, rows.coef0 = batch.gamma, batch.degree, batch.coef0
    for i in range(rows.n):
        point = ids[min(i, count - 1)]
        same &= rows.ids[i] == point
        rows.ids[i], rows.computed_at[i] = point, NEVER
    if not same:
        forget_rows(rows)
        rows.ring_size = rows.size - rows.ring_start - GROUP
        if not rows.points.by_product:
            gather_features(rows.points, rows.ids, rows.n, rows.by_feature)


@compiled
def shrink_ring(rows: KernelRows, end: int) -> None:
    """Leave the memory from `end` on to others. If rows lie there, all rows are forgotten."""
    size = end - rows.ring_start - GROUP
    if size < rows.ring_size:
        size = max(size - (rows.size - end) // 4, 2 * rows.margin) & -WIDTH  # So that this is rare.
        if rows.written > size - rows.margin:
            forget_rows(rows)
        rows.ring_size = size


@compiled
def find_in_table(rows: KernelRows, lines: int) -> None:
    """Find the slot of each point of `new_rows`, adding those that the table has room for.

    Measures are the same for every gamma, fold and pair, so all threads keep them in one table.
    """
    points, new = rows.points, 0
    for line in range(lines):
        i = rows.new_rows[line]
        slot = atomic_max(points.slot_of[i:], -1)
        if slot < 0:
            slot = atomic_add(points.slots_taken, 1)
            if slot < points.slots:
                rows.unlisted[new], rows.unlisted_starts[new] = i, slot * points.n
                new += 1
        rows.slots[line] = slot if slot < points.slots else -1
    own, starts = rows.unlisted, rows.unlisted_starts
    measures_by_product(rows, own, new, points.all, points.n, points.table, starts)
    for k in range(new):
        atomic_max(points.slot_of[own[k] :], starts[k] // points.n)


@compiled
def block_of_measures(rows: KernelRows, lines: int, others: Ints, count: int) -> None:
    """Write the measures of the points `new_rows` against the others, at `new_starts`."""
    points, new = rows.points, 0
    find_in_table(rows, lines)
    for line in range(lines):
        if rows.slots[line] < 0:
            rows.unlisted[new], rows.unlisted_starts[new] = (
                rows.new_rows[line],
                rows.new_starts[line],
            )
            new += 1
            continue
        known, out = (
            points.table[rows.slots[line] * points.n :],
            rows.values[rows.new_starts[line] :],
        )
        for k in range(whole_lanes(count)):
            out[k] = known[others[k]]
    measures_by_product(rows, rows.unlisted, new, others, count, rows.values, rows.unlisted_starts)


@compiled
def measure_missing(rows: KernelRows, count: int) -> None:
    """Write the measures of the missing rows into the scratch space."""
    for line in range(count):
        rows.new_rows[line], rows.new_starts[line] = (
            rows.ids[rows.missing[line]],
            line * rows.length,
        )
    if rows.points.by_product:
        block_of_measures(rows, count, rows.ids, rows.n)
        return
    for k in range(0, rows.n, _COLUMNS_AT_ONCE):
        others, columns = (
            rows.by_feature[k * rows.points.features :],
            min(_COLUMNS_AT_ONCE, rows.n - k),
        )
        for line in range(count):
            out = rows.values[rows.new_starts[line] + k :]
            squares_by_feature(rows.points, rows.new_rows[line], others, out, columns)


@compiled
def keep_near(rows: KernelRows, squares: Floats) -> int:
    """If few entries matter, move their distances to the front. Return how many the row has."""
    # Slightly too far, so that rounding cannot leave out an entry that a whole row would have.
    n, reach, count = rows.n, -1.001 * NEGLIGIBLE_EXPONENT / rows.gamma, 0
    for k in range(0, n, _SAMPLE_STEP):
        for j in range(k, k + WIDTH):
            count += squares[j] < reach
    if count * _SAMPLE_STEP > SPARSE_SHARE * n * WIDTH:
        return n
    count = 0
    for k in range(0, n, _WORD_BITS):
        near = 0
        for j in range(0, min(_WORD_BITS, n - k), WIDTH):
            near |= less_bits(load(squares, k + j), reach) << j
        while near:
            rows.near[count] = k + lowest_bit(near)
            count, near = count + 1, near & (near - 1)
    if 2 * (count + WIDTH) > n:  # The sample has misled.
        return n
    for k in range(count):
        squares[k] = squares[rows.near[k]]
    return count


@compiled
def find_place(rows: KernelRows, i: int, size: int, scratch: int) -> int:
    """Return where row i is to be written: in the ring, or else over its distances in `scratch`.

    A row that this chain last computed long ago is not stored. Otherwise a sweep through more rows
    than fit would push out each one just before its next use.
    """
    is_rare = rows.computed_at[i] >= 0 and rows.computed - rows.computed_at[i] > rows.ring_size // 2
    rows.computed_at[i], rows.computed = rows.computed, rows.computed + size
    if is_rare:
        return scratch
    if rows.written % rows.ring_size + size > rows.ring_size:
        rows.written += rows.ring_size - rows.written % rows.ring_size
    rows.written_at[i], rows.written = rows.written, rows.written + size
    return rows.ring_start + rows.written_at[i] % rows.ring_size


@compiled
def compute_missing(rows: KernelRows, count: int) -> None:
    measure_missing(rows, count)
    for line in range(count):
        i, squares = rows.missing[line], rows.values[line * rows.length :]
        entries = rows.entries[i] = keep_near(rows, squares) if rows.points.is_rbf else rows.n
        indices = entries if entries < rows.n else 0
        size = whole_lanes(entries) + whole_lanes((indices + 1) // 2)
        rows.start[i] = find_place(rows, i, size, line * rows.length)
        apply_kernel(rows, squares, rows.values[rows.start[i] :], entries)
        for k in range(indices):
            sparse_indices(rows, i)[k] = rows.near[k]


@compiled
def subtract_rows(rows: KernelRows, g: Floats, changed: Ints, change: Floats, count: int) -> None:
    """The rows must be at hand. Both lists are overwritten."""
    n, waiting = rows.n, 0
    for k in range(count):
        i, factor = changed[k], change[k]
        rows.entries_read += rows.entries[i]
        if rows.entries[i] == n:
            changed[waiting], change[waiting] = rows.start[i], factor
            waiting += 1
            continue
        subtract_multiples(g, change, rows.values, changed, waiting, n)
        values, indices, waiting = rows.values[rows.start[i] :], sparse_indices(rows, i), 0
        for j in range(rows.entries[i]):
            g[indices[j]] -= factor * values[j]
    subtract_multiples(g, change, rows.values, changed, waiting, n)


@compiled
def update_gradient(rows: KernelRows, g: Floats, changed: Ints, change: Floats, count: int) -> None:
    """Subtract change[k] times kernel row changed[k] from g. Both lists are overwritten."""
    first, missing = 0, 0
    for k in range(count):
        if not is_stored(rows, changed[k]):
            rows.missing[missing] = changed[k]
            missing += 1
        if missing == rows.block_rows or k == count - 1:
            compute_missing(rows, missing)
            subtract_rows(rows, g, changed[first:], change[first:], k + 1 - first)
            first, missing = k + 1, 0
