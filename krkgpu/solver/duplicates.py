"""Rows that occur more than once."""

import numpy as np

from krkgpu.support.arrays import Floats, Ints


class Duplicates:
    """Rows that have the same features and class are solved as one, with the sum of their weights.

    The distinct rows are in the order in which they first appear.
    """

    def __init__(self, x: Floats, y: Ints) -> None:
        whole_rows = np.ascontiguousarray(x).view(f"V{x.shape[1] * x.itemsize}").ravel()
        keys = y * len(y) + np.unique(whole_rows, return_inverse=True)[1]
        _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
        self.distinct = np.sort(firsts)
        self.place = np.searchsorted(self.distinct, firsts[kinds])  # For each row, among those.

    def merge(self, weights: Floats) -> Floats:
        return np.bincount(self.place, weights).astype(np.float64)

    def split(self, merged: Floats, c_values: Floats, weights: Floats) -> Floats:
        """Share out each C's coefficients. Copies fill up in turn, so at most one is free."""
        if len(self.distinct) == len(self.place):
            return merged
        order = np.argsort(self.place, kind="stable")
        sums, before = self.merge(weights), np.empty(len(order))
        before[order] = np.cumsum(weights[order]) - weights[order]
        before -= before[self.distinct][self.place]
        beta, c = merged[..., self.place], c_values[:, None, None]
        alpha, limits = np.abs(beta), c * weights
        shares = np.clip(alpha - c * before, 0.0, limits)
        return np.sign(beta) * np.where(alpha >= c * sums[self.place], limits, shares)
