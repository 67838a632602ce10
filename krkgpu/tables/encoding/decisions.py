"""What was decided about each column, in words, and the option that says otherwise."""

import itertools
from typing import NamedTuple

import numpy as np

from krkgpu.support.text import counted
from krkgpu.tables.choosing.identifiers import A_GROUP
from krkgpu.tables.choosing.kinds import AN_ID
from krkgpu.tables.columns import CATEGORY, TEXT, TIME, Column, Schema
from krkgpu.tables.encoding import expansion
from krkgpu.tables.encoding.inputs import EACH_COLUMN, TF_IDF, DenseEncoding, Encoding
from krkgpu.tables.encoding.scaling import AUTO

_MOST_ROWS = 24  # With more, like columns are listed together even if others stand between them.
_MOST_NAMED = 3
_SCALINGS = {"zscore": "z-scored", "minmax": "mapped onto [-1, 1]", "none": "not scaled"}
_PARTS_OF_DATES = {
    expansion.WEEKDAY[0]: "weekday",
    expansion.SEASON[0]: "season",
    expansion.HOUR[0]: "hour",
    expansion.MEAN_BY_DAY: "day's mean label",
}


class Decision(NamedTuple):
    """A row of the table that is shown before the search."""

    columns: str
    taken_for: str
    otherwise: str


def decisions_about(schema: Schema, encoding: Encoding, scale: str) -> list[Decision]:
    """Return a row for each run of like features, then for the other columns, and for the label."""
    if isinstance(encoding, DenseEncoding):
        spreads, counts = np.unique(encoding.scaling.spread, return_counts=True)
        shared = set(spreads[(counts >= 30) & (spreads != 1)].tolist())
        each = [
            Decision(column.name, *_about(k, column, encoding, scale, shared))
            for k, column in enumerate(schema.columns)
        ]
    else:
        how = {TF_IDF: "counts, as TF-IDF", EACH_COLUMN: f"sparse numbers, {_SCALINGS.get(scale)}"}
        what = how.get(encoding.method, "sparse numbers, on one scale")
        each = [Decision(f"all {schema.features:,} features", what, "--scale")]
    for name in schema.dropped_names:
        each.append(Decision(name, *_about_dropped(name, schema)))
    label = Decision(schema.label, "the label: a number to predict", "--label")
    if schema.classes:
        label = Decision(
            schema.label, f"the label: {len(schema.class_names)} classes", "--label, --regression"
        )
    return [*_merged(each), label]


def _about_dropped(name: str, schema: Schema) -> tuple[str, str]:
    what = schema.left_out.get(name)
    if what == A_GROUP:
        return "the group: it gives the label away", "--no-groups, --feature"
    if what:
        return f"{what}: left out", "--feature" if what == AN_ID else ""
    if name == schema.group:
        return "the group", "--group"
    return ("the rows' weights", "--weight") if name == schema.weight else ("left out", "--drop")


def _about(
    k: int, column: Column, encoding: DenseEncoding, scale: str, shared: set[float]
) -> tuple[str, str]:
    """Say what column k was taken for. `shared` has the spreads that very many features have."""
    own = np.flatnonzero(encoding.features.source == k)
    codes = encoding.features.code[own].tolist()
    if column.kind == TEXT:
        what, option = "free text, as TF-IDF", "--categorical, --drop"
    elif column.kind == TIME:
        parts = [name for code, name in _PARTS_OF_DATES.items() if code in codes]
        what, option = f"dates: {', '.join(['time', *parts])}", "--date-format"
    elif column.kind == CATEGORY:
        what, option = _about_categories(column, codes), "--text, --drop"
    else:
        how = _SCALINGS.get(scale, "z-scored")
        if compression := encoding.scaling.compressions.get(own[0]):
            how = "heavy tails drawn in" if compression.knee else "strays clipped"
        elif scale == AUTO and encoding.scaling.spread[own[0]] in shared:
            how = "on one scale"
        unit = f" in {column.unit}" if column.unit else ""
        what, option = f"numbers{unit}, {how}", "--scale, --categorical"
    if expansion.IS_GAP in codes:
        what += "; gaps marked"
    return what, option


def _about_categories(column: Column, codes: list[int]) -> str:
    what = f"{len(column.categories):,} categories" if len(column.categories) != 1 else "1 category"
    if expansion.MEAN_BY_CATEGORY in codes:
        return f"{what}, as mean labels"
    if expansion.IS_RARE in codes:
        return f"{what}, rare ones pooled"
    return what if any(code >= 0 for code in codes) else f"{what}, of no use"


def _merged(decisions: list[Decision]) -> list[Decision]:
    runs = [list(run) for _, run in itertools.groupby(decisions, key=lambda each: each[1:])]
    if len(runs) <= _MOST_ROWS:
        return [run[0]._replace(columns=_names_of(run, are_adjacent=True)) for run in runs]
    alike: dict[tuple[str, ...], list[Decision]] = {}
    for each in decisions:
        alike.setdefault(each[1:], []).append(each)
    return [run[0]._replace(columns=_names_of(run, are_adjacent=False)) for run in alike.values()]


def _names_of(run: list[Decision], are_adjacent: bool) -> str:
    names = [each.columns for each in run]
    if len(names) <= _MOST_NAMED:
        return ", ".join(names)
    if are_adjacent and "left out" not in run[0].taken_for:
        return f"{names[0]} to {names[-1]} ({len(names):,})"
    return f"{', '.join(names[:_MOST_NAMED])} and {counted(len(names) - _MOST_NAMED, 'other')}"
