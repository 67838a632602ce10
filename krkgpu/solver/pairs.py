"""The rows of every pair of classes, one pair after another in a flat array."""

from typing import NamedTuple, Self

import numpy as np

from krkgpu.support.arrays import Floats, Ints, Mask
from krkgpu.svm.model import coefficient_row
from krkgpu.svm.votes import pairs_of

_SIGNS = np.array([-1.0, 1.0])


class PairLayout(NamedTuple):
    """Pair k has the places from starts[k] to starts[k + 1]."""

    classes: int
    starts: Ints
    rows: Ints
    signs: Floats  # 1 for a row of its pair's second class, and -1 for one of the first.
    coefficient_rows: Ints  # For each place, the row of `Svm.coefficients` that it belongs to.

    @classmethod
    def of(cls, codes: Ints, classes: int, used: Mask | None = None) -> Self:
        """Lay out the rows. Two classes keep them all, in their order.

        With more, a pair has its first class first, and only the rows that are `used`. It is empty
        if either class has none.
        """
        count = len(codes)
        if classes == 2:
            starts = np.array([0, count])
            return cls(2, starts, np.arange(count), _SIGNS[codes], np.zeros(count, np.int64))
        rows = np.arange(count) if used is None else used.nonzero()[0]
        codes = codes[rows]
        by_class = rows[codes.argsort(kind="stable")]
        counts = np.bincount(codes, minlength=classes)
        pairs = pairs_of(classes)
        lengths = counts[pairs]
        if not counts.all():
            lengths[(lengths == 0).any(axis=1)] = 0
        # Each pair is two runs of places, and each run is a copy of one class's part of `by_class`.
        run_lengths = lengths.ravel()
        run_ends = run_lengths.cumsum()
        own = pairs.ravel()  # The class of each run,
        other = pairs[:, ::-1].ravel()  # and the class that it is paired with.
        shifts = (counts.cumsum()[own] - run_ends).repeat(run_lengths)
        return cls(
            classes,
            starts=np.concatenate([[0], run_ends[1::2]]),
            rows=by_class[np.arange(run_ends[-1]) + shifts],
            signs=np.where(own > other, 1.0, -1.0).repeat(run_lengths),
            coefficient_rows=coefficient_row(other, own).repeat(run_lengths),
        )

    def by_pairs(self, coefficients: Floats) -> Floats:
        """Turn stacked `Svm.coefficients` into fits by places. The layout must have all rows."""
        if self.classes == 2:
            return coefficients[:, 0]
        return coefficients[:, self.coefficient_rows, self.rows]

    def by_classes(self, by_pairs: Floats, rows: int) -> Floats:
        """Turn fits by places into stacked `Svm.coefficients`, for so many rows."""
        if self.classes == 2:
            return by_pairs[:, None]
        coefficients = np.zeros((len(by_pairs), self.classes - 1, rows))
        coefficients[:, self.coefficient_rows, self.rows] = by_pairs
        return coefficients
