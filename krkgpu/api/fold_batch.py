"""One split of a search, for all candidates that differ only in their SVM.

`prepare` and `finish` run the user's steps and scorers, and so stay in the caller's thread. `solve`
runs only our own code, in any thread.
"""

import math
import time
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.base import clone, is_regressor

from krkgpu.api import sklearn_private
from krkgpu.api.candidates import Candidate, breaks_ties, last_step, only_transforms, with_last_step
from krkgpu.api.estimators import as_class, as_ours, as_stock
from krkgpu.api.fitting import Fit, FitStack, Request, fit_many
from krkgpu.api.nested import restore_stock_classes
from krkgpu.api.scorers import RANKINGS, Targets, Truth, common_scores, truth_of
from krkgpu.api.sklearn_private import Outcome, RecordingSVC, RecordingSVR, Routed
from krkgpu.api.solving import (
    FREE_OFFSET,
    NO_COEFFICIENTS,
    NOT_CONVERGED,
    PAST_LIMITS,
    Overrides,
    UnsolvableError,
    overriding,
    request_of,
    training_rows,
)
from krkgpu.solver.cpu.scoring import Scorer
from krkgpu.support.arrays import Floats
from krkgpu.support.errors import InputError
from krkgpu.support.limits import is_within_magnitude
from krkgpu.support.resources import Resources
from krkgpu.support.sparse import stored_values
from krkgpu.svm.kernel import gamma_by_rule
from krkgpu.svm.votes import Decisions, pairs_of

FAILED_STEP = "an error before the SVM was reached"
Split = tuple[Any, Any]  # The training rows and the held-out ones.


@dataclass(frozen=True)
class Search:
    """What all fits of a search share."""

    estimator: Any
    X: Any
    y: Any
    scorer: Any
    # If every metric is a common scorer, this maps each metric's name to that scorer's. A single
    # metric has the name None.
    common: dict[str | None, str] | None
    default_scorer: str
    params: Routed
    return_train_score: bool
    error_score: Any
    backend: str | None  # Wins over an estimator's own. None if the search names none.
    card: int | None  # The caller's current card, if a fit may need one.
    threads: int
    is_patched: bool  # Then every fit that depends on a free offset is left to scikit-learn.

    @property
    def offset_scorers(self) -> list[str]:
        """The scorers that tell whether another offset could make a candidate win."""
        return list(self.common.values()) if self.common else [self.default_scorer]


class Offsets(NamedTuple):
    """What a fit's free offsets could do to its held-out scores, by `Search.offset_scorers`."""

    matter: bool  # Whether they could change a prediction that is scored.
    own: Floats  # With the offsets that our solver chose.
    best: Floats  # With the offsets at the ends that LIBSVM might take.


class Result(NamedTuple):
    """What one candidate gives on one split."""

    outcome: Outcome
    offsets: Offsets


class ScoredRows(NamedTuple):
    """The held-out or the training rows, ready for the common scorers."""

    x: Any  # As they reach the SVM.
    truth: Truth | Targets


class FoldBatch:
    """The fits of some candidates on one split. Call `prepare`, `solve` and `finish` in turn."""

    def __init__(self, search: Search, candidates: dict[int, Candidate], split: Split) -> None:
        self._search = search
        self._candidates = candidates
        self._split = split
        self._template = next(iter(candidates.values())).template  # Any of them.
        self.obstacles: dict[int, str] = {}  # Of the candidates that are left to scikit-learn.
        self.requests: dict[int, Request] = {}
        self._fits: dict[Request, tuple[FitStack, int]] = {}
        self._test: ScoredRows | None = None
        self._train: ScoredRows | None = None
        # By request and `break_ties`: the common scores on the held-out and the training rows.
        self._scores: dict[tuple[Request, bool], tuple[Offsets, Floats | None]] = {}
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
            self.rows = training_rows(self._recorder, self._recorder.validated)
        except UnsolvableError as error:
            self.obstacles = dict.fromkeys(self._candidates, str(error))
            return
        self._make_requests()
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
        for stack in stacks:
            self._fits |= {request: (stack, k) for k, request in enumerate(stack.requests)}
        if stacks and self._test:
            self._score_together(stacks, resources.jobs)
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
            elif stack.converged[k] is False:
                self.obstacles[number] = NOT_CONVERGED
            elif self._search.is_patched and self._depends_on_an_offset(number, stack, k):
                self.obstacles[number] = FREE_OFFSET
            else:
                results[number] = self._result(self._candidates[number].svm, stack, k)
        return results

    def fit_of(self, number: int) -> Fit | None:
        """Return a candidate's fit, if the batch has solved it."""
        if number not in self.requests or self.requests[number] not in self._fits:
            return None
        stack, k = self._fits[self.requests[number]]
        return stack.fit(k)

    def _depends_on_an_offset(self, number: int, stack: FitStack, k: int) -> bool:
        """Return whether a free offset could change a fit's scores.

        A common scorer sees only the held-out predictions. Any other may see the offset itself.
        """
        search = self._search
        request = stack.requests[k]
        tried = self._scores.get((request, breaks_ties(self._candidates[number].svm)))
        if tried and search.common and self.rows.classes and not search.return_train_score:
            return tried[0].matter
        return bool(stack.slack[k].max() > request.tol)

    def _fit_preprocessing(self) -> None:
        search = self._search
        train, test = self._split
        first = next(iter(self._candidates.values()))
        recorder = as_class(first.svm, RecordingSVR if is_regressor(first.svm) else RecordingSVC)
        self._fitted = with_last_step(clone(first.template), recorder)
        self._train_X, self._train_y = self._rows(train)
        fit_params = sklearn_private.params_for_rows(search.X, search.params.fit, train)
        self._fitted.fit(self._train_X, self._train_y, **fit_params)
        _, self._recorder = last_step(self._fitted)  # It may have been cloned.
        has_default_scorer = is_regressor(first.svm) == (search.default_scorer == "r2")
        if only_transforms(self._fitted) and has_default_scorer:
            test_X, test_y = self._rows(test)
            self._test = self._transformed(test_X, test_y, test)
            if search.return_train_score and search.common:
                self._train = self._transformed(self._copy_of_train_X(), self._train_y, train)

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
        weights = self._score_params(rows).get("sample_weight")
        truth = truth_of(y, getattr(self._recorder, "classes_", None), weights)
        x = self._fitted.predict(X)
        if truth is None or x.shape[0] != len(y):
            return None
        return ScoredRows(x, truth) if is_within_magnitude(stored_values(x)) else None

    def _make_requests(self) -> None:
        recorder = self._recorder
        class_weights: dict[int, Floats | None] = {}
        gammas = {recorder.gamma: sklearn_private.gamma_of(recorder)}
        for number, candidate in self._candidates.items():
            svm = candidate.svm
            if svm.gamma not in gammas:
                is_rule = isinstance(svm.gamma, str)
                gammas[svm.gamma] = gamma_by_rule(svm.gamma, self.rows.x) if is_rule else svm.gamma
            try:
                if id(svm.class_weight) not in class_weights:
                    class_weights[id(svm.class_weight)] = self._class_weights_of(svm)
                weights = class_weights[id(svm.class_weight)]
                gamma = gammas[svm.gamma]
                self.requests[number] = request_of(svm, gamma, weights, candidate.backend)
            except UnsolvableError as error:
                self.obstacles[number] = str(error)

    def _class_weights_of(self, svm: Any) -> Floats | None:
        try:
            return self._recorder.class_weights_of(svm)
        except (ValueError, TypeError) as error:
            raise UnsolvableError("class weights that are zero or invalid") from error

    def _score_together(self, stacks: list[FitStack], threads: int) -> None:
        """Compute the common scores of all fits, at their own offsets and at other optimal ones."""
        assert self._test
        names = self._search.offset_scorers
        test, train = self._test, self._train
        requests = [request for stack in stacks for request in stack.requests]
        scorers = [Scorer(stack.svms, threads) for stack in stacks]
        test_decisions = _stacked([scorer.decisions(test.x) for scorer in scorers])
        train_decisions = (
            _stacked([scorer.decisions(train.x) for scorer in scorers]) if train else None
        )
        others, owners = self._at_other_offsets(stacks, threads)
        for by_scores in {breaks_ties(candidate.svm) for candidate in self._candidates.values()}:
            decisions = _predictions(test_decisions, by_scores)
            own = common_scores(names, test.truth, decisions)
            best = own.copy()
            matter = np.zeros(len(own), bool)
            if others:
                moved = _predictions(others, by_scores)
                np.fmax.at(best, owners, common_scores(names, test.truth, moved))
                has_changed = (moved.predictions != decisions.predictions[owners]).any(axis=1)
                matter[owners[has_changed]] = True
            on_train = None
            if train and train_decisions:
                on_train = common_scores(
                    names, train.truth, _predictions(train_decisions, by_scores)
                )
            for k, request in enumerate(requests):
                offsets = Offsets(bool(matter[k]), own[k], best[k])
                train_scores = None if on_train is None else on_train[k]
                self._scores[request, by_scores] = offsets, train_scores

    def _at_other_offsets(
        self, stacks: list[FitStack], threads: int
    ) -> tuple[Decisions | None, Any]:
        """Predict the held-out rows with other offsets, for the fits that have free ones.

        Those are put all at the low end, all at the high end, and each at the end that favours the
        larger class. Return the predictions, and for each the number of the fit that it varies.
        """
        assert self._test
        if self.rows.classes is None:
            return None, None
        if self.rows.classes == 2 and set(self._search.offset_scorers) <= set(RANKINGS):
            return None, None
        sizes = np.bincount(self.rows.y, self.rows.weights)[pairs_of(self.rows.classes)]
        ends = [np.full(len(sizes), -1.0), np.full(len(sizes), 1.0)]
        if self.rows.classes > 2:
            ends.append(np.sign(sizes[:, 1] - sizes[:, 0]))
        decisions, owners = [], []
        first = 0
        for stack in stacks:
            svms = stack.svms
            free = np.flatnonzero(stack.slack.any(axis=1))
            if len(free):
                fits = np.tile(free, len(ends))
                offsets = svms.offsets[fits] + stack.slack[fits] * np.repeat(ends, len(free), 0)
                moved = replace(svms, coefficients=svms.coefficients[fits], offsets=offsets)
                decisions.append(Scorer(moved, threads).decisions(self._test.x))
                owners.append(first + fits)
            first += len(stack.requests)
        return (_stacked(decisions), np.concatenate(owners)) if decisions else (None, None)

    def _result(self, svm: Any, stack: FitStack, k: int) -> Result:
        search = self._search
        start = time.perf_counter()
        tried = self._scores.get((stack.requests[k], breaks_ties(svm)))
        offsets, on_train = tried or self._untried(stack, k)
        if self.rows.classes is None:
            # Every prediction moves with the offset, but an end of its range is never much better.
            is_free = stack.slack[k].max() > stack.requests[k].tol
            offsets = Offsets(bool(is_free), offsets.own, offsets.own)
        found = {"test_scores": offsets.own.tolist()}
        if search.return_train_score:
            found["train_scores"] = [math.nan] if on_train is None else on_train.tolist()
        if search.common and not any(math.isnan(sum(scores)) for scores in found.values()):
            outcome = {side: self._by_metric(scores) for side, scores in found.items()}
            _draw_seed_as_a_fit_does(svm)
        else:
            outcome = self._scored_alone(svm, stack, k)
        own_seconds = time.perf_counter() - start
        shares = len(self.requests)
        outcome |= {
            "fit_error": None,
            "fit_time": self._fit_seconds / shares,
            "score_time": self._score_seconds / shares + own_seconds,
            "n_test_samples": len(self._split[1]),
        }
        return Result(outcome, offsets)

    def _untried(self, stack: FitStack, k: int) -> tuple[Offsets, None]:
        """Stand in for missing common scores. A free offset is then taken to be able to win."""
        unknown = np.full(len(self._search.offset_scorers), np.nan)
        return Offsets(bool(stack.slack[k].any()), unknown, np.full(len(unknown), np.inf)), None

    def _by_metric(self, scores: list[float]) -> Any:
        assert self._search.common
        by_metric = dict(zip(self._search.common, scores, strict=True))
        return by_metric.get(None, by_metric)

    def _scored_alone(self, svm: Any, stack: FitStack, k: int) -> Outcome:
        """Give scikit-learn's scorer a real fitted estimator."""
        search = self._search
        train, test = self._split
        overrides = Overrides(
            backend=stack.requests[k].backend,
            threads=search.threads,
            solved=stack.fit(k),
            as_libsvm=search.is_patched,
        )
        X, y, sample_weight = self._recorder.given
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


def takes_common_scorers(params: Routed) -> bool:
    """Return whether the scorer's arguments are at most row weights, for all metrics alike.

    With metadata routing, any of them may be meant for a step, or for one metric.
    """
    if get_config()["enable_metadata_routing"]:
        return not params.score
    return set(params.score) <= {"sample_weight"}


def _stacked(parts: list[Decisions]) -> Decisions:
    return Decisions(
        predictions=np.concatenate([part.predictions for part in parts]),
        scores=np.concatenate([part.scores for part in parts]),
    )


def _predictions(decisions: Decisions, by_scores: bool) -> Decisions:
    """With `by_scores`, break tied votes by the classes' scores, as SVC's `break_ties` does."""
    if by_scores and decisions.scores.shape[1] > 1:
        return Decisions(decisions.scores.argmax(axis=1), decisions.scores)
    return decisions


def _draw_seed_as_a_fit_does(svm: Any) -> None:
    """Draw a seed, so that a script which has seeded NumPy gets the numbers that it always did."""
    if svm.random_state is None:
        np.random.randint(2**31 - 1)
