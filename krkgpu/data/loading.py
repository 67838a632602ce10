"""From a file to rows: one to train on, one to test on, or one to predict."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from krkgpu.arrays import Floats, Mask
from krkgpu.data.cells import is_missing, labels_of
from krkgpu.data.dataset import Dataset
from krkgpu.data.header import starts_with_header, starts_with_header_like
from krkgpu.data.inference import infer_schema
from krkgpu.data.labels import positive_rows
from krkgpu.data.matching import by_position, match_columns, read_features
from krkgpu.data.options import ReadOptions
from krkgpu.data.readers.source import read_table
from krkgpu.data.schema import Schema
from krkgpu.data.table import Table
from krkgpu.errors import InputError
from krkgpu.text import counted

log = logging.getLogger("krkgpu")


def load_training(path: Path, options: ReadOptions) -> Dataset:
    return training_rows(_open(path, options, None), options)


def training_rows(table: Table, options: ReadOptions) -> Dataset:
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


def _open(path: Path, options: ReadOptions, like: Schema | None) -> Table:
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
    table: Table, schema: Schema, options: ReadOptions, places: list[int], label: int | None
) -> Dataset:
    if label is None:
        raise InputError(f"{table.source} lacks the label column, {schema.label}")
    x = read_features(table, places, schema, options.decimal or ".")
    labels = labels_of(table.columns[label], options.decimal)
    gaps = np.column_stack([np.isnan(x), [is_missing(text) for text in labels]])
    dropped, notes = _apply_missing_rule(table, [*places, label], gaps, options.missing, label)
    if dropped.all():
        raise InputError(
            f"every row of {table.source} has a missing value; try --missing mean or --drop"
        )
    labels = [text for text, out in zip(labels, dropped.tolist(), strict=True) if not out]
    y = positive_rows(table.source, labels, schema.classes)
    notes = [f"Read as {table.form}; the label is column {table.title(label)}.", *notes]
    return Dataset(Path(table.source).name, x[~dropped], y, schema, notes)


def _apply_missing_rule(
    table: Table, places: list[int], gaps: Mask, rule: str | None, label: int | None = None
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
