"""Squared distances from a matrix product, without the cancellation that it usually brings."""

import numpy as np

from krkgpu.arrays import Array, Floats, array_module

# |u|^2 + |v|^2 - 2 u.v loses as many bits as the result is smaller than its terms. Pairs that
# would lose more than ten are computed from their differences.
_CLOSE = 2.0**-10
_BLOCK_ENTRIES = 2**20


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
        terms *= _CLOSE
        close = xp.flatnonzero(squares < terms)
        step = max(1, _BLOCK_ENTRIES // rows.shape[1])
        for start in range(0, len(close), step):
            pairs = close[start : start + step]
            i, j = pairs // len(self._points), pairs % len(self._points)
            squares[i, j] = ((rows[i] - self._points[j]) ** 2).sum(axis=1)
        return squares


def centre_of(points: Floats) -> Floats:
    """Return a point amid the rows that outliers do not pull away."""
    return np.asarray(np.median(points, axis=0))
