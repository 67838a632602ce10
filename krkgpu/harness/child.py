"""The main program of a backend's process: it serves a Station until its parent goes away."""

import ctypes
import logging
import os
import pickle
import queue
import signal
import sys
import threading
from typing import Any, BinaryIO, NoReturn

from krkgpu.errors import BackendError, BackendUnavailableError, InputError, describe
from krkgpu.garbage import collect_garbage_rarely

_PR_SET_PDEATHSIG = 1


def take_channels() -> tuple[BinaryIO, BinaryIO]:
    """Keep the pipes to the parent for ourselves; what a library prints goes to standard error."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return requests, replies


def listen(requests: BinaryIO, inbox: "queue.SimpleQueue[Any]") -> NoReturn:
    """Pass requests on. The pipe closes however the parent ends, and this process ends with it."""
    try:
        while True:
            inbox.put(pickle.load(requests))
    finally:
        os._exit(0)


class ToParent(logging.Handler):
    """The way back, for replies, progress and log messages."""

    def __init__(self, replies: BinaryIO) -> None:
        super().__init__()
        self._replies, self._sending = replies, threading.Lock()

    def send(self, kind: str, value: Any) -> None:
        with self._sending:
            try:
                pickle.dump((kind, value), self._replies)
                self._replies.flush()
            except OSError:
                os._exit(0)

    def emit(self, record: logging.LogRecord) -> None:
        self.send("log", (record.levelno, record.getMessage()))


def main() -> NoReturn:
    if sys.platform == "linux":  # Also ends a library that holds the GIL, where `listen` cannot.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    collect_garbage_rarely()
    requests, replies = take_channels()
    parent = ToParent(replies)
    log = logging.getLogger("krkgpu")
    log.addHandler(parent)
    log.setLevel(logging.INFO)

    from krkgpu.harness.station import Station

    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=listen, args=(requests, inbox), daemon=True).start()
    sys.path.append(os.getcwd())  # For plug-ins; last, so that it hides no library.
    station = Station(lambda cells: parent.send("cells", cells))
    while True:
        method, arguments = inbox.get()
        try:
            parent.send("reply", getattr(station, method)(*arguments))
        except BackendUnavailableError as error:
            parent.send("error", BackendUnavailableError(describe(error)))
        except Exception as error:
            # A cluster that cannot be reached is no fault of this backend, and would stop all.
            is_input = isinstance(error, InputError) and method == "start"
            parent.send("error", (InputError if is_input else BackendError)(station.explain(error)))


if __name__ == "__main__":
    main()
