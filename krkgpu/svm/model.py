"""A fitted SVM as plain arrays."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from krkgpu.support.arrays import Array, ArrayModule, Floats, Ints
from krkgpu.support.sparse import Rows, is_sparse, row_blocks, stored_values
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.votes import Decisions, pairs_by_class

# Kernel entries formed at once: few enough for a processor's cache, or enough to fill a GPU.
_HOST_BLOCK = 2**16
_DEVICE_BLOCK = 2**24
_SPARSE_BLOCK = 2**20  # Enough to pay for SciPy's calls.
_MIN_BLOCK_ROWS = 64
_EXP_TERMS = 20  # An exponential costs about so many multiplications.


@dataclass(frozen=True)
class Svm:
    """A pair's score is its intercept, plus the sum over its vectors of coefficient times kernel.

    As in LIBSVM, a vector has a coefficient against each other class, in the order of the classes.
    It is positive where the vector's own class is the second of the pair. Several fits on the same
    vectors may be stacked along a first axis of `coefficients` and `intercepts`.
    """

    kernel: Kernel
    vectors: Rows
    codes: Ints  # The class of each vector.
    coefficients: NDArray[Any]  # Classes less one, by vectors, in the type that the solver had.
    intercepts: Floats

    @property
    def classes(self) -> int:
        return int(self.coefficients.shape[-2]) + 1

    @property
    def terms_per_row(self) -> int:
        """About how many multiplications the kernel entries of one row take."""
        return int(stored_values(self.vectors).size) + _EXP_TERMS * len(self.codes)

    def scores(self, x: Rows, xp: ArrayModule = np) -> Array:
        """Return pairs by rows. Rows, dense or sparse, go in blocks, to bound the memory."""
        rows = x.shape[0]
        scores = xp.empty((*self.intercepts.shape, rows))
        scores[...] = xp.asarray(self.intercepts[..., None])
        if len(self.codes) == 0:
            return scores
        order = np.argsort(self.codes, kind="stable")
        class_ends = np.bincount(self.codes).cumsum().tolist()
        entries = self.kernel.entries_with(self.vectors[order], xp)
        weights = self.coefficients[..., order].astype(np.float64).reshape(-1, len(order))
        weights = xp.asarray(weights)
        sums_shape = (*self.intercepts.shape[:-1], self.classes - 1, -1)
        step = self._block_rows(xp)
        for first in range(0, rows, step):
            part = slice(first, first + step)
            matrix = entries(x[part]).T
            for code, (start, end) in enumerate(itertools.pairwise([0, *class_ends])):
                sums = weights[:, start:end] @ matrix[start:end]
                its_pairs = xp.asarray(pairs_by_class(self.classes)[code])
                scores[..., its_pairs, part] += sums.reshape(sums_shape)
        return scores

    def _block_rows(self, xp: ArrayModule) -> int:
        """Return how many rows to score at once."""
        if is_sparse(self.vectors):
            return max(_MIN_BLOCK_ROWS, _SPARSE_BLOCK // len(self.codes))
        entries = _HOST_BLOCK if xp is np else _DEVICE_BLOCK
        return int(max(_MIN_BLOCK_ROWS, entries // max(self.vectors.shape)))

    def decisions(self, x: Rows) -> Decisions:
        """Vote on a block of rows at a time, so that the scores of all pairs are never held."""
        blocks = row_blocks(x.shape[0], self.intercepts.size)
        return Decisions.joined(Decisions.of(self.scores(x[part])) for part in blocks)

    def reordered(self, order: Ints) -> "Svm":
        """Return one fit with its classes in another order: class k is the old class order[k]."""
        codes = np.argsort(order)[self.codes]
        new_rows = np.arange(self.classes - 1)[:, None]
        others = new_rows + (new_rows >= codes)  # The class that each coefficient is against.
        old_rows = coefficient_row(order[others], self.codes)
        sizes = np.abs(np.take_along_axis(self.coefficients, old_rows, 0))
        coefficients = np.where(codes > others, sizes, -sizes)

        pairs = np.triu_indices(self.classes, 1)
        between = np.zeros((self.classes, self.classes))
        between[pairs] = self.intercepts
        intercepts = (between - between.T)[np.ix_(order, order)][pairs]
        return Svm(self.kernel, self.vectors, codes, coefficients, intercepts)


def coefficient_row(other: Any, own: Any) -> Any:
    """Return the row of `Svm.coefficients` in which a vector of class `own` meets class `other`."""
    return other - (other > own)


def svm_of_rows(
    kernel: Kernel, x: Rows, y: Ints, coefficients: NDArray[Any], intercepts: NDArray[Any]
) -> tuple[Svm, Ints]:
    """Return the model of the rows that have a coefficient other than zero, and those rows."""
    support = np.flatnonzero(coefficients.any(axis=tuple(range(coefficients.ndim - 1))))
    kept = coefficients[..., support]
    return Svm(kernel, x[support], y[support], kept, intercepts.astype(np.float64)), support
