"""Spreading tasks over threads. A chain's arithmetic never depends on which threads work on it.

A thread takes a whole task while any is left. Then it takes chains of a task that others have
begun, and last it helps with a single chain. The caller's thread only waits, so it sees Ctrl-C at
once. All threads end with the call, so a fork inherits none, and two calls share nothing.
"""

import queue
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from krkgpu.solver.cpu.library import core
from krkgpu.solver.cpu.workspace import Status, Workspace
from krkgpu.solver.task import Solution, Task
from krkgpu.svm.kernel import Kernel

_WAIT_SECONDS = 1e-4  # For a helper that has nobody to help yet.
_CANCEL_SECONDS = 0.05  # Between two looks at the cancel flag, while waiting for the threads.

Outcome = tuple[int, Solution | None]  # The index of a task, and None if a face has outgrown.


class Work(Protocol):
    """A task that has been begun. Several threads may advance it, each with its own workspace."""

    @property
    def chains_left(self) -> int: ...

    def advance(self, space: Workspace) -> int: ...

    def solution(self) -> Solution: ...


class Batch(NamedTuple):
    """The tasks of one call, and the way to begin one."""

    tasks: Sequence[Task]
    begin: Callable[[Task], Work]


def solve_here(
    batch: Batch, space: Workspace, cancelled: threading.Event | None
) -> Generator[Outcome, None, None]:
    """Solve small tasks in the caller's thread."""
    for index, task in enumerate(batch.tasks):
        work = batch.begin(task)
        while (status := work.advance(space)) == Status.WORKING:
            _raise_if_set(cancelled)
        yield index, work.solution() if status == Status.FINISHED else None


def solve_on_threads(
    batch: Batch,
    spaces: Sequence[Workspace],
    scratches: Sequence[Any],
    cancelled: threading.Event | None,
) -> Generator[Outcome, None, None]:
    """Solve tasks on a thread for each workspace.

    Thread k then helps the others if there is a scratches[k]. Any further scratch gets a thread
    that only helps.
    """
    schedule = Schedule(batch, spaces, scratches)
    left = len(batch.tasks)
    threads = []
    try:
        for number in range(max(len(spaces), len(scratches))):
            thread = threading.Thread(target=schedule.serve, args=(number,), daemon=True)
            thread.start()
            threads.append(thread)
        while left:
            _raise_if_set(cancelled)
            try:
                outcome = schedule.finished.get(timeout=_CANCEL_SECONDS)
            except queue.Empty:
                continue
            if isinstance(outcome, BaseException):
                raise outcome
            left -= 1
            yield outcome
    finally:
        if left:
            schedule.cancel()
        for thread in threads:
            thread.join()


def _raise_if_set(cancelled: threading.Event | None) -> None:
    if cancelled and cancelled.is_set():
        raise CancelledError


@dataclass
class Attempt:
    """The threads' work on one task."""

    index: int
    work: Work
    workers: int = 1
    outgrown: bool = False

    @property
    def chains_left(self) -> int:
        return 0 if self.outgrown else self.work.chains_left


class Schedule:
    """Who is working on which task."""

    def __init__(self, batch: Batch, spaces: Sequence[Workspace], scratches: Sequence[Any]) -> None:
        self._batch = batch
        self._spaces = spaces
        self._scratches = scratches
        self._lock = threading.Lock()
        self._waiting: dict[Kernel, list[int]] = defaultdict(list)
        for index, task in enumerate(batch.tasks):
            self._waiting[task.kernel].append(index)
        self._busy: dict[Workspace, Attempt] = {}
        self._cancelled = False
        self.finished: queue.SimpleQueue[Outcome | BaseException] = queue.SimpleQueue()

    def serve(self, number: int) -> None:
        """Do the work of thread `number`, and hand any error to the caller."""
        try:
            if number < len(self._spaces):
                self._solve_tasks(self._spaces[number], from_top=number % 2 == 0)
            if number < len(self._scratches):
                self._help_others(self._scratches[number])
        except BaseException as error:
            self.finished.put(error)

    def cancel(self) -> None:
        """Stop all threads soon. The workspaces cannot be used again."""
        self._cancelled = True
        for space in self._spaces:
            space.cancel()

    def _solve_tasks(self, space: Workspace, from_top: bool) -> None:
        """Work until no task or chain is left to begin."""
        while attempt := self._take(space, from_top):
            while (status := attempt.work.advance(space)) == Status.WORKING:
                if self._cancelled:
                    return
            with self._lock:
                del self._busy[space]
                attempt.outgrown |= status == Status.OUTGROWN
                attempt.workers -= 1
                is_last = attempt.workers == 0
            if is_last:
                solution = None if attempt.outgrown else attempt.work.solution()
                self.finished.put((attempt.index, solution))

    def _help_others(self, scratch: Any) -> None:
        """Help the chain with the fewest helpers, until all are finished."""
        while not self._cancelled:
            with self._lock:
                if not self._busy and not self._waiting:
                    return
                helped = min(self._busy, key=lambda space: space.helpers, default=None)
                if helped is not None:
                    helped.helpers += 1
            if helped is None:  # An owner is about to begin, and needs the GIL for that.
                time.sleep(_WAIT_SECONDS)
                continue
            core().assist(helped, scratch)
            with self._lock:
                helped.helpers -= 1

    def _take(self, space: Workspace, from_top: bool) -> Attempt | None:
        """Give a workspace a new task, or else the begun one with most chains left per thread."""
        with self._lock:
            if self._waiting:
                attempt = self._begin_task(space.kernel, from_top)
            else:
                begun = [each for each in self._busy.values() if each.chains_left > 0]
                if not begun:
                    return None
                attempt = max(begun, key=lambda each: each.chains_left / each.workers)
                attempt.workers += 1
            self._busy[space] = attempt
            space.kernel = self._batch.tasks[attempt.index].kernel
            return attempt

    def _begin_task(self, kernel: Kernel | None, from_top: bool) -> Attempt:
        """Take a task of this kernel, whose rows the thread has. Failing that, take one of the
        largest or the smallest gamma with most left.

        Large gammas are bound by memory and small ones by arithmetic, so threads that start from
        opposite ends get less in each other's way.
        """
        left = self._waiting
        if kernel is None or kernel not in left:
            sign = 1 if from_top else -1
            kernel = max(left, key=lambda other: (len(left[other]), sign * other.gamma))
        index = left[kernel].pop(0)
        if not left[kernel]:
            del left[kernel]
        return Attempt(index, self._batch.begin(self._batch.tasks[index]))
