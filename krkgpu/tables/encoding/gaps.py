"""Missing values: refused, filled in, or a reason to leave their row out."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from krkgpu.support.arrays import Ints, Mask
from krkgpu.support.sparse import Rows, places_of, stored_values
from krkgpu.support.text import command_line, counted, listed
from krkgpu.tables.choosing.matching import Match
from krkgpu.tables.diagnostics import GapTally
from krkgpu.tables.table import Table
from krkgpu.tables.texts import holds_numbers, texts_of

_UNLISTED = -1  # Stands for the column of a gap among features that are too many to list.
_FILLED = "{} filled with the training rows' mean"
_LEFT_OUT = "{} with a missing value left out"


def apply_missing_rule(
    table: Table, x: Rows, match: Match, rule: str, lacks_label: Mask | None = None
) -> Mask:
    """Return which rows to leave out. `lacks_label` is None for rows that are to be predicted.

    A missing label is never filled in, and neither is a row to predict that has no value at all.
    The gaps that stay in `x` are filled by `expansion.py`, once the training rows are known.
    """
    rows, features = places_of(x, np.isnan(stored_values(x)))
    gaps_in_row = np.bincount(rows, minlength=x.shape[0])
    left_out = gaps_in_row == x.shape[1] if lacks_label is None else lacks_label.copy()
    if not len(rows) and not left_out.any():
        return left_out
    columns = _columns_of(features, match.features)
    if lacks_label is not None and match.label is not None:
        rows = np.append(rows, np.flatnonzero(lacks_label))
        columns = np.append(columns, np.full(lacks_label.sum(), match.label))
    if rule == "refuse":
        _refuse_gaps(table, rows, columns)
        return left_out
    if rule == "drop":
        left_out |= gaps_in_row > 0

    is_filled = ~left_out[rows]
    is_cause = ~is_filled  # Whether the gap is why its row is left out.
    if rule == "mark":  # Those gaps are features like any other, so they need no warning.
        is_filled[:] = False
    if rule != "drop" and lacks_label is not None:
        is_cause = columns == match.label
    table.diagnostics.count(left_out.sum(), "row", _LEFT_OUT)
    table.diagnostics.count(is_filled.sum(), "missing value", _FILLED)
    for sentence, chosen in ((_LEFT_OUT, is_cause), (_FILLED, is_filled)):
        tally = _tally(table, sentence, columns[chosen])
        if table.diagnostics.is_training:
            tally.advice += _advice_after_rule(table, rows[chosen], columns[chosen], match.label)
    return left_out


def warn_of_filling(table: Table, features: Ints, places: Sequence[int], advice: list[str]) -> None:
    """Warn that gaps are filled in. `features` has an entry for each gap."""
    table.diagnostics.count(len(features), "missing value", _FILLED)
    _tally(table, _FILLED, _columns_of(features, places)).advice += advice


def _columns_of(features: Ints, places: Sequence[int]) -> Ints:
    """Return the table's column for each of these features."""
    if places:
        return np.take(places, features)
    return np.full(len(features), _UNLISTED)


def _tally(table: Table, sentence: str, columns: Ints) -> GapTally:
    """Add gaps, given by their columns, to the tally that ends a warning, and return it."""
    tally = table.diagnostics.gaps.setdefault(sentence, GapTally())
    found, counts = np.unique(columns[columns != _UNLISTED], return_counts=True)
    for k, count in zip(found.tolist(), counts.tolist(), strict=True):
        tally.by_column[table.title(k)] += count
    return tally


def _advice_after_rule(table: Table, rows: Ints, columns: Ints, label: int | None) -> list[str]:
    """Return how to keep a word such as NA. Among labels, --missing overrules --categorical."""
    is_label = columns == label
    advice = []
    if for_features := _way_to_keep(table, rows[~is_label], columns[~is_label]):
        advice.append(for_features)
    if for_labels := _way_to_keep(table, rows[is_label], columns[is_label]):
        advice.append(f"{for_labels}, if --missing is not given")
    return advice


def _refuse_gaps(table: Table, rows: Ints, columns: Ints) -> None:
    """Name the first gap, and count them all. `rows` and `columns` have an entry for each gap."""
    first = rows.argmin()
    if columns[first] == _UNLISTED:
        place = f"{table.source}, line {table.lines[rows[first]]}"
    else:
        place = table.place(rows[first], columns[first])
    extent = f"{len(rows):,} in all, in {counted(len(np.unique(rows)), 'row')}"
    if not table.is_whole:
        extent += f" up to line {table.lines[-1]}"
    counts = Counter(columns[columns != _UNLISTED].tolist())
    if len(counts) > 1:
        by_column = [f"{count:,} in {table.title(k)}" for k, count in sorted(counts.items())]
        extent += f": {listed(by_column, most=8)}"
    problem = (
        f"{place}: a value is missing ({extent}); --missing mean fills gaps in, and --missing drop "
        "leaves their rows out"
    )
    if table.diagnostics.is_training and (advice := _way_to_keep(table, rows, columns)):
        problem += f"; {advice}"
    table.diagnostics.refuse(problem, missing="mean")


def _way_to_keep(table: Table, rows: Ints, columns: Ints) -> str:
    """Return advice for a word such as NA among categories, since it may be one of them."""
    words: set[str] = set()
    names = []
    for k in np.unique(columns[columns != _UNLISTED]).tolist():
        if holds_numbers(table.columns[k]):
            continue
        texts = texts_of(table.columns[k])
        if found := {texts.at(row) for row in rows[columns == k].tolist()} - {"", "?", "<NA>"}:
            words |= found
            names.append(table.option_for(k))
    if not words:
        return ""
    option = command_line(["--categorical", ",".join(names)])
    return f"if {' or '.join(map(repr, sorted(words)))} is a real value, {option} keeps it"
