"""From a score to a probability, by Platt's sigmoid.

It is fitted as Lin, Lin and Weng describe (Machine Learning 68, 2007).
"""

import math
from typing import NamedTuple

import numpy as np

from krkgpu.support.arrays import Floats, Mask

# These are LIBSVM's, so that both stop at the same point.
_MOST_STEPS = 100
_LEAST_STEP = 1e-10
_RIDGE = 1e-12
_FLAT_GRADIENT = 1e-5
_SUFFICIENT_DECREASE = 1e-4


class Sigmoid(NamedTuple):
    slope: float
    intercept: float


def logistic(z: Floats) -> Floats:
    return np.asarray(np.exp(-np.logaddexp(0.0, -z)))


def fit_sigmoid(scores: Floats, is_positive: Mask, weights: Floats | None = None) -> Sigmoid:
    """Fit logistic(slope * score + intercept) by Newton's method, with a line search.

    The targets stop short of 0 and 1, as if each class had one more row of either kind.
    """
    weight = np.ones(len(scores)) if weights is None else weights
    positives, negatives = weight[is_positive].sum(), weight[~is_positive].sum()
    targets = np.where(is_positive, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    inputs = np.stack([scores, np.ones(len(scores))])

    def loss_at(point: Floats) -> float:
        z = point[0] * scores + point[1]
        return float((weight * (np.logaddexp(0.0, z) - targets * z)).sum())

    point = np.array([0.0, math.log((positives + 1) / (negatives + 1))])
    loss = loss_at(point)
    for _ in range(_MOST_STEPS):
        probabilities = logistic(point[0] * scores + point[1])
        gradient = inputs @ (weight * (probabilities - targets))
        if np.abs(gradient).max() < _FLAT_GRADIENT:
            break
        curvature = weight * probabilities * (1 - probabilities)
        hessian = (inputs * curvature) @ inputs.T + _RIDGE * np.eye(2)
        direction = -np.linalg.lstsq(hessian, gradient, rcond=0)[0]
        step = 1.0
        while step >= _LEAST_STEP:
            trial = loss_at(point + step * direction)
            if trial < loss + _SUFFICIENT_DECREASE * step * (gradient @ direction):
                break
            step /= 2
        else:
            break
        point, loss = point + step * direction, trial
    slope, intercept = point.tolist()
    return Sigmoid(slope, intercept)
