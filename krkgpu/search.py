"""Grids, the two stages and the tie rule."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from krkgpu.backends.protocol import Cell
from krkgpu.tally import CellResult

FINE_POINTS = 11
TIE_DECIMALS = 12
_DECIMALS = 10  # Exponents are rounded to these, so that -9.2 is stored as -9.2.

Key = TypeVar("Key", bound=tuple[float, float])


def exponents(begin: float, end: float, step: float) -> list[float]:
    """Return begin, begin + step, ... as far as end, ascending whichever way they were given."""
    steps = math.floor((end - begin) / step + 1e-9)
    return sorted({round(begin + k * step, _DECIMALS) for k in range(steps + 1)})


COARSE_LOG2_C = exponents(-5.0, 15.0, 2.0)
COARSE_LOG2_GAMMA = exponents(-15.0, 3.0, 2.0)


@dataclass(frozen=True)
class Best:
    log2_c: float
    log2_gamma: float
    correct: int
    score: float | None = None

    @property
    def cell(self) -> Cell:
        return Cell(2.0**self.log2_c, 2.0**self.log2_gamma)


@dataclass(frozen=True)
class Grid:
    """Ascending exponents of two."""

    name: str
    log2_c: list[float]
    log2_gamma: list[float]

    @property
    def lines(self) -> list[list[Cell]]:
        return [[Cell(2.0**c, 2.0**gamma) for gamma in self.log2_gamma] for c in self.log2_c]

    @property
    def cells(self) -> list[Cell]:
        return [cell for line in self.lines for cell in line]

    @property
    def seed(self) -> Cell | None:
        """The cell from which the others may start. Only a fine grid's are alike enough to gain."""
        centre = self.log2_gamma[len(self.log2_gamma) // 2]
        return Cell(2.0 ** self.log2_c[0], 2.0**centre) if self.name == "fine" else None

    def refined(self, log2_c: float, log2_gamma: float) -> "Grid":
        """Return the fine grid around one of this grid's points."""
        return Grid("fine", _around(self.log2_c, log2_c), _around(self.log2_gamma, log2_gamma))


def _around(axis: Sequence[float], winner: float) -> list[float]:
    """Span the midpoints with the winner's neighbours; at an edge the winner itself is the end."""
    k = axis.index(winner)
    low, high = (axis[max(k - 1, 0)] + winner) / 2, (axis[min(k + 1, len(axis) - 1)] + winner) / 2
    return sorted(
        {round(value, _DECIMALS) for value in np.linspace(low, high, FINE_POINTS).tolist()}
    )


def pick_winner(merits: Mapping[Key, float]) -> Key:
    """Return the (C, gamma) of highest merit. Ties go to the smallest C, then the smallest gamma.

    Means that differ only by the rounding of their sums are tied.
    """
    return min(merits, key=lambda point: (-round(merits[point], TIE_DECIMALS), point))


@dataclass(frozen=True)
class Stage(Grid):
    """A searched grid. Each table has a line for each C and a column for each gamma."""

    correct: list[list[int]]  # Rows classified correctly while held out, over all folds.
    unconverged: list[list[int]]  # Folds whose fit is known not to have converged.
    score: list[list[float]] | None = None  # The mean over folds, for a scoring but accuracy.

    @property
    def merits(self) -> dict[tuple[float, float], float]:
        """What picks the winner, by exponents."""
        table: Sequence[Sequence[float]] = self.score or self.correct
        return {
            (c, gamma): table[i][j]
            for i, c in enumerate(self.log2_c)
            for j, gamma in enumerate(self.log2_gamma)
        }

    @property
    def best(self) -> Best:
        c, gamma = pick_winner(self.merits)
        i, j = self.log2_c.index(c), self.log2_gamma.index(gamma)
        return Best(c, gamma, self.correct[i][j], self.score[i][j] if self.score else None)


def fill_stage(grid: Grid, results: Mapping[Cell, CellResult], scored: bool) -> Stage:
    lines = [[results[cell] for cell in line] for line in grid.lines]
    return Stage(
        grid.name,
        grid.log2_c,
        grid.log2_gamma,
        correct=[[sum(result.correct) for result in line] for line in lines],
        unconverged=[[result.unconverged for result in line] for line in lines],
        score=[[result.mean_score for result in line] for line in lines] if scored else None,
    )


def edges_reached(grids: Sequence[Grid], best: Best) -> list[str]:
    """Name the ends of the whole range searched on which the winner lies, such as "largest C"."""
    edges = []
    for name, value, searched in (
        ("C", best.log2_c, [c for grid in grids for c in grid.log2_c]),
        ("gamma", best.log2_gamma, [gamma for grid in grids for gamma in grid.log2_gamma]),
    ):
        if min(searched) < max(searched) and value in (min(searched), max(searched)):
            edges.append(f"{'smallest' if value == min(searched) else 'largest'} {name}")
    return edges
