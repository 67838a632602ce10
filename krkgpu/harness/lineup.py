"""Which backends take part, and getting each one started."""

import contextlib
import logging
import time
from collections.abc import Iterator
from dataclasses import replace

from krkgpu.backends.registry import DEFAULT_ORDER, REFEREE, entry, require_installed
from krkgpu.errors import BackendError, BackendUnavailableError
from krkgpu.harness.settings import Execution
from krkgpu.harness.worker import TimedOutError, Worker

# A card that this code has never met may hang. The time covers import and compilation too.
SELF_TEST_SECONDS = 180.0
_CLOSE_SECONDS = 5.0

log = logging.getLogger("krkgpu")


class Contender:
    """A backend and its process, which is started again after a failure or a time-out."""

    def __init__(self, name: str, execution: Execution, scoring: str = "accuracy") -> None:
        self.name, self._execution, self._scoring = name, execution, scoring
        self.obstacle: BackendError | None = None  # Why it could not be started.
        self.environment: dict[str, str] = {}
        self.cold_seconds: dict[str, float] = {}
        self._worker: Worker | None = None
        self.referee: Contender | None = None
        if entry(name).refereed:
            self.referee = Contender(REFEREE, replace(execution, scheduler=None))

    @property
    def worker(self) -> Worker:
        return self._worker or self._start(deadline=None)

    def prepare(self, self_test: bool) -> None:
        """Start it, or note the obstacle. One that fails its self-test is not usable here."""
        deadline = time.monotonic() + SELF_TEST_SECONDS if self_test else None
        try:
            if not self._execution.scheduler:
                require_installed(self.name)
            worker = self._start(deadline)
            if self_test:
                worker.call("self_test", deadline=deadline)
        except BackendError as error:
            self.stop()
            self.obstacle = self._unusable(error) if self_test else error

    def close(self) -> None:
        """Stop in good order, which lets a cluster clear up."""
        if self._worker and self._execution.scheduler:
            with contextlib.suppress(BackendError):
                self._worker.call("close", deadline=time.monotonic() + _CLOSE_SECONDS)
        self.stop()

    def stop(self) -> None:
        if self._worker:
            self._worker.stop()
            self._worker = None
        if self.referee:
            self.referee.stop()

    def _start(self, deadline: float | None) -> Worker:
        began, execution = time.perf_counter(), self._execution
        self._worker = worker = Worker()
        worker.call("start", self.name, execution.resources, execution.scheduler, deadline=deadline)
        started = time.perf_counter()
        self.environment = worker.call("warm_up", self._scoring, deadline=deadline)
        self.cold_seconds = {"import": started - began, "compile": time.perf_counter() - started}
        return worker

    @staticmethod
    def _unusable(error: BackendError) -> BackendUnavailableError:
        if isinstance(error, BackendUnavailableError):
            return error
        cause = str(error)
        if isinstance(error, TimedOutError):
            cause = f"the self-test did not finish in {SELF_TEST_SECONDS:g} s"
        return BackendUnavailableError(f"{cause}; use another --backend, and please report this")


def examine(name: str, execution: Execution) -> Contender:
    """Put a backend through its self-test, and leave no process behind."""
    contender = Contender(name, execution)
    try:
        contender.prepare(self_test=True)
    finally:
        contender.stop()
    return contender


def fastest_usable() -> str:
    return next(
        name
        for name in DEFAULT_ORDER
        if not (entry(name).gpu and examine(name, Execution()).obstacle)
    )


@contextlib.contextmanager
def line_up(execution: Execution, scoring: str) -> Iterator[list[Contender]]:
    """Start the backends, one after another so that each start is timed alone; stop them after."""
    automatic = not execution.backends
    with contextlib.ExitStack() as stack:
        contenders = []
        for name in execution.backends or DEFAULT_ORDER:
            contender = Contender(name, execution, scoring)
            stack.callback(contender.stop)
            contender.prepare(self_test=automatic and entry(name).gpu)
            contenders.append(contender)
            if automatic and execution.command == "run" and not contender.obstacle:
                break
        if all(isinstance(each.obstacle, BackendUnavailableError) for each in contenders):
            reasons = {str(c.obstacle): c.name for c in reversed(contenders)}
            raise BackendError(
                "; ".join(
                    f"{name} cannot run here: {why}" for why, name in reversed(reasons.items())
                )
            )
        for contender in contenders:
            if contender.obstacle:
                level = logging.INFO if automatic else logging.WARNING
                log.log(level, "%s is passed over: %s", contender.name, contender.obstacle)
        if automatic and execution.command == "run":
            contenders = contenders[-1:]
            log.info("Using %s, the fastest backend that is usable here.", contenders[0].name)
        yield contenders
