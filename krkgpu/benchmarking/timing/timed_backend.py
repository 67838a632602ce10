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
from krkgpu.benchmarking.timing import clock
from krkgpu.benchmarking.timing.cluster import OnCluster
from krkgpu.benchmarking.timing.refit import (
    Evaluated,
    EvaluatedRefit,
    TestRows,
    evaluate,
    refit_and_evaluate,
)
from krkgpu.support.arrays import to_host
from krkgpu.support.errors import BackendError, BackendUnavailableError, InputError, describe, log
from krkgpu.support.resources import Resources, at_most_every
from krkgpu.support.worker import report_progress
from krkgpu.svm.certificate import Certificate, certify_fits
from krkgpu.svm.judge import Finding
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.problem import Cell, Fits, Problem
from krkgpu.svm.search import CellResult, Point, Stage, Tally, cell_at
from krkgpu.svm.votes import Decisions

_REHEARSED_ROWS = 256
_PROGRESS_SECONDS = 10.0


class Progress(NamedTuple):
    """What a search has done since it last reported."""

    cells: list[CellResult]
    handed_back: int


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

    def rehearse(self, cells: list[Cell]) -> dict[str, str]:
        """Warm up on the real problem, since CuPy compiles for each new shape. Keep nothing of it,
        and return the backend's environment."""
        rehearse = partial(_rehearse, cells, self._scoring, False)
        if isinstance(self.backend, OnCluster):
            self.backend.prepare_workers(rehearse, self._problem)
        else:
            rehearse(self.backend, self._problem)
        return self.backend.environment()

    def self_test(self) -> None:
        regression = self._problem.formulation.is_regression
        self_test(self.backend, exact=listing(self._name).ours, regression=regression)

    def close(self) -> None:
        if isinstance(self.backend, OnCluster):
            self.backend.close()

    def load(
        self, problem: Problem, scoring: str, test: TestRows, face_memory: int | None = None
    ) -> None:
        self._problem = problem
        self._scoring = scoring
        self._test = test
        self.backend.resources = replace(self.backend.resources, face_memory=face_memory)

    def begin_turn(self) -> None:
        self._watch = clock.DeviceWatch(self.backend)

    def end_turn(self) -> int | None:
        """Return the peak of the device's memory."""
        return self._watch.stop()

    def prepare(self, kernel: Kernel) -> None:
        """Let the backend get ready for the problem, with the clock stopped."""
        self.backend.prepare(self._problem, kernel)

    def search(self, cells: Sequence[Cell], seed: Cell | None = None, keep: bool = False) -> float:
        """Cross-validate one stage, reporting each cell's result at once, and return its time.

        The first stage pays for the transfers. With `keep`, the fits wait to be certified.
        """

        def work() -> None:
            counted_so_far = self.backend.handed_back()
            self._fitter = self._fitter or self.backend.open(self._problem)
            tally = Tally(self._problem, self._scoring)
            fits = self._fitter.cross_validate(cells, keep, seed, pair_scores=False)
            for part, finished in tally.count(fits):
                if finished:
                    handed_back = self.backend.handed_back() - counted_so_far
                    counted_so_far += handed_back
                    report_progress(Progress(finished, handed_back))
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

    def held_out_decisions(self, stage: Stage, kernel: Kernel) -> Decisions:
        """Predict each training row by the winner's fit that holds it out.

        Our solvers repeat the winner's chain, so that these are the fits which the search counted.
        """
        problem = self._problem
        winner = cell_at(stage.best.point, kernel)
        cells = [winner]
        if listing(self._name).ours:
            same_kernel = [cell for cell in stage.cells(kernel) if cell.kernel == winner.kernel]
            cells = [cell for cell in same_kernel if cell.c <= winner.c]
        fitter = self.backend.open(problem)
        parts, rows = [], []
        for part in fitter.cross_validate(cells, seed=stage.seed(kernel), pair_scores=False):
            if winner in part.cells:
                decisions = (part.decisions or Decisions.of(part.scores)).of_fit(
                    part.cells.index(winner)
                )
                parts.append(Decisions(to_host(decisions.predictions), to_host(decisions.scores)))
                rows.append(np.flatnonzero(problem.folds[part.fold].held_out))
        joined = Decisions.joined(parts)
        order = np.concatenate(rows).argsort()
        decisions = Decisions(joined.predictions[order], joined.scores[:, order].astype(np.float64))
        return problem.formulation.predict(decisions)

    def cross_validated(self, decisions: Decisions) -> Evaluated:
        """Evaluate the winner on all its held-out rows together."""
        problem = self._problem
        y = problem.formulation.truth(problem.y)
        weights = problem.row_weights
        return evaluate(problem, y, decisions, weights).with_rows(problem, y, decisions, weights)

    def _second_solve(self) -> SecondSolve:
        return SecondSolve(self._name, self.backend, self._problem, self._scoring)

    def judge_cells(
        self, stage: Stage, kernel: Kernel, points: list[Point]
    ) -> dict[Point, Finding]:
        return self._second_solve().stage(stage, kernel, points)

    def judge_refit(self, cell: Cell, predictions: Any) -> Finding:
        return self._second_solve().refit(cell, self._test.x, predictions)

    def cross_check(self, stage: Stage, kernel: Kernel) -> Check:
        cell = cell_at(stage.best.point, kernel)
        figure = stage.figures[stage.best.point]
        return self._second_solve().cross_check(
            cell, figure, stage.cells(kernel), stage.seed(kernel)
        )
