"""Loops over the first `count` entries of vectors. They run on to the end of the last lanes."""

import numpy as np

from krkgpu.arrays import Floats
from krkgpu.solver.cpu.jit import reduction, small
from krkgpu.solver.cpu.lanes import WIDTH, load, padded, spread, store, total

# Stands for infinity, which cannot be tagged.
FAR = 1e300
# The bits of a tag: enough for a place in the working set, and for a row of the problem.
MEMBER_TAG, ROW_TAG = 2**12 - 1, 2**24 - 1

whole_lanes = small(padded)


@small
def place_of(value: float, mask: int) -> int:
    """Return the place that `tagged` wrote into a value."""
    return ~np.float64(value).view(np.int64) & mask  # type: ignore[return-value]


@small
def weighted_dot(u: Floats, v: Floats, weights: Floats, count: int) -> float:
    sums = spread(0.0)
    for k in range(0, count, WIDTH):
        sums += load(u, k) * load(weights, k) * load(v, k)
    return total(sums)


@small
def sum_of(u: Floats, count: int) -> float:
    sums = spread(0.0)
    for k in range(0, count, WIDTH):
        sums += load(u, k)
    return total(sums)


@reduction
def magnitude(u: Floats) -> float:
    """Return the sum of the absolute values."""
    sums = 0.0
    for k in range(len(u)):
        sums += abs(u[k])
    return sums


@small
def copy(target: Floats, source: Floats, count: int) -> None:
    for k in range(0, count, WIDTH):
        store(target, k, load(source, k))


@small
def fill(target: Floats, value: float, count: int) -> None:
    for k in range(0, count, WIDTH):
        store(target, k, spread(value))


@small
def subtract_multiple(target: Floats, factor: float, source: Floats, count: int) -> None:
    for k in range(0, count, WIDTH):
        store(target, k, load(target, k) - factor * load(source, k))


@small
def subtract_four(
    target: Floats,
    factors: tuple[float, float, float, float],
    sources: tuple[Floats, Floats, Floats, Floats],
    start: int,
    end: int,
) -> None:
    """Subtract multiples of four vectors in one pass over the target."""
    (a, b, c, d), (u, v, w, x) = factors, sources
    for k in range(start, end, WIDTH):
        change = (a * load(u, k) + b * load(v, k)) + (c * load(w, k) + d * load(x, k))
        store(target, k, load(target, k) - change)
