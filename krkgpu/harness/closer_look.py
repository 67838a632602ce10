"""Judging one backend's fits by themselves, where counts alone would raise a false alarm.

The optimum of an SVM is not always unique: scores can be zero to within rounding, the offset can be
free within a range, and solver noise can decide ranks. None of this is timed.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from krkgpu.backends import registry
from krkgpu.backends.base import Backend
from krkgpu.backends.registry import BASELINE, REFEREE, listing
from krkgpu.harness.parity import cell_limits, prediction_check
from krkgpu.harness.results import Check
from krkgpu.harness.settings import Settings
from krkgpu.support.arrays import Floats, to_host
from krkgpu.support.resources import Resources
from krkgpu.support.sparse import Rows
from krkgpu.svm.certificate import Audit, audit_fits, audit_refit, score_error
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.model import Svm, svm_of_rows
from krkgpu.svm.problem import Cell, Fits, Problem
from krkgpu.svm.search import CellResult, Point, Stage, Tally, cell_at
from krkgpu.svm.votes import Decisions

AGREEMENT = 10  # Scores agree within so many times the tolerance.
# Another solver's coefficients may be off their bounds and their zero sum by this share. That is
# far more than float32 rounds away, and far less than a wrong C moves them.
_COEFFICIENT_ERROR = 1e-3
# Held-out scores may come from a solver's gradient, which drifts by this share of the tolerance.
_DRIFT = 0.1
_STOCK = (BASELINE, "sklearn.svm:SVC", "sklearn.svm:SVR")
# A second solve repeats the first within so many standard deviations of a target. Counts are equal.
_REPEAT = 1e-4


@dataclass(frozen=True)
class Finding:
    """What the closer look makes of one backend's cell or refit."""

    fault: str | None = None  # Why the backend is wrong, if it is.
    inexact: bool = False  # Whether it is right only with its kernel rounded to float32.


@dataclass(frozen=True)
class Fit:
    """One fit, with the rows that it scored."""

    kernel: Kernel
    x: Rows
    scores: Floats
    svm: Svm | None
    audit: Callable[..., Audit]  # Of that Svm, given a `cache_type` and a `bound_margin`.

    def shifts(self) -> tuple[Floats, Floats]:
        """Return how far each pair's scores can go down and up while its offset stays optimal."""
        assert self.svm
        audit = self.audit(np.float64)
        down = audit.lowest_offsets[0] - self.svm.offsets
        up = audit.highest_offsets[0] - self.svm.offsets
        return np.minimum(down, 0)[:, None], np.maximum(up, 0)[:, None]

    def is_certified(self, tol: float, cache_type: Any = np.float64) -> bool:
        return self.svm is not None and self.audit(cache_type).certificates[0].meets(tol)

    def gross_error(self, tol: float) -> str | None:
        """Return how the coefficients miss the certificate by more than rounding to float32 and
        another stopping rule can explain, if they do."""
        if self.svm is None:
            return None
        certificate = self.audit(np.float64, _COEFFICIENT_ERROR).certificates[0]
        if not certificate.infeasibility <= _COEFFICIENT_ERROR:
            return (
                "its fit misses the certificate, with coefficients that are off their bounds or "
                f"their zero sum by {certificate.infeasibility:.1%}"
            )
        _, rounding = score_error(self.svm, self.x, self.scores.astype(np.float32))
        if not certificate.violation <= AGREEMENT * tol + rounding:
            return _misses_certificate(certificate.violation)
        return None


def _misses_certificate(violation: float) -> str:
    return f"its fit misses the certificate, with a KKT violation of {violation:.2g}"


def fits_of(problem: Problem, part: Fits) -> Iterator[tuple[Cell, Fit]]:
    """Yield each cell of a part of a search, with its fit."""
    part = part.on_host()
    x = problem.x[problem.folds[part.fold].held_out]
    for k, cell in enumerate(part.cells):
        svm = None
        single = part
        if part.coefficients is not None and part.offsets is not None:
            beta = part.coefficients[k : k + 1]
            offsets = part.offsets[k : k + 1]
            single = replace(part, c_values=[cell.c], coefficients=beta, offsets=offsets)
            svm, _ = svm_of_rows(cell.kernel, problem.x, problem.codes, beta[0], offsets[0])
        audit = cache(partial(audit_fits, problem, [single]))
        yield cell, Fit(cell.kernel, x, part.scores[k], svm, audit)


def result_of(problem: Problem, scoring: str, cell: Cell, scores: dict[int, Floats]) -> CellResult:
    """Score one cell, given the held-out scores of each of its folds."""
    tally = Tally(problem, scoring)
    finished = []
    for fold, held_out in scores.items():
        finished += tally.add(Fits(cell.kernel, fold, [cell.c], held_out[None], [True]))
    return finished[0]


class Referee:
    """Certified solves on `batch-cpu`, made when they are first needed."""

    def __init__(self, problem: Problem, resources: Resources) -> None:
        self._problem = problem
        self._backend = registry.create(REFEREE, resources)
        self._by_cell: dict[Cell, dict[int, Fit]] = {}

    def folds(self, cell: Cell) -> dict[int, Fit]:
        """Return the fit of each fold at a cell. Only the latest cell's are kept."""
        if cell not in self._by_cell:
            parts = self._backend.open(self._problem).cross_validate([cell], coefficients=True)
            fits = {part.fold: fit for part in parts for _, fit in fits_of(self._problem, part)}
            self._by_cell = {cell: fits}
        return self._by_cell[cell]

    def fold(self, cell: Cell, number: int) -> Fit:
        return self.folds(cell)[number]

    def refit(self, cell: Cell, x: Rows) -> Fit:
        return _refit(self._backend, self._problem, cell, x)


def _refit(backend: Backend, problem: Problem, cell: Cell, x: Rows) -> Fit:
    refit = backend.open(problem).refit(cell)
    audit = cache(partial(audit_refit, problem, cell.c, refit))
    return Fit(cell.kernel, x, to_host(refit.score(x)), refit.svm, audit)


class Judge:
    """Has a backend solve again, and judges each fit against the certificate and the referee."""

    def __init__(
        self, name: str, backend: Backend, problem: Problem, scoring: str = Settings.scoring
    ) -> None:
        self._name = name
        self._backend = backend
        self._problem = problem
        self._scoring = scoring
        self._spread = problem.formulation.target_spread
        resources = backend.resources
        memory = None if listing(name).gpu else resources.memory
        self._referee = Referee(problem, replace(resources, memory=memory))

    def stage(self, stage: Stage, kernel: Kernel, points: list[Point]) -> dict[Point, Finding]:
        """Judge the cells at these points of a stage that the backend has searched."""
        figures = stage.figures
        cells = [cell_at(point, kernel) for point in points]
        timed = {cell: figures[point] for cell, point in zip(cells, points, strict=True)}
        found = self.cells(timed, stage.cells(kernel), stage.seed(kernel))
        return {point: found[cell] for cell, point in zip(cells, points, strict=True)}

    def cells(
        self, timed: dict[Cell, float], grid: list[Cell], seed: Cell | None
    ) -> dict[Cell, Finding]:
        """Judge the cells whose figures are given. Our solvers repeat their whole chains."""
        problem = self._problem
        again = list(timed)
        if listing(self._name).ours:
            kernels = {cell.kernel for cell in timed}
            again = [cell for cell in grid if cell.kernel in kernels]
        by_cell: dict[Cell, dict[int, Fit]] = defaultdict(dict)
        findings = {}
        for part in self._backend.open(problem).cross_validate(again, coefficients=True, seed=seed):
            for cell, fit in fits_of(problem, part):
                if cell in timed:
                    by_cell[cell][part.fold] = fit
                    if len(by_cell[cell]) == len(problem.folds):
                        findings[cell] = self._cell(cell, by_cell.pop(cell), timed[cell])
        return findings

    def refit(self, cell: Cell, x: Rows, predictions: Any) -> Finding:
        """Judge the refit that gave these predictions for the rows `x`."""
        fit = _refit(self._backend, self._problem, cell, x)
        again = self._problem.formulation.predict(Decisions.of(fit.scores)).predictions
        if not prediction_check(again, predictions, self._spread).value <= _REPEAT:
            return Finding("a second solve gives other predictions")
        return self._fit(fit, lambda: self._referee.refit(cell, x))

    def cross_check(self, cell: Cell, figure: float, grid: list[Cell], seed: Cell | None) -> Check:
        """Compare a cell's figure with the referee's. Between two that are right it counts as 0."""
        difference = abs(figure - self._figure(cell, self._referee.folds(cell)))
        limit, _, unit = cell_limits(len(self._problem.y), self._spread)
        if difference > limit and not self.cells({cell: figure}, grid, seed)[cell].fault:
            difference = 0
        return Check.at_most("winner's cell", difference, limit, unit)

    def _figure(self, cell: Cell, folds: dict[int, Fit]) -> float:
        """Return what `Stage.figures` would hold for these fits."""
        scores = {k: fit.scores for k, fit in folds.items()}
        result = result_of(self._problem, self._scoring, cell, scores)
        return sum(result.correct) if self._spread is None else result.mean_score / self._spread

    def _cell(self, cell: Cell, folds: dict[int, Fit], timed: float) -> Finding:
        if not abs(self._figure(cell, folds) - timed) <= _REPEAT:
            what = "count" if self._spread is None else "error"
            return Finding(f"a second solve gives another {what}")
        inexact = False
        for k in sorted(folds):
            found = self._fit(folds[k], partial(self._referee.fold, cell, k))
            if found.fault:
                return found
            inexact |= found.inexact
        return Finding(inexact=inexact)

    def _fit(self, fit: Fit, reference: Callable[[], Fit]) -> Finding:
        """Judge one fit. `reference` gives the referee's, and is called only if that is needed."""
        tol = self._problem.tol
        if fit.svm:
            error, allowed = score_error(fit.svm, fit.x, fit.scores)
            if not error <= allowed + _DRIFT * tol:
                return Finding("its scores do not follow from its coefficients")
        if fit.is_certified(tol):
            return Finding()
        # Where all scores are tiny, any two fits have scores that agree, and yet ranks and signs
        # differ. So scores excuse a fit only if its coefficients do not prove it wrong.
        gross_error = fit.gross_error(tol)
        has_referee = fit.kernel.is_positive_semidefinite
        if not gross_error and has_referee and _agrees(fit.scores, reference(), tol):
            return Finding()
        if self._name in _STOCK and fit.is_certified(tol, np.float32):
            return Finding(inexact=True)
        if fit.svm is None:
            return Finding("its scores are not those of a certified fit")
        violation = fit.audit(np.float64).certificates[0].violation
        return Finding(gross_error or _misses_certificate(violation))


def _agrees(scores: Floats, reference: Fit, tol: float) -> bool:
    """Return whether the scores are a certified fit's, at some offset that is optimal."""
    if not reference.is_certified(tol):
        return False
    gaps = scores - reference.scores
    middle = (gaps.min(axis=1, keepdims=True) + gaps.max(axis=1, keepdims=True)) / 2
    down, up = reference.shifts()
    return bool(np.abs(gaps - np.clip(middle, down, up)).max() <= AGREEMENT * tol)


def score_range(reference: Fit, tol: float) -> tuple[Floats, Floats]:
    """Return the lowest and the highest scores that a right fit could give."""
    if not reference.is_certified(tol):
        return reference.scores, reference.scores
    down, up = reference.shifts()
    return reference.scores + down - AGREEMENT * tol, reference.scores + up + AGREEMENT * tol
