"""`batch-cpu`: the batch solver on threads."""

from functools import partial

import numpy as np

from krkgpu.backends.batch import BatchFitter
from krkgpu.backends.budget import host_budget
from krkgpu.backends.protocol import Backend, Fitter, Problem
from krkgpu.solver.cpu.threads import CpuSolver
from krkgpu.solver.memory import face_limit, require_memory


class BatchCpu(Backend):
    def open(self, problem: Problem) -> Fitter:
        memory, rows = host_budget(self.resources), len(problem.y)
        require_memory(rows, memory)
        solver = partial(
            CpuSolver,
            tol=problem.tol,
            face_limit=face_limit(rows, self.resources.face_memory or memory),
            threads=self.resources.jobs,
            memory=memory,
        )
        return BatchFitter(problem, solver, np)
