"""Which training rows each part of a search uses: the grids a sample, and each round more.

The training rows are put in the order in which they are first used. So every part is a slice of
them, and needs no copy. Where the rounds are scored on one held-out part, that comes first.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from krkgpu.support.arrays import Ints, Mask
from krkgpu.svm.problem import Fold, Problem
from krkgpu.svm.rounds import Candidates
from krkgpu.svm.search import Grid
from krkgpu.tables.splitting import split_groups, split_rows

_LEAST_ROWS_TO_HOLD_OUT = 25_000  # Fewer training rows are scored on folds.
_HELD_OUT_SHARE = 0.2  # At most.
_HELD_OUT_ROWS = 20_000  # Enough, unless a class is rare.
_WANTED_OF_A_CLASS = 400  # Held-out rows.
_LEAST_OF_A_CLASS = 20
_LEAST_HELD_OUT_GROUPS = 10
_SAMPLED_OF_A_CLASS = 100  # Rows, if it has as many.
_SAMPLED_GROUPS_OF_A_CLASS = 10
_LEAST_SAMPLED_GROUPS = 20  # If whole groups would make fewer, the sample has a part of each.
_LEAST_GROWTH = 1.4  # From the sample to the first round, unless that is also the last.


@dataclass(frozen=True)
class Selection:
    """Some consecutive training rows, with their folds."""

    rows: slice
    folds: list[Fold]
    whole: Fold

    @property
    def size(self) -> int:
        """How many of its rows train in some fold."""
        if len(self.folds) > 1:
            return len(self.whole.train)
        return int(np.count_nonzero(~self.folds[0].held_out))

    def of(self, problem: Problem) -> Problem:
        """Return these rows of the problem that has all training rows."""
        weights = problem.row_weights
        return replace(
            problem,
            x=problem.x[self.rows],
            y=problem.y[self.rows],
            folds=self.folds,
            whole=self.whole,
            row_weights=None if weights is None else weights[self.rows],
        )


@dataclass(frozen=True)
class Schedule:
    """The rows of the grids and of the rounds. Without a sample, the grids have all rows."""

    sample: Selection | None = None
    rounds: dict[int, Selection] = field(default_factory=dict)  # By their sizes, ascending.

    def selection_for(self, grid: Grid) -> Selection | None:
        if isinstance(grid, Candidates) and self.rounds:
            return self.rounds[grid.rows]
        return self.sample


class Problems:
    """Gives the problem of each stage. Stages on the same rows get the very same object."""

    def __init__(self, whole: Problem, schedule: Schedule) -> None:
        self.whole = whole
        self._schedule = schedule
        self._latest: tuple[Selection | None, Problem] = None, whole

    def of(self, grid: Grid) -> Problem:
        selection = self._schedule.selection_for(grid)
        if selection is not self._latest[0]:
            self._latest = selection, selection.of(self.whole) if selection else self.whole
        return self._latest[1]


class Order(NamedTuple):
    """The training rows in the order of their use."""

    rows: Ints
    held_out: int  # So many of the first are held out in every round. With 0, there are folds.
    ends: list[int]  # Where the sample ends, and then each round.


def order_of_use(codes: Ints, groups: Ints | None, sample_rows: int, seed: int) -> Order:
    """Order shuffled training rows, given their classes and the drawn numbers of their groups."""
    pool, held_out = _hold_out(codes, groups, sample_rows, seed)
    units = np.arange(len(pool))  # What must stay together, numbered in the order of drawing.
    if groups is not None and _has_small_groups(groups[pool], sample_rows):
        units = groups[pool]
    is_needed = _needed_in_the_sample(codes[pool], units, sample_rows)
    order = np.lexsort((units, ~is_needed))
    starts_a_unit = np.flatnonzero(np.diff(units[order], prepend=-1, append=-1))

    def end_after(rows: int) -> int:
        return len(held_out) + int(starts_a_unit[np.searchsorted(starts_a_unit, rows)])

    sample_end = end_after(max(sample_rows, int(is_needed.sum())))
    sizes = [len(pool)]
    while sizes[0] / 2 >= _LEAST_GROWTH * (sample_end - len(held_out)):
        sizes.insert(0, sizes[0] // 2)
    ends = sorted({sample_end, *map(end_after, sizes)})
    return Order(np.concatenate([held_out, pool[order]]), len(held_out), ends)


def _hold_out(codes: Ints, groups: Ints | None, sample_rows: int, seed: int) -> tuple[Ints, Ints]:
    """Return the rows that train in the rounds, and those that are held out in all of them.

    None is held out unless they would be enough to tell cells apart.
    """
    n = len(codes)
    every_row, no_row = np.arange(n), np.arange(0)
    second_largest = int(np.sort(np.bincount(codes))[-2:][0])
    wanted = max(_HELD_OUT_ROWS, _WANTED_OF_A_CLASS * n // second_largest)
    size = min(wanted, int(_HELD_OUT_SHARE * n))
    is_too_rare = second_largest * size < _LEAST_OF_A_CLASS * n
    if n < _LEAST_ROWS_TO_HOLD_OUT or is_too_rare or n - size <= sample_rows:
        return every_row, no_row
    pool, held_out = stratified_part(codes, groups, n - size, seed)
    if groups is not None and len(np.unique(groups[held_out])) < _LEAST_HELD_OUT_GROUPS:
        return every_row, no_row
    return (pool, held_out) if len(pool) > sample_rows else (every_row, no_row)


def stratified_part(codes: Ints, groups: Ints | None, size: int, seed: int) -> tuple[Ints, Ints]:
    """Return about so many rows, with each class in its share and groups whole, and the rest."""
    if groups is None:
        return split_rows(len(codes), size, seed, codes)
    _, numbered = np.unique(groups, return_inverse=True)
    return split_groups(numbered, size, seed, codes)


def _has_small_groups(groups: Ints, sample_rows: int) -> bool:
    sizes = np.bincount(groups)
    return bool(np.average(sizes, weights=sizes) * _LEAST_SAMPLED_GROUPS <= sample_rows)


def _needed_in_the_sample(codes: Ints, units: Ints, sample_rows: int) -> Mask:
    """Return the first rows of each class, however rare it is, with the rest of their units."""
    classes = np.unique(codes)
    rows = max(
        _SAMPLED_GROUPS_OF_A_CLASS, min(_SAMPLED_OF_A_CLASS, sample_rows // (4 * len(classes)))
    )
    needed = []
    for code in classes:
        own = np.sort(units[codes == code])
        needed += [own[:rows], np.unique(own)[:_SAMPLED_GROUPS_OF_A_CLASS]]
    return np.isin(units, np.concatenate(needed))


def schedule_of(order: Order, select: Callable[[slice, list[Mask] | None], Selection]) -> Schedule:
    """Return the schedule. `select` takes rows and what is held out of them, or None for folds."""
    sample_end, *round_ends = order.ends
    rounds = {}
    for end in round_ends:
        held_out = [np.arange(end) < order.held_out] if order.held_out else None
        selection = select(slice(end), held_out)
        rounds[selection.size] = selection
    return Schedule(select(slice(order.held_out, sample_end), None), rounds)
