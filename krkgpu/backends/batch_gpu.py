"""`batch-gpu`: the batch solver on a card. It needs CuPy, but neither cuML nor nvcc."""

from functools import partial

from krkgpu.backends.batch import BatchFitter
from krkgpu.backends.cuda_device import CudaBackend
from krkgpu.backends.protocol import Fitter, Problem, Resources
from krkgpu.backends.registry import GPU_EXTRAS, REFEREE
from krkgpu.errors import BackendUnavailableError, describe
from krkgpu.solver.gpu.launches import GpuSolver, Kernels
from krkgpu.solver.memory import face_limit, least_memory, require_memory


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
        memory, rows = self.budget(), len(problem.y)
        require_memory(rows, memory)
        # The card also holds the data, and its factor is a whole square.
        spare = min(self.resources.face_memory or memory, self.usable_bytes()) - problem.x.nbytes
        limit = face_limit(rows, (spare + least_memory(rows)) // 2)
        solver = partial(
            GpuSolver, kernels=self._kernels, tol=problem.tol, face_limit=limit, memory=memory
        )
        return BatchFitter(problem, solver, self.xp)
