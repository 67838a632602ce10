"""What the CPU and the GPU solver are asked, and what they answer."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Protocol

from krkgpu.arrays import Array, Floats, Ints, Mask
from krkgpu.solver.method import MAX_ROUNDS


@dataclass(frozen=True)
class Task:
    """One chain. Row i is bounded by C * weight[i], so a row of weight 0 does not train."""

    gamma: float
    c_values: Floats  # Ascending.
    weight: Floats
    held_out: Ints  # The rows to score.

    @property
    def max_rounds(self) -> int:
        return MAX_ROUNDS + len(self.weight)


@dataclass(frozen=True)
class Solution:
    """The fits of one task, one line for each C. The arrays are on the solver's device."""

    scores: Array
    coefficients: Array | None
    offsets: Array
    converged: Mask


class ChainSolver(Protocol):
    def solve(
        self, tasks: Sequence[Task], coefficients: bool
    ) -> Generator[tuple[int, Solution], None, None]:
        """Yield each task's index and solution as it finishes. Closing the generator cancels."""
