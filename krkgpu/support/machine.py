"""What this machine has."""

import contextlib
import gc
import platform
import subprocess
import sys
from pathlib import Path

import psutil

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "llvmlite")
# For version 2 and version 1: the limit, the usage, and the page cache that is counted in it.
_CONTROL_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def usable_cores() -> int:
    """Return the cores that this process may use, within its affinity and a container's quota."""
    import joblib

    return int(joblib.cpu_count())


def free_memory() -> int:
    """Return the bytes that are available, within the limit of a container or a batch job."""
    return min([int(psutil.virtual_memory().available), *room_in_control_groups(Path("/"))])


def room_in_control_groups(root: Path) -> list[int]:
    """Return what is left under each of Linux's memory limits on this process."""
    membership, rooms = root / "proc/self/cgroup", []
    for line in membership.read_text("utf-8").splitlines() if membership.exists() else []:
        _, controller, group = line.split(":", 2)
        if controller in _CONTROL_FILES:
            for level in (Path(group.lstrip("/")), *Path(group.lstrip("/")).parents):
                folder = root / "sys/fs/cgroup" / controller / level
                with contextlib.suppress(OSError, ValueError):  # No such level, or no limit.
                    rooms.append(_room(folder, *_CONTROL_FILES[controller]))
    return rooms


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
