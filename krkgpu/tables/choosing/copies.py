"""Copies of rows. Those that chance cannot explain must stay on one side of every split."""

from typing import Any

import numpy as np

from krkgpu.support.arrays import Floats, Ints
from krkgpu.support.sparse import Rows, is_sparse, row_blocks, row_sums
from krkgpu.tables.choosing.identifiers import explained

_ODD = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio, which mixes bits well.
_LEAST_SHARE = 0.02  # Fewer copies move no score by more than its noise.
_BY_CHANCE = 0.02  # A row is explained if chance would make more copies of it than this.
_COMMON_SHARE, _COMMON_ROWS = 0.05, 20  # So many equal rows are a usual value, such as all zeros.
_SAME_LABELS = 0.5
_FIRST_COLUMNS, _SAMPLE_ROWS = 2, 1000


def fingerprints(x: Rows) -> Any:
    """Return 64 bits for each row, the same whether the rows are dense or sparse."""

    def mixed(values: Floats, columns: Any) -> Any:
        plain = np.where(np.isnan(values), np.inf, values) + 0.0  # That turns -0.0 into 0.0.
        bits = plain.view(np.uint64)
        for factor in (_ODD * (2 * columns.astype(np.uint64) + 1), _ODD):
            bits = (bits ^ bits >> 32) * factor
        return bits ^ bits >> 32

    if is_sparse(x):
        return row_sums(x, mixed(x.data, x.indices))
    blocks = row_blocks(x.shape[0], 32 * x.shape[1])  # Small ones stay in the cache.
    return np.concatenate([mixed(x[part], np.arange(x.shape[1])).sum(axis=1) for part in blocks])


def _has_many_repeats(keys: Any) -> bool:
    return bool(np.count_nonzero(np.diff(np.sort(keys)) == 0) >= _LEAST_SHARE * len(keys))


def _most_varied_columns(x: Floats) -> Floats:
    """Rows that differ in these few are no copies, which is quick to see."""
    different = np.count_nonzero(np.diff(np.sort(x[:_SAMPLE_ROWS], axis=0), axis=0), axis=0)
    return x[:, np.argsort(-different, kind="stable")[:_FIRST_COLUMNS]]


def _equal_to_each(keys: Any) -> Ints:
    _, codes, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.asarray(counts[codes])


def groups_of_copies(x: Rows, y: Any) -> Ints | None:
    """Return a number for each row, which its copies share, or None if few are unexplained."""
    rows = x.shape[0]
    if not is_sparse(x) and not _has_many_repeats(fingerprints(_most_varied_columns(x))):
        return None
    keys = fingerprints(x)
    if not _has_many_repeats(keys):
        return None
    _, first_rows, codes, counts = np.unique(keys, True, True, True)
    copies = counts[codes]
    is_common = copies > max(_COMMON_ROWS, _COMMON_SHARE * rows)
    is_unexplained = (copies > 1) & ~is_common & (_copies_by_chance(x, copies) <= _BY_CHANCE)
    groups = np.where(is_unexplained, first_rows[codes], np.arange(rows))
    if not _has_many_repeats(groups):
        return None
    own_labels = y[is_unexplained]
    agree = (
        len(np.unique(own_labels)) == 1
        or explained(groups[is_unexplained], own_labels) >= _SAME_LABELS
    )
    return groups if agree else None


def _copies_by_chance(x: Rows, copies: Ints) -> Floats:
    """Return how many copies of each row are to be expected.

    One estimate takes the columns to be independent. The other takes only the two halves of a row
    to be so, which allows for one-hot columns and the like. The greater counts.
    """
    rows, width = x.shape
    if is_sparse(x):  # A row of few values, or of none, can recur by itself.
        return np.where(np.diff(x.indptr) > 3, 0.0, 1.0)
    by_columns = np.full(rows, float(rows))
    for values in x.T:
        by_columns *= _equal_to_each(values) / rows
    halves = (x[:, : width // 2], x[:, width // 2 :])
    first, second = (_equal_to_each(fingerprints(half)) - copies for half in halves)
    return np.asarray(np.maximum(by_columns, first * second / rows))
