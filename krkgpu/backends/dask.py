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
from krkgpu.backends.registry import listing
from krkgpu.support.arrays import Floats, to_host
from krkgpu.support.errors import InputError, describe
from krkgpu.support.machine import processor_name
from krkgpu.support.text import counted
from krkgpu.svm.problem import Cell, Fits, Problem, Refit

LOCAL = "local"
_LOOPBACK = "127.0.0.1"
_CONNECT_SECONDS, _WORKER_SECONDS = 5, 60


def connect(scheduler: str, jobs: int) -> Any:
    """Return a client with at least one worker. A local cluster has a process for each job."""
    try:
        import distributed
    except ImportError as error:
        raise InputError(
            '--scheduler needs Dask; pip install ".[dask]" in the krkgpu checkout'
        ) from error
    try:
        if scheduler == LOCAL:
            return distributed.Client(
                n_workers=jobs,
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
    def __init__(self, resources: Resources, name: str, scheduler: str) -> None:
        super().__init__(resources)
        self._name, self.client = name, connect(scheduler, resources.jobs)
        self.is_ours = listing(name).ours
        self._sent: tuple[Problem, Any] | None = None
        self._facts: dict[str, str] = {}

    def submit(self, task: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        # Not pure: Dask must never answer a timed task from an earlier one.
        bound = partial(task, self._name, self.resources)
        return self.client.submit(bound, *arguments, pure=False, **options)

    def meet_workers(self, sample: Problem, cell: Cell) -> None:
        threads = self.client.nthreads()
        greet = partial(_introduce, sample=sample, cell=cell)
        answers = self.client.gather([self.submit(greet, workers=[worker]) for worker in threads])
        kinds = Counter(
            f"{answer.pop('hardware')}, {counted(count, 'thread')}"
            for answer, count in zip(answers, threads.values(), strict=True)
        )
        workers = "; ".join(
            f"{counted(n, 'worker')} with {kind}" for kind, n in sorted(kinds.items())
        )
        self._facts = {**answers[0], "cluster": workers}

    def environment(self) -> dict[str, str]:
        return self._facts

    def open(self, problem: Problem) -> Fitter:
        if self._sent is None or self._sent[0] is not problem:
            # As a task's result it outlives any worker, which scattered data does not.
            with warnings.catch_warnings(action="ignore"):  # That the task is large.
                future = self.client.submit(pickle.loads, pickle.dumps(problem), pure=False)
            self._sent = problem, future
        return _ClusterFitter(self, *self._sent)

    def task_count(self, kernels: int) -> int:
        """A card wants many kernels in flight; processors share the load best one by one."""
        whole_card = registry.listing(self._name).refereed
        return min(kernels, max(1, len(self.client.nthreads()))) if whole_card else kernels

    def close(self) -> None:
        self.client.close()


class _ClusterFitter:
    def __init__(self, cluster: OnCluster, problem: Problem, sent: Any) -> None:
        self._cluster, self._problem, self._sent = cluster, problem, sent

    def cross_validate(
        self, cells: Sequence[Cell], coefficients: bool = False, seed: Cell | None = None
    ) -> Generator[Fits, None, None]:
        from distributed import as_completed

        kernels = sorted({cell.kernel for cell in cells}, reverse=True)
        count = self._cluster.task_count(len(kernels))
        groups = [
            [cell for cell in cells if cell.kernel in kernels[k::count]] for k in range(count)
        ]
        futures = [
            self._cluster.submit(
                partial(_cross_validate, cells=group, coefficients=coefficients, seed=seed),
                self._sent,
            )
            for group in groups
        ]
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
        is_ours = svm and self._cluster.is_ours  # Then they are the same, and cheaper here.
        return Refit(svm, support, converged, svm.scores if is_ours else partial(there, _scores))


# What follows runs on a worker. Each task has one thread, and returns host arrays.


def _backend(name: str, resources: Resources) -> Backend:
    """Create the backend with this thread's part of the worker's memory."""
    from distributed import get_worker

    worker, memory = get_worker(), resources.memory
    if memory is None and not registry.listing(name).gpu:
        memory = resources.host_budget()
        memory = min(memory, int(HOST_SHARE * (worker.memory_manager.memory_limit or 0)) or memory)
    share = memory and memory // worker.state.nthreads
    return registry.create(name, replace(resources, jobs=1, memory=share))


def _introduce(name: str, resources: Resources, sample: Problem, cell: Cell) -> dict[str, str]:
    """Warm the worker up on a small problem, and say what it is."""
    from threadpoolctl import threadpool_limits

    threadpool_limits(1)
    backend = _backend(name, resources)
    list(backend.open(sample).cross_validate([cell]))
    facts = backend.environment()
    hardware = facts.pop("gpu", None) or processor_name()
    return {**facts, "hardware": hardware}


def _cross_validate(
    name: str, resources: Resources, problem: Problem, **arguments: Any
) -> list[Fits]:
    fits = _backend(name, resources).open(problem).cross_validate(**arguments)
    return [part.on_host() for part in fits]


def _refit(name: str, resources: Resources, problem: Problem, cell: Cell) -> Refit:
    return _backend(name, resources).open(problem).refit(cell)


def _scores(refit: Refit, x: Floats) -> Floats:
    return to_host(refit.score(x))
