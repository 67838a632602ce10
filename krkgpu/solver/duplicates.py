"""Rows that occur more than once."""

from typing import Any

import numpy as np

from krkgpu.solver.cpu.library import core
from krkgpu.solver.cpu.points import bare_points
from krkgpu.solver.cpu.structs import Copies, address_of
from krkgpu.support.arrays import Floats, Ints
from krkgpu.support.sparse import Rows

_MOST_VALUES_SORTED = 2**22  # Sorting copies them.


class Duplicates:
    """Rows that have the same features and label are solved as one, with the sum of their weights.

    The distinct rows are in the order in which they first appear. More than two classes are kept
    apart unless the data is large, so that a pair's part of a row of distances is two runs of
    memory. That changes no result.
    """

    def __init__(self, x: Rows, y: Any, classes: int, merges: bool = True) -> None:
        first_of, count = _first_copies(x, y) if merges else (np.arange(len(y)), len(y))
        self._has_copies = count < len(y)
        is_sorted = merges and classes > 2 and x.size <= _MOST_VALUES_SORTED
        self._is_identity = not (self._has_copies or is_sorted)
        self.distinct = first_of
        self.place = first_of  # For each row, its place among the distinct ones.
        if self._is_identity:
            return
        if self._has_copies:
            self.distinct = np.flatnonzero(first_of == np.arange(len(y)))
        if is_sorted:
            self.distinct = self.distinct[y[self.distinct].argsort(kind="stable")]
        places = np.empty(len(y), np.int64)
        places[self.distinct] = np.arange(count)
        self.place = places[first_of]

    def of_points(self, of_rows: Any) -> Any:
        """Return the part of an array that belongs to the distinct rows. It may be no copy."""
        return of_rows if self._is_identity else of_rows[self.distinct]

    def merge(self, weights: Floats) -> Floats:
        """Return the weight of each distinct row, which is the sum of its copies'."""
        if self._is_identity:
            return weights
        return np.asarray(np.bincount(self.place, weights), np.float64)

    def split(self, merged: Floats, c_values: list[float], weights: Floats) -> Floats:
        """Share out each C's coefficients. Copies fill up in turn, so at most one is free."""
        if self._is_identity:
            return merged
        if not self._has_copies:
            return merged.take(self.place, axis=-1)
        shares = np.empty((*merged.shape[:-1], len(self.place)))
        copies = Copies(
            place=self.place,
            weights=weights,
            merged_weights=self.merge(weights),
            c_values=np.array(c_values, np.float64),
            merged=merged.copy(),
            shares=shares,
        )
        core().share_out(copies)
        return shares


def _first_copies(x: Rows, y: Any) -> tuple[Ints, int]:
    """Return for each row the first that has its features and its label, and how many differ."""
    labels = y.astype(np.float64)
    table = np.zeros(2 * len(y) + 1, np.int64)
    first_of = np.empty(len(y), np.int64)
    count = core().first_copies(
        bare_points(x), address_of(labels), address_of(table), len(table), address_of(first_of)
    )
    return first_of, count
