"""scikit-learn's GridSearchCV, with its SVCs solved in batches.

scikit-learn's own `fit` does the search: it clones, splits, scores, ranks and refits. All that
changes is the `fit` of each clone. The first to meet a fold fits the preprocessing, and solves the
SVCs of all candidates that share it. The others take their part of that.
"""

import copy
import itertools
import threading
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import joblib
import numpy as np
from sklearn import model_selection
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC

from krkgpu.api.classifier import backend_name, create_backend
from krkgpu.api.solved_svc import SolvedSVC, obstacle_in, solve_svcs
from krkgpu.backends.base import Backend
from krkgpu.backends.registry import listing
from krkgpu.support.errors import log


class GridSearchCV(model_selection.GridSearchCV):
    """`sklearn.model_selection.GridSearchCV`, faster for an SVC or a Pipeline that ends in one.

    The arguments and attributes are scikit-learn's, and these:

    backend : "auto" for the fastest usable one, or a name that `krkgpu doctor` lists.
    accelerated_ : for each candidate, whether the backend solved it. scikit-learn has fitted the
        others, and a line in the log `krkgpu` says why.
    """

    estimator: Any
    cv: Any

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        *,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: Any = "2*n_jobs",
        error_score: Any = np.nan,
        return_train_score: bool = False,
        backend: str = "auto",
    ) -> None:
        super().__init__(
            estimator,
            param_grid,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.backend = backend

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Run the search, as scikit-learn's class does."""
        if self.backend != "auto":
            listing(self.backend)
        candidates = _candidates(self.estimator, self.param_grid)
        if type(self)._run_search is not GridSearchCV._run_search:  # The order is then unknown.
            candidates = [_Candidate(obstacle="a search of its own") for _ in candidates]
        if all(candidate.obstacle for candidate in candidates):
            super().fit(X, y, **params)
        else:
            self._fit_in_batches(candidates, X, y, params)
        self.accelerated_ = np.array([not candidate.obstacle for candidate in candidates], bool)
        if reasons := Counter(candidate.obstacle for candidate in candidates if candidate.obstacle):
            why = "; ".join(f"{count} for {reason}" for reason, count in reasons.items())
            log.warning(
                f"scikit-learn fitted {reasons.total()} of {len(candidates)} candidates: {why}"
            )
        return self

    def __dir__(self) -> list[str]:
        """A search that scikit-learn did alone lists just scikit-learn's results, as its tests
        ask."""
        hidden = [] if np.any(getattr(self, "accelerated_", True)) else ["accelerated_"]
        return [name for name in super().__dir__() if name not in hidden]

    def _fit_in_batches(
        self, candidates: list["_Candidate"], X: Any, y: Any, params: dict[str, Any]
    ) -> None:
        self._validate_params()
        given, splitter = (
            (self.estimator, self.cv),
            model_selection.check_cv(self.cv, y, classifier=True),
        )
        backend = create_backend(backend_name(self.backend), self.n_jobs)
        self.cv = counted_splitter = _CountedSplitter(splitter)
        shared = _SharedFits(candidates, counted_splitter, backend)
        try:
            # The fits meet in this process, so the jobs are threads. LIBSVM releases the GIL.
            with (
                shared.template(self.estimator) as self.estimator,
                joblib.parallel_config("threading"),
            ):
                super().fit(X, y, **params)
        finally:
            self.estimator, self.cv = given
            self.__dict__.update(
                {k: splitter for k, v in vars(self).items() if v is counted_splitter}
            )


class _CountedSplitter:
    """A splitter that notes how many splits it has said there are."""

    def __init__(self, splitter: Any) -> None:
        self._splitter, self.count = splitter, 0

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._splitter, name)

    def get_n_splits(self, *arguments: Any, **options: Any) -> int:
        self.count = self._splitter.get_n_splits(*arguments, **options)
        return self.count


@dataclass
class _Candidate:
    svc: Any = None  # Not fitted.
    preprocessing: Hashable = None  # Equal for candidates that differ only in the SVC.
    obstacle: str | None = None  # Why it is left to scikit-learn.


def _candidates(estimator: Any, grid: Any) -> list[_Candidate]:
    try:
        every = list(model_selection.ParameterGrid(grid))
    except (TypeError, ValueError):  # scikit-learn will say what is wrong.
        return []
    return [_candidate(estimator, params) for params in every]


def _candidate(estimator: Any, params: dict[str, Any]) -> _Candidate:
    if type(estimator) is not SVC and not isinstance(estimator, Pipeline):
        return _Candidate(obstacle="not being an SVC")
    try:
        path, svc = _last_step(clone(estimator).set_params(**clone(params, safe=False)))
        if type(svc) is not SVC:
            return _Candidate(obstacle="not being an SVC")
        svc._validate_params()
    except Exception:
        return _Candidate(obstacle="invalid arguments")
    others: list[Any] = [
        (name, type(value), value if np.isscalar(value) else id(value))
        for name, value in params.items()
        if not f"{name}__".startswith(path)
    ]
    return _Candidate(svc, tuple(others), obstacle_in(svc))


def _last_step(estimator: Any) -> tuple[str, Any]:
    """Return the prefix of its parameters' names, and the step."""
    if not isinstance(estimator, Pipeline):
        return "", estimator
    name, step = estimator.steps[-1]
    path, last = _last_step(step)
    return f"{name}__{path}", last


def _with_last_step(estimator: Any, last: Any) -> Any:
    """Return a copy that shares all other steps."""
    if not isinstance(estimator, Pipeline):
        return last
    twin, (name, step) = copy.copy(estimator), estimator.steps[-1]
    twin.steps = [*estimator.steps[:-1], (name, _with_last_step(step, last))]
    return twin


@dataclass
class _FoldFits:
    """Those of the candidates that share their preprocessing, on one fold."""

    y: Any
    estimator: Any = None  # With its preprocessing fitted.
    solved: dict[int, SolvedSVC | str] = field(default_factory=dict)  # Or why one is not.


class _SharedFits:
    def __init__(
        self, candidates: list[_Candidate], splitter: _CountedSplitter, backend: Backend
    ) -> None:
        self._candidates, self._splitter, self._backend = candidates, splitter, backend
        self._siblings: dict[Hashable, dict[int, Any]] = defaultdict(dict)
        for number, candidate in enumerate(candidates):
            if not candidate.obstacle:
                self._siblings[candidate.preprocessing][number] = candidate.svc
        self._ours = {number for siblings in self._siblings.values() for number in siblings}
        self._folds: dict[tuple[Hashable, int], _FoldFits] = {}
        self._lock = threading.Lock()

    @contextmanager
    def template(self, estimator: Any) -> Iterator[Any]:
        """Give a stock estimator, whose clone's clones have our `fit`.

        scikit-learn makes one for each candidate and fold, in that order, and one for the refit.
        """
        template, base, count = copy.copy(estimator), clone(estimator), itertools.count()

        def next_clone() -> Any:
            fresh, (number, fold) = (
                clone(estimator),
                divmod(next(count), max(self._splitter.count, 1)),
            )
            if number in self._ours:
                fresh.fit = partial(self._fit, fresh, number, fold)
            return fresh

        template.__sklearn_clone__, base.__sklearn_clone__ = lambda: base, next_clone
        try:
            yield template
        finally:
            del template.__sklearn_clone__  # A scorer may keep it.

    def _fit(
        self, estimator: Any, number: int, fold: int, X: Any, y: Any = None, **params: Any
    ) -> Any:
        del estimator.fit
        candidate, key = self._candidates[number], (self._candidates[number].preprocessing, fold)
        with self._lock:  # One batch at a time, which has all the jobs.
            if key not in self._folds:
                self._folds[key] = self._fit_fold(estimator, candidate, X, y, params)
            fits = self._folds[key]
            solved = fits.solved.pop(number, "data that it cannot take")
            if not fits.solved and fits.estimator is not None:
                del self._folds[key]
        if _last_step(estimator)[1].C != candidate.svc.C or not np.array_equal(y, fits.y):
            solved = "an unexpected order of the fits"
        if isinstance(solved, str):
            candidate.obstacle = solved
            return estimator.fit(X, y, **params)
        fitted = _with_last_step(fits.estimator, solved)
        estimator.__class__ = type(fitted)
        vars(estimator).update(vars(fitted))
        return estimator

    def _fit_fold(
        self, estimator: Any, candidate: _Candidate, X: Any, y: Any, params: dict[str, Any]
    ) -> _FoldFits:
        """Fit the estimator with an SVC that only takes what reaches it, and solve on that."""
        svc, fits = copy.copy(_last_step(estimator)[1]), _FoldFits(y)

        def solve(X: Any, y: Any, sample_weight: Any = None) -> Any:
            siblings = self._siblings[candidate.preprocessing]
            fits.solved = solve_svcs(self._backend, siblings, X, y, sample_weight)
            return svc

        svc.fit = solve
        fitted = _with_last_step(clone(estimator), svc)
        # Each candidate then fails in scikit-learn's own way, and with its message.
        with suppress(Exception):
            fits.estimator = fitted.fit(X, y, **params)
        return fits
