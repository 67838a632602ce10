"""What the solver needs from the hardware that it runs on."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from krkgpu.solver.folds import FoldChains
from krkgpu.solver.source import KernelSource
from krkgpu.solver.task import ChainSolver, Solution
from krkgpu.support.arrays import Array, ArrayModule
from krkgpu.support.resources import Resources
from krkgpu.support.sparse import Rows
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.model import Svm
from krkgpu.svm.votes import Decisions


class Scoring(NamedTuple):
    """The ways in which a device scores rows with one model. These are the fields of `Refit`."""

    score: Callable[[Rows], Array]
    own_decisions: Callable[[Rows], Decisions] | None = None


class HeldOutScorer(ABC):
    """Scores a fold's held-out rows straight from the solution of its pairs' chains."""

    @abstractmethod
    def scores(self, kernel: Kernel, fold: FoldChains, solution: Solution, threads: int) -> Array:
        """Return fits by pairs by rows."""

    @abstractmethod
    def decisions(
        self, kernel: Kernel, fold: FoldChains, solution: Solution, threads: int
    ) -> Decisions:
        """Return the votes, without holding the scores of all pairs."""


class Device(ABC):
    """The processor's cores, or a GPU."""

    resources: Resources
    xp: ArrayModule  # The module of the scores that it returns.

    @abstractmethod
    def budget(self) -> int:
        """Return the bytes that the solver and the scores may take."""

    @abstractmethod
    def chain_solver(self, source: KernelSource, tol: float, share: float) -> ChainSolver:
        """Return a solver of chains that has this share of the budget."""

    @abstractmethod
    def large_solver(self, source: KernelSource, tol: float, share: float) -> ChainSolver:
        """Return the same for large chains on dense points."""

    @abstractmethod
    def scoring(self, svm: Svm) -> Scoring:
        """Return how new rows are to be scored."""

    def held_out_scorer(self, solver: ChainSolver) -> HeldOutScorer | None:
        """Return a quicker way than `scoring` for rows that are among the solver's points."""
        return None
