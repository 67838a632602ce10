"""What a solver or a backend may use."""

import threading
from dataclasses import dataclass

from krkgpu.support.machine import free_address_space, free_memory

HOST_SHARE = 0.5  # Of the free memory, when no budget is given.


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

    def host_budget(self) -> int:
        """Return the bytes of host memory to use. Even a budget that is given keeps within the
        address space that `ulimit -v` leaves."""
        budget = self.memory or HOST_SHARE * free_memory()
        return int(min(budget, HOST_SHARE * free_address_space()))
