"""Rows that occur more than once."""

import itertools

import numpy as np

from krkgpu.support.arrays import Floats, Ints
from krkgpu.support.sparse import Rows, is_sparse


class Duplicates:
    """Rows that have the same features and class are solved as one, with the sum of their weights.

    The distinct rows are in the order in which they first appear. More than two classes are kept
    apart, so that a pair's part of a row of distances is two runs of memory.
    """

    def __init__(self, x: Rows, y: Ints) -> None:
        keys = y * len(y) + _kinds_of_row(x)
        _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
        order = np.lexsort((firsts, y[firsts] * (y.max() > 1)))
        self.distinct = firsts[order]
        self.place = np.argsort(order)[kinds]  # For each row, among those.

    def merge(self, weights: Floats) -> Floats:
        return np.bincount(self.place, weights).astype(np.float64)

    def split(self, merged: Floats, c_values: Floats, weights: Floats) -> Floats:
        """Share out each C's coefficients. Copies fill up in turn, so at most one is free."""
        beta = np.take(merged, self.place, axis=-1)
        copies = np.flatnonzero(np.bincount(self.place)[self.place] > 1)
        copies = copies[np.argsort(self.place[copies], kind="stable")]
        places, c = self.place[copies], c_values[:, None, None]
        before = np.cumsum(weights[copies]) - weights[copies]
        before -= before[np.searchsorted(places, places)]
        alpha, limits = np.abs(beta[..., copies]), c * weights[copies]
        shares = np.clip(alpha - c * before, 0.0, limits)
        is_bound = alpha >= c * self.merge(weights)[places]
        beta[..., copies] = np.sign(beta[..., copies]) * np.where(is_bound, limits, shares)
        return beta


def _kinds_of_row(x: Rows) -> Ints:
    if not is_sparse(x):
        whole_rows = np.ascontiguousarray(x).view(f"V{x.shape[1] * x.itemsize}").ravel()
        return np.unique(whole_rows, return_inverse=True)[1]
    spans, kinds = itertools.starmap(slice, itertools.pairwise(x.indptr)), dict[bytes, int]()
    rows = (x.indices[span].tobytes() + x.data[span].tobytes() for span in spans)
    return np.array([kinds.setdefault(row, len(kinds)) for row in rows])
