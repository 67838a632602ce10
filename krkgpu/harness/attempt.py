"""One backend's work on one split: search, refit and evaluation, once for each repeat."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from krkgpu.backends.protocol import Cell
from krkgpu.certificate import Certificate
from krkgpu.errors import BackendError, BackendUnavailableError
from krkgpu.harness.course import Course
from krkgpu.harness.journal import Place
from krkgpu.harness.lineup import Contender
from krkgpu.harness.parity import EVERY_CELL, count_differences, cross_check
from krkgpu.harness.results import FAILED, OK, SKIPPED, TIMED_OUT, Certification, Run
from krkgpu.harness.stage import Searched, search_stage
from krkgpu.harness.station import Assessment
from krkgpu.harness.worker import TimedOutError
from krkgpu.search import Grid, Stage
from krkgpu.tally import CellResult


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

    def take_turn(self, repeat: int) -> None:
        """Do one repeat. The first gives the answer; the others add samples of the time."""
        with self._failures_recorded():
            if repeat == 0:
                self._load()
            searched = self._search(repeat)
            stages, worker = [part.stage for part in searched], self._contender.worker
            assessment = worker.call("assess", stages[-1].best.cell, repeat == 0)
            for phase, seconds in assessment.seconds.items():
                self._add_sample(phase, seconds)
            self.run.peak_host_bytes = worker.peak_bytes
            self.run.peak_device_bytes = worker.call("peak_device_bytes")
            if repeat == 0:
                self._record_answer(stages, assessment)
                self._record_certificates(assessment, searched)
                self._cross_check()
            else:
                self._require_same_answer(stages)
        if repeat == 0 or not self.ok:
            self._course.observer.answered(self.run)

    def assessment(self, cell: Cell) -> Assessment | None:
        """Return the refit at a cell, making it if need be; None if the backend fails at that."""
        if self.ok and cell not in self._assessments:
            with self._failures_recorded():
                self._assessments[cell] = self._contender.worker.call("assess", cell, False)
        return self._assessments.get(cell)

    def _load(self) -> None:
        trial, worker = self._course.trial, self._contender.worker
        scoring = self._course.settings.scoring
        worker.call("load", trial.problem, scoring, trial.test_inputs, trial.test_y)
        worker.call("limit_faces", self._course.journal.heading.face_memory)
        worker.peak_bytes = 0
        self.run.environment = self._contender.environment
        for phase, seconds in self._contender.cold_seconds.items():
            self._add_sample(phase, seconds)

    def _search(self, repeat: int) -> list[Searched]:
        course, searched = self._course, list[Searched]()

        def search(grid: Grid) -> Stage:
            timeout, spent = course.execution.timeout, sum(part.seconds for part in searched)
            place = Place(self.run.backend, *self.run.split, repeat, grid.name)
            time_left = None if timeout is None else timeout - spent
            searched.append(search_stage(self._contender.worker, course, place, grid, time_left))
            self._add_sample(grid.name, searched[-1].seconds)
            self.run.resumed |= searched[-1].resumed
            return searched[-1].stage

        coarse = search(course.settings.coarse_grid)
        if course.settings.has_fine_stage:
            best = coarse.best
            course.fine_grid = course.fine_grid or coarse.refined(best.log2_c, best.log2_gamma)
            search(course.fine_grid)
        self._contender.worker.call("end_search")
        self._add_sample("search", sum(part.seconds for part in searched))
        return searched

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

    def _record_certificates(self, assessment: Assessment, searched: list[Searched]) -> None:
        if assessment.certificate is None:
            return
        every = [assessment.certificate]
        every += [c for part in searched for folds in part.certificates.values() for c in folds]
        self.run.max_kkt_violation = _worst(every)
        self.run.certificate = Certification(
            fits=len(every),
            max_infeasibility=max(c.infeasibility for c in every),
            inexact_fits=sum(not c.meets(self._course.settings.tol) for c in every),
            violations={
                part.stage.name: [
                    [_worst(part.certificates[cell]) for cell in line] for line in part.stage.lines
                ]
                for part in searched
                if part.certificates
            },
        )

    def _cross_check(self) -> None:
        if referee := self._contender.referee:
            trial, best, again = self._course.trial, self.run.stages[-1].best, list[CellResult]()
            referee.worker.call("load", trial.problem, "accuracy", None, None)
            referee.worker.call("search", [best.cell], False, on_cells=again.extend)
            referee.worker.call("end_search")
            self.run.cross_check = cross_check(
                best.correct, sum(again[0].correct), trial.train_size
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


def _worst(certificates: list[Certificate]) -> float:
    return float(np.max([certificate.violation for certificate in certificates]))
