"""An estimate of the time that the rounds, the last fit and its checks will still take."""

import math
import statistics
from typing import NamedTuple

from krkgpu.benchmarking.splits.split import Split
from krkgpu.svm.rounds import Candidates, Round, cells_in_round, is_costly
from krkgpu.svm.search import Point

_GROWTH = (0.9, 1.0, 1.15)  # The least, the assumed and the greatest power of the work.
_TELLING_SECONDS = 2.0  # A shorter round shows too little of the growth.
# The last fit is then tested, checked and judged. Most of that has a limit on its work.
_AFTERWARDS, _SECONDS_AFTERWARDS = 1.3, 8.0
_FOR_A_NEW_LEADER = 1.5  # One that may still emerge is usually costlier, and brings more rounds.


class _Measured(NamedTuple):
    work: float
    seconds: float
    cost: float  # Of all its cells.


def _cost(point: Point) -> float:
    """Return roughly how a fit's time depends on its cell."""
    log2_c, log2_gamma = point
    return float(2 ** (0.1 * log2_c + 0.3 * log2_gamma))


class TimeLeft:
    """A fit's work is its rows times all the rows that it scores. Its time is a power of that."""

    def __init__(self, split: Split) -> None:
        self._split = split
        self._measured: list[_Measured] = []
        self._latest: Round | None = None

    def note(self, searched: Round, seconds: float) -> None:
        cost = sum(map(_cost, searched.points))
        self._measured.append(_Measured(self._work(searched.rows), seconds, cost))
        self._latest = searched

    def seconds(self, coming: Candidates | None) -> float | None:
        """Return the time from the start of a round, or of the last fit. None if none has ended.

        The costliest of the cells that go on is taken to win.
        """
        if not self._latest:
            return None
        split = self._split
        going_on = set(coming.points) & set(self._latest.points) if coming else set()
        cost = max(map(_cost, going_on | {self._latest.best.point}))
        total = _AFTERWARDS * cost * self._seconds_for(split.train_size**2)
        if coming:
            later = [rows for rows in split.schedule.rounds if rows > coming.rows]
            for rounds_left, rows in enumerate(reversed(later)):
                cells = cells_in_round(rows, rounds_left)
                total += cells * cost * self._seconds_for(self._work(rows))
            if not is_costly(cells_in_round(coming.rows, len(later))):
                total *= _FOR_A_NEW_LEADER
            total += sum(map(_cost, coming.points)) * self._seconds_for(self._work(coming.rows))
        return total + _SECONDS_AFTERWARDS

    def _work(self, rows: int) -> float:
        folds = self._split.schedule.rounds[rows].folds
        return sum(int(fold.train.sum()) * len(fold.train) for fold in folds)

    def _seconds_for(self, work: float) -> float:
        """Return the time of a cell whose cost is 1, as the last two rounds suggest."""
        least, power, greatest = _GROWTH
        recent = self._measured[-2:]
        before, last = recent[0], recent[-1]
        if before.work < last.work and before.seconds > _TELLING_SECONDS:
            growth = (last.seconds / last.cost) / (before.seconds / before.cost)
            power = min(max(math.log(growth, last.work / before.work), least), greatest)
        return statistics.fmean(
            each.seconds / each.cost * (work / each.work) ** power for each in recent
        )


def about(seconds: float) -> str:
    """Write a time no more finely than an estimate deserves."""
    if seconds < 100:
        return f"about {max(1, round(seconds))} s"
    if seconds < 6000:
        return f"about {round(seconds / 60)} min"
    return f"about {round(seconds / 3600)} h"
