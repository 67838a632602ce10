"""The cluster behind the backend protocol, so that the harness treats it like any other."""

import pickle
import warnings
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import Any

from krkgpu.backends import registry
from krkgpu.backends.protocol import Backend, Cell, Fits, Fitter, Problem, Refit, Resources
from krkgpu.cluster.connection import connect
from krkgpu.expansion import Expansion
from krkgpu.text import counted


class OnCluster(Backend):
    def __init__(self, resources: Resources, name: str, scheduler: str) -> None:
        super().__init__(resources)
        self._name, self.client = name, connect(scheduler, resources.jobs)
        self._sent: tuple[Problem, Any] | None = None
        self._facts: dict[str, str] = {}

    def submit(self, task: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        # Not pure: Dask must never answer a timed task from an earlier one.
        bound = partial(task, self._name, self.resources)
        return self.client.submit(bound, *arguments, pure=False, **options)

    def meet_workers(self, sample: Problem, cell: Cell) -> None:
        from krkgpu.cluster import tasks

        threads = self.client.nthreads()
        greet = partial(tasks.introduce, sample=sample, cell=cell)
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

    def task_count(self, gammas: int) -> int:
        """A card wants many gammas in flight at once; processors share the load best one by one."""
        whole_card = registry.entry(self._name).refereed
        return min(gammas, max(1, len(self.client.nthreads()))) if whole_card else gammas

    def close(self) -> None:
        self.client.close()


class _ClusterFitter:
    def __init__(self, cluster: OnCluster, problem: Problem, sent: Any) -> None:
        self._cluster, self._problem, self._sent = cluster, problem, sent

    def cross_validate(
        self, cells: Sequence[Cell], coefficients: bool = False, seed: Cell | None = None
    ) -> Generator[Fits, None, None]:
        from distributed import as_completed

        from krkgpu.cluster import tasks

        gammas = sorted({cell.gamma for cell in cells}, reverse=True)
        count = self._cluster.task_count(len(gammas))
        groups = [[cell for cell in cells if cell.gamma in gammas[k::count]] for k in range(count)]
        futures = [
            self._cluster.submit(
                partial(tasks.cross_validate, cells=group, coefficients=coefficients, seed=seed),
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
        from krkgpu.cluster import tasks

        def run(task: Callable[..., Any], **arguments: Any) -> Any:
            return self._cluster.submit(partial(task, cell=cell, **arguments), self._sent).result()

        converged, beta, offset = run(tasks.refit)
        if beta is None:
            return Refit(lambda x: run(tasks.refit_and_score, x=x), converged, None, None)
        svm = Expansion.of_rows(self._problem.x, beta, offset, cell.gamma)
        return Refit(svm.scores, converged, beta, offset)
