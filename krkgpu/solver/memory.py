"""Dividing a memory budget between distances, scratch space and kernel rows."""

import math
from dataclasses import dataclass

from krkgpu.errors import InputError
from krkgpu.solver.method import MANY_FEATURES, MAX_WORKING_SET, MIN_VIOLATORS, WORKING_SET

# The shares of the budget that one chain's kernel block and factor, and all distances, may take.
_SCRATCH_SHARE = 1 / 8
_DISTANCES_SHARE = 1 / 3
# Vectors with one entry for each row that a chain needs, its results included.
_VECTORS = 48
# With fewer cached rows than a working set has members, none would last from round to round.
_MIN_SLOTS = WORKING_SET
_LANES = 8


@dataclass(frozen=True)
class MemoryPlan:
    """The thread count must play no part in what shapes the arithmetic: the last two."""

    threads: int
    slots: int  # Whole kernel rows that each thread can keep.
    capacity: int  # Rows in the largest working set.
    keeps_distances: bool


def working_set_capacity(n: int, budget: int) -> int:
    affordable = math.isqrt(int(budget * _SCRATCH_SHARE) // 16)
    largest = min(MAX_WORKING_SET, n + MIN_VIOLATORS + _LANES, affordable)
    return max(WORKING_SET, largest // _LANES * _LANES)


def chain_bytes(n: int, capacity: int) -> int:
    return 8 * (2 * capacity * (capacity + 32) + _VECTORS * n)


def least_memory(n: int) -> int:
    """Return a budget, in bytes, from which on one chain can solve a problem of n rows."""
    needed = chain_bytes(n, WORKING_SET) + 8 * n * min(n, _MIN_SLOTS)
    return math.ceil(needed / (1 - 1.2 * _SCRATCH_SHARE))


def require_memory(n: int, budget: int) -> None:
    if budget < least_memory(n):
        raise InputError(
            f"--memory of {budget / 1e6:.3g} MB is too little for {n:,} training rows; "
            f"the least that works is {math.ceil(least_memory(n) / 1e6)}MB"
        )


def plan_memory(n: int, features: int, threads: int, budget: int) -> MemoryPlan:
    require_memory(n, budget)
    capacity, matrix = working_set_capacity(n, budget), 8 * n * n
    scratch = chain_bytes(n, capacity)
    least = scratch + 8 * n * min(n, _MIN_SLOTS)
    keeps = features >= MANY_FEATURES and matrix <= min(_DISTANCES_SHARE * budget, budget - least)
    budget -= matrix * keeps
    threads = min(threads, budget // least)
    return MemoryPlan(threads, min(n, (budget // threads - scratch) // (8 * n)), capacity, keeps)
