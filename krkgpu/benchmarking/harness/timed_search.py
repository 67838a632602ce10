"""One timed search of one backend, stage by stage, with its journal and the load beside it."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import TypeAlias

import psutil

from krkgpu.backends.referee import FreeCells
from krkgpu.backends.registry import listing
from krkgpu.benchmarking.harness.journal import Entry, Journal, StageKey
from krkgpu.benchmarking.settings import Execution, Settings
from krkgpu.benchmarking.splits.schedule import Problems
from krkgpu.benchmarking.splits.split import Split
from krkgpu.benchmarking.timing.load import LoadMeter
from krkgpu.benchmarking.timing.processes import BackendProcess
from krkgpu.benchmarking.timing.timed_backend import Progress, TimedBackend
from krkgpu.support.errors import log
from krkgpu.support.resources import Resources
from krkgpu.svm.certificate import Certificate
from krkgpu.svm.kernel import RBF, Kernel
from krkgpu.svm.problem import Cell
from krkgpu.svm.rounds import Candidates, Round, effective_rows_of, margin_of
from krkgpu.svm.search import Grid, Point, Stage, cell_at, fill_stage

SLOW_SECONDS = 30.0

# Given a label and a number of cells, it gives a function to call with each number finished.
ShowProgress: TypeAlias = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]


@dataclass(frozen=True)
class SearchContext:
    """What all the searches of one benchmark share."""

    settings: Settings
    execution: Execution
    journal: Journal
    processes: list[BackendProcess]
    show_progress: ShowProgress

    def backend_processes(self) -> list[psutil.Process]:
        """Return the system's processes that are running for any of the backends."""
        return [member for process in self.processes for member in process.family()]


class TimedSearch:
    """One repeat of one backend's search on one split. Only the first repeat is certified."""

    def __init__(
        self, context: SearchContext, split: Split, process: BackendProcess, repeat: int
    ) -> None:
        self._context = context
        self._split = split
        self._process = process
        self._repeat = repeat
        self._certify = context.execution.certify and repeat == 0
        # A GPU is driven by one thread, so it does not miss the other cores.
        cores = 1 if listing(process.name).gpu else context.execution.jobs
        resources = Resources(
            context.execution.jobs, face_memory=context.journal.heading.face_memory
        )
        self._problems = Problems(split.problem, split.schedule)
        self._free_cells = FreeCells(self._problems.of(split.coarse_grid), resources)
        self._seconds_spent = 0.0  # In this attempt, which is what the time-out limits.
        self.meter = LoadMeter(cores, context.backend_processes)
        self.resumed = False  # Whether any cell came from the journal.
        self.was_recalled = False  # Whether all of the latest stage did.
        # These three are by the name of the stage.
        self.seconds: dict[str, float] = {}
        self.handed_back: dict[str, int] = {}
        self.certificates: dict[str, list[list[Certificate]]] = {}  # Then by cell and by fold.

    @property
    def seconds_left(self) -> float | None:
        timeout = self._context.execution.timeout
        return timeout - self._seconds_spent if timeout else None

    def search_stage(self, grid: Grid) -> Stage:
        is_weighted = self._split.problem.row_weights is not None
        stage = self._search(grid, self._context.settings.scoring != "accuracy" or is_weighted)
        kernel = self._split.kernel
        cells = grid.cells(kernel)
        return stage.passing_over(
            lambda point: self._free_cells.includes(cell_at(point, kernel), cells)
        )

    def search_round(self, candidates: Candidates) -> Round:
        problem = self._problems.of(candidates)
        stage = self._search(candidates, scored=True)
        searched = Round(**vars(stage), rows=candidates.rows, folds=len(problem.folds))
        if (
            self._split.schedule.rounds
        ):  # On the rows of the grids, their rule for ties still holds.
            searched = replace(searched, margin=margin_of(searched))

        def is_too_free(point: Point) -> bool:
            """Ask of the sample, with the C at which its rows together weigh as much."""
            cell = cell_at(point, self._split.kernel)
            cell = cell._replace(c=cell.c * candidates.rows / self._split.search_size)
            return self._free_cells.includes(cell, [cell])

        return searched.passing_over(is_too_free)

    def _search(self, grid: Grid, scored: bool) -> Stage:
        """Recall the cells that the journal has, and solve the rest."""
        split = self._split
        size = split.asked_size or split.train_size
        key = StageKey(self._process.name, split.seed, size, self._repeat, grid.name)
        cells = grid.cells(split.kernel)
        # A certificate needs the coefficients, which the journal does not hold.
        entries = [
            entry
            for entry in self._context.journal.recall(key)
            if entry.certificates or not self._certify
        ]
        recalled = {result.point for entry in entries for result in entry.cells}
        unsolved = [cell for cell in cells if cell.point not in recalled]
        self.resumed |= len(unsolved) < len(cells)
        self.was_recalled = not unsolved
        if unsolved:
            entries.append(self._solve(key, grid, unsolved))
        self.seconds[grid.name] = sum(entry.seconds for entry in entries)
        self.handed_back[grid.name] = sum(entry.handed_back for entry in entries)
        if self._certify:
            self.certificates[grid.name] = _certificates_in_order(entries, cells)
        results = {result.point: result for entry in entries for result in entry.cells}
        problem = self._problems.of(grid)
        return fill_stage(
            grid,
            [results[cell.point] for cell in cells],
            scored=scored,
            target_spread=split.problem.formulation.target_spread,
            scored_rows=int(problem.held_out.sum()),
            effective_rows=effective_rows_of(problem, self._context.settings.scoring),
        )

    def _solve(self, key: StageKey, grid: Grid, cells: list[Cell]) -> Entry:
        """Have the backend solve these cells. Each goes into the journal as soon as it is finished,
        unless it has to wait for its certificates."""
        worker = self._process.worker
        journal = self._context.journal
        timeout = self._context.execution.timeout
        seed = grid.seed(self._split.kernel)
        label = grid.name if isinstance(grid, Candidates) else f"{grid.name} stage"
        with worker.limited(timeout):
            worker.call(TimedBackend.prepare, cells[0].kernel, grid)
        parts: list[Entry] = []
        last_report = time.monotonic()

        def collect(progress: Progress) -> None:
            nonlocal last_report
            now = time.monotonic()
            part = Entry(key, progress.cells, now - last_report, handed_back=progress.handed_back)
            last_report = now
            if not self._certify:
                journal.add(part)
            parts.append(part)
            advance(len(part.cells))

        with (
            self._context.show_progress(f"{key.backend}, {label}", len(cells)) as advance,
            worker.limited(self.seconds_left, collect),
            _hint_if_slow(key.backend, self._split.kernel, timeout),
            self.meter.watching(),
        ):
            seconds = worker.call(TimedBackend.search, cells, seed, keep=self._certify)
        self._seconds_spent += seconds
        results = [result for part in parts for result in part.cells]
        entry = Entry(key, results, seconds, handed_back=sum(part.handed_back for part in parts))
        if self._certify:
            by_point = worker.call(TimedBackend.certify_search)
            certificates = [by_point.get(result.point, []) for result in results]
            entry = replace(entry, certificates=certificates)
            journal.add(entry)
        return entry


def _certificates_in_order(entries: list[Entry], cells: list[Cell]) -> list[list[Certificate]]:
    by_point = {}
    for entry in entries:
        for result, folds in zip(entry.cells, entry.certificates, strict=True):
            by_point[result.point] = folds
    return [by_point[cell.point] for cell in cells]


@contextmanager
def _hint_if_slow(backend: str, kernel: Kernel, timeout: float | None) -> Iterator[None]:
    hint = (
        f"{backend} can take hours on the {kernel.name} kernel at a large C; --timeout SECONDS "
        "gives it up and goes on, and --log2c narrows the grid."
    )
    timer = threading.Timer(SLOW_SECONDS, log.info, [hint])
    if kernel.name != RBF and not timeout and not listing(backend).ours:
        timer.start()
    try:
        yield
    finally:
        timer.cancel()
