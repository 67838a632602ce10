"""The checks of parity, which say whether two backends gave the same answer.

Solvers stop at different points within the tolerance, so parity is not equality. Each limit is
a share of the rows or a number of rows, whichever is larger. On ten data sets two correct
solvers differed in a cell by at most 8 rows of 5,000, and 3 of 676. The limits of a
regression are in standard deviations of its target.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from krkgpu.benchmarking.results import Check
from krkgpu.svm.metrics.classification import AnyEvaluation
from krkgpu.svm.metrics.regression import RegressionEvaluation, error_of
from krkgpu.svm.search import Point, Stage


class Limit(NamedTuple):
    """A share of the rows or a number of rows, whichever is larger."""

    share: float
    rows: float

    def of(self, total: float) -> float:
        return max(self.share * total, self.rows)


EVERY_CELL = Limit(0.005, 4)  # Of the training rows: three times the worst seen.
ALL_CELLS = Limit(0.0005, 0.5)  # A small bias in all cells, which EVERY_CELL would let through.
EVERY_SCORE = Limit(0.01, 8)  # Of the effective rows. One row of a rare class is worth two.
WINNER = Limit(0.002, 4)  # Several cells tie, so winners may differ, but not in merit.
WINNER_SCORE = 0.002
TEST_ROWS = Limit(0.001, 2)  # Of the test rows: only those on the boundary may change sides.
CURVE = Limit(0.002, 2)  # Of the rarer class of the test rows, or the mean over more, as a rate.

SD = "sd"  # The unit of a regression's checks.
EVERY_CELL_SD = 0.005
ALL_CELLS_SD = 0.001
WINNER_SD = 0.002
TEST_ROWS_SD = 0.01  # As a root mean square.


class CellLimits(NamedTuple):
    """How far two searches may differ in any one cell, and as a mean over all."""

    every_cell: float
    all_cells: float
    unit: str


def cell_limits(rows: int, target_spread: float | None) -> CellLimits:
    if target_spread is None:
        return CellLimits(EVERY_CELL.of(rows), ALL_CELLS.of(rows), "rows")
    return CellLimits(EVERY_CELL_SD, ALL_CELLS_SD, SD)


def in_units(difference: float, unit: str) -> str:
    if unit == SD:
        return f"{difference:.2g} standard deviations of the target"
    return f"{difference:g} {unit}"


Place: TypeAlias = tuple[str, Point]  # A stage's name, and a point of its grid.


def cell_differences(stages: list[Stage], baseline: list[Stage]) -> dict[Place, float]:
    """Return how far the two searches' figures are apart in each cell.

    Where a score picks the winner among classes, its difference counts too. It is given in the rows
    for which it has the same share of its own limit.
    """
    differences = {}
    for ours, theirs in zip(stages, baseline, strict=True):
        pairs = zip(ours.figures.values(), theirs.figures.values(), strict=True)
        for point, (figure, other) in zip(ours.points, pairs, strict=True):
            differences[ours.name, point] = abs(figure - other)
        if ours.score and theirs.score and ours.target_spread is None:
            rows = ours.effective_rows or ours.scored_rows
            rows_per_unit = EVERY_CELL.of(ours.scored_rows) / (EVERY_SCORE.of(rows) / rows)
            their_scores = theirs.merits
            for point, score in ours.merits.items():
                in_rows = round(abs(score - their_scores[point]) * rows_per_unit, 1)
                differences[ours.name, point] = max(differences[ours.name, point], in_rows)
    return differences


def winners_of(stages: list[Stage], baseline: list[Stage]) -> set[Place]:
    return {(stage.name, stage.best.point) for stage in (stages[-1], baseline[-1])}


def search_checks(
    stages: list[Stage], baseline: list[Stage], rows: int, explained: Collection[Place] = ()
) -> list[Check]:
    """Return the checks of every cell, of all cells and of the winner, in that order.

    A difference counts as zero in a cell that is `explained`: there both backends are right.
    """
    differences = [
        0 if place in explained else difference
        for place, difference in cell_differences(stages, baseline).items()
    ]
    best = stages[-1].best
    shortfall = 0.0
    if not winners_of(stages, baseline) <= set(explained):
        merits = baseline[-1].merits
        shortfall = max(0, merits[baseline[-1].best.point] - merits[best.point])
    limits = cell_limits(rows, stages[-1].target_spread)
    if limits.unit == SD:
        winner_limit, unit = WINNER_SD, SD
    elif best.score is None:
        winner_limit, unit = WINNER.of(rows), "rows"
    else:
        winner_limit, unit = WINNER_SCORE, ""
    return [
        Check.at_most("every cell", max(differences), limits.every_cell, limits.unit),
        Check.at_most("all cells", float(np.mean(differences)), limits.all_cells, limits.unit),
        Check.at_most("winner", shortfall, winner_limit, unit),
    ]


def explain_cells(
    stages: list[Stage],
    baseline: list[Stage],
    rows: int,
    are_right: Callable[[list[Place]], set[Place]],
) -> tuple[list[Check], set[Place]]:
    """Look at the cells behind the checks that fail, until all pass or no cell is left.

    Return the checks, and the cells that `are_right` has explained.
    """
    differences = cell_differences(stages, baseline)
    limit = cell_limits(rows, stages[-1].target_spread).every_cell
    past_limit = {place for place, difference in differences.items() if difference > limit}
    differing = {place for place, difference in differences.items() if difference}
    explained: set[Place] = set()
    seen: set[Place] = set()
    while True:
        checks = search_checks(stages, baseline, rows, explained)
        every_cell, all_cells, winner = checks
        suspects: set[Place] = set()
        if not every_cell.passed:
            suspects = past_limit - seen
        if not all_cells.passed and not suspects:
            suspects = differing - seen
        if not winner.passed:
            suspects |= winners_of(stages, baseline) - seen
        if not suspects:
            return checks, explained
        explained |= are_right(sorted(suspects))
        seen |= suspects


def round_check(ours: Stage, baseline: Stage, explained: Collection[Place] = ()) -> Check:
    """Return the check of every cell of one round, under that round's name."""
    every_cell, _, _ = search_checks([ours], [baseline], ours.scored_rows, explained)
    return replace(every_cell, name=ours.name)


def explain_round(
    ours: Stage, baseline: Stage, are_right: Callable[[list[Place]], set[Place]]
) -> tuple[Check, set[Place]]:
    """Do for a round what `explain_cells` does for the grids."""
    limit = cell_limits(ours.scored_rows, ours.target_spread).every_cell
    differences = cell_differences([ours], [baseline])
    past_limit = sorted(place for place in differences if differences[place] > limit)
    explained = are_right(past_limit) if past_limit else set()
    return round_check(ours, baseline, explained), explained


def prediction_check(predictions: Any, baseline: Any, target_spread: float | None = None) -> Check:
    """Return the check of two refits' predictions for the test rows."""
    if target_spread is not None:
        gaps = np.subtract(predictions, baseline) / target_spread
        return Check.at_most("test rows", error_of("rmse", gaps, None), TEST_ROWS_SD, SD)
    differing = np.count_nonzero(predictions != baseline)
    return Check.at_most("test rows", int(differing), TEST_ROWS.of(len(baseline)), "rows")


def curve_checks(test: AnyEvaluation, baseline: AnyEvaluation) -> list[Check]:
    """Return the checks of AUC and EER. A regression has none, nor do test rows of one class."""
    if isinstance(test, RegressionEvaluation) or isinstance(baseline, RegressionEvaluation):
        return []
    counts = baseline.matrix.sum(axis=1)
    limit = float(np.mean([CURVE.of(n) / n for n in counts.tolist() if n]))
    if len(counts) == 2 and counts.all():
        limit = CURVE.of(int(counts.min())) / int(counts.min())
    figures = {"AUC": (test.auc, baseline.auc), "EER": (test.eer, baseline.eer)}
    return [
        Check.at_most(name, abs(ours - theirs), limit)
        for name, (ours, theirs) in figures.items()
        if ours is not None and theirs is not None
    ]


def as_explained(checks: list[Check]) -> list[Check]:
    """Return the checks as passed, since both backends have been found right."""
    return [replace(check, value=0.0, passed=True) for check in checks]
