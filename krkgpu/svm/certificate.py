"""An independent check of fitted SVMs, in plain float64 NumPy.

It shares nothing with the solvers but the helpers for sparse rows, in support/sparse.py.

A fit has a coefficient beta for each row, which must lie between the row's bounds lo and hi, and
the coefficients must sum to 0. The check recomputes the kernel K, and from it each row's gradient
g = target - K beta, which a regression also shifts by epsilon. The fit is optimal when its
coefficients are feasible and its offset b satisfies

    max(g[beta < hi]) <= b <= min(g[beta > lo]).

Its *certificate* says by how much it misses each of these. "Optimality and the stopping rule" in
docs/solver.md derives them. Which backends fail a run by missing it is decided in
harness/verdict.py.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from krkgpu.support.arrays import Floats
from krkgpu.support.sparse import Narrowing, Rows, is_sparse, row_blocks, squared_norms
from krkgpu.support.stored import Measured
from krkgpu.svm.kernel import RBF, Kernel
from krkgpu.svm.model import Svm
from krkgpu.svm.problem import Cell, Fits, Problem, Refit
from krkgpu.svm.votes import pairs_by_class

# Our solvers stop below the tolerance by their own gradient; the rest allows for its rounding.
TOLERANCE_MARGIN = 1.1
# The bounds and the zero sum hold to rounding: float64 gives about 1e-13, float32 about 1e-7.
INFEASIBILITY_LIMIT = 1e-9
# A score's error, against the sum of the sizes of its terms: so many roundings of its number type,
# and what is left of distances that come from a matrix product.
_ROUNDINGS = 8
_PRODUCT_ERROR = 1e-12
_BLOCK_ENTRIES = 2**16


@dataclass(frozen=True)
class Certificate:
    """How far one fit is from optimal. With several pairs, each figure is the worst of theirs."""

    violation: Measured  # The largest violation of the KKT conditions, in units of the score.
    infeasibility: Measured  # The larger relative error, of the bounds or of the zero sum.

    def meets(self, tol: float) -> bool:
        return (
            self.violation <= TOLERANCE_MARGIN * tol and self.infeasibility <= INFEASIBILITY_LIMIT
        )


@dataclass(frozen=True)
class Audit:
    """What the check found for some fits of one kernel. The arrays are fits by pairs."""

    certificates: list[Certificate]
    lowest_offsets: Floats  # The range in which each offset is optimal.
    highest_offsets: Floats


def audit(
    problem: Problem,
    kernel: Kernel,
    limits: Floats,
    coefficients: NDArray[Any],
    offsets: Floats,
    cache_type: Any = np.float64,
    bound_margin: float = 0.0,
) -> Audit:
    """Check several fits, along the first axis of the arrays, with the kernel in `cache_type`.

    A limit is the largest size that a row's coefficient may have, 0 for one that did not train.
    A coefficient within `bound_margin` times its limit of a bound, or of zero, counts as there.
    """
    rounding = 4 * float(np.finfo(coefficients.dtype).eps)  # Of a bound of C, in that type.
    epsilon = problem.formulation.epsilon
    violations = np.zeros(offsets.shape)
    infeasibilities = np.zeros(offsets.shape)
    lowest_offsets = offsets.astype(np.float64)
    highest_offsets = offsets.astype(np.float64)
    subproblems = problem.formulation.subproblems(problem.y)
    for pair, (rows, coefficient_rows, terms) in enumerate(subproblems):
        x = problem.x[rows]
        beta = coefficients[:, coefficient_rows, rows].astype(np.float64)
        lo = np.where(terms.sides <= 0, -limits[:, rows], 0.0)
        hi = np.where(terms.sides >= 0, limits[:, rows], 0.0)
        residuals = terms.targets - _kernel_times(kernel, beta, x, x, cache_type)
        near = bound_margin * limits[:, rows]
        # The slope of the objective as a coefficient rises, and as it falls. They differ at 0.
        rising = residuals - np.where(beta >= -near, epsilon, -epsilon)
        falling = residuals - np.where(beta > near, epsilon, -epsilon)
        top = rising.max(axis=1, where=beta < hi * (1 - rounding) - near, initial=-np.inf)
        bottom = falling.min(axis=1, where=beta > lo * (1 - rounding) + near, initial=np.inf)

        offset = offsets[:, pair]
        violation = _violation(top, bottom, offset)
        violations[:, pair] = np.where(np.isfinite(beta).all(axis=1), violation, np.inf)
        infeasibilities[:, pair] = _infeasibility(beta, lo, hi)
        has_range = np.isfinite(top - bottom)
        lowest_offsets[:, pair] = np.where(has_range, np.minimum(top, bottom), offset)
        highest_offsets[:, pair] = np.where(has_range, np.maximum(top, bottom), offset)
    worst = zip(violations.max(axis=1).tolist(), infeasibilities.max(axis=1).tolist(), strict=True)
    certificates = [Certificate(violation, infeasibility) for violation, infeasibility in worst]
    return Audit(certificates, lowest_offsets, highest_offsets)


def _violation(top: Floats, bottom: Floats, offset: Floats) -> Floats:
    """Return by how much top <= offset <= bottom fails; NaN if the offset is not finite."""
    excess = np.max([top - bottom, top - offset, offset - bottom], axis=0)
    return np.where(np.isfinite(offset), np.maximum(excess, 0.0), np.nan)


def _infeasibility(beta: Floats, lo: Floats, hi: Floats) -> Floats:
    """Return the larger of two relative errors: beyond the bounds, and of sum(beta) = 0."""
    tiny = np.finfo(np.float64).tiny
    outside = np.maximum(lo - beta, beta - hi).max(axis=1, initial=0.0)
    imbalance = np.abs(beta.sum(axis=1)) / np.maximum(np.abs(beta).sum(axis=1), tiny)
    return np.maximum(outside / np.maximum(-lo, hi).max(axis=1, initial=tiny), imbalance)


def _kernel_times(
    kernel: Kernel, beta: Floats, vectors: Rows, x: Rows, cache_type: Any = np.float64
) -> Floats:
    """Return beta @ K(vectors, x).

    K is formed in blocks, and its distances come from differences, which cancel no digits.
    """
    support = np.flatnonzero(np.any(beta != 0, axis=0))
    vectors = vectors[support]
    weights = beta[:, support]
    count = x.shape[0]
    step = max(1, _BLOCK_ENTRIES // max(len(support), 1))
    if is_sparse(vectors):
        step *= 32  # Enough to pay for SciPy's calls.
        narrowing = Narrowing(vectors)
        vectors, x = narrowing.apply(vectors), narrowing.apply(x)
    product = np.empty((len(beta), count))
    for start in range(0, count, step):
        rows = x[start : start + step]
        if kernel.name == RBF:
            # The floor keeps out subnormal numbers, which are slow and far too small to matter.
            entries = np.exp(np.maximum(-kernel.gamma * _squared_distances(vectors, rows), -500))
        else:
            entries = (kernel.gamma * _products(vectors, rows) + kernel.coef0) ** kernel.degree
        product[:, start : start + step] = weights @ entries.astype(cache_type, copy=False)
    return product


def _products(vectors: Rows, rows: Rows) -> Floats:
    products = vectors @ rows.T
    return products.toarray() if is_sparse(products) else products


def _squared_distances(vectors: Rows, rows: Rows) -> Floats:
    if is_sparse(rows):  # There, differences are taken only where products would cancel digits.
        norms = np.add.outer(squared_norms(vectors), squared_norms(rows))
        squares = norms - 2 * _products(vectors, rows)
        i, j = np.nonzero(squares < norms / 256)
        for part in row_blocks(len(i), rows.nnz // rows.shape[0]):
            squares[i[part], j[part]] = squared_norms(vectors[i[part]] - rows[j[part]])
        return squares
    if rows.shape[1] > 16:  # SciPy takes a while to import, and is then much faster.
        from scipy.spatial.distance import cdist

        return cdist(vectors, rows, "sqeuclidean")
    squares = np.zeros((len(vectors), len(rows)))
    for own, column in zip(vectors.T, np.ascontiguousarray(rows.T), strict=True):
        squares += (own[:, None] - column) ** 2
    return squares


def audit_fits(
    problem: Problem, parts: Sequence[Fits], cache_type: Any = np.float64, bound_margin: float = 0.0
) -> Audit:
    """Check fits on the host that have one kernel and their coefficients, in order."""
    limits = [np.outer(part.c_values, problem.weights(problem.fold(part.fold))) for part in parts]
    return audit(
        problem,
        parts[0].kernel,
        np.concatenate(limits),
        np.concatenate([part.coefficients for part in parts]),
        np.concatenate([part.offsets for part in parts]),
        cache_type,
        bound_margin,
    )


def certify_fits(problem: Problem, fits: Iterable[Fits]) -> dict[Cell, list[Certificate]]:
    """Return the certificates of each cell's folds, for the fits that have coefficients."""
    by_kernel = defaultdict(list)
    for part in fits:
        if part.coefficients is not None:
            by_kernel[part.kernel].append(part)
    found = defaultdict(list)
    for parts in by_kernel.values():
        certificates = audit_fits(problem, [part.on_host() for part in parts]).certificates
        cells = [cell for part in parts for cell in part.cells]
        for cell, certificate in zip(cells, certificates, strict=True):
            found[cell].append(certificate)
    return dict(found)


def audit_refit(
    problem: Problem,
    c: float,
    refit: Refit,
    cache_type: Any = np.float64,
    bound_margin: float = 0.0,
) -> Audit:
    """Check the fit on all rows."""
    svm = refit.svm
    assert svm
    coefficients = np.zeros((1, svm.classes - 1, len(problem.y)), svm.coefficients.dtype)
    coefficients[0][:, refit.support] = svm.coefficients
    limits = c * problem.weights(problem.whole)[None]
    return audit(
        problem, svm.kernel, limits, coefficients, svm.offsets[None], cache_type, bound_margin
    )


def score_error(svm: Svm, x: Rows, scores: NDArray[Any]) -> tuple[float, float]:
    """Return how far scores are from those of one fit's coefficients, and what rounding allows."""
    kernel = svm.kernel
    expected = np.repeat(svm.offsets[:, None], x.shape[0], axis=1)
    for code in np.unique(svm.codes).tolist():
        own = svm.codes == code
        sums = _kernel_times(kernel, svm.coefficients[:, own].astype(float), svm.vectors[own], x)
        expected[pairs_by_class(svm.classes)[code]] += sums
    error = float(np.abs(scores - expected).max(initial=0.0))
    return error, _allowed_error(svm, x, scores)


def _allowed_error(svm: Svm, x: Rows, scores: NDArray[Any]) -> float:
    """Bound the rounding error of a score, from its number type and the sizes of its terms."""
    kernel = svm.kernel
    norm = max(squared_norms(rows).max(initial=0.0) for rows in (x, svm.vectors))
    if kernel.name == RBF:  # A library's distances may lose digits to the rows' own size.
        largest_entry = 1.0
        growth = 1 + kernel.gamma * norm
    else:
        largest_entry = (kernel.gamma * norm + abs(kernel.coef0)) ** kernel.degree
        growth = kernel.degree
    rounding = max(float(np.finfo(each.dtype).eps) for each in (svm.coefficients, scores))
    size = largest_entry * np.abs(svm.coefficients).sum(dtype=float) + np.abs(svm.offsets).max()
    return float((_ROUNDINGS * growth * rounding + _PRODUCT_ERROR) * size)
