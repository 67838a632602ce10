"""What a solver or a backend may use, and how it tells of its progress."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from krkgpu.support.machine import free_address_space, free_memory

HOST_SHARE = 0.5  # Of the free memory, when no budget is given.


class FitProgress(NamedTuple):
    """How far a large fit has come. It first takes in its rows, and then reaches its tolerance."""

    rows_begun: int
    rows: int
    violation: float  # Among the rows that it is working on.
    tol: float
    pair: int = 1  # Of classes, from 1.
    pairs: int = 1

    def __str__(self) -> str:
        text = f"violation {max(self.violation, 0.0):.2g}, to fall below {self.tol:g}"
        if self.rows_begun < self.rows:
            text = f"{self.rows_begun:,} of {self.rows:,} rows taken in"
        return f"pair {self.pair} of {self.pairs}, {text}" if self.pairs > 1 else text


def at_most_every(
    seconds: float, report: Callable[[FitProgress], None], first_at_once: bool
) -> Callable[[FitProgress], None]:
    """Return a function that passes on one report every so many seconds."""
    due = -math.inf if first_at_once else time.monotonic() + seconds

    def report_if_due(progress: FitProgress) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + seconds
            report(progress)

    return report_if_due


@dataclass(frozen=True)
class Resources:
    """The cores, memory and device that a backend may use."""

    jobs: int
    memory: int | None = None  # Bytes; by default a share of what is free.
    device: int = 0
    face_memory: int | None = None  # The budget that limits a face, where that is not `memory`.
    sharers: int = 1  # How many backends divide the budget of one device.
    cancelled: threading.Event | None = None  # Lets another thread stop `batch-cpu`.
    memory_name: str = "the memory budget"  # What a message calls `memory`.
    cache: int | None = None  # The most bytes of stored kernel rows, if the user has set that.
    report: Callable[[FitProgress], None] | None = None  # A large fit calls it, from any thread.

    def host_budget(self) -> int:
        """Return the bytes of host memory to use.

        Even a budget that is given keeps within the address space that `ulimit -v` leaves.
        """
        budget = self.memory or HOST_SHARE * free_memory()
        return int(min(budget, HOST_SHARE * free_address_space()))
