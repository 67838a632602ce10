"""Spreading tasks over threads. A chain's arithmetic never depends on which thread runs it."""

import queue
import threading
from collections import defaultdict
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from krkgpu.solver.cpu.machine_code import load_solver
from krkgpu.solver.cpu.state import (
    MANY_FEATURES,
    Points,
    least_bytes,
    new_batch,
    new_points,
    new_workspace,
    padded,
)
from krkgpu.solver.memory import face_rows, least_memory
from krkgpu.solver.method import WORKING_SET
from krkgpu.solver.task import Solution, Task
from krkgpu.support.sparse import Rows
from krkgpu.svm.kernel import Kernel

# Rounds between two looks at the cancel flag, times the number of rows.
_ROW_ROUNDS_PER_CALL = 200_000


class Workspace:
    """One thread's kernel rows and scratch memory, used for one task after another."""

    def __init__(self, points: Points, n: int, room: int, limit: int, memory: int) -> None:
        self.chain, self.working_set, self.face = new_workspace(points, n, room, limit, memory)
        self.n, self.kernel = n, Kernel(0.0)

    def solve(
        self, task: Task, tol: float, coefficients: bool, cancelled: threading.Event
    ) -> Solution | None:
        chain, face, batch = self.chain, self.face, new_batch(task, tol, coefficients)
        chain.batch, chain.step, chain.started, face.outgrown = batch, 0, False, False
        self.kernel, turns = task.kernel, 1 + _ROW_ROUNDS_PER_CALL // self.n
        while batch.done < batch.chains:
            if face.outgrown or cancelled.is_set():
                return None
            load_solver()(chain.address, self.working_set.address, face.address, turns)
        kept = batch.coefficients if coefficients else None
        return task.finish(Solution(batch.scores, kept, batch.offsets, batch.stalled == 0))


class Backlog:
    """The tasks not yet begun, handed out so that kernel rows are seldom computed twice."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        self._lock = threading.Lock()
        self._by_kernel: dict[Kernel, list[int]] = defaultdict(list)
        for index, task in enumerate(tasks):
            self._by_kernel[task.kernel].append(index)

    def take(self, kernel: Kernel, from_top: bool) -> int | None:
        """Return a task of this kernel, else of the largest or smallest gamma with most left.

        Large gammas are bound by memory and small ones by arithmetic, so threads that start from
        opposite ends get less in each other's way.
        """
        with self._lock:
            left = self._by_kernel
            if not left:
                return None
            if kernel not in left:
                kernel = max(left, key=lambda k: (len(left[k]), k.gamma if from_top else -k.gamma))
            index = left[kernel].pop(0)
            if not left[kernel]:
                del left[kernel]
            return index


class CpuSolver:
    """Solves tasks on the points `x`, within `memory` bytes. Their kernels are all RBF, or none."""

    def __init__(
        self, x: Rows, is_rbf: bool, tol: float, face_limit: int, threads: int, memory: int
    ) -> None:
        load_solver()
        self._tol, self._threads, self._memory = tol, threads, memory
        self._points, self.face_limit = new_points(x, is_rbf), face_limit
        spare = memory / threads - least_memory(x.shape[0])
        self.first_room = face_rows(spare / 2 if self._points.by_product else spare)
        self.workspaces: list[Workspace] = []
        self._shape = (0, 0)

    def solve(
        self, tasks: Sequence[Task], coefficients: bool, room: int
    ) -> Generator[tuple[int, Solution | None], None, None]:
        self._make_workspaces(tasks, room)
        backlog, cancelled = Backlog(tasks), threading.Event()
        if len(self.workspaces) == 1:  # Ctrl-C is then noticed between two calls.
            [space] = self.workspaces
            while (index := backlog.take(space.kernel, True)) is not None:
                yield index, space.solve(tasks[index], self._tol, coefficients, cancelled)
            return
        finished: queue.SimpleQueue[tuple[int, Solution | None] | BaseException]
        finished = queue.SimpleQueue()

        def work(space: Workspace, from_top: bool) -> None:
            try:
                while (index := backlog.take(space.kernel, from_top)) is not None:
                    if cancelled.is_set():
                        return
                    solution = space.solve(tasks[index], self._tol, coefficients, cancelled)
                    finished.put((index, solution))
            except BaseException as error:
                finished.put(error)

        with ThreadPoolExecutor(len(self.workspaces)) as pool:
            try:
                for number, space in enumerate(self.workspaces):
                    pool.submit(work, space, from_top=number % 2 == 0)
                for _ in tasks:
                    outcome = finished.get()
                    if isinstance(outcome, BaseException):
                        raise outcome
                    yield outcome
            finally:
                cancelled.set()

    def _make_workspaces(self, tasks: Sequence[Task], room: int) -> None:
        """Divide the memory between the table and as many threads as it holds at this room."""
        points, n = self._points, padded(max(task.chains.longest for task in tasks))
        room = min(room, max(n, WORKING_SET))
        least = least_bytes(n, room)
        threads = max(1, min(self._threads, len(tasks), self._memory // least))
        if len(self.workspaces) >= threads and self._shape == (n, room):
            return
        self.workspaces.clear()
        is_shared = len({task.kernel for task in tasks}) > 1 or len(tasks[0].chains) > 1
        slots = min(points.n, max(0, self._memory - threads * least) // (2 * 8 * points.n))
        slots *= is_shared and points.by_product and points.features >= MANY_FEATURES
        if slots != points.slots:
            points.table, points.slots = np.empty((slots, points.n)), slots
            points.slots_taken[0], points.slot_of[:] = 0, -1
        share, self._shape = (self._memory - 8 * points.n * slots) // threads, (n, room)
        self.workspaces += [
            Workspace(points, n, room, self.face_limit, share) for _ in range(threads)
        ]
