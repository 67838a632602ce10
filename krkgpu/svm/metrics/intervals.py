"""95% intervals for a model's accuracy and AUC, over other draws of as many test rows.

Each holds the true values from which the figure lies within 1.96 standard errors: Wilson's interval
(1927) for accuracy, and Newcombe's (Statistics in Medicine 25, 2006) for AUC. So neither shrinks to
nothing at a perfect score.
"""

import math
import statistics
from collections.abc import Callable
from typing import TypeAlias

from krkgpu.svm.metrics.classification import Evaluation

Interval: TypeAlias = tuple[float, float]
Z_95 = 1.96
_HALVINGS = 40


def accuracy_interval(figures: Evaluation) -> Interval:
    rows = figures.rows * figures.effective_share
    return _score_interval(figures.accuracy, lambda true: true * (1 - true) / rows)


def auc_interval(figures: Evaluation) -> Interval | None:
    """Return the interval of the AUC, or None where that is undefined.

    For a mean over classes, the ends are the means of theirs, which errs on the wide side.
    """
    counts = (figures.matrix.sum(axis=1) * figures.effective_share).tolist()
    aucs = [each.auc for each in figures.by_class] if figures.by_class else [None, figures.auc]
    intervals = [
        _of_one_class(auc, positives=count, negatives=sum(counts) - count)
        for auc, count in zip(aucs, counts, strict=True)
        if auc is not None
    ]
    if not intervals:
        return None
    low = statistics.fmean(low for low, _ in intervals)
    high = statistics.fmean(high for _, high in intervals)
    return low, high


def _of_one_class(auc: float, positives: float, negatives: float) -> Interval:
    def variance(true: float) -> float:
        others = max((positives + negatives) / 2 - 1, 0)
        growth = 1 + others * ((1 - true) / (2 - true) + true / (1 + true))
        return true * (1 - true) * growth / (positives * negatives)

    return _score_interval(auc, variance)


def _score_interval(figure: float, variance: Callable[[float], float]) -> Interval:
    """Find each end by bisection, given the figure's variance as a function of its true value."""

    def end(outside: float) -> float:
        inside = min(max(figure, 0.0), 1.0)
        for _ in range(_HALVINGS):
            middle = (inside + outside) / 2
            if abs(figure - middle) <= Z_95 * math.sqrt(variance(middle)):
                inside = middle
            else:
                outside = middle
        return inside

    return end(0.0), end(1.0)
