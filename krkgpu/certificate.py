"""An independent check of a fitted SVM, in plain float64 NumPy. It shares no code with a solver."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from krkgpu.arrays import Floats, Mask

# Our solvers stop below the tolerance by their own gradient; the rest is room for its rounding.
TOLERANCE_MARGIN = 1.1
# The bounds and the zero sum hold to rounding: float64 gives about 1e-13, float32 about 1e-7.
INFEASIBILITY_LIMIT = 1e-9
_BLOCK_ENTRIES = 2**16


@dataclass(frozen=True)
class Certificate:
    violation: float  # The largest violation of the KKT conditions, in units of the score.
    infeasibility: float  # The larger relative error, of the bounds or of the zero sum.

    def meets(self, tol: float) -> bool:
        return (
            self.violation <= TOLERANCE_MARGIN * tol and self.infeasibility <= INFEASIBILITY_LIMIT
        )


def certify(
    x: Floats, y: Mask, gamma: float, limits: Floats, coefficients: NDArray[Any], offsets: Floats
) -> list[Certificate]:
    """Check fits that share a gamma, one for each line of `limits` and `coefficients`.

    A limit is the largest alpha that a row may have, 0 for one that did not train. A coefficient
    is y * alpha, in the type in which the solver held it.
    """
    beta, signs = coefficients.astype(np.float64), np.where(y, 1.0, -1.0)
    gradients = signs - _kernel_times(x, gamma, beta)
    slack = 4 * float(np.finfo(coefficients.dtype).eps)  # A bound of C, rounded to that type.
    return [
        Certificate(_violation(signs, b, limit, g, offset, slack), _infeasibility(signs, b, limit))
        for b, limit, g, offset in zip(beta, limits, gradients, offsets, strict=True)
    ]


def _kernel_times(x: Floats, gamma: float, beta: Floats) -> Floats:
    """Return beta @ K, forming K in blocks and from differences, which cancel nothing."""
    support = np.flatnonzero(np.any(beta != 0, axis=0))
    columns, weights = np.ascontiguousarray(x[support].T), beta[:, support]
    step = max(1, _BLOCK_ENTRIES // max(len(support), 1))
    product = np.empty_like(beta)
    for start in range(0, len(x), step):
        rows = x[start : start + step]
        squares = np.zeros((len(rows), len(support)))
        for own, column in zip(rows.T, columns, strict=True):
            squares += (own[:, None] - column) ** 2
        # The floor keeps out subnormal numbers, which are slow and far too small to matter.
        product[:, start : start + step] = weights @ np.exp(np.maximum(-gamma * squares, -500)).T
    return product


def _violation(
    signs: Floats, beta: Floats, limit: Floats, gradient: Floats, offset: float, slack: float
) -> float:
    alpha = signs * beta
    can_grow, can_shrink = alpha < limit * (1 - slack), alpha > 0
    top = gradient[np.where(signs > 0, can_grow, can_shrink)].max(initial=-np.inf)
    bottom = gradient[np.where(signs > 0, can_shrink, can_grow)].min(initial=np.inf)
    if not np.isfinite(beta).all():
        return np.inf
    # The offset of a solution lies between the two.
    return float(np.max([0.0, top - bottom, top - offset, offset - bottom]))


def _infeasibility(signs: Floats, beta: Floats, limit: Floats) -> float:
    alpha = signs * beta
    outside = np.maximum(-alpha, alpha - limit).max() / limit.max()
    imbalance = abs(beta.sum()) / max(np.abs(beta).sum(), np.finfo(np.float64).tiny)
    return float(np.max([0.0, outside, imbalance]))
