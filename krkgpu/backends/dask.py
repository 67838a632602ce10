"""Any backend, run on the workers of a Dask cluster. Dask schedules and retries; we do neither."""

import logging
import operator
import pickle
import warnings
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from krkgpu.backends import registry
from krkgpu.backends.base import HOST_SHARE, Backend, Fitter, Resources
from krkgpu.backends.cuda import count_cards
from krkgpu.backends.registry import CARDS_USED, listing
from krkgpu.support.arrays import Floats, to_host
from krkgpu.support.errors import InputError, describe, log
from krkgpu.support.machine import processor_name
from krkgpu.support.sparse import Rows
from krkgpu.support.text import counted
from krkgpu.svm.problem import Cell, Fits, Problem, Refit
from krkgpu.svm.votes import Calls

LOCAL = "local"
_LOOPBACK = "127.0.0.1"
_CONNECT_SECONDS, _WORKER_SECONDS = 5, 60
_OWN_CARD = -1  # As a device: that of the local worker's own number.


def connect(scheduler: str, local_workers: int) -> Any:
    """Return a client with at least one worker."""
    try:
        import distributed
    except ImportError as error:
        raise InputError(
            '--scheduler needs Dask; pip install ".[dask]" in the krkgpu checkout'
        ) from error
    try:
        if scheduler == LOCAL:
            return distributed.Client(
                n_workers=local_workers,
                threads_per_worker=1,
                host=_LOOPBACK,
                dashboard_address=f"{_LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.ERROR,
            )
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS)
        client.wait_for_workers(1, timeout=_WORKER_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask cluster with a worker answers at {scheduler} ({describe(error)}); check the "
            "address, or use --scheduler local"
        ) from error
    return client


class OnCluster(Backend):
    """A local cluster has a process for each job, or with a GPU backend for each card."""

    def __init__(self, resources: Resources, name: str, scheduler: str) -> None:
        self._name, self.listing, workers = name, listing(name), resources.jobs
        if scheduler == LOCAL and self.listing.gpu:
            workers = 1 if resources.device else count_cards()
            resources = replace(resources, device=resources.device or _OWN_CARD)
        super().__init__(resources)
        self.client = connect(scheduler, workers)
        self._lost: set[str] = set()
        self._sent: tuple[Problem, Any] | None = None
        self._facts: dict[str, str] = {}

    def submit(self, task: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        if self._lost:  # They are not ours to stop: the cluster may be the user's.
            options.setdefault("workers", self._sound_workers())
        # Not pure: Dask must never answer a timed task from an earlier one.
        bound = partial(task, self._name, self.resources)
        return self.client.submit(bound, *arguments, pure=False, **options)

    def prepare_workers(self, prepare: Callable[[Backend, Problem], None], on: Problem) -> None:
        """Have each worker do this, and learn what it is. One whose card fails is left out."""
        task, sent = partial(_introduce, prepare=prepare), self._send(on)
        futures = {w: self.submit(task, sent, workers=[w]) for w in self._sound_workers()}
        answers = {}
        for worker, future in futures.items():
            try:
                answers[worker] = future.result()
            except Exception as error:
                self._lost.add(worker)
                if not self.listing.gpu or not self._sound_workers():
                    raise
                log.warning("%s leaves out a card that has failed: %s", self._name, describe(error))
        threads = self.client.nthreads()
        kinds = Counter(
            f"{answer.pop('hardware')}, {counted(threads[worker], 'thread')}"
            for worker, answer in answers.items()
        )
        each = (f"{counted(n, 'worker')} with {kind}" for kind, n in sorted(kinds.items()))
        self._facts = {**next(iter(answers.values())), "cluster": "; ".join(each)}
        if self.listing.gpu:
            self._facts[CARDS_USED] = f"{len(answers)} of {len(answers) + len(self._lost)}"

    def _sound_workers(self) -> list[str]:
        return [worker for worker in self.client.nthreads() if worker not in self._lost]

    def environment(self) -> dict[str, str]:
        return self._facts

    def open(self, problem: Problem) -> Fitter:
        return _ClusterFitter(self, self._send(problem))

    def _send(self, problem: Problem) -> Any:
        if self._sent is None or self._sent[0] is not problem:
            # As a task's result it outlives any worker, which scattered data does not.
            with warnings.catch_warnings(action="ignore"):  # That the task is large.
                future = self.client.submit(pickle.loads, pickle.dumps(problem), pure=False)
            self._sent = problem, future
        return self._sent[1]

    def task_count(self, kernels: int) -> int:
        """A card wants many kernels in flight; processors share the load best one by one."""
        whole_card = self.listing.refereed
        return min(kernels, max(1, len(self._sound_workers()))) if whole_card else kernels

    def close(self) -> None:
        self.client.close()


class _ClusterFitter:
    def __init__(self, cluster: OnCluster, sent: Any) -> None:
        self._cluster, self._sent = cluster, sent

    def cross_validate(
        self,
        cells: Sequence[Cell],
        coefficients: bool = False,
        seed: Cell | None = None,
        pair_scores: bool = True,
    ) -> Generator[Fits, None, None]:
        from distributed import as_completed

        kernels = sorted({cell.kernel for cell in cells}, reverse=True)
        count = self._cluster.task_count(len(kernels))
        groups = [
            [cell for cell in cells if cell.kernel in kernels[k::count]] for k in range(count)
        ]
        task = partial(
            _cross_validate, coefficients=coefficients, seed=seed, pair_scores=pair_scores
        )
        futures = [self._cluster.submit(partial(task, cells=g), self._sent) for g in groups]
        try:
            for future in as_completed(futures):
                yield from future.result()
        finally:
            self._cluster.client.cancel(futures)

    def refit(self, cell: Cell) -> Refit:
        from distributed import wait

        client = self._cluster.client
        fitted = self._cluster.submit(partial(_refit, cell=cell), self._sent)
        wait(fitted)
        home = client.who_has([fitted]).get(fitted.key) or None

        def there(task: Callable[..., Any], *arguments: Any) -> Any:
            """The fitted model stays on its worker, so that the scores are the backend's own."""
            options = {"workers": home, "allow_other_workers": True, "pure": False}
            with warnings.catch_warnings(action="ignore"):  # That the task is large.
                return client.submit(task, fitted, *arguments, **options).result()

        svm, support, converged = there(operator.attrgetter("svm", "support", "converged"))
        if svm and self._cluster.listing.refereed:  # Then they are the same, and cheaper here.
            return Refit(svm, support, converged, svm.scores)
        return Refit(svm, support, converged, partial(there, _scores), partial(there, _calls))


# What follows runs on a worker. Each task has one thread, and returns host arrays.


def _backend(name: str, resources: Resources) -> Backend:
    """Create the backend with this thread's part of the worker's memory."""
    from distributed import get_worker

    worker, memory = get_worker(), resources.memory
    if memory is None and not listing(name).gpu:
        memory = resources.host_budget()
        memory = min(memory, int(HOST_SHARE * (worker.memory_manager.memory_limit or 0)) or memory)
    threads = worker.state.nthreads
    device = worker.name if resources.device == _OWN_CARD else resources.device
    own = Resources(1, memory and memory // threads, device, resources.face_memory, threads)
    return registry.create(name, own)


def _introduce(
    name: str, resources: Resources, problem: Problem, prepare: Callable[[Backend, Problem], None]
) -> dict[str, str]:
    from threadpoolctl import threadpool_limits

    threadpool_limits(1)
    prepare(backend := _backend(name, resources), problem)
    backend.release()
    facts = backend.environment()
    return {**facts, "hardware": facts.get("gpu") or processor_name()}


def _cross_validate(
    name: str, resources: Resources, problem: Problem, **arguments: Any
) -> list[Fits]:
    fits = _backend(name, resources).open(problem).cross_validate(**arguments)
    return [part.on_host() for part in fits]


def _refit(name: str, resources: Resources, problem: Problem, cell: Cell) -> Refit:
    return _backend(name, resources).open(problem).refit(cell)


def _scores(refit: Refit, x: Rows) -> Floats:
    return to_host(refit.score(x))


def _calls(refit: Refit, x: Rows) -> Calls:
    return Calls(*map(to_host, refit.calls(x)))
