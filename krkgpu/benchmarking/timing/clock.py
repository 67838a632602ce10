"""The clock around a backend's work, and the watch on its GPU's memory."""

import contextlib
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from krkgpu.backends.base import Backend

T = TypeVar("T")
_SAMPLE_SECONDS = 0.02


def timed(backend: Backend, work: Callable[[], T]) -> tuple[T, float]:
    """Return the result and the wall time. Launches return at once, so both readings wait."""
    backend.synchronize()
    start = time.perf_counter()
    result = work()
    backend.synchronize()
    return result, time.perf_counter() - start


class DeviceWatch:
    """The peak of a GPU's memory over one backend's turn, beyond what was taken when that began.

    So other backends' contexts do not count. cuML frees its cache before a fit returns, so a thread
    samples.
    """

    def __init__(self, backend: Backend) -> None:
        backend.release()
        self._backend = backend
        self._stopped = threading.Event()
        self._free_at_start = backend.free_device_bytes()
        self._peak = 0
        if self._free_at_start is not None:
            threading.Thread(target=self._watch, daemon=True).start()

    def sample(self) -> None:
        if self._free_at_start is not None:
            taken = self._free_at_start - (self._backend.free_device_bytes() or 0)
            self._peak = max(self._peak, taken)

    def stop(self) -> int | None:
        """Return the peak in bytes, or None if the backend has no GPU."""
        self._stopped.set()
        self.sample()
        self._backend.release()
        return None if self._free_at_start is None else self._peak

    def _watch(self) -> None:
        with contextlib.suppress(RuntimeError):  # The main thread reports a fault of the GPU.
            while not self._stopped.wait(_SAMPLE_SECONDS):
                self.sample()
