"""Rows of the RBF kernel matrix: computed when first needed, and kept while there is room."""

import math

import numpy as np

from krkgpu.arrays import Floats, Ints
from krkgpu.solver.cpu.jit import kernel
from krkgpu.solver.cpu.state import ROWS_AT_ONCE, KernelRows
from krkgpu.solver.cpu.vectors import subtract_multiple
from krkgpu.solver.method import MIN_EXPONENT

_LOG2_E = 1 / math.log(2)
# ln 2 in two parts. The first has 32 significant bits, so its product with k is exact.
_LN2_HIGH = math.floor(math.log(2) * 2**32) / 2**32
_LN2_LOW = 1.9082149292705877e-10
# Adding this rounds to a whole number, which then stands in the low bits.
_ROUNDER = 1.5 * 2**52
_TAYLOR = tuple(1 / math.factorial(power) for power in range(13, -1, -1))


@kernel
def exp_of_negative(x: float) -> float:
    """Return exp(x) for x <= 0, within one unit in the last place, in a form that vectorises."""
    x = x if x > MIN_EXPONENT else MIN_EXPONENT
    shifted = x * _LOG2_E + _ROUNDER
    k = shifted - _ROUNDER
    r = (x - k * _LN2_HIGH) - k * _LN2_LOW
    series = 0.0
    for coefficient in _TAYLOR:
        series = series * r + coefficient
    two_to_the_k = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
    return series * two_to_the_k


@kernel
def compute_row(rows: KernelRows, i: int, out: Floats) -> None:
    for k in range(len(out)):
        out[k] = 0.0
    for feature in range(len(rows.columns)):
        column = rows.columns[feature]
        own = column[i]
        for k in range(len(out)):
            out[k] += (column[k] - own) * (column[k] - own)
    gamma = rows.gamma[0]
    for k in range(len(out)):
        out[k] = exp_of_negative(-gamma * out[k])


@kernel
def claim_slot(rows: KernelRows) -> int:
    """Empty and return the slot that was filled longest ago, passing over those still in use."""
    while True:
        slot = rows.next_slot[0]
        rows.next_slot[0] = (slot + 1) % len(rows.store)
        in_use = False
        for used in rows.last_used:
            in_use |= used == slot
        if not in_use:
            if rows.row_in[slot] >= 0:
                rows.slot_of[rows.row_in[slot]] = -1
            return slot


@kernel
def fetch_row(rows: KernelRows, i: int) -> int:
    """Return the slot that holds row i. It stays valid until ROWS_AT_ONCE more are fetched."""
    slot = rows.slot_of[i]
    if slot < 0:
        slot = claim_slot(rows)
        rows.slot_of[i], rows.row_in[slot] = slot, i
        compute_row(rows, i, rows.store[slot])
    for age in range(ROWS_AT_ONCE - 1, 0, -1):
        rows.last_used[age] = rows.last_used[age - 1]
    rows.last_used[0] = slot
    return slot


@kernel
def update_gradient(rows: KernelRows, g: Floats, changed: Ints, change: Floats) -> None:
    """Subtract change[k] times kernel row changed[k] from g, four rows in each pass over g."""
    whole = len(changed) - len(changed) % ROWS_AT_ONCE
    for first in range(0, whole, ROWS_AT_ONCE):
        row0, change0 = rows.store[fetch_row(rows, changed[first])], change[first]
        row1, change1 = rows.store[fetch_row(rows, changed[first + 1])], change[first + 1]
        row2, change2 = rows.store[fetch_row(rows, changed[first + 2])], change[first + 2]
        row3, change3 = rows.store[fetch_row(rows, changed[first + 3])], change[first + 3]
        for k in range(len(g)):
            g[k] -= change0 * row0[k] + change1 * row1[k] + change2 * row2[k] + change3 * row3[k]
    for last in range(whole, len(changed)):
        subtract_multiple(g, change[last], rows.store[fetch_row(rows, changed[last])])
