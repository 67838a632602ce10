"""A process of our own, at both ends: it holds one object, whose methods the parent calls.

One backend's crash, allocator or threads cannot touch another's, and a fit that does not return
can still be stopped. The process ends with its parent, however the parent ends. Nothing heavy is
imported here, so that one can be launched before all else.
"""

import ctypes
import logging
import math
import os
import pickle
import pkgutil
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, Concatenate, Generic, NamedTuple, NoReturn, ParamSpec, TypeVar

import psutil

from krkgpu.support.errors import BackendError, log
from krkgpu.support.machine import collect_garbage_rarely

# A backend spends its jobs on fits, so each library beneath it gets one thread.
_ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "BLIS_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
}
# With CUB, CuPy would compile a reduction for each size of array, and some sizes depend on the fit.
_NO_CUB = {"CUPY_ACCELERATORS": ""}
_SAMPLE_SECONDS = 0.02
_PR_SET_PDEATHSIG = 1
_STANDARD_ERROR = 2

Held = TypeVar("Held")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")


class _Launched(NamedTuple):
    process: "subprocess.Popen[bytes]"
    replies: BinaryIO


_launched_early: dict[str, _Launched] = {}


class TimedOutError(BackendError):
    """A call has taken longer than `Worker.limited` allows."""


class Worker(Generic[Held]):
    """The parent's end. `name` is the class of the object, which is built with no arguments.

    That class has a method `error_for_parent`, which turns any error into the one to raise here.
    """

    def __init__(self, name: str) -> None:
        launched = _launched_early.pop(name) if name in _launched_early else _launch(name)
        self._process, self._replies = launched
        self._messages: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()
        self._family = [psutil.Process(self._process.pid)]
        self._deadline = math.inf
        self._on_progress: Callable[[Any], None] | None = None

    @contextmanager
    def limited(
        self, seconds: float | None, on_progress: Callable[[Any], None] | None = None
    ) -> Iterator[None]:
        """Give the calls within it this much time in all, and pass on what they report."""
        self._deadline = math.inf if seconds is None else time.monotonic() + seconds
        self._on_progress = on_progress
        try:
            yield
        finally:
            self._deadline = math.inf
            self._on_progress = None

    def call(
        self,
        method: Callable[Concatenate[Held, Arguments], Result],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Result:
        """Call a method of the held object, and return its result or raise its error."""
        assert self._process.stdin
        with suppress(OSError):  # If it has ended, `_listen` will say so.
            pickle.dump((method, arguments, keywords), self._process.stdin, 5)  # Copies no array.
            self._process.stdin.flush()
        while time.monotonic() < self._deadline:
            self._while_waiting()
            try:
                kind, value = self._messages.get(timeout=_SAMPLE_SECONDS)
            except queue.Empty:
                continue
            if kind == "reply":
                return value
            if kind == "ended":
                self._messages.put((kind, value))  # Every later call fails too.
                raise value
            if kind == "error":
                raise value
            if kind == "log":
                level, message = value
                log.log(level, "%s", message)
            if kind == "progress" and self._on_progress:
                self._on_progress(value)
        raise TimedOutError("it did not answer in time")

    def family(self) -> list[psutil.Process]:
        """Return the worker's process and all that it has started, such as a local cluster."""
        self._find_family()
        return list(self._family)

    def stop(self) -> None:
        self._find_family()
        for member in self._family:
            with suppress(psutil.Error):
                member.kill()
        self._process.wait()
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.close()

    def _listen(self) -> None:
        with self._replies as replies, suppress(EOFError, pickle.UnpicklingError):
            while True:
                self._messages.put(pickle.load(replies))
        status = self._process.wait()
        how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        self._messages.put(("ended", BackendError(f"its process {how}")))

    def _find_family(self) -> None:
        # On Windows a virtual environment's python.exe starts the real one as its child.
        with suppress(psutil.Error):
            self._family[1:] = self._family[0].children(recursive=True)

    def _while_waiting(self) -> None:
        """A subclass may use the time in which a call is under way."""


class WatchedWorker(Worker[Held]):
    """A worker whose memory, with that of all its children, is sampled during each call."""

    peak_bytes = 0
    _next_sample = 0.0

    def call(
        self,
        method: Callable[Concatenate[Held, Arguments], Result],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Result:
        self._find_family()
        result = super().call(method, *arguments, **keywords)
        self._sample_memory()
        return result

    def _while_waiting(self) -> None:
        if time.monotonic() >= self._next_sample:
            self._sample_memory()

    def _sample_memory(self) -> None:
        self._next_sample = time.monotonic() + _SAMPLE_SECONDS
        with suppress(psutil.Error):
            resident = sum(member.memory_info().rss for member in self._family)
            self.peak_bytes = max(self.peak_bytes, resident)


def _launch(name: str) -> _Launched:
    """Start a new interpreter, which unlike multiprocessing does not import the caller's script.

    Replies have a pipe of their own, since anything may print to standard output, even before our
    code runs. That goes to standard error.
    """
    reading, writing = os.pipe()
    try:
        handle, options = _passed_on(writing)
        import_path = os.pathsep.join(map(os.path.abspath, sys.path))
        process = subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-c",
                f"from {__name__} import serve; serve({name!r}, {handle})",
            ],
            stdin=subprocess.PIPE,
            stdout=_STANDARD_ERROR,
            env={**os.environ, **_ONE_THREAD, **_NO_CUB, "PYTHONPATH": import_path},
            **options,
        )
    finally:
        os.close(writing)
    return _Launched(process, os.fdopen(reading, "rb"))


def _passed_on(descriptor: int) -> tuple[int, dict[str, Any]]:
    """Return the number by which a child knows an open file, and the options for starting it.

    In a group of its own, Ctrl-C reaches the parent alone, which then stops it.
    """
    if sys.platform == "win32":
        import msvcrt

        handle = msvcrt.get_osfhandle(descriptor)
        os.set_handle_inheritable(handle, True)
        inherited = subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]})
        flags = subprocess.CREATE_NEW_PROCESS_GROUP
        return handle, {"startupinfo": inherited, "creationflags": flags}
    return descriptor, {"pass_fds": [descriptor], "start_new_session": True}


def _received(handle: int) -> BinaryIO:
    """Open what `_passed_on` has given. Our own children must not keep it open."""
    descriptor = handle
    if sys.platform == "win32":
        import msvcrt

        descriptor = msvcrt.open_osfhandle(handle, 0)
    os.set_inheritable(descriptor, False)
    return os.fdopen(descriptor, "wb")


@contextmanager
def launched_early(*names: str) -> Iterator[None]:
    """Have the first Worker of each name load its libraries while the parent reads the data."""
    _launched_early.update({name: _launch(name) for name in names})
    try:
        yield
    finally:
        while _launched_early:
            _, (process, replies) = _launched_early.popitem()
            with process, replies:
                process.kill()


class _ToParent(logging.Handler):
    """Sends replies, progress and log messages to the parent."""

    def __init__(self, replies: BinaryIO) -> None:
        super().__init__()
        self._replies = replies
        self._sending = threading.Lock()

    def send(self, kind: str, value: Any) -> None:
        with self._sending:
            try:
                pickle.dump((kind, value), self._replies)
                self._replies.flush()
            except OSError:
                os._exit(0)

    def emit(self, record: logging.LogRecord) -> None:
        self.send("log", (record.levelno, self.format(record)))


def report_progress(value: Any) -> None:
    """From within a call, tell the parent how it is going."""
    for handler in log.handlers:
        if isinstance(handler, _ToParent):
            handler.send("progress", value)


def serve(name: str, replies: int) -> NoReturn:
    """Be the child's end: build an object of this class, and answer calls for the parent."""
    if sys.platform == "linux":  # Also ends a library that holds the GIL, where `listen` cannot.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    collect_garbage_rarely()
    # Keep the requests for ourselves, so that a library which reads standard input gets nothing.
    requests = os.fdopen(os.dup(0), "rb")
    parent = _ToParent(_received(replies))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    log.addHandler(parent)
    log.setLevel(logging.DEBUG)
    held = pkgutil.resolve_name(name)()
    inbox = queue.SimpleQueue[Any]()

    def listen() -> NoReturn:
        try:
            while True:
                inbox.put(pickle.load(requests))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    sys.path.append(os.getcwd())  # For plug-ins; last, so that it hides no library.
    while True:
        method, arguments, keywords = inbox.get()
        try:
            parent.send("reply", method(held, *arguments, **keywords))
        except Exception as error:
            log.debug("%s failed in its own process:", method.__qualname__, exc_info=True)
            parent.send("error", held.error_for_parent(error))
