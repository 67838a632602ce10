"""Our own solvers behind the backend protocol: cells in, chains out."""

from collections import defaultdict
from collections.abc import Generator, Sequence
from contextlib import closing
from functools import partial

import numpy as np

from krkgpu.arrays import ArrayModule, to_host
from krkgpu.backends.protocol import Cell, Fits, Fold, Problem, Refit
from krkgpu.expansion import Expansion
from krkgpu.solver.task import ChainSolver, Task


class BatchFitter:
    def __init__(self, problem: Problem, solver: ChainSolver, xp: ArrayModule) -> None:
        self._problem, self._solver, self._xp = problem, solver, xp

    def cross_validate(
        self, cells: Sequence[Cell], coefficients: bool = False
    ) -> Generator[Fits, None, None]:
        c_values = defaultdict(set)
        for cell in cells:
            c_values[cell.gamma].add(cell.c)
        folds = self._problem.folds
        tasks = [self._task(gamma, sorted(cs), f) for gamma, cs in c_values.items() for f in folds]
        with closing(self._solver.solve(tasks, coefficients)) as solutions:
            for index, solution in solutions:
                yield Fits(
                    tasks[index].gamma,
                    index % len(folds),
                    tasks[index].c_values.tolist(),
                    solution.scores,
                    solution.converged.tolist(),
                    solution.coefficients,
                    solution.offsets,
                )

    def refit(self, cell: Cell) -> Refit:
        task = self._task(cell.gamma, [cell.c], self._problem.all_rows)
        [(_, solution)] = self._solver.solve([task], coefficients=True)
        assert solution.coefficients is not None
        beta, offset = solution.coefficients[0], float(solution.offsets[0])
        expansion = Expansion.of_rows(self._problem.x, to_host(beta), offset, cell.gamma)
        return Refit(
            partial(expansion.scores, xp=self._xp), bool(solution.converged[0]), beta, offset
        )

    def _task(self, gamma: float, c_values: list[float], fold: Fold) -> Task:
        weight, held_out = self._problem.row_weights(fold), np.flatnonzero(fold.held_out)
        return Task(gamma, np.array(c_values, np.float64), weight, held_out)
