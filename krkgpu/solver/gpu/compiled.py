"""The compiled kernels, and what the GPU allows them."""

import math
from typing import Any

import numpy as np

from krkgpu.solver.gpu.source import OPTIONS, cuda_source
from krkgpu.solver.gpu.state import THREADS
from krkgpu.support.arrays import Array, ArrayModule

_THREADS_PER_SM = 2 * THREADS  # As many as the registers of `advance` allow.
_MOST_SHARED_BYTES = 96 * 1024  # Holds a working set, and a face of 96 rows.
_RESERVED_BYTES = 1024  # By the driver, for each block.


def shared_bytes_of_block(limit_of_sm: int, limit_of_block: int, blocks_per_sm: int) -> int:
    """Return the shared memory of each of so many blocks on one SM."""
    whole_kib = limit_of_sm // blocks_per_sm // 1024
    return min(_MOST_SHARED_BYTES, limit_of_block, 1024 * whole_kib - _RESERVED_BYTES)


class CompiledGpu:
    """The current device, with the source compiled for it or taken from CuPy's cache."""

    def __init__(self, xp: ArrayModule) -> None:
        self.xp = xp
        attributes = xp.cuda.Device().attributes
        self.sms: int = attributes["MultiProcessorCount"]
        self.has_watchdog = bool(attributes["KernelExecTimeout"])
        self._shared_per_sm: int = attributes["MaxSharedMemoryPerMultiprocessor"]
        # Up to Pascal, a block may have only 48 KiB of the 64 or 96 that its SM has.
        self._shared_per_block: int = attributes["MaxSharedMemoryPerBlockOptin"]
        module = xp.RawModule(code=cuda_source(), options=OPTIONS)
        self.advance = module.get_function("advance")
        self.update_gradients = module.get_function("update_gradients")
        self.fill_matrices = module.get_function("fill_matrices")
        self.compute_rows = module.get_function("compute_rows")
        self.compute_blocks = module.get_function("compute_blocks")
        self.advance.max_dynamic_shared_size_bytes = self.shared_bytes(1, THREADS)

    def resident_blocks(self, threads: int) -> int:
        """Return how many blocks of `advance` the GPU runs at once."""
        return self.sms * (_THREADS_PER_SM // threads)

    def shared_bytes(self, chains: int, threads: int) -> int:
        """Divide an SM's shared memory among the chains that it has to hold at once."""
        blocks_per_sm = math.ceil(min(chains, self.resident_blocks(threads)) / self.sms)
        return shared_bytes_of_block(self._shared_per_sm, self._shared_per_block, blocks_per_sm)

    def send(self, values: Any, dtype: Any) -> Array:
        """Copy values to the GPU, contiguous and of this type, since a kernel gets a pointer."""
        with self._own_pool():
            return self.xp.asarray(np.ascontiguousarray(values, dtype))

    def empty(self, shape: int | tuple[int, ...], dtype: Any = np.float64) -> Array:
        with self._own_pool():
            return self.xp.empty(shape, dtype)

    def _own_pool(self) -> Any:
        """Importing cuML swaps the allocator of a whole process, such as a Dask worker."""
        return self.xp.cuda.using_allocator(self.xp.get_default_memory_pool().malloc)
