"""Scoring many rows with one decision function, by the kernel product of large fits."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from krkgpu.solver.cpu.engine import CoreProduct
from krkgpu.solver.cpu.points import points_of
from krkgpu.solver.cpu.structs import Shape, Table
from krkgpu.solver.cpu.workspace import Workspace
from krkgpu.solver.large.products import Geometry, Products
from krkgpu.solver.source import KernelSource, Measure
from krkgpu.support.arrays import Floats
from krkgpu.support.sparse import Rows, is_sparse
from krkgpu.svm.model import Svm

_LEAST_ROWS = 2000
_LEAST_ENTRIES = 10**7
_ALLOWED_ERROR = 1e-5  # A bound. The errors themselves are about ten thousand times smaller.
_BLOCK_CYCLES = 10**9  # Of one thread's turn. Between two of them Ctrl-C is noticed.
_MOST_BLOCK_VALUES = 2**22
_FEWEST_BLOCKS = 16
_LEAST_SHAPE = Shape(most_rows=32, capacity=8, limit=8)  # Only its scratch is used.


def is_bulk(svm: Svm, x: Rows) -> bool:
    """Return whether `bulk_scores` can score these rows, and is the quicker way.

    With an intercept of 0, the class of a far row depends on entries too small for that product.
    """
    return (
        x.shape[0] >= _LEAST_ROWS
        and x.shape[0] * len(svm.codes) >= _LEAST_ENTRIES
        and not (is_sparse(x) or is_sparse(svm.vectors))
        and svm.intercepts.size == 1
        and bool(svm.intercepts.item())
    )


def bulk_scores(svm: Svm, x: Floats, threads: int) -> Floats:
    """Return the score of each row. The blocks are the same for any number of threads."""
    count, features = svm.vectors.shape
    cycles_per_row = count * (2 + features // 8)
    step = min(
        _BLOCK_CYCLES // cycles_per_row, _MOST_BLOCK_VALUES // features, len(x) // _FEWEST_BLOCKS
    )
    step = max(step, _LEAST_ROWS // 2)
    pool = ThreadPoolExecutor(threads)
    try:
        blocks = [x[first : first + step] for first in range(0, len(x), step)]
        sums = np.concatenate(list(pool.map(lambda block: _sums(svm, block), blocks)))
    finally:
        pool.shutdown(cancel_futures=True)
    return sums + svm.intercepts.item()


def _sums(svm: Svm, x: Floats) -> Floats:
    measure = Measure.of(svm.kernel)
    both = np.concatenate([svm.vectors, x], dtype=np.float64)
    geometry = Geometry(both, is_centred=measure == Measure.SQUARED_DISTANCE)
    points = points_of(KernelSource(both, measure))
    product = CoreProduct(points, geometry.centre, Workspace(points, Table(), _LEAST_SHAPE))
    vectors, targets = np.split(np.arange(len(both)), [len(svm.codes)])
    weights = svm.coefficients.ravel().astype(np.float64)
    products = Products(product, svm.kernel, geometry)
    return products.exactly(targets, vectors, weights, _ALLOWED_ERROR)[0]
