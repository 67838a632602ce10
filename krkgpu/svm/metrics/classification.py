"""From scores to figures, on NumPy or CuPy: the evaluation of a classifier.

Rates lie in [0, 1], and are None where they are undefined.
"""

import statistics
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from krkgpu.support.arrays import Array, Ints, array_module, to_host
from krkgpu.svm.metrics.regression import RegressionEvaluation
from krkgpu.svm.metrics.roc import Roc, roc
from krkgpu.svm.votes import Decisions

_OUTLINE_PLACES = 250


def confusion(y: Array, called: Array, classes: int, weights: Array | None = None) -> NDArray[Any]:
    """Return true classes by predicted classes."""
    entries = classes * y + called
    if weights is not None:  # A GPU would add them in any order, which changes the last bits.
        entries, weights = to_host(entries), to_host(weights)
    counts = array_module(entries).bincount(entries, weights, classes * classes)
    return to_host(counts).reshape(classes, classes)


def class_curves(
    y: Array, decisions: Decisions, weights: Array | None, trained: Collection[int] | None
) -> list[Roc | None]:
    """Return each class's curve against the rest. Of two classes, only the positive has one.

    A class that the fit has not `trained` on has none.
    """
    each = decisions.scores
    if len(each) == 1:
        return [None, roc(y == 1, each[0], weights)]
    known = range(len(each)) if trained is None else trained
    return [
        roc(y == code, each[code], weights) if code in known else None for code in range(len(each))
    ]


def _shares(parts: NDArray[Any], wholes: NDArray[Any]) -> list[float | None]:
    """Return each part over its whole, or None where the whole is 0."""
    pairs = zip(parts.tolist(), wholes.tolist(), strict=True)
    return [part / whole if whole else None for part, whole in pairs]


def _mean(values: Iterable[float | None]) -> float | None:
    """Return the mean of the values that are defined, or None if none is."""
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None


@dataclass(frozen=True)
class ClassFigures:
    """The figures of one class against the rest."""

    precision: float | None
    recall: float | None
    auc: float | None
    eer: float | None


class Evaluation(msgspec.Struct, frozen=True, tag_field="kind", tag="classification"):
    """The figures of a classifier on some rows.

    With two classes the rates are the positive one's. With more they are means over the classes
    that the rows have, and `by_class` has each class's own.
    """

    confusion: list[list[int]]  # The counts of rows, as true classes by predicted classes.
    accuracy: float
    majority_accuracy: float  # Of always guessing the commonest class of these rows.
    precision: float | None
    recall: float | None
    auc: float | None
    eer: float | None
    by_class: list[ClassFigures] | None = None
    weighted: bool = False  # Whether the rates are. Counts are always of rows.
    eer_threshold: float | None = None  # For two classes.
    effective_share: float = 1.0  # Kish's: unequal weights make the rows worth this share of them.
    weighted_confusion: list[list[float]] | None = None  # The sums of the rows' weights.

    @property
    def matrix(self) -> Ints:
        return np.array(self.confusion, np.int64)

    @property
    def rated_matrix(self) -> NDArray[Any] | None:
        """The matrix that the rates follow from, if it is known."""
        if not self.weighted:
            return self.matrix
        return np.array(self.weighted_confusion) if self.weighted_confusion else None

    @property
    def rows(self) -> int:
        return int(self.matrix.sum())


AnyEvaluation: TypeAlias = Evaluation | RegressionEvaluation


@dataclass(frozen=True)
class Curve:
    fpr: list[float]
    tpr: list[float]


@dataclass(frozen=True)
class Curves:
    binned: Curve | None  # Only for two classes.
    outline: Curve  # Exact points, fine enough for a close view of the corner.


def evaluate(
    y: Array, scores: Array, trained: Collection[int] | None = None, weights: Array | None = None
) -> tuple[Evaluation, list[Curves | None]]:
    """Return the figures, and the curves of `class_curves`, from pair scores or their Decisions."""
    decisions = scores if isinstance(scores, Decisions) else Decisions.of(scores)
    classes = max(2, len(decisions.scores))
    curves = class_curves(y, decisions, weights, trained)
    counts = confusion(y, decisions.predictions, classes)
    matrix = counts if weights is None else confusion(y, decisions.predictions, classes, weights)
    if classes == 2:
        figures = _of_two_classes(counts, matrix, curves[1])
    else:
        figures = _of_more_classes(counts, matrix, curves)
    if weights is not None:
        share = float(weights.sum()) ** 2 / float((weights * weights).sum()) / len(weights)
        figures = msgspec.structs.replace(
            figures, weighted=True, effective_share=share, weighted_confusion=matrix.tolist()
        )
    return figures, [_curves(curve, binary=classes == 2) if curve else None for curve in curves]


def _of_two_classes(counts: Ints, matrix: NDArray[Any], curve: Roc | None) -> Evaluation:
    """Return the counts of rows, with the rates of `matrix`, which may be weighted."""
    _, positive = _by_class(matrix, [None, curve])
    accuracy, majority_accuracy = _accuracies(matrix)
    return Evaluation(
        confusion=counts.tolist(),
        accuracy=accuracy,
        majority_accuracy=majority_accuracy,
        precision=positive.precision,
        recall=positive.recall,
        auc=positive.auc,
        eer=positive.eer,
        eer_threshold=curve.eer_threshold if curve else None,
    )


def _of_more_classes(counts: Ints, matrix: NDArray[Any], curves: list[Roc | None]) -> Evaluation:
    by_class = _by_class(matrix, curves)
    present = [one for one in by_class if one.recall is not None]
    accuracy, majority_accuracy = _accuracies(matrix)
    return Evaluation(
        accuracy=accuracy,
        majority_accuracy=majority_accuracy,
        precision=_mean(one.precision or 0.0 for one in present),
        recall=_mean(one.recall for one in present),
        auc=_mean(one.auc for one in present),
        eer=_mean(one.eer for one in present),
        confusion=counts.tolist(),
        by_class=by_class,
    )


def _accuracies(matrix: NDArray[Any]) -> tuple[float, float]:
    """Return the accuracy, and that of always guessing the commonest class."""
    class_sizes = matrix.sum(axis=1)
    total = class_sizes.sum()
    return float(matrix.diagonal().sum() / total), float(class_sizes.max() / total)


def _by_class(matrix: NDArray[Any], curves: list[Roc | None]) -> list[ClassFigures]:
    precisions = _shares(matrix.diagonal(), matrix.sum(axis=0))
    recalls = _shares(matrix.diagonal(), matrix.sum(axis=1))
    figures = []
    for precision, recall, curve in zip(precisions, recalls, curves, strict=True):
        if curve:
            figures.append(ClassFigures(precision, recall, curve.auc, curve.eer))
        else:
            figures.append(ClassFigures(precision, recall, auc=None, eer=None))
    return figures


def _curves(curve: Roc, binary: bool) -> Curves:
    """Return the points of a ROC curve that are stored for the plots."""

    def stored(points: Roc) -> Curve:
        return Curve(to_host(points.fpr).tolist(), to_host(points.tpr).tolist())

    outline = curve.outline(_OUTLINE_PLACES if binary else _OUTLINE_PLACES // 4)
    return Curves(stored(curve.binned()) if binary else None, stored(outline))
