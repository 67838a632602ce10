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
from krkgpu.benchmarking.splits.split import Split
from krkgpu.benchmarking.timing.load import LoadMeter
from krkgpu.benchmarking.timing.processes import BackendProcess
from krkgpu.benchmarking.timing.timed_backend import Progress, TimedBackend
from krkgpu.support.errors import log
from krkgpu.support.resources import Resources
from krkgpu.svm.certificate import Certificate
from krkgpu.svm.kernel import RBF, Kernel
from krkgpu.svm.problem import Cell
from krkgpu.svm.search import Grid, Stage, cell_at, fill_stage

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
        self._free_cells = FreeCells(split.problem, resources)
        self.meter = LoadMeter(cores, context.backend_processes)
        self.resumed = False  # Whether any cell came from the journal.
        # These three are by the name of the stage.
        self.seconds: dict[str, float] = {}
        self.handed_back: dict[str, int] = {}
        self.certificates: dict[str, list[list[Certificate]]] = {}  # Then by cell and by fold.

    def search_stage(self, grid: Grid) -> Stage:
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
        if unsolved:
            entries.append(self._solve(key, unsolved, grid.seed(split.kernel)))
        self.seconds[grid.name] = sum(entry.seconds for entry in entries)
        self.handed_back[grid.name] = sum(entry.handed_back for entry in entries)
        if self._certify:
            self.certificates[grid.name] = _certificates_in_order(entries, cells)
        results = {result.point: result for entry in entries for result in entry.cells}
        is_weighted = split.problem.row_weights is not None
        stage = fill_stage(
            grid,
            [results[cell.point] for cell in cells],
            scored=self._context.settings.scoring != "accuracy" or is_weighted,
            target_spread=split.problem.formulation.target_spread,
        )
        return stage.passing_over(
            lambda point: self._free_cells.includes(cell_at(point, split.kernel), cells)
        )

    def _solve(self, key: StageKey, cells: list[Cell], seed: Cell | None) -> Entry:
        """Have the backend solve these cells. Each goes into the journal as soon as it is finished,
        unless it has to wait for its certificates."""
        worker = self._process.worker
        journal = self._context.journal
        timeout = self._context.execution.timeout
        seconds_left = timeout - sum(self.seconds.values()) if timeout else None
        with worker.limited(timeout):
            worker.call(TimedBackend.prepare, cells[0].kernel)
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
            self._context.show_progress(f"{key.backend}, {key.stage} stage", len(cells)) as advance,
            worker.limited(seconds_left, collect),
            _hint_if_slow(key.backend, self._split.kernel, timeout),
            self.meter.watching(),
        ):
            seconds = worker.call(TimedBackend.search, cells, seed, keep=self._certify)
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
