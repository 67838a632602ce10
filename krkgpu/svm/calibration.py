"""A saved classifier's probabilities, and what acting on a threshold would do."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from krkgpu.support.arrays import Floats, Ints, Mask
from krkgpu.svm.sigmoid import Sigmoid, fit_sigmoid, logistic
from krkgpu.svm.votes import Decisions

NO_PROBABILITIES = (
    "this model was saved without probabilities; train it again with `krkgpu run` to get them"
)
_NEVER = Sigmoid(0.0, -700.0)  # For a class that has no training rows.
_THRESHOLDS = (0.1, 0.2, 0.3, 0.5, 0.7, 0.8, 0.9)
_RARE = 0.2  # A positive class with a smaller share of the rows also gets the lower thresholds.
_FOR_A_RARE_CLASS = (0.02, 0.05)
_BINS = 10


@dataclass(frozen=True)
class Calibration:
    """A sigmoid of the score: the positive class's of two, and else each class's."""

    slopes: list[float]
    intercepts: list[float]

    @classmethod
    def fit(cls, scores: Floats, y: Ints, weights: Floats | None) -> tuple[Self, list[int]]:
        """Fit the sigmoids to held-out scores, as `Decisions` holds them.

        The list names the classes whose probability would have fallen as their score rose. Each of
        those gets its share of the rows as its probability instead.
        """
        if weights is None:
            weights = np.ones(len(y))
        # Weights that are shares, not counts, must not make the rows look few.
        weights = weights / min(1.0, weights[weights > 0].mean())
        codes = [1] if len(scores) == 1 else range(len(scores))
        sigmoids = []
        falling = []
        for code, own in zip(codes, scores, strict=True):
            share = float(np.average(y == code, weights=weights))
            sigmoid = _sigmoid_at_any_scale(own, y == code, weights) if share else _NEVER
            if sigmoid.slope < 0:
                falling.append(code)
                sigmoid = Sigmoid(0.0, math.log(share / (1 - share)))
            sigmoids.append(sigmoid)
        slopes = [each.slope for each in sigmoids]
        intercepts = [each.intercept for each in sigmoids]
        return cls(slopes, intercepts), falling

    def probabilities(self, scores: Floats) -> Floats:
        """Return classes by rows."""
        z = np.array(self.slopes)[:, None] * scores + np.array(self.intercepts)[:, None]
        if len(z) == 1:
            return logistic(np.concatenate([-z, z]))
        logs = -np.logaddexp(0.0, -z)
        each = np.exp(logs - logs.max(axis=0))  # Scaled, so that not all of them underflow.
        return np.asarray(each / each.sum(axis=0))

    def of_every_class(self) -> tuple[Floats, Floats]:
        """Return the slopes and the intercepts. Of two classes, the negative mirrors the other."""
        slopes, intercepts = np.array(self.slopes), np.array(self.intercepts)
        if len(slopes) == 1:
            return np.concatenate([-slopes, slopes]), np.concatenate([-intercepts, intercepts])
        return slopes, intercepts

    def at_threshold(self, decisions: Decisions, threshold: float) -> Decisions:
        """Call the rows positive from this probability up."""
        is_positive = self.probabilities(decisions.scores)[1] >= threshold
        return Decisions(is_positive.astype(np.int64), decisions.scores)

    def reordered(self, order: Ints) -> "Calibration":
        """Return the calibration of the model that `Svm.reordered` gives for this order."""
        if len(self.slopes) > 1:
            return Calibration([self.slopes[k] for k in order], [self.intercepts[k] for k in order])
        return self if order[0] == 0 else Calibration(self.slopes, [-self.intercepts[0]])


def _sigmoid_at_any_scale(scores: Floats, is_positive: Mask, weights: Floats) -> Sigmoid:
    """Fit z-scored scores, since at a small C all may lie within a millionth of the intercept."""
    centre, spread = float(scores.mean()), float(scores.std()) or 1.0
    slope, intercept = fit_sigmoid((scores - centre) / spread, is_positive, weights)
    return Sigmoid(slope / spread, intercept - slope * centre / spread)


@dataclass(frozen=True)
class AtThreshold:
    """What follows if the rows are called positive from one probability up."""

    threshold: float
    precision: float | None
    recall: float | None
    flagged: float  # The share of all rows that are called positive.


@dataclass(frozen=True)
class ProbabilityBin:
    """The rows whose probabilities lie in one tenth of the range."""

    probability: float  # The mean of its rows'.
    positive: float  # The share of them that are.
    rows: int


@dataclass(frozen=True)
class ProbabilityFigures:
    """How good the probabilities of two classes are. All shares are weighted, if the rows are."""

    brier: float
    thresholds: list[AtThreshold]
    bins: list[ProbabilityBin]

    @classmethod
    def of(cls, probabilities: Floats, is_positive: Mask, weights: Floats | None) -> Self:
        if weights is None:
            weights = np.ones(len(probabilities))
        return cls(
            brier=float(np.average((probabilities - is_positive) ** 2, weights=weights)),
            thresholds=_at_thresholds(probabilities, is_positive, weights),
            bins=_bins(probabilities, is_positive, weights),
        )


def _mean_over(rows: Mask, values: Floats | Mask, weights: Floats) -> float | None:
    """Return the weighted mean of some rows' values, or None if those rows weigh nothing."""
    total = weights[rows].sum()
    return float((values * weights)[rows].sum() / total) if total else None


def _at_thresholds(probabilities: Floats, is_positive: Mask, weights: Floats) -> list[AtThreshold]:
    thresholds = list(_THRESHOLDS)
    if np.average(is_positive, weights=weights) < _RARE:
        thresholds = [*_FOR_A_RARE_CLASS, *thresholds]
    table = []
    for threshold in thresholds:
        called = probabilities >= threshold
        precision = _mean_over(called, is_positive, weights)
        recall = _mean_over(is_positive, called, weights)
        flagged = float(np.average(called, weights=weights))
        table.append(AtThreshold(threshold, precision, recall, flagged))
    return table


def _bins(probabilities: Floats, is_positive: Mask, weights: Floats) -> list[ProbabilityBin]:
    """Return the bins that are not empty."""
    places = np.minimum((_BINS * probabilities).astype(np.int64), _BINS - 1)
    bins = []
    for place in range(_BINS):
        rows = places == place
        probability = _mean_over(rows, probabilities, weights)
        positive = _mean_over(rows, is_positive, weights)
        if probability is not None and positive is not None:
            bins.append(ProbabilityBin(probability, positive, int(rows.sum())))
    return bins
