"""An independent check of fitted SVMs, in plain float64 NumPy.

It shares nothing with the solvers but the helpers for sparse rows, in support/sparse.py.

A fit has a coefficient beta for each row, which must lie between the row's bounds lo and hi, and
the coefficients must sum to 0. The check recomputes the kernel K, and from it each row's gradient
g = target - K beta, which a regression also shifts by epsilon. The fit is optimal when its
coefficients are feasible and its intercept b satisfies

    max(g[beta < hi]) <= b <= min(g[beta > lo]).

Its *certificate* says by how much it misses each of these. "Optimality and the stopping rule" in
docs/solver.md derives them. Which backends fail a run by missing it is decided in
benchmarking/checks/verdict.py.

On a large fit, the bounds and the sum are checked for every row, and the gradient for a sample.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from krkgpu.support.arrays import Floats, Ints
from krkgpu.support.measured import Measured
from krkgpu.support.sparse import (
    Narrowing,
    Rows,
    is_sparse,
    row_blocks,
    squared_norms,
    stored_values,
)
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
_LEAST_BLOCK_ROWS = 4
# A fit is sampled if it has more rows than the first of these, and its whole check would take more
# multiplications than the second. An entry's exponential counts as _EXP_TERMS.
_MOST_UNSAMPLED_ROWS = 6000
_MOST_UNSAMPLED_TERMS = 2 * 10**9
_EXP_TERMS = 20
# Each pair checks this share of its rows, and at least so many, as do all pairs together.
_SAMPLED_SHARE = 0.01
_LEAST_SAMPLED_OF_A_PAIR = 20
_LEAST_SAMPLED = 600

# A quick way to the scores of one decision function. It only chooses which rows are checked.
Screen = Callable[[Svm, Rows], Floats]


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
class Sample:
    """How many rows of a large fit were checked. A row counts once in each of its pairs."""

    checked: int
    rows: int


@dataclass(frozen=True)
class Audit:
    """What the check found for some fits of one kernel. The arrays are fits by pairs."""

    certificates: list[Certificate]
    lowest_intercepts: Floats  # The range in which each intercept is optimal.
    highest_intercepts: Floats
    sampled: Sample | None = None  # None if every row was checked.


class Nu(NamedTuple):
    """What the check of some fits with a nu needs besides."""

    values: Floats
    epsilons: Floats | None  # Fits by pairs.


class _Conditions(NamedTuple):
    """The ordinary problem that a fit with a nu has to solve. Each array runs over the fits."""

    limits: Floats
    epsilon: Any
    total: Any = 0.0
    error: Any = 0.0  # By which the second constraint is missed, as a share.
    unit: Any = 1.0  # Turns a violation into the units of the tolerance.
    rounding: float = 0.0  # Of the limits, if they had to be worked out.


def _conditions(
    problem: Problem, beta: Floats, limits: Floats, nu: Nu | None, pair: int
) -> _Conditions:
    formulation = problem.formulation
    if nu is None:
        return _Conditions(limits, formulation.epsilon)
    wanted = nu.values * limits.sum(axis=1)
    if nu.epsilons is None:
        return _Conditions(limits, 0.0, total=wanted, unit=1 / np.minimum(wanted, 1.0))
    size = np.abs(beta).sum(axis=1)
    epsilon = nu.epsilons[:, pair]
    if formulation.is_regression:  # The size may fall short only if there is no tube.
        error = np.where(epsilon > problem.tol, np.abs(size - wanted), size - wanted) / wanted
        return _Conditions(limits, epsilon[:, None], error=error)
    # A nu-SVC is the C-SVC whose C is 1 over its margin. The size of the coefficients shows that C.
    margin = wanted / size
    unit = np.maximum(margin, 1.0)
    return _Conditions(limits / margin[:, None], 0.0, unit=unit, rounding=INFEASIBILITY_LIMIT)


def _sums(
    problem: Problem,
    kernel: Kernel,
    beta: Floats,
    rows: Ints,
    x: Rows,
    checked: Any,
    cache_type: Any,
) -> Floats:
    if problem.matrix is None:
        return _kernel_times(kernel, beta, x, x[checked], cache_type)
    return np.asarray(beta @ problem.matrix[np.ix_(rows, rows[checked])])


def audit(
    problem: Problem,
    kernel: Kernel,
    limits: Floats,
    coefficients: NDArray[Any],
    intercepts: Floats,
    cache_type: Any = np.float64,
    bound_margin: float = 0.0,
    screen: Screen | None = None,
    nu: Nu | None = None,
) -> Audit:
    """Check several fits, along the first axis of the arrays, with the kernel in `cache_type`.

    A limit is the largest size that a row's coefficient may have, 0 for one that did not train.
    A coefficient within `bound_margin` times its limit of a bound, or of zero, counts as there.
    With a `screen`, there must be one fit, and only a sample of its rows is checked for optimality.
    """
    rounding = 4 * float(np.finfo(coefficients.dtype).eps)  # Of a bound of C, in that type.
    violations = np.zeros(intercepts.shape)
    infeasibilities = np.zeros(intercepts.shape)
    lowest_intercepts = intercepts.astype(np.float64)
    highest_intercepts = intercepts.astype(np.float64)
    checked_rows = all_rows = 0
    subproblems = problem.formulation.subproblems(problem.y)
    for pair, (rows, coefficient_rows, terms) in enumerate(subproblems):
        x = problem.x if len(rows) == len(problem.y) else problem.x[rows]
        beta = coefficients[:, coefficient_rows, rows].astype(np.float64)
        asked = _conditions(problem, beta, limits[:, rows], nu, pair)
        epsilon = asked.epsilon
        lo = np.where(terms.sides <= 0, -asked.limits, 0.0)
        hi = np.where(terms.sides >= 0, asked.limits, 0.0)
        near = np.maximum(bound_margin, asked.rounding) * asked.limits
        # The slope of the objective as a coefficient rises, and as it falls, but for K beta. The
        # two differ at 0, and one is infinite where the coefficient cannot go that way.
        rising = terms.targets - np.where(beta >= -near, epsilon, -epsilon)
        falling = terms.targets - np.where(beta > near, epsilon, -epsilon)
        rising[~(beta < hi * (1 - rounding) - near)] = -np.inf
        falling[~(beta > lo * (1 - rounding) + near)] = np.inf
        checked: Any = slice(None)
        if screen:
            count = _sample_size(len(rows), pairs=intercepts.shape[1])
            sums = _screened_sums(screen, kernel, x, beta[0])
            checked = _sample(rising[0] - sums, falling[0] - sums, count)
            checked_rows += len(checked)
            all_rows += len(rows)
        sums = _sums(problem, kernel, beta, rows, x, checked, cache_type)
        top = (rising[:, checked] - sums).max(axis=1, initial=-np.inf)
        bottom = (falling[:, checked] - sums).min(axis=1, initial=np.inf)

        intercept = intercepts[:, pair]
        violation = asked.unit * _violation(top, bottom, intercept)
        violations[:, pair] = np.where(np.isfinite(beta).all(axis=1), violation, np.inf)
        infeasibilities[:, pair] = np.maximum(
            _infeasibility(beta, lo, hi, asked.total), asked.error
        )
        has_range = np.isfinite(top - bottom)
        lowest_intercepts[:, pair] = np.where(has_range, np.minimum(top, bottom), intercept)
        highest_intercepts[:, pair] = np.where(has_range, np.maximum(top, bottom), intercept)
    worst = zip(violations.max(axis=1).tolist(), infeasibilities.max(axis=1).tolist(), strict=True)
    certificates = [Certificate(violation, infeasibility) for violation, infeasibility in worst]
    sampled = Sample(checked_rows, all_rows) if screen else None
    return Audit(certificates, lowest_intercepts, highest_intercepts, sampled)


def is_worth_sampling(problem: Problem, svm: Svm) -> bool:
    """Return whether checking every row of a fit would cost more than the fit."""
    rows = len(problem.y)
    terms_of_entry = _EXP_TERMS + stored_values(problem.x).size // rows
    terms = rows * len(svm.codes) * terms_of_entry
    return rows > _MOST_UNSAMPLED_ROWS and terms > _MOST_UNSAMPLED_TERMS


def _sample_size(rows: int, pairs: int) -> int:
    wanted = max(int(_SAMPLED_SHARE * rows), _LEAST_SAMPLED // pairs, _LEAST_SAMPLED_OF_A_PAIR)
    return min(wanted, rows)


def _screened_sums(screen: Screen, kernel: Kernel, x: Rows, beta: Floats) -> Floats:
    """Return roughly K beta. The intercept of 1 is there because a model's is seldom 0."""
    support = np.flatnonzero(beta)
    codes = np.zeros(len(support), np.int64)
    return screen(Svm(kernel, x[support], codes, beta[None, support], np.ones(1)), x)[0] - 1.0


def _sample(rising: Floats, falling: Floats, count: int) -> Ints:
    """Return so many rows. Half are those nearest the margin or furthest past it, from either side,
    and half are drawn from the rest."""
    quarter = count // 4
    nearest = np.union1d(np.argsort(-rising)[:quarter], np.argsort(falling)[:quarter])
    others = np.setdiff1d(np.arange(len(rising)), nearest)
    drawn = np.random.RandomState(0).choice(others, count - len(nearest), replace=False)
    return np.union1d(nearest, drawn)


def _violation(top: Floats, bottom: Floats, intercept: Floats) -> Floats:
    """Return by how much top <= intercept <= bottom fails; NaN if the intercept is not finite."""
    excess = np.max([top - bottom, top - intercept, intercept - bottom], axis=0)
    return np.where(np.isfinite(intercept), np.maximum(excess, 0.0), np.nan)


def _infeasibility(beta: Floats, lo: Floats, hi: Floats, total: Any) -> Floats:
    """Return the larger of two relative errors: beyond the bounds, and of sum(beta) = total."""
    tiny = np.finfo(np.float64).tiny
    outside = np.maximum(lo - beta, beta - hi).max(axis=1, initial=0.0)
    imbalance = np.abs(beta.sum(axis=1) - total) / np.maximum(np.abs(beta).sum(axis=1), tiny)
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
    step = max(_LEAST_BLOCK_ROWS, _BLOCK_ENTRIES // max(len(support), 1))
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
    # SciPy takes a while to import, and is then much faster.
    if rows.shape[1] > 16 or len(vectors) > _MOST_UNSAMPLED_ROWS:
        from scipy.spatial.distance import cdist

        return cdist(rows, vectors, "sqeuclidean").T
    squares = np.zeros((len(rows), len(vectors)))  # The vectors are usually the more.
    for own, column in zip(vectors.T, rows.T, strict=True):
        squares += (column[:, None] - own) ** 2
    return squares.T


def audit_fits(
    problem: Problem, parts: Sequence[Fits], cache_type: Any = np.float64, bound_margin: float = 0.0
) -> Audit:
    """Check fits on the host that have one kernel and their coefficients, in order."""
    limits = [np.outer(part.c_values, problem.weights(problem.fold(part.fold))) for part in parts]
    nu = None
    if problem.formulation.constraint:
        epsilons = [part.epsilons for part in parts if part.epsilons is not None]
        nu_values = np.concatenate([part.nu_values for part in parts])
        nu = Nu(nu_values, np.concatenate(epsilons) if epsilons else None)
    return audit(
        problem,
        parts[0].kernel,
        np.concatenate(limits),
        np.concatenate([part.coefficients for part in parts]),
        np.concatenate([part.intercepts for part in parts]),
        cache_type,
        bound_margin,
        nu=nu,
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
    screen: Screen | None = None,
) -> Audit:
    """Check the fit on all rows."""
    svm = refit.svm
    assert svm
    coefficients = np.zeros((1, svm.classes - 1, len(problem.y)), svm.coefficients.dtype)
    coefficients[0][:, refit.support] = svm.coefficients
    limits = c * problem.weights(problem.whole)[None]
    return audit(
        problem,
        svm.kernel,
        limits,
        coefficients,
        svm.intercepts[None],
        cache_type,
        bound_margin,
        screen,
    )


def score_error(svm: Svm, x: Rows, scores: NDArray[Any]) -> tuple[float, float]:
    """Return how far scores are from those of one fit's coefficients, and what rounding allows."""
    kernel = svm.kernel
    expected = np.repeat(svm.intercepts[:, None], x.shape[0], axis=1)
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
    size = largest_entry * np.abs(svm.coefficients).sum(dtype=float) + np.abs(svm.intercepts).max()
    return float((_ROUNDINGS * growth * rounding + _PRODUCT_ERROR) * size)
