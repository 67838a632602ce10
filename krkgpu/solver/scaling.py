"""Scaling a kernel so that no entry is above 1, as the solvers require.

The kernel is divided by a power of two, and C is multiplied by it. The coefficients grow by that
factor too, and the scores stay as they are.
"""

import math
from typing import NamedTuple

from krkgpu.support.errors import InputError
from krkgpu.support.limits import MAX_EXPONENT
from krkgpu.support.sparse import Rows
from krkgpu.svm.kernel import NOT_CONVEX, RBF, Kernel


class ScaledKernel(NamedTuple):
    kernel: Kernel
    scale: float  # What the entries have been divided by.


def scaled_kernel(kernel: Kernel, x: Rows) -> ScaledKernel:
    if kernel.name == RBF:
        return ScaledKernel(kernel, 1.0)
    if not kernel.is_positive_semidefinite:
        raise InputError(NOT_CONVEX)
    largest_base = kernel._replace(degree=1).diagonal(x).max()
    exponent = math.frexp(largest_base)[1]
    if abs(exponent) * kernel.degree > 5 * MAX_EXPONENT:
        raise InputError("the kernel's values overflow; scale the rows, or use a smaller gamma")
    base = 2.0**exponent
    scaled = kernel._replace(gamma=kernel.gamma / base, coef0=kernel.coef0 / base)
    return ScaledKernel(scaled, base**kernel.degree)
