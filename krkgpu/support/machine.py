"""What this machine has."""

import contextlib
import gc
import math
import platform
import subprocess
import sys
import time
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path

import psutil

if sys.platform != "win32":
    import resource

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "llvmlite")
_REMEMBERED_SECONDS = 2.0
_NO_LIMIT = 2**60  # Version 1 writes a number larger than this where there is none.
# For version 2 and version 1: the limit, the usage, and the page cache that is counted in it.
_CONTROL_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def _remembered(ask: Callable[[], int]) -> Callable[[], int]:
    """Ask the system at most once in a while. Its files take longer to read than a small fit."""
    answer, asked_at = 0, -math.inf

    @wraps(ask)
    def recent_answer() -> int:
        nonlocal answer, asked_at
        if time.monotonic() - asked_at > _REMEMBERED_SECONDS:
            answer, asked_at = ask(), time.monotonic()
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
    return min([int(psutil.virtual_memory().available), *room_in_control_groups(Path("/"))])


def free_address_space() -> float:
    """Return the bytes that `ulimit -v` still allows. Memory counts there even if never touched."""
    if sys.platform == "win32":
        return math.inf
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if limit == resource.RLIM_INFINITY:
        return math.inf
    return max(0, limit - psutil.Process().memory_info().vms)


def room_in_control_groups(root: Path) -> list[int]:
    """Return what is left under each of Linux's memory limits on this process."""
    rooms = []
    for folder, controller in _limiting_groups(root):
        with contextlib.suppress(OSError, ValueError):  # The limit has since been lifted.
            rooms.append(_room(folder, *_CONTROL_FILES[controller]))
    return rooms


@cache
def _limiting_groups(root: Path) -> list[tuple[Path, str]]:
    membership, groups = root / "proc/self/cgroup", []
    for line in membership.read_text("utf-8").splitlines() if membership.exists() else []:
        _, controller, group = line.split(":", 2)
        if controller in _CONTROL_FILES:
            for level in (Path(group.lstrip("/")), *Path(group.lstrip("/")).parents):
                folder = root / "sys/fs/cgroup" / controller / level
                with contextlib.suppress(OSError, ValueError):  # No such level, or no limit.
                    if _room(folder, *_CONTROL_FILES[controller]) < _NO_LIMIT:
                        groups.append((folder, controller))
    return groups


def _room(folder: Path, limit: str, usage: str, reclaimable: str) -> int:
    statistics = dict(
        line.split() for line in (folder / "memory.stat").read_text("utf-8").splitlines()
    )
    used = int((folder / usage).read_bytes()) - int(statistics.get(reclaimable, 0))
    return max(0, int((folder / limit).read_bytes()) - used)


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
    """At Python's usual pace, a fifth of the time of importing Matplotlib goes to it."""
    gc.set_threshold(100_000)
