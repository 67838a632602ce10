"""Kernel entries on the GPU: whole matrices where they fit, and else a cache of rows."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from krkgpu.solver.gpu.compiled import CompiledGpu
from krkgpu.solver.gpu.state import PATCH, PATCH_BYTES, THREADS
from krkgpu.solver.source import KernelSource, Measure
from krkgpu.support.arrays import Array, Ints
from krkgpu.support.sparse import is_sparse
from krkgpu.svm.kernel import RBF, Kernel

LAUNCH_TERMS = 2**32  # Multiplications in one launch, so that none nears a display's watchdog.
KERNEL_TERMS = 20  # What an exponential counts as.
_SPARSE_TERMS = 8  # What a stored value of a sparse row counts as.
_RBF_DEGREE = -1  # This tells `apply_kernel` that the kernel is no polynomial.


def patches(length: int) -> int:
    """Return how many patches lie along a side of this length."""
    return math.ceil(length / PATCH)


class Points:
    """The solver's points on the GPU, dense or as compressed sparse rows."""

    def __init__(self, gpu: CompiledGpu, source: KernelSource) -> None:
        x = source.points
        self.gpu = gpu
        self.n, features = x.shape
        if is_sparse(x):
            values = gpu.send(x.data, np.float64)
            starts = gpu.send(x.indptr, np.int64)
            indices = gpu.send(x.indices, np.int32)
            self._terms_of_entry = _SPARSE_TERMS * x.nnz // self.n
        else:
            values = gpu.send(x.T, np.float64)
            starts = gpu.send([0], np.int64)
            indices = gpu.send([0], np.int32)
            self._terms_of_entry = features
        self.nbytes: int = values.nbytes + starts.nbytes + indices.nbytes
        # Every kernel of entries.cu begins with these.
        self._arguments = (
            values,
            starts,
            indices,
            np.int32(self.n),
            np.int32(features),
            np.int32(is_sparse(x)),
            np.int32(source.measure == Measure.SQUARED_DISTANCE),
        )

    def compute(self, function: Any, count: int, kernels: int, arguments: tuple[Any, ...]) -> None:
        """Run a function of entries.cu on `count` patches, to each of which it applies kernels."""
        terms_of_patch = PATCH**2 * (1 + self._terms_of_entry + KERNEL_TERMS * kernels)
        step = max(1, LAUNCH_TERMS // terms_of_patch)
        for first_patch in range(0, count, step):
            blocks = min(step, count - first_patch)
            given = (*self._arguments, np.int64(first_patch), *arguments)
            function((blocks,), (THREADS,), given, shared_mem=PATCH_BYTES)

    def matrices(self, kernels: Array) -> Array:
        """Return the whole matrix of each row of a `kernel_table`."""
        matrices = self.gpu.empty((len(kernels), self.n, self.n))
        self.compute(
            self.gpu.fill_matrices,
            count=patches(self.n) ** 2,
            kernels=len(kernels),
            arguments=(kernels, np.int32(len(kernels)), matrices),
        )
        return matrices


def kernel_table(kernels: Sequence[Kernel]) -> list[tuple[float, float, float]]:
    """Return each kernel's GAMMA, DEGREE and COEF0."""
    return [
        (kernel.gamma, _RBF_DEGREE if kernel.name == RBF else kernel.degree, kernel.coef0)
        for kernel in kernels
    ]


class RowCache:
    """The distances, or products, of the points that were needed last with all others.

    All kernels and all chains share them.
    """

    def __init__(self, points: Points, rows: int) -> None:
        self._points = points
        self.rows = points.gpu.empty((rows, points.n))
        no_point = points.n
        self._point_in = np.full(rows, no_point)
        self._row_of = np.full(no_point + 1, -1)
        self._last_used = np.zeros(rows, np.int64)
        self._clock = 0

    def rows_of(self, requests: Ints) -> Ints:
        """Return the row that holds each point. The distinct requests must fit together."""
        needed = np.unique(requests)
        rows = self._row_of[needed]
        self._clock += 1
        self._last_used[rows[rows >= 0]] = self._clock
        missing = needed[rows < 0]
        if len(missing):
            self._compute(missing)
        return self._row_of[requests]

    def _compute(self, missing: Ints) -> None:
        """Put these points in the place of those that were used longest ago."""
        freed = np.argpartition(self._last_used, len(missing) - 1)[: len(missing)]
        self._row_of[self._point_in[freed]] = -1
        self._row_of[missing] = freed
        self._point_in[freed] = missing
        self._last_used[freed] = self._clock
        gpu = self._points.gpu
        self._points.compute(
            gpu.compute_rows,
            count=patches(len(missing)) * patches(self._points.n),
            kernels=0,
            arguments=(
                gpu.send(missing, np.int32),
                gpu.send(freed, np.int32),
                np.int32(len(missing)),
                self.rows,
            ),
        )
