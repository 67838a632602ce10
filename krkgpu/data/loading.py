"""From a file to rows: to train on, to test on, or to predict."""

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from krkgpu.data.columns import (
    CHESS_FILE,
    NUMBER,
    Column,
    Schema,
    by_position,
    find_weights,
    infer_schema,
    match_columns,
    read_features,
)
from krkgpu.data.krk import USUAL_BOARD, classes_of_krk, krk_table, label_of
from krkgpu.data.labels import codes_of
from krkgpu.data.options import ReadOptions
from krkgpu.data.reading import read_table
from krkgpu.data.table import (
    RawTable,
    cleaned,
    holds_numbers,
    is_missing,
    labels_of,
    looks_numeric,
    positions,
    read_numbers,
    texts_of,
)
from krkgpu.support.arrays import Floats, Ints, Mask
from krkgpu.support.errors import InputError, log
from krkgpu.support.text import counted


@dataclass(frozen=True)
class Dataset:
    name: str
    x: Floats  # A column for each of the schema's: a category as its code, a missing value as NaN.
    y: Ints  # The code of each row's class.
    schema: Schema
    notes: list[str] = field(default_factory=list)  # How the file was understood.
    weights: Floats | None = None

    @property
    def classes(self) -> tuple[str, ...]:
        return self.schema.classes.names


@dataclass(frozen=True)
class Inputs:
    data: Dataset
    test: Dataset | None
    reading: ReadOptions


def load_inputs(
    data: Path | None, test: Path | None, board: int | None, reading: ReadOptions
) -> Inputs:
    if data is not None and board is not None:
        raise InputError("--board generates the data, so a DATA file cannot be given too")
    if data is not None:
        rows = load_training(data, reading)
    elif reading.label or reading.drop or reading.categorical or reading.weight:
        raise InputError("--label, --drop, --categorical and --weight need a DATA file")
    else:
        rows = krk_dataset(USUAL_BOARD if board is None else board, reading)
    return Inputs(rows, load_test(test, reading, rows.schema) if test else None, reading)


def krk_dataset(board: int = USUAL_BOARD, options: ReadOptions | None = None) -> Dataset:
    rows, depths = krk_table(board)
    _, places, counts = found = np.unique(depths, return_inverse=True, return_counts=True)
    labels, where = [label_of(depth) for depth in found[0].tolist()], "the KRK table"
    counted_labels = dict(zip(labels, counts.tolist(), strict=True))
    classes = classes_of_krk(where, counted_labels, options or ReadOptions())
    columns = [
        column
        for piece in ("white_king", "white_rook", "black_king")
        for column in (Column(f"{piece}_file", CHESS_FILE), Column(f"{piece}_rank"))
    ]
    schema = Schema(columns, classes, "depth", len(columns), named=True, is_krk=True)
    name = "KRK" if board == USUAL_BOARD else f"KRK {board}x{board}"
    y = codes_of(where, labels, classes)[places]
    return Dataset(name, rows.astype(np.float64), y, schema, ["Generated from the rules of chess."])


def load_training(path: Path, options: ReadOptions) -> Dataset:
    return training_rows(_open(path, options, None), options)


def training_rows(table: RawTable, options: ReadOptions) -> Dataset:
    schema = infer_schema(table, options)
    return _labelled(table, schema, options, *by_position(table, schema, labelled=True))


def load_test(path: Path, options: ReadOptions, schema: Schema) -> Dataset:
    options = _inherited(options, schema)
    table = _open(path, options, schema)
    return _labelled(table, schema, options, *match_columns(table, schema, labelled=True))


def load_unlabelled(path: Path, options: ReadOptions, schema: Schema) -> tuple[Floats, Mask]:
    """Return every row, and which of them --missing drop leaves out."""
    options = _inherited(options, schema)
    table = _open(path, options, schema)
    places, _ = match_columns(table, schema)
    x = read_features(table, places, schema, options.decimal or ".")
    if table.blank_lines and options.missing == "refuse":
        log.warning(f"{table.source}: {counted(len(table.blank_lines), 'empty row')} passed over")
    elif table.blank_lines:  # Where gaps are expected, these are rows with nothing but gaps.
        x = np.insert(x, np.searchsorted(table.lines, table.blank_lines), np.nan, axis=0)
    dropped, notes = _apply_missing_rule(table, places, np.isnan(x), options.missing)
    for note in notes:
        log.warning(f"{table.source}: {note}")
    return x, dropped


def _inherited(options: ReadOptions, schema: Schema) -> ReadOptions:
    return replace(
        options,
        encoding=options.encoding or schema.encoding,
        decimal=options.decimal or schema.decimal,
        missing=options.missing or schema.missing,
    )


def _open(path: Path, options: ReadOptions, like: Schema | None) -> RawTable:
    table = read_table(path, options, like)
    if table.named or table.first_index is not None:
        return table
    header = options.header
    if header is None:
        header = starts_with_header_like(table, like) if like else starts_with_header(table)
    if not header:
        return replace(table, form=f"{table.form}, with no header")
    if len(table.lines) == 1:
        raise InputError(f"{path} has a header and no rows")
    return table.with_header()


def _labelled(
    table: RawTable, schema: Schema, options: ReadOptions, places: list[int], label: int | None
) -> Dataset:
    if label is None:
        raise InputError(f"{table.source} lacks the label column, {schema.label}")
    x = read_features(table, places, schema, options.decimal or ".")
    labels = labels_of(table.columns[label], options.decimal)
    gaps = np.column_stack([np.isnan(x), [is_missing(text) for text in labels]])
    dropped, notes = _apply_missing_rule(table, [*places, label], gaps, options.missing, label)
    weights = None
    if (place := find_weights(table, schema)) is not None:
        weights = _row_weights(table, place, options.decimal or ".", dropped)
        notes.append(f"Rows are weighted by column {table.title(place)}.")
        if weightless := int((weights[~dropped] == 0).sum()):
            notes.append(f"{counted(weightless, 'row')} of weight 0 left out.")
        dropped = dropped | (weights == 0)
    if dropped.all():
        raise InputError(
            f"every row of {table.source} has a missing value; try --missing mean or --drop"
        )
    labels = [text for text, out in zip(labels, dropped.tolist(), strict=True) if not out]
    y = codes_of(table.source, labels, schema.classes)
    notes = [f"Read as {table.form}; the label is column {table.title(label)}.", *notes]
    return Dataset(
        Path(table.source).name,
        x[~dropped],
        y,
        schema,
        notes,
        None if weights is None else weights[~dropped],
    )


def _row_weights(table: RawTable, place: int, decimal: str, dropped: Mask) -> Floats:
    weights = read_numbers(table, place, decimal)
    if len(bad := np.flatnonzero(~(weights >= 0) & ~dropped)):
        raise InputError(f"{table.place(bad[0], place)}: a row's weight must be a number from 0 up")
    if not (weights > 0).any():
        raise InputError(f"{table.source}, column {table.title(place)}: every weight is 0")
    return weights


def _apply_missing_rule(
    table: RawTable, places: list[int], gaps: Mask, rule: str | None, label: int | None = None
) -> tuple[Mask, list[str]]:
    """Return the rows to leave out, and what to tell. A missing label is never filled in."""
    if gaps.any() and rule not in ("drop", "mean"):
        row, column = np.argwhere(gaps)[0]
        raise InputError(
            f"{table.place(row, places[column])}: a value is missing ({gaps.sum():,} in all, in "
            f"{counted(int(gaps.any(axis=1).sum()), 'row')}); use --missing drop or --missing mean"
        )
    dropped = np.asarray(
        gaps[:, [rule == "drop" or place == label for place in places]].any(axis=1)
    )
    notes = []
    if dropped.any():
        notes.append(f"{counted(int(dropped.sum()), 'row')} with a missing value left out.")
    if filled := int(gaps[~dropped].sum()):
        notes.append(f"{counted(filled, 'missing value')} filled with the training rows' mean.")
    return dropped, notes


_SAMPLE_ROWS = 2000


def starts_with_header(table: RawTable) -> bool:
    """Judge a training file. Where it could be either, ask."""
    first = [cleaned(cell) for cell in table.first_row()]
    bodies = [texts_of(column[1:_SAMPLE_ROWS]) for column in table.columns]
    numeric = [
        k for k, body in enumerate(bodies) if holds_numbers(body) and not is_missing(first[k])
    ]
    words = [k for k in numeric if not looks_numeric(first[k])]
    # Values that their column never shows again, although it repeats all its other values.
    alone = [k for k in range(len(first)) if _stands_alone(texts_of(table.columns[k]))]
    if len(first) > 2 and first in (positions(len(first), 0), positions(len(first))):
        if any(cell not in body for cell, body in zip(first, bodies, strict=True)):
            return True  # As pandas names columns that have no names.
    elif numeric and words == numeric:
        return True
    elif not numeric and not any(cell in body for cell, body in zip(first, bodies, strict=True)):
        return len(table.lines) > 2
    elif not words and len(first) - 1 not in alone:
        return False
    odd = words[0] if words else alone[-1] if alone else 0
    raise InputError(
        f"{table.place(0, odd)}: {first[odd]!r:.60} could be a column's name or a value; "
        "say which with --header or --no-header"
    )


def _stands_alone(column: list[str]) -> bool:
    counts = Counter(column)
    return counts.pop(column[0]) == 1 and len(counts) > 1 and min(counts.values()) > 1


def starts_with_header_like(table: RawTable, schema: Schema) -> bool:
    """Judge a file that has a training file's columns, and perhaps a single row."""
    first = [cleaned(cell).casefold() for cell in table.first_row()]
    if schema.named and {column.name.casefold() for column in schema.columns} <= set(first):
        return True
    values = {text.casefold() for column in schema.columns for text in column.categories}
    values |= {name.casefold() for name in schema.classes.names}
    # pandas leaves the first name empty.
    all_words = not any(
        looks_numeric(c) or c in values or (k and is_missing(c)) for k, c in enumerate(first)
    )
    if all_words and any(column.kind == NUMBER for column in schema.columns):
        return True
    counts_columns = len(first) > 2 and first == positions(len(first), 0)
    return counts_columns and starts_with_header(table)
