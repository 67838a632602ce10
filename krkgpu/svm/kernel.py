"""A kernel as a value."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from krkgpu.support.arrays import Array, ArrayModule, Floats, array_module

# |u|^2 + |v|^2 - 2 u.v loses as many bits as the result is smaller than its terms. Pairs that
# would lose more than ten are computed from their differences.
CLOSE = 2.0**-10
_BLOCK_ENTRIES = 2**20
_MIN_EXPONENT = -500.0  # Lower ones give subnormal numbers, which are slow and cannot matter.
RBF, LINEAR, POLY = "rbf", "linear", "poly"


class Kernel(NamedTuple):
    """exp(-gamma |u - v|^2), or (gamma u.v + coef0)^degree, of which u.v is a case."""

    gamma: float
    name: str = RBF
    degree: int = 1
    coef0: float = 0.0

    @classmethod
    def of(cls, name: str, gamma: float, degree: int, coef0: float) -> Self:
        """Leave out what the kernel does not use, so that equal kernels compare equal."""
        if name == POLY:
            return cls(float(gamma), name, int(degree), float(coef0))
        return cls(float(gamma) if name == RBF else 1.0, name)

    @property
    def is_positive_semidefinite(self) -> bool:
        """Only then is the problem convex, so that the certificate proves something."""
        return self.coef0 >= 0

    @property
    def parameters(self) -> dict[str, Any]:
        """The arguments of an SVC, leaving out those at their defaults."""
        if self.name == POLY:
            return {"kernel": POLY, "gamma": self.gamma, "degree": self.degree, "coef0": self.coef0}
        return {"gamma": self.gamma} if self.name == RBF else {"kernel": LINEAR}

    def diagonal(self, x: Floats) -> Floats:
        if self.name == RBF:
            return np.ones(len(x))
        return self.of_products(np.einsum("ij,ij->i", x, x))

    def of_products(self, products: Array) -> Array:
        return (self.gamma * products + self.coef0) ** self.degree

    def entries_with(self, points: Floats, xp: ArrayModule = np) -> Callable[[Array], Array]:
        """Return a function that gives the matrix of some rows by these points."""
        there = xp.asarray(points)
        if self.name != RBF:
            return lambda rows: self.of_products(rows @ there.T)
        distances = DistancesTo(there, xp.asarray(centre_of(points)))
        return lambda rows: xp.exp(xp.maximum(-self.gamma * distances(rows), _MIN_EXPONENT))


class DistancesTo:
    """Squared distances to fixed points, NumPy or CuPy, to 12 digits or so of each distance."""

    def __init__(self, points: Array, centre: Array) -> None:
        self._points, self._centre = points, centre
        centred = points - centre
        self._minus_twice, self._norms = -2 * centred.T, (centred * centred).sum(axis=1)

    def __call__(self, rows: Array) -> Array:
        xp = array_module(rows)
        centred = rows - self._centre
        terms = (centred * centred).sum(axis=1)[:, None] + self._norms
        squares = centred @ self._minus_twice
        squares += terms
        terms *= CLOSE
        close = xp.flatnonzero(squares < terms)
        step = max(1, _BLOCK_ENTRIES // rows.shape[1])
        for start in range(0, len(close), step):
            pairs = close[start : start + step]
            i, j = pairs // len(self._points), pairs % len(self._points)
            squares[i, j] = ((rows[i] - self._points[j]) ** 2).sum(axis=1)
        return squares


def centre_of(points: Floats) -> Floats:
    """Return a point amid the rows that outliers do not pull away."""
    sample = np.sort(points[:: 1 + len(points) // 64], axis=0)
    return np.asarray(sample[len(sample) // 2])


def gamma_by_rule(rule: str, x: Floats) -> float:
    """Return what scikit-learn means by "scale" or "auto"."""
    if rule == "auto":
        return float(1 / x.shape[1])
    return float(1 / (x.shape[1] * variance)) if (variance := x.var()) else 1.0
