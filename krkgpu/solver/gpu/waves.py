"""Which chains are on the GPU together, and where each one's arrays lie."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from krkgpu.solver.gpu.state import LAYOUT, THREADS, chain_bytes, work_doubles
from krkgpu.solver.task import Chains, Solution, Task
from krkgpu.support.arrays import Floats, Ints
from krkgpu.svm.kernel import Kernel

FEW_THREADS = 64
_MANY_CHAINS = 6
_SHORT_ROWS = 1024
_ENOUGH_IN_FLIGHT = 32  # With fewer chains beside whole matrices, a cache that serves all is used.
_CACHE_SHARE = 0.5
_FIGURES = 3  # Of each chain in a record: its intercept, whether it converged, and its slack.
_NOWHERE = -1


def threads_for(chains: Chains) -> int:
    """Many short chains get small blocks, which share an SM.

    The number of threads shapes the sums, so it depends on the task alone.
    """
    if len(chains) >= _MANY_CHAINS and len(chains.rows) <= _SHORT_ROWS * len(chains):
        return FEW_THREADS
    return THREADS


@dataclass(frozen=True)
class Part:
    """Consecutive chains of one task.

    Their results have a record for each C. It holds the scores, then each chain's figures, and
    then the coefficients, if those are wanted.
    """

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
    def coefficients_at(self) -> int:
        return self.scored + _FIGURES * len(self.chains)

    @property
    def results_shape(self) -> tuple[int, int]:
        record = self.coefficients_at
        if self.coefficients:
            record += int(self.starts[-1] - self.starts[0])
        return len(self.task.c_values), record

    def bytes_by_chain(self, capacity: int, is_cached: bool) -> Ints:
        n = np.diff(self.starts)
        record: Any = self.scored + _FIGURES
        if self.coefficients:
            record += n
        return np.asarray(chain_bytes(n, capacity, is_cached, len(self.task.c_values) * record))

    def solution(self, results: Floats) -> Solution:
        records = results.reshape(self.results_shape)
        scores, figures, beta = np.split(records, [self.scored, self.coefficients_at], axis=1)
        intercepts, converged, slack = (figures[:, k::_FIGURES] for k in range(_FIGURES))
        return Solution(
            scores=scores,
            coefficients=beta if self.coefficients else None,
            intercepts=intercepts,
            converged=(converged != 0).all(axis=1),
            slack=slack,
        )


@dataclass(frozen=True)
class Wave:
    """The parts that are on the GPU together."""

    parts: list[Part]
    capacity: int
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

    def bytes_of_chains(self, is_cached: bool) -> int:
        return sum(int(part.bytes_by_chain(self.capacity, is_cached).sum()) for part in self.parts)


def plan_waves(parts: Sequence[Part], n: int, capacity: int, memory: int) -> list[Wave]:
    """Take whole matrices if enough chains are in flight beside them, and else one cache."""
    parts = sorted(parts, key=lambda part: part.task.kernel, reverse=True)  # Slow gammas together.
    all_chains = sum(len(part.chains) for part in parts)
    matrix_bytes = 8 * n * n
    whole = [Wave(group, capacity) for group in _groups(parts, capacity, matrix_bytes, memory)]
    matrices_fit = all(
        wave.bytes_of_chains(is_cached=False) + matrix_bytes * len(wave.kernels) <= memory
        for wave in whole
    )
    if matrices_fit and whole[0].chains >= min(all_chains, _ENOUGH_IN_FLIGHT):
        return whole
    for_chains = max(memory - matrix_bytes, int((1 - _CACHE_SHARE) * memory))
    cached = [
        _with_cache(Wave(group, capacity), n, memory)
        for group in _groups(parts, capacity, matrix_bytes=0, memory=for_chains)
    ]
    if matrices_fit and whole[0].chains >= cached[0].chains:
        return whole
    return cached


def _with_cache(wave: Wave, n: int, memory: int) -> Wave:
    """Give the cache what the chains leave, and at least a row for each chain."""
    fitting = (memory - wave.bytes_of_chains(is_cached=True)) // (8 * n + 8)
    return replace(wave, cached_rows=min(n, max(fitting, wave.chains)))


def _groups(
    parts: Sequence[Part], capacity: int, matrix_bytes: int, memory: int
) -> Iterator[list[Part]]:
    """Fill the memory with chains in order, and with a matrix for each of their kernels."""
    group: list[Part] = []
    left = memory
    for part in parts:
        sizes = part.bytes_by_chain(capacity, is_cached=matrix_bytes == 0)
        chains = part.chains
        while chains:
            has_matrix = bool(group) and group[-1].task.kernel == part.task.kernel
            for_chains = left if has_matrix else left - matrix_bytes
            count = int(np.searchsorted(sizes.cumsum(), for_chains, "right"))
            if not group:
                count = max(count, 1)  # A wave takes one chain even if that does not fit.
            if count:
                group.append(replace(part, chains=chains[:count]))
                left = for_chains - int(sizes[:count].sum())
            sizes, chains = sizes[count:], chains[count:]
            if chains:
                yield group
                group = []
                left = memory
    yield group


class Packing:
    """A wave's inputs in flat arrays, and the table that tells each chain where its own are."""

    def __init__(self, wave: Wave) -> None:
        self._wave = wave
        self._kernels = wave.kernels
        self._pieces: dict[str, list[Any]] = defaultdict(list)
        self._lengths: dict[str, int] = defaultdict(int)
        self._placed: dict[tuple[str, int, range], int] = {}
        self.results_at = np.cumsum([0, *(np.prod(part.results_shape) for part in wave.parts)])
        self.table = np.vstack(list(map(self._layouts_of, wave.parts, self.results_at)))

    def array(self, name: str) -> Any:
        """Return one input of all chains, with a 0 after it so that it is never empty."""
        return np.concatenate([*self._pieces[name], [0]])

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

    def _layouts_of(self, part: Part, results_at: int) -> Ints:
        """Return a row of the table for each of a part's chains."""
        task, chains = part.task, part.task.chains
        n = np.diff(part.starts)
        rows = range(part.starts[0], part.starts[-1])
        within_part = part.starts[:-1] - part.starts[0]
        for name in ("rows", "targets", "sides", "weights"):  # In step, so one place serves all.
            first = self._place(name, getattr(chains, name), rows, owner=chains)
        steps, stride = part.results_shape
        layout: dict[str, Any] = {
            "n": n,
            "capacity": np.minimum(n, self._wave.capacity),
            "kernel": self._kernels.index(task.kernel),
            "steps": steps,
            "first": first + within_part,
            "start_at": _NOWHERE,
            "c_values_at": self._place("c_values", task.c_values, range(steps)),
            "held_out_at": self._place("held_out", chains.held_out, range(part.scored)),
            "scored": part.scored,
            "results_at": results_at,
            "results_stride": stride,
            "intercept_at": part.scored + _FIGURES * np.arange(len(n)),
            "coefficients_at": _NOWHERE,
        }
        if task.start is not None:
            layout["start_at"] = self._place("starts", task.start, rows) + within_part
        if part.coefficients:
            layout["coefficients_at"] = part.coefficients_at + within_part
        for name, sizes in work_doubles(n, self._wave.capacity, self._wave.cached_rows > 0).items():
            layout[name] = self._lengths["work"] + sizes.cumsum() - sizes
            self._lengths["work"] += int(sizes.sum())
        table = np.empty((len(n), len(LAYOUT)), np.int64)
        for column, name in enumerate(LAYOUT):
            table[:, column] = layout[name]
        return table
