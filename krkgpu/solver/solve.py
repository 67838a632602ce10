"""The solver's front door: `solve(problem, cells)` returns fits.

The cells become tasks, one for each kernel and fold. A device solves those, and their solutions
become fits.
"""

import math
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from krkgpu.solver.cpu.device import Cpu
from krkgpu.solver.device import Device, HeldOutScorer
from krkgpu.solver.duplicates import Duplicates
from krkgpu.solver.folds import FoldChains
from krkgpu.solver.memory import (
    LARGE_ALONE,
    LARGE_ALONE_IF_VERY_WIDE,
    LARGE_IN_A_SEARCH,
    is_very_wide,
    require_memory,
    rows_held,
)
from krkgpu.solver.scaling import ScaledKernel, scaled_kernel
from krkgpu.solver.source import KernelSource, Measure
from krkgpu.solver.task import ChainSolver, Solution, Task, solve_all
from krkgpu.support.arrays import Array, Floats
from krkgpu.support.machine import usable_cores
from krkgpu.support.resources import Resources
from krkgpu.support.sparse import Narrowing, by_density, is_sparse
from krkgpu.svm.formulation import Constraint, NuClassification
from krkgpu.svm.kernel import RBF, Kernel
from krkgpu.svm.model import svm_of_rows
from krkgpu.svm.problem import WHOLE, Cell, Fits, Problem, Refit
from krkgpu.svm.votes import pairs_of

_SCORES_SHARE = 1 / 4  # Of the budget, for the scores of more than two classes.


def solve(problem: Problem, cells: Iterable[Cell], device: Device | None = None) -> list[Fits]:
    """Fit each cell on all the problem's rows. By default that is done on all cores.

    The fits have their coefficients. They come in one `Fits` for each kernel, in any order.
    """
    return Solver(problem, device or Cpu(Resources(usable_cores()))).solve(cells)


class FoldTask(NamedTuple):
    """The fits that one task stands for."""

    kernel: Kernel
    fold: int
    c_values: list[float]
    nu_values: list[float]  # One for each C, and 0 unless the formulation has a nu.


class Solver:
    """A device at work on one problem. It keeps what one call can hand on to the next."""

    def __init__(self, problem: Problem, device: Device) -> None:
        self._problem = problem
        self._device = device
        self._memory = device.budget()
        require_memory(rows_held(problem.x), self._memory, device.resources.memory_name)
        self._x = problem.x
        if problem.matrix is not None:
            self._x = np.sqrt(np.maximum(problem.matrix.diagonal(), 0.0))[:, None]
        # The coefficients of a nu-SVC have no known bound, by which to share them among copies.
        merges = problem.matrix is None and not isinstance(problem.formulation, NuClassification)
        self._duplicates = Duplicates(self._x, problem.y, problem.classes, merges)
        self._points = self._duplicates.of_points(self._x)
        if is_sparse(self._points):
            self._points = by_density(Narrowing(self._points).apply(self._points))
        self._rows_of_largest_pair = len(self._duplicates.distinct)
        if problem.classes > 2 and self._rows_of_largest_pair > LARGE_ALONE:
            counts = np.bincount(self._duplicates.of_points(problem.y))
            self._rows_of_largest_pair = int(np.sort(counts)[-2:].sum())
        self._chain_solvers: dict[tuple[Measure, bool], ChainSolver] = {}
        self._scaled_kernels: dict[Kernel, ScaledKernel] = {}
        self._folds: dict[int, FoldChains] = {}

    def solve(self, cells: Iterable[Cell]) -> list[Fits]:
        """Fit each cell on all rows."""
        fits: list[Fits] = []
        for work in _fold_tasks(cells, [WHOLE]):
            fits += self._fit(work, starts={}, coefficients=True, pair_scores=True)
        return fits

    def refit(self, cell: Cell) -> Refit:
        """Fit one cell on all rows, and return it as a model."""
        [fit] = self.solve([cell])
        x, codes = self._problem.x, self._problem.codes
        svm, support = svm_of_rows(cell.kernel, x, codes, fit.coefficients[0], fit.intercepts[0])
        return Refit(svm, support, fit.converged[0], *self._device.scoring(svm))

    def cross_validate(
        self,
        cells: Sequence[Cell],
        coefficients: bool = False,
        seed: Cell | None = None,
        pair_scores: bool = True,
    ) -> Generator[Fits, None, None]:
        """Fit each cell on each fold, as `Fitter.cross_validate` describes."""
        seeds = self._seed_fits(seed) if seed else {}
        for work in _fold_tasks(cells, range(len(self._problem.folds))):
            starts = seeds if work[0].kernel.name == RBF else {}
            yield from self._fit(work, starts, coefficients, pair_scores)

    def chain_solver(self, measure: Measure, is_large: bool = False) -> ChainSolver:
        """Return the solver for the kernels with this measure. Only one is kept."""
        if (measure, is_large) not in self._chain_solvers:
            self._chain_solvers = {}
            new = self._device.large_solver if is_large else self._device.chain_solver
            share = 1 - _SCORES_SHARE if self._problem.classes > 2 else 1.0
            source = KernelSource(self._points, measure, self._problem.matrix)
            self._chain_solvers[measure, is_large] = new(source, self._problem.tol, share)
        return self._chain_solvers[measure, is_large]

    def _solver_for(self, work: FoldTask) -> ChainSolver:
        """Choose the method. That changes the arithmetic, so it depends on neither the memory nor
        the threads, and in a search not on the cells either."""
        is_lone = work.fold == WHOLE and len(work.c_values) == 1
        is_only_fold = work.fold != WHOLE and len(self._problem.folds) == 1
        most_rows = LARGE_IN_A_SEARCH
        if is_lone or is_only_fold:  # No other fold would use its kernel rows.
            most_rows = LARGE_ALONE_IF_VERY_WIDE if is_very_wide(self._points) else LARGE_ALONE
        is_large = self._rows_of_largest_pair > most_rows and not is_sparse(self._points)
        is_large &= self._problem.matrix is None
        return self.chain_solver(Measure.of(work.kernel), is_large)

    def _fold(self, number: int) -> FoldChains:
        if number not in self._folds:
            fold = self._problem.fold(number)
            self._folds[number] = FoldChains(self._problem, fold, self._duplicates)
        return self._folds[number]

    def _scaled(self, kernel: Kernel) -> ScaledKernel:
        if kernel not in self._scaled_kernels:
            self._scaled_kernels[kernel] = scaled_kernel(kernel, self._x)
        return self._scaled_kernels[kernel]

    def _task(self, work: FoldTask, start: Floats | None = None) -> Task:
        kernel, scale = self._scaled(work.kernel)
        c_values = np.array([scale * c for c in work.c_values], np.float64)
        chains = self._fold(work.fold).chains
        nu_values = np.array(work.nu_values) if chains.constraint else None
        if chains.constraint == Constraint.SIZE and chains.epsilon > 0:
            # A tube must be wider to leave fewer rows outside, as the tails of a normal curve show.
            widening = math.sqrt(-2 * math.log(work.nu_values[0]))
            chains = replace(chains, epsilon=widening * chains.epsilon)
        return Task(kernel, c_values, chains, start, work.fold != WHOLE, nu_values=nu_values)

    def _seed_fits(self, seed: Cell) -> dict[int, Floats]:
        """Return each fold's coefficients at the seed, from which its other fits start.

        Only the RBF kernel's coefficients keep their scale from one gamma to the next.
        """
        if seed.kernel.name != RBF or self._problem.formulation.constraint:
            return {}
        folds = range(len(self._problem.folds))
        work = [FoldTask(seed.kernel, fold, [seed.c], [0.0]) for fold in folds]
        tasks = [self._task(each) for each in work]
        solutions = solve_all(self._solver_for(work[0]), tasks, coefficients=True)
        return {
            fold: solution.coefficients[0]
            for fold, solution in solutions
            if solution.coefficients is not None and solution.converged[0]
        }

    def _fit(
        self, work: list[FoldTask], starts: dict[int, Floats], coefficients: bool, pair_scores: bool
    ) -> Generator[Fits, None, None]:
        """Solve tasks whose kernels have one measure."""
        tasks = [self._task(each, starts.get(each.fold)) for each in work]
        solver = self._solver_for(max(work, key=lambda each: len(each.c_values)))
        has_pairs = self._problem.classes > 2
        if has_pairs and not pair_scores:
            tasks = [
                self._with_decisions(task, self._fold(each.fold), solver, len(tasks))
                for task, each in zip(tasks, work, strict=True)
            ]
        with closing(solve_all(solver, tasks, coefficients or has_pairs)) as solutions:
            for index, solution in solutions:
                for part, of_part in self._parts(work[index], solution):
                    yield self._fits(part, of_part, coefficients, solver)

    def _with_decisions(
        self, task: Task, fold: FoldChains, solver: ChainSolver, tasks: int
    ) -> Task:
        """Return a task that votes as it finishes, if the device can do that in its own threads."""
        scorer = self._held_out_scorer(solver)
        if scorer is None:
            return task
        threads = max(1, self._device.resources.jobs // tasks)

        def add_decisions(solution: Solution) -> Solution:
            decisions = scorer.decisions(task.kernel, fold, solution, threads)
            return replace(solution, decisions=decisions)

        return replace(task, finish=add_decisions)

    def _held_out_scorer(self, solver: ChainSolver) -> HeldOutScorer | None:
        return self._device.held_out_scorer(solver) if self._problem.matrix is None else None

    def _parts(self, work: FoldTask, solution: Solution) -> Iterator[tuple[FoldTask, Solution]]:
        """Yield a task's fits: together, or one C at a time if their scores would not fit."""
        if self._problem.classes == 2 or solution.decisions is not None or self._scores_fit(work):
            yield work, solution
            return
        for k, (c, nu) in enumerate(zip(work.c_values, work.nu_values, strict=True)):
            yield work._replace(c_values=[c], nu_values=[nu]), solution.of_fit(k)

    def _scores_fit(self, work: FoldTask) -> bool:
        """Return whether the scores of all values of C, and their votes, can be held together.

        On a GPU the answer changes the last bits of the scores. So it depends on the whole
        budget, and not on the share that this process happens to have.
        """
        pairs = len(pairs_of(self._problem.classes))
        rows = len(self._fold(work.fold).held_out)
        whole = self._device.resources.face_memory or self._memory
        return 32 * len(work.c_values) * pairs * rows <= _SCORES_SHARE * whole

    def _fits(
        self, work: FoldTask, solution: Solution, coefficients: bool, solver: ChainSolver
    ) -> Fits:
        fold = self._fold(work.fold)
        details = {"slack": fold.by_pairs(solution.slack)}
        if coefficients:
            details |= {
                "coefficients": self._coefficients(work, solution),
                "intercepts": fold.intercepts(solution),
                "rounds": fold.by_pairs(solution.rounds),
            }
        scores = None if solution.decisions else self._held_out_scores(work, solution, solver)
        converged = solution.converged.tolist()
        details["epsilons"] = fold.by_pairs(solution.epsilons)
        return Fits(
            work.kernel,
            work.fold,
            work.c_values,
            scores,
            converged,
            nu_values=work.nu_values,
            decisions=solution.decisions,
            **details,
        )

    def _coefficients(self, work: FoldTask, solution: Solution) -> Floats:
        scale = self._scaled(work.kernel).scale
        return self._fold(work.fold).coefficients(solution, work.c_values, scale)

    def _held_out_scores(self, work: FoldTask, solution: Solution, solver: ChainSolver) -> Array:
        problem = self._problem
        fold = self._fold(work.fold)
        if problem.classes == 2:
            return solution.scores[:, None]
        if len(fold.held_out) == 0:
            return np.empty((len(work.c_values), len(fold.layout.starts) - 1, 0))
        if scorer := self._held_out_scorer(solver):
            kernel = self._scaled(work.kernel).kernel
            return scorer.scores(kernel, fold, solution, self._device.resources.jobs)
        beta = self._coefficients(work, solution)
        svms, _ = svm_of_rows(
            work.kernel, problem.x, problem.codes, beta, fold.intercepts(solution)
        )
        scored = problem.x if problem.matrix is None else problem.matrix
        return self._device.scoring(svms).score(scored[problem.fold(work.fold).held_out])


def _fold_tasks(cells: Iterable[Cell], folds: Sequence[int]) -> list[list[FoldTask]]:
    """Return for each measure a task for each kernel and fold, with its values of C ascending."""
    c_values = defaultdict(set)
    for cell in cells:
        c_values[cell.kernel].add((cell.c, cell.nu))
    by_measure = defaultdict(list)
    for kernel, values in c_values.items():
        cs, nus = zip(*sorted(values), strict=True)
        for fold in folds:
            by_measure[Measure.of(kernel)].append(FoldTask(kernel, fold, list(cs), list(nus)))
    return list(by_measure.values())
