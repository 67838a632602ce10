"""A GPU as the solver's device."""

from dataclasses import replace
from functools import partial
from typing import Protocol

from krkgpu.solver.cpu.device import Cpu
from krkgpu.solver.device import Device, Scoring
from krkgpu.solver.gpu.compiled import CompiledGpu
from krkgpu.solver.gpu.launches import GpuSolver
from krkgpu.solver.gpu.product import GpuProduct
from krkgpu.solver.memory import require_memory
from krkgpu.solver.source import KernelSource
from krkgpu.solver.task import ChainSolver
from krkgpu.support.resources import Resources
from krkgpu.support.sparse import is_sparse
from krkgpu.svm.model import Svm


class GpuMemory(Protocol):
    def usable_bytes(self) -> int:
        """Return the most memory that may be taken from the GPU now."""

    def budget(self) -> int:
        """Return the part of that which the solver may have."""


class Gpu(Device):
    def __init__(self, gpu: CompiledGpu, resources: Resources, memory: GpuMemory) -> None:
        self.resources = resources
        self.xp = gpu.xp
        self._gpu = gpu
        self._memory = memory

    def budget(self) -> int:
        return self._memory.budget()

    def large_solver(self, source: KernelSource, tol: float, share: float) -> ChainSolver:
        """Return the solver of large fits. The GPU makes its products, and the CPU all else."""
        memory = self.budget()
        x = source.points
        require_memory(0, memory, self.resources.memory_name, data_bytes=2 * x.nbytes)
        host = replace(self.resources, memory=None, face_memory=None)
        product = partial(GpuProduct, self.xp, int(share * memory))
        return Cpu(host).large_solver(source, tol, share, product)

    def chain_solver(self, source: KernelSource, tol: float, share: float) -> ChainSolver:
        """Return the CUDA solver, which gives each chain one block of the GPU."""
        x = source.points
        memory = self.budget()
        data_bytes = 12 * x.nnz if is_sparse(x) else x.nbytes
        require_memory(x.shape[0], memory, self.resources.memory_name, data_bytes)
        whole = min(self.resources.face_memory or memory, self._memory.usable_bytes())
        return GpuSolver(source, self._gpu, tol, share * whole, int(share * memory))

    def scoring(self, svm: Svm) -> Scoring:
        return Scoring(partial(svm.scores, xp=self.xp))
