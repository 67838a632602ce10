"""What the CPU and the GPU solver are asked, and what they answer."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from krkgpu.support.arrays import Array, Floats, Ints, Mask
from krkgpu.svm.formulation import Constraint
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.votes import Decisions


class Chain(NamedTuple):
    """One of `Chains`."""

    rows: Ints
    targets: Floats
    sides: Floats
    weights: Floats
    held_out: Ints
    epsilon: float


@dataclass(frozen=True)
class Chains:
    """Binary problems, one after another in flat arrays. Chain k has starts[k] to starts[k + 1]."""

    starts: Ints
    rows: Ints  # Of the solver's points.
    targets: Floats  # z, the linear term of the objective.
    sides: Floats  # The sign that a coefficient must have, or 0 if it may have either.
    weights: Floats  # A row is bounded by C times this, so one of weight 0 does not train.
    held_out: Ints  # Where there is one chain, the places in it of the rows to score.
    epsilon: float = 0.0  # The objective loses this times the size of each coefficient.
    # Each chain's coefficients sum to C times its total, by default 0. Others need a `start`.
    totals: Floats | None = None
    constraint: Constraint = Constraint.NONE  # With that of the size, `epsilon` is a first guess.

    def __len__(self) -> int:
        return len(self.starts) - 1

    def places_of(self, number: int) -> slice:
        return slice(self.starts[number], self.starts[number + 1])

    def chain(self, number: int) -> Chain:
        own = self.places_of(number)
        arrays = self.rows[own], self.targets[own], self.sides[own], self.weights[own]
        return Chain(*arrays, self.held_out, self.epsilon)

    @property
    def longest(self) -> int:
        """The number of rows in the longest chain."""
        if len(self.starts) == 2:
            return len(self.rows)
        return int((self.starts[1:] - self.starts[:-1]).max())


@dataclass(frozen=True)
class Solution:
    """The fits of one task. The first axis of each array runs over the values of C."""

    scores: Array  # Of the held-out rows.
    coefficients: Floats | None  # For the rows of all chains.
    intercepts: Floats  # By chains.
    converged: Mask  # Whether every chain's fit has.
    slack: Floats | None = None  # By chains: how far either way an intercept would stay optimal.
    rounds: Ints | None = None  # By chains.
    decisions: Decisions | None = None  # Of held-out rows, if the task's `finish` has made them.
    epsilons: Floats | None = None  # By chains, with the constraint of the size.

    def of_fit(self, fit: int) -> "Solution":
        """Return the solution for one C alone."""
        known = {name: array for name, array in vars(self).items() if array is not None}
        return Solution(**{name: array[fit : fit + 1] for name, array in known.items()})


@dataclass(frozen=True)
class Task:
    """Some chains, each to be solved with one kernel at each of several values of C."""

    kernel: Kernel  # With no entry above 1.
    c_values: Floats  # Ascending.
    chains: Chains
    start: Floats | None = None  # Coefficients that are feasible at the first C; by default 0.
    is_in_search: bool = False  # Whether it is one fold among several.
    finish: Callable[[Solution], Solution] = lambda found: found  # Run in the solver's thread.
    nu_values: Floats | None = None  # With a constraint, one for each C. Ascending at each C.

    @property
    def is_lone(self) -> bool:
        """Whether it is one fit for each chain, and no part of a search."""
        return len(self.c_values) == 1 and not self.is_in_search


class ChainSolver(Protocol):
    """Solves tasks on one set of points."""

    face_limit: int  # The most free rows that are factored together.
    first_capacity: int  # The slots of a factor that every chain in flight can be given.

    def solve(
        self, tasks: Sequence[Task], coefficients: bool, capacity: int
    ) -> Generator[tuple[int, Solution | None], None, None]:
        """Yield each task's index and solution as it finishes. Closing the generator cancels.

        The solution is None if a face has outgrown the capacity.
        """


def solve_all(
    solver: ChainSolver, tasks: Sequence[Task], coefficients: bool
) -> Generator[tuple[int, Solution], None, None]:
    """Yield each task's index and solution as it finishes.

    A task whose factor outgrows the capacity starts again with twice as much, and fewer chains are
    then in flight. The capacity never changes the arithmetic, so neither does their number.
    """
    left = list(range(len(tasks)))
    capacity = min(solver.first_capacity, solver.face_limit)
    while left:
        tried = sorted(left)
        left = []
        with closing(solver.solve([tasks[k] for k in tried], coefficients, capacity)) as solutions:
            for index, solution in solutions:
                if solution is None:
                    left.append(tried[index])
                else:
                    yield tried[index], solution
        capacity = min(2 * capacity, solver.face_limit)
