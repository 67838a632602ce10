"""What the libraries that run on the processor share: the kernel cache, the cores, and the count
of fits that they hand back to scikit-learn. This is where the race between them is made fair."""

import ctypes
import math
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from krkgpu.backends.base import Fitter
from krkgpu.backends.libraries.fitting import SvcBackend, cache_mib
from krkgpu.backends.libraries.pool import PooledFitter, ProcessPool
from krkgpu.backends.libraries.stock import was_handed_back
from krkgpu.backends.libraries.trial import TrialPlan
from krkgpu.support.arrays import Array
from krkgpu.support.errors import log
from krkgpu.support.resources import Resources
from krkgpu.svm.problem import Problem

# LIBSVM counts the bytes of its cache in a C `long`, which has 32 bits on Windows.
_LONG_BITS = 8 * ctypes.sizeof(ctypes.c_long)
# Enough for a library that caches float64. LIBSVM caches float32, and allocates only what it fills.
_BYTES_PER_ENTRY = 8

_warnings_shown: set[tuple[type[Warning], str, int]] = set()


class HostLibrary(SvcBackend):
    """Its fits run on threads, unless `spread_over_processes` has been called."""

    def __init__(self, resources: Resources) -> None:
        super().__init__(resources)
        self._pool: ProcessPool | None = None
        self._handed_back = 0
        self._counting = threading.Lock()

    def open(self, problem: Problem) -> Fitter:
        self._budget = self.resources.host_budget()
        if self._pool is None:
            return super().open(problem)
        return PooledFitter(self._pool, self._maker_for_pool(), problem, super().open)

    def cache_size(self, rows: int) -> int:
        """Return the MiB of kernel cache for one fit, the same for every library."""
        wanted = cache_mib(rows, _BYTES_PER_ENTRY, self._budget // self.threads)
        largest = (2 ** (_LONG_BITS - 1) - 1) // 2**20
        return min(math.floor(wanted), largest)

    @property
    def jobs_per_fit(self) -> int:
        """The threads that one fit may use, so that all the fits together keep within the jobs."""
        return self.resources.jobs // self.threads

    def maker(self, resources: Resources) -> Callable[[], SvcBackend]:
        """Return a function that can be pickled, and that builds this backend anew."""
        return partial(type(self), resources)

    def spread_over_processes(self, plan: TrialPlan) -> None:
        """From now on cross-validate in one process for each job, started and warmed up here."""
        if self._pool is None and self.resources.jobs > 1:
            self._budget = self.resources.host_budget()
            self._pool = ProcessPool(self.resources.jobs)
            self._pool.warm_up(self._maker_for_pool(), plan.problem(), plan.cells()[0])

    def _maker_for_pool(self) -> Callable[[], SvcBackend]:
        return self.maker(Resources(jobs=1, memory=self._budget // self.resources.jobs))

    def train(self, svc: Any, x: Array, y: Array, **weights: Array) -> tuple[Any, bool | None]:
        svc, converged = super().train(svc, x, y, **weights)
        if was_handed_back(svc):
            self.count_handed_back()
        return svc, converged

    def count_handed_back(self) -> None:
        with self._counting:
            self._handed_back += 1

    def handed_back(self) -> int:
        in_pool = self._pool.handed_back if self._pool else 0
        return self._handed_back + in_pool


@contextmanager
def each_warning_once(backend_name: str) -> Iterator[None]:
    """Within this, a warning is logged as one line, and only the first time in this process.

    Python would show it for every fit, since scikit-learn's checks reset its record of warnings.
    """

    def show(message: object, category: type[Warning], filename: str, lineno: int, *_: Any) -> None:
        source = (category, filename, lineno)
        if source not in _warnings_shown:
            _warnings_shown.add(source)
            log.warning("%s warns: %s", backend_name, " ".join(str(message).split()))

    usual = warnings.showwarning
    warnings.showwarning = show  # type: ignore[assignment]
    try:
        yield
    finally:
        warnings.showwarning = usual
