"""`batch-gpu`: the batch solver on a card. It needs CuPy, but neither cuML nor nvcc."""

import numpy as np

from krkgpu.backends.batch import BatchFitter
from krkgpu.backends.cuda_device import CudaBackend
from krkgpu.backends.protocol import Fitter, Problem, Resources
from krkgpu.backends.registry import GPU_EXTRAS, REFEREE
from krkgpu.errors import BackendUnavailableError, describe
from krkgpu.solver.gpu.launches import GpuSolver, Kernels


class BatchGpu(CudaBackend):
    def __init__(self, resources: Resources) -> None:
        super().__init__(resources)
        try:
            self._kernels = Kernels(self.xp)
        except Exception as error:
            raise BackendUnavailableError(
                f"its CUDA source does not compile here ({describe(error):.400}); to get an NVRTC "
                f"that suits the driver, {GPU_EXTRAS}, or else use --backend {REFEREE}"
            ) from error

    def open(self, problem: Problem) -> Fitter:
        signs = np.where(problem.y, 1.0, -1.0)
        solver = GpuSolver(self._kernels, problem.x, signs, problem.tol, self.budget())
        return BatchFitter(problem, solver, self.xp)
