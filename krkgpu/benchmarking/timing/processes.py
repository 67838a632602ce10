"""Which backends take part, and getting each one started in its process."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import psutil

from krkgpu.backends.registry import (
    DEFAULT_ORDER,
    REFEREE,
    SLOW_FLOAT64,
    listing,
    require_installed,
)
from krkgpu.backends.self_test import SELF_TEST_SECONDS
from krkgpu.benchmarking.settings import Execution, Settings
from krkgpu.benchmarking.splits.split import kernel_of
from krkgpu.benchmarking.timing import TIMED_BACKEND
from krkgpu.benchmarking.timing.timed_backend import TimedBackend
from krkgpu.support.errors import BackendError, BackendUnavailableError, log
from krkgpu.support.worker import TimedOutError, WatchedWorker
from krkgpu.svm.kernel import NOT_CONVEX

_CLOSE_SECONDS = 5.0


class BackendProcess:
    """The process of one backend. It is started again after a failure or a time-out."""

    def __init__(self, name: str, execution: Execution, scoring: str = Settings.scoring) -> None:
        self.name = name
        self._execution = execution
        self._scoring = scoring
        self.obstacle: BackendError | None = None  # Why it could not be started.
        self.environment: dict[str, str] = {}
        self.cold_seconds: dict[str, float] = {}
        self._worker: WatchedWorker[TimedBackend] | None = None

    @property
    def worker(self) -> WatchedWorker[TimedBackend]:
        return self._worker or self._start(self_test=False)

    def family(self) -> list[psutil.Process]:
        """Return the processes that are now running for this backend."""
        return self._worker.family() if self._worker else []

    def prepare(self, self_test: bool) -> None:
        """Start it, or note the obstacle. One that fails its self-test is not usable here."""
        try:
            if not self._execution.scheduler:
                require_installed(self.name)
            self._start(self_test)
        except BackendError as error:
            self.stop()
            self.obstacle = _unusable(error) if self_test else error

    def close(self) -> None:
        """Stop in good order, which lets a cluster clear up."""
        if self._worker and self._execution.scheduler:
            with suppress(BackendError), self._worker.limited(_CLOSE_SECONDS):
                self._worker.call(TimedBackend.close)
        self.stop()

    def stop(self) -> None:
        if self._worker:
            self._worker.stop()
            self._worker = None

    def _start(self, self_test: bool) -> WatchedWorker[TimedBackend]:
        began = time.perf_counter()
        self._worker = worker = WatchedWorker[TimedBackend](TIMED_BACKEND)
        with worker.limited(SELF_TEST_SECONDS if self_test else None):
            worker.call(TimedBackend.start, self.name, self._execution)
            started = time.perf_counter()
            self.environment = worker.call(TimedBackend.warm_up, self._scoring)
            self.cold_seconds = {
                "import": started - began,
                "compile": time.perf_counter() - started,
            }
            if self_test:
                worker.call(TimedBackend.self_test)
        return worker


def _unusable(error: BackendError) -> BackendUnavailableError:
    if isinstance(error, BackendUnavailableError):
        return error
    cause = str(error)
    if isinstance(error, TimedOutError):
        cause = f"the self-test did not finish in {SELF_TEST_SECONDS:g} s"
    return BackendUnavailableError(f"{cause}; use another --backend, and please report this")


def examine(name: str, execution: Execution) -> BackendProcess:
    """Put a backend through its self-test, and leave no process behind."""
    process = BackendProcess(name, execution)
    try:
        process.prepare(self_test=True)
    finally:
        process.stop()
    return process


def _mention_slow_float64(process: BackendProcess) -> None:
    if rate := process.environment.get(SLOW_FLOAT64):
        log.warning(
            f"this GPU runs float64 at {rate}, so --backend {REFEREE} may be faster than "
            f"{process.name}; `krkgpu doctor` times both"
        )


def _require_any_usable(processes: list[BackendProcess]) -> None:
    """Raise an error that gives each reason once, if no backend can run here."""
    if all(isinstance(process.obstacle, BackendUnavailableError) for process in processes):
        first_with_reason: dict[str, str] = {}
        for process in processes:
            first_with_reason.setdefault(str(process.obstacle), process.name)
        reasons = (f"{name} cannot run here: {why}" for why, name in first_with_reason.items())
        raise BackendError("; ".join(reasons))


@contextmanager
def started_backends(execution: Execution, settings: Settings) -> Iterator[list[BackendProcess]]:
    """Start the backends, one after another so that each start is timed alone; stop them after."""
    automatic = not execution.backends
    only_fastest = automatic and execution.command == "run"
    with ExitStack() as stack:
        processes = []
        for name in execution.backends or DEFAULT_ORDER:
            process = BackendProcess(name, execution, settings.scoring)
            processes.append(process)
            stack.callback(process.stop)
            if listing(name).ours and not kernel_of(settings).is_positive_semidefinite:
                process.obstacle = BackendUnavailableError(NOT_CONVEX)
            else:
                process.prepare(self_test=automatic and listing(name).gpu)
            if only_fastest and not process.obstacle:
                break
        _require_any_usable(processes)
        for process in processes:
            if process.obstacle and (only_fastest or not automatic):  # Else the report says it.
                level = logging.INFO if automatic else logging.WARNING
                log.log(level, "%s is passed over: %s", process.name, process.obstacle)
        if only_fastest:
            log.info("Using %s, the first backend that is usable here.", processes[-1].name)
            _mention_slow_float64(processes[-1])
        yield processes[-1:] if only_fastest else processes
