"""From a table's columns to features: one-hot categories, the parts of dates, and filled gaps."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from krkgpu.support.arrays import Floats, Ints
from krkgpu.support.errors import InputError
from krkgpu.support.limits import check_data_size
from krkgpu.tables.columns import CATEGORY, NUMBER, TEXT, TIME, Column, Schema

# What a feature makes of its column, unless its code is that of a category. These are stored.
VALUE = -2
IS_GAP = -3
IS_RARE = -4  # The column has a category that has no feature of its own.
MEAN_BY_CATEGORY = -5  # The mean label of the training rows that have its category,
MEAN_BY_DAY = -6  # or its day.
# The sine and the cosine of a date's place in the week, the year and the day, with those periods.
WEEKDAY, SEASON, HOUR = (-7, -8), (-9, -10), (-11, -12)
PERIODS = {WEEKDAY: 7.0, SEASON: 365.2425, HOUR: 1.0}

_LEAST_ROWS_OF_A_CATEGORY = 5
# One-hot features of more categories, that would hold more values, cost too much time.
_MOST_CATEGORIES, _MOST_VALUES = 32, 5_000_000
_MOST_CLASSES_WITH_MEANS = 10
_LEAST_ROWS_OF_A_DAY = 20
_LEAST_DAYS = {WEEKDAY: 7, SEASON: 60, HOUR: 0}  # That the dates must span.
_PRIOR_ROWS = 10  # A mean label is shrunk as if by so many average rows.
_PARTS = 5
_SURELY = 4.0  # In standard errors.
# In a KRK table, each distance is between a feature in FIRST_PIECE and the one below it in
# SECOND_PIECE.
FIRST_PIECE = [0, 1, 0, 1, 2, 3]
SECOND_PIECE = [2, 3, 4, 5, 4, 5]


@dataclass(frozen=True)
class Features:
    """Each feature is made of one column."""

    source: Ints  # That column.
    code: Ints  # The category for which it is 1, or one of the codes above.
    means: Floats  # What a missing value becomes.
    distances: bool  # Whether the six distances between the pieces follow.
    # For each feature that is a mean label: a row of ascending keys, and a row of their means.
    lookups: dict[int, Floats] = field(default_factory=dict)

    @property
    def count(self) -> int:
        if self.distances:
            return len(self.source) + len(FIRST_PIECE)
        return len(self.source)

    def categories_of(self, column: int) -> Ints:
        """Return those that have a feature of their own."""
        return np.asarray(self.code[(self.source == column) & (self.code >= 0)])

    def apply(self, x: Floats) -> Floats:
        features = self.with_gaps(x)
        np.copyto(features, self.means, where=np.isnan(features))
        if self.distances:
            return np.hstack(
                [features, np.abs(features[:, FIRST_PIECE] - features[:, SECOND_PIECE])]
            )
        return features

    def with_gaps(self, x: Floats) -> Floats:
        check_data_size("the data, once encoded,", len(x), len(self.source))
        features = np.take(x, self.source, axis=1)
        is_category = self.code >= 0
        given = features[:, is_category]
        features[:, is_category] = np.where(
            np.isnan(given), np.nan, given == self.code[is_category]
        )
        for k in np.flatnonzero(self.code < VALUE).tolist():
            features[:, k] = self._derived(k, features[:, k])
        return features

    def _derived(self, k: int, values: Floats) -> Floats:
        code = self.code[k]
        if code == IS_GAP:
            return np.isnan(values).astype(np.float64)
        if code == IS_RARE:
            is_rare = ~np.isin(values, self.categories_of(self.source[k]))
            return np.where(np.isnan(values), np.nan, is_rare)
        if k in self.lookups:
            keys, means = self.lookups[k]
            wanted = np.floor(values)
            places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
            return np.where(keys[places] == wanted, means[places], np.nan)
        cycle = next(cycle for cycle in PERIODS if code in cycle)
        angles = angle_of(values, cycle)
        return np.asarray(np.sin(angles) if code == cycle[0] else np.cos(angles))


def angle_of(days: Floats, cycle: tuple[int, int]) -> Floats:
    if cycle != HOUR:
        days = np.floor(days)
    return np.asarray(2 * np.pi * np.mod(days / PERIODS[cycle], 1.0))


class Labels(NamedTuple):
    """What the means of labels are made from."""

    y: Any
    classes: int  # 0 in a regression.
    units: Ints  # Each row's group, or else a number of its own.

    @property
    def targets(self) -> list[Floats]:
        """The label as numbers: itself, or else whether it is each class."""
        if self.classes <= 2:
            return [self.y.astype(np.float64)]
        return [(self.y == code).astype(np.float64) for code in range(self.classes)]


class _Feature(NamedTuple):
    code: int
    lookup: Floats | None = None
    held_out: Floats | None = None  # With a lookup, each training row's mean without its own label.


def fit_features(
    x: Floats, schema: Schema, feature_set: str, labels: Labels | None = None
) -> tuple[Features, Floats]:
    """Return the features that suit these training rows, and the rows' own values of them.

    Only with `labels` are dates taken apart, and can a column of very many categories become means.
    """
    if feature_set == "distances" and not _are_coordinates(schema.columns):
        raise InputError("--features distances needs the six coordinates of a KRK table, in order")
    marks_gaps = schema.missing == "mark"
    has_gaps = np.asarray(np.isnan(x).any(axis=0))
    source: list[int] = []
    found: list[_Feature] = []
    for k, column in enumerate(schema.columns):
        own = _features_of(column, x[:, k], schema.rules.prepares_columns, labels)
        if marks_gaps and has_gaps[k] and feature_set == "raw":
            own.append(_Feature(IS_GAP))
        source += [k] * len(own)
        found += own
    code = np.array([feature.code for feature in found], np.int64)
    lookups = {k: feature.lookup for k, feature in enumerate(found) if feature.lookup is not None}
    features = Features(
        np.array(source, np.int64), code, np.zeros(len(code)), feature_set == "distances", lookups
    )

    values = features.with_gaps(x)
    for k in lookups:
        values[:, k] = found[k].held_out
    is_gap = np.isnan(values)
    np.copyto(values, 0.0, where=is_gap)
    means = values.sum(axis=0) / np.maximum(len(x) - is_gap.sum(axis=0), 1)
    if marks_gaps:
        means[(code >= 0) | (code == IS_RARE)] = 0.0
        for k in np.flatnonzero(
            (code == VALUE) & is_gap.any(axis=0) & ~is_gap.all(axis=0)
        ).tolist():
            means[k] = np.median(values[~is_gap[:, k], k])
    features.means[:] = means
    np.copyto(values, means, where=is_gap)
    return features, features.apply(x) if features.distances else values


def _features_of(
    column: Column, values: Floats, pools: bool, labels: Labels | None
) -> list[_Feature]:
    if column.kind == TEXT:
        return []
    if column.kind == TIME and labels:
        return [_Feature(VALUE), *_parts_of_dates(values, labels)]
    if column.kind != CATEGORY:
        return [_Feature(VALUE)]
    codes, counts = np.unique(values[~np.isnan(values)].astype(np.int64), return_counts=True)
    is_common = counts >= (_LEAST_ROWS_OF_A_CATEGORY if pools else 1)
    if np.count_nonzero(is_common) < 2 and len(codes) <= _MOST_CATEGORIES:
        is_common[:] = True  # Pooling would leave nothing.
    most = max(_MOST_CATEGORIES, _MOST_VALUES // len(values))
    if pools and np.count_nonzero(is_common) > most:
        if labels and labels.classes <= _MOST_CLASSES_WITH_MEANS:
            return _mean_labels(MEAN_BY_CATEGORY, values, labels)
        is_common[np.argsort(-counts, kind="stable")[most:]] = False
    features = [_Feature(code) for code in codes[is_common].tolist()]
    return features if is_common.all() else [*features, _Feature(IS_RARE)]


def _parts_of_dates(values: Floats, labels: Labels) -> list[_Feature]:
    """Return those that vary. The mean label of each day counts only if days have many rows."""
    known = values[~np.isnan(values)]
    if len(known) == 0:
        return []
    features: list[_Feature] = []
    for cycle, least_days in _LEAST_DAYS.items():
        if np.ptp(known) >= least_days and np.ptp(angle_of(known, cycle)) > 1e-6:
            features += map(_Feature, cycle)
    days = len(np.unique(np.floor(known)))
    are_full = _MOST_CATEGORIES < days <= len(known) / _LEAST_ROWS_OF_A_DAY
    if are_full and labels.classes <= _MOST_CLASSES_WITH_MEANS:
        features += _mean_labels(MEAN_BY_DAY, np.floor(values), labels)
    return features


def _mean_labels(code: int, values: Floats, labels: Labels) -> list[_Feature]:
    """Return a feature for each target that the values' means surely predict.

    This is target encoding. A training row gets the mean of other parts of the rows, and so never
    sees its own label, or that of its group.
    """
    known = ~np.isnan(values)
    keys, places = np.unique(values[known], return_inverse=True)
    parts = labels.units[known] % _PARTS
    features = []
    for target in labels.targets:
        deviations = target[known] - target[known].mean()
        sums, rows = (
            np.bincount(places * _PARTS + parts, amounts, len(keys) * _PARTS).reshape(-1, _PARTS)
            for amounts in (deviations, None)
        )
        all_sums, all_rows = sums.sum(axis=1), rows.sum(axis=1) + _PRIOR_ROWS
        of_others = (all_sums[places] - sums[places, parts]) / (
            all_rows[places] - rows[places, parts]
        )
        products = of_others * deviations
        if products.sum() > _SURELY * np.sqrt((products**2).sum()):
            held_out = np.full(len(values), np.nan)
            held_out[known] = of_others
            features.append(_Feature(code, np.array([keys, all_sums / all_rows]), held_out))
    return features


def _are_coordinates(columns: list[Column]) -> bool:
    """Return whether the columns could be the file and the rank of each of three pieces."""
    has_categories = any(column.kind in (CATEGORY, TEXT) for column in columns)
    ranks_are_numbers = all(column.kind == NUMBER for column in columns[1::2])
    return len(columns) == 6 and ranks_are_numbers and not has_categories
