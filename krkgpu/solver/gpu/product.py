"""The kernel product of a large fit on the whole GPU, by CuPy's matrix product."""

import math

import numpy as np

from krkgpu.solver.large.engine import Precision, Sums
from krkgpu.solver.large.products import Geometry
from krkgpu.support.arrays import Array, ArrayModule, Floats, Ints, to_host
from krkgpu.svm.kernel import RBF, Kernel

_BYTES_PER_ENTRY = 40  # Of a tile, with the arrays that are made from it.
_MOST_TILE_ENTRIES = 2**25
_MOST_VECTORS = 4096  # Of one tile.
_FLOAT32_ROUNDING = 2.0**-24
_EXP_ROUNDINGS = 8  # CUDA's expf is within 2 units in the last place, which are 4 roundings.
_LEAST_EXPONENT = -60 * math.log(2)  # As in the CPU's tiles.
_PROBE_SIZE = 256  # Large enough for cuBLAS to use tensor cores, where it is allowed to.


def has_full_float32(xp: ArrayModule) -> bool:
    """Return whether a product of float32 keeps all its bits. With TF32 switched on, only 11 do."""
    value = 1 + 2.0**-20
    left = xp.asarray(np.full((_PROBE_SIZE, _PROBE_SIZE), value, np.float32))
    right = xp.asarray(np.eye(_PROBE_SIZE, dtype=np.float32))
    return bool((to_host(left @ right) == value).all())


class GpuProduct:
    """A `KernelProduct`, within `memory` bytes of the current GPU. Any thread may call it."""

    def __init__(self, xp: ArrayModule, memory: int, geometry: Geometry) -> None:
        self._xp = xp
        self._device = xp.cuda.Device()
        self._host_points = geometry.x
        self._points = xp.asarray(geometry.x - geometry.centre)
        self._has_float32 = has_full_float32(xp)
        spare = max(0, memory - geometry.x.nbytes)
        self._tile_entries = min(_MOST_TILE_ENTRIES, spare // _BYTES_PER_ENTRY)

    def __call__(
        self,
        kernel: Kernel,
        targets: Ints,
        vectors: Ints,
        weights: Floats,
        precision: Precision,
        with_errors: bool = False,
    ) -> Sums:
        xp = self._xp
        with self._device:
            sums = xp.zeros(len(targets))
            errors = xp.zeros(len(targets))
            for first in range(0, len(vectors), _MOST_VECTORS):
                some = slice(first, first + _MOST_VECTORS)
                own_weights = xp.asarray(weights[some])
                step = max(1, self._tile_entries // (len(own_weights) + self._points.shape[1]))
                for start in range(0, len(targets), step):
                    part = slice(start, start + step)
                    entries = self._entries(kernel, targets[part], vectors[some], precision)
                    sums[part] += entries @ own_weights
                    if with_errors:
                        ids = targets[part], vectors[some]
                        errors[part] += self._errors(kernel, entries, *ids, abs(own_weights))
            return Sums(to_host(sums), to_host(errors) if with_errors else None)

    def _entries(self, kernel: Kernel, targets: Ints, vectors: Ints, precision: Precision) -> Array:
        """Return a tile in float64, whatever it was computed in."""
        xp = self._xp
        if precision == Precision.CAREFUL:
            return kernel.entries_with(self._host_points[vectors], xp)(self._host_points[targets])
        is_single = precision == Precision.FLOAT32 and self._has_float32
        dtype = xp.float32 if is_single else xp.float64
        a, b = self._scaled(kernel, targets), self._scaled(kernel, vectors)
        tile = a.astype(dtype) @ b.astype(dtype).T
        if kernel.name != RBF:
            return ((tile + kernel.coef0) ** kernel.degree).astype(xp.float64)
        tile -= _half_norms(a).astype(dtype)[:, None]
        tile -= _half_norms(b).astype(dtype)
        if is_single:
            tile = xp.maximum(tile, _LEAST_EXPONENT)
        return xp.exp(tile).astype(xp.float64)

    def _scaled(self, kernel: Kernel, ids: Ints) -> Array:
        """For the RBF kernel, a.b - |a|^2 / 2 - |b|^2 / 2 is then the exponent."""
        scale = math.sqrt(2 * kernel.gamma if kernel.name == RBF else kernel.gamma)
        return scale * self._points[self._xp.asarray(ids)]

    def _errors(
        self, kernel: Kernel, entries: Array, targets: Ints, vectors: Ints, sizes: Array
    ) -> Array:
        """Bound the error of float32. It holds in whatever order a dot product is summed."""
        per_norm = 2 * self._points.shape[1] + 8
        of_targets = per_norm * _half_norms(self._scaled(kernel, targets))
        of_vectors = per_norm * _half_norms(self._scaled(kernel, vectors)) + _EXP_ROUNDINGS
        roundings = of_targets * (entries @ sizes) + entries @ (of_vectors * sizes)
        return _FLOAT32_ROUNDING * roundings


def _half_norms(rows: Array) -> Array:
    return (rows * rows).sum(axis=1) / 2
