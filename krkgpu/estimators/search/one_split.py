"""A batch on one split, for any candidates that share their preprocessing.

`prepare` and `finish` run the user's steps and scorers, and so stay in the caller's thread. `solve`
runs only our own code, in any thread.
"""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_regressor

from krkgpu.estimators import sklearn_private
from krkgpu.estimators.fitting import Fit, FitStack, Request, fit_many
from krkgpu.estimators.search.batch import (
    Result,
    Search,
    Split,
    draw_seed_as_a_fit_does,
    outcome_of,
    requests_of,
    shifts_of_free_intercepts,
)
from krkgpu.estimators.search.candidates import (
    Candidate,
    breaks_ties,
    last_step,
    only_transforms,
    with_last_step,
)
from krkgpu.estimators.search.nested import restore_stock_classes
from krkgpu.estimators.sklearn_private import kind_of
from krkgpu.estimators.solving import (
    FREE_INTERCEPT,
    NO_COEFFICIENTS,
    PAST_LIMITS,
    Overrides,
    UnsolvableError,
    has_given_kernel,
    overriding,
    training_rows,
    why_unconverged,
)
from krkgpu.estimators.svm import as_ours, as_stock
from krkgpu.solver.cpu.scoring import Scorer
from krkgpu.support.errors import InputError
from krkgpu.support.limits import is_within_magnitude
from krkgpu.support.resources import Resources
from krkgpu.support.sparse import stored_values
from krkgpu.svm.metrics.scorers import RANKINGS, Targets, Truth
from krkgpu.svm.problem import WHOLE
from krkgpu.svm.votes import Decisions, pairs_of

FAILED_STEP = "an error before the SVM was reached"


class ScoredRows(NamedTuple):
    """The held-out or the training rows, ready for the common scorers."""

    x: Any  # As they reach the SVM.
    truth: Truth | Targets


class OneSplit:
    """The fits of some candidates on one split. Call `prepare`, `solve` and `finish` in turn."""

    def __init__(self, search: Search, candidates: dict[int, Candidate], split: Split) -> None:
        self._search = search
        self._candidates = candidates
        self._split = split
        first = next(iter(candidates.values()))
        self._template = first.template
        if has_given_kernel(first.svm):  # The SVM then decides how the rows are cut.
            self._template = with_last_step(first.template, first.svm)
        self.obstacles: dict[int, str] = {}  # Of the candidates that are left to scikit-learn.
        self.requests: dict[int, Request] = {}
        self._fits: dict[Request, tuple[FitStack, int]] = {}
        self._too_free: set[Request] = set()
        self._steady: set[Request] = set()  # No optimal intercept changes their common scores.
        self._scored_rows: dict[str, ScoredRows | None] = {}  # By "test_scores" and "train_scores".
        # By the same, and by request and `break_ties`.
        self._scores: dict[tuple[str, Request, bool], Any] = {}
        self._fit_seconds = self._score_seconds = 0.0

    def prepare(self) -> None:
        """Fit the preprocessing, and catch the rows that reach the SVM."""
        start = time.perf_counter()
        try:
            self._fit_preprocessing()
        except Exception:  # Each candidate then fails in scikit-learn's way, and with its message.
            self.obstacles = dict.fromkeys(self._candidates, FAILED_STEP)
            return
        try:
            self.rows = training_rows(self._probe, self._probe.validated, self._search.verdicts)
        except UnsolvableError as error:
            self.obstacles = dict.fromkeys(self._candidates, str(error))
            return
        self.requests, self.obstacles = requests_of(self._candidates, self._probe, self.rows)
        self._fit_seconds += time.perf_counter() - start

    def solve(self, resources: Resources) -> None:
        """Fit all candidates, and compute the common scorers."""
        start = time.perf_counter()
        stacks = []
        try:
            if self.requests:
                stacks = list(fit_many(self.rows, self.requests.values(), resources))
        except InputError:
            self.obstacles |= dict.fromkeys(self.requests, PAST_LIMITS)
        solved = time.perf_counter()
        if not self._search.is_patched:
            stacks = [self._with_free_intercepts_at_an_end(stack) for stack in stacks]
        for stack in stacks:
            self._fits |= {request: (stack, k) for k, request in enumerate(stack.requests)}
        for side, rows in self._scored_rows.items():
            if stacks and rows:
                self._score_together(side, rows, stacks, resources.jobs)
        self._fit_seconds += solved - start
        self._score_seconds += time.perf_counter() - solved

    def finish(self, only: int | None = None) -> dict[int, Result]:
        """Return the results of the candidates that have no obstacle, or of only one of them."""
        results = {}
        for number, request in self.requests.items():
            if only not in (None, number):
                continue
            stack, k = self._fits.get(request, (None, 0))
            if stack is None:
                self.obstacles.setdefault(number, NO_COEFFICIENTS)
            elif stack.converged[k] is False and not self._search.keeps_unconverged:
                self.obstacles[number] = why_unconverged(request)
            elif self._search.is_patched and self._depends_on_an_intercept(stack, k):
                self.obstacles[number] = FREE_INTERCEPT
            else:
                results[number] = self._result(self._candidates[number].svm, stack, k)
        return results

    def fit_of(self, number: int) -> Fit | None:
        """Return a candidate's fit, if the batch has solved it."""
        if number not in self.requests or self.requests[number] not in self._fits:
            return None
        stack, k = self._fits[self.requests[number]]
        return stack.fit(k)

    # Preparing.

    def _fit_preprocessing(self) -> None:
        search = self._search
        train, test = self._split
        first = next(iter(self._candidates.values()))
        self._fitted = with_last_step(clone(first.template), sklearn_private.probe_of(first.svm))
        self._train_X, self._train_y = self._rows(train)
        fit_params = sklearn_private.params_for_rows(search.X, search.params.fit, train)
        self._fitted.fit(self._train_X, self._train_y, **fit_params)
        _, self._probe = last_step(self._fitted)  # It may have been cloned.

        is_same_kind = is_regressor(first.svm) == is_regressor(search.estimator)
        is_same_kind &= kind_of(first.svm) != "OneClassSVM"
        if search.common and is_same_kind and only_transforms(self._fitted):
            test_X, test_y = self._rows(test)
            self._scored_rows["test_scores"] = self._transformed(test_X, test_y, test)
            if search.return_train_score:
                train_X = self._copy_of_train_X()
                self._scored_rows["train_scores"] = self._transformed(train_X, self._train_y, train)

    def _rows(self, rows: Any) -> tuple[Any, Any]:
        search = self._search
        train, _ = self._split
        X, y = sklearn_private.split_rows(self._template, search.X, search.y, rows, train)
        return X, y

    def _copy_of_train_X(self) -> Any:
        """Return a copy of the training rows, since a step may transform rows in place."""
        return sklearn_private.copy_of_rows(self._train_X)

    def _score_params(self, rows: Any) -> dict[str, Any]:
        return sklearn_private.params_for_rows(self._search.X, self._search.params.score, rows)

    def _transformed(self, X: Any, y: Any, rows: Any) -> ScoredRows | None:
        """Return rows as they reach the SVM, or None if the common scorers cannot score them."""
        assert self._search.common
        weights = self._score_params(rows).get("sample_weight")
        truth = self._search.common.truth(y, getattr(self._probe, "classes_", None), weights)
        x = self._fitted.predict(X)
        if truth is None or x.shape[0] != len(y):
            return None
        return ScoredRows(x, truth) if is_within_magnitude(stored_values(x)) else None

    # Solving.

    def _with_free_intercepts_at_an_end(self, stack: FitStack) -> FitStack:
        shifts = shifts_of_free_intercepts(stack.problem, WHOLE, stack.slack)
        if not shifts.any():
            return stack
        self._too_free.update(stack.requests[k] for k in np.flatnonzero(shifts.any(axis=1)))
        return replace(stack, svms=replace(stack.svms, intercepts=stack.svms.intercepts + shifts))

    def _score_together(
        self, side: str, rows: ScoredRows, stacks: list[FitStack], threads: int
    ) -> None:
        search = self._search
        assert search.common
        by_stack = [Scorer(stack.svms, threads).decisions(rows.x) for stack in stacks]
        decisions = Decisions.stacked(by_stack)
        requests = [request for stack in stacks for request in stack.requests]
        for by_scores in {breaks_ties(candidate.svm) for candidate in self._candidates.values()}:
            scores = search.common.scores(rows.truth, decisions, by_scores)
            for request, score in zip(requests, scores, strict=True):
                self._scores[side, request, by_scores] = score
        if search.is_patched and self.rows.classes and not search.return_train_score:
            for stack, own in zip(stacks, by_stack, strict=True):
                self._steady.update(self._steady_requests(stack, own, rows.x, threads))

    def _steady_requests(
        self, stack: FitStack, own: Decisions, x: Any, threads: int
    ) -> Iterator[Request]:
        """Yield the fits with a free intercept whose held-out predictions do not depend on it.

        The intercepts are put all at the low end, all at the high end, and each at the end that
        favours the larger class.
        """
        assert self._search.common and self.rows.classes
        free = np.flatnonzero(stack.slack.max(axis=1) > stack.problem.tol)
        is_steady = np.ones(len(free), bool)
        ends: list[Any] = [-1.0, 1.0]
        if self.rows.classes > 2:
            sizes = np.bincount(self.rows.y, self.rows.weights)[pairs_of(self.rows.classes)]
            ends.append(np.sign(sizes[:, 1] - sizes[:, 0]))
        if len(free) and not set(self._search.common.names) <= set(RANKINGS):
            svms = stack.svms
            for end in ends:
                intercepts = svms.intercepts[free] + end * stack.slack[free]
                moved = replace(svms, coefficients=svms.coefficients[free], intercepts=intercepts)
                at_end = Scorer(moved, threads).decisions(x)
                is_steady &= (at_end.predictions == own.predictions[free]).all(axis=1)
                by_scores = at_end.with_ties_broken().predictions
                is_steady &= (by_scores == own.with_ties_broken().predictions[free]).all(axis=1)
        return (stack.requests[k] for k in free[is_steady])

    # Finishing.

    def _depends_on_an_intercept(self, stack: FitStack, k: int) -> bool:
        request = stack.requests[k]
        return bool(stack.slack[k].max() > request.tol) and request not in self._steady

    def _result(self, svm: Any, stack: FitStack, k: int) -> Result:
        start = time.perf_counter()
        request = stack.requests[k]
        scores = {
            side: self._scores.get((side, request, breaks_ties(svm))) for side in self._scored_rows
        }
        if scores and None not in scores.values():
            draw_seed_as_a_fit_does(svm)
        else:
            scores = self._scored_alone(svm, stack, k)
        shares = len(self.requests)
        score_seconds = self._score_seconds / shares + time.perf_counter() - start
        outcome = outcome_of(scores, self._fit_seconds / shares, score_seconds, len(self._split[1]))
        return Result(outcome, request in self._too_free, stack.converged[k] is False)

    def _scored_alone(self, svm: Any, stack: FitStack, k: int) -> dict[str, Any]:
        """Give scikit-learn's scorer a real fitted estimator."""
        search = self._search
        train, test = self._split
        overrides = Overrides(
            backend=stack.requests[k].backend,
            threads=search.threads,
            solved=stack.fit(k),
            rows=self.rows,
            as_libsvm=search.is_patched,
            keeps_unconverged=search.keeps_unconverged,
        )
        X, y, sample_weight = self._probe.given
        with overriding(overrides):
            fitted = as_ours(clone(svm)).fit(X, y, sample_weight)
        if search.is_patched:  # A scorer may store what it is given.
            restore_stock_classes(self._fitted)
            accelerated = fitted.accelerated_
            fitted = as_stock(fitted)
            fitted.accelerated_ = accelerated
        estimator = with_last_step(self._fitted, fitted)

        def score(X: Any, y: Any, rows: Any) -> Any:
            params = self._score_params(rows)
            with overriding(Overrides(threads=search.threads)):
                return sklearn_private.score_with(
                    estimator, X, y, search.scorer, params, search.error_score
                )

        test_X, test_y = self._rows(test)
        outcome = {"test_scores": score(test_X, test_y, test)}
        if search.return_train_score:
            outcome["train_scores"] = score(self._copy_of_train_X(), self._train_y, train)
        return outcome
