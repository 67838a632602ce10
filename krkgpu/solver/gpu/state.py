"""The layout of a chain's device memory. source.py gives these names to the CUDA code."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from krkgpu.solver.method import MIN_VIOLATORS, WORKING_SET
from krkgpu.solver.task import Task
from krkgpu.support.arrays import ArrayModule

THREADS = 256

# Arrays of chains by vectors by length, with the names of their vectors.
LAYOUT = {
    "ROW_FLOATS": ("BETA", "G", "LO", "HI", "CHANGE"),
    "ROW_INTS": ("POSITION", "CHANGED", "CONTAINS"),
    "MEMBER_FLOATS": (
        *("SET_BETA", "SET_G", "SET_LO", "SET_HI", "PIVOTS", "INVERSE_PIVOTS", "ONES", "SLOPE"),
        *("DIRECTION", "FACE_BETA", "FACE_G", "GIVEN", "SOLVED", "KEEP", "TAKE", "DIAGONAL"),
    ),
    "MEMBER_INTS": ("MEMBERS", "VIOLATORS", "FACE_ROWS", "PLACES", "QUEUE"),
    "KERNEL": ("GAMMA", "DEGREE", "COEF0"),
    "PROGRESS": (
        *("STEP", "IDLE", "WIDE", "PARTIAL_WORK", "DRIFT", "LEAST_VIOLATION"),
        *("FACE_SIZE", "OUTGROWN"),
    ),
}
STEP, IDLE, OUTGROWN = map(LAYOUT["PROGRESS"].index, ("STEP", "IDLE", "OUTGROWN"))


@dataclass(frozen=True)
class Shape:
    """The lengths that all chains of a launch share. Shorter chains are padded."""

    n: int
    room: int  # For the lines of a face.
    steps: int
    scored: int
    coefficients: int  # n, or 0 when they are not wanted.

    @classmethod
    def of(cls, tasks: list[Task], room: int, coefficients: bool) -> "Shape":
        n, steps = max(t.chains.longest for t in tasks), max(len(t.c_values) for t in tasks)
        scored = max(len(task.chains.held_out) for task in tasks)
        return cls(n, min(room, n), steps, scored, n * coefficients)

    @property
    def capacity(self) -> int:
        """The members of the largest working set."""
        return max(WORKING_SET, self.room + max(MIN_VIOLATORS, self.room // 2))

    @property
    def arrays(self) -> dict[str, tuple[tuple[int, ...], Any]]:
        """The shape and type of each array that a chain writes, in the order of `advance`."""
        counts = {name: len(vectors) for name, vectors in LAYOUT.items()}
        return {
            "row_floats": ((counts["ROW_FLOATS"], self.n), np.float64),
            "row_ints": ((counts["ROW_INTS"], self.n), np.int32),
            "member_floats": ((counts["MEMBER_FLOATS"], self.capacity), np.float64),
            "member_ints": ((counts["MEMBER_INTS"], self.capacity), np.int32),
            "factors": ((self.room, self.room), np.float64),
            "progress": ((counts["PROGRESS"],), np.float64),
            "scores": ((self.steps, self.scored), np.float64),
            "coefficients": ((self.steps, self.coefficients), np.float64),
            "offsets": ((self.steps,), np.float64),
            "converged": ((self.steps,), np.int32),
        }

    @property
    def chain_bytes(self) -> int:
        """The arrays above, the inputs, and a copy of the results as they are handed over."""
        written = sum(int(np.prod(s)) * np.dtype(kind).itemsize for s, kind in self.arrays.values())
        results = self.steps * (self.scored + self.coefficients + 1)
        return written + 8 * (4 * self.n + self.steps + self.scored + 2 + results)

    def allocate(self, xp: ArrayModule, chains: int) -> dict[str, Any]:
        arrays = {name: xp.empty((chains, *s), kind) for name, (s, kind) in self.arrays.items()}
        progress = np.zeros(arrays["progress"].shape)
        progress[:, IDLE] = -1
        arrays["progress"] = xp.asarray(progress)
        # `ones` and `slope` turn with the factor even before a descent has set them.
        arrays["member_floats"][...] = 0.0
        arrays["converged"][...] = 0
        return arrays
