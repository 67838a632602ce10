"""`batch-cpu`: the batch solver on threads."""

import numpy as np

from krkgpu.backends.batch import BatchFitter
from krkgpu.backends.budget import host_budget
from krkgpu.backends.protocol import Backend, Fitter, Problem
from krkgpu.solver.cpu.threads import CpuSolver


class BatchCpu(Backend):
    def open(self, problem: Problem) -> Fitter:
        signs, memory = np.where(problem.y, 1.0, -1.0), host_budget(self.resources)
        solver = CpuSolver(problem.x, signs, problem.tol, self.resources.jobs, memory)
        return BatchFitter(problem, solver, np)
