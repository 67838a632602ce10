"""Launching the CUDA solver until every chain is finished."""

import math
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence

import numpy as np

from krkgpu.solver.gpu import state
from krkgpu.solver.gpu.compiled import CompiledGpu
from krkgpu.solver.gpu.entries import (
    KERNEL_TERMS,
    LAUNCH_TERMS,
    Points,
    RowCache,
    kernel_table,
    patches,
)
from krkgpu.solver.gpu.state import COUNT, DONE, MEMBERS, PHASE, THREADS, largest_capacity
from krkgpu.solver.gpu.waves import Packing, Part, Wave, plan_waves, threads_for
from krkgpu.solver.memory import face_rows
from krkgpu.solver.source import KernelSource
from krkgpu.solver.task import Solution, Task
from krkgpu.support.arrays import Array, Ints

# About 50 ms: short enough for progress, for Ctrl-C and for a display's watchdog.
LAUNCH_CYCLES = 80_000_000
# While SMs are idle they take the larger updates of g. A chain waits for that until its launch
# ends, so launches are then short, and several are queued at once.
_SHORT_CYCLES = 400_000
_QUEUED = 4
# An update of g that reads this many kernel entries is handed over to the whole grid.
HANDOVER = 2**19
_HANDOVER_ON_A_FULL_GPU = 2**23
_STORED_TERMS = 2  # What an entry of a whole matrix counts as.
# Every chain in flight has a factor of its own, so each starts with a small capacity.
_FIRST_CAPACITY = 1024
_FIRST_CAPACITY_SHARE = 1 / 32
_WATCHDOG_SLOTS = 16_384  # A turn passes over the factor, and one SM reads this one in good time.


class GpuSolver:
    """Solves tasks on one source, within `memory` bytes of the GPU."""

    def __init__(
        self, source: KernelSource, gpu: CompiledGpu, tol: float, face_memory: float, memory: int
    ) -> None:
        self._points = Points(gpu, source)
        self._tol = tol
        self._memory = memory - self._points.nbytes
        self.face_limit = largest_capacity(self._points.n, face_memory - self._points.nbytes)
        if gpu.has_watchdog:
            self.face_limit = min(self.face_limit, _WATCHDOG_SLOTS)
        self.first_capacity = min(_FIRST_CAPACITY, face_rows(_FIRST_CAPACITY_SHARE * memory))

    def solve(
        self, tasks: Sequence[Task], coefficients: bool, capacity: int
    ) -> Generator[tuple[int, Solution | None], None, None]:
        # The chains of a launch share their number of threads and their epsilon.
        alike: dict[tuple[int, float], list[Part]] = defaultdict(list)
        for index, task in enumerate(tasks):
            assert task.chains.totals is None, "the CUDA solver has only the sum of 0"
            whole = Part(index, task, range(len(task.chains)), coefficients)
            alike[threads_for(task.chains), task.chains.epsilon].append(whole)
        found: dict[int, dict[range, Solution | None]] = defaultdict(dict)
        for (threads, _), parts in alike.items():
            for wave in plan_waves(parts, self._points.n, capacity, self._memory):
                # Else the pool would split the last wave's matrices, and never give them back.
                self._points.gpu.xp.get_default_memory_pool().free_all_blocks()
                for part, solution in self._run(wave, threads):
                    found[part.index][part.chains] = solution
                    if sum(map(len, found[part.index])) == len(part.task.chains):
                        yield part.index, _joined(part.task, found.pop(part.index))

    def _run(self, wave: Wave, threads: int) -> Iterator[tuple[Part, Solution | None]]:
        """Yield each part of a wave as its last chain ends."""
        on_gpu = WaveOnGpu(self._points, wave, threads, self._tol, self.face_limit)
        first_chains = np.cumsum([0, *(len(part.chains) for part in wave.parts[:-1])])
        running = np.ones(len(wave.parts), bool)
        while running.any():
            progress = on_gpu.progress.get()
            earliest_phase = np.minimum.reduceat(progress[:, PHASE], first_chains)
            ended = np.flatnonzero(running & (earliest_phase >= state.OUTGROWN)).tolist()
            solutions = [
                on_gpu.solution(k) if earliest_phase[k] == state.FINISHED else None for k in ended
            ]
            running[ended] = False
            if running.any():  # First, so that the GPU works while those are counted.
                on_gpu.queue_launches(progress)
            yield from zip((wave.parts[k] for k in ended), solutions, strict=True)


class WaveOnGpu:
    """A wave's arrays on the GPU, and the launches that take it further."""

    def __init__(
        self, points: Points, wave: Wave, threads: int, tol: float, face_limit: int
    ) -> None:
        gpu = points.gpu
        self._points = points
        self._gpu = gpu
        self._wave = wave
        self._threads = threads
        self._tol = tol
        self._face_limit = face_limit
        self._kernels = gpu.send(kernel_table(wave.kernels), np.float64)
        self._cache: RowCache | None = None
        if wave.cached_rows:
            self._cache = RowCache(points, wave.cached_rows)
            self._entries = self._cache.rows
            self._request_length = state.REQUEST_LENGTH
        else:
            self._entries = points.matrices(self._kernels)
            self._request_length = 0
        self._requests = gpu.empty((wave.chains, max(1, self._request_length)), np.int32)

        packing = Packing(wave)
        self._lengths = packing.table[:, state.LAYOUT.index("n")]
        self._layouts = gpu.send(packing.table, np.int64)
        self._ids = gpu.send(packing.array("rows"), np.int32)
        self._held_out = gpu.send(packing.array("held_out"), np.int32)
        self._targets = gpu.send(packing.array("targets"), np.float64)
        self._sides = gpu.send(packing.array("sides"), np.float64)
        self._weights = gpu.send(packing.array("weights"), np.float64)
        self._starts = gpu.send(packing.array("starts"), np.float64)
        self._c_values = gpu.send(packing.array("c_values"), np.float64)
        self._work = gpu.empty(packing.work_doubles)
        self._results_at = packing.results_at.tolist()
        self._results = gpu.empty(self._results_at[-1])
        self.progress = gpu.send(np.zeros((wave.chains, state.PROGRESS_BYTES // 4)), np.int32)

    def solution(self, k: int) -> Solution:
        """Fetch the results of the wave's part k."""
        results = self._results[self._results_at[k] : self._results_at[k + 1]]
        return self._wave.parts[k].solution(results.get())

    def queue_launches(self, progress: Ints) -> None:
        """Do what the chains wait for, and let them go on."""
        is_running = progress[:, PHASE] < state.OUTGROWN
        running = int(is_running.sum())
        terms_of_entry = KERNEL_TERMS if self._cache else _STORED_TERMS
        terms_of_row = terms_of_entry * int(self._lengths[is_running].sum())
        piece = int(np.clip(LAUNCH_TERMS // terms_of_row, 1, self._points.n))
        cycles = LAUNCH_CYCLES // math.ceil(running / self._gpu.resident_blocks(self._threads))
        if self._cache:
            self._compute_blocks(progress)
            cache_rows, piece = self._provide_rows(self._cache, progress, piece)
            self._update_gradients(cache_rows, piece)
            self._advance(running, piece, handover=1, cycles=min(cycles, _QUEUED * _SHORT_CYCLES))
        elif running < self._gpu.sms:
            for _ in range(_QUEUED):
                self._update_gradients(self._requests, piece)
                self._advance(running, piece, HANDOVER, min(cycles, _SHORT_CYCLES))
        else:
            self._update_gradients(self._requests, piece)
            self._advance(running, piece, _HANDOVER_ON_A_FULL_GPU, cycles)

    def _update_gradients(self, cache_rows: Array, piece: int) -> None:
        """Apply `piece` more kernel rows to each chain that waits for them."""
        blocks_of_chain = math.ceil(self._lengths.max() / THREADS)
        arguments = (
            self._layouts,
            self.progress,
            self._ids,
            self._work,
            self._kernels,
            self._entries,
            np.int32(self._points.n),
            np.int32(self._cache is not None),
            cache_rows,
            np.int32(self._request_length),
            np.int32(piece),
            np.int32(blocks_of_chain),
        )
        self._gpu.update_gradients((self._wave.chains * blocks_of_chain,), (THREADS,), arguments)

    def _advance(self, running: int, piece: int, handover: int, cycles: int) -> None:
        """Let each chain work until it must wait, or for so many clock cycles."""
        shared_bytes = self._gpu.shared_bytes(running, self._threads)
        arguments = (
            self._layouts,
            self.progress,
            self._ids,
            self._work,
            self._held_out,
            self._targets,
            self._sides,
            self._weights,
            self._starts,
            self._c_values,
            self._entries,
            self._results,
            self._requests,
            np.float64(self._tol),
            np.float64(self._wave.epsilon),
            np.int32(self._points.n),
            np.int32(self._cache is not None),
            np.int32(self._face_limit),
            np.int32(self._request_length),
            np.int32(shared_bytes),
            np.int32(piece),
            np.int64(handover),
            np.int64(cycles),
        )
        blocks = self._wave.chains
        self._gpu.advance((blocks,), (self._threads,), arguments, shared_mem=shared_bytes)

    def _compute_blocks(self, progress: Ints) -> None:
        """Compute the kernel between the members of each working set that waits for that."""
        waiting = np.flatnonzero(progress[:, PHASE] == state.AWAIT_BLOCK)
        if len(waiting) == 0:
            return
        patches_of_chain = patches(int(progress[waiting, MEMBERS].max())) ** 2
        self._points.compute(
            self._gpu.compute_blocks,
            count=patches_of_chain * len(waiting),
            kernels=1,
            arguments=(
                self._kernels,
                self._gpu.send(waiting, np.int32),
                np.int64(patches_of_chain),
                self._layouts,
                self.progress,
                self._ids,
                self._work,
            ),
        )

    def _provide_rows(self, cache: RowCache, progress: Ints, piece: int) -> tuple[Array, int]:
        """Return the cache's rows for the requests, and how many of each chain's fit together."""
        is_waiting = progress[:, PHASE] == state.AWAIT_ROWS
        left = np.where(is_waiting, progress[:, COUNT] - progress[:, DONE], 0)
        requests = self._requests.get()
        places = np.arange(self._request_length)
        piece = min(piece, self._request_length)
        wanted = places < np.minimum(left, piece)[:, None]
        while len(np.unique(requests[wanted])) > len(cache.rows):
            piece //= 2
            wanted &= places < piece
        requests[wanted] = cache.rows_of(requests[wanted])
        return self._gpu.send(requests, np.int32), piece


def _joined(task: Task, by_chains: dict[range, Solution | None]) -> Solution | None:
    """Return a task's solution from those of its parts, or None if a face has outgrown."""
    in_order = sorted(by_chains, key=lambda chains: chains.start)
    parts = [part for chains in in_order if (part := by_chains[chains])]
    if len(parts) < len(by_chains):
        return None
    coefficients = [part.coefficients for part in parts if part.coefficients is not None]
    whole = Solution(
        scores=parts[0].scores,
        coefficients=np.hstack(coefficients) if coefficients else None,
        intercepts=np.hstack([part.intercepts for part in parts]),
        converged=np.all([part.converged for part in parts], axis=0),
        slack=np.hstack([part.slack for part in parts if part.slack is not None]),
    )
    return task.finish(whole)
