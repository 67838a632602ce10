"""One backend's work on one split: search, refit and evaluation, once for each repeat."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from krkgpu.backends.protocol import Cell
from krkgpu.certificate import Certificate
from krkgpu.errors import BackendError, BackendUnavailableError
from krkgpu.harness.lineup import Contender
from krkgpu.harness.observer import Observer
from krkgpu.harness.parity import EVERY_CELL, count_differences
from krkgpu.harness.results import FAILED, OK, SKIPPED, TIMED_OUT, Certification, Run
from krkgpu.harness.settings import Execution, Settings
from krkgpu.harness.station import Assessment
from krkgpu.harness.trial import Trial
from krkgpu.harness.worker import TimedOutError
from krkgpu.search import Grid, Stage, fill_stage
from krkgpu.tally import CellResult


@dataclass
class Course:
    """What all backends share on one split."""

    trial: Trial
    settings: Settings
    execution: Execution
    observer: Observer
    fine_grid: Grid | None = None  # The first to finish the coarse stage fixes it for all.


class Attempt:
    def __init__(self, contender: Contender, course: Course) -> None:
        self._contender, self._course = contender, course
        self.run = Run(contender.name, course.trial.seed, course.trial.train_size)
        self._assessments: dict[Cell, Assessment] = {}
        if contender.obstacle:
            self._drop_out(contender.obstacle)

    @property
    def ok(self) -> bool:
        return self.run.status == OK

    def take_turn(self) -> None:
        """Do one repeat. The first gives the answer; the others add samples of the time."""
        first = not self.run.stages
        with self._failures_recorded():
            if first:
                self._load()
            keep = first and self._course.execution.certify
            stages = self._search(keep)
            assessment = self._contender.worker.call("assess", stages[-1].best.cell)
            for phase, seconds in assessment.seconds.items():
                self._add_sample(phase, seconds)
            self.run.peak_host_bytes = self._contender.worker.peak_bytes
            if first:
                self._record_answer(stages, assessment)
                self._certify(assessment, self._contender.worker.call("certify_search"))
            else:
                self._require_same_answer(stages)
        if first or not self.ok:
            self._course.observer.answered(self.run)

    def assessment(self, cell: Cell) -> Assessment | None:
        """Return the refit at a cell, making it if need be; None if the backend fails at that."""
        if self.ok and cell not in self._assessments:
            with self._failures_recorded():
                self._assessments[cell] = self._contender.worker.call("assess", cell)
        return self._assessments.get(cell)

    def _load(self) -> None:
        trial, worker = self._course.trial, self._contender.worker
        test_x = trial.scaling.apply(trial.test_x)
        worker.call("load", trial.problem, self._course.settings.scoring, test_x, trial.test_y)
        worker.peak_bytes = 0
        self.run.environment = self._contender.environment
        for phase, seconds in self._contender.cold_seconds.items():
            self._add_sample(phase, seconds)

    def _search(self, keep: bool) -> list[Stage]:
        course, timeout = self._course, self._course.execution.timeout
        deadline = time.monotonic() + timeout if timeout else None
        stages = [self._stage(course.settings.coarse_grid, keep, deadline)]
        if course.settings.has_fine_stage:
            best = stages[0].best
            course.fine_grid = course.fine_grid or stages[0].refined(best.log2_c, best.log2_gamma)
            stages.append(self._stage(course.fine_grid, keep, deadline))
        self._contender.worker.call("end_search")
        self._add_sample("search", sum(self.run.seconds[stage.name][-1] for stage in stages))
        return stages

    def _stage(self, grid: Grid, keep: bool, deadline: float | None) -> Stage:
        results: dict[Cell, CellResult] = {}
        cells, label = grid.cells, f"{self.run.backend}, {grid.name} stage"
        with self._course.observer.progress(label, len(cells)) as advance:

            def collect(finished: list[CellResult]) -> None:
                results.update((result.cell, result) for result in finished)
                advance(len(finished))

            worker = self._contender.worker
            seconds = worker.call("search", cells, keep, deadline=deadline, on_cells=collect)
        self._add_sample(grid.name, seconds)
        return fill_stage(grid, results, scored=self._course.settings.scoring != "accuracy")

    def _add_sample(self, phase: str, seconds: float) -> None:
        self.run.seconds.setdefault(phase, []).append(seconds)

    def _record_answer(self, stages: list[Stage], assessment: Assessment) -> None:
        self._assessments[assessment.cell] = assessment
        run = self.run
        run.stages, run.best = stages, stages[-1].best
        run.test, run.roc = assessment.test, assessment.curves
        run.refit_converged = assessment.converged
        if assessment.expansion:
            run.support_vectors = len(assessment.expansion.vectors)

    def _certify(self, assessment: Assessment, by_cell: dict[Cell, list[Certificate]]) -> None:
        if assessment.certificate is None:
            return
        every = [assessment.certificate, *(c for folds in by_cell.values() for c in folds)]
        worst = {cell: max(c.violation for c in folds) for cell, folds in by_cell.items()}
        self.run.max_kkt_violation = max(c.violation for c in every)
        self.run.certificate = Certification(
            fits=len(every),
            max_infeasibility=max(c.infeasibility for c in every),
            inexact_fits=sum(not c.meets(self._course.settings.tol) for c in every),
            violations={
                stage.name: [[worst[cell] for cell in line] for line in stage.lines]
                for stage in self.run.stages
                if worst
            },
        )

    def _require_same_answer(self, stages: list[Stage]) -> None:
        difference = max(count_differences(stages, self.run.stages))
        if not difference <= EVERY_CELL.of(self.run.train_size):
            raise BackendError(
                f"a repeat differs from the first search by {difference} rows in a cell"
            )

    @contextmanager
    def _failures_recorded(self) -> Iterator[None]:
        try:
            yield
        except BackendError as error:
            self._contender.stop()
            self._drop_out(error)

    def _drop_out(self, error: BackendError) -> None:
        """Keep nothing but the reason: no winner may come from a partial grid."""
        status, reason = FAILED, str(error)
        if isinstance(error, BackendUnavailableError):
            status = SKIPPED
        elif isinstance(error, TimedOutError):
            status, reason = TIMED_OUT, f"the search took over {self._course.execution.timeout:g} s"
        self.run = Run(self.run.backend, *self.run.split, status, reason)
        self._assessments.clear()
