"""Entries of the kernel: squared distances or dot products, and then a function of those.

An entry's bits depend on its two points alone, never on the block that it is computed in.
"""

import math
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from krkgpu.solver.cpu.jit import compiled, inlined
from krkgpu.solver.cpu.lanes import (
    if_less,
    larger,
    less_bits,
    load,
    lowest_bit,
    new_tile,
    power_of_two,
    spread,
    store,
    total,
)
from krkgpu.solver.cpu.state import GROUP, WIDTH, KernelRows, Points
from krkgpu.solver.cpu.vectors import fill, totals, whole_lanes
from krkgpu.solver.method import NEGLIGIBLE_EXPONENT
from krkgpu.support.arrays import Floats, Ints
from krkgpu.svm.kernel import CLOSE

_LOG2_E = 1 / math.log(2)
# ln 2 in two parts. The first has 32 significant bits, so its product with k is exact.
_LN2_HIGH = math.floor(math.log(2) * 2**32) / 2**32
_LN2_LOW = 1.9082149292705877e-10
# Adding this rounds to a whole number k, and leaves k + 1023 in the last bits.
_ROUNDER = 1.5 * 2**52 + 1023


def _economised_series() -> tuple[float, ...]:
    """Return exp(r) for |r| <= ln(2) / 2 as a polynomial of degree 11: Taylor's, with its higher
    powers traded for lower ones by Chebyshev's polynomials."""
    series, reach = np.array([1 / math.factorial(power) for power in range(16)]), math.log(2) / 2
    for degree in range(15, 11, -1):
        chebyshev = Chebyshev.basis(degree, [-reach, reach]).convert(kind=Polynomial).coef
        series = (series - series[-1] / chebyshev[-1] * chebyshev)[:-1]
    return tuple(series.tolist())


_SERIES = _economised_series()


@inlined
def horner_steps(sums: Floats, rests: Floats, a: float, b: float, c: float, d: float) -> None:
    for part in range(0, GROUP, WIDTH):
        r = load(rests, part)
        store(sums, part, (((load(sums, part) * r + a) * r + b) * r + c) * r + d)


@compiled
def exponentials(squares: Floats, gamma: float, out: Floats, count: int) -> None:
    """Write exp(-gamma * squares) within one unit in the last place, or 0 where it is negligible.

    It is 2^k exp(r), with r small. A group's four sets of lanes go in step, so that each fills the
    waits of the others. It runs on to the end of the group.
    """
    for first in range(0, count, GROUP):
        rests, powers, sums = new_tile(), new_tile(), new_tile()
        for part in range(0, GROUP, WIDTH):
            given = -gamma * load(squares, first + part)
            x = larger(given, NEGLIGIBLE_EXPONENT)
            shifted = x * _LOG2_E + _ROUNDER
            k = shifted - _ROUNDER
            store(rests, part, (x - k * _LN2_HIGH) - k * _LN2_LOW)
            store(powers, part, if_less(NEGLIGIBLE_EXPONENT, given, power_of_two(shifted), 0.0))
            store(sums, part, spread(_SERIES[11]))
        horner_steps(sums, rests, _SERIES[10], _SERIES[9], _SERIES[8], _SERIES[7])
        horner_steps(sums, rests, _SERIES[6], _SERIES[5], _SERIES[4], _SERIES[3])
        for part in range(0, GROUP, WIDTH):
            r = load(rests, part)
            series = ((load(sums, part) * r + _SERIES[2]) * r + 1.0) * r + 1.0
            store(out, first + part, series * load(powers, part))


@compiled
def apply_kernel(rows: KernelRows, measures: Floats, out: Floats, count: int) -> None:
    """Turn measures into entries. It may run on to the end of the group."""
    if rows.points.is_rbf:
        exponentials(measures, rows.gamma, out, count)
        return
    for k in range(0, count, WIDTH):
        base, power = rows.gamma * load(measures, k) + rows.coef0, spread(1.0)
        for _ in range(rows.degree):
            power *= base
        store(out, k, power)


@compiled
def diagonal(rows: KernelRows, ids: Ints, count: int, out: Floats) -> None:
    if rows.points.is_rbf:
        fill(out, 1.0, count)
        return
    for k in range(whole_lanes(count)):
        out[k] = rows.points.norms[ids[k]]
    apply_kernel(rows, out, out, count)


@compiled
def gather_features(points: Points, ids: Ints, count: int, by_feature: Floats) -> None:
    for p in range(count):
        own = points.by_row[ids[p] * points.row_length :]
        column = by_feature[(p & -GROUP) * points.features + (p & (GROUP - 1)) :]
        for feature in range(points.features):
            column[GROUP * feature] = own[feature]


@compiled
def squares_by_feature(points: Points, i: int, others: Floats, out: Floats, count: int) -> None:
    """Compute the squared distances from point i to `count` others, laid out as by_feature is.

    It runs on to the end of the last group.
    """
    features, own = points.features, points.by_row[i * points.row_length :]
    for k in range(0, count, GROUP):
        sums, group = new_tile(), others[k * features :]
        for feature in range(features):
            for part in range(0, GROUP, WIDTH):
                difference = load(group, GROUP * feature + part) - own[feature]
                store(sums, part, load(sums, part) + difference * difference)
        for part in range(0, GROUP, WIDTH):
            store(out, k + part, load(sums, part))


@compiled
def square_between(points: Points, i: int, j: int) -> float:
    u, v = points.by_row[i * points.row_length :], points.by_row[j * points.row_length :]
    sums = spread(0.0)
    for k in range(0, points.row_length, WIDTH):
        difference = load(u, k) - load(v, k)
        sums += difference * difference
    return total(sums)


@inlined
def products(points: Points, i: int, others: Ints) -> Any:
    """Return the dot products of point i with WIDTH others."""
    length, sums = points.row_length, new_tile()
    for k in range(0, length, WIDTH):
        own = load(points.by_row, i * length + k)
        for j in range(WIDTH):
            term = own * load(points.by_row, others[j] * length + k)
            store(sums, WIDTH * j, load(sums, WIDTH * j) + term)
    return totals(sums)


@compiled
def sparse_square_between(points: Points, i: int, j: int) -> float:
    a, b, square = points.row_starts[i], points.row_starts[j], 0.0
    while a < points.row_starts[i + 1] or b < points.row_starts[j + 1]:
        in_a = points.row_features[a] if a < points.row_starts[i + 1] else points.features
        in_b = points.row_features[b] if b < points.row_starts[j + 1] else points.features
        u = points.by_row[a] if in_a <= in_b else 0.0
        v = points.by_row[b] if in_b <= in_a else 0.0
        a, b, square = a + (in_a <= in_b), b + (in_b <= in_a), square + (u - v) * (u - v)
    return square


@compiled
def sparse_products(points: Points, i: int, dots: Floats) -> None:
    """Write the products of point i with all, visiting only the points that share a feature."""
    fill(dots, 0.0, points.n)
    for a in range(points.row_starts[i], points.row_starts[i + 1]):
        feature, value = points.row_features[a], points.by_row[a]
        for b in range(points.column_starts[feature], points.column_starts[feature + 1]):
            dots[points.column_points[b]] += value * points.by_column[b]


@compiled
def sparse_measures(rows: KernelRows, i: int, others: Ints, count: int, out: Floats) -> None:
    points = rows.points
    sparse_products(points, i, rows.dots)
    for k in range(whole_lanes(count)):
        terms, dot = points.norms[i] + points.norms[others[k]], rows.dots[others[k]]
        out[k] = terms - 2.0 * dot if points.is_rbf else dot
        if points.is_rbf and out[k] < CLOSE * terms:
            out[k] = sparse_square_between(points, i, others[k])


@compiled
def measures_by_product(
    rows: KernelRows, own: Ints, lines: int, others: Ints, count: int, out: Floats, starts: Ints
) -> None:
    """Write the measures of each point own[line] against the others, from out[starts[line]] on.

    Distances are |u|^2 + |v|^2 - 2 u.v, but for pairs so close that this would cancel many digits.
    """
    points, norms = rows.points, new_tile()
    if points.is_sparse:
        for line in range(lines):
            sparse_measures(rows, own[line], others, count, out[starts[line] :])
        return
    for k in range(0, count if lines else 0, WIDTH):
        for j in range(WIDTH):
            norms[j] = points.norms[others[k + j]]
        for line in range(lines):
            i, target = own[line], out[starts[line] + k :]
            terms, dots = points.norms[i] + load(norms, 0), products(points, i, others[k:])
            store(target, 0, terms - 2.0 * dots if points.is_rbf else dots)
            close = less_bits(load(target, 0), CLOSE * terms) if points.is_rbf else 0
            while close:
                target[lowest_bit(close)] = square_between(points, i, others[k + lowest_bit(close)])
                close &= close - 1
