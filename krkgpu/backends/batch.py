"""`batch-cpu` and `batch-gpu`: our own solver as backends."""

from abc import abstractmethod
from collections.abc import Sequence

from krkgpu.backends.base import Backend
from krkgpu.backends.cuda import CudaBackend
from krkgpu.backends.registry import GPU_EXTRAS, REFEREE
from krkgpu.solver.cpu.device import Cpu
from krkgpu.solver.cpu.library import core, instruction_set
from krkgpu.solver.device import Device
from krkgpu.solver.gpu.compiled import CompiledGpu
from krkgpu.solver.gpu.device import Gpu
from krkgpu.solver.solve import Solver, solve
from krkgpu.support.errors import BackendUnavailableError, describe
from krkgpu.support.resources import Resources
from krkgpu.svm.problem import Cell, Fits, Problem


class BatchBackend(Backend):
    """The solver on one of its devices."""

    @abstractmethod
    def device(self) -> Device:
        """Return the device, with this backend's present resources."""

    def open(self, problem: Problem) -> Solver:
        return Solver(problem, self.device())

    def solve(self, problem: Problem, cells: Sequence[Cell]) -> list[Fits]:
        return solve(problem, cells, self.device())


class BatchCpu(BatchBackend):
    """The solver in C++, on the processor's cores."""

    def __init__(self, resources: Resources) -> None:
        super().__init__(resources)
        core()  # It raises here if it cannot be loaded.

    def device(self) -> Cpu:
        return Cpu(self.resources)

    def environment(self) -> dict[str, str]:
        return {"instruction set": instruction_set()}


class BatchGpu(CudaBackend, BatchBackend):
    """The solver in CUDA. It needs CuPy, but neither cuML nor nvcc."""

    def __init__(self, resources: Resources) -> None:
        super().__init__(resources)
        try:
            self._gpu = CompiledGpu(self.xp)
        except Exception as error:
            raise BackendUnavailableError(
                f"its CUDA source does not compile here ({describe(error):.400}); to get an NVRTC "
                f"that suits the driver, {GPU_EXTRAS}, or else use --backend {REFEREE}"
            ) from error

    def device(self) -> Gpu:
        return Gpu(self._gpu, self.resources, self)
