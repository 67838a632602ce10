"""One backend's part in a benchmark on one split, as the parent process sees it."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import msgspec

from krkgpu.backends.registry import listing
from krkgpu.backends.self_test import SELF_TEST_SECONDS
from krkgpu.benchmarking.checks.parity import Place, cell_differences, cell_limits, in_units
from krkgpu.benchmarking.harness.time_left import TimeLeft, about
from krkgpu.benchmarking.harness.timed_search import SearchContext, TimedSearch
from krkgpu.benchmarking.results import (
    FAILED,
    OK,
    SKIPPED,
    TIMED_OUT,
    Certification,
    Run,
)
from krkgpu.benchmarking.splits.split import Split
from krkgpu.benchmarking.timing.cluster import LOCAL
from krkgpu.benchmarking.timing.processes import BackendProcess
from krkgpu.benchmarking.timing.refit import EvaluatedRefit, TestRows
from krkgpu.benchmarking.timing.timed_backend import TimedBackend, WinnerFits
from krkgpu.support.errors import BackendError, BackendUnavailableError, log
from krkgpu.support.text import counted
from krkgpu.support.worker import TimedOutError, WatchedWorker
from krkgpu.svm.judge import Finding
from krkgpu.svm.metrics.classification import AnyEvaluation, Evaluation
from krkgpu.svm.metrics.roc import Roc
from krkgpu.svm.problem import Cell
from krkgpu.svm.rounds import Candidates, Planner, Round
from krkgpu.svm.search import Grid, Stage, cell_at, two_stage_search


class Plan(NamedTuple):
    """The cells that one backend has chosen, so that the others do the same work."""

    fine: Grid | None
    rounds: Sequence[Candidates]


# Given the winner of a stage that has ended, its fits and their rows, it saves an interim model.
KeepModel: TypeAlias = Callable[[Cell, WinnerFits, int], None]


class BackendRun:
    """One backend on one split.

    In each turn it searches, refits and is evaluated; `run` holds what came of that.
    """

    def __init__(
        self,
        context: SearchContext,
        split: Split,
        process: BackendProcess,
        keep_model: KeepModel | None = None,
    ) -> None:
        self._context = context
        self._split = split
        self._process = process
        self._keep_model = keep_model
        self.run = self._new_run()
        self.plan: Plan | None = None
        self.exact_roc: Roc | None = None
        self._refits: dict[Cell, EvaluatedRefit] = {}
        self._winner_fits: WinnerFits | None = None
        self._findings: dict[Place, Finding] = {}
        if process.obstacle:
            self._drop_out(process.obstacle)

    def _new_run(self) -> Run:
        split = self._split
        return Run(
            self._process.name,
            split.seed,
            split.train_size,
            asked_size=split.asked_size,
        )

    @property
    def ok(self) -> bool:
        return self.run.status == OK

    @property
    def winner(self) -> Cell:
        return cell_at(self.run.winner.point, self._split.kernel)

    def take_turn(self, repeat: int, plan: Plan | None) -> None:
        """Do one repeat. The first gives the answer; the others add samples of the time."""
        split = self._split
        is_first = repeat == 0
        with suppress(BackendError), self._worker() as worker:
            if is_first:
                self._load_problem(worker)
            worker.call(TimedBackend.begin_turn)
            search = TimedSearch(self._context, split, self._process, repeat)
            refine = self._context.settings.refine
            fine = plan.fine if plan else None
            stages = two_stage_search(split.coarse_grid, refine, search.search_stage, fine)
            rounds = self._search_rounds(search, stages, plan, is_first)
            worker.call(TimedBackend.end_search)
            winner = cell_at([*stages, *rounds][-1].best.point, split.kernel)
            # After rounds the last fit may be most of the time, so the time-out covers it too.
            with worker.limited(search.seconds_left if split.schedule.rounds else None):
                refit = worker.call(TimedBackend.refit, winner, check=is_first)

            self._record_times(search, rounds, refit)
            self.run.peak_host_bytes = worker.peak_bytes
            self.run.peak_device_bytes = worker.call(TimedBackend.end_turn)
            self.run.adaptations = worker.call(TimedBackend.adaptations)
            if is_first:
                self._record_answer(worker, stages, rounds, refit)
                self._record_checks(worker, search, refit)
            else:
                self._require_same_answer([*stages, *rounds])

    def _search_rounds(
        self, search: TimedSearch, stages: list[Stage], plan: Plan | None, is_first: bool
    ) -> list[Round]:
        """Search the rounds of the plan, or else choose them."""
        split = self._split
        sizes = list(split.schedule.rounds)
        time_left = TimeLeft(split)

        def announce(what: str, coming: Candidates | None) -> None:
            seconds = time_left.seconds(coming)
            log.info("%s", f"{what}." if seconds is None else f"{what}; {about(seconds)} left.")

        def keep_model(stage: Stage, rows: int) -> None:
            if (
                self._keep_model
                and is_first
                and rows < split.train_size
                and not search.was_recalled
            ):
                worker = self._process.worker
                fits = worker.call(TimedBackend.winner_fits, stage, split.kernel, with_svm=True)
                self._keep_model(cell_at(stage.best.point, split.kernel), fits, rows)

        def evaluate(candidates: Candidates) -> Round:
            if not sizes:
                return search.search_round(candidates)
            cells = counted(len(candidates.points), "cell")
            rows = f"{candidates.rows:,} of {split.train_size:,} rows"
            announce(f"{self.run.backend}, {candidates.name}: {cells} on {rows}", candidates)
            searched = search.search_round(candidates)
            time_left.note(searched, search.seconds[searched.name])
            keep_model(searched, searched.rows)
            return searched

        keep_model(stages[-1], split.search_size)
        if plan:
            rounds = [evaluate(candidates) for candidates in plan.rounds]
        else:
            open_axes = self._context.settings.open_axes
            rounds = Planner(stages, split.search_size, sizes, open_axes).run(evaluate)
        if sizes:
            announce(f"{self.run.backend}, last fit: all {split.train_size:,} rows", None)
        return rounds

    def _load_problem(self, worker: WatchedWorker[TimedBackend]) -> None:
        """Send the split to the backend, and record how long the backend took to start."""
        split = self._split
        test = TestRows(split.test_inputs, split.test_y, split.test_weights)
        face_memory = self._context.journal.heading.face_memory
        scoring = self._context.settings.scoring
        worker.call(TimedBackend.load, split.problem, scoring, test, face_memory, split.schedule)
        self.run.environment = self._process.environment
        cold_seconds = dict(self._process.cold_seconds)
        if listing(self.run.backend).gpu:
            began = time.perf_counter()
            self._rehearse(worker)
            cold_seconds["compile"] += time.perf_counter() - began
        worker.peak_bytes = 0
        self._add_samples(cold_seconds)

    def _rehearse(self, worker: WatchedWorker[TimedBackend]) -> None:
        """Warm a GPU up on the two cheapest cells of the real problem."""
        grid = self._split.coarse_grid
        cheapest = Grid(grid.name, grid.log2_c[:2], grid.log2_gamma[:1])
        timeout = self._context.execution.timeout
        with worker.limited(timeout + SELF_TEST_SECONDS if timeout else None):
            self.run.environment = worker.call(TimedBackend.rehearse, cheapest, self._split.kernel)

    def _record_times(
        self, search: TimedSearch, rounds: list[Round], refit: EvaluatedRefit
    ) -> None:
        """Add this turn's samples, and all that may put a mark on them."""
        run = self.run
        self._add_samples(search.seconds | {"search": sum(search.seconds.values())} | refit.seconds)
        if rounds:
            self._add_samples({"rounds": sum(search.seconds[each.name] for each in rounds)})
        run.resumed |= search.resumed
        if self._context.execution.scheduler in (None, LOCAL):
            run.load.append(search.meter.load())
        totals = {"search": sum(search.handed_back.values()), "refit": refit.handed_back}
        totals["rounds"] = sum(search.handed_back[each.name] for each in rounds)
        for phase, fits in (search.handed_back | totals).items():
            if fits > run.handed_back.get(phase, 0):
                run.handed_back[phase] = fits

    def _add_samples(self, seconds: dict[str, float]) -> None:
        for phase, sample in seconds.items():
            self.run.seconds.setdefault(phase, []).append(sample)

    def _record_answer(
        self,
        worker: WatchedWorker[TimedBackend],
        stages: list[Stage],
        rounds: list[Round],
        refit: EvaluatedRefit,
    ) -> None:
        run = self.run
        self._refits[refit.cell] = refit
        self.plan = Plan(stages[1] if len(stages) > 1 else None, rounds)
        run.stages = stages
        run.rounds = rounds
        run.search_size = self._split.search_size if self._split.schedule.sample else None
        run.best = run.winner
        if self._split.has_test:
            evaluated = refit.evaluated
            run.test = self._allowing_for_groups(evaluated.figures)
        else:
            evaluated = worker.call(TimedBackend.cross_validated, self.winner_fits())
            run.cross_validated = self._allowing_for_groups(evaluated.figures)
        self.exact_roc = evaluated.exact_roc
        run.predictions = evaluated.predictions
        run.class_rocs = evaluated.curves

    def _allowing_for_groups(self, figures: AnyEvaluation) -> AnyEvaluation:
        if not isinstance(figures, Evaluation):
            return figures
        share = figures.effective_share * self._split.independent_share
        return msgspec.structs.replace(figures, effective_share=share)

    def _record_checks(
        self, worker: WatchedWorker[TimedBackend], search: TimedSearch, refit: EvaluatedRefit
    ) -> None:
        """Record the checks of an answer that need no other backend's run."""
        run = self.run
        run.refit_converged = refit.converged
        run.score_check = refit.score_check
        if refit.svm and refit.certificate:
            run.support_vectors = len(refit.svm.codes)
            run.certificate, run.max_kkt_violation = Certification.of(
                refit.certificate,
                refit.sampled,
                search.certificates,
                run.searched,
                self._context.settings.tol,
            )
        if listing(run.backend).refereed:
            run.cross_check = worker.call(
                TimedBackend.cross_check, run.stages[-1], self._split.kernel
            )

    def _require_same_answer(self, searched: list[Stage]) -> None:
        for again, first in zip(searched, self.run.searched, strict=True):
            most = max(cell_differences([again], [first]).values())
            limits = cell_limits(first.scored_rows, first.target_spread)
            if most > limits.every_cell:
                difference = in_units(most, limits.unit)
                raise BackendError(
                    f"a repeat differs from the first search by {difference} in a cell"
                )

    def winner_fits(self) -> WinnerFits:
        """Return the winner's predictions for the rows that the last stage or round held out."""
        if self._winner_fits is None:
            with self._worker() as worker:
                stage = self.run.searched[-1]
                self._winner_fits = worker.call(TimedBackend.winner_fits, stage, self._split.kernel)
        return self._winner_fits

    def refit_at(self, cell: Cell) -> EvaluatedRefit:
        """Return the refit at a cell, making it if need be."""
        if cell not in self._refits:
            with self._worker() as worker:
                self._refits[cell] = refit = worker.call(TimedBackend.refit, cell, True)
            if refit.score_check and not refit.score_check.passed:
                self.run.score_check = refit.score_check
        return self._refits[cell]

    def judge_cells(self, places: list[Place]) -> dict[Place, Finding]:
        """Return what a second solve shows in these cells. Each is looked at only once."""
        unseen = [place for place in places if place not in self._findings]
        for stage in self.run.searched:
            points = [point for name, point in unseen if name == stage.name]
            if not points:
                continue
            cells = counted(len(points), "cell")
            log.info("Solving %s of %s again, to judge them.", cells, self.run.backend)
            with self._worker() as worker:
                findings = worker.call(TimedBackend.judge_cells, stage, self._split.kernel, points)
            for point, finding in findings.items():
                self._findings[stage.name, point] = finding
        return {place: self._findings[place] for place in places}

    def judge_refit(self, cell: Cell) -> Finding:
        with self._worker() as worker:
            return worker.call(TimedBackend.judge_refit, cell, self._refits[cell].predictions)

    @contextmanager
    def _worker(self) -> Iterator[WatchedWorker[TimedBackend]]:
        """Give the backend's worker. If a call fails, the backend drops out with that error."""
        try:
            yield self._process.worker
        except BackendError as error:
            self._process.stop()
            self._drop_out(error)
            raise

    def _drop_out(self, error: BackendError) -> None:
        """Keep nothing but the reason: no winner may come from a partial grid."""
        status = FAILED
        reason = str(error)
        if isinstance(error, BackendUnavailableError):
            status = SKIPPED
        elif isinstance(error, TimedOutError):
            status = TIMED_OUT
            reason = f"the search took over {self._context.execution.timeout:g} s"
        self.run = replace(self._new_run(), status=status, reason=reason)
