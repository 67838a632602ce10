"""What the CPU and the GPU solver are asked, and what they answer."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Protocol

from krkgpu.arrays import Array, Floats, Ints, Mask


@dataclass(frozen=True)
class Task:
    """One chain. Row i is bounded by C * weight[i], so a row of weight 0 does not train."""

    gamma: float
    c_values: Floats  # Ascending.
    weight: Floats
    held_out: Ints  # The rows to score.
    start: Floats | None = None  # Coefficients that are feasible at the first C; by default 0.


@dataclass(frozen=True)
class Solution:
    """The fits of one task, one line for each C. The arrays are on the solver's device."""

    scores: Array
    coefficients: Array | None
    offsets: Array
    converged: Mask


class ChainSolver(Protocol):
    face_limit: int
    first_room: int  # The rows of a face for which every chain in flight can be given memory.

    def solve(
        self, tasks: Sequence[Task], coefficients: bool, room: int
    ) -> Generator[tuple[int, Solution | None], None, None]:
        """Yield each task's index and solution as it finishes. Closing the generator cancels.

        The solution is None if a face has outgrown the room.
        """


def solve_all(
    solver: ChainSolver, tasks: Sequence[Task], coefficients: bool
) -> Generator[tuple[int, Solution], None, None]:
    """Chains that outgrow their room start again with twice as much, fewer of them at once.

    The room never changes the arithmetic, so neither does the number of chains in flight.
    """
    left, room = list(range(len(tasks))), min(solver.first_room, solver.face_limit)
    while left:
        tried, left = sorted(left), []
        with closing(solver.solve([tasks[k] for k in tried], coefficients, room)) as solutions:
            for index, solution in solutions:
                if solution is None:
                    left.append(tried[index])
                else:
                    yield tried[index], solution
        room = min(2 * room, solver.face_limit)
