"""scikit-learn's searches, with their SVMs solved in batches. Users' pickles name this module."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import model_selection
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import indexable

from krkgpu.api import scorers, sklearn_private
from krkgpu.api.backend_choice import AUTO, backend_name
from krkgpu.api.candidates import (
    Candidate,
    CandidateMaker,
    with_params,
)
from krkgpu.api.evaluation import Evaluation
from krkgpu.api.fold_batch import Search, Split, takes_common_scorers
from krkgpu.api.nested import backends_named_in, restore_stock_classes
from krkgpu.api.sklearn_private import Outcome
from krkgpu.api.solving import Overrides, overriding
from krkgpu.api.threads import thread_count
from krkgpu.backends.cuda import current_card
from krkgpu.backends.registry import BACKENDS, REFEREE, listing
from krkgpu.support.errors import BackendUnavailableError, log


def run_search(
    cv: Any,
    candidates_of: Callable[[Any], Iterable[dict[str, Any]]],
    X: Any,
    y: Any,
    params: Any,
    is_patched: bool,
) -> list[str | None]:
    """Do all that a search's `fit` does. Return each candidate's obstacle."""
    scorer = sklearn_private.checked_scorer(cv)  # Before the candidates, as in scikit-learn.
    every_params = list(candidates_of(cv))
    X, y = indexable(X, y)
    routed = sklearn_private.routed(cv, X, params)
    candidates = list(map(CandidateMaker(cv.estimator).make, every_params))
    splits = _splits(cv, X, y, routed.split)
    fits = len(splits) * len(candidates)
    if cv.verbose > 0:
        print(
            f"Fitting {len(splits)} folds for each of {len(candidates)} candidates, "
            f"totalling {fits} fits"
        )
    if not candidates or not splits:
        raise ValueError(
            "No fits were performed. Was the CV iterator empty? Were there no candidates?"
        )
    backend = _named_backend(cv, is_patched)
    rows = max(len(train) for train, _ in splits)
    _assign_backends(candidates, backend, rows, fits)
    search = Search(
        estimator=cv.estimator,
        X=X,
        y=y,
        scorer=scorer,
        common=_common_scorers(cv) if takes_common_scorers(routed) else None,
        default_scorer=_default_scorer(cv),
        params=routed,
        return_train_score=cv.return_train_score,
        error_score=cv.error_score,
        backend=backend,
        card=_callers_card(cv.estimator, candidates, backend, rows),
        threads=thread_count(cv.n_jobs),
        is_patched=is_patched,
    )
    evaluation = Evaluation(search, candidates, splits, cv.n_jobs, cv.pre_dispatch, cv.verbose)
    outcomes = evaluation.run()
    results = sklearn_private.cv_results(every_params, outcomes)
    _choose_winner(cv, results, outcomes[0])
    for winner in _winners(cv, results):
        evaluation.cross_check(winner)
    if cv.refit:
        _refit(cv, search, candidates[cv.best_index_])
    cv.scorer_ = sklearn_private.shown_scorer(scorer)
    cv.cv_results_ = results
    return [candidate.obstacle for candidate in candidates]


def _named_backend(cv: Any, is_patched: bool) -> str | None:
    """Return the backend that the search imposes on all its SVMs, if it does."""
    if is_patched:
        return REFEREE
    return None if cv.backend == AUTO else cv.backend


def _assign_backends(candidates: list[Candidate], named: str | None, rows: int, fits: int) -> None:
    """Give each SVM the search's backend, or else its own, or else the one that suits the size."""
    for candidate in candidates:
        if candidate.svm is not None:
            asked = named or getattr(candidate.svm, "backend", None) or AUTO
            candidate.backend = backend_name(asked, rows, fits)


def _callers_card(
    estimator: Any, candidates: list[Candidate], named: str | None, rows: int
) -> int | None:
    """Return the current card if a fit may need it, for joblib's workers would start on card 0."""
    names = {candidate.backend for candidate in candidates}
    if nested := [candidate.params for candidate in candidates if candidate.is_nested]:
        names |= {
            backend_name(named or own, rows) for own in backends_named_in([estimator, nested])
        }
    if not any(name in BACKENDS and listing(name).gpu for name in names):
        return None
    try:
        return current_card()
    except BackendUnavailableError:  # The first fit says so.
        return None


def _default_scorer(cv: Any) -> str:
    return "r2" if is_regressor(cv.estimator) else "accuracy"


def _common_scorers(cv: Any) -> dict[str | None, str] | None:
    """Return the scorer of each metric, if all are among those that `scorers` computes."""
    scoring = cv.scoring or _default_scorer(cv)
    known = scorers.REGRESSION_SCORERS if is_regressor(cv.estimator) else scorers.CLASS_SCORERS
    named: dict[Any, Any]
    if isinstance(scoring, str):
        named = {None: scoring}
    elif callable(scoring):
        return None
    else:
        named = scoring if isinstance(scoring, dict) else {name: name for name in scoring}
    are_common = all(isinstance(name, str) and name in known for name in named.values())
    return named if are_common else None


def _splits(cv: Any, X: Any, y: Any, params: dict[str, Any]) -> list[Split]:
    splitter = model_selection.check_cv(cv.cv, y, classifier=is_classifier(cv.estimator))
    cv.n_splits_ = splitter.get_n_splits(X, y, **params)
    splits = [
        (np.asarray(train), np.asarray(test)) for train, test in splitter.split(X, y, **params)
    ]
    if len(splits) != cv.n_splits_:
        raise sklearn_private.inconsistent_splits(cv.n_splits_, len(splits))
    return splits


def _choose_winner(cv: Any, results: dict[str, Any], first: Outcome) -> None:
    """Set the attributes that name the best candidate, by scikit-learn's rules."""
    cv.multimetric_ = isinstance(first["test_scores"], dict)
    metric = "score"
    if cv.multimetric_:
        sklearn_private.check_refit(cv, first["test_scores"])
        metric = cv.refit
    if cv.refit or not cv.multimetric_:
        cv.best_index_ = sklearn_private.best_index(cv, results, metric)
        if not callable(cv.refit):
            cv.best_score_ = results[f"mean_test_{metric}"][cv.best_index_]
        cv.best_params_ = results["params"][cv.best_index_]


def _winners(cv: Any, results: dict[str, Any]) -> set[int]:
    """Return the winner. Several metrics and no refit make none, so return the best by each."""
    if cv.refit or not cv.multimetric_:
        return {int(cv.best_index_)}
    ranks = [results[name] for name in results if name.startswith("rank_test_")]
    return {int(np.argmin(by_metric)) for by_metric in ranks}


def _refit(cv: Any, search: Search, winner: Candidate) -> None:
    """Fit the winner on all rows, and deliver it as the class that the user gave."""
    has_stand_ins = not search.is_patched and (winner.svm is not None or winner.is_nested)
    if has_stand_ins:
        best = with_params(cv.estimator, winner.params)
    else:
        best = clone(cv.estimator).set_params(**clone(winner.params, safe=False))
    backend = search.backend if winner.svm is None else winner.backend
    overrides = Overrides(
        backend, search.threads, by_scikit_learn=winner.rescored, as_libsvm=winner.is_nested
    )
    start = time.perf_counter()
    with overriding(overrides):
        if search.y is None:
            best.fit(search.X, **search.params.fit)
        else:
            best.fit(search.X, search.y, **search.params.fit)
    if has_stand_ins:
        restore_stock_classes(best)
    cv.best_estimator_ = best
    cv.refit_time_ = time.perf_counter() - start
    if hasattr(best, "feature_names_in_"):
        cv.feature_names_in_ = best.feature_names_in_


class _Accelerated:
    """What the searches share. A subclass says only which candidates there are."""

    _stock: ClassVar[type[Any]]
    backend: str

    def __init__(self, *arguments: Any, backend: str = AUTO, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.backend = backend

    @staticmethod
    def _candidates(cv: Any) -> Iterable[dict[str, Any]]:
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Run the search, as scikit-learn's class does."""
        if self.backend != AUTO:
            listing(self.backend)
        if not sklearn_private.can_run_searches():
            self._stock.fit(self, X, y, **params)
            self.accelerated_ = np.zeros(len(vars(self)["cv_results_"]["params"]), bool)
            return self
        if sklearn_private.runs_like(self, self._stock):
            obstacles = run_search(self, self._candidates, X, y, params, is_patched=False)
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
        """Leave out `accelerated_` if scikit-learn made all fits, since its own tests ask that."""
        hidden = [] if np.any(getattr(self, "accelerated_", True)) else ["accelerated_"]
        return [name for name in super().__dir__() if name not in hidden]


class GridSearchCV(_Accelerated, model_selection.GridSearchCV):
    """`sklearn.model_selection.GridSearchCV`, faster for anything that holds an SVC or an SVR.

    The arguments and attributes are scikit-learn's, and these:

    backend : "auto" for the estimator's own or else the CPU, or a card if the search is large; or a
        name that `krkgpu doctor` lists.
    accelerated_ : for each candidate, whether the backend solved it. scikit-learn has fitted the
        others, and a line in the log `krkgpu` says why.
    """

    _stock = model_selection.GridSearchCV

    @sklearn_private.with_backend_argument(_stock, default=AUTO)
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)

    @staticmethod
    def _candidates(cv: Any) -> Iterable[dict[str, Any]]:
        return model_selection.ParameterGrid(cv.param_grid)


class RandomizedSearchCV(_Accelerated, model_selection.RandomizedSearchCV):
    """`sklearn.model_selection.RandomizedSearchCV`, which draws the same candidates.

    It adds `backend` and `accelerated_`, as `krkgpu.GridSearchCV` does.
    """

    _stock = model_selection.RandomizedSearchCV

    @sklearn_private.with_backend_argument(_stock, default=AUTO)
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)

    @staticmethod
    def _candidates(cv: Any) -> Iterable[dict[str, Any]]:
        return model_selection.ParameterSampler(
            cv.param_distributions, cv.n_iter, random_state=cv.random_state
        )


def fit_patched(cv: Any, class_name: str, stock_fit: Any, X: Any, y: Any, params: Any) -> Any:
    """Fit one of scikit-learn's own searches on our loop, without a word in the log."""
    ours: Any = {"GridSearchCV": GridSearchCV, "RandomizedSearchCV": RandomizedSearchCV}[class_name]
    if not (sklearn_private.can_run_searches() and sklearn_private.runs_like(cv, ours._stock)):
        return stock_fit(cv, X, y, **params)
    obstacles = run_search(cv, ours._candidates, X, y, params, is_patched=True)
    cv.accelerated_ = np.array([obstacle is None for obstacle in obstacles], bool)
    return cv
