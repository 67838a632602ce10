"""Counting what a backend's held-out scores got right. No backend marks its own work."""

import statistics
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass

from krkgpu.arrays import ArrayModule, to_host
from krkgpu.backends.protocol import Cell, Fits, Problem
from krkgpu.errors import BackendError
from krkgpu.metrics import is_positive
from krkgpu.scoring import SCORERS


@dataclass(frozen=True)
class CellResult:
    c: float
    gamma: float
    correct: list[int]  # For each fold.
    scores: list[float]  # For each fold.
    unconverged: int

    @property
    def cell(self) -> Cell:
        return Cell(self.c, self.gamma)

    @property
    def mean_score(self) -> float:
        return statistics.fmean(self.scores)


class Tally:
    """Takes fits in any order, and gives a cell's result once all its folds are in."""

    def __init__(self, problem: Problem, scoring: str, xp: ArrayModule) -> None:
        self._labels = [xp.asarray(problem.y[fold.held_out]) for fold in problem.folds]
        self._scorer, self._xp = SCORERS.get(scoring), xp
        self._waiting: dict[Cell, dict[int, tuple[int, float, bool]]] = defaultdict(dict)

    def count(self, fits: Generator[Fits, None, None]) -> Iterator[tuple[Fits, list[CellResult]]]:
        """Yield each part with the cells that it finishes. An error cancels the backend's work."""
        with closing(fits):
            for part in fits:
                yield part, self.add(part)

    def add(self, fits: Fits) -> list[CellResult]:
        if not self._xp.isfinite(fits.scores).all():
            finite = to_host(self._xp.isfinite(fits.scores).all(axis=1))
            cell = Cell(fits.c_values[int(finite.argmin())], fits.gamma)
            raise BackendError(f"{cell}, fold {fits.fold + 1}: a score is not a finite number")
        labels = self._labels[fits.fold]
        counts = to_host((is_positive(fits.scores) == labels).sum(axis=1)).tolist()
        finished = []
        for line, (c, correct) in enumerate(zip(fits.c_values, counts, strict=True)):
            cell = Cell(c, fits.gamma)
            score = (
                self._scorer(labels, fits.scores[line]) if self._scorer else correct / len(labels)
            )
            self._waiting[cell][fits.fold] = (correct, score, fits.converged[line] is False)
            if len(self._waiting[cell]) == len(self._labels):
                finished.append(self._finish(cell))
        return finished

    def _finish(self, cell: Cell) -> CellResult:
        by_fold = self._waiting.pop(cell)
        correct, scores, stalled = zip(*(by_fold[fold] for fold in sorted(by_fold)), strict=True)
        return CellResult(cell.c, cell.gamma, list(correct), list(scores), sum(stalled))
