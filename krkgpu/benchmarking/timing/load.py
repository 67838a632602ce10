"""How much processor time other processes take from a backend while it is timed.

A backend draws on several pools of processor time: the cores of its affinity, and the quota of
each control group that it is in. In each pool, what was used by anybody but us is the others' load.
The load costs the backend only what it takes beyond the cores that the backend leaves spare, so
`--jobs 1` on a half-empty host is not disturbed.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil

from krkgpu.benchmarking.results import Load
from krkgpu.support.machine import CpuPool, cpu_pools

# A time is disturbed when others take at least this share of its cores, and this much of one core.
# An idle desktop's own programs take less.
_LEAST_SHARE = 0.05
_LEAST_CORES = 0.25
# Systems count processor time in ticks of 10 to 16 ms, so each core and process may be off by this.
_ROUNDING_SECONDS = 0.02
_OUR_BUSY_PROCESSES = 2  # The parent and the backend's own.


@dataclass(frozen=True)
class Usage:
    """One reading of the counters. Only the difference between two readings has a meaning."""

    wall_seconds: float
    our_seconds: float
    pools: dict[str, CpuPool]


def read_usage(backend_processes: Iterable[psutil.Process]) -> Usage:
    """Read the counters. Our time is that of this process and of the backends' processes."""
    ours = time.process_time()
    for process in backend_processes:
        with suppress(psutil.Error):  # It has ended, and its parent now counts its time.
            spent = process.cpu_times()
            ours += spent.user + spent.system + spent.children_user + spent.children_system
    return Usage(time.perf_counter(), ours, cpu_pools())


class LoadMeter:
    """Adds up the load over the timed stages of one search that could use `jobs` cores."""

    def __init__(self, jobs: int, backend_processes: Callable[[], list[psutil.Process]]) -> None:
        self._backend_processes = backend_processes
        self._cores = float(jobs)
        self._wall_seconds = 0.0
        self._taken_seconds = 0.0

    @contextmanager
    def watching(self) -> Iterator[None]:
        before = read_usage(self._backend_processes())
        yield
        self.add(before, read_usage(self._backend_processes()))

    def add(self, before: Usage, after: Usage) -> None:
        """Count the interval between two readings."""
        wall = after.wall_seconds - before.wall_seconds
        ours = after.our_seconds - before.our_seconds
        pools = {name: pool for name, pool in after.pools.items() if name in before.pools}
        self._cores = min([self._cores, *(pool.cores for pool in pools.values())])
        taken = 0.0
        for name, pool in pools.items():
            others = pool.used_seconds - before.pools[name].used_seconds - ours
            spare = (pool.cores - self._cores) * wall
            taken = max(taken, others - spare)
        self._wall_seconds += wall
        self._taken_seconds += min(taken, self._cores * wall)

    def load(self) -> Load:
        """Return the mean load so far, and whether it is enough to disturb the time."""
        if not self._wall_seconds:
            return Load(self._cores, taken=0.0, disturbed=False)
        taken = self._taken_seconds / self._wall_seconds
        rounding = _ROUNDING_SECONDS * (self._cores + _OUR_BUSY_PROCESSES)
        least = max(_LEAST_SHARE * self._cores, _LEAST_CORES * min(self._cores, 1))
        disturbed = taken >= least and self._taken_seconds > rounding
        return Load(self._cores, round(taken, 3), disturbed)
