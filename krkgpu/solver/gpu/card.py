"""The compiled kernels, and what the card allows them."""

import math
from typing import Any

import numpy as np

from krkgpu.solver.gpu.source import OPTIONS, cuda_source
from krkgpu.solver.gpu.state import THREADS
from krkgpu.support.arrays import Array, ArrayModule

_THREADS_PER_SM = 2 * THREADS  # As many as the registers of `advance` allow.
_MOST_SHARED_BYTES = 96 * 1024  # Holds a working set, and a face of 96 lines.
_RESERVED_BYTES = 1024  # By the driver, for each block.


def shared_bytes_of_block(bytes_per_sm: int, blocks_per_sm: int) -> int:
    return min(_MOST_SHARED_BYTES, bytes_per_sm // blocks_per_sm // 1024 * 1024 - _RESERVED_BYTES)


class Card:
    """Compiles the source, or takes it from CuPy's cache."""

    def __init__(self, xp: ArrayModule) -> None:
        self.xp, facts = xp, xp.cuda.Device().attributes
        self.sms: int = facts["MultiProcessorCount"]
        self.has_watchdog = bool(facts["KernelExecTimeout"])
        self._shared_per_sm: int = facts["MaxSharedMemoryPerMultiprocessor"]
        module = xp.RawModule(code=cuda_source(), options=OPTIONS)
        self.advance = module.get_function("advance")
        self.update_gradients = module.get_function("update_gradients")
        self.fill_matrices = module.get_function("fill_matrices")
        self.compute_rows = module.get_function("compute_rows")
        self.compute_blocks = module.get_function("compute_blocks")
        self.advance.max_dynamic_shared_size_bytes = self.shared_bytes(1, THREADS)

    def resident_blocks(self, threads: int) -> int:
        return self.sms * (_THREADS_PER_SM // threads)

    def shared_bytes(self, chains: int, threads: int) -> int:
        """Divide an SM's shared memory among the chains that it has to hold at once."""
        blocks = math.ceil(min(chains, self.resident_blocks(threads)) / self.sms)
        return shared_bytes_of_block(self._shared_per_sm, blocks)

    def send(self, values: Any, kind: Any) -> Array:
        """A kernel gets a bare pointer: it knows nothing of strides or of types."""
        with self._own_pool():
            return self.xp.asarray(np.ascontiguousarray(values, kind))

    def empty(self, shape: int | tuple[int, ...], kind: Any = np.float64) -> Array:
        with self._own_pool():
            return self.xp.empty(shape, kind)

    def _own_pool(self) -> Any:
        """Importing cuML swaps the allocator of a whole process, such as a Dask worker."""
        return self.xp.cuda.using_allocator(self.xp.get_default_memory_pool().malloc)
