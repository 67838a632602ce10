"""A kernel as a value, and its entries in NumPy or CuPy.

An entry is a function of two points' *pairwise value*: their squared distance for the RBF kernel,
and their dot product for the others.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from krkgpu.support.arrays import Array, ArrayModule, Floats, array_module
from krkgpu.support.sparse import Narrowing, Rows, dense, is_sparse, row_blocks, squared_norms

# |u|^2 + |v|^2 - 2 u.v loses as many bits as the result is smaller than its terms. Pairs that
# would lose more than ten are computed from their differences.
CLOSE = 2.0**-10
_BLOCK_ENTRIES = 2**20
_MIN_EXPONENT = -500.0  # Lower ones give subnormal numbers, which are slow and cannot matter.
RBF, LINEAR, POLY = "rbf", "linear", "poly"
# With this, a point is only its number, and a row to score is its entries with all the points.
PRECOMPUTED = "precomputed"
NOT_CONVEX = (
    "the batch backends refuse a negative --coef0, with which no certificate could prove a fit "
    "right; use the backend sklearn"
)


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
        if name == RBF:
            return cls(float(gamma), name)
        return cls(1.0, name)

    @property
    def is_positive_semidefinite(self) -> bool:
        """Whether the problem is convex, without which the certificate proves nothing."""
        return self.coef0 >= 0

    @property
    def parameters(self) -> dict[str, Any]:
        """The arguments of an SVC, leaving out those at their defaults."""
        if self.name == POLY:
            return {"kernel": POLY, "gamma": self.gamma, "degree": self.degree, "coef0": self.coef0}
        return {"gamma": self.gamma} if self.name == RBF else {"kernel": LINEAR}

    def diagonal(self, x: Rows) -> Floats:
        """Return the kernel of each row with itself."""
        return np.ones(x.shape[0]) if self.name == RBF else self.of_pairwise(squared_norms(x))

    def of_pairwise(self, pairwise: Array) -> Array:
        """Return the entries for these squared distances, or else these products."""
        if self.name != RBF:
            return (self.gamma * pairwise + self.coef0) ** self.degree
        xp = array_module(pairwise)
        return xp.exp(xp.maximum(-self.gamma * pairwise, _MIN_EXPONENT))

    def entries_with(self, points: Rows, xp: ArrayModule = np) -> Callable[[Rows], Array]:
        """Return a function that gives the matrix of some rows by these points.

        The pairwise values of sparse points are computed on the host.
        """
        if self.name == PRECOMPUTED:
            columns = points[:, 0].astype(np.int64)
            return lambda rows: rows.take(columns, axis=1)
        if is_sparse(points):
            pairwise = SparsePairwise(points, self.name == RBF)
            return lambda rows: self.of_pairwise(xp.asarray(pairwise(rows)))
        on_device = xp.asarray(points)
        if self.name != RBF:
            return lambda rows: self.of_pairwise(xp.asarray(dense(rows)) @ on_device.T)
        distances = DistancesTo(on_device, xp.asarray(centre_of(points)))
        return lambda rows: self.of_pairwise(distances(xp.asarray(dense(rows))))


class SparsePairwise:
    """Squared distances to fixed sparse points, or else products with them."""

    def __init__(self, points: Rows, is_rbf: bool) -> None:
        self._narrowing = Narrowing(points)
        self._is_rbf = is_rbf
        self._points = self._narrowing.apply(points)
        self._by_feature = self._points.T.tocsr()
        self._norms = squared_norms(points)

    def __call__(self, rows: Rows) -> Floats:
        rows = self._narrowing.apply(rows)
        products: Floats = (rows @ self._by_feature).toarray()
        if not self._is_rbf:
            return products
        terms = squared_norms(rows)[:, None] + self._norms
        squares = terms - 2 * products
        i, j = np.nonzero(squares < CLOSE * terms)
        for part in row_blocks(len(i), rows.nnz // max(rows.shape[0], 1)):
            squares[i[part], j[part]] = squared_norms(rows[i[part]] - self._points[j[part]])
        return squares


class DistancesTo:
    """Squared distances to fixed points, NumPy or CuPy, to 12 digits or so of each distance."""

    def __init__(self, points: Array, centre: Array) -> None:
        self._points = points
        self._centre = centre
        centred = points - centre
        self._minus_twice = -2 * centred.T
        self._norms = (centred * centred).sum(axis=1)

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
    if len(points) == 0:
        return np.zeros(points.shape[1])
    sample = np.sort(points[:: 1 + len(points) // 64], axis=0)
    return np.asarray(sample[len(sample) // 2])


def gamma_by_rule(rule: str, x: Rows) -> float:
    """Return what scikit-learn means by "scale" or "auto"."""
    if rule == "auto":
        return float(1 / x.shape[1])
    variance = _sparse_variance(x) if is_sparse(x) else x.var()
    return float(1 / (x.shape[1] * variance)) if variance else 1.0


def _sparse_variance(x: Rows) -> Any:
    """Return the variance of all the entries, counting the zeros."""
    size = x.shape[0] * x.shape[1]
    return x.data @ x.data / size - (x.data.sum() / size) ** 2
