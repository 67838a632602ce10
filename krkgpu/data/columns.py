"""What a training table's columns are taken to mean, and finding them again in another table."""

from dataclasses import dataclass, field

import numpy as np

from krkgpu.data.krk import classes_of_krk, has_krk_labels
from krkgpu.data.labels import Classes, choose_classes, count_labels, identity
from krkgpu.data.options import ReadOptions
from krkgpu.data.table import (
    RawTable,
    file_of,
    holds_numbers,
    is_missing,
    labels_of,
    number_of,
    read_categories,
    read_files,
    read_numbers,
    texts_of,
)
from krkgpu.support.arrays import Floats
from krkgpu.support.errors import InputError, log
from krkgpu.support.text import counted, listed

NUMBER, CHESS_FILE, CATEGORY = "number", "chess file", "category"


@dataclass(frozen=True)
class Column:
    name: str
    kind: str = NUMBER
    categories: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Schema:
    columns: list[Column]  # The features, in the file's order.
    classes: Classes
    label: str
    label_position: int  # Among all the file's columns, from 0.
    dropped: list[int] = field(default_factory=list)  # Positions, likewise.
    named: bool = False  # Whether other files' columns are matched by name.
    is_krk: bool = False
    first_index: int | None = None  # Of a LIBSVM file.
    encoding: str = "utf-8"
    decimal: str = "."
    missing: str = "refuse"
    weight: str | None = None  # The name of the column of row weights, which is among the dropped,
    weight_position: int | None = None  # and its position.

    @property
    def width(self) -> int:
        """The columns of the training file, the label and the dropped ones included."""
        return len(self.columns) + len(self.dropped) + 1


_FEW_CATEGORIES = 5  # Up to this many are no ID, however short the file.


def infer_schema(table: RawTable, options: ReadOptions) -> Schema:
    weight = None if options.weight is None else table.find("--weight", options.weight)
    dropped = sorted(
        {table.find("--drop", name) for name in options.drop}.union(
            [] if weight is None else [weight]
        )
    )
    kept = [k for k in range(len(table.columns)) if k not in dropped]
    if len(kept) < 2:
        raise InputError(
            f"{table.source} needs a label and at least one feature, but was read as {table.form} "
            f"and has {len(kept)} column; check --delimiter, --format and --drop"
        )
    label = kept[-1] if options.label is None else table.find("--label", options.label)
    if label in dropped:
        other = "--weight" if label == weight else "--drop"
        raise InputError(f"--label and {other} both name column {table.title(label)}")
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
    classes = (classes_of_krk if is_krk else choose_classes)(where, counts, options)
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
        None if weight is None else table.names[weight],
        weight,
    )


def _krk_column(table: RawTable, k: int, is_file: bool) -> Column:
    """Files that are counted from 0 stay plain numbers, for then `a` could not be 1."""
    values = set(texts_of(table.columns[k]))
    is_file |= not holds_numbers(table.columns[k])
    if is_file and all(number_of(text) != 0 for text in values) and any(map(file_of, values)):
        return Column(table.names[k], CHESS_FILE)
    return Column(table.names[k])


def _column(table: RawTable, k: int, forced: bool) -> Column:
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


Layout = tuple[list[int], int | None]  # The place of each feature, and of the label if it is there.


def match_columns(table: RawTable, schema: Schema, labelled: bool = False) -> Layout:
    if schema.named and table.named:
        places = {name.casefold(): k for k, name in enumerate(table.names)}
        absent = [column.name for column in schema.columns if column.name.casefold() not in places]
        if not absent:
            features = [places[column.name.casefold()] for column in schema.columns]
            others = sorted(set(places.values()) - {*features, find_weights(table, schema)})
            return features, places.get(
                schema.label.casefold(), others[0] if len(others) == 1 else None
            )
        if not schema.is_krk:
            raise InputError(f"{table.source} lacks the training file's columns {listed(absent)}")
        # Every copy of the KRK table has other names.
        log.warning(
            f"{table.source} has other column names than the training file; they are taken in order"
        )
    return by_position(table, schema, labelled)


def by_position(table: RawTable, schema: Schema, labelled: bool) -> Layout:
    """The table may lack the label, the dropped columns, or both."""
    label, dropped = {schema.label_position}, set(schema.dropped)

    def layout(order: list[int]) -> Layout:
        features = [place for place, k in enumerate(order) if k not in label | dropped]
        return features, next((place for place, k in enumerate(order) if k in label), None)

    def without(absent: set[int]) -> list[int]:
        return [k for k in range(schema.width) if k not in absent]

    if table.first_index is not None:
        return layout(without(label) + [*label] * (table.names[-1] == "label"))
    orders = [without(absent) for absent in (set(), label, dropped, label | dropped)]
    fitting = [layout(order) for order in orders if len(order) == len(table.columns)]
    if not fitting:
        raise InputError(
            f"{table.source} has {counted(len(table.columns), 'column')}, read as {table.form}; "
            f"the training file had {schema.width}, its label included"
        )
    if fitting[0] == fitting[-1]:
        return fitting[0]
    return fitting[-1] if labelled or _has_labels(table, schema, fitting[-1][1]) else fitting[0]


def _has_labels(table: RawTable, schema: Schema, place: int | None) -> bool:
    """With one column dropped and one absent, tell which is absent by what stands in `place`."""
    assert place is not None
    known = {identity(name) for name in (*schema.classes.names, *schema.classes.rest)}
    found = {identity(text) for text in texts_of(table.columns[place]) if not is_missing(text)}
    if found <= known and not any(isinstance(value, str) for value in found):
        raise InputError(
            f"{table.source} lacks either the label or the dropped column, for its column "
            f"{table.title(place)} could hold labels or a feature; give both, or neither"
        )
    return found <= known


def find_weights(table: RawTable, schema: Schema) -> int | None:
    """Return the place of the training file's column of row weights, if the table has it."""
    if schema.weight and schema.named and table.named:
        names = [name.casefold() for name in table.names]
        return names.index(schema.weight.casefold()) if schema.weight.casefold() in names else None
    return schema.weight_position if len(table.columns) == schema.width else None


def read_features(table: RawTable, places: list[int], schema: Schema, decimal: str) -> Floats:
    def read(place: int, column: Column) -> Floats:
        if column.kind == CATEGORY:
            return read_categories(table, place, column.categories)
        return (read_files if column.kind == CHESS_FILE else read_numbers)(table, place, decimal)

    return np.column_stack([read(*pair) for pair in zip(places, schema.columns, strict=True)])
