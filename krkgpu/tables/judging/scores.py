"""Scoring any model's predictions of some test rows, as the search scores a cell's."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from krkgpu.support.arrays import Floats, Ints
from krkgpu.svm.metrics.regression import error_of
from krkgpu.svm.metrics.scorers import Truth, scores_of
from krkgpu.svm.votes import Decisions


@dataclass(frozen=True)
class Marker:
    """The true labels of the rows, and the score that picked the winner."""

    scoring: str
    y: Any  # Codes, or a target in its own units.
    classes: int  # 0 in a regression.
    weights: Floats | None

    def of_rows(self, rows: Ints) -> Self:
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, y=self.y[rows], weights=weights)

    def score(self, decisions: Decisions) -> float:
        if not self.classes:
            return float(error_of(self.scoring, decisions.predictions - self.y, self.weights))
        one_fit = Decisions(decisions.predictions[None], decisions.scores[None])
        truth = Truth(self.y, self.classes, self.weights)
        return float(np.nan_to_num(scores_of([self.scoring], truth, one_fit)[0, 0]))

    def merit(self, decisions: Decisions) -> float:
        """Return the score, negated if it is an error."""
        return self.score(decisions) if self.classes else -self.score(decisions)


def rows_of(decisions: Decisions, rows: Ints | slice) -> Decisions:
    return Decisions(decisions.predictions[rows], decisions.scores[:, rows])
