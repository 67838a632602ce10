"""Rows of the kernel matrix: computed in blocks when they are needed, and kept in a ring buffer.

At a large gamma most entries are negligible. A row of mostly such entries is sparse: the others'
values, and then their indices.
"""

from krkgpu.arrays import Floats, Ints
from krkgpu.solver.cpu.entries import exponentials, squares_by_feature, squares_by_product
from krkgpu.solver.cpu.jit import compiled, inlined
from krkgpu.solver.cpu.lanes import atomic_add, atomic_max, less_bits, load, lowest_bit
from krkgpu.solver.cpu.state import GROUP, NEVER, WIDTH, Indices, KernelRows
from krkgpu.solver.cpu.vectors import copy, subtract_multiples, whole_lanes
from krkgpu.solver.method import NEGLIGIBLE_EXPONENT, SPARSE_SHARE

_SAMPLE_STEP = 16 * WIDTH
_COLUMNS_AT_ONCE = 256  # Few enough for their features to stay in the first cache.
_WORD_BITS = 64


@inlined
def is_stored(rows: KernelRows, i: int) -> bool:
    """Return whether row i is in the ring, and will stay there while one more block is written."""
    return rows.written - rows.written_at[i] <= rows.ring_size - rows.margin


@compiled
def shrink_ring(rows: KernelRows, end: int) -> None:
    """Leave the memory from `end` on to others. If rows lie there, all rows are forgotten."""
    size = end - rows.ring_start - GROUP
    if size < rows.ring_size:
        size = max(size - (rows.size - end) // 4, 2 * rows.margin) & -WIDTH  # So that this is rare.
        if rows.written > size - rows.margin:
            rows.written = 0
            for i in range(rows.points.n):
                rows.written_at[i] = NEVER
        rows.ring_size = size


@inlined
def sparse_indices(rows: KernelRows, i: int) -> Indices:
    return rows.indices[2 * (rows.start[i] + whole_lanes(rows.entries[i])) :]


@compiled
def squares_of_few_features(rows: KernelRows, count: int) -> None:
    points = rows.points
    for k in range(0, points.n, _COLUMNS_AT_ONCE):
        others, columns = (
            points.by_feature[k * points.features :],
            min(_COLUMNS_AT_ONCE, points.n - k),
        )
        for line in range(count):
            out = rows.values[line * rows.length + k :]
            squares_by_feature(points, rows.missing[line], others, out, columns)


@compiled
def squares_of_many_features(rows: KernelRows, count: int) -> None:
    """Distances are the same for every gamma, so all threads keep them in one table."""
    points, n, new = rows.points, rows.points.n, 0
    for line in range(count):
        i = rows.missing[line]
        slot = atomic_max(points.slot_of[i:], -1)
        if slot >= 0:
            copy(rows.values[line * rows.length :], points.squares[slot * n :], n)
        else:
            rows.new_rows[new], rows.new_starts[new] = i, line * rows.length
            new += 1
    if new:
        squares_by_product(points, rows.new_rows, new, points.all, n, rows.values, rows.new_starts)
    for k in range(new):
        slot = atomic_add(points.slots_taken, 1)
        if slot < points.slots:
            copy(points.squares[slot * n :], rows.values[rows.new_starts[k] :], n)
            atomic_max(points.slot_of[rows.new_rows[k] :], slot)


@compiled
def keep_near(rows: KernelRows, squares: Floats) -> int:
    """If few entries matter, move their distances to the front. Return how many the row has."""
    # Slightly too far, so that rounding cannot leave out an entry that a whole row would have.
    n, reach, count = rows.points.n, -1.001 * NEGLIGIBLE_EXPONENT / rows.gamma, 0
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
    if rows.points.is_wide:
        squares_of_many_features(rows, count)
    else:
        squares_of_few_features(rows, count)
    for line in range(count):
        i, squares = rows.missing[line], rows.values[line * rows.length :]
        entries = rows.entries[i] = keep_near(rows, squares)
        indices = entries if entries < rows.points.n else 0
        size = whole_lanes(entries) + whole_lanes((indices + 1) // 2)
        rows.start[i] = find_place(rows, i, size, line * rows.length)
        exponentials(squares, rows.gamma, rows.values[rows.start[i] :], entries)
        for k in range(indices):
            sparse_indices(rows, i)[k] = rows.near[k]
    rows.entries_computed += count * rows.points.n


@compiled
def subtract_rows(rows: KernelRows, g: Floats, changed: Ints, change: Floats, count: int) -> None:
    """The rows must be at hand. Both lists are overwritten."""
    n, waiting = rows.points.n, 0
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
