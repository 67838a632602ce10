"""The scorers that pick a winner, under scikit-learn's names, for many fits at once.

To add a scorer, enter its function in `_OF_COUNTS`, `_OF_RANKS` or `_OF_RESIDUALS`. A rate of each
class, such as precision, goes in `_RATES` instead. That also gives it the averages "macro" and
"weighted". tests/estimators/test_grid_search.py compares every entry with scikit-learn's scorer.
"""

import math
import statistics
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from krkgpu.support.arrays import Array, Floats, array_module, to_host
from krkgpu.svm.metrics.classification import class_curves
from krkgpu.svm.metrics.regression import error_of
from krkgpu.svm.metrics.roc import counts_by_threshold
from krkgpu.svm.votes import Decisions


class Truth(NamedTuple):
    """The true classes of the rows that are scored, NumPy or CuPy."""

    codes: Array
    classes: int
    weights: Array | None = None
    positive: int | None = 1  # The code of the class to detect, if there is one.
    trained: Collection[int] | None = None  # The classes that the fits know, if not all.
    # If strict, a score is NaN wherever scikit-learn's would warn or fail. If not, a class whose
    # rate is undefined is left out of the mean.
    is_strict: bool = False


class Targets(NamedTuple):
    """The true values of the rows that are scored, in a regression."""

    values: Floats
    weights: Floats | None


class Counts(NamedTuple):
    """Numbers of rows, or sums of their weights. Each array is fits by classes."""

    right: Floats
    true: Floats
    called: Floats
    occurs: Any  # Whether the class is any row's label or prediction.


def _count(truth: Truth, predictions: Array) -> Counts:
    """Count the rows of each class, given the predictions as fits by rows."""
    codes, weights = truth.codes, truth.weights
    if weights is not None:  # A GPU would add them in any order, which changes the last bits.
        codes, weights, predictions = to_host(codes), to_host(weights), to_host(predictions)
    xp = array_module(predictions)
    fits = predictions.shape[0]
    first_bins = xp.asarray(truth.classes * np.arange(fits)[:, None])  # Each fit has its own bins.
    true_bins, called_bins = (first_bins + codes).ravel(), (first_bins + predictions).ravel()
    is_right = true_bins == called_bins

    def tally(bins: Array, amounts: Array | None) -> Floats:
        if len(bins) == 0:  # CuPy refuses that.
            return np.zeros((fits, truth.classes))
        sums = to_host(xp.bincount(bins, amounts, fits * truth.classes))
        return np.asarray(sums, np.float64).reshape(fits, truth.classes)

    true, called = tally(true_bins, None), tally(called_bins, None)
    occurs = true + called > 0
    if weights is None:
        return Counts(tally(true_bins[is_right], None), true, called, occurs)
    amounts = np.tile(weights, fits)
    right = tally(true_bins[is_right], amounts[is_right])
    return Counts(right, tally(true_bins, amounts), tally(called_bins, amounts), occurs)


def _mean(values: Floats, weights: Any, truth: Truth) -> Floats:
    """Return each fit's weighted mean over the classes."""
    if not truth.is_strict:
        weights = np.where(np.isnan(values), 0, weights)
    return np.asarray(np.where(weights > 0, values * weights, 0).sum(axis=1) / weights.sum(axis=1))


def _accuracy(counts: Counts, truth: Truth) -> Floats:
    return np.asarray(counts.right.sum(axis=1) / counts.true.sum(axis=1))


def _balanced_accuracy(counts: Counts, truth: Truth) -> Floats:
    recall = _mean(counts.right / counts.true, counts.occurs, truth)
    if truth.is_strict:
        return np.where(counts.occurs.sum(axis=1) > 1, recall, np.nan)
    return recall


_RATES: dict[str, Callable[[Counts], Floats]] = {
    "precision": lambda counts: counts.right / counts.called,
    "recall": lambda counts: counts.right / counts.true,
    "f1": lambda counts: 2 * counts.right / (counts.true + counts.called),
}


def _of_positive_class(rate: str, counts: Counts, truth: Truth) -> Floats:
    if truth.positive is None:
        return np.full(len(counts.right), np.nan)
    rates = _RATES[rate](counts)[:, truth.positive]
    return rates if truth.is_strict else np.nan_to_num(rates)


def _macro(rate: str, counts: Counts, truth: Truth) -> Floats:
    return _mean(_RATES[rate](counts), counts.occurs, truth)


def _weighted(rate: str, counts: Counts, truth: Truth) -> Floats:
    is_undefined = np.isnan(_macro(rate, counts, truth))
    return np.where(is_undefined, np.nan, _mean(_RATES[rate](counts), counts.true, truth))


_OF_COUNTS: dict[str, Callable[[Counts, Truth], Floats]] = {
    "accuracy": _accuracy,
    "balanced_accuracy": _balanced_accuracy,
}
for _rate in _RATES:
    _OF_COUNTS[_rate] = partial(_of_positive_class, _rate)
    _OF_COUNTS[f"{_rate}_macro"] = partial(_macro, _rate)
    _OF_COUNTS[f"{_rate}_weighted"] = partial(_weighted, _rate)
    _OF_COUNTS[f"{_rate}_micro"] = _accuracy  # Summed over the classes, each rate is the accuracy.


def _auc(truth: Truth, decisions: Decisions) -> float:
    """Of more than two classes, it is the mean of each one's against the rest."""
    curves = class_curves(truth.codes, decisions, truth.weights, truth.trained)
    areas = [curve.auc for curve in curves if curve]
    return statistics.fmean(areas) if areas else math.nan


def _average_precision(truth: Truth, decisions: Decisions) -> float:
    if truth.positive is None:
        return math.nan
    scores = decisions.scores[0] if truth.positive == 1 else -decisions.scores[0]
    fp, tp, _ = counts_by_threshold(truth.codes == truth.positive, scores, truth.weights)
    called = tp[1:] + fp[1:]
    precisions = tp[1:] / array_module(called).where(called == 0, 1, called)
    return float(((tp[1:] - tp[:-1]) * precisions).sum()) / (float(tp[-1]) or 1.0)


_OF_RANKS: dict[str, Callable[[Truth, Decisions], float]] = {
    "roc_auc": _auc,
    "average_precision": _average_precision,
}


def _by_ranks(name: str, truth: Truth, decisions: Decisions) -> Floats:
    fits = range(len(decisions.predictions))
    if truth.is_strict:
        has_both = np.bincount(truth.codes, truth.weights, minlength=2).all()
        if truth.classes != 2 or not has_both:
            return np.full(len(fits), np.nan)
    return np.array([_OF_RANKS[name](truth, decisions.of_fit(k)) for k in fits])


def _r2(residuals: Floats, targets: Targets) -> Floats:
    deviations = targets.values - np.average(targets.values, weights=targets.weights)
    if not (spread := error_of("rmse", deviations, targets.weights)):
        return np.full(len(residuals), np.nan)
    return np.asarray(1 - (error_of("rmse", residuals, targets.weights) / spread) ** 2)


_OF_RESIDUALS: dict[str, Callable[[Floats, Targets], Floats]] = {
    "r2": _r2,
    "neg_root_mean_squared_error": lambda residuals, t: -error_of("rmse", residuals, t.weights),
    "neg_mean_squared_error": lambda residuals, t: -(error_of("rmse", residuals, t.weights) ** 2),
    "neg_mean_absolute_error": lambda residuals, t: -error_of("mae", residuals, t.weights),
}

RANKINGS = tuple(_OF_RANKS)  # No intercept can change these.
CLASS_SCORERS = (*_OF_COUNTS, *_OF_RANKS)
REGRESSION_SCORERS = tuple(_OF_RESIDUALS)


def scores_of(names: list[str], truth: Truth | Targets, decisions: Decisions) -> Floats:
    """Score a stack of fits by each of the named scorers. Return fits by scorers."""
    if isinstance(truth, Targets):
        residuals = decisions.scores[:, 0] - truth.values
        return np.stack([_OF_RESIDUALS[name](residuals, truth) for name in names], axis=1)
    columns = {name: _by_ranks(name, truth, decisions) for name in names if name in _OF_RANKS}
    if by_counts := [name for name in names if name in _OF_COUNTS]:
        counts = _count(truth, decisions.predictions)
        with np.errstate(divide="ignore", invalid="ignore"):
            columns |= {name: _OF_COUNTS[name](counts, truth) for name in by_counts}
    return np.stack([columns[name] for name in names], axis=1)
