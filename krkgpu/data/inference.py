"""Working out the schema of a training table."""

import logging

import numpy as np

from krkgpu.data.cells import file_of, holds_numbers, is_missing, labels_of, number_of, texts_of
from krkgpu.data.krk import classes_of_krk, has_krk_labels
from krkgpu.data.labels import choose_classes, count_labels
from krkgpu.data.options import ReadOptions
from krkgpu.data.schema import CATEGORY, CHESS_FILE, Column, Schema
from krkgpu.data.table import Table
from krkgpu.errors import InputError

_FEW_CATEGORIES = 5  # Up to this many are no ID, however short the file.

log = logging.getLogger("krkgpu")


def infer_schema(table: Table, options: ReadOptions) -> Schema:
    dropped = sorted({table.find("--drop", name) for name in options.drop})
    kept = [k for k in range(len(table.columns)) if k not in dropped]
    if len(kept) < 2:
        raise InputError(
            f"{table.source} needs a label and at least one feature, but was read as {table.form} "
            f"and has {len(kept)} column; check --delimiter, --format and --drop"
        )
    label = kept[-1] if options.label is None else table.find("--label", options.label)
    if label in dropped:
        raise InputError(f"--label and --drop both name column {table.title(label)}")
    features = [k for k in kept if k != label]
    forced = {table.find("--categorical", name) for name in options.categorical}
    labels = labels_of(table.columns[label], options.decimal)
    counts = count_labels([text for text in labels if not is_missing(text)])
    is_krk = len(features) == 6 and has_krk_labels(counts)
    columns = [
        _krk_column(table, k, is_file=place % 2 == 0)
        if is_krk and k not in forced
        else _column(table, k, k in forced)
        for place, k in enumerate(features)
    ]
    where = f"{table.source}, column {table.title(label)}"
    classes = (classes_of_krk if is_krk else choose_classes)(where, counts, options.positive)
    return Schema(
        columns,
        classes,
        table.names[label],
        label,
        dropped,
        table.named,
        is_krk,
        table.first_index,
        options.encoding or "utf-8",
        options.decimal or ".",
        options.missing or "refuse",
    )


def _krk_column(table: Table, k: int, is_file: bool) -> Column:
    """Files that are counted from 0 stay plain numbers, for then `a` could not be 1."""
    values = set(texts_of(table.columns[k]))
    is_file |= not holds_numbers(table.columns[k])
    if is_file and all(number_of(text) != 0 for text in values) and any(map(file_of, values)):
        return Column(table.names[k], CHESS_FILE)
    return Column(table.names[k])


def _column(table: Table, k: int, forced: bool) -> Column:
    name, cells = table.names[k], table.columns[k]
    where = f"{table.source}, column {table.title(k)}"
    if all(is_missing(str(cell).strip()) for cell in cells):
        raise InputError(f"{where} has no values; leave it out with --drop {table.title(k)}")
    if not forced and k not in table.declared_text and holds_numbers(cells):
        return Column(name)
    texts = texts_of(cells)
    categories = sorted(text for text in set(texts) if text and (forced or not is_missing(text)))
    filled = np.count_nonzero([not is_missing(text) for text in texts])
    if not forced and len(categories) > max(filled / 2, _FEW_CATEGORIES):
        raise InputError(
            f"{where} is text with {len(categories):,} different values in {len(texts):,} rows, "
            f"like an ID; leave it out with --drop {table.title(k)}"
        )
    if len({text.casefold() for text in categories}) < len(categories):
        log.warning(f"{where} has categories that differ only in letter case; they are kept apart")
    return Column(name, CATEGORY, categories)
