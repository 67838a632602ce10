"""Names for the kinds of array that the package passes around."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
# A NumPy or a CuPy array, and the module that it belongs to.
Array: TypeAlias = Any
ArrayModule: TypeAlias = Any


def array_module(array: Array) -> ArrayModule:
    """Return CuPy for an array on a GPU, and NumPy for any other."""
    cupy = sys.modules.get("cupy")
    return cupy if cupy is not None and isinstance(array, cupy.ndarray) else np


def to_host(array: Array) -> NDArray[Any]:
    """Return the array in host memory."""
    return array if isinstance(array, np.ndarray) else array.get()
