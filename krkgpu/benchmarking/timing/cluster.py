"""Any backend, run on the workers of a Dask cluster. Dask schedules and retries; we do neither."""

import logging
import pickle
import warnings
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from krkgpu.backends import registry
from krkgpu.backends.base import Backend, CallStyle, Fitter
from krkgpu.backends.cuda import count_gpus
from krkgpu.backends.libraries.plugin import Plugin
from krkgpu.backends.libraries.trial import TrialPlan
from krkgpu.backends.registry import BACKENDS, GPUS_USED, listing
from krkgpu.support.arrays import Floats, to_host
from krkgpu.support.errors import InputError, describe, log
from krkgpu.support.machine import processor_name
from krkgpu.support.resources import HOST_SHARE, Resources
from krkgpu.support.sparse import Rows
from krkgpu.support.text import counted
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.problem import Cell, Fits, Problem, Refit
from krkgpu.svm.votes import Decisions

LOCAL = "local"
_LOOPBACK = "127.0.0.1"
_CONNECT_SECONDS = 5
_WORKER_SECONDS = 60
_OWN_GPU = -1  # As a device, this means the GPU whose number is the local worker's.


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


@dataclass(frozen=True)
class _Recipe:
    """How a worker builds the backend. Every task builds its own, so any worker can take it."""

    name: str
    resources: Resources
    call_style: CallStyle


@dataclass(frozen=True)
class _Answer:
    """The result of a task, with what its backend has to tell of the fits."""

    result: Any
    handed_back: int
    adaptations: list[str]


class OnCluster(Backend):
    """A local cluster has a process for each job, or with a GPU backend for each GPU."""

    def __init__(self, resources: Resources, name: str, scheduler: str) -> None:
        self._name = name
        self.listing = listing(name)
        workers = resources.jobs
        if scheduler == LOCAL and self.listing.gpu:
            workers = 1 if resources.device else count_gpus()
            resources = replace(resources, device=resources.device or _OWN_GPU)
        super().__init__(resources)
        self.client = connect(scheduler, workers)
        self._lost: set[str] = set()  # The workers whose GPUs have failed.
        self._sent_problem: Problem | None = None
        self._sent_future: Any = None
        self._facts: dict[str, str] = {}
        self._styles: dict[TrialPlan, CallStyle] = {}
        self._handed_back = 0
        self._adaptations: list[str] = []

    def submit(self, task: Callable[..., Any], argument: Any, **options: Any) -> Any:
        """Have a worker call the task with the recipe of the backend and this argument."""
        if self._lost:  # They are not ours to stop: the cluster may be the user's.
            options.setdefault("workers", self._sound_workers())
        recipe = _Recipe(self._name, self.resources, self.call_style)
        # Not pure: Dask must never answer a timed task from an earlier one.
        return self.client.submit(partial(task, recipe), argument, pure=False, **options)

    def receive(self, answer: _Answer) -> Any:
        """Note what a worker's backend has told, and return the task's result."""
        self._handed_back += answer.handed_back
        self._adaptations += [each for each in answer.adaptations if each not in self._adaptations]
        return answer.result

    def prepare(self, problem: Problem, kernel: Kernel) -> None:
        """Have one worker try a plug-in. The style that it finds then goes with every task."""
        if self._name in BACKENDS:
            return
        plan = TrialPlan.of(problem, kernel)
        if plan not in self._styles:
            self._styles[plan] = self.receive(self.submit(_run_trial, plan).result())
        self.call_style = self._styles[plan]

    def adaptations(self) -> list[str]:
        return list(self._adaptations)

    def handed_back(self) -> int:
        return self._handed_back

    def prepare_workers(self, prepare: Callable[[Backend, Problem], None], on: Problem) -> None:
        """Have each worker call `prepare` and describe itself. One whose GPU fails is left out."""
        task = partial(_introduce, prepare=prepare)
        sent = self._send(on)
        futures = {w: self.submit(task, sent, workers=[w]) for w in self._sound_workers()}
        facts_by_worker = {}
        for worker, future in futures.items():
            try:
                facts_by_worker[worker] = future.result()
            except Exception as error:
                self._lost.add(worker)
                if not self.listing.gpu or not self._sound_workers():
                    raise
                log.warning("%s leaves out a GPU that has failed: %s", self._name, describe(error))
        self._facts = self._describe_cluster(facts_by_worker)

    def _describe_cluster(self, facts_by_worker: dict[str, dict[str, str]]) -> dict[str, str]:
        """Return the first worker's facts, and a count of the workers of each kind."""
        threads = self.client.nthreads()
        kinds: Counter[str] = Counter()
        for worker, facts in facts_by_worker.items():
            hardware = facts.pop("hardware")
            kinds[f"{hardware}, {counted(threads[worker], 'thread')}"] += 1
        facts = next(iter(facts_by_worker.values()))
        facts["cluster"] = "; ".join(
            f"{counted(count, 'worker')} with {kind}" for kind, count in sorted(kinds.items())
        )
        if self.listing.gpu:
            used = len(facts_by_worker)
            facts[GPUS_USED] = f"{used} of {used + len(self._lost)}"
        return facts

    def _sound_workers(self) -> list[str]:
        return [worker for worker in self.client.nthreads() if worker not in self._lost]

    def environment(self) -> dict[str, str]:
        return self._facts

    def open(self, problem: Problem) -> Fitter:
        return _ClusterFitter(self, self._send(problem))

    def _send(self, problem: Problem) -> Any:
        """Return a future of the problem, which is sent to the cluster only once."""
        if problem is not self._sent_problem:
            # As a task's result it outlives any worker, which scattered data does not.
            with warnings.catch_warnings(action="ignore"):  # Dask warns that the task is large.
                future = self.client.submit(pickle.loads, pickle.dumps(problem), pure=False)
            self._sent_problem = problem
            self._sent_future = future
        return self._sent_future

    def task_count(self, kernels: int) -> int:
        """Return how many tasks share these kernels.

        Our GPU solver wants many kernels at once, so it gets one task for each GPU. Any other
        backend shares the load best with one task for each kernel.
        """
        if self.listing.refereed:
            return min(kernels, max(1, len(self._sound_workers())))
        return kernels

    def close(self) -> None:
        self.client.close()


class _ClusterFitter:
    def __init__(self, cluster: OnCluster, problem_future: Any) -> None:
        self._cluster = cluster
        self._problem_future = problem_future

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
        futures = []
        for first in range(count):
            its_kernels = kernels[first::count]
            task = partial(
                _cross_validate,
                cells=[cell for cell in cells if cell.kernel in its_kernels],
                coefficients=coefficients,
                seed=seed,
                pair_scores=pair_scores,
            )
            futures.append(self._cluster.submit(task, self._problem_future))
        try:
            for future in as_completed(futures):
                yield from self._cluster.receive(future.result())
        finally:
            self._cluster.client.cancel(futures)

    def refit(self, cell: Cell) -> Refit:
        from distributed import wait

        client = self._cluster.client
        fitted = self._cluster.submit(partial(_refit, cell=cell), self._problem_future)
        wait(fitted)
        its_workers = client.who_has([fitted]).get(fitted.key) or None

        def on_its_worker(task: Callable[..., Any], *arguments: Any) -> Any:
            """The fitted model stays on its worker, so that the scores are the backend's own."""
            with warnings.catch_warnings(action="ignore"):  # Dask warns that the task is large.
                future = client.submit(
                    task,
                    fitted,
                    *arguments,
                    workers=its_workers,
                    allow_other_workers=True,
                    pure=False,
                )
                return future.result()

        svm, support, converged = self._cluster.receive(on_its_worker(_model))
        if svm and self._cluster.listing.refereed:  # Its scores are the same here, and cheaper.
            return Refit(svm, support, converged, svm.scores)
        score = partial(on_its_worker, _scores)
        return Refit(svm, support, converged, score, partial(on_its_worker, _decisions))


# What follows runs on a worker. Each task has one thread, and returns host arrays.


def _backend(recipe: _Recipe) -> Backend:
    """Create the backend with this thread's part of the worker's memory."""
    from distributed import get_worker

    worker = get_worker()
    resources = recipe.resources
    threads = worker.state.nthreads
    memory = resources.memory
    if memory is None and not listing(recipe.name).gpu:
        memory = resources.host_budget()
        if limit := worker.memory_manager.memory_limit:
            memory = min(memory, int(HOST_SHARE * limit))
    own = replace(
        resources,
        jobs=1,
        memory=memory // threads if memory else None,
        device=worker.name if resources.device == _OWN_GPU else resources.device,
        sharers=threads,
    )
    backend = registry.create(recipe.name, own)
    backend.call_style = recipe.call_style
    return backend


def _answer(backend: Backend, result: Any) -> _Answer:
    return _Answer(result, backend.handed_back(), backend.adaptations())


def _introduce(
    recipe: _Recipe, problem: Problem, prepare: Callable[[Backend, Problem], None]
) -> dict[str, str]:
    from threadpoolctl import threadpool_limits

    threadpool_limits(1)
    backend = _backend(recipe)
    prepare(backend, problem)
    backend.release()
    facts = backend.environment()
    return {**facts, "hardware": facts.get("gpu") or processor_name()}


def _run_trial(recipe: _Recipe, plan: TrialPlan) -> _Answer:
    plugin = _backend(recipe)
    assert isinstance(plugin, Plugin)
    plugin.run_trial(plan)
    return _answer(plugin, plugin.call_style)


def _cross_validate(recipe: _Recipe, problem: Problem, **arguments: Any) -> _Answer:
    backend = _backend(recipe)
    fits = backend.open(problem).cross_validate(**arguments)
    return _answer(backend, [part.on_host() for part in fits])


def _refit(recipe: _Recipe, problem: Problem, cell: Cell) -> _Answer:
    backend = _backend(recipe)
    return _answer(backend, backend.open(problem).refit(cell))


def _model(fitted: _Answer) -> _Answer:
    """Return the parts of a refit that can leave its worker."""
    refit: Refit = fitted.result
    return replace(fitted, result=(refit.svm, refit.support, refit.converged))


def _scores(fitted: _Answer, x: Rows) -> Floats:
    return to_host(fitted.result.score(x))


def _decisions(fitted: _Answer, x: Rows) -> Decisions:
    decisions = fitted.result.decisions(x)
    return Decisions(to_host(decisions.predictions), to_host(decisions.scores))
