"""A backend with the clock and the checks around it, as it runs inside its own process."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from krkgpu.backends import registry
from krkgpu.backends.base import Backend, Fitter
from krkgpu.backends.registry import listing
from krkgpu.backends.self_test import self_test, small_problem
from krkgpu.benchmarking.checks.second_solve import SecondSolve
from krkgpu.benchmarking.results import Check
from krkgpu.benchmarking.settings import REGRESSION_SCORINGS, Execution
from krkgpu.benchmarking.splits.schedule import Problems, Schedule
from krkgpu.benchmarking.timing import clock
from krkgpu.benchmarking.timing.cluster import OnCluster
from krkgpu.benchmarking.timing.refit import (
    Evaluated,
    EvaluatedRefit,
    TestRows,
    evaluate,
    refit_and_evaluate,
)
from krkgpu.support.arrays import Floats, to_host
from krkgpu.support.errors import BackendError, BackendUnavailableError, InputError, describe, log
from krkgpu.support.resources import Resources, at_most_every
from krkgpu.support.worker import report_progress
from krkgpu.svm.certificate import Certificate, certify_fits
from krkgpu.svm.judge import Finding
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.model import Svm, svm_of_rows
from krkgpu.svm.problem import Cell, Fits, Problem
from krkgpu.svm.search import CellResult, Grid, Point, Stage, Tally, cell_at
from krkgpu.svm.votes import Decisions
from krkgpu.tables.judging.references import Predicted, predict_with_references

_REHEARSED_ROWS = 256
_PROGRESS_SECONDS = 10.0


class Progress(NamedTuple):
    """What a search has done since it last reported."""

    cells: list[CellResult]
    handed_back: int


class WinnerFits(NamedTuple):
    """What the fits of a stage's winner say of the rows that they hold out."""

    decisions: Decisions
    y: Any  # Of those rows: codes, or a target in its own units.
    weights: Floats | None
    svm: Svm | None = None  # If asked for: fitted on all the rows that train in that stage.


def _rehearse(
    cells: list[Cell], scoring: str, check: bool, backend: Backend, problem: Problem
) -> None:
    """Go once through a search and a refit, untimed, and with `check` through the self-test."""
    if check:
        self_test(backend, exact=True, regression=problem.formulation.is_regression)
    fitter = backend.open(problem)
    list(Tally(problem, scoring).count(fitter.cross_validate(cells)))
    if len(cells) > 1:  # The scores of a single cell have a shape of their own.
        list(Tally(problem, scoring).count(fitter.cross_validate(cells[:1])))
    fitter.refit(cells[0]).score(problem.x[:_REHEARSED_ROWS])


class TimedBackend:
    """The object that a backend's process holds. The parent calls its methods through a Worker.

    After `start` and `warm_up`, each split begins with `load`. A turn is then `begin_turn`,
    `prepare` and `search` for each stage, `end_search`, `refit` and `end_turn`.
    """

    def __init__(self) -> None:
        self._backend: Backend | None = None
        self._fitter: Fitter | None = None
        self._kept: list[Fits] = []
        # With one fold, the fits of the latest stage. They are few, and costly to make again.
        self._latest: list[Fits] = []
        self._latest_problem: Problem | None = None

    @property
    def backend(self) -> Backend:
        assert self._backend
        return self._backend

    def error_for_parent(self, error: Exception) -> Exception:
        """Return the error that the parent raises when a call has failed with this one."""
        if self._backend:
            return BackendError(self._backend.explain(error))
        # A cluster that cannot be reached is no fault of this backend, and stops them all.
        is_ours = isinstance(error, InputError | BackendUnavailableError)
        return error if is_ours else BackendError(describe(error))

    def start(self, name: str, execution: Execution) -> None:
        resources = Resources(
            execution.jobs, execution.memory, execution.device, memory_name="--memory"
        )
        self._name = name
        self._certifies_all = execution.certify
        if execution.scheduler:
            self._backend = OnCluster(resources, name, execution.scheduler)
        else:
            if listing(name).ours:
                show = partial(log.info, "%s, in a large fit: %s.", name)
                report = at_most_every(_PROGRESS_SECONDS, show, first_at_once=False)
                resources = replace(resources, report=report)
            self._backend = registry.create(name, resources)
        self.begin_turn()

    def warm_up(self, scoring: str) -> dict[str, str]:
        """Go once through all that will be timed, so that compilation is not."""
        problem = small_problem(scoring in REGRESSION_SCORINGS)
        cell = Cell(1.0, Kernel(1.0))
        if isinstance(self.backend, OnCluster):
            check = listing(self._name).refereed
            self.backend.prepare_workers(partial(_rehearse, [cell], scoring, check), problem)
        self.load(problem, scoring, TestRows(problem.x, problem.y))
        self.prepare(cell.kernel)
        self.search([cell])
        self.end_search()
        self.refit(cell, check=False)
        self.end_turn()
        return self.backend.environment()

    def rehearse(self, grid: Grid, kernel: Kernel) -> dict[str, str]:
        """Warm up on the real problem, since CuPy compiles for each new shape.

        Keep nothing of it, and return the backend's environment.
        """
        rehearse = partial(_rehearse, grid.cells(kernel), self._scoring, False)
        problem = self._problems.of(grid)
        if isinstance(self.backend, OnCluster):
            self.backend.prepare_workers(rehearse, problem)
        else:
            rehearse(self.backend, problem)
        return self.backend.environment()

    def self_test(self) -> None:
        regression = self._problem.formulation.is_regression
        self_test(self.backend, exact=listing(self._name).ours, regression=regression)

    def close(self) -> None:
        if isinstance(self.backend, OnCluster):
            self.backend.close()

    def load(
        self,
        problem: Problem,
        scoring: str,
        test: TestRows,
        face_memory: int | None = None,
        schedule: Schedule | None = None,
    ) -> None:
        self._problems = Problems(problem, schedule or Schedule())
        self._problem = problem  # That of the stage which was prepared last.
        self._scoring = scoring
        self._test = test
        self.backend.resources = replace(self.backend.resources, face_memory=face_memory)

    def begin_turn(self) -> None:
        self._watch = clock.DeviceWatch(self.backend)

    def end_turn(self) -> int | None:
        """Return the peak of the device's memory."""
        return self._watch.stop()

    def prepare(self, kernel: Kernel, grid: Grid | None = None) -> None:
        """Let the backend get ready for the rows of a stage, or for all, with the clock stopped."""
        problem = self._problems.of(grid) if grid else self._problems.whole
        if problem is not self._problem:
            self._problem = problem
            self._fitter = None
        self.backend.prepare(problem, kernel)

    def search(self, cells: Sequence[Cell], seed: Cell | None = None, keep: bool = False) -> float:
        """Cross-validate one stage, reporting each cell's result at once, and return its time.

        The first stage pays for the transfers. With `keep`, the fits wait to be certified.
        """

        has_one_fold = len(self._problem.folds) == 1
        self._latest = []
        self._latest_problem = self._problem

        def work() -> None:
            counted_so_far = self.backend.handed_back()
            self._fitter = self._fitter or self.backend.open(self._problem)
            tally = Tally(self._problem, self._scoring)
            fits = self._fitter.cross_validate(cells, keep or has_one_fold, seed, pair_scores=False)
            for part, finished in tally.count(fits):
                if finished:
                    handed_back = self.backend.handed_back() - counted_so_far
                    counted_so_far += handed_back
                    report_progress(Progress(finished, handed_back))
                if has_one_fold:
                    self._latest.append(part)
                if keep:
                    self._kept.append(replace(part, scores=None, decisions=None))

        _, seconds = clock.timed(self.backend, work)
        self._watch.sample()
        return seconds

    def adaptations(self) -> list[str]:
        return self.backend.adaptations()

    def certify_search(self) -> dict[Point, list[Certificate]]:
        """Return the certificates of the fits that were kept, by cell and fold."""
        kept = self._kept
        self._kept = []
        return {cell.point: folds for cell, folds in certify_fits(self._problem, kept).items()}

    def end_search(self) -> None:
        """Forget the kernel rows and all else, so that the next search starts from nothing."""
        self._fitter = None

    def refit(self, cell: Cell, check: bool) -> EvaluatedRefit:
        self.prepare(cell.kernel)
        return refit_and_evaluate(
            self.backend, self._problem, cell, self._test, check, self._certifies_all
        )

    def predict_with_references(self, threads: int) -> list[Predicted]:
        """This process has the rows already, and is idle once its clock has stopped."""
        return predict_with_references(self._problems.whole, self._test.x, threads)

    def winner_fits(self, stage: Stage, kernel: Kernel, with_svm: bool = False) -> WinnerFits:
        """Predict each held-out row of a stage by the winner's fit that holds it out."""
        problem = self._problems.of(stage)
        winner = cell_at(stage.best.point, kernel)
        parts, rows = [], []
        svm = None
        for part in self._fits_with(winner, stage, problem, with_svm):
            k = part.cells.index(winner)
            decisions = (part.decisions or Decisions.of(part.scores)).of_fit(k)
            parts.append(Decisions(to_host(decisions.predictions), to_host(decisions.scores)))
            rows.append(np.flatnonzero(problem.folds[part.fold].held_out))
            if with_svm and len(problem.folds) == 1 and part.coefficients is not None:
                beta, intercepts = to_host(part.coefficients[k]), to_host(part.intercepts[k])
                svm, _ = svm_of_rows(winner.kernel, problem.x, problem.codes, beta, intercepts)
        if with_svm and len(problem.folds) > 1:
            svm = self.backend.open(problem).refit(winner).svm
        joined = Decisions.joined(parts)
        order = np.concatenate(rows).argsort()
        decisions = Decisions(joined.predictions[order], joined.scores[:, order].astype(np.float64))
        weights = problem.row_weights
        return WinnerFits(
            decisions=problem.formulation.predict(decisions),
            y=problem.formulation.truth(problem.y[problem.held_out]),
            weights=None if weights is None else weights[problem.held_out],
            svm=svm,
        )

    def _fits_with(
        self, winner: Cell, stage: Stage, problem: Problem, coefficients: bool
    ) -> list[Fits]:
        """Our solvers repeat the winner's chain, so that these are the fits which were counted."""
        latest = [part for part in self._latest if winner in part.cells]
        if latest and problem is self._latest_problem:
            return latest
        cells = [winner]
        if listing(self._name).ours:
            cells = [cell for cell in stage.cells(winner.kernel) if cell.kernel == winner.kernel]
            cells = [cell for cell in cells if cell.c <= winner.c]
        fitter = self.backend.open(problem)
        fits = fitter.cross_validate(cells, coefficients, stage.seed(winner.kernel), False)
        return [part for part in fits if winner in part.cells]

    def cross_validated(self, fits: WinnerFits) -> Evaluated:
        """Evaluate the winner on all its held-out rows together."""
        problem = self._problems.whole
        evaluated = evaluate(problem, fits.y, fits.decisions, fits.weights)
        return evaluated.with_rows(problem, fits.y, fits.decisions, fits.weights)

    def _second_solve(self, stage: Stage | None = None) -> SecondSolve:
        problem = self._problems.of(stage) if stage else self._problems.whole
        return SecondSolve(self._name, self.backend, problem, self._scoring)

    def judge_cells(
        self, stage: Stage, kernel: Kernel, points: list[Point]
    ) -> dict[Point, Finding]:
        return self._second_solve(stage).stage(stage, kernel, points)

    def judge_refit(self, cell: Cell, predictions: Any) -> Finding:
        return self._second_solve().refit(cell, self._test.x, predictions)

    def cross_check(self, stage: Stage, kernel: Kernel) -> Check:
        cell = cell_at(stage.best.point, kernel)
        figure = stage.figures[stage.best.point]
        return self._second_solve(stage).cross_check(
            cell, figure, stage.cells(kernel), stage.seed(kernel)
        )
