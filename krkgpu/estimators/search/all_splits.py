"""A batch on all splits at once, for a bare SVM with the common scorers.

Without preprocessing, every split has the same rows. So they are the folds of one problem, as on
the command line. The folds share one kernel matrix, and their scores come from the solver itself.
A fit that this batch cannot score is simply left out, and `one_split.py` then makes it.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from krkgpu.backends.base import Fitter
from krkgpu.backends.registry import listing
from krkgpu.estimators import sklearn_private
from krkgpu.estimators.fitting import Request, backend_for, by_problem, problem_of, resources_for
from krkgpu.estimators.search.batch import (
    Place,
    Result,
    Search,
    Split,
    draw_seed_as_a_fit_does,
    outcome_of,
    requests_of,
    shifts_of_free_intercepts,
)
from krkgpu.estimators.search.candidates import Candidate, breaks_ties
from krkgpu.estimators.solving import UnsolvableError, has_given_kernel, training_rows
from krkgpu.estimators.svm import SOLVED_CLASSES
from krkgpu.solver.memory import LARGE_ALONE
from krkgpu.support.arrays import Floats, Ints, Mask, to_host
from krkgpu.support.errors import InputError
from krkgpu.svm.free_intercepts import has_unequal_weights, slack_of
from krkgpu.svm.judge import fits_of, judge
from krkgpu.svm.kernel import POLY, RBF
from krkgpu.svm.metrics.scorers import RANKINGS, Targets, Truth
from krkgpu.svm.problem import Cell, Fits, Fold, Problem
from krkgpu.svm.votes import Decisions

# A fold works on all the problem's rows, so sharing pays only if it trains on most of them.
_LEAST_TRAINING_SHARE = 0.6
# Cells are alike enough to start from one fit if they have so many gammas, and neither those nor
# the values of C span more than this factor. A fine grid is such.
_LEAST_ALIKE_GAMMAS = 5
_ALIKE_SPAN = 4.001


def suits_all_splits(search: Search, candidates: dict[int, Candidate], splits: list[Split]) -> bool:
    """Return whether candidates that share their preprocessing can be such a batch, and gain."""
    if not search.common or type(search.estimator) not in SOLVED_CLASSES or len(splits) < 2:
        return False
    svms = [candidate.svm for candidate in candidates.values()]
    if any(svm.gamma == "scale" and svm.kernel in (RBF, POLY) for svm in svms):
        return False  # Each split has a gamma of its own.
    if any(callable(svm.kernel) for svm in svms):
        return False  # Its entries may depend on which rows it is given.
    if any(map(has_given_kernel, svms)) and not hasattr(search.X, "shape"):
        return False  # scikit-learn refuses to cut such a matrix.
    rows = sklearn_private.row_count(search.X)
    is_each_fit_large = rows > LARGE_ALONE and len({(svm.C, svm.nu) for svm in svms}) == 1
    smallest = min(len(train) for train, _ in splits)
    return smallest >= _LEAST_TRAINING_SHARE * rows and not is_each_fit_large


class _Side(NamedTuple):
    """The held-out or the training rows of a split."""

    places: Ints  # Among the rows that its fold scores.
    truth: Truth | Targets


class _UsableSplit(NamedTuple):
    number: int
    train: Mask
    scored: Mask
    sides: dict[str, _Side]  # By "test_scores" and "train_scores".


class _Scored(NamedTuple):
    """One fit, with its scores by side, for each value of `break_ties`."""

    scores: dict[bool, dict[str, Any]]
    is_too_free: bool
    is_unconverged: bool


class AllSplits:
    """The rows and the splits of a search. It keeps its last kernel matrix for the next call."""

    def __init__(self, search: Search, splits: list[Split], any_svm: Any) -> None:
        self._search = search
        self._splits = splits
        self._probe = sklearn_private.probe_of(any_svm)
        self._usable: list[_UsableSplit] = []
        self._opened: tuple[Any, Problem, Fitter] | None = None
        try:
            self._probe.fit(search.X, search.y, **search.params.fit)
            self._rows = training_rows(self._probe, self._probe.validated, search.verdicts)
        except (ValueError, TypeError, UnsolvableError):  # Each split then fails in its own way.
            return
        if search.is_patched and (self._rows.classes or 2) > 2:
            return  # Only the model itself shows whether its free intercepts matter.
        found = (self._usable_split(number, split) for number, split in enumerate(splits))
        self._usable = [split for split in found if split]

    def solve(self, candidates: dict[int, Candidate]) -> dict[Place, Result]:
        """Return the results of the fits that it can score."""
        is_given = has_given_kernel(next(iter(candidates.values())).svm)
        if not self._usable or is_given != has_given_kernel(self._probe):
            return {}
        results: dict[Place, Result] = {}
        for group, requests in self._groups(candidates):
            try:
                results |= self._solve(group, requests)
            except InputError:  # The rows are past our limits.
                continue
        return results

    def fault_in(self, candidates: dict[int, Candidate], place: Place, scores: Any) -> str | None:
        """Solve the candidates again. Return what is wrong with the fit that had these scores."""
        winner, _ = place
        for group, requests in self._groups(candidates):
            if winner not in group:
                continue
            second = self._solve(group, requests).get(place)
            if second is None or second.outcome["test_scores"] != scores:
                return "a second solve gives other scores"
            problem, fitter = self._open(group[winner].svm, requests[winner])
            cells = list(dict.fromkeys(request.cell for request in requests.values()))
            chain = [cell for cell in cells if cell.kernel == requests[winner].cell.kernel]
            for part in fitter.cross_validate(chain, coefficients=True, seed=_seed_of(cells)):
                for cell, fit in fits_of(problem, part):
                    if cell == requests[winner].cell and (fault := judge(fit, problem.tol).fault):
                        return fault
        return None

    def _usable_split(self, number: int, split: Split) -> _UsableSplit | None:
        """Return None if a row trains twice, a class does not train, or a label is unusable."""
        search, rows = self._search, self._rows
        assert search.common
        every_row = np.arange(len(rows.y))
        try:
            train, test = (every_row[side] for side in split)
        except IndexError:
            return None
        trains = np.zeros(len(rows.y), bool)
        trains[train] = True
        if trains.sum() != len(train):
            return None
        if rows.weights is not None:
            trains &= rows.weights > 0
        if not trains.any() or (rows.classes and len(np.unique(rows.y[trains])) < rows.classes):
            return None

        by_side = {"test_scores": test}
        if search.return_train_score:
            by_side["train_scores"] = train
        scored = np.zeros(len(rows.y), bool)
        scored[np.concatenate(list(by_side.values()))] = True
        classes = getattr(self._probe, "classes_", None)
        labels = rows.y if classes is None else classes[rows.y]
        sides = {}
        for side, own in by_side.items():
            params = sklearn_private.params_for_rows(search.X, search.params.score, own)
            truth = search.common.truth(labels[own], classes, params.get("sample_weight"))
            if truth is None:
                return None
            sides[side] = _Side(np.cumsum(scored)[own] - 1, truth)
        return _UsableSplit(number, trains, scored, sides)

    def _groups(
        self, candidates: dict[int, Candidate]
    ) -> Iterator[tuple[dict[int, Candidate], dict[int, Request]]]:
        """Yield the candidates that differ only in their cell, with their requests."""
        by_weights: dict[str, dict[int, Candidate]] = defaultdict(dict)
        for number, candidate in candidates.items():
            by_weights[repr(candidate.svm.class_weight)][number] = candidate
        for alike in by_weights.values():
            requests, _ = requests_of(alike, self._probe, self._rows)
            for by_cell in by_problem(requests.values()):
                own = {n: each for n, each in requests.items() if by_cell.get(each.cell) == each}
                yield {number: alike[number] for number in own}, own

    def _open(self, svm: Any, request: Request) -> tuple[Problem, Fitter]:
        key = request._replace(cell=Cell(0.0, request.cell.kernel._replace(gamma=0.0)))
        if self._opened is None or self._opened[0] != (key, repr(svm.class_weight)):
            folds = [self._fold(split, svm) for split in self._usable]
            problem = replace(problem_of(self._rows, request), folds=folds)
            self._opened = None  # Frees the last kernel matrix first.
            fitter = backend_for(request, resources_for(self._search.threads)).open(problem)
            self._opened = (key, repr(svm.class_weight)), problem, fitter
        _, problem, fitter = self._opened
        return problem, fitter

    def _fold(self, split: _UsableSplit, svm: Any) -> Fold:
        train, _ = self._splits[split.number]
        is_weighted = sklearn_private.kind_of(svm) == "SVC"
        weights = self._probe.class_weights_of(svm, train) if is_weighted else None
        return Fold(split.train, split.scored, None if weights is None else tuple(weights.tolist()))

    def _solve(
        self, group: dict[int, Candidate], requests: dict[int, Request]
    ) -> dict[Place, Result]:
        start = time.perf_counter()
        first = next(iter(group))
        problem, fitter = self._open(group[first].svm, requests[first])
        cells = list(dict.fromkeys(request.cell for request in requests.values()))
        ways = {breaks_ties(candidate.svm) for candidate in group.values()}
        can_be_too_free = any(has_unequal_weights(problem, k) for k in range(len(problem.folds)))
        # A library tells its slack only through its coefficients.
        coefficients = can_be_too_free and not listing(requests[first].backend).ours
        by_fold: dict[int, list[Fits]] = defaultdict(list)
        parts = fitter.cross_validate(cells, coefficients, _seed_of(cells), can_be_too_free)
        with closing(parts):
            for fits in parts:
                by_fold[fits.fold].append(_decided(problem, fits, self._search.is_patched))
        scored = {fold: self._score(problem, by_fold[fold], ways) for fold in by_fold}

        seconds = (time.perf_counter() - start) / (len(group) * len(self._usable))
        results = {}
        for fold, split in enumerate(self._usable):
            test_rows = len(split.sides["test_scores"].places)
            for number, request in requests.items():
                svm = group[number].svm
                fit = scored[fold].get(request.cell)
                if fit and None not in fit.scores[breaks_ties(svm)].values():
                    outcome = outcome_of(fit.scores[breaks_ties(svm)], seconds, 0.0, test_rows)
                    results[number, split.number] = Result(
                        outcome, fit.is_too_free, fit.is_unconverged
                    )
                    draw_seed_as_a_fit_does(svm)
        return results

    def _score(self, problem: Problem, parts: list[Fits], ways: set[bool]) -> dict[Cell, _Scored]:
        """Score the fits of one fold, but not those that scikit-learn must make."""
        common = self._search.common
        assert common
        fold = parts[0].fold
        decisions = Decisions.stacked([part.decisions for part in parts if part.decisions])
        slack = np.concatenate([part.slack for part in parts])
        by_way: dict[bool, dict[str, list[Any]]] = {way: {} for way in ways}
        for side, (places, truth) in self._usable[fold].sides.items():
            own = Decisions(decisions.predictions[:, places], decisions.scores[:, :, places])
            for way in ways:
                by_way[way][side] = common.scores(truth, own, way)

        unconverged = np.array([flag is False for part in parts for flag in part.converged])
        is_usable = ~unconverged | self._search.keeps_unconverged
        too_free: Any = np.zeros(len(slack), bool)
        if self._search.is_patched:
            is_usable &= ~self._depend_on_an_intercept(problem, decisions, slack)
        else:
            too_free = shifts_of_free_intercepts(problem, fold, slack).any(axis=1)
        cells = [cell for part in parts for cell in part.cells]
        scored = {}
        for k in np.flatnonzero(is_usable).tolist():
            scores = {
                way: {side: by_fit[k] for side, by_fit in by_side.items()}
                for way, by_side in by_way.items()
            }
            scored[cells[k]] = _Scored(scores, bool(too_free[k]), bool(unconverged[k]))
        return scored

    def _depend_on_an_intercept(
        self, problem: Problem, decisions: Decisions, slack: Floats
    ) -> Mask:
        """Return which fits of one pair could score otherwise with another optimal intercept."""
        assert self._search.common
        is_free: Mask = slack[:, 0] > problem.tol
        if problem.formulation.is_regression:
            return is_free
        if set(self._search.common.names) <= set(RANKINGS):
            return np.zeros(len(slack), bool)
        return is_free & (np.abs(decisions.scores[:, 0]).min(axis=1) <= slack[:, 0])


def _decided(problem: Problem, fits: Fits, is_patched: bool) -> Fits:
    """Return fits with their decisions and their slack, on the host, and with nothing larger."""
    fits = fits.on_host()
    slack = np.zeros((len(fits.c_values), problem.classes * (problem.classes - 1) // 2))
    if fits.slack is not None or fits.coefficients is not None:
        slack = slack_of(problem, fits)
    if fits.decisions:
        decisions = Decisions(*map(to_host, fits.decisions))
    elif is_patched:
        decisions = Decisions.of(fits.scores)
    else:
        shifts = shifts_of_free_intercepts(problem, fits.fold, slack)
        decisions = Decisions.of(fits.scores + shifts[:, :, None])
    return replace(fits, scores=None, coefficients=None, decisions=decisions, slack=slack)


def _seed_of(cells: list[Cell]) -> Cell | None:
    """Return the cell from which all the others may start, if they are alike enough."""
    kernels = sorted({cell.kernel for cell in cells})
    c_values = [cell.c for cell in cells]
    if len(kernels) < _LEAST_ALIKE_GAMMAS or any(kernel.name != RBF for kernel in kernels):
        return None
    span = max(kernels[-1].gamma / kernels[0].gamma, max(c_values) / min(c_values))
    return Cell(min(c_values), kernels[len(kernels) // 2]) if span <= _ALIKE_SPAN else None
