"""Launching the CUDA solver until every chain is finished."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from krkgpu.solver.gpu.source import OPTIONS, cuda_source
from krkgpu.solver.gpu.state import OUTGROWN, STEP, THREADS, Shape
from krkgpu.solver.memory import face_rows
from krkgpu.solver.task import Solution, Task
from krkgpu.support.arrays import Array, ArrayModule, Floats
from krkgpu.svm.kernel import RBF, Kernel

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


class Slot(NamedTuple):
    """One chain of one task, which one block solves."""

    task: int
    chain: int


@dataclass(frozen=True)
class Wave:
    """Chains that are on the card together."""

    slots: list[Slot]
    stored: int  # Rows of each kernel's matrix that are kept; the others are computed on demand.


def plan_waves(tasks: Sequence[Task], n: int, chain_bytes: int, room: int) -> Iterator[Wave]:
    """Take whole kernels while their whole matrices fit, and else what does fit of one kernel."""
    by_kernel: dict[Kernel, list[Slot]] = defaultdict(list)
    for index, task in enumerate(tasks):
        by_kernel[task.kernel] += [Slot(index, chain) for chain in range(len(task.chains))]
    wave, left = list[Slot](), room
    for kernel in sorted(by_kernel, reverse=True):  # So that the slow gammas share a wave.
        slots = by_kernel[kernel]
        needed = 8 * n * n + len(slots) * chain_bytes
        if wave and needed > left:
            yield Wave(wave, n)
            wave, left = [], room
        if needed <= left:
            wave, left = wave + slots, left - needed
            continue
        at_once = max(1, min(len(slots), max(room - 8 * n * n, room // 2) // chain_bytes))
        stored = min(n, max(0, room - at_once * chain_bytes) // (8 * n))
        yield from (Wave(slots[k : k + at_once], stored) for k in range(0, len(slots), at_once))
    if wave:
        yield Wave(wave, n)


class GpuSolver:
    """Solves tasks on the points `x`, within `memory` bytes of the card."""

    def __init__(
        self, x: Floats, kernels: Kernels, tol: float, face_limit: int, memory: int
    ) -> None:
        self._kernels, self._xp, self._tol = kernels, kernels.xp, tol
        self._n, self._features = x.shape
        self._by_feature, self._memory = self._send(x.T, np.float64), memory - x.nbytes
        self.face_limit = face_limit
        self.first_room = min(_FIRST_ROOM, face_rows(_FIRST_ROOM_SHARE * memory))

    def solve(
        self, tasks: Sequence[Task], coefficients: bool, room: int
    ) -> Generator[tuple[int, Solution | None], None, None]:
        shape = Shape.of(list(tasks), room, coefficients)
        parts: dict[int, dict[int, Solution | None]] = defaultdict(dict)
        for wave in plan_waves(tasks, self._n, shape.chain_bytes, self._memory):
            # Else the pool would split the last wave's matrices, and could never give them back.
            self._xp.get_default_memory_pool().free_all_blocks()
            for (index, chain), solution in self._run(wave, tasks, shape):
                parts[index][chain] = solution
                if len(parts[index]) == len(tasks[index].chains):
                    yield index, _joined(tasks[index], parts.pop(index))

    def _send(self, values: Any, kind: Any) -> Array:
        """A kernel gets a bare pointer: it knows nothing of strides or of types."""
        return self._xp.asarray(np.ascontiguousarray(values, kind))

    def _matrices(self, kernels: Array, stored: int) -> Array:
        n, count = self._n, len(kernels)
        matrices = self._xp.empty((count, stored, n), np.float64)
        step = max(1, _FILL_TERMS // (n * (self._features + 20 * count)))
        for first in range(0, stored, step):
            sizes = np.int32(n), np.int32(self._features)
            where = np.int32(count), np.int32(first), np.int32(stored)
            arguments = (self._by_feature, *sizes, kernels, *where, matrices)
            self._kernels.fill_rows((min(step, stored - first),), (THREADS,), arguments)
        return matrices

    def _inputs(self, wave: Wave, all_tasks: Sequence[Task], shape: Shape) -> list[Any]:
        """Return the arguments of `advance` that it only reads."""
        tasks = [all_tasks[slot.task] for slot in wave.slots]
        spans = [_span(all_tasks, slot) for slot in wave.slots]
        places = {kernel: k for k, kernel in enumerate(dict.fromkeys(t.kernel for t in tasks))}
        numbers = [(k.gamma, -1 if k.name == RBF else k.degree, k.coef0) for k in places]
        kernels = self._send(numbers, np.float64)

        def table(lines: Iterable[Any], length: int, kind: Any) -> Array:
            padded = np.zeros((len(tasks), length), kind)
            for target, line in zip(padded, lines, strict=True):
                target[: len(line)] = line
            return self._send(padded, kind)

        def by_row(of: Callable[[Task], Any], kind: Any = np.float64) -> Array:
            return table((of(t)[span] for t, span in zip(tasks, spans, strict=True)), shape.n, kind)

        return [
            *(self._by_feature, np.int32(self._n), np.int32(self._features)),
            *(np.float64(self._tol), np.int32(self.face_limit)),
            *(kernels, self._matrices(kernels, wave.stored), np.int32(wave.stored)),
            self._send([places[task.kernel] for task in tasks], np.int32),
            *(np.int32(shape.n), self._send([span.stop - span.start for span in spans], np.int32)),
            by_row(lambda task: task.chains.rows, np.int32),
            by_row(lambda task: task.chains.signs),
            by_row(lambda task: task.chains.weights),
            by_row(lambda task: [] if task.start is None else task.start),
            table((task.c_values for task in tasks), shape.steps, np.float64),
            *(self._send([len(task.c_values) for task in tasks], np.int32), np.int32(shape.steps)),
            table((task.chains.held_out for task in tasks), shape.scored, np.int32),
            *map(np.int32, (shape.scored, shape.coefficients, shape.capacity, shape.room)),
            np.int64(LAUNCH_CYCLES),
        ]

    def _run(
        self, wave: Wave, tasks: Sequence[Task], shape: Shape
    ) -> Iterator[tuple[Slot, Solution | None]]:
        arrays = shape.allocate(self._xp, len(wave.slots))
        arguments = (*self._inputs(wave, tasks, shape), *arrays.values())
        steps = np.array([len(tasks[slot.task].c_values) for slot in wave.slots])
        running = np.ones(len(steps), bool)
        while running.any():
            self._kernels.advance((len(steps),), (THREADS,), arguments)
            progress = arrays["progress"].get()
            outgrown = running & (progress[:, OUTGROWN] != 0)
            yield from ((wave.slots[block], None) for block in np.flatnonzero(outgrown).tolist())
            finished = np.flatnonzero(running & (progress[:, STEP] == steps))
            running[finished], running[outgrown] = False, False
            beta, offsets, converged = (
                arrays[name][self._xp.asarray(finished)].get()
                for name in ("coefficients", "offsets", "converged")
            )
            for k, block in enumerate(finished.tolist()):
                slot, fits = wave.slots[block], slice(steps[block])
                span, scored = _span(tasks, slot), len(tasks[slot.task].chains.held_out)
                scores = arrays["scores"][block, fits, :scored].copy() if scored else None
                kept = beta[k, fits, : span.stop - span.start] if shape.coefficients else None
                yield slot, Solution(scores, kept, offsets[k, fits, None], converged[k, fits] != 0)


def _span(tasks: Sequence[Task], slot: Slot) -> slice:
    return slice(*tasks[slot.task].chains.starts[slot.chain : slot.chain + 2].tolist())


def _joined(task: Task, by_chain: dict[int, Solution | None]) -> Solution | None:
    parts = [part for chain in sorted(by_chain) if (part := by_chain[chain])]
    if len(parts) < len(by_chain):
        return None
    kept = [part.coefficients for part in parts if part.coefficients is not None]
    offsets, converged = [part.offsets for part in parts], [part.converged for part in parts]
    beta = np.hstack(kept) if kept else None
    return task.finish(Solution(parts[0].scores, beta, np.hstack(offsets), np.all(converged, 0)))
