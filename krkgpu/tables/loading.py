"""From a file to rows: to train on, to test on, or to predict.

Each of the three reads, chooses the columns, and encodes them. A training file is read whole, and
its columns give the schema. Any other file is matched with that schema, and goes through the steps
a block at a time.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from krkgpu.support.arrays import Floats, Mask
from krkgpu.support.errors import InputError
from krkgpu.support.limits import check_values_held
from krkgpu.support.sparse import Rows, by_density, is_sparse, stacked, stored_values
from krkgpu.support.text import counted, listed
from krkgpu.tables.choosing.copies import groups_of_copies
from krkgpu.tables.choosing.identifiers import without_identifiers
from krkgpu.tables.choosing.matching import (
    find_groups,
    find_weights,
    match_by_position,
    match_columns,
    text_columns,
)
from krkgpu.tables.choosing.training import infer_schema, roles_of, training_text_columns
from krkgpu.tables.columns import CHESS_FILE, NUMBER, Column, Schema
from krkgpu.tables.diagnostics import Diagnostics, TableError, with_all_problems
from krkgpu.tables.encoding.features import read_features, with_word_counts
from krkgpu.tables.encoding.gaps import apply_missing_rule
from krkgpu.tables.encoding.ranges import with_ranges
from krkgpu.tables.encoding.rows import Labelled, codes_of, labelled_rows, rough_labels
from krkgpu.tables.generated.krk import USUAL_BOARD, classes_of_krk, krk_table, label_of
from krkgpu.tables.options import DEFAULT_RULES, ReadOptions, Rules
from krkgpu.tables.reading.files import open_table, read_table
from krkgpu.tables.reading.frames import table_of
from krkgpu.tables.reading.kept import BlankLines, kept_arrays, kept_texts
from krkgpu.tables.table import Table
from krkgpu.tables.texts import Texts


@dataclass(frozen=True)
class Dataset:
    name: str
    # A column for each of the schema's: a category as its code, a missing value as NaN. Then come
    # the counts of the words in any free text.
    x: Rows
    y: Any  # The code of each row's class, or the target of a regression.
    schema: Schema
    notes: list[str] = field(default_factory=list)  # How the file was understood.
    weights: Floats | None = None
    warnings: list[str] = field(default_factory=list)
    groups: Any = None  # The name of each row's group, or a number that its copies share.

    @property
    def classes(self) -> tuple[str, ...]:
        return self.schema.class_names


@dataclass(frozen=True)
class Inputs:
    data: Dataset
    test: Dataset | None
    reading: ReadOptions


def load_inputs(
    data: Path | None,
    test: Path | None,
    board: int | None,
    reading: ReadOptions,
    rules: Rules = DEFAULT_RULES,
) -> Inputs:
    """Return the rows of a run: those of the file `data` or of the KRK table, and of `test`."""
    if data is not None and board is not None:
        raise InputError("--board generates the data, so a DATA file cannot be given too")
    if data is not None:
        rows = load_training(data, reading, rules)
    elif reading.regression:
        raise InputError("--regression needs a DATA file, for the KRK table has classes")
    elif reading.names_columns:
        raise InputError("options that name columns, such as --label and --drop, need a DATA file")
    else:
        rows = krk_dataset(USUAL_BOARD if board is None else board, reading)
    return Inputs(rows, load_test(test, reading, rows.schema) if test else None, reading)


# Rows to train on.


def load_training(path: Path, options: ReadOptions, rules: Rules = DEFAULT_RULES) -> Dataset:
    """Return the rows of a training file, or raise one error that lists all its problems."""
    # To complete that list, the later steps are repeated with the options that the error advises.
    # Of those, only --skip-rows changes what is read.
    tables: dict[int, Table] = {}

    def load(tried: ReadOptions) -> Dataset:
        if tried.skip_rows not in tables:
            if tried is not options and not path.is_file():
                raise TableError({})  # A pipe cannot be read again, so the list ends here.
            as_text = partial(training_text_columns, options=tried)
            tables[tried.skip_rows] = read_table(path, tried, rules, as_text)  # Step 1.
        return _choose_and_encode(tables[tried.skip_rows], tried)

    return with_all_problems(load, options)


def _choose_and_encode(table: Table, options: ReadOptions) -> Dataset:
    # Each try has diagnostics of its own, which start from those of the reading.
    table = replace(table, diagnostics=replace(deepcopy(table.diagnostics), is_training=True))

    table = replace(table, date_format=options.date_format)
    options = replace(options, decimal=options.decimal or table.decimal)
    decimal = options.decimal or "."
    prepares = table.rules.prepares_columns
    if not (prepares or options.missing):
        options = replace(options, missing="refuse")

    # Step 2.
    schema = infer_schema(table, options)
    match = match_by_position(table, schema, labelled=True)

    # Step 3.
    x = _dense_or_sparse(read_features(table, match.features, schema, decimal), schema)
    prepares &= not schema.is_krk
    finds_groups = prepares and options.group is None and not options.no_groups
    if prepares and schema.columns and not is_sparse(x):
        y = rough_labels(table, schema, schema.label_position, decimal)
        kept = roles_of(table, options).named_by
        schema, staying = without_identifiers(schema, match.features, x, y, kept, finds_groups)
        if len(staying) < x.shape[1]:
            x = _dense_or_sparse(x[:, staying], schema)
            match = match_by_position(table, schema, labelled=True)
    if not schema.features:
        table.diagnostics.raise_if_refused()
        raise InputError(
            f"{table.source} has no feature, for its other columns are empty or look like IDs "
            f"({listed(list(schema.left_out))}); --feature or --text keeps one"
        )
    schema = with_ranges(schema, x)
    x = with_word_counts(table, match.features, schema, x)
    rows = labelled_rows(table, schema, match, x, options, with_groups=True)
    if finds_groups and rows.groups is None and len(rows.y):
        rows = rows._replace(groups=groups_of_copies(rows.x, rows.y))
    return _dataset([rows], table, schema, match.label)


def training_rows(table: Table, options: ReadOptions) -> Dataset:
    """Return the rows of a table that has been read already."""
    return with_all_problems(partial(_choose_and_encode, table), options)


def rows_in_memory(x: Any, y: Any, options: ReadOptions) -> Dataset:
    """Return the rows of an array, a data frame or a sparse matrix, with the labels `y`."""
    table = table_of(x, y)
    as_text = table.declared_times & set(table.find_all("--categorical", options.categorical))
    if options.group is not None:
        as_text |= {table.find("--group", options.group)}
    if as_text:
        table = table_of(x, y, as_text=as_text)
    return training_rows(table, options)


def krk_dataset(board: int = USUAL_BOARD, options: ReadOptions | None = None) -> Dataset:
    """Return the rows of the KRK table, which are generated as numbers and need no reading."""
    where = "the KRK table"
    rows, depths = krk_table(board)
    found, codes = np.unique(depths, return_inverse=True)
    names = [label_of(depth) for depth in found.tolist()]
    labels = Texts(names, codes)  # The table is sorted by depth, so these appear in order.
    classes = classes_of_krk(where, labels.counts(), options or ReadOptions())
    columns = []
    for piece in ("white_king", "white_rook", "black_king"):
        columns += [Column(f"{piece}_file", CHESS_FILE), Column(f"{piece}_rank")]
    schema = Schema(columns, classes, "depth", len(columns), named=True, is_krk=True)
    name = "KRK" if board == USUAL_BOARD else f"KRK {board}x{board}"
    y = codes_of(where, labels, classes, Diagnostics())
    return Dataset(name, rows.astype(np.float64), y, schema, ["Generated from the rules of chess."])


# Rows to test on.


def load_test(path: Path, options: ReadOptions, schema: Schema) -> Dataset:
    """Return all the rows of a file that has the training file's columns and labels."""
    parts = []
    rows = values = 0
    with labelled_blocks(path, options, schema, with_groups=True) as (head, label, blocks):
        for part in blocks:
            parts.append(part)
            rows += len(part.y)
            values += stored_values(part.x).size
            check_values_held(path, rows, values)
    data = _dataset(parts, head, schema, label)
    return replace(data, x=_dense_or_sparse(data.x, schema))


@contextmanager
def labelled_blocks(
    path: Path, options: ReadOptions, schema: Schema, with_groups: bool = False
) -> Iterator[tuple[Table, int | None, Iterator[Labelled]]]:
    """Give the first block as it was read, the column of its label, and all the encoded blocks.

    The first block's diagnostics are those of the whole file.
    """
    with open_table(path, options, like=schema) as file:
        options = _inherited(options, schema, file.head)
        match = match_columns(file.head, schema, labelled=True)
        as_text = text_columns(schema, match)
        if (group := find_groups(file.head, schema)) is not None:
            as_text.add(group)

        def encoded() -> Iterator[Labelled]:
            for table in file.blocks(as_text):
                x = _later_rows(table, match.features, schema, options)
                x = with_word_counts(table, match.features, schema, x)
                yield labelled_rows(table, schema, match, x, options, with_groups)

        yield file.head, match.label, encoded()


# Rows to predict.


class Unlabelled(NamedTuple):
    """A block of rows. Each gets a line of output, but only those that are `used` are in `x`."""

    x: Rows
    used: Mask
    kept: dict[str, list[str]]  # The columns that --keep names, as they were written.
    stored: dict[str, Any]  # Of a Parquet file, the same columns as Arrow arrays.


def unlabelled_blocks(
    path: Path, options: ReadOptions, schema: Schema, keep: Sequence[str], diagnostics: Diagnostics
) -> Iterator[Unlabelled]:
    """Yield the encoded blocks of a file that has the training file's features."""
    with open_table(path, options, like=schema, diagnostics=diagnostics) as file:
        options = _inherited(options, schema, file.head)
        match = match_columns(file.head, schema)
        kept = file.head.find_all("--keep", keep)
        as_text = text_columns(schema, match)
        if not file.head.stored:
            as_text.update(kept)
        blank_lines = BlankLines(are_rows=options.missing in ("drop", "mean"))
        for table in file.blocks(as_text):
            x = _later_rows(table, match.features, schema, options)
            used = ~apply_missing_rule(table, x, match, options.missing or schema.missing)
            x = with_word_counts(table, match.features, schema, x)
            diagnostics.raise_if_refused()
            blanks = blank_lines.among_rows(table)
            yield Unlabelled(
                x=x[used],
                used=np.insert(used, blanks, False),
                kept=kept_texts(table, kept, blanks),
                stored=kept_arrays(table, kept),
            )


# What the three share.


def _later_rows(table: Table, places: list[int], schema: Schema, options: ReadOptions) -> Rows:
    table = replace(table, date_format=options.date_format)
    return read_features(table, places, schema, options.decimal or ".")


def _inherited(options: ReadOptions, schema: Schema, head: Table) -> ReadOptions:
    """Return the options, with the training file's for what neither they nor this file tell."""
    return replace(
        options,
        decimal=options.decimal or head.decimal or schema.decimal,
        missing=options.missing or schema.missing,
    )


def _dense_or_sparse(x: Rows, schema: Schema) -> Rows:
    """Hold rows of plain numbers as their share of zeros suggests, whatever the file's format."""
    return by_density(x) if all(column.kind == NUMBER for column in schema.columns) else x


def _dataset(parts: list[Labelled], table: Table, schema: Schema, label: int | None) -> Dataset:
    y, weights = labels_and_weights(parts, table.source)
    groups = None if parts[0].groups is None else np.concatenate([part.groups for part in parts])
    return Dataset(
        name=Path(table.source).name,
        x=stacked([part.x for part in parts]) if len(parts) > 1 else parts[0].x,
        y=y,
        schema=schema,
        notes=notes_on(table, schema, label),
        weights=weights,
        warnings=table.diagnostics.warnings,
        groups=groups,
    )


def labels_and_weights(parts: Sequence[Labelled], source: str) -> tuple[Any, Floats | None]:
    """Join the blocks' labels, and their weights if any block has them."""
    y = np.concatenate([part.y for part in parts])
    if not len(y):
        raise InputError(
            f"every row of {source} has a missing value or a weight of 0; check --label and "
            "--missing"
        )
    if all(part.weights is None for part in parts):
        return y, None
    weights = [np.ones(len(part.y)) if part.weights is None else part.weights for part in parts]
    return y, np.concatenate(weights)


def notes_on(table: Table, schema: Schema, label: int | None) -> list[str]:
    """Return the sentences that tell the user how the file was understood."""
    role = "label" if schema.classes else "target"
    notes = [f"Read as {table.form}; the {role} is column {table.title(label or 0)}."]
    if table.title_lines:
        notes.append(f"The table begins after a title of {counted(table.title_lines, 'line')}.")
    if (weights := find_weights(table, schema)) is not None:
        notes.append(f"Rows are weighted by column {table.title(weights)}.")
    elif table.weights is not None:
        notes.append("Rows have the weights that they end in.")
    return notes
