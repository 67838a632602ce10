"""Products of one kernel, each in the quickest precision whose error can be afforded.

"Bounding the error" in docs/solver.md derives the bounds.
"""

import math
from functools import cached_property

import numpy as np

from krkgpu.solver.large.engine import KernelProduct, Precision
from krkgpu.solver.method import ROUNDING
from krkgpu.support.arrays import Floats, Ints
from krkgpu.support.sparse import row_blocks, squared_norms
from krkgpu.svm.kernel import RBF, Kernel, centre_of

_FLOAT32_ROUNDING = 2.0**-24
_SUM_ROUNDINGS = 32  # Of each term, by its weight, its polynomial and the sum of its run.
_FLOAT64_SERIES_ERROR = 1.2e-12  # That of the polynomial in core/product.h.
# The bounds are of the first order. While no entry is wrong by more than the first of these shares,
# the second covers all higher orders.
_MOST_ENTRY_ERROR = 0.01
_HIGHER_ORDERS = 1.05
_LEAST_FLOAT32_ENTRY = 2.0**-60  # Smaller ones are raised to about this, or underflow.
_MOST_FLOAT32_LIMIT = 1e12  # Of a coefficient, so that no sum overflows.
# Where float32 would disturb the scores by about this much, it no longer finds the way.
_MOST_FLOAT32_NOISE = 0.05


class Geometry:
    """Dense points, with their distances from the centre that products measure from."""

    def __init__(self, x: Floats, is_centred: bool) -> None:
        self.x = x
        self.centre = centre_of(x) if is_centred else np.zeros(x.shape[1])

    @cached_property
    def squared_radii(self) -> Floats:
        blocks = row_blocks(*self.x.shape)
        return np.concatenate([squared_norms(self.x[part] - self.centre) for part in blocks])


class Products:
    """K[targets, vectors] @ weights, for the rows of one chain."""

    def __init__(self, product: KernelProduct, kernel: Kernel, geometry: Geometry) -> None:
        self._product = product
        self._kernel = kernel
        self._geometry = geometry
        self._is_linear = kernel.name != RBF and kernel.degree == 1
        features = geometry.x.shape[1]
        # The roundings in an entry, against the largest size that it could have.
        if kernel.name == RBF:
            per_radius = (4 * features + 8) * kernel.gamma
            self._roundings = _SUM_ROUNDINGS + per_radius * float(geometry.squared_radii.max())
        else:
            self._roundings = _SUM_ROUNDINGS + kernel.degree * (features + 6)
        self.is_rough = False  # Whether `quickly` and `with_errors` use float32.

    def root_diagonal(self, ids: Ints) -> Floats:
        """Return the root of K_ii. No entry exceeds the product of its two rows' roots."""
        if self._kernel.name == RBF:
            return np.ones(len(ids))
        return np.sqrt(self._kernel.of_pairwise(self._geometry.squared_radii[ids]))

    def size_of_terms(self, vectors: Ints, weights: Floats) -> float:
        """Bound the sum of the sizes of the terms of any target's product."""
        return float((np.abs(weights) * self.root_diagonal(vectors)).sum())

    def allow_float32(self, ids: Ints, limits: Floats) -> None:
        """Decide whether float32 can serve for rows whose coefficients have these limits."""
        roots = self.root_diagonal(ids)
        noise = _FLOAT32_ROUNDING * roots.mean() * math.sqrt(np.square(limits * roots).sum())
        self.is_rough = bool(
            _FLOAT32_ROUNDING * self._roundings <= _MOST_ENTRY_ERROR
            and limits.max() <= _MOST_FLOAT32_LIMIT
            and noise <= _MOST_FLOAT32_NOISE
        )

    def quickly(self, targets: Ints, vectors: Ints, weights: Floats) -> Floats:
        """Return sums that only have to find the way, and that prove nothing."""
        if self.is_rough:
            return self._sums(targets, vectors, weights, Precision.FLOAT32)
        return self._sums(targets, vectors, weights, Precision.CAREFUL)

    def exactly(
        self, targets: Ints, vectors: Ints, weights: Floats, allowed_error: float
    ) -> tuple[Floats, float]:
        """Return sums in float64, and their largest error.

        That keeps to what is allowed, as far as float64 can.
        """
        size = self.size_of_terms(vectors, weights)
        error = _HIGHER_ORDERS * size * (_FLOAT64_SERIES_ERROR + ROUNDING * self._roundings)
        if error <= allowed_error and ROUNDING * self._roundings <= _MOST_ENTRY_ERROR:
            return self._sums(targets, vectors, weights, Precision.FLOAT64), error
        return self._sums(targets, vectors, weights, Precision.CAREFUL), ROUNDING * size

    def with_errors(self, targets: Ints, vectors: Ints, weights: Floats) -> tuple[Floats, Floats]:
        """Return sums in float32, and a bound on the error of each. `is_rough` must be true."""
        floor = _LEAST_FLOAT32_ENTRY * np.abs(weights).sum()
        if self._kernel.name == RBF:
            sums = self._product(self._kernel, targets, vectors, weights, Precision.FLOAT32, True)
            assert sums.errors is not None
            return sums.values, _HIGHER_ORDERS * sums.errors + floor
        rounding = ROUNDING if self._is_linear else _FLOAT32_ROUNDING
        sizes = self.size_of_terms(vectors, weights) * self.root_diagonal(targets)
        errors = _HIGHER_ORDERS * rounding * self._roundings * sizes + floor
        return self._sums(targets, vectors, weights, Precision.FLOAT32), errors

    def _sums(self, targets: Ints, vectors: Ints, weights: Floats, precision: Precision) -> Floats:
        if self._is_linear:
            return self._linear_sums(targets, vectors, weights)
        return self._product(self._kernel, targets, vectors, weights, precision).values

    def _linear_sums(self, targets: Ints, vectors: Ints, weights: Floats) -> Floats:
        """Sum the vectors first, which leaves one dot product for each target.

        BLAS is avoided, since its results can depend on its threads.
        """
        x = self._geometry.x
        summed = np.zeros(x.shape[1])
        for part in row_blocks(len(vectors), x.shape[1]):
            summed += np.einsum("i,ij->j", weights[part], x[vectors[part]])
        blocks = row_blocks(len(targets), x.shape[1])
        dots = np.concatenate([np.einsum("ij,j->i", x[targets[part]], summed) for part in blocks])
        return self._kernel.gamma * dots + self._kernel.coef0 * weights.sum()
