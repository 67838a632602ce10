"""Laying out points, kernels and the table of pairwise values for the core."""

from enum import IntEnum

import numpy as np

from krkgpu.solver.cpu import structs
from krkgpu.solver.cpu.structs import WIDTH, Compressed, Points, Table, as_floats, padded
from krkgpu.solver.method import CLOSE, MANY_FEATURES
from krkgpu.solver.source import KernelSource, Measure
from krkgpu.support.arrays import Floats
from krkgpu.support.sparse import Rows, is_sparse, squared_norms
from krkgpu.svm.kernel import Kernel

_SPARSE_ENTRY_CYCLES = 10
_SAMPLE_ROWS = 16


class Route(IntEnum):
    """How the core computes pairwise values. See core/points.h."""

    DIFFERENCES = 0
    PRODUCTS = 1
    SPARSE = 2


def kernel_struct(kernel: Kernel) -> structs.Kernel:
    return structs.Kernel(Measure.of(kernel), kernel.gamma, kernel.degree, kernel.coef0)


def points_of(source: KernelSource, is_read_once: bool = False) -> Points:
    """Lay out a source for the core. Dense rows of float64 are not copied.

    Points that are read only once are not worth computing their norms for.
    """
    x, measure = source.points, source.measure
    if is_sparse(x):
        return _sparse_points(x, measure, by_feature=_compressed(x.tocsc()))
    x = as_floats(x)
    is_by_products = measure == Measure.DOT_PRODUCT or (
        x.shape[1] >= MANY_FEATURES and not is_read_once and not _is_far_from_origin(x)
    )
    return _dense_points(x, measure, Route.PRODUCTS if is_by_products else Route.DIFFERENCES)


def queries_of(x: Rows, points: Points) -> Points:
    """Lay out rows that are to be scored against these points."""
    if is_sparse(x):
        return _sparse_points(x, points.measure, by_feature=Compressed())
    return _dense_points(as_floats(x), points.measure, points.route)


def _is_far_from_origin(x: Floats) -> bool:
    """Return whether distances from products would mostly cancel, and so be computed twice."""
    sample = x[:: 1 + len(x) // _SAMPLE_ROWS]
    steps = sample[1:] - sample[:-1]
    return bool(np.vdot(steps, steps) < 8 * CLOSE * np.vdot(sample, sample))


def _dense_points(x: Floats, measure: Measure, route: Route) -> Points:
    count, features = x.shape
    fields = {"count": count, "features": features, "entry_cycles": 2 + features // WIDTH}
    if route == Route.DIFFERENCES:
        return Points(measure=measure, route=route, dense=x, **fields)
    return Points(measure=measure, route=route, dense=x, norms=squared_norms(x), **fields)


def _sparse_points(x: Rows, measure: Measure, by_feature: Compressed) -> Points:
    return Points(
        measure=measure,
        route=Route.SPARSE,
        count=x.shape[0],
        features=x.shape[1],
        entry_cycles=_SPARSE_ENTRY_CYCLES,
        norms=squared_norms(x),
        by_point=_compressed(x),
        by_feature=by_feature,
    )


def _compressed(x: Rows) -> Compressed:
    return Compressed(
        starts=x.indptr.astype(np.int64),
        indices=x.indices.astype(np.int64),
        values=as_floats(x.data),
    )


def bare_points(x: Rows) -> Points:
    """Lay out only the values of the rows, which is enough to compare them."""
    if is_sparse(x):
        return Points(route=Route.SPARSE, count=x.shape[0], by_point=_compressed(x))
    return Points(count=len(x), features=x.shape[1], dense=as_floats(x))


def full_table(matrix: Floats) -> Table:
    """Return a table that has every pairwise value already. The matrix is not copied."""
    every = np.arange(len(matrix))
    return Table(
        values=as_floats(matrix), all=every, row_of=every, rows_taken=np.array([len(matrix)])
    )


def new_table(points: Points, capacity: int) -> Table:
    """Return an empty table with room for the pairwise values of so many points against all."""
    if capacity == 0:
        return Table()
    length = padded(points.count)
    return Table(
        values=np.empty((capacity, length)),
        all=np.minimum(np.arange(length), points.count - 1),
        row_of=np.full(points.count, -1),
        rows_taken=np.zeros(1, np.int64),
    )
