"""Dividing a memory budget between threads, scratch space and kernel rows."""

import math
from dataclasses import dataclass

from krkgpu.errors import InputError
from krkgpu.solver.method import MAX_WORKING_SET, MIN_VIOLATORS, WORKING_SET

# The share of the budget that one chain's kernel block and factor may take.
_SCRATCH_SHARE = 1 / 8
# Vectors with one entry for each row that a chain needs, its results included.
_VECTORS = 32
# Fewer cached rows than a working set has members would be computed twice in every round.
_MIN_SLOTS = WORKING_SET


@dataclass(frozen=True)
class MemoryPlan:
    threads: int
    capacity: int  # Rows in the largest working set.
    slots: int  # Kernel rows that each thread keeps.


def working_set_capacity(n: int, budget: int) -> int:
    """Return the size of the largest working set. The thread count must play no part in it."""
    affordable = math.isqrt(int(budget * _SCRATCH_SHARE) // 16)
    return max(WORKING_SET, min(MAX_WORKING_SET, n + MIN_VIOLATORS, affordable))


def chain_bytes(n: int, capacity: int) -> int:
    return 8 * (2 * capacity * (capacity + 16) + _VECTORS * n)


def least_memory(n: int) -> int:
    """Return a budget, in bytes, from which on one thread can solve a problem of n rows."""
    needed = chain_bytes(n, WORKING_SET) + 8 * n * min(n, _MIN_SLOTS)
    return math.ceil(needed / (1 - 1.1 * _SCRATCH_SHARE))


def require_memory(n: int, budget: int) -> None:
    if budget < least_memory(n):
        raise InputError(
            f"{budget / 1e6:.3g} MB of memory is too little for {n:,} training rows; "
            f"the least that works is {math.ceil(least_memory(n) / 1e6)}MB"
        )


def plan_memory(n: int, threads: int, budget: int) -> MemoryPlan:
    require_memory(n, budget)
    capacity = working_set_capacity(n, budget)
    scratch = chain_bytes(n, capacity)
    threads = min(threads, budget // (scratch + 8 * n * min(n, _MIN_SLOTS)))
    return MemoryPlan(threads, capacity, slots=min(n, (budget // threads - scratch) // (8 * n)))
