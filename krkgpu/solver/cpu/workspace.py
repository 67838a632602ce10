"""One thread's workspace in the core, and a task as the core takes it."""

from concurrent.futures import CancelledError
from enum import IntEnum
from typing import Any

import numpy as np

from krkgpu.solver.cpu import structs
from krkgpu.solver.cpu.library import CoreObject, core
from krkgpu.solver.cpu.points import kernel_struct
from krkgpu.solver.cpu.structs import Points, Shape, Table
from krkgpu.solver.task import Solution, Task
from krkgpu.svm.formulation import Constraint
from krkgpu.svm.kernel import Kernel

# Rounds between two returns to Python, times the number of rows.
_ROW_ROUNDS_PER_CALL = 400_000


class Status(IntEnum):
    """Where a workspace stands with its task."""

    WORKING = 0
    FINISHED = 1  # No chain is left to begin.
    OUTGROWN = 2  # A face needs a larger capacity.


class CoreTask:
    """A task, with the arrays into which the core writes its results."""

    def __init__(self, task: Task, tol: float, coefficients: bool, shares_rows: bool) -> None:
        chains = task.chains
        steps = len(task.c_values)
        self._task = task
        self._chains = len(chains)
        self._results: dict[str, Any] = {
            "intercepts": np.empty((steps, self._chains)),
            "slack": np.empty((steps, self._chains)),
            "rounds": np.empty((steps, self._chains), np.int64),
            "stalled": np.zeros(steps, np.int64),
            "scores": np.empty((steps, len(chains.held_out))),
        }
        if coefficients:
            self._results["coefficients"] = np.empty((steps, len(chains.rows)))
        optional = {"start": task.start, "totals": chains.totals, "nu_values": task.nu_values}
        if chains.constraint == Constraint.SIZE:
            optional["kept"] = np.empty(4 * len(chains.rows))
            self._results["epsilons"] = np.empty((steps, self._chains))
        self.struct = structs.Task(
            kernel=kernel_struct(task.kernel),
            tol=tol,
            epsilon=chains.epsilon,
            shares_rows=shares_rows,
            constraint=chains.constraint,
            c_values=task.c_values,
            starts=chains.starts,
            rows=chains.rows,
            targets=chains.targets,
            sides=chains.sides,
            weights=chains.weights,
            held_out=chains.held_out,
            **{name: array for name, array in optional.items() if array is not None},
            **self._results,
        )

    @property
    def chains_left(self) -> int:
        """The chains that no thread has begun."""
        return int(self._chains - self.struct.next_chain)

    def advance(self, space: "Workspace") -> int:
        """Do a bounded amount of work, and return the Status."""
        return int(core().advance(space, self.struct, space.turns))

    def solution(self) -> Solution:
        results = self._results
        found = Solution(
            scores=results["scores"],
            coefficients=results.get("coefficients"),
            intercepts=results["intercepts"],
            converged=results["stalled"] == 0,
            slack=results["slack"],
            rounds=results["rounds"],
            epsilons=results.get("epsilons"),
        )
        return self._task.finish(found)


class Workspace(CoreObject):
    """One thread's kernel rows and scratch memory, used for one task after another."""

    def __init__(self, points: Points, table: Table, shape: Shape) -> None:
        super().__init__(core().workspace_bytes, core().workspace_create, points, table, shape)
        self.kernel: Kernel | None = None  # That of the rows which it holds.
        self.helpers = 0
        self._is_cancelled = False
        self.turns = 1 + _ROW_ROUNDS_PER_CALL // shape.most_rows

    def cancel(self) -> None:
        """Stop the thread that uses it soon. It cannot be used again."""
        self._is_cancelled = True
        core().cancel(self)

    def raise_if_cancelled(self) -> None:
        if self._is_cancelled:
            raise CancelledError


def least_bytes(points: Points, rows: int, capacity: int) -> int:
    """Return what a thread needs for faces of `capacity` rows, if it keeps few kernel rows."""
    return int(core().workspace_bytes(points, Table(), Shape(rows, capacity, capacity, 0)))
