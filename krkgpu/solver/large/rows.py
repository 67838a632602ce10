"""Some rows of a large fit, with their coefficients and their residuals."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from krkgpu.support.arrays import Floats, Ints, Mask


class Slopes(NamedTuple):
    """The gradient of each row as its coefficient rises, and as it falls.

    It is -inf for a row that cannot rise, and inf for one that cannot fall.
    """

    rising: Floats
    falling: Floats

    @property
    def top(self) -> float:
        return float(self.rising.max())

    @property
    def bottom(self) -> float:
        return float(self.falling.min())

    @property
    def free(self) -> Mask:
        return np.asarray(self.rising == self.falling)

    def intercept(self) -> float:
        """Return b: the mean gradient of the free rows, or else the middle of its range."""
        free = self.free
        if free.any():
            return float(self.rising[free].mean())
        ends = [end for end in (self.top, self.bottom) if np.isfinite(end)]
        return float(np.mean(ends)) if ends else 0.0

    def distances(self) -> Floats:
        """Return how far each row is from wanting to move. It is negative for a violator."""
        intercept = self.intercept()
        return np.minimum(intercept - self.rising, self.falling - intercept)


@dataclass
class Subset:
    """Rows with the whole of their box. Their residual is z - K beta, over all rows of the fit."""

    ids: Ints  # Their points.
    beta: Floats
    residuals: Floats
    lo: Floats
    hi: Floats
    epsilon: float

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, places: Ints) -> "Subset":
        arrays = (self.beta, self.residuals, self.lo, self.hi)
        beta, residuals, lo, hi = (array.take(places) for array in arrays)
        return Subset(self.ids.take(places), beta, residuals, lo, hi, self.epsilon)

    def put(self, places: Ints, part: "Subset") -> None:
        self.beta[places] = part.beta
        self.residuals[places] = part.residuals

    def slopes(self) -> Slopes:
        rising = falling = self.residuals
        if self.epsilon:
            rising = rising - np.where(self.beta >= 0, self.epsilon, -self.epsilon)
            falling = falling - np.where(self.beta > 0, self.epsilon, -self.epsilon)
        return Slopes(
            np.where(self.beta < self.hi, rising, -np.inf),
            np.where(self.beta > self.lo, falling, np.inf),
        )
