"""A strict fake of CuPy. It offers only what CuPy 14.0 has, and refuses what that refuses.

FAKE_GPU names faults to show, with commas between; FAKE_GPU_BYTES is the size of the GPU.
"""

import numpy as np

from cupy import cuda
from cupy._array import host_copies, ndarray, run, unwrap, wrap
from cupy._raw import RawModule
from cupy.cuda import get_default_memory_pool

__all__ = ["RawModule", "cuda", "get_default_memory_pool", "host_copies", "ndarray"]
__version__ = "14.0.1+fake"

int32, int64, uint8, float32, float64 = np.int32, np.int64, np.uint8, np.float32, np.float64


def _on_device(function):
    def call(*arguments, **options):
        assert not {"device", "stable", "descending"} & set(options), "CuPy has no such keyword"
        return wrap(run(function.__name__, function, *arguments, **options))

    return call


for _name in (
    *("arange", "argsort", "clip", "exp", "flatnonzero", "full", "isfinite"),
    *("maximum", "minimum", "ones", "searchsorted", "unique", "where", "zeros"),
):
    globals()[_name] = _on_device(getattr(np, _name))


_scheduling = np.random.default_rng(0)  # Decides which of the GPU's threads come first.


@_on_device
def bincount(x, weights=None, minlength=0):
    """CuPy adds the weights atomically, in whatever order its threads arrive."""
    order = _scheduling.permutation(len(x))
    return np.bincount(x[order], None if weights is None else weights[order], minlength)


@_on_device
def cumsum(values, dtype=None):
    """CuPy sums in tiles, and how it groups the tiles' totals depends on which are ready."""
    cut = _scheduling.integers(len(values) + 1)
    head, tail = values[:cut], values[cut:]
    return np.concatenate([head.cumsum(dtype=dtype), head.sum() + tail.cumsum(dtype=dtype)])


def is_available():
    return not cuda.has_fault("no-driver")


def empty(shape, dtype=np.float64):
    """Fill it with NaN or a huge integer, so that reading before writing shows."""
    cuda.require_driver()
    cuda.require_free_memory(int(np.prod(shape)) * np.dtype(dtype).itemsize)
    junk = np.nan if np.dtype(dtype).kind == "f" else np.iinfo(dtype).max // 2
    return wrap(np.full(shape, junk, dtype))


def asarray(values, dtype=None):
    cuda.require_driver()
    if isinstance(values, ndarray):
        return values if dtype is None else values.astype(dtype)
    return wrap(np.array(values, dtype))  # Keeps Fortran order, as CuPy does.


def concatenate(arrays):
    if not all(isinstance(array, ndarray) for array in arrays):
        raise TypeError("Only cupy arrays can be concatenated")
    return wrap(np.concatenate([unwrap(array) for array in arrays]))
