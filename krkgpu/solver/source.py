"""Where the entries of the kernel come from."""

from enum import IntEnum
from typing import NamedTuple

from krkgpu.support.arrays import Floats
from krkgpu.support.sparse import Rows
from krkgpu.svm.kernel import RBF, Kernel


class Measure(IntEnum):
    """What the *pairwise value* of two points is. An entry of the kernel is a function of it."""

    SQUARED_DISTANCE = 0
    DOT_PRODUCT = 1

    @classmethod
    def of(cls, kernel: Kernel) -> "Measure":
        return cls.SQUARED_DISTANCE if kernel.name == RBF else cls.DOT_PRODUCT


class KernelSource(NamedTuple):
    """Points, and the measure between them. It serves every kernel that has this measure."""

    points: Rows
    measure: Measure
    # If the dot products are given. The points then have one feature, the root of the diagonal.
    matrix: Floats | None = None
