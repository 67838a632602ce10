"""Columns that only name a row, and one that names the group which a row belongs to.

A model that is given either can look up its test rows, and so seems better than it will be.
"""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from krkgpu.support.arrays import Floats, Ints
from krkgpu.tables.choosing.kinds import AN_ID, mostly_differ
from krkgpu.tables.columns import CATEGORY, NUMBER, Column, Schema

A_GROUP = "the group"
_NAME_OF_AN_ID = re.compile(
    r"(?i:(^|[\W_])(id|key|no|nr|num|number|index|idx|row|rownames|uuid|serial)\W?$|^id[\W_]|^#$)"
    r"|[a-z](Id|ID|No|Number)$|(?i:^(patient|subject|person|user|customer|speaker)(id)?$|^unnamed)"
)
_NAME_OF_A_MEASURE = re.compile(r"(?i)(^|[\W_])(year|age|time|day|week|month)s?$")
_SAMPLE_ROWS = 1000
_FEWEST_IDS = 10
_FEWEST_RISING_IDS = 30
_FEWEST_GROUPS = 10
_FEW_STEMS = 3
_FEWEST_MEASUREMENTS = 3
_LEAST_REPEATS = 0.05  # As a share of the rows.
_MOST_COLUMNS_TRIED = 100  # In a wider table, only a column with the name of an ID is a group.
_OTHER_COLUMNS = 30  # So many show whether the rows of a group are alike.
# Shares of a variance that the groups explain.
_NEARLY_ALL, _MOST, _MUCH, _SOME = 0.9, 0.7, 0.5, 0.2


def without_identifiers(
    schema: Schema, places: list[int], x: Floats, y: Any, kept: Collection[int], finds_group: bool
) -> tuple[Schema, list[int]]:
    """Return the schema without such columns, and the features of `x` that it still has.

    `places` are the features' positions in the file, and those in `kept` stay in any case. `y` has
    the codes of classes, or a target with NaN for a gap.
    """
    open_features = [feature for feature, k in enumerate(places) if k not in kept]
    found = {
        feature: AN_ID
        for feature in open_features
        if _is_id(schema.columns[feature], x[:, feature], is_first=places[feature] == 0)
    }
    if finds_group:
        others = [feature for feature in range(len(places)) if feature not in found]
        group = _group_among(open_features, others, schema.columns, x, y)
        if group is not None:
            found[group] = A_GROUP
            schema = replace(schema, group=schema.columns[group].name, group_position=places[group])
    staying = [feature for feature in range(len(places)) if feature not in found]
    if not staying and schema.columns[0].kind == NUMBER and len(places) == 1:
        return replace(schema, group=None, group_position=None), [0]  # It is all that there is.
    names = {schema.columns[feature].name: what for feature, what in found.items()}
    schema = replace(
        schema,
        columns=[schema.columns[feature] for feature in staying],
        dropped=sorted([*schema.dropped, *(places[feature] for feature in found)]),
        dropped_names=[*schema.dropped_names, *names],
        left_out=schema.left_out | names,
    )
    return schema, staying


def _are_whole(values: Floats) -> bool:
    start = values[:_SAMPLE_ROWS]
    return bool((np.isnan(start) | (start == start.round())).all())


def _is_id(column: Column, values: Floats, is_first: bool) -> bool:
    if column.kind == CATEGORY:
        return mostly_differ(len(column.categories), int((~np.isnan(values)).sum()))
    if column.kind != NUMBER or column.unit or _NAME_OF_A_MEASURE.search(column.name):
        return False
    if not _are_whole(values):
        return False
    if _NAME_OF_AN_ID.search(column.name):
        return mostly_differ(len(np.unique(values)), len(values))
    start = values[:_SAMPLE_ROWS]
    if len(start) < _FEWEST_IDS or len(np.unique(start)) < len(start):
        return False
    if np.ptp(values) < 2 * len(values) and len(np.unique(values)) == len(values):
        return True  # They fill half their range.
    return is_first and len(values) >= _FEWEST_RISING_IDS and bool((np.diff(values) > 0).all())


def explained(groups: Ints, values: Any) -> float:
    """Return the share of the values' variance that lies between the groups, beyond chance.

    Whole numbers are codes of categories, whose variance is the chance that two rows differ.
    """
    if values.dtype.kind == "f":
        known = ~np.isnan(values)
        groups, values = groups[known], values[known]
    sizes = np.bincount(groups)
    rows, count = len(values), np.count_nonzero(sizes)
    if rows <= count:
        return 0.0
    if values.dtype.kind == "f":
        values = np.searchsorted(np.sort(values), values) / rows  # Ranks, for heavy tails.
        total = rows * values.var()
        means = np.bincount(groups, values) / np.maximum(sizes, 1)
        within = ((values - means[groups]) ** 2).sum()
    else:
        total = rows - (np.bincount(values) ** 2).sum() / rows
        width = values.max() + 1
        pairs, counts = np.unique(groups * width + values, return_counts=True)
        within = rows - (counts**2 / sizes[pairs // width]).sum()
    return float(1 - (within / (rows - count)) / (total / (rows - 1))) if total > 1e-9 else 0.0


def _group_among(
    candidates: list[int], others: list[int], columns: list[Column], x: Floats, y: Any
) -> int | None:
    """Return the feature with the fewest values that repeats and gives the label away."""
    found: dict[int, int] = {}
    for feature in candidates:
        column, values = columns[feature], x[:, feature]
        is_named_so = bool(_NAME_OF_AN_ID.search(column.name))
        if column.kind not in (NUMBER, CATEGORY) or not _are_whole(values):
            continue
        if not is_named_so and (
            len(columns) > _MOST_COLUMNS_TRIED or _NAME_OF_A_MEASURE.search(column.name)
        ):
            continue
        if column.kind == CATEGORY and len(column.categories) < _FEWEST_GROUPS:
            continue
        known = ~np.isnan(values)
        different, groups = np.unique(values[known], return_inverse=True)
        repeats = len(groups) - len(different)
        if min(len(different), repeats) < _FEWEST_GROUPS or repeats < _LEAST_REPEATS * len(x):
            continue
        of_label = explained(groups, y[known])
        if of_label < (_SOME if is_named_so else _NEARLY_ALL):
            continue
        rest = [k for k in others if k != feature and columns[k].kind in (NUMBER, CATEGORY)]
        own = [_values_of(columns[k], x[known, k]) for k in rest[:_OTHER_COLUMNS]]
        shares = [explained(groups, each) for each in own]
        are_alike = bool(own) and np.median(shares) >= _MOST
        if is_named_so:
            is_group = of_label >= _MUCH or are_alike
        elif column.kind == NUMBER:
            is_group = are_alike and _is_unordered(groups, own)
        elif _are_spelt_like_ids(column.categories):
            is_group = are_alike
        else:
            is_group = _are_repeated_measurements(shares)
        if is_group:
            found[feature] = len(different)
    return min(found, key=found.__getitem__, default=None)


def _are_spelt_like_ids(texts: list[str]) -> bool:
    """Return whether the texts differ only in their digits, or are codes of one length."""
    if not all(re.search(r"\d", text) for text in texts):
        return False
    stems = {re.sub(r"\d", "", text) for text in texts}
    return len(stems) <= _FEW_STEMS or len(set(map(len, texts))) == 1


def _are_repeated_measurements(shares: list[float]) -> bool:
    """Return whether several columns vary within the groups, but hardly, as a person's do.

    A car's model also gives its class away, but is a real feature: new rows have the same models.
    """
    varying = [share for share in shares if share < 1 - 1e-9]
    return len(varying) >= _FEWEST_MEASUREMENTS and bool(np.median(varying) >= _NEARLY_ALL)


def _values_of(column: Column, values: Floats) -> Any:
    if column.kind == CATEGORY:
        return np.nan_to_num(values + 1).astype(np.int64)
    return values


def _is_unordered(groups: Ints, columns: list[Any]) -> bool:
    """Return whether rows of neighbouring values are unlike, as those of a dose would not be."""
    return bool(np.median([explained(groups // 4, values) for values in columns]) < _MUCH)
