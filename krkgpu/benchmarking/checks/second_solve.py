"""Having one backend solve again, to judge its fits where counts alone would raise a false alarm.

The optimum of an SVM is not always unique: scores can be zero to within rounding, the intercept can
be free within a range, and solver noise can decide ranks. None of this is timed.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from krkgpu.backends.base import Backend
from krkgpu.backends.referee import Referee
from krkgpu.backends.registry import BASELINE, listing
from krkgpu.benchmarking.checks.parity import cell_limits, prediction_check
from krkgpu.benchmarking.results import Check
from krkgpu.support.arrays import Floats
from krkgpu.support.sparse import Rows
from krkgpu.svm.judge import Finding, ScoredFit, fits_of, judge, scored_refit
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.problem import Cell, Fits, Problem
from krkgpu.svm.search import CellResult, Point, Stage, Tally, cell_at
from krkgpu.svm.votes import Decisions

_STOCK = (BASELINE, "sklearn.svm:SVC", "sklearn.svm:SVR")
# A second solve repeats the first within so many standard deviations of a target. Counts are equal.
_REPEAT = 1e-4


def result_of(problem: Problem, scoring: str, cell: Cell, scores: dict[int, Floats]) -> CellResult:
    """Score one cell, given the held-out scores of each of its folds."""
    tally = Tally(problem, scoring)
    finished = []
    for fold, held_out in scores.items():
        finished += tally.add(Fits(cell.kernel, fold, [cell.c], held_out[None], [True]))
    return finished[0]


class SecondSolve:
    """Has a backend solve again, and judges each fit against the certificate and the referee."""

    def __init__(self, name: str, backend: Backend, problem: Problem, scoring: str) -> None:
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
        scores = {}
        if stage.score and self._spread is None:
            scores = {cell: stage.merits[point] for cell, point in zip(cells, points, strict=True)}
        found = self.cells(timed, stage.cells(kernel), stage.seed(kernel), scores)
        return {point: found[cell] for cell, point in zip(cells, points, strict=True)}

    def cells(
        self,
        timed: dict[Cell, float],
        grid: list[Cell],
        seed: Cell | None,
        scores: dict[Cell, float],
    ) -> dict[Cell, Finding]:
        """Judge the cells whose figures are given. Our solvers repeat their whole chains."""
        problem = self._problem
        again = list(timed)
        if listing(self._name).ours:
            kernels = {cell.kernel for cell in timed}
            again = [cell for cell in grid if cell.kernel in kernels]
        by_cell: dict[Cell, dict[int, ScoredFit]] = defaultdict(dict)
        findings = {}
        for part in self._backend.open(problem).cross_validate(again, coefficients=True, seed=seed):
            for cell, fit in fits_of(problem, part):
                if cell in timed:
                    by_cell[cell][part.fold] = fit
                    if len(by_cell[cell]) == len(problem.folds):
                        findings[cell] = self._cell(
                            cell, by_cell.pop(cell), timed[cell], scores.get(cell)
                        )
        return findings

    def refit(self, cell: Cell, x: Rows, predictions: Any) -> Finding:
        """Judge the refit that gave these predictions for the rows `x`."""
        refit = self._backend.open(self._problem).refit(cell)
        fit = scored_refit(self._problem, cell, refit, x)
        again = self._problem.formulation.predict(Decisions.of(fit.scores)).predictions
        if not prediction_check(again, predictions, self._spread).value <= _REPEAT:
            return Finding("a second solve gives other predictions")
        return self._fit(fit, lambda: self._referee.refit(cell, x))

    def cross_check(self, cell: Cell, figure: float, grid: list[Cell], seed: Cell | None) -> Check:
        """Compare a cell's figure with the referee's. Between two that are right it counts as 0."""
        difference = abs(figure - self._figure(cell, self._referee.folds(cell)))
        limit, _, unit = cell_limits(int(self._problem.held_out.sum()), self._spread)
        if difference > limit and not self.cells({cell: figure}, grid, seed, {})[cell].fault:
            difference = 0
        return Check.at_most("winner's cell", difference, limit, unit)

    def _figure(self, cell: Cell, folds: dict[int, ScoredFit]) -> float:
        """Return what `Stage.figures` would hold for these fits."""
        scores = {k: fit.scores for k, fit in folds.items()}
        result = result_of(self._problem, self._scoring, cell, scores)
        return sum(result.correct) if self._spread is None else result.mean_score / self._spread

    def _cell(
        self, cell: Cell, folds: dict[int, ScoredFit], timed: float, score: float | None
    ) -> Finding:
        if not abs(self._figure(cell, folds) - timed) <= _REPEAT:
            what = "count" if self._spread is None else "error"
            return Finding(f"a second solve gives another {what}")
        by_fold = {k: fit.scores for k, fit in folds.items()}
        again = result_of(self._problem, self._scoring, cell, by_fold).mean_score
        if score is not None and abs(again - score) > _REPEAT:
            return Finding("a second solve gives another score")
        inexact = False
        for k in sorted(folds):
            found = self._fit(folds[k], partial(self._referee.fold, cell, k))
            if found.fault:
                return found
            inexact |= found.inexact
        return Finding(inexact=inexact)

    def _fit(self, fit: ScoredFit, reference: Callable[[], ScoredFit]) -> Finding:
        return judge(fit, self._problem.tol, reference, caches_float32=self._name in _STOCK)
