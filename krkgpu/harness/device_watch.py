"""The peak of a card's memory. cuML frees its cache before a fit returns, so a thread samples."""

import contextlib
import threading
import time

from krkgpu.backends.protocol import Backend

_SAMPLE_SECONDS = 0.02


class DeviceWatch:
    """Counts what has been taken since it was created, by whichever process."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self._lock = backend, threading.Lock()
        self._free_at_start = self._least_free = backend.free_device_bytes()
        if self._free_at_start is not None:
            threading.Thread(target=self._watch, daemon=True).start()

    def reset(self) -> None:
        with self._lock:
            self._least_free = self._free_at_start

    def peak(self) -> int | None:
        with self._lock:
            free = self._backend.free_device_bytes()
            if free is None or self._least_free is None or self._free_at_start is None:
                return None
            self._least_free = min(self._least_free, free)
            return self._free_at_start - self._least_free

    def _watch(self) -> None:
        """Run for as long as the backend's process does."""
        with contextlib.suppress(RuntimeError):  # The main thread reports a fault of the card.
            while True:
                time.sleep(_SAMPLE_SECONDS)
                self.peak()
