"""The cores, memory and libraries of the machine, within the limits put on this process."""

import contextlib
import gc
import math
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import cache, wraps
from pathlib import Path
from typing import NamedTuple

import psutil

if sys.platform != "win32":
    import resource

_LIBRARIES = ("numpy", "scipy", "scikit-learn")
_REMEMBERED_SECONDS = 2.0
_GROUPS_FOLDER = "sys/fs/cgroup"
_NO_LIMIT = 2**60  # Version 1 writes a number larger than this where there is none.
# For version 2 and version 1: the limit, the usage, and the page cache that is counted in it.
_MEMORY_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}
# The states in which a core is not free. Each system has some of them. "steal" is the time that a
# hypervisor gave to another virtual machine.
_BUSY_STATES = ("user", "nice", "system", "irq", "softirq", "steal")


def _remembered(ask: Callable[[], int]) -> Callable[[], int]:
    """Ask the system at most once in a while. Its files take longer to read than a small fit."""
    answer = 0
    asked_at = -math.inf

    @wraps(ask)
    def recent_answer() -> int:
        nonlocal answer, asked_at
        if time.monotonic() - asked_at > _REMEMBERED_SECONDS:
            answer = ask()
            asked_at = time.monotonic()
        return answer

    return recent_answer


@_remembered
def usable_cores() -> int:
    """Return the cores that this process may use, within its affinity and a container's quota."""
    import joblib

    return int(joblib.cpu_count())


@_remembered
def free_memory() -> int:
    """Return the bytes that are available, within the limit of a container or a batch job."""
    return min([int(psutil.virtual_memory().available), *memory_left_in_control_groups(Path("/"))])


def free_address_space() -> float:
    """Return the bytes that `ulimit -v` still allows. Memory counts there even if never touched."""
    if sys.platform == "win32":
        return math.inf
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if limit == resource.RLIM_INFINITY:
        return math.inf
    return max(0, limit - psutil.Process().memory_info().vms)


def memory_left_in_control_groups(root: Path) -> list[int]:
    """Return the bytes that are left under each of Linux's memory limits on this process."""
    amounts = []
    for folder, controller in _groups_that_limit_memory(root):
        with contextlib.suppress(OSError, ValueError):  # The limit has since been lifted.
            amounts.append(_memory_left(folder, controller))
    return amounts


def _control_groups(root: Path) -> Iterator[tuple[Path, str]]:
    """Yield the folder and the controller of each control group that holds this process, at every
    level. Version 2 has one hierarchy, whose controller has no name."""
    membership = root / "proc/self/cgroup"
    if not membership.exists():
        return
    for line in membership.read_text("utf-8").splitlines():
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for controller in controllers.split(","):
            for level in (group, *group.parents):
                yield root / _GROUPS_FOLDER / controller / level, controller


@cache
def _groups_that_limit_memory(root: Path) -> list[tuple[Path, str]]:
    groups = []
    for folder, controller in _control_groups(root):
        with contextlib.suppress(OSError, ValueError):  # No such level, or no limit.
            if controller in _MEMORY_FILES and _memory_left(folder, controller) < _NO_LIMIT:
                groups.append((folder, controller))
    return groups


def _memory_left(folder: Path, controller: str) -> int:
    limit_file, usage_file, page_cache = _MEMORY_FILES[controller]
    reclaimable = _read_counters(folder / "memory.stat").get(page_cache, 0)
    used = int((folder / usage_file).read_bytes()) - reclaimable
    return max(0, int((folder / limit_file).read_bytes()) - used)


def _read_counters(path: Path) -> dict[str, int]:
    """Read a file that has a name and a number on each line."""
    pairs = (line.split() for line in path.read_text("utf-8").splitlines())
    return {name: int(value) for name, value in pairs}


class CpuPool(NamedTuple):
    """A supply of processor time that this process shares with others."""

    cores: float
    used_seconds: float  # By all who share it, since some fixed moment.


def cpu_pools(root: Path = Path("/")) -> dict[str, CpuPool]:
    """Return the cores of this process's affinity, and each quota that Linux has put on it."""
    pools = {"affinity": _affinity_pool()}
    for folder, controller in _control_groups(root):
        with contextlib.suppress(OSError, ValueError, KeyError):  # No such level, or no quota.
            if controller == "":
                pools[str(folder)] = _quota_of_version_2(folder)
            elif controller == "cpu":
                pools[str(folder)] = _quota_of_version_1(folder, root)
    return {name: pool for name, pool in pools.items() if pool.cores > 0}


def _affinity_pool() -> CpuPool:
    cores = psutil.cpu_times(percpu=True)
    if sys.platform != "darwin":  # It has no affinity.
        allowed = psutil.Process().cpu_affinity()
        # A container that lists only its own cores numbers them afresh.
        if allowed and max(allowed) < len(cores):
            cores = [cores[number] for number in allowed]
    used = sum(getattr(core, state, 0.0) for core in cores for state in _BUSY_STATES)
    return CpuPool(len(cores), used)


def _quota_of_version_2(folder: Path) -> CpuPool:
    quota, period = (folder / "cpu.max").read_text("utf-8").split()
    microseconds = _read_counters(folder / "cpu.stat")["usage_usec"]
    return CpuPool(int(quota) / int(period), microseconds / 1e6)


def _quota_of_version_1(folder: Path, root: Path) -> CpuPool:
    """Without a quota, the number of cores is negative."""
    quota = int((folder / "cpu.cfs_quota_us").read_bytes())
    period = int((folder / "cpu.cfs_period_us").read_bytes())
    group = folder.relative_to(root / _GROUPS_FOLDER / "cpu")
    nanoseconds = int((root / _GROUPS_FOLDER / "cpuacct" / group / "cpuacct.usage").read_bytes())
    return CpuPool(quota / period, nanoseconds / 1e9)


def processor_name() -> str:
    if sys.platform == "linux":
        for line in Path("/proc/cpuinfo").read_text(encoding="utf-8").splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    if sys.platform == "darwin":
        command = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
        return subprocess.run(command, capture_output=True, encoding="utf-8").stdout.strip()
    return platform.processor() or platform.machine()


def describe_machine() -> dict[str, str]:
    """Return the hardware and the library versions, with nothing that names the host or user."""
    from importlib import metadata

    return {
        "processor": processor_name(),
        "usable cores": str(usable_cores()),
        "memory": f"{psutil.virtual_memory().total / 1e9:.0f} GB",
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        **{name: metadata.version(name) for name in _LIBRARIES},
    }


def collect_garbage_rarely() -> None:
    """Run Python's collector less often. At its usual pace it slows large imports by a fifth."""
    gc.set_threshold(100_000)
