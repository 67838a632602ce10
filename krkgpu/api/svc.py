"""scikit-learn's SVC, fitted and scored by our solver."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn import svm

from krkgpu.api import sklearn_private
from krkgpu.api.fitting import (
    Fit,
    Request,
    TrainingRows,
    backend_name,
    fit_many,
    resources_for,
    rows_of,
)
from krkgpu.api.inner_folds import pair_sigmoids
from krkgpu.api.sklearn_private import LateSigmoids, Validated
from krkgpu.api.threads import thread_count
from krkgpu.backends.registry import listing
from krkgpu.solver.cpu.scoring import Scorer
from krkgpu.support.arrays import Floats
from krkgpu.support.errors import InputError, log
from krkgpu.support.limits import (
    MAX_DEGREE,
    MAX_EXPONENT,
    MIN_TOL,
    check_class_count,
    is_within_magnitude,
)
from krkgpu.support.sparse import row_blocks, stored_values
from krkgpu.svm.kernel import LINEAR, POLY, RBF, Kernel
from krkgpu.svm.platt import coupled, logistic
from krkgpu.svm.problem import Cell

PAST_LIMITS = "data past our limits"
NOT_CONVERGED = "a fit that did not converge"
NO_COEFFICIENTS = "a backend that hides its coefficients"


class UnsolvableError(Exception):
    """A fit must be left to scikit-learn. The message completes "it was fitted there for ..."."""


class Overrides(NamedTuple):
    """What a search says about the fits that it makes, without changing their parameters."""

    backend: str | None = None
    threads: int | None = None
    by_scikit_learn: bool = False
    solved: Fit | None = None  # The search has already solved it.


_NO_OVERRIDES = Overrides()
_overrides = ContextVar("overrides", default=_NO_OVERRIDES)


@contextmanager
def overriding(overrides: Overrides) -> Iterator[None]:
    token = _overrides.set(overrides)
    try:
        yield
    finally:
        _overrides.reset(token)


def obstacle_in(svc: Any) -> str | None:
    """Return why an SVC with valid arguments must be left to scikit-learn, if it must."""
    if svc.kernel not in (RBF, LINEAR, POLY):
        return "its kernel"
    if svc.kernel == POLY and svc.coef0 < 0:
        return "a negative coef0"
    if svc.max_iter != -1:
        return "max_iter"
    if math.isinf(svc.C):
        return "an infinite C"
    sizes = [svc.C]
    if svc.kernel != LINEAR and not isinstance(svc.gamma, str):
        sizes.append(svc.gamma)
    is_sized = all(2.0**-MAX_EXPONENT <= float(size) <= 2.0**MAX_EXPONENT for size in sizes)
    has_degree = svc.kernel != POLY or 1 <= svc.degree <= MAX_DEGREE
    return None if is_sized and has_degree and svc.tol >= MIN_TOL else "arguments past our limits"


def training_rows(svc: Any, given: Validated) -> TrainingRows:
    """As in LIBSVM, a row whose weight is 0 or less does not train."""
    y, classes, weights = given.y.astype(np.int64), len(svc.classes_), None
    if given.weights.size:
        if given.weights.ndim != 1 or not np.isfinite(given.weights).all():
            raise UnsolvableError("invalid row weights")
        weights = np.maximum(given.weights, 0.0)
        if not np.bincount(y, weights).all():
            raise UnsolvableError("a class whose rows all weigh 0")
    try:
        check_class_count("y", classes)
        return TrainingRows(rows_of(given.X), y, classes, weights)
    except InputError as error:
        raise UnsolvableError(PAST_LIMITS) from error


def request_of(svc: Any, gamma: float, class_weights: Floats, backend: str | None) -> Request:
    """`backend` is the search's, which wins over the estimator's own."""
    weights = tuple(class_weights.tolist())
    if not all(0 < weight < math.inf for weight in weights):
        raise UnsolvableError("class weights that are zero or invalid")
    if svc.kernel != LINEAR and not 0 < gamma < math.inf:
        raise UnsolvableError(PAST_LIMITS)
    cell = Cell(float(svc.C), Kernel.of(svc.kernel, gamma, svc.degree, svc.coef0))
    name = backend_name(backend or getattr(svc, "backend", None))
    return Request(cell, float(svc.tol), None if set(weights) == {1.0} else weights, name)


def has_probabilities(svc: Any) -> bool:
    return getattr(svc, "probability", False) not in (False, "deprecated")


def _fit(svc: Any, given: Validated) -> bool:
    """Fit with our solver if it can, and return whether it has."""
    svc.accelerated_ = False
    vars(svc).pop("_late_sigmoids", None)
    if svc.backend not in (None, "auto"):
        listing(str(svc.backend))
    if _overrides.get().by_scikit_learn:
        return False
    try:
        _solve(svc, given, _overrides.get())
    except UnsolvableError as error:
        log.info("scikit-learn fitted an %s, for %s", type(svc).__name__, error)
        return False
    svc.accelerated_ = True
    return True


def _solve(svc: Any, given: Validated, overrides: Overrides) -> None:
    if obstacle := obstacle_in(svc):
        raise UnsolvableError(obstacle)
    rows, resources = training_rows(svc, given), resources_for(overrides.threads or thread_count())
    request = request_of(svc, sklearn_private.gamma_of(svc), svc.class_weight_, overrides.backend)
    try:
        fits = (stack.fit(0) for stack in fit_many(rows, [request], resources))
        fit = overrides.solved or next(iter(list(fits)), None)
    except InputError as error:
        raise UnsolvableError(PAST_LIMITS) from error
    if fit is None:
        raise UnsolvableError(NO_COEFFICIENTS)
    if fit.converged is False:
        raise UnsolvableError(NOT_CONVERGED)
    numbers = fit.support
    if rows.weights is not None:  # LIBSVM numbers only the rows that train.
        numbers = np.cumsum(rows.weights > 0)[fit.support] - 1
    sklearn_private.store_fit(svc, given.X, fit.svm, fit.support, numbers, fit.rounds)
    if has_probabilities(svc):
        sigmoids = partial(pair_sigmoids, rows, request, given.seed, resources)
        if overrides.solved:  # The search's scorer may never ask for a probability.
            svc.put_off_sigmoids(sigmoids)
        else:
            sklearn_private.store_sigmoids(svc, sigmoids())


def _scorer(svc: Any, X: Any) -> Scorer | None:
    """Return None where LIBSVM is to score: it has fitted the model, or the squares overflow."""
    is_ours = getattr(svc, "accelerated_", False) and svc.kernel in (RBF, LINEAR, POLY)
    if not is_ours or not is_within_magnitude(stored_values(X)):
        return None
    return Scorer(sklearn_private.model_of(svc), _overrides.get().threads or thread_count())


def _predict(svc: Any, X: Any) -> Any:
    scorer = _scorer(svc, X)
    return scorer.calls(X).classes if scorer else None


def _scores(svc: Any, X: Any) -> Floats | None:
    scorer = _scorer(svc, X)
    return np.ascontiguousarray(-scorer.scores(X).T) if scorer else None


def _probabilities(svc: Any, X: Any) -> Floats | None:
    if not (scorer := _scorer(svc, X)):
        return None
    slopes, intercepts = sklearn_private.sigmoids_of(svc)
    blocks = (scorer.scores(X[part]) for part in row_blocks(X.shape[0], len(svc.classes_) ** 2))
    return np.concatenate(
        [coupled(logistic(slopes[:, None] * scores + intercepts[:, None])) for scores in blocks]
    )


def as_class(estimator: Any, kind: type[Any]) -> Any:
    """Return a shallow copy of an estimator, as an instance of a related class."""
    twin = object.__new__(kind)
    vars(twin).update(vars(estimator))
    if issubclass(kind, SVC):
        vars(twin).setdefault("backend", None)
    else:
        for name in ("backend", "accelerated_"):
            vars(twin).pop(name, None)
    return twin


class SVC(LateSigmoids, svm.SVC):
    """`sklearn.svm.SVC`, fitted and scored by krkgpu's solver.

    The arguments and attributes are scikit-learn's, and these:

    backend : None for the CPU, "auto" for the fastest usable one, or a name that `krkgpu doctor`
        lists.
    accelerated_ : whether the backend has fitted it. If not, scikit-learn has.
    """

    def __init__(self, *, backend: str | None = None, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.backend = backend

    __init__.__signature__ = sklearn_private.with_backend_argument(svm.SVC, None)  # type: ignore[attr-defined]

    def to_sklearn(self) -> Any:
        """Return a copy as a stock `SVC`, which is stored and served without krkgpu."""
        self.complete_sigmoids()
        return copy.deepcopy(as_class(self, svm.SVC))


LIBSVM_METHODS = sklearn_private.libsvm_methods(_fit, _predict, _scores, _probabilities)
for _name, _method in LIBSVM_METHODS.items():
    setattr(SVC, _name, _method)
