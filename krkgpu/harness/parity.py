"""Whether two backends gave the same answer.

Solvers stop at different points within the tolerance, so parity is not equality. Each limit is
a share of the rows or a number of rows, whichever is larger. On ten data sets two correct
solvers differed in a cell by at most 8 rows of 5,000, and 3 of 676.
"""

from typing import NamedTuple

import numpy as np

from krkgpu.arrays import Mask
from krkgpu.evaluation import Evaluation
from krkgpu.harness.results import Check
from krkgpu.search import Stage


class Limit(NamedTuple):
    share: float
    rows: float

    def of(self, total: int) -> float:
        return max(self.share * total, self.rows)


EVERY_CELL = Limit(0.005, 4)  # Of the training rows: three times the worst seen.
ALL_CELLS = Limit(0.0005, 0.5)  # A small bias in all cells, which EVERY_CELL would let through.
WINNER = Limit(0.002, 4)  # Several cells tie, so winners may differ, but not in merit.
WINNER_SCORE = 0.002
TEST_ROWS = Limit(0.001, 2)  # Of the test rows: only those on the boundary may change sides.
CURVE = Limit(0.002, 2)  # Of the rarer class of the test rows, as a rate.


def count_differences(stages: list[Stage], baseline: list[Stage]) -> list[int]:
    return [
        difference
        for ours, theirs in zip(stages, baseline, strict=True)
        for difference in np.abs(np.subtract(ours.correct, theirs.correct)).ravel().tolist()
    ]


def search_checks(stages: list[Stage], baseline: list[Stage], rows: int) -> list[Check]:
    differences = count_differences(stages, baseline)
    best, merits = stages[-1].best, baseline[-1].merits
    shortfall = max(merits.values()) - merits[best.log2_c, best.log2_gamma]
    winner_limit, unit = (WINNER.of(rows), "rows") if best.score is None else (WINNER_SCORE, "")
    return [
        Check.at_most("every cell", max(differences), EVERY_CELL.of(rows), "rows"),
        Check.at_most("all cells", float(np.mean(differences)), ALL_CELLS.of(rows), "rows"),
        Check.at_most("winner", shortfall, winner_limit, unit),
    ]


def cross_check(correct: int, again: int, rows: int) -> Check:
    """Compare the counts of the winner's cell, solved twice."""
    return Check.at_most("winner's cell", abs(correct - again), EVERY_CELL.of(rows), "rows")


def prediction_check(predictions: Mask, baseline: Mask) -> Check:
    differing = np.count_nonzero(predictions != baseline)
    return Check.at_most("test rows", int(differing), TEST_ROWS.of(len(baseline)), "rows")


def curve_checks(test: Evaluation, baseline: Evaluation) -> list[Check]:
    """Return no check where the test rows have one class, and so no curve."""
    return [
        Check.at_most(name, abs(ours - theirs), CURVE.of(baseline.rarer_rows) / baseline.rarer_rows)
        for name, ours, theirs in (("AUC", test.auc, baseline.auc), ("EER", test.eer, baseline.eer))
        if ours is not None and theirs is not None
    ]
