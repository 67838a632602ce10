"""The two-stage grid search: its grids, the counting of held-out rows, and the rule for ties."""

import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias

import numpy as np

from krkgpu.support.arrays import Array, ArrayModule, array_module, to_host
from krkgpu.support.errors import BackendError
from krkgpu.support.measured import Measured
from krkgpu.svm.formulation import FoldScore
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.problem import Cell, Fits, Problem
from krkgpu.svm.votes import Decisions

FINE_POINTS = 11
TIE_DECIMALS = 12
_DECIMALS = 10  # Exponents are rounded to these, so that -9.2 is stored as -9.2.

Point: TypeAlias = tuple[float, float]  # C and gamma, or their exponents.


def rounded(exponent: float) -> float:
    return round(exponent, _DECIMALS)


def exponents(begin: float, end: float, step: float) -> list[float]:
    """Return begin, begin + step, ... as far as end, ascending whichever way they were given."""
    steps = math.floor((end - begin) / step + 1e-9)
    return sorted({rounded(begin + k * step) for k in range(steps + 1)})


@dataclass(frozen=True)
class Best:
    """The winner of a stage."""

    log2_c: float
    log2_gamma: float
    correct: int | None  # None in a regression, whose score is an error.
    score: float | None = None

    @property
    def point(self) -> Point:
        return self.log2_c, self.log2_gamma


def cell_at(point: Point, kernel: Kernel) -> Cell:
    """Return the cell at these exponents, of this kind of kernel."""
    return Cell(2.0 ** point[0], kernel._replace(gamma=2.0 ** point[1]))


@dataclass(frozen=True)
class Grid:
    """The points of one stage, as ascending exponents of two."""

    name: str
    log2_c: list[float]
    log2_gamma: list[float]

    @property
    def points(self) -> list[Point]:
        return list(itertools.product(self.log2_c, self.log2_gamma))

    def cells(self, kernel: Kernel) -> list[Cell]:
        return [cell_at(point, kernel) for point in self.points]

    def seed(self, kernel: Kernel) -> Cell | None:
        """Return the cell from which the others may start. Only a fine grid's are alike enough."""
        if self.name != "fine" or len(self.log2_gamma) == 1:
            return None
        return cell_at((self.log2_c[0], self.log2_gamma[len(self.log2_gamma) // 2]), kernel)

    def refined(self, log2_c: float, log2_gamma: float) -> "Grid":
        """Return the fine grid around one of this grid's points."""
        return Grid("fine", around(self.log2_c, log2_c), around(self.log2_gamma, log2_gamma))


def around(axis: Sequence[float], winner: float) -> list[float]:
    """Return the fine values of one axis, which reach halfway to the winner's neighbours.

    On a side where the winner has no neighbour, they end at the winner itself.
    The winner takes the place of the nearest value, so refining never gives a worse result.
    """
    k = axis.index(winner)
    low = (axis[max(k - 1, 0)] + winner) / 2
    high = (axis[min(k + 1, len(axis) - 1)] + winner) / 2
    values = {rounded(value) for value in np.linspace(low, high, FINE_POINTS).tolist()}
    nearest = min(sorted(values), key=lambda value: abs(value - winner))
    return sorted((values - {nearest}) | {winner})


def break_ties(merits: Mapping[Point, float]) -> Point:
    """Return the point of highest merit. Ties go to the smallest C, then the smallest gamma.

    Means that differ only by the rounding of their sums are tied.
    """
    return min(merits, key=lambda point: (-round(merits[point], TIE_DECIMALS), point))


@dataclass(frozen=True)
class Stage(Grid):
    """A searched grid. Each table has a row for each C and a column for each gamma."""

    # Rows classified correctly while held out, over all folds. A regression has no such table.
    correct: list[list[int]]
    unconverged: list[list[int]]  # Folds whose fit is known not to have converged.
    score: list[list[Measured]] | None = None  # The mean over folds, where that picks the winner.
    must_converge: bool = True  # Whether a cell with such a fold cannot win.
    # In a regression, the target's standard deviation. `score` is then the error of all held-out
    # rows together, in the target's units, and the least wins.
    target_spread: float | None = None
    # Cells that would have won, but whose intercept is too free. See free_intercepts.py.
    passed_over: list[Point] = field(default_factory=list)
    scored_rows: int = 0  # Those that are held out, over all folds.
    effective_rows: float = 0.0  # What they are worth to a score in which rare classes count more.

    def by_point(self, table: Sequence[Sequence[Any]]) -> dict[Point, Any]:
        return dict(zip(self.points, itertools.chain(*table), strict=True))

    @property
    def merits(self) -> dict[Point, float]:
        """What picks the winner: the more the better."""
        merits = self.by_point(self.score or self.correct)
        if self.target_spread is None:
            return merits
        return {point: -error / self.target_spread for point, error in merits.items()}

    @property
    def merits_per_row(self) -> dict[Point, float]:
        """The merits, in a unit that is the same for any number of rows."""
        if self.score:
            return self.merits
        return {point: count / self.scored_rows for point, count in self.merits.items()}

    @property
    def figures(self) -> dict[Point, float]:
        """What parity compares: each cell's count, or its error in standard deviations."""
        if self.target_spread is None:
            return self.by_point(self.correct)
        return {point: -merit for point, merit in self.merits.items()}

    @property
    def best(self) -> Best:
        merits = self.merits
        stalled = self.by_point(self.unconverged)
        converged = {point: merit for point, merit in merits.items() if not stalled[point]}
        if self.must_converge and converged:
            merits = converged
        passed_over = set(self.passed_over)
        eligible = {point: merit for point, merit in merits.items() if point not in passed_over}
        point = self._choose(eligible or merits)
        correct = self.by_point(self.correct)[point] if self.correct else None
        score = self.by_point(self.score)[point] if self.score else None
        log2_c, log2_gamma = point
        return Best(log2_c, log2_gamma, correct, score)

    def _choose(self, merits: Mapping[Point, float]) -> Point:
        return break_ties(merits)

    @property
    def has_only_free_cells(self) -> bool:
        return self.best.point in self.passed_over

    def passing_over(self, is_too_free: Callable[[Point], bool]) -> Self:
        """Ask about each cell that would win, until one's intercept is not too free."""
        stage = self
        while not stage.has_only_free_cells and is_too_free(stage.best.point):
            stage = replace(stage, passed_over=[*stage.passed_over, stage.best.point])
        return stage


def two_stage_search(
    coarse: Grid, refine: bool, evaluate: Callable[[Grid], Stage], fine: Grid | None = None
) -> list[Stage]:
    """Return the stages; the last one's winner is final. `fine` fixes the second grid."""
    first = evaluate(coarse)
    if not refine or len(coarse.points) == 1:
        return [first]
    if fine is None:
        winner = first.best
        fine = first.refined(winner.log2_c, winner.log2_gamma)
    return [first, evaluate(fine)]


def edges_reached(grids: Sequence[Grid], best: Best) -> list[str]:
    """Name the ends of the whole range searched on which the winner lies, such as "largest C"."""
    edges = []
    for name, value, searched in (
        ("C", best.log2_c, [c for grid in grids for c in grid.log2_c]),
        ("gamma", best.log2_gamma, [gamma for grid in grids for gamma in grid.log2_gamma]),
    ):
        smallest, largest = min(searched), max(searched)
        if value == smallest < largest:
            edges.append(f"smallest {name}")
        elif value == largest > smallest:
            edges.append(f"largest {name}")
    return edges


@dataclass(frozen=True)
class CellResult:
    """What the folds of one cell got right."""

    c: float
    gamma: float
    correct: list[int]  # For each fold; empty in a regression.
    scores: list[Measured]  # For each fold.
    unconverged: int
    pooled: float | None = None  # In a regression, the error of all held-out rows together.

    @property
    def point(self) -> Point:
        return self.c, self.gamma

    @property
    def mean_score(self) -> float:
        """The cell's score: pooled over its rows, or else the mean of the folds that have one."""
        if self.pooled is not None:
            return self.pooled
        defined = [score for score in self.scores if not math.isnan(score)]
        return statistics.fmean(defined) if defined else math.nan


def fill_stage(
    grid: Grid,
    results: Sequence[CellResult],
    scored: bool,
    target_spread: float | None = None,
    scored_rows: int = 0,
    effective_rows: float = 0.0,
) -> Stage:
    """Return a grid with the tables of its results, which are in the order of its points."""
    width = len(results) // len(grid.log2_c)
    rows = [results[start : start + width] for start in range(0, len(results), width)]
    counts = [[sum(result.correct) for result in row] for row in rows]
    return Stage(
        name=grid.name,
        log2_c=grid.log2_c,
        log2_gamma=grid.log2_gamma,
        correct=counts if results[0].correct else [],
        unconverged=[[result.unconverged for result in row] for row in rows],
        score=[[result.mean_score for result in row] for row in rows] if scored else None,
        target_spread=target_spread,
        scored_rows=scored_rows,
        effective_rows=effective_rows,
    )


class Tally:
    """Counts what held-out scores got right, so that no backend judges its own work.

    It takes fits in any order, and gives a cell's result once all its folds are in.
    """

    def __init__(self, problem: Problem, scoring: str) -> None:
        self._problem = problem
        self._scoring = scoring
        self._truths: dict[tuple[int, ArrayModule], tuple[Array, Array | None]] = {}
        self._trained = [problem.trained_classes(fold) for fold in problem.folds]
        self._waiting: dict[Cell, dict[int, tuple[FoldScore, bool]]] = defaultdict(dict)

    def count(self, fits: Generator[Fits, None, None]) -> Iterator[tuple[Fits, list[CellResult]]]:
        """Yield each part with the cells that it finishes. An error cancels the backend's work."""
        with closing(fits):
            for part in fits:
                yield part, self.add(part)

    def add(self, fits: Fits) -> list[CellResult]:
        """Score some fits, and return the results of the cells that they finish."""
        decisions = fits.decisions or Decisions.of(fits.scores)
        xp = array_module(decisions.scores)
        finite = to_host(xp.isfinite(decisions.scores).all(axis=-1)).all(axis=-1)
        if not finite.all():
            cell = fits.cells[int(finite.argmin())]
            raise BackendError(f"{cell}, fold {fits.fold + 1}: a score is not a finite number")
        truth, weights = self._truth(fits.fold, xp)
        formulation = self._problem.formulation
        scores = formulation.fold_scores(
            self._scoring, truth, formulation.predict(decisions), weights, self._trained[fits.fold]
        )
        finished = []
        for cell, score, converged in zip(fits.cells, scores, fits.converged, strict=True):
            self._waiting[cell][fits.fold] = score, converged is False
            if len(self._waiting[cell]) == len(self._trained):
                finished.append(self._finish(cell))
        return finished

    def _truth(self, fold: int, xp: ArrayModule) -> tuple[Array, Array | None]:
        """Return the labels and weights of a fold's held-out rows, where its scores are."""
        if (fold, xp) not in self._truths:
            rows = self._problem.folds[fold].held_out
            weights = self._problem.row_weights
            held_out_weights = None if weights is None else xp.asarray(weights[rows])
            truth = self._problem.formulation.truth(self._problem.y[rows])
            self._truths[fold, xp] = xp.asarray(truth), held_out_weights
        return self._truths[fold, xp]

    def _finish(self, cell: Cell) -> CellResult:
        by_fold = self._waiting.pop(cell)
        in_order = [by_fold[fold] for fold in sorted(by_fold)]
        folds = [score for score, _ in in_order]
        return CellResult(
            c=cell.c,
            gamma=cell.kernel.gamma,
            correct=[fold.correct for fold in folds if fold.correct is not None],
            scores=[fold.score for fold in folds],
            unconverged=sum(is_stalled for _, is_stalled in in_order),
            pooled=self._problem.formulation.pooled(self._scoring, folds),
        )
