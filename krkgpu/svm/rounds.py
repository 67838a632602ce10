"""The rounds that follow the grids, in which a few cells go on to more and more rows.

It is successive halving (Jamieson and Talwalkar, 2016), but the cells can also move. Each round
tries the leader, its neighbours, and the rivals that are gaining on it fastest. Everything here
depends on the scores alone, and never on a time, so every backend makes the same rounds.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from krkgpu.support.limits import MAX_EXPONENT
from krkgpu.svm.problem import Problem
from krkgpu.svm.search import TIE_DECIMALS, Grid, Point, Stage, rounded

BEYOND_THE_GRID = 6.0  # How far an open axis is followed, as an exponent of two.
# The cells of a round: in the last one, in the one before, and in all others.
_CELLS = (1, 3, 6, 12)
_SMALL_ROUND = 15_000  # Up to so many rows, even the last round has the most cells.
_MIDDLE_ROUND, _MIDDLE_CELLS = 30_000, 5
_MOST_REPEATS = 3  # Of a small round, while its leader keeps moving.
_SCOUTS = 3
_STANDARD_ERRORS = 0.5  # Two cells are scored on the same rows, so they differ by less than one.
# From a cell to its neighbours. With more rows, the best gamma tends to rise and C to fall.
_STEPS = ((0.0, 1.0), (2.0, 0.0), (-2.0, 0.0), (0.0, -1.0), (-2.0, 1.0), (2.0, -1.0))

Merits: TypeAlias = dict[Point, float]


@dataclass(frozen=True)
class Candidates(Grid):
    """The cells of one round. Cell k is at log2_c[k] and log2_gamma[k]."""

    rows: int = field(kw_only=True)  # How many training rows it uses.

    @property
    def points(self) -> list[Point]:
        return list(zip(self.log2_c, self.log2_gamma, strict=True))


@dataclass(frozen=True)
class Round(Candidates, Stage):
    """A round that has been searched. Each table has a row for each cell, with one entry."""

    folds: int = field(default=1, kw_only=True)  # With one, it is scored on other rows.
    margin: float = field(default=0.0, kw_only=True)  # Merits this close cannot be told apart.

    def _choose(self, merits: Mapping[Point, float]) -> Point:
        """Of the cells that may be the best, take the cheapest: that of the least C times gamma."""
        least = round(max(merits.values()) - self.margin, TIE_DECIMALS)
        tied = [point for point, merit in merits.items() if round(merit, TIE_DECIMALS) >= least]
        return min(tied, key=lambda point: (rounded(sum(point)), -merits[point], point))


def effective_rows_of(problem: Problem, scoring: str) -> float:
    """Return what the held-out rows are worth. For most scores, the rarest classes decide that."""
    counts = np.bincount(problem.codes[problem.held_out])
    if scoring == "accuracy":
        return float(counts.sum())
    return float(np.count_nonzero(counts) ** 2 / (1 / counts[counts > 0]).sum())


def margin_of(stage: Stage) -> float:
    """Return how close to the best merit another must be to count as equal."""
    best = max(stage.merits.values())
    if stage.target_spread is not None:
        return _STANDARD_ERRORS * abs(best) / math.sqrt(2 * stage.effective_rows)
    return _STANDARD_ERRORS * math.sqrt(max(best * (1 - best), 0.0) / stage.effective_rows)


class Bounds(NamedTuple):
    """The least and the greatest point that a round may try."""

    low: Point
    high: Point

    @classmethod
    def of(cls, coarse: Grid, open_axes: Sequence[str]) -> "Bounds":
        """Those of the coarse grid. They lie beyond it on the open axes, such as "log2_c"."""
        low, high = [], []
        for name, axis in (("log2_c", coarse.log2_c), ("log2_gamma", coarse.log2_gamma)):
            beyond = BEYOND_THE_GRID if name in open_axes and len(axis) > 1 else 0.0
            low.append(max(axis[0] - beyond, -MAX_EXPONENT))
            high.append(min(axis[-1] + beyond, MAX_EXPONENT))
        return cls((low[0], low[1]), (high[0], high[1]))

    def nearest(self, log2_c: float, log2_gamma: float) -> Point:
        return (
            rounded(min(max(log2_c, self.low[0]), self.high[0])),
            rounded(min(max(log2_gamma, self.low[1]), self.high[1])),
        )


def cells_in_round(rows: int, rounds_left: int) -> int:
    """Return how many cells a round usually has, if so many sizes follow it."""
    if rows <= _SMALL_ROUND:
        return _CELLS[-1]
    usual = _CELLS[min(rounds_left, len(_CELLS) - 1)]
    return max(usual, _MIDDLE_CELLS) if rows <= _MIDDLE_ROUND else usual


def is_costly(cells: int) -> bool:
    """Only a costly round has so few cells. It is not repeated for a new leader."""
    return cells <= _CELLS[1]


class Planner:
    """Chooses the cells of each round, from the results of the grids and of the rounds before."""

    def __init__(
        self, stages: list[Stage], sample_rows: int, sizes: list[int], open_axes: Sequence[str]
    ) -> None:
        self._stages = stages
        self._sample_rows = sample_rows
        self._sizes = sizes
        self._bounds = Bounds.of(stages[0], open_axes)
        self._rounds: list[Round] = []
        self._merits: dict[int, Merits] = {sample_rows: {}}  # By the rows.
        for stage in stages:
            self._merits[sample_rows] |= stage.merits_per_row

    def run(self, evaluate: Callable[[Candidates], Round]) -> list[Round]:
        """Search every round. Without larger sizes, only a winner on an open edge is followed."""
        if not self._sizes:
            self._follow_the_edge(evaluate)
        for place, rows in enumerate(self._sizes):
            rounds_left = len(self._sizes) - 1 - place
            cells = cells_in_round(rows, rounds_left)
            self._add(evaluate, rows, self._candidates(rows, cells))
            if not is_costly(cells):
                self._climb(evaluate, rows)
        return self._rounds

    def _add(self, evaluate: Callable[[Candidates], Round], rows: int, points: list[Point]) -> None:
        log2_c, log2_gamma = zip(*sorted(points), strict=True)
        name = f"round {len(self._rounds) + 1}"
        searched = evaluate(Candidates(name, list(log2_c), list(log2_gamma), rows=rows))
        self._rounds.append(searched)
        self._merits[rows] = self._merits.get(rows, {}) | searched.merits

    @property
    def _leaders(self) -> list[Point]:
        return [stage.best.point for stage in (self._stages[-1], *self._rounds)]

    def _has_moved(self) -> bool:
        """Return whether the last round's leader has clearly beaten the one before."""
        if not self._rounds:
            return False
        last = self._rounds[-1]
        before, now = self._leaders[-2:]
        return last.merits[now] - last.merits[before] > last.margin

    def _neighbours(self, point: Point) -> list[Point]:
        log2_c, log2_gamma = point
        return [self._bounds.nearest(log2_c + dc, log2_gamma + dg) for dc, dg in _STEPS]

    def _climb(self, evaluate: Callable[[Candidates], Round], rows: int) -> None:
        """While the leader moves, try its new neighbours on the same rows."""
        for _ in range(_MOST_REPEATS):
            leader = self._leaders[-1]
            new = [point for point in self._neighbours(leader) if point not in self._merits[rows]]
            if not (new and self._has_moved()):
                return
            self._add(evaluate, rows, _distinct([leader, *new]))

    def _follow_the_edge(self, evaluate: Callable[[Candidates], Round]) -> None:
        within = Bounds.of(self._stages[0], open_axes=())
        leader = self._leaders[-1]
        if not any(leader[k] in (within.low[k], within.high[k]) for k in range(2)):
            return
        beyond = [point for point in self._neighbours(leader) if within.nearest(*point) != point]
        if beyond:
            self._add(evaluate, self._sample_rows, _distinct([leader, *beyond]))
            self._climb(evaluate, self._sample_rows)

    def _candidates(self, rows: int, cells: int) -> list[Point]:
        """Return the leader, rivals that may overtake it, its new neighbours, and the next best."""
        leader = self._leaders[-1]
        neighbours = self._neighbours(leader)
        if not self._rounds:
            return _distinct([leader, *self._scouts(leader), *neighbours])[:cells]
        last = self._rounds[-1]
        merits = self._merits[last.rows]
        expected = self._expected_merits(doublings=math.log2(self._sizes[-1] / last.rows) + 1)
        rivals = [
            point
            for point in _best_first(expected)
            if expected[point] > merits[leader] + last.margin
        ]
        if is_costly(cells):  # A rival must then be about to catch up.
            soon = self._expected_merits(doublings=1)
            rivals = [point for point in rivals if soon[point] >= merits[leader] - last.margin]
        new = [point for point in neighbours if point not in merits]
        if self._has_moved() and new:
            cells += 1
        onward = self._onward(leader)
        ranked = [leader, *rivals[: cells // 2], *onward, *new, *_best_first(merits)]
        return _distinct(ranked)[:cells]

    def _onward(self, leader: Point) -> list[Point]:
        """Return the next larger gamma, if the best one rose with the last doubling of the rows."""
        before = self._merits[sorted(self._merits)[-2]]
        if leader[1] > _best_first(before)[0][1]:
            return [self._bounds.nearest(leader[0], leader[1] + 1)]
        return []

    def _scouts(self, leader: Point) -> list[Point]:
        """Return the best cells of the coarse grid's largest gammas that have learnt anything.

        A fine pattern shows only with many rows, so such a cell can come from far behind.
        """
        merits = self._stages[0].merits_per_row
        worst, best = min(merits.values()), max(merits.values())
        by_gamma: dict[float, Point] = {}
        for point in _best_first(merits):
            if point[1] > leader[1] + 1 and merits[point] > worst + (best - worst) / 10:
                by_gamma.setdefault(point[1], point)
        return [by_gamma[gamma] for gamma in sorted(by_gamma)[-_SCOUTS:]]

    def _expected_merits(self, doublings: float) -> Merits:
        """Return what the cells of the last size may reach after so many doublings of the rows.

        Each is taken to go on gaining on the leader as it has, though by less with each doubling.
        """
        rows_before, rows = sorted(self._merits)[-2:]
        before, now = self._merits[rows_before], self._merits[rows]
        leader = self._leaders[-1]
        doublings_past = math.log2(rows / rows_before)
        reach = 2 * (1 - 0.5**doublings) / max(doublings_past, 1.0)
        usual_gain = now[leader] - _nearest_merit(before, leader)
        expected = {}
        for point, merit in now.items():
            gain = merit - before[point] if point in before else usual_gain
            expected[point] = merit + reach * max(gain - usual_gain, 0.0)
        return expected


def _nearest_merit(merits: Merits, point: Point) -> float:
    return merits[min(merits, key=lambda other: math.dist(other, point))]


def _best_first(merits: Merits) -> list[Point]:
    return sorted(merits, key=lambda point: (-round(merits[point], TIE_DECIMALS), point))


def _distinct(points: Iterable[Point]) -> list[Point]:
    return list(dict.fromkeys(points))
