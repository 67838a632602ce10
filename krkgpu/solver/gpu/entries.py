"""Kernel entries on the card: whole matrices where they fit, and else a cache of rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from krkgpu.solver.gpu.card import Card
from krkgpu.solver.gpu.state import PATCH, PATCH_BYTES, THREADS
from krkgpu.support.arrays import Array, Ints
from krkgpu.support.sparse import Rows, is_sparse
from krkgpu.svm.kernel import RBF, Kernel

LAUNCH_TERMS = 2**32  # Multiplications in one launch, so that none nears a display's watchdog.
KERNEL_TERMS = 20  # What an exponential counts as.
_SPARSE_TERMS = 8  # What a stored value of a sparse row counts as.


def patches(length: int) -> int:
    return -(-length // PATCH)


class Points:
    """The solver's points on the card, dense or as compressed sparse rows."""

    def __init__(self, card: Card, x: Rows, is_rbf: bool) -> None:
        self.card, (self.n, features) = card, x.shape
        sparse = is_sparse(x)
        parts = (x.data, x.indptr, x.indices) if sparse else (x.T, [0], [0])
        arrays = list(map(card.send, parts, (np.float64, np.int64, np.int32)))
        self._arguments = (*arrays, *map(np.int32, (self.n, features, sparse, is_rbf)))
        self._terms = _SPARSE_TERMS * x.nnz // self.n if sparse else features
        self.nbytes: int = sum(array.nbytes for array in arrays)

    def compute(self, function: Any, count: int, kernels: int, *arguments: Any) -> None:
        """Run a function of entries.cu on `count` patches, to each of which it applies kernels."""
        step = max(1, LAUNCH_TERMS // (PATCH**2 * (1 + self._terms + KERNEL_TERMS * kernels)))
        for first in range(0, count, step):
            given = (*self._arguments, np.int64(first), *arguments)
            function((min(step, count - first),), (THREADS,), given, shared_mem=PATCH_BYTES)

    def matrices(self, kernels: Array) -> Array:
        count = len(kernels)
        matrices = self.card.empty((count, self.n, self.n))
        arguments = kernels, np.int32(count), matrices
        self.compute(self.card.fill_matrices, patches(self.n) ** 2, count, *arguments)
        return matrices


def kernel_table(kernels: Sequence[Kernel]) -> list[tuple[float, float, float]]:
    return [(k.gamma, -1 if k.name == RBF else k.degree, k.coef0) for k in kernels]


class RowCache:
    """The measures of the points that were needed last. All kernels and all chains share them."""

    def __init__(self, points: Points, rows: int) -> None:
        self._points, self.rows = points, points.card.empty((rows, points.n))
        self._slot_of = np.full(points.n + 1, -1)  # The last is for a slot that holds no point.
        self._point_in, self._last_used = np.full(rows, points.n), np.zeros(rows, np.int64)
        self._clock = 0

    def slots_of(self, requests: Ints) -> Ints:
        """Compute the rows that are missing. The distinct requests must fit together."""
        points, card, needed = self._points, self._points.card, np.unique(requests)
        self._clock += 1
        slots = self._slot_of[needed]
        self._last_used[slots[slots >= 0]] = self._clock
        if len(missing := needed[slots < 0]):
            freed = np.argpartition(self._last_used, len(missing) - 1)[: len(missing)]
            self._slot_of[self._point_in[freed]] = -1
            self._slot_of[missing], self._point_in[freed] = freed, missing
            self._last_used[freed] = self._clock
            lists = card.send(missing, np.int32), card.send(freed, np.int32)
            count = patches(len(missing)) * patches(points.n)
            points.compute(card.compute_rows, count, 0, *lists, np.int32(len(missing)), self.rows)
        return self._slot_of[requests]
