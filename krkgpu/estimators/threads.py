"""How many threads the estimators use."""

import multiprocessing
import os
import threading
from functools import cache
from typing import Any

from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

from krkgpu.support.machine import usable_cores

_BLAS_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS")


def thread_count(n_jobs: int | None = None) -> int:
    """Return the threads that `n_jobs` asks for, or by default all that this process should use.

    In a worker of joblib's, "all cores" means that worker's share of them.
    """
    backend, configured = get_active_backend()
    in_worker = bool(backend.nesting_level)
    if n_jobs is None and not in_worker:
        n_jobs = configured
    if n_jobs is not None and not (in_worker and n_jobs < 0):
        return int(effective_n_jobs(n_jobs))
    openmp = _limit_in("OMP_NUM_THREADS")
    is_told_its_share = openmp and threading.current_thread() is threading.main_thread()
    if (in_worker or multiprocessing.parent_process()) and not is_told_its_share:
        return 1
    return max(1, min([usable_cores(), *openmp, *_limits_of_thread_pools()]))


def _limit_in(variable: str) -> list[int]:
    """Return the limit that an environment variable sets, or an empty list if it sets none."""
    outermost = os.environ.get(variable, "").partition(",")[0].strip()
    return [int(outermost)] if outermost.isdecimal() else []


@cache
def _thread_pools() -> list[Any]:
    return list(ThreadpoolController().lib_controllers)


def _limits_of_thread_pools() -> list[int]:
    """Return what threadpoolctl has set. A variable that is meant for BLAS alone does not count."""
    for_blas = [limit for variable in _BLAS_VARIABLES for limit in _limit_in(variable)]
    limits = [(pool.user_api, pool.num_threads) for pool in _thread_pools()]
    return [limit for api, limit in limits if limit and not (api == "blas" and limit in for_blas)]
