"""What takes the place of LIBSVM in scikit-learn's SVMs: deciding on a fit, making it, scoring."""

import math
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from krkgpu.backends.registry import OUR_CPU, listing
from krkgpu.estimators import fit_log, matrices, sklearn_private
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
from krkgpu.estimators.sklearn_private import Validated, has_classes, kind_of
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
from krkgpu.svm.kernel import LINEAR, POLY, PRECOMPUTED, RBF, Kernel
from krkgpu.svm.problem import Cell

# An obstacle is a reason for which scikit-learn makes a fit, and our solver does not.
PAST_LIMITS = "data past our limits"
NOT_CONVERGED = "a fit that did not converge"
FREE_INTERCEPT = "a free intercept"
NO_MARGIN = "a nu that leaves no margin"
INFEASIBLE = "a nu that is infeasible, or at its limit"
NO_COEFFICIENTS = "a backend that hides its coefficients"
# Within a search, a stock SVM becomes ours with this as its `backend`. Clones keep it.
IN_PLACE_OF_STOCK = "in place of scikit-learn's"

_CLASS_WEIGHTS_IGNORED = (
    "NuSVC ignores class_weight, as in scikit-learn; row weights do work, so pass sample_weight to "
    "fit"
)
_PROGRESS_SECONDS = 1.0
_SMALL_WORK = 2**16  # Rows times vectors. Less would start no threads, so none are counted.


class UnsolvableError(Exception):
    """A fit must be left to scikit-learn. The message completes "it was fitted there for ..."."""


class Overrides(NamedTuple):
    """What a search says about the fits that it makes, without changing their parameters."""

    backend: str | None = None
    threads: int | None = None
    by_scikit_learn: bool = False  # The search has found that our solver cannot make it.
    solved: Fit | None = None  # The search has already solved it,
    rows: TrainingRows | None = None  # on these rows.
    verdicts: matrices.Verdicts | None = None  # On the precomputed kernels of this search.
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


def has_given_kernel(estimator: Any) -> bool:
    """Return whether the user gives the kernel's entries: as a matrix, or by a function."""
    return callable(estimator.kernel) or estimator.kernel == PRECOMPUTED


def _c_of(estimator: Any) -> float:
    return 1.0 if kind_of(estimator) in ("NuSVC", "OneClassSVM") else float(estimator.C)


def backend_of(estimator: Any, asked: str | None, rows: int, fits: int = 1) -> str:
    """Return the backend for a fit. Only ours on the CPU has a nu, or takes a given kernel."""
    kind = kind_of(estimator)
    if kind not in ("SVC", "SVR") and asked not in (None, AUTO, OUR_CPU):
        raise InputError(f"the backend {asked} fits only SVC and SVR; use {OUR_CPU} for {kind}")
    if kind not in ("SVC", "SVR") or has_given_kernel(estimator):
        return OUR_CPU
    return backend_name(asked, rows, fits)


def obstacle_in(estimator: Any) -> str | None:
    """Return why an estimator with valid arguments must be left to scikit-learn, if it must."""
    is_given = has_given_kernel(estimator)
    if not is_given and estimator.kernel not in (RBF, LINEAR, POLY):
        return "its kernel"
    if callable(estimator.kernel) and not sklearn_private.can_store_a_callable():
        return "its kernel"
    if estimator.kernel == POLY and estimator.coef0 < 0:
        return "a negative coef0"
    if estimator.max_iter != -1:
        return "max_iter"
    if math.isinf(estimator.C):
        return "an infinite C"
    if kind_of(estimator) == "OneClassSVM" and estimator.nu == 1:
        return INFEASIBLE
    sizes = [_c_of(estimator)]
    if estimator.kernel in (RBF, POLY) and not isinstance(estimator.gamma, str):
        sizes.append(estimator.gamma)
    is_sized = all(2.0**-MAX_EXPONENT <= float(size) <= 2.0**MAX_EXPONENT for size in sizes)
    has_degree = estimator.kernel != POLY or 1 <= estimator.degree <= MAX_DEGREE
    if not (is_sized and has_degree and estimator.tol >= MIN_TOL):
        return "arguments past our limits"
    return None


def training_rows(
    estimator: Any, given: Validated, verdicts: matrices.Verdicts | None = None
) -> TrainingRows:
    """Return the rows for our solver. As in LIBSVM, those of weight 0 or less do not train."""
    weights = None
    if given.weights.size:
        if given.weights.ndim != 1 or not np.isfinite(given.weights).all():
            raise UnsolvableError("invalid row weights")
        weights = np.maximum(given.weights, 0.0)
        if not weights.any():
            raise UnsolvableError("invalid row weights")
    try:
        y, classes = given.y, None
        if has_classes(estimator):
            y, classes = given.y.astype(np.int64), len(estimator.classes_)
            if weights is not None and not np.bincount(y, weights).all():
                raise UnsolvableError("a class whose rows all weigh 0")
            check_class_count("y", classes)
        else:
            check_magnitude("y", y)
        if has_given_kernel(estimator):
            return TrainingRows.of_matrix(
                _matrix_of(estimator, given, verdicts), y, classes, weights
            )
        return TrainingRows(rows_of(given.X), y, classes, weights)
    except InputError as error:
        raise UnsolvableError(PAST_LIMITS) from error


def _matrix_of(estimator: Any, given: Validated, verdicts: matrices.Verdicts | None) -> Floats:
    rows = len(given.y)
    if matrices.is_too_large(rows, verdicts):
        raise UnsolvableError(matrices.TOO_LARGE)
    matrix: Floats = given.X
    if callable(estimator.kernel):
        matrix = sklearn_private.entries_by(estimator.kernel, given.X, given.X)
    if matrix.shape != (rows, rows):
        raise UnsolvableError(matrices.NOT_SYMMETRIC)
    check_magnitude("the kernel", matrix.diagonal())
    if fault := matrices.fault_of(matrix, verdicts):
        raise UnsolvableError(fault)
    return matrix


def require_feasible(estimator: Any, rows: TrainingRows) -> None:
    """Each class of a nu-SVC's pair must weigh more than half of nu times the pair."""
    if kind_of(estimator) == "NuSVC":
        sizes = np.bincount(rows.y, rows.weights)
        if estimator.nu * (sizes.min() + sizes.max()) > 2 * sizes.min() * (1 - 1e-9):
            raise UnsolvableError(INFEASIBLE)


def request_of(estimator: Any, gamma: float, class_weights: Floats | None, backend: str) -> Request:
    """Return the fit that an estimator's arguments ask for."""
    kind = kind_of(estimator)
    weights = () if class_weights is None or kind != "SVC" else tuple(class_weights.tolist())
    if not all(0 < weight < math.inf for weight in weights):
        raise UnsolvableError("class weights that are zero or invalid")
    if estimator.kernel in (RBF, POLY) and not 0 < gamma < math.inf:
        raise UnsolvableError(PAST_LIMITS)
    name = PRECOMPUTED if callable(estimator.kernel) else estimator.kernel
    kernel = Kernel.of(name, gamma, estimator.degree, estimator.coef0)
    cell = Cell(_c_of(estimator), kernel, 0.0 if kind in ("SVC", "SVR") else float(estimator.nu))
    epsilon = float(estimator.epsilon) if kind == "SVR" else None
    unequal_weights = None if set(weights) <= {1.0} else weights
    cache = math.ceil(min(estimator.cache_size * 2**20, sys.maxsize))
    own_cache = None if cache == DEFAULT_CACHE_BYTES else cache
    return Request(cell, float(estimator.tol), unequal_weights, backend, epsilon, own_cache, kind)


def _fit(estimator: Any, given: Validated) -> bool:
    """Fit with our solver if it can, and return whether it has."""
    estimator.accelerated_ = False
    vars(estimator).pop("_late_sigmoids", None)
    overrides = _overrides.get()
    backend = own_backend(estimator)
    if backend not in (None, AUTO):
        listing(str(backend))  # It refuses an unknown name.
    if kind_of(estimator) == "NuSVC" and estimator.class_weight and _is_ours(estimator):
        warnings.warn(_CLASS_WEIGHTS_IGNORED, UserWarning, stacklevel=4)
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
            log.info("scikit-learn fitted this %s, for %s", kind_of(estimator), obstacle)
    if not overrides.solved:  # The search counts those itself.
        fit_log.note(kind_of(estimator), obstacle)
    estimator.accelerated_ = obstacle is None
    return obstacle is None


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


def why_unconverged(request: Request) -> str:
    return NO_MARGIN if request.kind == "NuSVC" else NOT_CONVERGED


def _solve(estimator: Any, given: Validated, overrides: Overrides) -> None:
    """Fit the estimator with our solver, or raise UnsolvableError."""
    backend = backend_of(estimator, overrides.backend or own_backend(estimator), len(given.y))
    if obstacle := obstacle_in(estimator):
        raise UnsolvableError(obstacle)
    rows = overrides.rows or training_rows(estimator, given, overrides.verdicts)
    require_feasible(estimator, rows)
    resources = resources_for(_threads_for(len(rows.y) ** 2))
    if estimator.verbose:
        report = at_most_every(_PROGRESS_SECONDS, _print_progress, first_at_once=True)
        resources = replace(resources, report=report)
    as_libsvm = overrides.as_libsvm or not _is_ours(estimator)
    gamma = sklearn_private.gamma_of(estimator)
    class_weights = getattr(estimator, "class_weight_", None)
    request = request_of(estimator, gamma, class_weights, backend)
    try:
        fit = overrides.solved or fit_one(rows, request, resources)
    except InputError as error:
        raise UnsolvableError(PAST_LIMITS) from error
    if fit is None:
        raise UnsolvableError(NO_COEFFICIENTS)
    if fit.converged is False and not overrides.keeps_unconverged:
        raise UnsolvableError(why_unconverged(request))
    if as_libsvm and not overrides.solved and fit.slack.max() > request.tol:
        raise UnsolvableError(FREE_INTERCEPT)
    numbers = fit.support
    if rows.weights is not None and rows.matrix is None:  # LIBSVM numbers only the rows that train.
        numbers = np.cumsum(rows.weights > 0)[fit.support] - 1
    sklearn_private.store_fit(estimator, given.X, fit.svm, fit.support, numbers, fit.rounds)
    if has_probabilities(estimator):
        sigmoids = partial(pair_sigmoids, rows, request, given.seed, resources)
        # A search's scorer may never ask for a probability. With a nu, a fold may be infeasible.
        if overrides.solved and not (as_libsvm or request.cell.nu):
            estimator.put_off_sigmoids(sigmoids)
            return
        fitted, slack = sigmoids()
        if math.isinf(slack):
            raise UnsolvableError(INFEASIBLE)
        if as_libsvm and slack > request.tol:
            raise UnsolvableError(FREE_INTERCEPT)
        sklearn_private.store_sigmoids(estimator, fitted)


def _scorer(estimator: Any, X: Any) -> Scorer | None:
    """Return our scorer, unless we have left the fit to LIBSVM, or the rows' squares overflow."""
    was_ours = vars(estimator).get("accelerated_")
    if was_ours is False or estimator.kernel not in (RBF, LINEAR, POLY):
        return None
    if not (was_ours or _can_score_a_stock_model(estimator)):
        return None
    if not is_within_magnitude(stored_values(X)):
        return None
    model = sklearn_private.model_of(estimator)
    return Scorer(model, _threads_for(X.shape[0] * len(model.codes)))


def _can_score_a_stock_model(estimator: Any) -> bool:
    has_degree = estimator.kernel != POLY or estimator.degree >= 1
    if not (has_degree and sklearn_private.can_replace_libsvm() and len(estimator.support_)):
        return False
    # LIBSVM leaves out a class whose rows all weigh 0.
    has_all_classes = not has_classes(estimator) or len(estimator.n_support_) == len(
        estimator.classes_
    )
    return has_all_classes and is_within_magnitude(stored_values(estimator.support_vectors_))


def _classes(estimator: Any, X: Any) -> Any:
    scorer = _scorer(estimator, X)
    return scorer.decisions(X).predictions if scorer else None


def _numbers(estimator: Any, X: Any) -> Floats | None:
    scorer = _scorer(estimator, X)
    return scorer.scores(X)[0] if scorer else None


def _inliers(estimator: Any, X: Any) -> Floats | None:
    scores = _numbers(estimator, X)
    return None if scores is None else np.where(scores > 0, 1.0, -1.0)


def _one_score(estimator: Any, X: Any) -> Floats | None:
    scores = _numbers(estimator, X)
    return None if scores is None else scores[:, None]


def _scores(estimator: Any, X: Any) -> Floats | None:
    scorer = _scorer(estimator, X)
    return np.ascontiguousarray(-scorer.scores(X).T) if scorer else None


def _probabilities(estimator: Any, X: Any) -> Floats | None:
    scorer = _scorer(estimator, X)
    return probabilities(estimator, scorer, X) if scorer else None


_FOR_CLASSES = sklearn_private.libsvm_methods(
    _fit, predict=_classes, decision_function=_scores, predict_proba=_probabilities
)
_FOR_A_REGRESSION = sklearn_private.libsvm_methods(_fit, predict=_numbers)
# What takes the place of LIBSVM in each of scikit-learn's classes.
METHODS = {
    "SVC": _FOR_CLASSES,
    "NuSVC": _FOR_CLASSES,
    "SVR": _FOR_A_REGRESSION,
    "NuSVR": _FOR_A_REGRESSION,
    "OneClassSVM": sklearn_private.libsvm_methods(
        _fit, predict=_inliers, decision_function=_one_score
    ),
}
