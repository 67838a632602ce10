"""The referee: our CPU solver, asked for the fits by which another backend's are judged."""

from krkgpu.backends import registry
from krkgpu.backends.registry import REFEREE
from krkgpu.support.resources import Resources
from krkgpu.support.sparse import Rows
from krkgpu.svm.free_intercepts import are_too_free, has_unequal_weights
from krkgpu.svm.judge import ScoredFit, fits_of, scored_refit
from krkgpu.svm.problem import Cell, Problem


class Referee:
    """It solves the cells of one problem when they are first asked for."""

    def __init__(self, problem: Problem, resources: Resources) -> None:
        self._problem = problem
        self._backend = registry.create(REFEREE, resources)
        self._by_cell: dict[Cell, dict[int, ScoredFit]] = {}

    def folds(self, cell: Cell) -> dict[int, ScoredFit]:
        """Return the fit of each fold at a cell. Only the latest cell's are kept."""
        if cell not in self._by_cell:
            parts = self._backend.open(self._problem).cross_validate([cell], coefficients=True)
            fits = {part.fold: fit for part in parts for _, fit in fits_of(self._problem, part)}
            self._by_cell = {cell: fits}
        return self._by_cell[cell]

    def fold(self, cell: Cell, number: int) -> ScoredFit:
        return self.folds(cell)[number]

    def refit(self, cell: Cell, x: Rows) -> ScoredFit:
        return scored_refit(self._problem, cell, self._backend.open(self._problem).refit(cell), x)


class FreeCells:
    """Tells which cells have an intercept that is too free, whichever backend has searched them."""

    def __init__(self, problem: Problem, resources: Resources) -> None:
        self._problem = problem
        self._resources = resources
        self._can_be_free = any(has_unequal_weights(problem, k) for k in range(len(problem.folds)))
        self._known: dict[Cell, bool] = {}

    def includes(self, cell: Cell, grid: list[Cell]) -> bool:
        """Answer for one cell. Its chain in the grid is solved with it, and is then known too."""
        if not (self._can_be_free and cell.kernel.is_positive_semidefinite):
            return False
        if cell not in self._known:
            chain = [each for each in grid if each.kernel == cell.kernel and each.c <= cell.c]
            self._known |= dict.fromkeys(chain, False)
            fitter = registry.create(REFEREE, self._resources).open(self._problem)
            for fits in fitter.cross_validate(chain, pair_scores=False):
                too_free = are_too_free(self._problem, fits.fold, fits.slack)
                for each, by_pair in zip(fits.cells, too_free, strict=True):
                    self._known[each] |= bool(by_pair.any())
        return self._known[cell]
