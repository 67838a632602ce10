"""A backend's process, as its parent sees it.

One backend's crash, allocator or threads cannot touch another's, and a fit that does not return
can still be stopped.
"""

import contextlib
import logging
import pickle
import queue
import threading
import time
from collections.abc import Callable
from typing import Any

import psutil

from krkgpu.errors import BackendError
from krkgpu.harness.launch import take_process
from krkgpu.tally import CellResult

SAMPLE_SECONDS = 0.02

log = logging.getLogger("krkgpu")


class TimedOutError(BackendError):
    pass


class Worker:
    def __init__(self) -> None:
        self._process = take_process()
        self._messages: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()
        self._family = [psutil.Process(self._process.pid)]
        self._next_sample = 0.0
        self.peak_bytes = 0

    def call(
        self,
        method: str,
        *arguments: Any,
        deadline: float | None = None,
        on_cells: Callable[[list[CellResult]], None] = lambda cells: None,
    ) -> Any:
        """Call a method of the Station. `deadline` is a reading of time.monotonic()."""
        assert self._process.stdin
        self._find_family()
        with contextlib.suppress(OSError):  # If it has ended, `_listen` will say so.
            pickle.dump((method, arguments), self._process.stdin)
            self._process.stdin.flush()
        while deadline is None or time.monotonic() < deadline:
            self._sample_memory()
            try:
                kind, value = self._messages.get(timeout=SAMPLE_SECONDS)
            except queue.Empty:
                continue
            if kind == "reply":
                self._sample_memory(now=True)
                return value
            if kind == "cells":
                on_cells(value)
            elif kind == "log":
                log.log(value[0], "%s", value[1])
            else:
                raise value
        raise TimedOutError("it did not answer in time")

    def stop(self) -> None:
        self._find_family()
        for member in self._family:
            with contextlib.suppress(psutil.Error):
                member.kill()
        self._process.wait()
        assert self._process.stdin
        with contextlib.suppress(OSError):
            self._process.stdin.close()

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as replies, contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                self._messages.put(pickle.load(replies))
        status = self._process.wait()
        how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        self._messages.put(("error", BackendError(f"its process {how}")))

    def _find_family(self) -> None:
        # On Windows a virtual environment's python.exe starts the real one as its child.
        with contextlib.suppress(psutil.Error):
            self._family[1:] = self._family[0].children(recursive=True)

    def _sample_memory(self, now: bool = False) -> None:
        if now or time.monotonic() >= self._next_sample:
            self._next_sample = time.monotonic() + SAMPLE_SECONDS
            with contextlib.suppress(psutil.Error):
                resident = sum(member.memory_info().rss for member in self._family)
                self.peak_bytes = max(self.peak_bytes, resident)
