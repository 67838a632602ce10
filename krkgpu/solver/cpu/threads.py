"""Spreading chains over threads. A chain's arithmetic never depends on which thread runs it."""

import queue
import threading
from collections import defaultdict
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor

from krkgpu.arrays import Floats
from krkgpu.solver.cpu.chain import advance
from krkgpu.solver.cpu.lanes import padded
from krkgpu.solver.cpu.points import arrange
from krkgpu.solver.cpu.state import (
    NEVER,
    Points,
    new_chain,
    new_face,
    new_kernel_rows,
    new_working_set,
)
from krkgpu.solver.memory import MemoryPlan, plan_memory
from krkgpu.solver.task import Solution, Task

# Rounds between two looks at the cancel flag, times the number of rows.
_ROW_ROUNDS_PER_CALL = 100_000


class Workspace:
    """One thread's kernel rows and scratch memory, used for one chain after another."""

    def __init__(self, points: Points, n: int, plan: MemoryPlan) -> None:
        self.rows = new_kernel_rows(points, n, plan.slots)
        self.working_set = new_working_set(points, n, plan.capacity)
        self.face = new_face(n, plan.capacity)

    @property
    def gamma(self) -> float:
        return float(self.rows.gamma[0])

    def set_gamma(self, gamma: float) -> None:
        if gamma != self.gamma:
            self.rows.gamma[0], self.rows.written[0] = gamma, 0
            self.rows.written_at.fill(NEVER)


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

    def __init__(self, x: Floats, y: Floats, tol: float, threads: int, memory: int) -> None:
        self._y, self._tol = y, tol
        self._plan = plan_memory(len(y), x.shape[1], threads, memory)
        self._points = arrange(x, self._plan)
        self.workspaces: list[Workspace] = []

    def solve(
        self, tasks: Sequence[Task], coefficients: bool
    ) -> Generator[tuple[int, Solution], None, None]:
        threads = min(self._plan.threads, len(tasks))
        while len(self.workspaces) < threads:
            self.workspaces.append(Workspace(self._points, padded(len(self._y)), self._plan))
        backlog, cancelled = Backlog(tasks), threading.Event()
        finished: queue.SimpleQueue[tuple[int, Solution] | BaseException] = queue.SimpleQueue()

        def work(space: Workspace, from_top: bool) -> None:
            try:
                while (index := backlog.take(space.gamma, from_top)) is not None:
                    solution = self._solve_one(space, tasks[index], coefficients, cancelled)
                    if solution is None:
                        return
                    finished.put((index, solution))
            except BaseException as error:
                finished.put(error)

        with ThreadPoolExecutor(max(threads, 1)) as pool:
            try:
                for number, space in enumerate(self.workspaces[:threads]):
                    pool.submit(work, space, from_top=number % 2 == 0)
                for _ in tasks:
                    outcome = finished.get()
                    if isinstance(outcome, BaseException):
                        raise outcome
                    yield outcome
            finally:
                cancelled.set()

    def _solve_one(
        self, space: Workspace, task: Task, coefficients: bool, cancelled: threading.Event
    ) -> Solution | None:
        space.set_gamma(task.gamma)
        chain = new_chain(self._y, task, self._tol, coefficients)
        turns = 1 + _ROW_ROUNDS_PER_CALL // len(self._y)
        while not cancelled.is_set():
            if advance(space.rows, chain, space.working_set, space.face, turns):
                kept = chain.coefficients[:, : len(self._y)] if coefficients else None
                return Solution(chain.scores, kept, chain.offsets, chain.converged)
        return None
