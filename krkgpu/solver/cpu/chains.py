"""The CPU's solver of chains, which divides the memory and the cores between the tasks."""

import math
from collections import Counter
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

from krkgpu.solver.cpu.library import CoreObject, core
from krkgpu.solver.cpu.points import Route, full_table, new_table, points_of
from krkgpu.solver.cpu.structs import Shape, Table, padded
from krkgpu.solver.cpu.threads import Batch, Outcome, solve_here, solve_on_threads
from krkgpu.solver.cpu.workspace import CoreTask, Workspace, least_bytes
from krkgpu.solver.memory import (
    default_cache_bytes,
    face_rows,
    least_memory,
    rows_held,
)
from krkgpu.solver.method import MANY_FEATURES
from krkgpu.solver.source import KernelSource
from krkgpu.solver.task import Task
from krkgpu.support.machine import usable_cores
from krkgpu.support.resources import Resources

# Roughly the cycles of work that pay for starting one more thread.
CYCLES_PER_THREAD = 4_000_000
# A kernel row that takes fewer cycles is better computed by one core than passed between two.
_LEAST_SHARED_ROW = 8000
# Filling a table costs about as much as so many more features would, and reading it _READ_FEATURES.
_FILL_FEATURES = 500
_READ_FEATURES = 24
_SMALL_TABLE_POINTS = 3000  # So small a table mostly stays in the processor's cache.
_TASK_BYTES_PER_ROW = 128  # Roughly what the arrays of the tasks and their results take.
_GROUP = 32  # The core packs so many points together.
_SMO_COLUMNS = 400  # A row's steps of SMO cost about as much as so many more entries would.
# On so few rows no round takes long, so the caller's own thread still sees Ctrl-C in good time.
_QUICK_ROUND_ROWS = 2500


class Allocation(NamedTuple):
    """How the memory is divided. Workspaces are reused for as long as this stays the same."""

    rows: int  # Of the longest chain or block, padded.
    capacity: int  # The slots of each factor.
    limit: int
    owners: int  # The threads that solve chains.
    helping: int  # The threads that help when they have nothing else to do, owners included.
    table_capacity: int
    most_cached: int  # The bytes of kernel rows, for all owners together.


class CpuSolver:
    """Solves tasks on one source, within `memory` bytes."""

    def __init__(
        self,
        source: KernelSource,
        tol: float,
        face_limit: int,
        memory: int,
        resources: Resources,
    ) -> None:
        self._tol = tol
        self._memory = memory
        self._resources = resources
        self._threads = resources.jobs
        self.points = points_of(source)
        self.face_limit = face_limit
        self._default_cache = default_cache_bytes(source.points)
        spare = memory / self._threads - least_memory(rows_held(source.points))
        has_costly_entries = self.points.features >= MANY_FEATURES
        self.first_capacity = face_rows(spare / 2 if has_costly_entries else spare)
        self._table = Table() if source.matrix is None else full_table(source.matrix)
        self._table_capacity = 0
        self._workspaces: list[Workspace] = []
        self._scratches: list[Any] = []
        self._allocation: Allocation | None = None

    def solve(
        self, tasks: Sequence[Task], coefficients: bool, capacity: int
    ) -> Generator[Outcome, None, None]:
        return self._run(self._batch(tasks, coefficients), self._allocate(tasks, capacity))

    def _batch(self, tasks: Sequence[Task], coefficients: bool) -> Batch:
        task_counts = Counter(task.kernel for task in tasks)

        def begin(task: Task) -> CoreTask:
            shares_rows = len(task.c_values) > 1 or task_counts[task.kernel] > 1
            return CoreTask(task, self._tol, coefficients, shares_rows)

        return Batch(tasks, begin)

    def _run(self, batch: Batch, allocation: Allocation) -> Generator[Outcome, None, None]:
        spaces = self._workspaces
        cancelled = self._resources.cancelled
        self._allocation = None  # Unless all tasks end, a workspace may stop amid a round.
        if len(spaces) == 1 and not self._scratches and allocation.rows <= _QUICK_ROUND_ROWS:
            yield from solve_here(batch, spaces[0], cancelled)
        else:
            yield from solve_on_threads(batch, spaces, self._scratches, cancelled)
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

    def _allocate(self, tasks: Sequence[Task], capacity: int) -> Allocation:
        rows = padded(max(task.chains.longest for task in tasks))
        most_cached = self._memory
        if len(tasks) == 1 and tasks[0].is_lone:
            most_cached = self._default_cache
        threads = self._threads_worth_starting(tasks)
        is_helped = rows * self.points.entry_cycles >= _LEAST_SHARED_ROW
        wanted = Allocation(
            rows=rows,
            capacity=min(capacity, rows),
            limit=self.face_limit,
            owners=min(threads, sum(len(task.chains) for task in tasks)),
            helping=threads if threads > 1 and is_helped else 0,
            table_capacity=self.points.count if self._does_a_table_pay(tasks) else 0,
            most_cached=self._resources.cache or most_cached,
        )
        return self._allocate_within_budget(wanted)

    def _allocate_within_budget(self, wanted: Allocation) -> Allocation:
        """Divide the memory between the threads that own chains, their helpers and the table."""
        points = self.points
        least = least_bytes(points, wanted.rows, wanted.capacity)
        owners = max(1, min(wanted.owners, self._memory // least))
        spare = max(0, self._memory - owners * least - _TASK_BYTES_PER_ROW * wanted.rows)

        helping = 0
        if wanted.helping:
            helper_bytes = core().scratch_bytes(points, wanted.rows)
            # A helper without a core of its own would only be in the way.
            helping = min(wanted.helping, usable_cores(), owners + spare // (2 * helper_bytes))
            spare -= max(0, helping - owners) * helper_bytes
        spare = min(spare, wanted.most_cached)

        # The table takes up to half of the rest. What an earlier stage has put in it still serves.
        table_row_bytes = 8 * padded(points.count)
        capacity = min(
            wanted.table_capacity or self._table_capacity, spare // (2 * table_row_bytes)
        )
        spare -= capacity * table_row_bytes

        allocation = wanted._replace(
            owners=owners, helping=helping, table_capacity=capacity, most_cached=spare
        )
        if allocation != self._allocation:
            self._make_workspaces(allocation)
        return allocation

    def _make_workspaces(self, allocation: Allocation) -> None:
        self._workspaces = []  # The old ones go first.
        points = self.points
        if allocation.table_capacity != self._table_capacity:
            self._table = new_table(points, allocation.table_capacity)
            self._table_capacity = allocation.table_capacity
        doubles = allocation.most_cached // (8 * allocation.owners)
        # Wide points are quicker packed, once for the chain and once for the working set.
        packed = 0
        if points.features >= MANY_FEATURES and points.route != Route.SPARSE:
            packed = 0 if allocation.table_capacity == points.count else doubles // 3
            packed = min(packed, (allocation.rows + _GROUP) * (points.features + 1))
        doubles -= packed + packed // 2
        shape = Shape(allocation.rows, allocation.capacity, allocation.limit, doubles, packed)
        self._workspaces = [Workspace(points, self._table, shape) for _ in range(allocation.owners)]
        self._scratches = [
            core().scratch_of(space) for space in self._workspaces[: allocation.helping]
        ]
        for _ in range(allocation.owners, allocation.helping):
            self._scratches.append(
                CoreObject(core().scratch_bytes, core().scratch_create, points, allocation.rows)
            )

    def _does_a_table_pay(self, tasks: Sequence[Task]) -> bool:
        """Return whether the same pairwise values will be needed often enough."""
        points = self.points
        uses = len({task.kernel for task in tasks})
        if uses == 1 or points.features < MANY_FEATURES:
            return False
        if points.route == Route.SPARSE or points.count <= _SMALL_TABLE_POINTS:
            return True
        if len(tasks[0].chains) > 1:  # Pairs of classes share no kernel rows, even between folds.
            uses = 2 * len(tasks)
        return bool(uses * (points.features - _READ_FEATURES) > _FILL_FEATURES)
