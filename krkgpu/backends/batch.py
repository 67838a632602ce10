"""`batch-cpu` and `batch-gpu`: our own solvers as backends. Cells in, tasks out."""

import math
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from krkgpu.backends.base import Backend, Resources
from krkgpu.backends.cuda import CudaBackend
from krkgpu.backends.registry import GPU_EXTRAS, NOT_CONVEX, REFEREE
from krkgpu.solver.cpu.threads import CpuSolver
from krkgpu.solver.duplicates import Duplicates
from krkgpu.solver.gpu.card import Card
from krkgpu.solver.gpu.launches import GpuSolver
from krkgpu.solver.memory import face_limit, require_memory
from krkgpu.solver.task import Chains, ChainSolver, Solution, Task, solve_all
from krkgpu.support.arrays import Array, Floats
from krkgpu.support.errors import BackendUnavailableError, InputError, describe
from krkgpu.support.limits import MAX_EXPONENT
from krkgpu.support.sparse import Narrowing, Rows, by_density, is_sparse
from krkgpu.svm.kernel import RBF, Kernel
from krkgpu.svm.model import line_against, svm_of_rows
from krkgpu.svm.problem import Cell, Fits, Fold, Problem, Refit
from krkgpu.svm.votes import pairs_of

_SCORES_SHARE = 1 / 4  # Of the budget, for the scores of more than two classes.


class BatchBackend(Backend):
    @abstractmethod
    def budget(self) -> int: ...

    @abstractmethod
    def new_solver(self, x: Rows, is_rbf: bool, tol: float, share: float) -> ChainSolver:
        """Return a solver that has this share of the budget."""

    def open(self, problem: Problem) -> "BatchFitter":
        return BatchFitter(self, problem)


class BatchCpu(BatchBackend):
    def budget(self) -> int:
        return self.resources.host_budget()

    def new_solver(self, x: Rows, is_rbf: bool, tol: float, share: float) -> ChainSolver:
        memory = self.budget()
        limit = face_limit(x.shape[0], int(share * (self.resources.face_memory or memory)))
        return CpuSolver(x, is_rbf, tol, limit, self.resources.jobs, int(share * memory))


class BatchGpu(CudaBackend, BatchBackend):
    """It needs CuPy, but neither cuML nor nvcc."""

    def __init__(self, resources: Resources) -> None:
        super().__init__(resources)
        try:
            self._card = Card(self.xp)
        except Exception as error:
            raise BackendUnavailableError(
                f"its CUDA source does not compile here ({describe(error):.400}); to get an NVRTC "
                f"that suits the driver, {GPU_EXTRAS}, or else use --backend {REFEREE}"
            ) from error

    def new_solver(self, x: Rows, is_rbf: bool, tol: float, share: float) -> ChainSolver:
        memory = self.budget()
        require_memory(x.shape[0], memory, 12 * x.nnz if is_sparse(x) else x.nbytes)
        whole = min(self.resources.face_memory or memory, self.usable_bytes())
        return GpuSolver(x, is_rbf, self._card, tol, share * whole, int(share * memory))


class FoldChains:
    """A fold as a chain for each pair of classes, and the way back from those to an Svm.

    Two classes make one chain of all rows. The folds then share its kernel rows, and the solver
    scores the held-out ones at no cost. With more, each pair has only its own training rows.
    """

    def __init__(self, problem: Problem, fold: Fold, duplicates: Duplicates) -> None:
        self._problem, self._fold, self._duplicates = problem, fold, duplicates
        y, weights = problem.y[duplicates.distinct], duplicates.merge(problem.weights(fold))
        pairs, trained = np.array(pairs_of(problem.classes)), problem.trained_classes(fold)
        self._fitted = np.isin(pairs, trained).all(axis=1)
        pairs, used = pairs[self._fitted], (weights > 0) | (problem.classes == 2)
        members = [np.flatnonzero(used & (y == code)) for code in range(problem.classes)]
        each = [np.sort(np.concatenate([members[a], members[b]])) for a, b in pairs.tolist()]
        rows, lengths = np.concatenate(each), [len(part) for part in each]
        others = np.repeat(pairs.sum(axis=1), lengths) - y[rows]
        self._lines = line_against(others, y[rows])
        held_out = duplicates.place[fold.held_out & (problem.classes == 2)]
        signs = np.where(y[rows] > others, 1.0, -1.0)
        self.chains = Chains(np.cumsum([0, *lengths]), rows, signs, weights[rows], held_out)

    def unpack(self, solution: Solution, c_values: Floats, scale: float) -> tuple[Floats, Floats]:
        """Return each C's coefficients for every row, and its offsets for every pair."""
        problem, duplicates = self._problem, self._duplicates
        assert solution.coefficients is not None
        merged = np.zeros((len(c_values), problem.classes - 1, len(duplicates.distinct)))
        merged[:, self._lines, self.chains.rows] = solution.coefficients / scale
        offsets = np.tile(problem.unfitted_offsets(self._fold), (len(c_values), 1))
        offsets[:, self._fitted] = solution.offsets
        return duplicates.split(merged, c_values, problem.weights(self._fold)), offsets


class BatchFitter:
    def __init__(self, backend: BatchBackend, problem: Problem) -> None:
        self._backend, self._problem, self._memory = backend, problem, backend.budget()
        require_memory(len(problem.y), self._memory)
        self._duplicates = Duplicates(problem.x, problem.y)
        self._solvers: dict[bool, ChainSolver] = {}

    @cached_property
    def _folds(self) -> list[FoldChains]:
        return [FoldChains(self._problem, fold, self._duplicates) for fold in self._problem.folds]

    def solver(self, is_rbf: bool) -> ChainSolver:
        if is_rbf not in self._solvers:
            problem, x = self._problem, self._problem.x[self._duplicates.distinct]
            x = by_density(Narrowing(x).apply(x)) if is_sparse(x) else x
            share = 1 - _SCORES_SHARE * (problem.classes > 2)
            self._solvers = {is_rbf: self._backend.new_solver(x, is_rbf, problem.tol, share)}
        return self._solvers[is_rbf]

    def cross_validate(
        self, cells: Sequence[Cell], coefficients: bool = False, seed: Cell | None = None
    ) -> Generator[Fits, None, None]:
        starts = self._seed_fits(seed) if seed else {}
        for is_rbf in (True, False):
            c_values = defaultdict(set)
            for cell in cells:
                if (cell.kernel.name == RBF) == is_rbf:
                    c_values[cell.kernel].add(cell.c)
            if c_values:
                yield from self._solve(c_values, coefficients, starts if is_rbf else {})

    def refit(self, cell: Cell) -> Refit:
        problem = self._problem
        whole = FoldChains(problem, problem.whole, self._duplicates)
        task = self._task(cell.kernel, [cell.c], whole)
        [(_, solution)] = solve_all(self.solver(cell.kernel.name == RBF), [task], True)
        [beta], [offsets] = whole.unpack(solution, np.array([cell.c]), self._scale(cell.kernel))
        svm, support = svm_of_rows(cell.kernel, problem.x, problem.y, beta, offsets)
        converged = bool(solution.converged[0])
        return Refit(svm, support, converged, partial(svm.scores, xp=self._backend.xp))

    def _solve(
        self, c_values: Mapping[Kernel, set[float]], coefficients: bool, starts: dict[int, Floats]
    ) -> Generator[Fits, None, None]:
        many = self._problem.classes > 2
        work = [
            (kernel, k, sorted(cs))
            for kernel, cs in c_values.items()
            for k in range(len(self._folds))
        ]
        tasks = [self._task(kernel, cs, self._folds[k], starts.get(k)) for kernel, k, cs in work]
        if many:
            scorers = [partial(self._score_in_thread, *each) for each in work]
            tasks = [replace(t, finish=f) for t, f in zip(tasks, scorers, strict=True)]
        solver = self.solver(work[0][0].name == RBF)
        with closing(solve_all(solver, tasks, coefficients or many)) as solutions:
            for index, solution in solutions:
                yield from self._fits(*work[index], solution, coefficients)

    def _fits(
        self, kernel: Kernel, k: int, cs: list[float], solution: Solution, coefficients: bool
    ) -> Iterator[Fits]:
        """Yield fold k's fits, first scoring those that the solver's thread has had no room for."""
        many, converged = self._problem.classes > 2, solution.converged.tolist()
        if not many or self._scores_fit(k, cs, self._backend.resources.jobs):
            kept = self._unpack(kernel, k, cs, solution) if coefficients else ()
            scores = solution.scores if many else solution.scores[:, None]
            yield Fits(kernel, k, cs, scores, converged, *kept)
            return
        beta, offsets = self._unpack(kernel, k, cs, solution)
        step = len(cs) if self._scores_fit(k, cs) else 1
        for part in (slice(first, first + step) for first in range(0, len(cs), step)):
            fit = beta[part], offsets[part]
            scores = self._held_out_scores(kernel, self._problem.folds[k], *fit)
            yield Fits(kernel, k, cs[part], scores, converged[part], *(fit if coefficients else ()))

    def _unpack(
        self, kernel: Kernel, k: int, cs: list[float], solution: Solution
    ) -> tuple[Floats, Floats]:
        return self._folds[k].unpack(solution, np.array(cs), self._scale(kernel))

    def _scores_fit(self, k: int, cs: list[float], threads: int = 0) -> bool:
        """Return whether the scores of all values of C, and their votes, can be held together.

        That shapes their bits, so the whole budget decides it. `threads` asks for room for so many.
        """
        problem, whole = self._problem, self._backend.resources.face_memory or self._memory
        size = 32 * len(cs) * len(pairs_of(problem.classes)) * problem.folds[k].held_out.sum()
        return bool(
            size <= _SCORES_SHARE * min(whole, self._memory / threads if threads else whole)
        )

    def _score_in_thread(
        self, kernel: Kernel, k: int, cs: list[float], solution: Solution
    ) -> Solution:
        if not self._scores_fit(k, cs, self._backend.resources.jobs):
            return solution
        fits = self._unpack(kernel, k, cs, solution)
        return replace(
            solution, scores=self._held_out_scores(kernel, self._problem.folds[k], *fits)
        )

    def _held_out_scores(self, kernel: Kernel, fold: Fold, beta: Floats, offsets: Floats) -> Array:
        svms, _ = svm_of_rows(kernel, self._problem.x, self._problem.y, beta, offsets)
        return svms.scores(self._problem.x[fold.held_out], self._backend.xp)

    def _seed_fits(self, seed: Cell) -> dict[int, Floats]:
        """Only the RBF kernel's coefficients keep their scale from one gamma to the next."""
        if seed.kernel.name != RBF:
            return {}
        tasks = [self._task(seed.kernel, [seed.c], fold) for fold in self._folds]
        solutions = solve_all(self.solver(is_rbf=True), tasks, coefficients=True)
        return {
            k: s.coefficients[0]
            for k, s in solutions
            if s.coefficients is not None and s.converged[0]
        }

    def _scale(self, kernel: Kernel) -> float:
        """Return a power of two by which the kernel's entries are divided to be at most 1."""
        return 1.0 if kernel.name == RBF else self._base_scale(kernel) ** kernel.degree

    def _base_scale(self, kernel: Kernel) -> float:
        if not kernel.is_positive_semidefinite:
            raise InputError(NOT_CONVEX)
        largest = kernel._replace(degree=1).diagonal(self._problem.x).max()
        exponent = math.frexp(largest)[1]
        if abs(exponent) * kernel.degree > 5 * MAX_EXPONENT:
            raise InputError("the kernel's values overflow; scale the rows, or use a smaller gamma")
        return 2.0**exponent

    def _task(
        self, kernel: Kernel, cs: list[float], fold: FoldChains, start: Floats | None = None
    ) -> Task:
        c_values = self._scale(kernel) * np.array(cs, np.float64)
        if kernel.name != RBF:
            base = self._base_scale(kernel)
            kernel = kernel._replace(gamma=kernel.gamma / base, coef0=kernel.coef0 / base)
        return Task(kernel, c_values, fold.chains, start)
