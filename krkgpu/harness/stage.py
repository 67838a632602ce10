"""One backend through one stage: what the journal has is recalled, and the rest is solved."""

import time
from dataclasses import dataclass

from krkgpu.backends.protocol import Cell
from krkgpu.certificate import Certificate
from krkgpu.harness.course import Course
from krkgpu.harness.journal import Entry, Place
from krkgpu.harness.worker import Worker
from krkgpu.search import Grid, Stage, fill_stage
from krkgpu.tally import CellResult


@dataclass(frozen=True)
class Searched:
    stage: Stage
    seconds: float
    resumed: bool
    certificates: dict[Cell, list[Certificate]]


def search_stage(
    worker: Worker, course: Course, place: Place, grid: Grid, time_left: float | None
) -> Searched:
    certify = course.execution.certify and place.repeat == 0
    # A certificate needs the coefficients, which the journal does not hold.
    entries = [e for e in course.journal.recall(place) if e.certificates or not certify]
    known = {result.cell for entry in entries for result in entry.cells}
    if left := [cell for cell in grid.cells if cell not in known]:
        entries.append(_solve(worker, course, place, left, grid.seed, certify, time_left))
    results = {result.cell: result for entry in entries for result in entry.cells}
    return Searched(
        fill_stage(grid, results, scored=course.settings.scoring != "accuracy"),
        sum(entry.seconds for entry in entries),
        bool(known),
        {
            result.cell: folds
            for entry in entries
            for result, folds in zip(entry.cells, entry.certificates, strict=False)
            if certify and folds
        },
    )


def _solve(
    worker: Worker,
    course: Course,
    place: Place,
    cells: list[Cell],
    seed: Cell | None,
    certify: bool,
    time_left: float | None,
) -> Entry:
    results: list[CellResult] = []
    last = time.monotonic()
    deadline = None if time_left is None else last + time_left
    with course.observer.progress(f"{place.backend}, {place.stage} stage", len(cells)) as advance:

        def collect(finished: list[CellResult]) -> None:
            nonlocal last
            before, last = last, time.monotonic()
            if not certify:
                course.journal.add(Entry(place, finished, last - before))
            results.extend(finished)
            advance(len(finished))

        seconds = worker.call("search", cells, certify, seed, deadline=deadline, on_cells=collect)
    if not certify:
        return Entry(place, results, seconds)
    found = worker.call("certify_search")
    entry = Entry(place, results, seconds, [found.get(result.cell, []) for result in results])
    course.journal.add(entry)
    return entry
