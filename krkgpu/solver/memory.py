"""What a memory budget allows."""

import math

from krkgpu.solver.method import WORKING_SET
from krkgpu.support.errors import InputError

# What one chain needs beside a large factor: bytes for each row, and regardless of the rows.
_BYTES_PER_ROW, _FIXED_BYTES = 1352, 750_000
_BYTES_PER_LINE = 1040  # Beside the factor itself.


def face_rows(memory: float) -> int:
    """Return how many rows a face can have in so many bytes; its factor takes half a square."""
    half = _BYTES_PER_LINE / 8
    return max(WORKING_SET, int(math.sqrt(half * half + max(memory, 0) / 4) - half))


def face_limit(n: int, budget: int) -> int:
    """Return the largest face that is factored. It shapes the arithmetic, so it comes from the
    whole budget and never from a thread's share."""
    return min(max(n, WORKING_SET), face_rows(budget - least_memory(n)))


def least_memory(n: int) -> int:
    """Return a budget, in bytes, from which on one chain can solve a problem of n rows."""
    return _FIXED_BYTES + _BYTES_PER_ROW * n


def require_memory(n: int, budget: int, data_bytes: int = 0) -> None:
    if budget < (least := least_memory(n) + data_bytes):
        raise InputError(
            f"--memory of {budget / 1e6:.3g} MB is too little for {n:,} training rows; "
            f"the least that works is {math.ceil(least / 1e6)}MB"
        )
