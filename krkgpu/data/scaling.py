"""Scaling the columns by what the training rows show."""

from dataclasses import dataclass

import numpy as np

from krkgpu.arrays import Floats

SCALINGS = ("zscore", "minmax", "none")


@dataclass(frozen=True)
class Scaling:
    # The least value goes first, which is exact for whole numbers. So a column counted from 0
    # gives the same result, to the last bit, as one counted from 1.
    origin: Floats
    centre: Floats
    spread: Floats

    def apply(self, x: Floats) -> Floats:
        scaled = x - self.origin
        scaled -= self.centre
        scaled /= self.spread
        return scaled


def fit_scaling(x: Floats, method: str) -> Scaling:
    """Return z-scores (divisor n - 1), a map onto [-1, 1], or no change."""
    if method == "none":
        return Scaling(np.zeros(x.shape[1]), np.zeros(x.shape[1]), np.ones(x.shape[1]))
    origin = x.min(axis=0)
    shifted = np.ascontiguousarray(x - origin)  # A constant column is now exactly zero.
    if method == "minmax":
        centre = spread = shifted.max(axis=0) / 2
    else:
        centre, spread = shifted.mean(axis=0), shifted.std(axis=0, ddof=1)
    return Scaling(origin, centre, np.where(spread == 0, 1.0, spread))
