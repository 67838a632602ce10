"""The public ROC functions, which check a user's labels and scores."""

from typing import Any

import numpy as np

from krkgpu.support.arrays import Array, array_module
from krkgpu.support.errors import InputError
from krkgpu.svm.metrics.roc import Roc, roc


def roc_curve(labels: Any, scores: Any) -> tuple[Array, Array]:
    """Return the false and true positive rates, from (0, 0), at each distinct score.

    Label 1 or True is positive; 0, -1 or False is negative. A row is called positive when its
    score is at least the threshold, so tied scores move together. CuPy scores stay on their
    device. With one class only, the curve is undefined and InputError is raised.
    """
    curve = _curve(labels, scores)
    return curve.fpr, curve.tpr


def roc_auc(labels: Any, scores: Any) -> float:
    """Return the area under `roc_curve`, by trapezoids."""
    return _curve(labels, scores).auc


def equal_error_rate(labels: Any, scores: Any) -> float:
    """Return the rate, in [0, 1], at which `roc_curve` crosses FPR = 1 - TPR, interpolated."""
    return _curve(labels, scores).eer


def _curve(labels: Any, scores: Any) -> Roc:
    xp = array_module(scores)
    labels = xp.asarray(labels)
    scores = xp.asarray(scores, dtype=np.float64)
    if labels.shape != scores.shape or len(scores.shape) != 1 or len(scores) == 0:
        raise InputError(
            f"labels and scores must be equal vectors, not {labels.shape} and {scores.shape}"
        )
    if not (scores == scores).all():
        raise InputError("a score is NaN")
    positive = labels == 1
    if not any((positive | (labels == negative)).all() for negative in (0, -1)):
        raise InputError("labels must be 1 and 0, 1 and -1, or booleans; try `labels == positive`")
    if curve := roc(positive, scores):
        return curve
    raise InputError("the labels are all of one class, so ROC, AUC and EER are undefined")
