"""The measures by which a fold's held-out scores can be judged, as scikit-learn defines them."""

import math
from collections.abc import Callable

from krkgpu.arrays import Array
from krkgpu.metrics import confusion, counts_by_threshold, roc


def _balanced_accuracy(labels: Array, scores: Array) -> float:
    tp, fn, fp, tn = confusion(labels, scores)
    recalls = [right / (right + wrong) for right, wrong in ((tp, fn), (tn, fp)) if right + wrong]
    return sum(recalls) / len(recalls)


def _f1(labels: Array, scores: Array) -> float:
    tp, fn, fp, _ = confusion(labels, scores)
    return 2 * tp / (2 * tp + fn + fp) if tp else 0.0


def _roc_auc(labels: Array, scores: Array) -> float:
    curve = roc(labels, scores)
    return curve.auc if curve else math.nan


def _average_precision(labels: Array, scores: Array) -> float:
    fp, tp = counts_by_threshold(labels, scores)
    return float(((tp[1:] - tp[:-1]) * tp[1:] / (tp[1:] + fp[1:])).sum()) / max(int(tp[-1]), 1)


# Accuracy needs no function: it follows from the counts that are always kept.
SCORERS: dict[str, Callable[[Array, Array], float]] = {
    "balanced_accuracy": _balanced_accuracy,
    "f1": _f1,
    "roc_auc": _roc_auc,
    "average_precision": _average_precision,
}
SCORINGS = ("accuracy", *SCORERS)
