"""What a memory budget allows."""

import math

from krkgpu.solver.method import VERY_MANY_FEATURES, WORKING_SET
from krkgpu.support.errors import InputError
from krkgpu.support.sparse import Rows, is_sparse

# A chain of more rows is large. A search makes more use of a stored kernel row than one fit does.
LARGE_ALONE = 6000
LARGE_ALONE_IF_VERY_WIDE = 16_000
LARGE_IN_A_SEARCH = 24_000
# The kernel cache of a lone fit or a large search, unless the user sets it. scikit-learn has this.
DEFAULT_CACHE_BYTES = 200 * 2**20
_COSTLY_CACHE_BYTES = 800 * 10**6  # The same for sparse or very wide rows.

# What one chain needs beside a large factor: bytes for each row, and regardless of the rows.
_BYTES_PER_ROW = 1352
_FIXED_BYTES = 750_000
_BYTES_PER_SLOT = 1040  # Beside the factor itself.


def face_rows(memory: float) -> int:
    """Return how many rows a face can have in so many bytes.

    The factor of f rows is half a square of 8-byte numbers. So this is the positive root of
    4 f^2 + _BYTES_PER_SLOT f = memory.
    """
    shift = _BYTES_PER_SLOT / 8
    return max(WORKING_SET, int(math.sqrt(shift * shift + max(memory, 0) / 4) - shift))


def face_limit(n: int, budget: int) -> int:
    """Return the most rows that a face may have and still be factored whole.

    This limit changes the arithmetic, so it must come from the whole budget and never from one
    thread's share.
    """
    return min(max(n, WORKING_SET), face_rows(budget - least_memory(n)))


def is_very_wide(x: Rows) -> bool:
    return bool(x.shape[1] >= VERY_MANY_FEATURES)


def default_cache_bytes(x: Rows) -> int:
    """Entries that cost far more than reading them get a larger cache."""
    return _COSTLY_CACHE_BYTES if is_sparse(x) or is_very_wide(x) else DEFAULT_CACHE_BYTES


def rows_held(x: Rows) -> int:
    """Return the rows of the longest chain that may keep kernel rows. Longer ones are large."""
    return int(x.shape[0] if is_sparse(x) else min(x.shape[0], LARGE_IN_A_SEARCH))


def least_memory(n: int) -> int:
    """Return the smallest budget, in bytes, in which one chain can solve a problem of n rows."""
    return _FIXED_BYTES + _BYTES_PER_ROW * n


def require_memory(n: int, budget: int, budget_name: str, data_bytes: int = 0) -> None:
    """Refuse a budget that is too small for n rows. The caller says what the user knows it as."""
    least = least_memory(n) + data_bytes
    if budget < least:
        raise InputError(
            f"{budget_name} of {budget / 1e6:.3g} MB is too little for {n:,} training rows; "
            f"the least that works is {math.ceil(least / 1e6)}MB"
        )
