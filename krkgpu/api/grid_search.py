"""scikit-learn's searches, with their SVMs solved in batches. Users' pickles name this module."""

import time
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import model_selection
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import indexable

from krkgpu.api import scorers, sklearn_private
from krkgpu.api.candidates import (
    Candidate,
    CandidateMaker,
    last_step,
    with_last_step,
    with_params,
)
from krkgpu.api.estimators import STOCK_CLASSES, as_ours, as_stock
from krkgpu.api.evaluation import Evaluation
from krkgpu.api.fold_batch import Search, takes_common_scorers
from krkgpu.api.sklearn_private import Outcome
from krkgpu.api.solving import Overrides, overriding
from krkgpu.api.threads import thread_count
from krkgpu.backends.registry import listing
from krkgpu.support.errors import log

_AUTO = "auto"


def run_search(cv: Any, every_params: list[dict[str, Any]], X: Any, y: Any, params: Any) -> Any:
    """Do for these candidates all that a search's `fit` does. Return them, with their obstacles."""
    scorer, (X, y) = sklearn_private.checked_scorer(cv), indexable(X, y)
    routed, backend = sklearn_private.routed(cv, X, params), cv.backend
    for_numbers = is_regressor(cv.estimator)
    known = scorers.REGRESSION_SCORERS if for_numbers else scorers.CLASS_SCORERS
    default = "r2" if for_numbers else "accuracy"
    common = _common_scorers(cv.scoring or default, known)
    search = Search(
        estimator=cv.estimator,
        X=X,
        y=y,
        scorer=scorer,
        common=common if takes_common_scorers(routed) else None,
        default_scorer=default,
        params=routed,
        return_train_score=cv.return_train_score,
        error_score=cv.error_score,
        backend=None if backend == _AUTO else backend,
        default_backend=backend,
        threads=thread_count(cv.n_jobs),
    )
    candidates = list(map(CandidateMaker(cv.estimator).make, every_params))
    splits = _splits(cv, search)
    if cv.verbose > 0:
        fits = len(splits) * len(candidates)
        print(
            f"Fitting {len(splits)} folds for each of {len(candidates)} candidates, "
            f"totalling {fits} fits"
        )
    if not candidates or not splits:
        raise ValueError(
            "No fits were performed. Was the CV iterator empty? Were there no candidates?"
        )
    outcomes = Evaluation(search, candidates, splits, cv.n_jobs, cv.pre_dispatch, cv.verbose).run()
    results = sklearn_private.cv_results(every_params, outcomes)
    _choose_winner(cv, results, outcomes[0])
    if cv.refit:
        _refit(cv, search, candidates[cv.best_index_])
    cv.scorer_, cv.cv_results_ = sklearn_private.shown_scorer(scorer), results
    return candidates


def _common_scorers(scoring: Any, known: Collection[str]) -> dict[str | None, str] | None:
    named: dict[Any, Any]
    if isinstance(scoring, str):
        named = {None: scoring}
    elif callable(scoring):
        return None
    else:
        named = scoring if isinstance(scoring, dict) else {name: name for name in scoring}
    are_common = all(isinstance(name, str) and name in known for name in named.values())
    return named if are_common else None


def _splits(cv: Any, search: Search) -> list[Any]:
    X, y, params = search.X, search.y, search.params.split
    splitter = model_selection.check_cv(cv.cv, y, classifier=is_classifier(cv.estimator))
    cv.n_splits_ = splitter.get_n_splits(X, y, **params)
    splits = [(np.asarray(a), np.asarray(b)) for a, b in splitter.split(X, y, **params)]
    if len(splits) != cv.n_splits_:
        raise ValueError(
            "cv.split and cv.get_n_splits return inconsistent results. "
            f"Expected {cv.n_splits_} splits, got {len(splits)}"
        )
    return splits


def _choose_winner(cv: Any, results: dict[str, Any], first: Outcome) -> None:
    cv.multimetric_, metric = isinstance(first["test_scores"], dict), "score"
    if cv.multimetric_:
        sklearn_private.check_refit(cv, first["test_scores"])
        metric = cv.refit
    if cv.refit or not cv.multimetric_:
        cv.best_index_ = sklearn_private.best_index(cv, results, metric)
        if not callable(cv.refit):
            cv.best_score_ = results[f"mean_test_{metric}"][cv.best_index_]
        cv.best_params_ = results["params"][cv.best_index_]


def _refit(cv: Any, search: Search, winner: Candidate) -> None:
    """Fit the winner on all rows, and deliver it as the class that the user gave."""
    best, backend = with_params(cv.estimator, winner.params), search.backend
    is_stock = type(winner.svm) in STOCK_CLASSES
    if winner.svm is not None:
        backend = search.backend_for(winner.svm)
    if is_stock:
        best = with_last_step(best, as_ours(last_step(best)[1]))
    start, given = time.perf_counter(), [search.X] if search.y is None else [search.X, search.y]
    with overriding(Overrides(backend, search.threads, by_scikit_learn=winner.rescored)):
        best.fit(*given, **search.params.fit)
    if is_stock:
        best = with_last_step(best, as_stock(last_step(best)[1]))
    cv.best_estimator_, cv.refit_time_ = best, time.perf_counter() - start
    if hasattr(best, "feature_names_in_"):
        cv.feature_names_in_ = best.feature_names_in_


class _Accelerated:
    """What the searches share. A subclass says only which candidates there are."""

    _stock: ClassVar[type[Any]]
    backend: str

    def __init__(self, *arguments: Any, backend: str = _AUTO, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.backend = backend

    def _candidates(self) -> Iterable[dict[str, Any]]:
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Run the search, as scikit-learn's class does."""
        if self.backend != _AUTO:
            listing(self.backend)
        if sklearn_private.runs_like(self, self._stock):
            sklearn_private.checked_scorer(self)  # Before the candidates, as in scikit-learn.
            candidates = run_search(self, list(self._candidates()), X, y, params)
            obstacles = [candidate.obstacle for candidate in candidates]
        else:
            self._stock.fit(self, X, y, **params)
            obstacles = ["a search of its own" for _ in vars(self)["cv_results_"]["params"]]
        self.accelerated_ = np.array([obstacle is None for obstacle in obstacles], bool)
        if reasons := Counter(filter(None, obstacles)):
            why = "; ".join(f"{count} for {reason}" for reason, count in reasons.items())
            log.warning(
                f"scikit-learn fitted {reasons.total()} of {len(obstacles)} candidates: {why}"
            )
        return self

    def __dir__(self) -> list[str]:
        """A search that scikit-learn did alone lists just its results, as its tests ask."""
        hidden = [] if np.any(getattr(self, "accelerated_", True)) else ["accelerated_"]
        return [name for name in super().__dir__() if name not in hidden]


class GridSearchCV(_Accelerated, model_selection.GridSearchCV):
    """`sklearn.model_selection.GridSearchCV`, faster for an SVC or an SVR, also after other steps.

    The arguments and attributes are scikit-learn's, and these:

    backend : "auto" for the estimator's own or else the fastest usable one, or a name that
        `krkgpu doctor` lists.
    accelerated_ : for each candidate, whether the backend solved it. scikit-learn has fitted the
        others, and a line in the log `krkgpu` says why.
    """

    _stock = model_selection.GridSearchCV

    @sklearn_private.with_backend_argument(_stock, default=_AUTO)
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)

    def _candidates(self) -> Iterable[dict[str, Any]]:
        return model_selection.ParameterGrid(self.param_grid)
