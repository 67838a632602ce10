"""Launching the CUDA solver until every chain is finished."""

from collections.abc import Generator, Iterator, Sequence
from typing import Any

import numpy as np

from krkgpu.arrays import Array, ArrayModule, Floats
from krkgpu.solver.gpu.source import OPTIONS, cuda_source
from krkgpu.solver.gpu.state import OUTGROWN, STEP, THREADS, Shape
from krkgpu.solver.gpu.waves import Wave, plan_waves
from krkgpu.solver.memory import face_rows
from krkgpu.solver.task import Solution, Task

# About 50 ms: short enough for progress, for Ctrl-C and for a display's watchdog.
LAUNCH_CYCLES = 80_000_000
# Every chain in flight has a factor of its own, so each starts with little room for one.
_FIRST_ROOM, _FIRST_ROOM_SHARE = 1024, 1 / 32
_FILL_TERMS = 2**29  # Of distances and exponentials, in one launch of fill_rows.


class Kernels:
    """Compiles the source, or takes it from CuPy's cache."""

    def __init__(self, xp: ArrayModule) -> None:
        module = xp.RawModule(code=cuda_source(), options=OPTIONS)
        self.fill_rows, self.advance = map(module.get_function, ("fill_rows", "advance"))
        self.xp = xp


class GpuSolver:
    """Solves chains on the rows `x` with labels `y` of +-1, within `memory` bytes of the card."""

    def __init__(
        self, x: Floats, y: Floats, kernels: Kernels, tol: float, face_limit: int, memory: int
    ) -> None:
        self._kernels, self._xp, self._tol, self._memory = kernels, kernels.xp, tol, memory
        self._n, self._features = x.shape
        self._by_feature, self._y = self._send(x.T, np.float64), self._send(y, np.float64)
        self.face_limit = face_limit
        self.first_room = min(_FIRST_ROOM, face_rows(_FIRST_ROOM_SHARE * memory))

    def solve(
        self, tasks: Sequence[Task], coefficients: bool, room: int
    ) -> Generator[tuple[int, Solution | None], None, None]:
        shape = Shape.of(list(tasks), room, coefficients)
        fixed = self._by_feature.nbytes + self._y.nbytes
        for wave in plan_waves(tasks, shape.chain_bytes, fixed, self._memory):
            # Else the pool would split the last wave's matrices, and could never give them back.
            self._xp.get_default_memory_pool().free_all_blocks()
            for chain, solution in self._run(wave, [tasks[k] for k in wave.tasks], shape):
                yield wave.tasks[chain], solution

    def _send(self, values: Any, kind: Any) -> Array:
        """A kernel gets a bare pointer: it knows nothing of strides or of types."""
        return self._xp.asarray(np.ascontiguousarray(values, kind))

    def _matrices(self, gammas: Array, stored: int) -> Array:
        n, count = self._n, len(gammas)
        matrices = self._xp.empty((count, stored, n), np.float64)
        step = max(1, _FILL_TERMS // (n * (self._features + 20 * count)))
        for first in range(0, stored, step):
            sizes = np.int32(n), np.int32(self._features)
            where = np.int32(count), np.int32(first), np.int32(stored)
            arguments = (self._by_feature, *sizes, gammas, *where, matrices)
            self._kernels.fill_rows((min(step, stored - first),), (THREADS,), arguments)
        return matrices

    def _run(
        self, wave: Wave, tasks: list[Task], shape: Shape
    ) -> Iterator[tuple[int, Solution | None]]:
        distinct, matrix_of = np.unique([task.gamma for task in tasks], return_inverse=True)
        gammas, step_counts = (
            self._send(distinct, np.float64),
            [len(task.c_values) for task in tasks],
        )
        arrays, nothing = shape.allocate(self._xp, len(tasks)), np.zeros(self._n)
        arguments = (
            *(self._by_feature, self._y, np.int32(self._n), np.int32(self._features)),
            *(np.float64(self._tol), np.int32(self.face_limit)),
            *(gammas, self._matrices(gammas, wave.stored), np.int32(wave.stored)),
            self._send(matrix_of, np.int32),
            self._send([task.weight for task in tasks], np.float64),
            self._send([nothing if t.start is None else t.start for t in tasks], np.float64),
            self._send([_padded(task.c_values, shape.steps) for task in tasks], np.float64),
            *(self._send(step_counts, np.int32), np.int32(shape.steps)),
            self._send([_padded(task.held_out, shape.scored) for task in tasks], np.int32),
            *(np.int32(shape.scored), np.int32(shape.coefficients), np.int32(shape.capacity)),
            *(np.int32(shape.room), np.int64(LAUNCH_CYCLES)),
            *arrays.values(),
        )
        running = np.ones(len(tasks), bool)
        while running.any():
            self._kernels.advance((len(tasks),), (THREADS,), arguments)
            progress = arrays["progress"].get()
            outgrown = running & (progress[:, OUTGROWN] != 0)
            yield from ((chain, None) for chain in np.flatnonzero(outgrown).tolist())
            finished = running & (progress[:, STEP] == step_counts)
            converged = arrays["converged"].get() != 0
            running &= ~finished & ~outgrown
            for chain in np.flatnonzero(finished).tolist():
                fits = chain, slice(step_counts[chain])
                yield (
                    chain,
                    Solution(
                        arrays["scores"][*fits, : len(tasks[chain].held_out)].copy(),
                        arrays["coefficients"][fits].copy() if shape.coefficients else None,
                        arrays["offsets"][fits].copy(),
                        converged[fits],
                    ),
                )


def _padded(values: Any, length: int) -> Any:
    return np.pad(values, (0, length - len(values)))
