"""Entries of the RBF kernel: squared distances, and their exponentials."""

import math

from krkgpu.arrays import Floats
from krkgpu.solver.cpu.jit import kernel, reduction, small
from krkgpu.solver.cpu.lanes import WIDTH, Lanes, larger, load, power_of_two, spread, store
from krkgpu.solver.cpu.vectors import whole_lanes
from krkgpu.solver.method import MIN_EXPONENT

_LOG2_E = 1 / math.log(2)
# ln 2 in two parts. The first has 32 significant bits, so its product with k is exact.
_LN2_HIGH = math.floor(math.log(2) * 2**32) / 2**32
_LN2_LOW = 1.9082149292705877e-10
# Adding this rounds to a whole number k, and leaves k + 1023 in the last bits.
_ROUNDER = 1.5 * 2**52 + 1023
_TAYLOR = tuple(1 / math.factorial(power) for power in range(14))


@small
def exp_of_negative(x: Lanes) -> Lanes:
    """Return exp(x) for x <= 0, within one unit in the last place: 2^k exp(r), with r small."""
    x = larger(x, MIN_EXPONENT)
    shifted = x * _LOG2_E + _ROUNDER
    k = shifted - _ROUNDER
    r = (x - k * _LN2_HIGH) - k * _LN2_LOW
    s, t = r * r, _TAYLOR
    even = t[2] + s * (t[4] + s * (t[6] + s * (t[8] + s * (t[10] + s * t[12]))))
    odd = t[3] + s * (t[5] + s * (t[7] + s * (t[9] + s * (t[11] + s * t[13]))))
    return (1.0 + (r + s * (even + r * odd))) * power_of_two(shifted)


@kernel
def exponentials(squares: Floats, gamma: float, out: Floats, count: int) -> None:
    """Two sets of lanes go together, so that one fills the waits of the other."""
    pairs = whole_lanes(count) // (2 * WIDTH) * (2 * WIDTH)
    for k in range(0, pairs, 2 * WIDTH):
        first, second = -gamma * load(squares, k), -gamma * load(squares, k + WIDTH)
        first, second = exp_of_negative(first), exp_of_negative(second)
        store(out, k, first)
        store(out, k + WIDTH, second)
    if pairs < count:
        store(out, pairs, exp_of_negative(-gamma * load(squares, pairs)))


@kernel
def squares_by_feature(columns: Floats, own: int, out: Floats, count: int) -> None:
    """Compute the squared distances from point `own` to the first `count`."""
    for k in range(0, count, WIDTH):
        sums = spread(0.0)
        for feature in range(len(columns)):
            difference = load(columns[feature], k) - columns[feature, own]
            sums += difference * difference
        store(out, k, sums)


@reduction
def square_between(u: Floats, v: Floats) -> float:
    sums = 0.0
    for k in range(len(u)):
        sums += (u[k] - v[k]) * (u[k] - v[k])
    return sums
