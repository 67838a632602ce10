"""A fitted RBF-SVM as plain arrays."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from krkgpu.arrays import Array, ArrayModule, Floats
from krkgpu.data.frames import dense
from krkgpu.distances import DistancesTo, centre_of

# Kernel entries formed at once: few enough for a processor's cache, or enough to fill a GPU.
_HOST_BLOCK, _DEVICE_BLOCK = 2**15, 2**24
_MIN_BLOCK_ROWS = 16
_MIN_EXPONENT = -500.0  # Lower ones give subnormal numbers, which are slow and cannot matter.


@dataclass(frozen=True)
class Expansion:
    """score(x) = sum over i of coefficients[i] exp(-gamma |x - vectors[i]|^2), plus offset."""

    vectors: Floats
    coefficients: Floats
    offset: float
    gamma: float

    @classmethod
    def of_rows(cls, x: Floats, coefficients: Floats, offset: float, gamma: float) -> Self:
        """Keep the rows whose coefficient is not zero."""
        support = coefficients != 0
        return cls(x[support], coefficients[support].astype(np.float64), offset, gamma)

    def scores(self, x: Floats, xp: ArrayModule = np) -> Array:
        """Score rows, dense or sparse, in blocks, so that memory does not grow with them."""
        scores = xp.full(x.shape[0], self.offset)
        if len(self.vectors) == 0:
            return scores
        distances = DistancesTo(xp.asarray(self.vectors), xp.asarray(centre_of(self.vectors)))
        coefficients = xp.asarray(self.coefficients)
        block = _HOST_BLOCK if xp is np else _DEVICE_BLOCK
        step = max(_MIN_BLOCK_ROWS, block // max(self.vectors.shape))
        for start in range(0, x.shape[0], step):
            exponents = -self.gamma * distances(xp.asarray(dense(x[start : start + step])))
            scores[start : start + step] += (
                xp.exp(xp.maximum(exponents, _MIN_EXPONENT)) @ coefficients
            )
        return scores
