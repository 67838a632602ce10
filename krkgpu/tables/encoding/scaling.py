"""From encoded rows to an SVM's inputs: one-hot features, filled gaps, and scaling.

All of it is fitted to the training rows alone, and is then applied to any rows.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from krkgpu.support.arrays import Floats, Ints
from krkgpu.support.errors import InputError
from krkgpu.support.limits import check_data_size, could_be_dense
from krkgpu.support.sparse import Rows, compressed, dense, is_sparse, locate, row_blocks
from krkgpu.tables.columns import CATEGORY, NUMBER, Column, Schema

UNSEEN_CATEGORY = "{} with a category that no training row has, set to zeros"
_NOT_A_CATEGORY = -2
# In a KRK table, each distance is between a feature in _FIRST and the one below it in _SECOND.
_FIRST = [0, 1, 0, 1, 2, 3]
_SECOND = [2, 3, 4, 5, 4, 5]


@dataclass(frozen=True)
class Features:
    """A feature is a column's number, or 1 where the column has a certain category."""

    source: Ints  # The column of each feature.
    code: Ints  # Its category, or _NOT_A_CATEGORY.
    means: Floats  # What a missing value becomes.
    distances: bool  # Whether the six distances between the pieces follow.

    @property
    def count(self) -> int:
        if self.distances:
            return len(self.source) + len(_FIRST)
        return len(self.source)

    def apply(self, x: Floats) -> Floats:
        features = _one_hot(x, self.source, self.code)
        np.copyto(features, self.means, where=np.isnan(features))
        if self.distances:
            return np.hstack([features, np.abs(features[:, _FIRST] - features[:, _SECOND])])
        return features

    def count_unseen(self, x: Floats) -> int:
        """Count the values whose category no training row has. They become zeros."""
        unseen = 0
        for k in np.unique(self.source[self.code != _NOT_A_CATEGORY]):
            is_known = np.isin(x[:, k], self.code[self.source == k])
            unseen += int((~is_known & ~np.isnan(x[:, k])).sum())
        return unseen


def fit_features(x: Floats, schema: Schema, feature_set: str) -> Features:
    """Return a feature for each number, and one for each category that these rows have."""
    if feature_set == "distances" and not _are_coordinates(schema.columns):
        raise InputError("--features distances needs the six coordinates of a KRK table, in order")
    codes: list[Any] = []
    for values, column in zip(x.T, schema.columns, strict=True):
        if np.isnan(values).all():
            raise InputError(f"column {column.name} has no value in any training row; use --drop")
        if column.kind == CATEGORY:
            codes.append(np.unique(values[~np.isnan(values)]))
        else:
            codes.append([_NOT_A_CATEGORY])
    source = np.repeat(np.arange(len(codes)), [len(each) for each in codes])
    code = np.concatenate(codes).astype(np.int64)
    means = np.nanmean(_one_hot(x, source, code), axis=0)
    return Features(source, code, means, feature_set == "distances")


def _are_coordinates(columns: list[Column]) -> bool:
    """Return whether the columns could be the file and the rank of each of three pieces."""
    has_categories = any(column.kind == CATEGORY for column in columns)
    ranks_are_numbers = all(column.kind == NUMBER for column in columns[1::2])
    return len(columns) == 6 and ranks_are_numbers and not has_categories


def _one_hot(x: Floats, source: Ints, code: Ints) -> Floats:
    check_data_size("the data, once encoded,", len(x), len(source))
    features = np.take(x, source, axis=1)
    text = code != _NOT_A_CATEGORY
    given = features[:, text]
    features[:, text] = np.where(np.isnan(given), np.nan, given == code[text])
    return features


@dataclass(frozen=True)
class Scaling:
    # The least value goes first, which is exact for whole numbers. So a column counted from 0
    # gives the same result, to the last bit, as one counted from 1.
    origin: Floats
    centre: Floats
    spread: Floats

    def apply(self, x: Floats) -> Floats:
        scaled = x - self.origin
        scaled -= self.centre
        scaled /= self.spread
        return scaled


def fit_scaling(x: Floats, method: str) -> Scaling:
    """Return z-scores (divisor n - 1), a map onto [-1, 1], or no change."""
    if method == "none":
        return Scaling(np.zeros(x.shape[1]), np.zeros(x.shape[1]), np.ones(x.shape[1]))
    origin = x.min(axis=0)
    shifted = np.ascontiguousarray(x - origin)  # A constant column is now exactly zero.
    if method == "minmax":
        centre = spread = shifted.max(axis=0) / 2
    else:
        centre = shifted.mean(axis=0)
        spread = shifted.std(axis=0, ddof=1)
    return Scaling(origin, centre, np.where(spread == 0, 1.0, spread))


@dataclass(frozen=True)
class DenseEncoding:
    features: Features
    scaling: Scaling

    @property
    def count(self) -> int:
        return self.features.count

    def count_unseen(self, x: Rows, rows: Ints | slice = slice(None)) -> int:
        has_categories = (self.features.code != _NOT_A_CATEGORY).any()
        return self.features.count_unseen(x[rows]) if has_categories else 0

    def apply(self, x: Rows, rows: Ints | slice = slice(None)) -> Floats:
        """Encode these rows, a block at a time."""
        rows = np.arange(x.shape[0])[rows]
        check_data_size("the data, once encoded,", len(rows), self.count)
        inputs = np.empty((len(rows), self.count))
        for part in row_blocks(len(rows), 16 * self.count):  # Small ones stay in the cache.
            inputs[part] = self.scaling.apply(self.features.apply(dense(x[rows[part]])))
        return inputs


@dataclass(frozen=True)
class SparseEncoding:
    """Scaling with no centring, which leaves zeros as they are.

    Distances are the same without centring, and so are the scores of a linear SVM.
    """

    count: int
    # The columns that the training rows use. The others have a mean of 0 and a spread of 1.
    columns: Ints
    means: Floats  # What a missing value becomes.
    spread: Floats

    def count_unseen(self, x: Rows, rows: Ints | slice = slice(None)) -> int:
        return 0

    def apply(self, x: Rows, rows: Ints | slice = slice(None)) -> Rows:
        inputs = compressed(x[rows])
        places, known = locate(self.columns, inputs.indices)
        places[~known] = -1
        means = np.append(self.means, 0.0)[places]
        spread = np.append(self.spread, 1.0)[places]
        inputs.data = np.where(np.isnan(inputs.data), means, inputs.data) / spread
        return inputs


Encoding: TypeAlias = DenseEncoding | SparseEncoding


def fit_encoding(
    x: Rows, schema: Schema, feature_set: str, method: str, needs_centring: str | None
) -> Encoding:
    """Fit the encoding to the training rows `x`.

    `needs_centring` names the option, if any, for which sparse rows must be dense to be scaled.
    """
    if is_sparse(x) and feature_set == "raw":
        if method == "none" or not needs_centring:
            return _fit_sparse(x, method)
        if not could_be_dense(*x.shape):
            raise InputError(
                f"with {needs_centring}, --scale {method} would make these sparse rows dense, and "
                "they are too many for that; use --scale none"
            )
    x = dense(x)
    features = fit_features(x, schema, feature_set)
    return DenseEncoding(features, fit_scaling(features.apply(x), method))


def _fit_sparse(x: Rows, method: str) -> SparseEncoding:
    n = x.shape[0]
    gaps = np.isnan(x.data)
    columns, places, counts = np.unique(x.indices, return_inverse=True, return_counts=True)

    def sums(values: Any) -> Floats:
        return np.bincount(places, values, len(columns)).astype(np.float64)

    means = sums(np.where(gaps, 0.0, x.data)) / np.maximum(n - sums(gaps), 1)
    values = np.where(gaps, means[places], x.data)
    has_zeros = counts < n
    low = np.where(has_zeros, 0.0, np.inf)
    high = np.where(has_zeros, 0.0, -np.inf)
    np.minimum.at(low, places, values)
    np.maximum.at(high, places, values)
    spread = (high - low) / 2
    if method == "zscore":
        of_stored = sums((values - means[places]) ** 2)
        of_zeros = (n - counts) * means**2
        spread = np.sqrt((of_stored + of_zeros) / (n - 1))
    spread = np.where((high > low) & (spread > 0) & (method != "none"), spread, 1.0)
    return SparseEncoding(x.shape[1], columns.astype(np.int64), means, spread)
