"""Rows of the kernel matrix: computed when first needed, and kept while there is room.

At a large gamma most entries are lost in the rounding of any sum that they enter. A row of mostly
such entries is stored sparse: the others' values, and then their indices.
"""

import numpy as np
from numpy.typing import NDArray

from krkgpu.arrays import Floats, Ints
from krkgpu.solver.cpu.jit import inlined, kernel, small
from krkgpu.solver.cpu.lanes import WIDTH
from krkgpu.solver.cpu.rbf import exponentials, square_between, squares_by_feature
from krkgpu.solver.cpu.state import ROWS_AT_ONCE, KernelRows, ring_margin
from krkgpu.solver.cpu.vectors import copy, subtract_four, subtract_multiple, whole_lanes
from krkgpu.solver.method import NEGLIGIBLE_EXPONENT, SPARSE_SHARE

_SAMPLE_STEP = 16
_ring_margin = small(ring_margin)


@inlined
def sparse_indices(rows: KernelRows, start: int, count: int) -> NDArray[np.uint32]:
    return rows.ring_indices[2 * (start + whole_lanes(count)) :]


@kernel
def keep_near(rows: KernelRows) -> int:
    """If few entries matter, move their distances to the front. Return how many the row has."""
    squares, near, reach = rows.squares, rows.near, -NEGLIGIBLE_EXPONENT / rows.gamma[0]
    n, count = len(squares), 0
    for k in range(0, n, _SAMPLE_STEP):
        count += squares[k] < reach
    if count * _SAMPLE_STEP > SPARSE_SHARE * n:
        return n
    count = 0
    for k in range(n):
        near[np.uint64(count)] = k
        count += squares[k] < reach
    if 2 * (count + WIDTH) > n:  # The sample has misled.
        return n
    for k in range(count):
        squares[k] = squares[near[k]]
    return count


@kernel
def compute_row(rows: KernelRows, i: int) -> None:
    n, points = len(rows.squares), rows.points
    if len(points.by_feature):
        squares_by_feature(points.by_feature, i, rows.squares, n)
    elif len(points.squares):
        copy(rows.squares, points.squares[i], n)
    else:
        for j in range(n):
            rows.squares[j] = square_between(points.by_row[i], points.by_row[j])
    count, start = keep_near(rows), rows.written[0] % len(rows.ring)
    if start + n > len(rows.ring):
        rows.written[0], start = rows.written[0] + len(rows.ring) - start, 0
    exponentials(rows.squares, rows.gamma[0], rows.ring[start:], count)
    rows.written_at[i], rows.entries[i] = rows.written[0], count
    rows.written[0] += whole_lanes(count)
    rows.work[0] += n
    if count < n:
        indices = sparse_indices(rows, start, count)
        for k in range(count):
            indices[k] = rows.near[k]
        rows.written[0] += whole_lanes((count + 1) // 2)


@small
def fetch_row(rows: KernelRows, i: int) -> int:
    """Return where row i starts in the ring. It stays there while ROWS_AT_ONCE more are fetched."""
    age = rows.written[0] - rows.written_at[i]
    if age > len(rows.ring) - _ring_margin(len(rows.squares)):
        compute_row(rows, i)
    return rows.written_at[i] % len(rows.ring)


@small
def subtract_sparse(rows: KernelRows, g: Floats, factor: float, start: int, count: int) -> None:
    values, indices = rows.ring[start:], sparse_indices(rows, start, count)
    for k in range(count):
        g[indices[k]] -= factor * values[k]


@kernel
def update_gradient(rows: KernelRows, g: Floats, changed: Ints, change: Floats) -> None:
    """Subtract change[k] times kernel row changed[k] from g. Both lists are overwritten."""
    n, ring, waiting = len(g), rows.ring, 0
    for k in range(len(changed)):
        i, factor = changed[k], change[k]
        start = fetch_row(rows, i)
        rows.work[1] += rows.entries[i]
        if rows.entries[i] < n:
            subtract_sparse(rows, g, factor, start, rows.entries[i])
            continue
        changed[waiting], change[waiting] = i, factor
        waiting += 1
        if waiting == ROWS_AT_ONCE:  # Whole rows go four to a pass over g.
            a, b = ring[fetch_row(rows, changed[0]) :], ring[fetch_row(rows, changed[1]) :]
            c, d = ring[fetch_row(rows, changed[2]) :], ring[fetch_row(rows, changed[3]) :]
            subtract_four(g, (change[0], change[1], change[2], change[3]), (a, b, c, d), 0, n)
            waiting = 0
    for k in range(waiting):
        subtract_multiple(g, change[k], ring[fetch_row(rows, changed[k]) :], n)
