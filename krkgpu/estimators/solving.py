"""What takes the place of LIBSVM in an SVC or an SVR: deciding on a fit, making it, scoring."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from krkgpu.backends.registry import listing
from krkgpu.estimators import fit_log, sklearn_private
from krkgpu.estimators.backend_choice import AUTO, backend_name
from krkgpu.estimators.fitting import (
    Fit,
    Request,
    TrainingRows,
    fit_one,
    resources_for,
    rows_of,
)
from krkgpu.estimators.probability import has_probabilities, pair_sigmoids, probabilities
from krkgpu.estimators.sklearn_private import StockSVR, Validated
from krkgpu.estimators.threads import thread_count
from krkgpu.solver.cpu.scoring import Scorer
from krkgpu.solver.memory import DEFAULT_CACHE_BYTES
from krkgpu.support.arrays import Floats
from krkgpu.support.errors import InputError, log
from krkgpu.support.limits import (
    MAX_DEGREE,
    MAX_EXPONENT,
    MIN_TOL,
    check_class_count,
    check_magnitude,
    is_within_magnitude,
)
from krkgpu.support.resources import at_most_every
from krkgpu.support.sparse import stored_values
from krkgpu.svm.kernel import LINEAR, POLY, RBF, Kernel
from krkgpu.svm.problem import Cell

# An obstacle is a reason for which scikit-learn makes a fit, and our solver does not.
PAST_LIMITS = "data past our limits"
NOT_CONVERGED = "a fit that did not converge"
FREE_INTERCEPT = "a free intercept"
NO_COEFFICIENTS = "a backend that hides its coefficients"
# Within a search, a stock SVM becomes ours with this as its `backend`. Clones keep it.
IN_PLACE_OF_STOCK = "in place of scikit-learn's"

_PROGRESS_SECONDS = 1.0
_SMALL_WORK = 2**16  # Rows times vectors. Less would start no threads, so none are counted.


class UnsolvableError(Exception):
    """A fit must be left to scikit-learn. The message completes "it was fitted there for ..."."""


class Overrides(NamedTuple):
    """What a search says about the fits that it makes, without changing their parameters."""

    backend: str | None = None
    threads: int | None = None
    by_scikit_learn: bool = False  # The search has found that our solver cannot make it.
    solved: Fit | None = None  # The search has already solved it.
    as_libsvm: bool = False  # Whether even our own classes leave a free intercept to scikit-learn.
    keeps_unconverged: bool = False
    obstacles: list[str] | None = None  # Collects why fits were left to it.


_NO_OVERRIDES = Overrides()
_overrides = ContextVar("overrides", default=_NO_OVERRIDES)


@contextmanager
def overriding(overrides: Overrides) -> Iterator[None]:
    """Apply the overrides to every fit that this thread makes within the block."""
    token = _overrides.set(overrides)
    try:
        yield
    finally:
        _overrides.reset(token)


def obstacle_in(estimator: Any) -> str | None:
    """Return why an estimator with valid arguments must be left to scikit-learn, if it must."""
    if estimator.kernel not in (RBF, LINEAR, POLY):
        return "its kernel"
    if estimator.kernel == POLY and estimator.coef0 < 0:
        return "a negative coef0"
    if estimator.max_iter != -1:
        return "max_iter"
    if math.isinf(estimator.C):
        return "an infinite C"
    sizes = [estimator.C]
    if estimator.kernel != LINEAR and not isinstance(estimator.gamma, str):
        sizes.append(estimator.gamma)
    is_sized = all(2.0**-MAX_EXPONENT <= float(size) <= 2.0**MAX_EXPONENT for size in sizes)
    has_degree = estimator.kernel != POLY or 1 <= estimator.degree <= MAX_DEGREE
    if not (is_sized and has_degree and estimator.tol >= MIN_TOL):
        return "arguments past our limits"
    return None


def training_rows(estimator: Any, given: Validated) -> TrainingRows:
    """Return the rows for our solver. As in LIBSVM, those of weight 0 or less do not train."""
    weights = None
    if given.weights.size:
        if given.weights.ndim != 1 or not np.isfinite(given.weights).all():
            raise UnsolvableError("invalid row weights")
        weights = np.maximum(given.weights, 0.0)
        if not weights.any():
            raise UnsolvableError("invalid row weights")
    try:
        if isinstance(estimator, StockSVR):
            check_magnitude("y", given.y)
            return TrainingRows(rows_of(given.X), given.y, None, weights)
        codes = given.y.astype(np.int64)
        if weights is not None and not np.bincount(codes, weights).all():
            raise UnsolvableError("a class whose rows all weigh 0")
        check_class_count("y", len(estimator.classes_))
        return TrainingRows(rows_of(given.X), codes, len(estimator.classes_), weights)
    except InputError as error:
        raise UnsolvableError(PAST_LIMITS) from error


def request_of(estimator: Any, gamma: float, class_weights: Floats | None, backend: str) -> Request:
    """Return the fit that an estimator's arguments ask for."""
    weights = () if class_weights is None else tuple(class_weights.tolist())
    if not all(0 < weight < math.inf for weight in weights):
        raise UnsolvableError("class weights that are zero or invalid")
    if estimator.kernel != LINEAR and not 0 < gamma < math.inf:
        raise UnsolvableError(PAST_LIMITS)
    kernel = Kernel.of(estimator.kernel, gamma, estimator.degree, estimator.coef0)
    cell = Cell(float(estimator.C), kernel)
    epsilon = float(estimator.epsilon) if isinstance(estimator, StockSVR) else None
    unequal_weights = None if set(weights) <= {1.0} else weights
    cache = math.ceil(min(estimator.cache_size * 2**20, sys.maxsize))
    own_cache = None if cache == DEFAULT_CACHE_BYTES else cache
    return Request(cell, float(estimator.tol), unequal_weights, backend, epsilon, own_cache)


def _fit(estimator: Any, given: Validated) -> bool:
    """Fit with our solver if it can, and return whether it has."""
    estimator.accelerated_ = False
    vars(estimator).pop("_late_sigmoids", None)
    overrides = _overrides.get()
    backend = own_backend(estimator)
    if backend not in (None, AUTO):
        listing(str(backend))  # It refuses an unknown name.
    if overrides.by_scikit_learn:
        return False
    obstacle = None
    try:
        _solve(estimator, given, overrides)
    except UnsolvableError as error:
        obstacle = str(error)
        if overrides.obstacles is not None:
            overrides.obstacles.append(obstacle)
        elif _is_ours(estimator):
            log.info("scikit-learn fitted an %s, for %s", kind_of(estimator), obstacle)
    if not overrides.solved:  # The search counts those itself.
        fit_log.note(kind_of(estimator), obstacle)
    estimator.accelerated_ = obstacle is None
    return obstacle is None


def kind_of(estimator: Any) -> str:
    return "SVR" if isinstance(estimator, StockSVR) else "SVC"


def _is_ours(estimator: Any) -> bool:
    """Return whether the user has asked for our class. Else they expect LIBSVM's answer."""
    return hasattr(estimator, "to_sklearn") and estimator.backend != IN_PLACE_OF_STOCK


def own_backend(estimator: Any) -> str | None:
    """Return the backend that the user has given an SVM, if any."""
    return estimator.backend if _is_ours(estimator) else None


def _threads_for(work: int) -> int:
    if work < _SMALL_WORK:
        return 1
    return _overrides.get().threads or thread_count()


def _print_progress(progress: object) -> None:
    print(f"[krkgpu] {progress}", flush=True)


def _solve(estimator: Any, given: Validated, overrides: Overrides) -> None:
    """Fit the estimator with our solver, or raise UnsolvableError."""
    if obstacle := obstacle_in(estimator):
        raise UnsolvableError(obstacle)
    rows = training_rows(estimator, given)
    resources = resources_for(_threads_for(len(rows.y) ** 2))
    if estimator.verbose:
        report = at_most_every(_PROGRESS_SECONDS, _print_progress, first_at_once=True)
        resources = replace(resources, report=report)
    as_libsvm = overrides.as_libsvm or not _is_ours(estimator)
    gamma = sklearn_private.gamma_of(estimator)
    class_weights = getattr(estimator, "class_weight_", None)
    backend = backend_name(overrides.backend or own_backend(estimator), len(rows.y))
    request = request_of(estimator, gamma, class_weights, backend)
    try:
        fit = overrides.solved or fit_one(rows, request, resources)
    except InputError as error:
        raise UnsolvableError(PAST_LIMITS) from error
    if fit is None:
        raise UnsolvableError(NO_COEFFICIENTS)
    if fit.converged is False and not overrides.keeps_unconverged:
        raise UnsolvableError(NOT_CONVERGED)
    if as_libsvm and not overrides.solved and fit.slack.max() > request.tol:
        raise UnsolvableError(FREE_INTERCEPT)
    numbers = fit.support
    if rows.weights is not None:  # LIBSVM numbers only the rows that train.
        numbers = np.cumsum(rows.weights > 0)[fit.support] - 1
    sklearn_private.store_fit(estimator, given.X, fit.svm, fit.support, numbers, fit.rounds)
    if has_probabilities(estimator):
        sigmoids = partial(pair_sigmoids, rows, request, given.seed, resources)
        if overrides.solved and not as_libsvm:  # The scorer may never ask for a probability.
            estimator.put_off_sigmoids(sigmoids)
            return
        fitted, slack = sigmoids()
        if as_libsvm and slack > request.tol:
            raise UnsolvableError(FREE_INTERCEPT)
        sklearn_private.store_sigmoids(estimator, fitted)


def _scorer(estimator: Any, X: Any) -> Scorer | None:
    """Return our scorer, or None if LIBSVM has fitted the model or the rows' squares overflow."""
    is_ours = getattr(estimator, "accelerated_", False) and estimator.kernel in (RBF, LINEAR, POLY)
    if not is_ours or not is_within_magnitude(stored_values(X)):
        return None
    model = sklearn_private.model_of(estimator)
    return Scorer(model, _threads_for(X.shape[0] * len(model.codes)))


def _classes(estimator: Any, X: Any) -> Any:
    scorer = _scorer(estimator, X)
    return scorer.decisions(X).predictions if scorer else None


def _numbers(estimator: Any, X: Any) -> Floats | None:
    scorer = _scorer(estimator, X)
    return scorer.scores(X)[0] if scorer else None


def _scores(estimator: Any, X: Any) -> Floats | None:
    scorer = _scorer(estimator, X)
    return np.ascontiguousarray(-scorer.scores(X).T) if scorer else None


def _probabilities(estimator: Any, X: Any) -> Floats | None:
    scorer = _scorer(estimator, X)
    return probabilities(estimator, scorer, X) if scorer else None


SVC_METHODS = sklearn_private.libsvm_methods(
    _fit, predict=_classes, decision_function=_scores, predict_proba=_probabilities
)
SVR_METHODS = sklearn_private.libsvm_methods(_fit, predict=_numbers)
