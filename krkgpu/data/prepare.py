"""From a data set to a split: which rows train, their folds, their encoding and their scaling."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from krkgpu.data.columns import CATEGORY, NUMBER, Schema
from krkgpu.support.arrays import Floats, Ints, Mask
from krkgpu.support.errors import InputError, require
from krkgpu.support.limits import check_data_size

DEFAULT_TRAIN_SIZE = 5000
# A file too small to leave a fifth of its rows for testing trains on this share instead.
DEFAULT_TRAIN_SHARE = 0.8


def count_training_rows(n: int, asked: float | None, own_test_rows: bool) -> int:
    """Return how many of n rows train, given a count or a share. With a test file, all may."""
    if asked is None:
        return n if own_test_rows else min(DEFAULT_TRAIN_SIZE, int(DEFAULT_TRAIN_SHARE * n))
    rule = "a number of rows, or a fraction between 0 and 1"
    is_share = 0 < asked <= 1 and isinstance(asked, float)
    require(is_share or (asked >= 1 and asked % 1 == 0), "--train-size", rule, f"{asked:g}")
    rows, most = int(asked * n + 1e-9 if is_share else asked), n if own_test_rows else n - 1
    if rows > most:
        raise InputError(
            f"the data has {n:,} rows, so --train-size can be at most {most:,}, not {rows:,}"
        )
    return rows


def split_rows(n: int, train_size: int, seed: int, strata: Ints | None = None) -> tuple[Ints, Ints]:
    """Return the training and the test rows. NumPy keeps RandomState's stream fixed for ever.

    With `strata`, each class gives its first rows in the shuffled order, in its share of the whole.
    """
    order = np.random.RandomState(seed).permutation(n)
    if strata is None:
        return order[:train_size], order[train_size:]
    y, trains, rows, taken = strata[order], np.zeros(n, bool), 0, 0
    for code in np.unique(y)[::-1]:  # Rounding the running total keeps the sum exact.
        members = np.flatnonzero(y == code)
        rows += len(members)
        share = round(train_size * rows / n) - taken
        trains[members[:share]], taken = True, taken + share
    return order[trains], order[~trains]


def held_out_masks(y: Ints, folds: int) -> list[Mask]:
    """Return the rows that each fold holds out: those of scikit-learn's StratifiedKFold(folds).

    Importing scikit-learn for this would take as long as the default search.
    """
    # Deal the rows out in turn, class by class as they first appear; each fold then takes as many
    # consecutive rows of a class as it was dealt.
    dealt, fold_of = np.arange(len(y)) % folds, np.empty(len(y), np.int64)
    for code in dict.fromkeys(y.tolist()):
        count = np.count_nonzero(y == code)
        fold_of[y == code], dealt = np.sort(dealt[:count]), dealt[count:]
    return [fold_of == fold for fold in range(folds)]


def require_rows_for_folds(y: Ints, folds: int, classes: Sequence[str]) -> None:
    """Two classes need rows in every fold. Of more, any may be smaller but the largest two."""
    counts = np.bincount(y, minlength=len(classes))
    second, largest = np.argsort(counts, kind="stable")[-2:].tolist()
    for code, least in ((second, folds if len(classes) == 2 else 2), (largest, folds)):
        if counts[code] < least:
            raise InputError(
                f"class {classes[code]!r} has {counts[code]} training rows, too few for {folds} "
                "folds; use fewer --folds or a larger --train-size"
            )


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
        centre, spread = shifted.mean(axis=0), shifted.std(axis=0, ddof=1)
    return Scaling(origin, centre, np.where(spread == 0, 1.0, spread))
