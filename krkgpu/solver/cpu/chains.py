"""The CPU's solver of chains, which divides the memory and the cores between the tasks."""

import math
import threading
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

from krkgpu.solver.cpu.library import CoreObject, core
from krkgpu.solver.cpu.points import Route, new_table, points_of
from krkgpu.solver.cpu.structs import Shape, Table, padded
from krkgpu.solver.cpu.threads import Batch, Outcome, solve_here, solve_on_threads
from krkgpu.solver.cpu.workspace import Workspace, least_bytes
from krkgpu.solver.memory import face_rows, least_memory
from krkgpu.solver.method import MANY_FEATURES
from krkgpu.solver.source import KernelSource
from krkgpu.solver.task import Task
from krkgpu.support.machine import usable_cores

# Roughly the cycles of work that pay for starting one more thread.
CYCLES_PER_THREAD = 4_000_000
# A kernel row that takes fewer cycles is better computed by one core than passed between two.
_LEAST_SHARED_ROW = 8000
# Filling a table costs about as much as so many more features would, and reading it _READ_FEATURES.
_FILL_FEATURES = 500
_READ_FEATURES = 24
_SMO_COLUMNS = 400  # A row's steps of SMO cost about as much as so many more entries would.
# On so few rows no round takes long, so the caller's own thread still sees Ctrl-C in good time.
_QUICK_ROUND_ROWS = 2500


class _Allocation(NamedTuple):
    """How the memory is divided. Workspaces are reused for as long as this stays the same."""

    rows: int  # Of the longest chain, padded.
    capacity: int  # The slots of each factor.
    owners: int  # The threads that solve chains.
    helping: int  # The threads that help when they have nothing else to do, owners included.
    table_capacity: int


class CpuSolver:
    """Solves tasks on one source, within `memory` bytes."""

    def __init__(
        self,
        source: KernelSource,
        tol: float,
        face_limit: int,
        threads: int,
        memory: int,
        cancelled: threading.Event | None = None,
    ) -> None:
        self._cancelled = cancelled
        self._tol = tol
        self._threads = threads
        self._memory = memory
        self.points = points_of(source)
        self.face_limit = face_limit
        spare = memory / threads - least_memory(self.points.count)
        has_costly_entries = self.points.features >= MANY_FEATURES
        self.first_capacity = face_rows(spare / 2 if has_costly_entries else spare)
        self._table = Table()
        self._table_capacity = 0
        self._workspaces: list[Workspace] = []
        self._scratches: list[Any] = []
        self._allocation: _Allocation | None = None

    def solve(
        self, tasks: Sequence[Task], coefficients: bool, capacity: int
    ) -> Generator[Outcome, None, None]:
        allocation = self._allocate(tasks, capacity)
        batch = Batch(tasks, self._tol, coefficients)
        spaces = self._workspaces
        self._allocation = None  # Unless all tasks end, a workspace may stop amid a round.
        if len(spaces) == 1 and not self._scratches and allocation.rows <= _QUICK_ROUND_ROWS:
            yield from solve_here(batch, spaces[0], self._cancelled)
        else:
            yield from solve_on_threads(batch, spaces, self._scratches, self._cancelled)
        self._allocation = allocation

    def _threads_worth_starting(self, tasks: Sequence[Task]) -> int:
        if self._threads == 1:
            return 1
        cycles = 0.0
        for task in tasks:
            rows = len(task.chains.rows)
            columns = rows / len(task.chains) + _SMO_COLUMNS
            cycles += rows * columns * self.points.entry_cycles * math.sqrt(len(task.c_values))
        return max(1, min(self._threads, int(cycles // CYCLES_PER_THREAD)))

    def _allocate(self, tasks: Sequence[Task], capacity: int) -> _Allocation:
        """Divide the memory between the table, the threads that own chains, and their helpers."""
        points = self.points
        rows = padded(max(task.chains.longest for task in tasks))
        capacity = min(capacity, rows)
        threads = self._threads_worth_starting(tasks)
        chains = sum(len(task.chains) for task in tasks)
        least = least_bytes(points, rows, capacity)
        owners = max(1, min(threads, chains, self._memory // least))
        spare = max(0, self._memory - owners * least)

        helping = 0
        if threads > 1 and rows * points.entry_cycles >= _LEAST_SHARED_ROW:
            helper_bytes = core().scratch_bytes(points, rows)
            # A helper without a core of its own would only be in the way.
            helping = min(threads, usable_cores(), owners + spare // (2 * helper_bytes))
            spare -= max(0, helping - owners) * helper_bytes
        table_capacity = self._choose_table_capacity(tasks, spare)
        spare -= 8 * padded(points.count) * table_capacity

        allocation = _Allocation(rows, capacity, owners, helping, table_capacity)
        if allocation != self._allocation:
            self._make_workspaces(allocation, spare_doubles=spare // (8 * owners))
        return allocation

    def _make_workspaces(self, allocation: _Allocation, spare_doubles: int) -> None:
        self._workspaces = []  # The old ones go first.
        points = self.points
        if allocation.table_capacity != self._table_capacity:
            self._table = new_table(points, allocation.table_capacity)
            self._table_capacity = allocation.table_capacity
        shape = Shape(allocation.rows, allocation.capacity, self.face_limit, spare_doubles)
        self._workspaces = [Workspace(points, self._table, shape) for _ in range(allocation.owners)]
        self._scratches = [
            core().scratch_of(space) for space in self._workspaces[: allocation.helping]
        ]
        for _ in range(allocation.owners, allocation.helping):
            self._scratches.append(
                CoreObject(core().scratch_bytes, core().scratch_create, points, allocation.rows)
            )

    def _choose_table_capacity(self, tasks: Sequence[Task], spare: int) -> int:
        """Return for how many points to keep pairwise values, in up to half of the spare bytes."""
        points = self.points
        affordable = spare // (2 * 8 * padded(points.count))
        if self._does_a_table_pay(tasks):
            return int(min(points.count, affordable))
        if self._table_capacity <= affordable:
            return self._table_capacity  # What an earlier stage has put in the table still serves.
        return 0

    def _does_a_table_pay(self, tasks: Sequence[Task]) -> bool:
        """Return whether the same pairwise values will be needed often enough."""
        points = self.points
        uses = len({task.kernel for task in tasks})
        if uses == 1 or points.route == Route.SPARSE:
            return uses > 1
        if len(tasks[0].chains) > 1:  # Pairs of classes share no kernel rows, even between folds.
            uses = 2 * len(tasks)
        return bool(uses * (points.features - _READ_FEATURES) > _FILL_FEATURES)
