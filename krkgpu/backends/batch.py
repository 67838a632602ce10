"""Our own solvers behind the backend protocol: cells in, chains out."""

from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import partial

import numpy as np

from krkgpu.arrays import ArrayModule, Floats, to_host
from krkgpu.backends.protocol import Cell, Fits, Fold, Problem, Refit
from krkgpu.expansion import Expansion
from krkgpu.solver.duplicates import Duplicates
from krkgpu.solver.task import ChainSolver, Task, solve_all


class BatchFitter:
    def __init__(
        self, problem: Problem, new_solver: Callable[[Floats, Floats], ChainSolver], xp: ArrayModule
    ) -> None:
        self._problem, self._xp = problem, xp
        self._duplicates = Duplicates(problem.x, problem.y)
        rows = self._duplicates.distinct
        self.solver = new_solver(problem.x[rows], np.where(problem.y[rows], 1.0, -1.0))

    def cross_validate(
        self, cells: Sequence[Cell], coefficients: bool = False, seed: Cell | None = None
    ) -> Generator[Fits, None, None]:
        c_values = defaultdict(set)
        for cell in cells:
            c_values[cell.gamma].add(cell.c)
        folds = self._problem.folds
        starts = self._seed_fits(seed) if seed else {}
        tasks = [
            self._task(gamma, sorted(cs), fold, starts.get(k))
            for gamma, cs in c_values.items()
            for k, fold in enumerate(folds)
        ]
        with closing(solve_all(self.solver, tasks, coefficients)) as solutions:
            for index, solution in solutions:
                task, fold, beta = tasks[index], index % len(folds), solution.coefficients
                if beta is not None:
                    weights = self._problem.row_weights(folds[fold])
                    beta = self._duplicates.split(beta, task.c_values, weights)
                yield Fits(
                    task.gamma,
                    fold,
                    task.c_values.tolist(),
                    solution.scores,
                    solution.converged.tolist(),
                    beta,
                    solution.offsets,
                )

    def refit(self, cell: Cell) -> Refit:
        task = self._task(cell.gamma, [cell.c], self._problem.all_rows)
        [(_, solution)] = solve_all(self.solver, [task], coefficients=True)
        weights = self._problem.row_weights(self._problem.all_rows)
        beta = self._duplicates.split(solution.coefficients, task.c_values, weights)[0]
        offset = float(solution.offsets[0])
        expansion = Expansion.of_rows(self._problem.x, to_host(beta), offset, cell.gamma)
        return Refit(
            partial(expansion.scores, xp=self._xp), bool(solution.converged[0]), beta, offset
        )

    def _seed_fits(self, seed: Cell) -> dict[int, Floats]:
        tasks = [self._task(seed.gamma, [seed.c], fold) for fold in self._problem.folds]
        solutions = solve_all(self.solver, tasks, coefficients=True)
        return {k: to_host(s.coefficients)[0] for k, s in solutions if s.converged[0]}

    def _task(
        self, gamma: float, c_values: list[float], fold: Fold, start: Floats | None = None
    ) -> Task:
        weight = self._duplicates.merge(self._problem.row_weights(fold))
        held_out = self._duplicates.place[fold.held_out]
        return Task(gamma, np.array(c_values, np.float64), weight, held_out, start)
