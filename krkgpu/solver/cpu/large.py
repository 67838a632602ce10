"""The solver of large chains, and their tasks as the CPU's threads take them."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from krkgpu.solver.cpu.chains import Allocation, CpuSolver
from krkgpu.solver.cpu.engine import MOST_BLOCK_ROWS, CoreEngine, CoreMultipliers
from krkgpu.solver.cpu.structs import Points, as_floats, padded
from krkgpu.solver.cpu.threads import Batch
from krkgpu.solver.cpu.workspace import Status, Workspace
from krkgpu.solver.large.chain import Fit, LargeChain
from krkgpu.solver.large.engine import KernelProduct
from krkgpu.solver.large.nu import NuChain, OneClassChain
from krkgpu.solver.large.products import Geometry, Products
from krkgpu.solver.source import KernelSource, Measure
from krkgpu.solver.task import Solution, Task
from krkgpu.support.resources import FitProgress, Resources
from krkgpu.svm.formulation import Constraint

_CHAINS = {Constraint.NONE: LargeChain, Constraint.SUM: OneClassChain, Constraint.SIZE: NuChain}
_MOST_BLOCK_SLOTS = 6000  # Their factor takes 144 MB.


class LargeSetting(NamedTuple):
    """What all large tasks on one source share."""

    points: Points
    geometry: Geometry
    tol: float
    product: KernelProduct | None  # By default the core's.
    report: Callable[[FitProgress], None] | None


class LargeTask:
    """Several threads may work on it, each on a chain of its own."""

    def __init__(self, task: Task, coefficients: bool, setting: LargeSetting) -> None:
        self._task = task
        self._coefficients = coefficients
        self._setting = setting
        self._lock = threading.Lock()
        self._next_chain = 0
        self._fits: dict[int, list[Fit]] = {}
        self._rounds = np.zeros((len(task.c_values), len(task.chains)), np.int64)

    @property
    def chains_left(self) -> int:
        return len(self._task.chains) - self._next_chain

    def advance(self, space: Workspace) -> int:
        """Solve the next chain, and return the Status."""
        with self._lock:
            if self.chains_left == 0:
                return Status.FINISHED
            number = self._next_chain
            self._next_chain += 1
        self._fits[number] = self._solve(number, space)
        return Status.WORKING

    def _solve(self, number: int, space: Workspace) -> list[Fit]:
        task, setting = self._task, self._setting
        engine = CoreEngine(setting.points, setting.geometry.centre, task.kernel, space)
        engine.product = setting.product or engine.product
        products = Products(engine.product, task.kernel, setting.geometry)

        def report(progress: FitProgress) -> None:
            if setting.report:
                setting.report(progress._replace(pair=number + 1, pairs=len(task.chains)))

        kind = _CHAINS[task.chains.constraint]
        chain: Any = kind(task.chains.chain(number), setting.tol, engine, products, report)
        start = None if task.start is None else task.start[task.chains.places_of(number)]
        fits = []
        for step, c in enumerate(task.c_values.tolist()):
            rounds_before = engine.rounds
            if task.nu_values is None:
                fits.append(chain.fit(c, start, is_last=step == len(task.c_values) - 1))
            else:
                fits.append(chain.fit_nu(c, task.nu_values[step], setting.tol, CoreMultipliers()))
            self._rounds[step, number] = engine.rounds - rounds_before
        return fits

    def solution(self) -> Solution:
        by_chains = [self._fits[number] for number in sorted(self._fits)]
        by_steps = list(zip(*by_chains, strict=True))
        coefficients = None
        if self._coefficients:
            coefficients = np.array([np.concatenate([f.beta for f in fits]) for fits in by_steps])
        found = Solution(
            scores=np.array([fits[0].scores for fits in by_steps]),
            coefficients=coefficients,
            intercepts=np.array([[fit.intercept for fit in fits] for fits in by_steps]),
            converged=np.array([all(fit.converged for fit in fits) for fits in by_steps]),
            slack=np.array([[fit.slack for fit in fits] for fits in by_steps]),
            rounds=self._rounds,
        )
        if self._task.chains.constraint == Constraint.SIZE:
            epsilons = np.array([[fit.epsilon for fit in fits] for fits in by_steps])
            found = replace(found, epsilons=epsilons)
        return self._task.finish(found)


class LargeSolver(CpuSolver):
    """Solves large tasks on dense points. `product` can take their products to another device."""

    def __init__(
        self,
        source: KernelSource,
        tol: float,
        face_limit: int,
        memory: int,
        resources: Resources,
        product: Callable[[Geometry], KernelProduct] | None,
    ) -> None:
        super().__init__(source, tol, min(face_limit, _MOST_BLOCK_SLOTS), memory, resources)
        is_centred = source.measure == Measure.SQUARED_DISTANCE
        geometry = Geometry(as_floats(source.points), is_centred)
        elsewhere = product(geometry) if product else None
        self._setting = LargeSetting(self.points, geometry, tol, elsewhere, resources.report)

    def _batch(self, tasks: Sequence[Task], coefficients: bool) -> Batch:
        return Batch(tasks, partial(LargeTask, coefficients=coefficients, setting=self._setting))

    def _allocate(self, tasks: Sequence[Task], capacity: int) -> Allocation:
        """A block cannot start again with more capacity, so each workspace has the whole limit."""
        chains = sum(len(task.chains) for task in tasks)
        wanted = Allocation(
            rows=padded(min(max(task.chains.longest for task in tasks), MOST_BLOCK_ROWS)),
            capacity=self.face_limit,
            limit=self.face_limit,
            owners=1 if self._setting.product else min(self._threads, chains),
            helping=self._threads if self._threads > 1 else 0,
            table_capacity=0,
            most_cached=self._resources.cache or self._default_cache,
        )
        return self._allocate_within_budget(wanted)
