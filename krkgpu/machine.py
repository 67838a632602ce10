"""What this machine has."""

import platform
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import psutil

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "llvmlite")


def usable_cores() -> int:
    """Return the cores that this process may use, within its affinity and a container's quota."""
    import joblib

    return int(joblib.cpu_count())


def free_memory() -> int:
    return int(psutil.virtual_memory().available)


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
    return {
        "processor": processor_name(),
        "usable cores": str(usable_cores()),
        "memory": f"{psutil.virtual_memory().total / 1e9:.0f} GB",
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        **{name: metadata.version(name) for name in _LIBRARIES},
    }
