"""Integer keys that sort like floats.

The compiler vectorises the maximum of integers, but not a search for the position of the largest
float. So a value and its position are packed into one integer, the position in the low bits.
"""

import numpy as np

from krkgpu.solver.cpu.jit import kernel

POSITION_MASK = (1 << 24) - 1
NO_KEY = -(1 << 63)
_MAGNITUDE_MASK = (1 << 63) - 1


@kernel
def key_of(value: float, position: int) -> int:
    """Return a key that grows with the value. Of values equal to 8 digits the first one wins."""
    bits = np.float64(value).view(np.int64)
    ordered = bits ^ ((bits >> 63) & _MAGNITUDE_MASK)
    return (ordered | POSITION_MASK) - position  # type: ignore[return-value]


@kernel
def position_of(key: int) -> int:
    return POSITION_MASK - (key & POSITION_MASK)
