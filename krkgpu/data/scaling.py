"""Scaling the columns by what the training rows show."""

from dataclasses import dataclass

import numpy as np

from krkgpu.arrays import Floats

SCALINGS = ("zscore", "minmax", "none")


@dataclass(frozen=True)
class Scaling:
    centre: Floats
    spread: Floats

    def apply(self, x: Floats) -> Floats:
        return (x - self.centre) / self.spread


def fit_scaling(x: Floats, method: str) -> Scaling:
    """Return z-scores (divisor n - 1), a map onto [-1, 1], or no change."""
    if method == "none":
        return Scaling(np.zeros(x.shape[1]), np.ones(x.shape[1]))
    low, high = x.min(axis=0), x.max(axis=0)
    if method == "minmax":
        centre, spread = (low + high) / 2, (high - low) / 2
    else:
        centre, spread = x.mean(axis=0), x.std(axis=0, ddof=1)
    # Rounding can give a constant column a tiny deviation, so the extremes decide.
    constant = (low == high) | (spread == 0)
    return Scaling(np.where(constant, low, centre), np.where(constant, 1.0, spread))
