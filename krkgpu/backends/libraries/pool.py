"""Fits in processes of their own, for a library that cannot share the cores between threads.

Each process is a Worker. Unlike an executor's queues, their pipes leave nothing behind when the
whole family is killed.
"""

import queue
import threading
import weakref
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from krkgpu.backends.base import Fitter
from krkgpu.backends.libraries.fitting import SvcBackend, SvcFitter, fit_each
from krkgpu.support.errors import BackendError, describe
from krkgpu.support.worker import Worker
from krkgpu.svm.problem import Cell, Fits, Problem, Refit


class _Search(NamedTuple):
    """What a process needs before its first fit. It is sent once for each search."""

    make_backend: Callable[[], SvcBackend]
    problem: Problem


class FoldFitter:
    """The object that each of the pool's processes holds."""

    def __init__(self) -> None:
        self._library_context = ExitStack()

    def begin(self, search: _Search) -> None:
        self._library_context.close()
        self._backend = search.make_backend()
        fitter = self._backend.open(search.problem)
        assert isinstance(fitter, SvcFitter)
        self._fitter = fitter
        self._library_context.enter_context(self._backend.calling_library())

    def fit(self, cell: Cell, fold: int, coefficients: bool) -> tuple[Fits, int]:
        """Return the fit, and how many library calls in it fell back to scikit-learn."""
        before = self._backend.handed_back()
        fits = self._fitter.fit_fold(cell, fold, coefficients)
        return fits, self._backend.handed_back() - before

    def error_for_parent(self, error: Exception) -> Exception:
        return BackendError(describe(error))


class ProcessPool:
    """Processes that each make one fit at a time. They end when the pool is no longer held."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.handed_back = 0
        self._counting = threading.Lock()
        self._workers = [Worker[FoldFitter](f"{__name__}:FoldFitter") for _ in range(size)]
        self._searches: dict[Worker[FoldFitter], _Search] = {}  # The one that each has begun.
        self._idle: queue.SimpleQueue[Worker[FoldFitter]] = queue.SimpleQueue()
        for worker in self._workers:
            self._idle.put(worker)
            weakref.finalize(self, worker.stop)

    def warm_up(self, make_backend: Callable[[], SvcBackend], problem: Problem, cell: Cell) -> None:
        """Have every process import the library and make one fit."""
        search = _Search(make_backend, problem)
        fit = partial(self._fit_on, search=search, cell=cell, fold=0, coefficients=False)
        with ThreadPoolExecutor(self.size) as threads:
            list(threads.map(fit, self._workers))

    def fit(self, search: _Search, cell: Cell, fold: int, coefficients: bool) -> Fits:
        """Make one fit in the next idle process. Any thread may call this."""
        worker = self._idle.get()
        try:
            fits, handed_back = self._fit_on(worker, search, cell, fold, coefficients)
        finally:
            self._idle.put(worker)
        with self._counting:
            self.handed_back += handed_back
        return fits

    def _fit_on(
        self, worker: Worker[FoldFitter], search: _Search, cell: Cell, fold: int, coefficients: bool
    ) -> tuple[Fits, int]:
        if self._searches.get(worker) is not search:
            worker.call(FoldFitter.begin, search)
            self._searches[worker] = search
        return worker.call(FoldFitter.fit, cell, fold, coefficients)


class PooledFitter:
    """It cross-validates in a pool. A refit is a single fit, so it is made in this process."""

    def __init__(
        self,
        pool: ProcessPool,
        make_backend: Callable[[], SvcBackend],
        problem: Problem,
        open_here: Callable[[Problem], Fitter],
    ) -> None:
        self._pool = pool
        self._search = _Search(make_backend, problem)
        self._open_here = open_here

    def cross_validate(
        self,
        cells: Sequence[Cell],
        coefficients: bool = False,
        seed: Cell | None = None,
        pair_scores: bool = True,
    ) -> Generator[Fits, None, None]:
        fit = partial(self._pool.fit, self._search, coefficients=coefficients)
        return fit_each(fit, cells, len(self._search.problem.folds), threads=self._pool.size)

    def refit(self, cell: Cell) -> Refit:
        return self._open_here(self._search.problem).refit(cell)
