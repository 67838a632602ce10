"""What the GPU backends share: finding the GPU, naming it and waiting for it."""

import importlib
import re
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from krkgpu.backends.base import Backend
from krkgpu.backends.registry import GPU_EXTRAS, SLOW_FLOAT64
from krkgpu.support.errors import BackendUnavailableError, describe
from krkgpu.support.resources import Resources

DEVICE_SHARE = 0.8  # Of the free memory, which is the most that a budget can be.
_SLOW_RATIO = 8  # Times slower than float32. GPUs for computing have 2, consumer GPUs 32 or 64.


def count_gpus() -> int:
    """Return how many GPUs CUDA sees. Without CuPy or a driver, say what to install."""
    try:
        cupy = importlib.import_module("cupy")
    except Exception as error:
        raise BackendUnavailableError(
            f"CuPy cannot be imported ({describe(error)}); {GPU_EXTRAS}"
        ) from error
    # cupy.is_available() would hide the reason, and says nothing of the compiler.
    try:
        return int(cupy.cuda.runtime.getDeviceCount())
    except Exception as error:
        raise BackendUnavailableError(
            f"no usable CUDA driver or device ({describe(error)}); install an NVIDIA driver "
            "that matches CuPy's CUDA version, and check it with nvidia-smi"
        ) from error


def current_gpu() -> int:
    """Return the number of the GPU that the calling thread has chosen, which is 0 at first."""
    count_gpus()  # It explains a missing CuPy or driver.
    return int(importlib.import_module("cupy").cuda.Device().id)


def on_gpu(number: int | None) -> AbstractContextManager[Any]:
    """Return a context in which the calling thread uses this GPU, if one is given."""
    if number is None:
        return nullcontext()
    device: AbstractContextManager[Any] = importlib.import_module("cupy").cuda.Device(number)
    return device


def thread_initializer() -> Callable[[], None] | None:
    """Return a function that puts a new thread on the caller's GPU, unless that is GPU 0.

    Every thread starts on GPU 0, and a program that has not imported CuPy is taken to be there.
    """
    cupy = sys.modules.get("cupy")
    if cupy is None or not cupy.is_available():
        return None
    device = cupy.cuda.Device()
    return device.use if device.id else None


class CudaBackend(Backend):
    """A backend on one GPU. Creating it makes that GPU the calling thread's current one."""

    def __init__(self, resources: Resources) -> None:
        super().__init__(resources)
        count = count_gpus()
        self.xp = importlib.import_module("cupy")
        if resources.device >= count:
            raise BackendUnavailableError(
                f"there is no device {resources.device} among the {count} that CUDA sees; "
                "--device counts from 0"
            )
        self._device = self.xp.cuda.Device(resources.device)
        try:
            self._device.use()
            float(self.xp.arange(2.0).sum())
        except Exception as error:
            raise BackendUnavailableError(
                f"CuPy cannot compute on device {resources.device} ({describe(error)}); check "
                "that the GPU has free memory and that CuPy was installed with its [ctk] extra"
            ) from error

    def synchronize(self) -> None:
        self._device.synchronize()

    def free_device_bytes(self) -> int:
        self._device.use()  # A new thread starts on device 0, and would open a context there.
        return int(self._device.mem_info[0])

    def release(self) -> None:
        self.xp.get_default_memory_pool().free_all_blocks()

    def usable_bytes(self) -> int:
        """Return the most memory that may be taken from the GPU now."""
        self.release()
        return int(DEVICE_SHARE * self.free_device_bytes())

    def budget(self) -> int:
        """Return this backend's part of that memory, or less if less was asked for."""
        usable = self.usable_bytes() // self.resources.sharers
        return min(self.resources.memory or usable, usable)

    def explain(self, error: Exception) -> str:
        if isinstance(error, MemoryError):
            return f"{describe(error)}; free the GPU, or use a smaller --memory or --train-size"
        return describe(error)

    def environment(self) -> dict[str, str]:
        runtime = self.xp.cuda.runtime
        gpu = runtime.getDeviceProperties(self.resources.device)
        ratio = self._device.attributes["SingleToDoublePrecisionPerfRatio"]
        facts = {}
        if ratio >= _SLOW_RATIO:
            facts[SLOW_FLOAT64] = f"1/{ratio} of the float32 rate"
        return facts | {
            "gpu": f"{gpu['name'].decode()}, {gpu['totalGlobalMem'] / 1e9:.0f} GB",
            "driver": f"{_driver_release()}for CUDA {_version(runtime.driverGetVersion())}",
            "cuda runtime": _version(runtime.runtimeGetVersion()),
            "cupy": self.xp.__version__,
        }


def _version(number: int) -> str:
    return f"{number // 1000}.{number % 1000 // 10}"


def _driver_release() -> str:
    """Return the driver's own number and a comma, where Linux tells it. CUDA does not."""
    path = Path("/proc/driver/nvidia/version")
    found = re.search(r" (\d{3,}\.[\d.]+) ", path.read_text("utf-8")) if path.exists() else None
    return f"{found[1]}, " if found else ""
