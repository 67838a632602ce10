"""The processor's cores as the solver's device."""

from collections.abc import Callable

import numpy as np

from krkgpu.solver.cpu.chains import CpuSolver
from krkgpu.solver.cpu.large import LargeSolver
from krkgpu.solver.cpu.scoring import PairSums, Scorer
from krkgpu.solver.cpu.structs import Points
from krkgpu.solver.device import Device, HeldOutScorer, Scoring
from krkgpu.solver.folds import FoldChains
from krkgpu.solver.large.engine import KernelProduct
from krkgpu.solver.large.products import Geometry
from krkgpu.solver.memory import face_limit, rows_held
from krkgpu.solver.source import KernelSource
from krkgpu.solver.task import ChainSolver, Solution
from krkgpu.support.arrays import Floats
from krkgpu.support.resources import Resources
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.model import Svm
from krkgpu.svm.votes import Decisions


class Cpu(Device):
    xp = np

    def __init__(self, resources: Resources) -> None:
        self.resources = resources

    def budget(self) -> int:
        return self.resources.host_budget()

    def chain_solver(self, source: KernelSource, tol: float, share: float) -> ChainSolver:
        return CpuSolver(source, tol, *self._limit_and_memory(source, share), self.resources)

    def large_solver(
        self,
        source: KernelSource,
        tol: float,
        share: float,
        product: Callable[[Geometry], KernelProduct] | None = None,
    ) -> ChainSolver:
        limit, memory = self._limit_and_memory(source, share)
        return LargeSolver(source, tol, limit, memory, self.resources, product)

    def _limit_and_memory(self, source: KernelSource, share: float) -> tuple[int, int]:
        """Return the limit of a face, and the bytes that the solver may take."""
        memory = self.budget()
        whole = int(share * (self.resources.face_memory or memory))
        return face_limit(rows_held(source.points), whole), int(share * memory)

    def scoring(self, svm: Svm) -> Scoring:
        scorer = Scorer(svm, self.resources.jobs)
        return Scoring(scorer.scores, scorer.decisions)

    def held_out_scorer(self, solver: ChainSolver) -> HeldOutScorer:
        assert isinstance(solver, CpuSolver)
        return _CoreScorer(solver.points)


class _CoreScorer(HeldOutScorer):
    def __init__(self, points: Points) -> None:
        self._points = points

    def scores(self, kernel: Kernel, fold: FoldChains, solution: Solution, threads: int) -> Floats:
        return self._sums(kernel, fold, solution).scores(self._points, fold.held_out, threads)

    def decisions(
        self, kernel: Kernel, fold: FoldChains, solution: Solution, threads: int
    ) -> Decisions:
        return self._sums(kernel, fold, solution).decisions(self._points, fold.held_out, threads)

    def _sums(self, kernel: Kernel, fold: FoldChains, solution: Solution) -> PairSums:
        assert solution.coefficients is not None
        intercepts = fold.intercepts(solution)
        return PairSums(kernel, self._points, fold.layout, solution.coefficients, intercepts)
