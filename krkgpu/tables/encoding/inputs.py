"""The whole way from a table's encoded rows to an SVM's inputs, dense or sparse.

All of it is fitted to the training rows alone, and is then applied to any rows.
"""

import itertools
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from krkgpu.support.arrays import Floats, Ints
from krkgpu.support.errors import InputError
from krkgpu.support.limits import check_data_size, could_be_dense
from krkgpu.support.sparse import (
    Rows,
    compressed,
    dense,
    is_sparse,
    locate,
    row_blocks,
    side_by_side,
    squared_norms,
)
from krkgpu.tables.columns import NUMBER, Schema
from krkgpu.tables.encoding.expansion import VALUE, Features, Labels, fit_features
from krkgpu.tables.encoding.scaling import (
    AUTO,
    Scaling,
    fit_scaling,
    fit_suitable_scaling,
    pixels_among,
)

# How sparse rows are scaled. Under the last two, a column that no training row uses is left out.
EACH_COLUMN, ONE_SCALE, TF_IDF = "each column", "one scale", "tf-idf"
_LEAST_WORDS, _MOST_DENSITY, _MOST_COUNT = 50, 0.3, 10_000  # Of a table of counts.
_LARGE_COLUMN = 10  # Its values reach so many times those of the usual one.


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
    method: str = EACH_COLUMN

    def apply(self, x: Rows, rows: Ints | slice = slice(None)) -> Rows:
        inputs = compressed(x[rows])
        places, known = locate(self.columns, inputs.indices)
        places[~known] = -1
        means = np.append(self.means, 0.0)[places]
        spread = np.append(self.spread, 1.0 if self.method == EACH_COLUMN else np.inf)[places]
        values = np.where(np.isnan(inputs.data), means, inputs.data)
        if self.method == TF_IDF:
            values = np.where(values >= 1, 1 + np.log(np.maximum(values, 1)), values)
        inputs.data = values / spread
        inputs.eliminate_zeros()
        if self.method == TF_IDF:
            inputs.data /= np.repeat(np.sqrt(squared_norms(inputs)), np.diff(inputs.indptr))
        return inputs


@dataclass(frozen=True)
class DenseEncoding:
    """That of a table's columns. The words of any free text follow, and make the inputs sparse."""

    features: Features
    scaling: Scaling
    texts: tuple[SparseEncoding, ...] = ()

    @property
    def count(self) -> int:
        return self.features.count + sum(text.count for text in self.texts)

    def apply(self, x: Rows, rows: Ints | slice = slice(None)) -> Rows:
        """Encode these rows, a block at a time."""
        rows = np.arange(x.shape[0])[rows]
        x, counts = _without_words(x, [text.count for text in self.texts])
        width = self.features.count
        check_data_size("the data, once encoded,", len(rows), width)
        inputs = np.empty((len(rows), width))
        for part in row_blocks(len(rows), 16 * width):  # Small ones stay in the cache.
            inputs[part] = self.scaling.apply(self.features.apply(dense(x[rows[part]])))
        words = [text.apply(own, rows) for text, own in zip(self.texts, counts, strict=True)]
        return side_by_side([inputs, *words])


Encoding: TypeAlias = DenseEncoding | SparseEncoding


def _without_words(x: Rows, widths: list[int]) -> tuple[Rows, list[Rows]]:
    """Return the values of the columns, and the counts of each text's words."""
    if not widths:
        return x, []
    ends = (x.shape[1] - sum(widths) + np.cumsum([0, *widths])).tolist()
    return x[:, : ends[0]], [x[:, start:end] for start, end in itertools.pairwise(ends)]


def fit_encoding(
    x: Rows,
    schema: Schema,
    feature_set: str,
    method: str,
    needs_centring: str | None,
    labels: Labels,
) -> tuple[Encoding, Rows]:
    """Fit the encoding to the training rows `x`. Return it, and those rows as inputs.

    `needs_centring` names the option, if any, for which sparse rows must be dense to be scaled.
    """
    are_numbers = all(column.kind == NUMBER for column in schema.columns)
    if (
        are_numbers
        and feature_set == "raw"
        and (sparse := _for_sparse_rows(x, method, needs_centring))
    ):
        return sparse, sparse.apply(x)
    x, counts = _without_words(x, [len(column.words) for column in schema.columns if column.words])
    features, values = fit_features(
        dense(x), schema, feature_set, labels if method == AUTO else None
    )
    if method == AUTO and not features.distances:
        is_number = features.code == VALUE
        is_number[list(features.lookups)] = True
        scaling = fit_suitable_scaling(values, is_number, None if labels.classes else labels.y)
    else:
        scaling = fit_scaling(values, method)
    texts = tuple(_fit_tf_idf(own) for own in counts)
    encoding = DenseEncoding(features, scaling, texts)
    if not encoding.count:
        raise InputError("no column of the training rows can serve as a feature; check --label")
    words = [text.apply(own) for text, own in zip(texts, counts, strict=True)]
    return encoding, side_by_side([scaling.apply(values), *words])


def _for_sparse_rows(x: Rows, method: str, needs_centring: str | None) -> SparseEncoding | None:
    """Return the encoding of rows of numbers, if they are to stay sparse or to become so."""
    if method == AUTO:
        if _are_counts(x):
            return _fit_tf_idf(compressed(x))
        return _fit_one_scale(x) if is_sparse(x) else None
    if not is_sparse(x):
        return None
    if method == "none" or not needs_centring:
        return _fit_sparse(x, method)
    if not could_be_dense(*x.shape):
        raise InputError(
            f"with {needs_centring}, --scale {method} would make these sparse rows dense, and "
            "they are too many for that; use --scale none"
        )
    return None


def _greatest_sizes(x: Rows) -> tuple[Ints, Floats]:
    """Return the columns that sparse rows use, and the greatest size of a value in each."""
    columns, places = np.unique(x.indices, return_inverse=True)
    sizes = np.zeros(len(columns))
    np.fmax.at(sizes, places, np.abs(x.data))
    return columns.astype(np.int64), sizes


def _are_counts(x: Rows) -> bool:
    """Return whether the rows are many small whole numbers, mostly 0, as counts of words are."""
    if x.shape[1] < _LEAST_WORDS:
        return False
    if not is_sparse(x) and np.count_nonzero(x[:1000]) > _MOST_DENSITY * x[:1000].size:
        return False
    x = compressed(x)
    if not ((x.data == x.data.round()) & (x.data > 0) & (x.data < _MOST_COUNT)).all():
        return False
    _, sizes = _greatest_sizes(x)
    are_pixels = pixels_among(np.zeros(len(sizes)), sizes, np.ones(len(sizes), bool)) & (sizes > 10)
    return bool(np.count_nonzero(sizes > 1) > len(sizes) / 20 and not are_pixels.any())


def _fit_tf_idf(counts: Rows) -> SparseEncoding:
    """The inverse frequencies are scikit-learn's smoothed ones."""
    columns, rows = np.unique(counts.indices, return_counts=True)
    idf = 1 + np.log((1 + counts.shape[0]) / (1 + rows))
    return SparseEncoding(
        counts.shape[1], columns.astype(np.int64), np.zeros(len(idf)), 1 / idf, TF_IDF
    )


def _fit_one_scale(x: Rows) -> SparseEncoding:
    """Make the rows 1 long on average. A column that is far larger than the others is drawn in."""
    columns, sizes = _greatest_sizes(x)
    usual = np.median(sizes) if len(sizes) else 1.0
    spread = np.where(sizes > _LARGE_COLUMN * usual, sizes / (usual or 1.0), 1.0)
    encoding = SparseEncoding(x.shape[1], columns, np.zeros(len(columns)), spread, ONE_SCALE)
    length = np.sqrt(squared_norms(encoding.apply(x)).mean()) or 1.0
    return replace(encoding, spread=spread * length)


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
