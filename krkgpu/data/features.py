"""From a file's columns to the numbers that the SVM sees, as the training rows decide."""

from dataclasses import dataclass

import numpy as np

from krkgpu.arrays import Floats, Ints
from krkgpu.data.schema import CATEGORY, NUMBER, Schema
from krkgpu.errors import InputError
from krkgpu.limits import check_data_size

FEATURE_SETS = ("raw", "distances")
_NOT_A_CATEGORY = -2
# The files and the ranks of each pair of pieces.
_FIRST, _SECOND = [0, 1, 0, 1, 2, 3], [2, 3, 4, 5, 4, 5]


@dataclass(frozen=True)
class Features:
    """A feature is a column's number, or 1 where the column has a certain category."""

    source: Ints  # The column of each feature.
    code: Ints  # Its category, or _NOT_A_CATEGORY.
    means: Floats  # What a missing value becomes.
    distances: bool  # Whether the six distances between the pieces follow.

    @property
    def count(self) -> int:
        return len(self.source) + len(_FIRST) * self.distances

    def apply(self, x: Floats) -> Floats:
        features = _one_hot(x, self.source, self.code)
        np.copyto(features, self.means, where=np.isnan(features))
        if self.distances:
            return np.hstack([features, np.abs(features[:, _FIRST] - features[:, _SECOND])])
        return features

    def count_unseen(self, x: Floats) -> int:
        """Count the cells whose category no training row has. They become zeros."""
        return sum(
            int((~np.isnan(x[:, k]) & ~np.isin(x[:, k], self.code[self.source == k])).sum())
            for k in np.unique(self.source[self.code != _NOT_A_CATEGORY])
        )


def fit_features(x: Floats, schema: Schema, feature_set: str) -> Features:
    is_text = [column.kind == CATEGORY for column in schema.columns]
    in_order = all(column.kind == NUMBER for column in schema.columns[1::2])
    if feature_set == "distances" and (len(is_text) != len(_FIRST) or any(is_text) or not in_order):
        raise InputError("--features distances needs the six coordinates of a KRK table, in order")
    codes = []
    for values, column, text in zip(x.T, schema.columns, is_text, strict=True):
        if np.isnan(values).all():
            raise InputError(f"column {column.name} has no value in any training row; use --drop")
        codes.append(np.unique(values[~np.isnan(values)]) if text else [_NOT_A_CATEGORY])
    source = np.repeat(np.arange(len(codes)), [len(each) for each in codes])
    code = np.concatenate(codes).astype(np.int64)
    means = np.nanmean(_one_hot(x, source, code), axis=0)
    return Features(source, code, means, feature_set == "distances")


def _one_hot(x: Floats, source: Ints, code: Ints) -> Floats:
    check_data_size("the data, once encoded,", len(x), len(source))
    features = np.take(x, source, axis=1)
    text = code != _NOT_A_CATEGORY
    given = features[:, text]
    features[:, text] = np.where(np.isnan(given), np.nan, given == code[text])
    return features
