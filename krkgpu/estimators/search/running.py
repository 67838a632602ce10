"""All that a search's `fit` does: check, split, score the candidates, pick the winner, refit."""

import time
import warnings
from collections.abc import Iterable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn import get_config, model_selection
from sklearn.base import clone, is_classifier, is_outlier_detector, is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import indexable

from krkgpu.backends.cuda import current_gpu
from krkgpu.backends.registry import BACKENDS, OUR_CPU, listing
from krkgpu.estimators import sklearn_private
from krkgpu.estimators.backend_choice import AUTO, backend_name
from krkgpu.estimators.search.all_splits import AllSplits
from krkgpu.estimators.search.batch import CommonScorers, Search, Split
from krkgpu.estimators.search.candidates import Candidate, CandidateMaker, with_params
from krkgpu.estimators.search.loop import Loop
from krkgpu.estimators.search.nested import backends_named_in, restore_stock_classes
from krkgpu.estimators.sklearn_private import Outcome, Routed
from krkgpu.estimators.solving import Overrides, backend_of, overriding, own_backend
from krkgpu.estimators.threads import thread_count
from krkgpu.support.errors import BackendUnavailableError
from krkgpu.support.text import counted
from krkgpu.svm import free_intercepts
from krkgpu.svm.metrics import scorers
from krkgpu.svm.search import TIE_DECIMALS


class RunningSearch:
    """One call of `fit` on the search `cv`. Call `evaluate` once or more, and then `finish`.

    With `own_scorer`, the search has the command line's rules. Means that differ only by rounding
    then tie, and a fit that does not converge is kept, with a warning.
    """

    def __init__(
        self,
        cv: Any,
        X: Any,
        y: Any,
        params: dict[str, Any],
        is_patched: bool = False,
        own_scorer: CommonScorers | None = None,
    ) -> None:
        scorer = sklearn_private.checked_scorer(cv)
        X, y = indexable(X, y)
        routed = sklearn_private.routed(cv, X, params)
        if (
            own_scorer and "sample_weight" in routed.fit
        ):  # scikit-learn 1.6 keeps them from a scorer.
            routed.score["sample_weight"] = routed.fit["sample_weight"]
        self._cv = cv
        self._rounds_ties = own_scorer is not None
        self._maker = CandidateMaker(cv.estimator)
        self._search = Search(
            estimator=cv.estimator,
            X=X,
            y=y,
            scorer=scorer,
            common=own_scorer or _common_scorers(cv, routed),
            params=routed,
            return_train_score=cv.return_train_score,
            error_score=cv.error_score,
            backend=_named_backend(cv, is_patched),
            gpu=None,
            threads=thread_count(cv.n_jobs),
            is_patched=is_patched,
            keeps_unconverged=own_scorer is not None,
        )
        self._splits: list[Split] | None = None
        self.candidates: list[Candidate] = []
        self._outcomes: list[Outcome] = []
        self._more_results: dict[str, list[Any]] = {}
        self._loops: list[tuple[Loop, int]] = []  # For each candidate, with its number there.

    def evaluate(
        self,
        every_params: Iterable[dict[str, Any]],
        splitter: Any = None,
        more_results: dict[str, list[Any]] | None = None,
    ) -> dict[str, Any]:
        """Score more candidates, and return the `cv_results_` so far, with `more_results` in them.

        Unless a `splitter` is given, all calls have the same splits.
        """
        cv = self._cv
        candidates = list(map(self._maker.make, list(every_params)))
        if self._splits is None or splitter:
            self._splits = _splits(cv, splitter, self._search)
            self._all_splits = cache(partial(_all_splits, self._search, self._splits, candidates))
        splits = self._splits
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
        rows = max(len(train) for train, _ in splits)
        _assign_backends(candidates, self._search.backend, rows, fits)
        gpu = _callers_gpu(cv.estimator, candidates, self._search.backend, rows)

        loop = Loop(replace(self._search, gpu=gpu), candidates, splits, self._all_splits, cv)
        self._outcomes += loop.run()
        self._loops += [(loop, number) for number in range(len(candidates))]
        self.candidates += candidates
        params = [candidate.params for candidate in self.candidates]
        for name, values in (more_results or {}).items():
            self._more_results.setdefault(name, []).extend(values)
        self._results = sklearn_private.cv_results(cv, params, self._outcomes, self._more_results)
        self._rank_again()
        return self._results

    def finish(self) -> None:
        """Set the search's fitted attributes."""
        cv = self._cv
        _choose_winner(cv, self._results, self._outcomes[0])
        self._cross_check_winners()
        self._loops.clear()
        del self._all_splits  # Frees its kernel matrix for the refit.
        if all(candidate.is_too_free for candidate in self.candidates):
            warnings.warn(free_intercepts.WARNING, UserWarning, stacklevel=2)
        if stalled := sum(candidate.unconverged for candidate in self.candidates):
            warnings.warn(f"{counted(stalled, 'fit')} did not converge", ConvergenceWarning, 2)
        if cv.refit:
            _refit(cv, self._search, self.candidates[cv.best_index_])
        cv.scorer_ = sklearn_private.shown_scorer(self._search.scorer)
        cv.cv_results_ = self._results
        cv.accelerated_ = np.array([each.obstacle is None for each in self.candidates], bool)

    def _cross_check_winners(self) -> None:
        for winner in _winners(self._cv, self._results):
            loop, number = self._loops[winner]
            loop.cross_check(number)

    def _rank_again(self) -> None:
        """Rank the candidates that cannot win behind all others that have a score."""
        cannot_win = np.array(
            [each.is_too_free or each.unconverged > 0 for each in self.candidates]
        )
        if not cannot_win.any() and not self._rounds_ties:
            return
        for name in [name for name in self._results if name.startswith("rank_test_")]:
            means = self._results[name.replace("rank_", "mean_", 1)]
            if self._rounds_ties:
                means = means.round(TIE_DECIMALS)
            tiers = np.where(np.isnan(means), 2, cannot_win)
            losses = np.nan_to_num(-means)
            ranks = np.empty(len(means), np.int32)
            for tier in np.unique(tiers):
                own = losses[tiers == tier]
                ranks[tiers == tier] = 1 + np.sum(tiers < tier) + np.sort(own).searchsorted(own)
            self._results[name] = ranks


def _all_splits(search: Search, splits: list[Split], candidates: list[Candidate]) -> AllSplits:
    any_svm = next(
        candidate.svm
        for candidate in candidates
        if candidate.svm is not None and not callable(candidate.svm.kernel)
    )
    return AllSplits(search, splits, any_svm)


def _named_backend(cv: Any, is_patched: bool) -> str | None:
    """Return the backend that the search imposes on all its SVMs, if it does."""
    if is_patched:
        return OUR_CPU
    return None if cv.backend == AUTO else cv.backend or OUR_CPU


def _assign_backends(candidates: list[Candidate], named: str | None, rows: int, fits: int) -> None:
    """Give each SVM the search's backend, or else its own, or else the one that suits the size."""
    for candidate in candidates:
        if candidate.svm is not None:
            asked = named or own_backend(candidate.svm) or AUTO
            candidate.backend = backend_of(candidate.svm, asked, rows, fits)


def _callers_gpu(
    estimator: Any, candidates: list[Candidate], named: str | None, rows: int
) -> int | None:
    """Return the current GPU if a fit may need it, for joblib's workers would start on GPU 0."""
    names = {candidate.backend for candidate in candidates}
    if nested := [candidate.params for candidate in candidates if candidate.is_nested]:
        names |= {
            backend_name(named or own, rows) for own in backends_named_in([estimator, nested])
        }
    if not any(name in BACKENDS and listing(name).gpu for name in names):
        return None
    try:
        return current_gpu()
    except BackendUnavailableError:  # The first fit says so.
        return None


def _common_scorers(cv: Any, params: Routed) -> CommonScorers | None:
    """Return the scorers, if our table has them all and their arguments are at most row weights.

    With metadata routing, any argument may be meant for a step, or for one metric.
    """
    allowed = set() if get_config()["enable_metadata_routing"] else {"sample_weight"}
    if not set(params.score) <= allowed or is_outlier_detector(cv.estimator):
        return None
    scoring = cv.scoring or ("r2" if is_regressor(cv.estimator) else "accuracy")
    known = scorers.REGRESSION_SCORERS if is_regressor(cv.estimator) else scorers.CLASS_SCORERS
    named: dict[Any, Any]
    if isinstance(scoring, str):
        named = {None: scoring}
    elif callable(scoring):
        return None
    else:
        named = scoring if isinstance(scoring, dict) else {name: name for name in scoring}
    are_common = all(isinstance(name, str) and name in known for name in named.values())
    return CommonScorers(named) if are_common else None


def _splits(cv: Any, splitter: Any, search: Search) -> list[Split]:
    X, y, params = search.X, search.y, search.params.split
    is_given = splitter is not None
    if not is_given:
        splitter = model_selection.check_cv(cv.cv, y, classifier=is_classifier(cv.estimator))
        cv.n_splits_ = splitter.get_n_splits(X, y, **params)
    splits = [
        (np.asarray(train), np.asarray(test)) for train, test in splitter.split(X, y, **params)
    ]
    if is_given:
        cv.n_splits_ = len(splits)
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
    has_our_svms = not search.is_patched and (winner.svm is not None or winner.is_nested)
    if has_our_svms:
        best = with_params(cv.estimator, winner.params)
    else:
        best = clone(cv.estimator).set_params(**clone(winner.params, safe=False))
    backend = search.backend if winner.svm is None else winner.backend
    overrides = Overrides(
        backend,
        search.threads,
        as_libsvm=winner.is_nested,
        keeps_unconverged=search.keeps_unconverged,
        verdicts=search.verdicts,
    )
    start = time.perf_counter()
    with overriding(overrides):
        if search.y is None:
            best.fit(search.X, **search.params.fit)
        else:
            best.fit(search.X, search.y, **search.params.fit)
    if has_our_svms:
        restore_stock_classes(best)
    cv.best_estimator_ = best
    cv.refit_time_ = time.perf_counter() - start
    if hasattr(best, "feature_names_in_"):
        cv.feature_names_in_ = best.feature_names_in_
