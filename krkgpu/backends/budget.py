"""How much memory a backend may work in."""

from krkgpu.backends.protocol import Resources
from krkgpu.machine import free_memory

# The shares of the free memory that are used when no budget is given.
HOST_SHARE = 0.5
DEVICE_SHARE = 0.8


def host_budget(resources: Resources) -> int:
    return resources.memory or int(HOST_SHARE * free_memory())


def cache_mib(rows: int, bytes_per_entry: int, budget: int) -> float:
    """Return a library's cache size: the whole kernel matrix and its bookkeeping, if that fits."""
    return max(1.0, min(1.05 * bytes_per_entry * rows**2 + 2**20, budget) / 2**20)
