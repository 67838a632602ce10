"""Which chains are on the card together, and where each one's arrays lie."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from krkgpu.solver.gpu.state import LAYOUT, THREADS, chain_bytes, work_doubles
from krkgpu.solver.task import Chains, Solution, Task
from krkgpu.support.arrays import Floats, Ints
from krkgpu.svm.kernel import Kernel

FEW_THREADS = 64
_MANY_CHAINS, _SHORT_ROWS = 6, 1024
_ENOUGH_IN_FLIGHT = 32  # With fewer chains beside whole matrices, a cache that serves all is used.
_CACHE_SHARE = 0.5
_FIGURES = 3  # Of each chain in a line of results.


def threads_for(chains: Chains) -> int:
    """Many short chains get small blocks, which share an SM. The number of threads shapes the sums,
    so it depends on the task alone."""
    is_short = len(chains) >= _MANY_CHAINS and len(chains.rows) <= _SHORT_ROWS * len(chains)
    return FEW_THREADS if is_short else THREADS


@dataclass(frozen=True)
class Part:
    """Consecutive chains of one task. A line of their results holds the scores, then each chain's
    offset, whether it converged and its slack, then the coefficients."""

    index: int
    task: Task
    chains: range
    coefficients: bool

    @property
    def starts(self) -> Ints:
        return self.task.chains.starts[self.chains.start : self.chains.stop + 1]

    @property
    def scored(self) -> int:
        return len(self.task.chains.held_out)

    @property
    def results_shape(self) -> tuple[int, int]:
        rows = self.coefficients * int(self.starts[-1] - self.starts[0])
        return len(self.task.c_values), self.scored + _FIGURES * len(self.chains) + rows

    def bytes_by_chain(self, room: int, is_cached: bool) -> Ints:
        n = np.diff(self.starts)
        results = len(self.task.c_values) * (self.scored + _FIGURES + self.coefficients * n)
        return np.asarray(chain_bytes(n, room, is_cached, results))

    def solution(self, results: Floats) -> Solution:
        lines, ends = results.reshape(self.results_shape), self.scored + _FIGURES * len(self.chains)
        scores, figures, beta = np.split(lines, [self.scored, ends], axis=1)
        offsets, converged, slack = (figures[:, k::_FIGURES] for k in range(_FIGURES))
        kept = beta if self.coefficients else None
        return Solution(scores, kept, offsets, (converged != 0).all(axis=1), slack)


@dataclass(frozen=True)
class Wave:
    parts: list[Part]
    room: int
    cached_rows: int = 0  # 0 where the kernels' whole matrices are kept.

    @property
    def chains(self) -> int:
        return sum(len(part.chains) for part in self.parts)

    @property
    def epsilon(self) -> float:
        """Its chains all have the same."""
        return self.parts[0].task.chains.epsilon

    @property
    def kernels(self) -> list[Kernel]:
        return list(dict.fromkeys(part.task.kernel for part in self.parts))


def plan_waves(parts: Sequence[Part], n: int, room: int, memory: int) -> list[Wave]:
    """Take whole matrices if enough chains are in flight beside them, and else one cache."""
    parts = sorted(parts, key=lambda part: part.task.kernel, reverse=True)  # Slow gammas together.
    total = sum(len(part.chains) for part in parts)
    waves = [Wave(group, room) for group in _groups(parts, room, 8 * n * n, memory)]
    fit = all(_bytes(wave) + 8 * n * n * len(wave.kernels) <= memory for wave in waves)
    if fit and waves[0].chains >= min(total, _ENOUGH_IN_FLIGHT):
        return waves
    for_chains = max(memory - 8 * n * n, int((1 - _CACHE_SHARE) * memory))
    cached = [Wave(group, room, 1) for group in _groups(parts, room, 0, for_chains)]
    if fit and waves[0].chains >= cached[0].chains:
        return waves
    rows = (min(n, (memory - _bytes(wave)) // (8 * n + 8)) for wave in cached)
    return [
        Wave(w.parts, room, max(r, min(n, w.chains))) for w, r in zip(cached, rows, strict=True)
    ]


def _bytes(wave: Wave) -> int:
    return sum(int(p.bytes_by_chain(wave.room, wave.cached_rows > 0).sum()) for p in wave.parts)


def _groups(parts: Sequence[Part], room: int, matrix: int, memory: int) -> Iterator[list[Part]]:
    """Fill the memory with chains in order, and with a `matrix` of bytes for each kernel."""
    group, left = list[Part](), memory
    for part in parts:
        sizes, chains = part.bytes_by_chain(room, is_cached=not matrix), part.chains
        while chains:
            new = matrix * (not group or group[-1].task.kernel != part.task.kernel)
            count = int(np.searchsorted(sizes.cumsum(), left - new, "right")) or int(not group)
            if count:
                group.append(Part(part.index, part.task, chains[:count], part.coefficients))
                left -= new + int(sizes[:count].sum())
            sizes, chains = sizes[count:], chains[count:]
            if chains:
                yield group
                group, left = [], memory
    yield group


class Packing:
    """A wave's inputs in flat arrays, and the table that tells each chain where its own are."""

    def __init__(self, wave: Wave) -> None:
        self._wave, self._kernels = wave, wave.kernels
        self._pieces: dict[str, list[Any]] = defaultdict(list)
        self._lengths: dict[str, int] = defaultdict(int)
        self._placed: dict[tuple[str, int, range], int] = {}
        self.results_at = np.cumsum([0, *(np.prod(part.results_shape) for part in wave.parts)])
        self.table = np.vstack(list(map(self._lines_of, wave.parts, self.results_at)))

    def array(self, name: str) -> Any:
        return np.concatenate([*self._pieces[name], [0]])  # None is empty.

    @property
    def work_doubles(self) -> int:
        return self._lengths["work"]

    def _place(self, name: str, values: Any, span: range, owner: object = None) -> int:
        """Return where that span of the values begins. Tasks that share them share the place."""
        key = name, id(values if owner is None else owner), span
        if key not in self._placed:
            self._placed[key] = self._lengths[name]
            self._pieces[name].append(values[span.start : span.stop])
            self._lengths[name] += len(span)
        return self._placed[key]

    def _lines_of(self, part: Part, results_at: int) -> Ints:
        task, chains, n = part.task, part.task.chains, np.diff(part.starts)
        rows, within = range(part.starts[0], part.starts[-1]), part.starts[:-1] - part.starts[0]
        for name in ("rows", "targets", "sides", "weights"):  # In step, so one place serves all.
            first = self._place(name, getattr(chains, name), rows, owner=chains)
        steps, stride = part.results_shape
        line: dict[str, Any] = {
            "n": n,
            "room": np.minimum(n, self._wave.room),
            "kernel": self._kernels.index(task.kernel),
            "steps": steps,
            "first": first + within,
            "start_at": -1
            if task.start is None
            else self._place("starts", task.start, rows) + within,
            "c_values_at": self._place("c_values", task.c_values, range(steps)),
            "held_out_at": self._place("held_out", chains.held_out, range(part.scored)),
            "scored": part.scored,
            "results_at": results_at,
            "results_stride": stride,
            "offset_at": part.scored + _FIGURES * np.arange(len(n)),
            "coefficients_at": part.scored + _FIGURES * len(n) + within
            if part.coefficients
            else -1,
        }
        for name, sizes in work_doubles(n, self._wave.room, self._wave.cached_rows > 0).items():
            line[name] = self._lengths["work"] + sizes.cumsum() - sizes
            self._lengths["work"] += int(sizes.sum())
        return np.column_stack(np.broadcast_arrays(*(line[name] for name in LAYOUT)))
