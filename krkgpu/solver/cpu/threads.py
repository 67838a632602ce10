"""Spreading chains over threads. A chain's arithmetic never depends on which thread runs it."""

import queue
import threading
from collections import defaultdict
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from krkgpu.arrays import Floats
from krkgpu.solver.cpu.machine_code import load_solver
from krkgpu.solver.cpu.state import (
    Points,
    least_bytes,
    new_chain,
    new_points,
    new_workspace,
    set_gamma,
)
from krkgpu.solver.memory import face_rows, least_memory
from krkgpu.solver.task import Solution, Task

# Rounds between two looks at the cancel flag, times the number of rows.
_ROW_ROUNDS_PER_CALL = 200_000


class Workspace:
    """One thread's kernel rows and scratch memory, used for one chain after another."""

    def __init__(self, points: Points, room: int, limit: int, memory: int) -> None:
        self.working_set, self.face = new_workspace(points, room, limit, memory)
        self.rows = self.working_set.rows


class Backlog:
    """The tasks not yet begun, handed out so that kernel rows are seldom computed twice."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        self._lock = threading.Lock()
        self._by_gamma: dict[float, list[int]] = defaultdict(list)
        for index, task in enumerate(tasks):
            self._by_gamma[task.gamma].append(index)

    def take(self, gamma: float, from_top: bool) -> int | None:
        """Return a task of this gamma, else of the largest or smallest of those with most left.

        Large gammas are bound by memory and small ones by arithmetic, so threads that start from
        opposite ends get less in each other's way.
        """
        with self._lock:
            left = self._by_gamma
            if not left:
                return None
            if gamma not in left:
                gamma = max(left, key=lambda g: (len(left[g]), g if from_top else -g))
            index = left[gamma].pop(0)
            if not left[gamma]:
                del left[gamma]
            return index


class CpuSolver:
    """Solves chains on the rows `x` with labels `y` of +-1, within `memory` bytes."""

    def __init__(
        self, x: Floats, y: Floats, tol: float, face_limit: int, threads: int, memory: int
    ) -> None:
        self._y, self._tol, self._threads, self._memory = y, tol, threads, memory
        self._points, self._advance = new_points(x), load_solver()
        self.face_limit = face_limit
        spare = memory / threads - least_memory(len(y))
        self.first_room = face_rows(spare / 2 if self._points.is_wide else spare)  # For distances.
        self.workspaces: list[Workspace] = []

    def solve(
        self, tasks: Sequence[Task], coefficients: bool, room: int
    ) -> Generator[tuple[int, Solution | None], None, None]:
        self._make_workspaces(tasks, room)
        backlog, cancelled = Backlog(tasks), threading.Event()
        finished: queue.SimpleQueue[tuple[int, Solution | None] | BaseException]
        finished = queue.SimpleQueue()

        def work(space: Workspace, from_top: bool) -> None:
            try:
                while (index := backlog.take(space.rows.gamma, from_top)) is not None:
                    if cancelled.is_set():
                        return
                    finished.put((index, self._run(space, tasks[index], coefficients, cancelled)))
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
        """Divide the memory between distances and as many threads as it holds at this room."""
        points, least = self._points, least_bytes(self._points.n, room)
        threads = max(1, min(self._threads, len(tasks), self._memory // least))
        if len(self.workspaces) >= threads and self.workspaces[0].face.room == room:
            return
        self.workspaces.clear()
        shared = points.is_wide and len({task.gamma for task in tasks}) > 1
        slots = min(points.n, (self._memory - threads * least) // (2 * 8 * points.n)) * shared
        slots = max(slots, 0)
        if slots != points.slots:
            points.squares, points.slots = np.empty((slots, points.n)), slots
            points.slots_taken[0], points.slot_of[:] = 0, -1
        share = (self._memory - 8 * points.n * slots) // threads
        self.workspaces += [Workspace(points, room, self.face_limit, share) for _ in range(threads)]

    def _run(
        self, space: Workspace, task: Task, coefficients: bool, cancelled: threading.Event
    ) -> Solution | None:
        set_gamma(space.rows, task.gamma)
        chain, face = new_chain(self._y, task, self._tol, coefficients), space.face
        turns, face.outgrown = 1 + _ROW_ROUNDS_PER_CALL // len(self._y), False
        while chain.step < chain.steps:
            if face.outgrown or cancelled.is_set():
                return None
            self._advance(chain.address, space.working_set.address, face.address, turns)
        kept = chain.coefficients[:, : len(self._y)] if coefficients else None
        return Solution(chain.scores, kept, chain.offsets, chain.converged != 0)
