"""Finding a training file's columns in another table, and reading them as it did."""

import logging

import numpy as np

from krkgpu.arrays import Floats
from krkgpu.data.cells import is_missing, read_categories, read_files, read_numbers, texts_of
from krkgpu.data.labels import identity
from krkgpu.data.schema import CATEGORY, CHESS_FILE, Column, Schema
from krkgpu.data.table import Table
from krkgpu.errors import InputError
from krkgpu.text import counted, listed

Layout = tuple[list[int], int | None]  # The place of each feature, and of the label if it is there.


def match_columns(table: Table, schema: Schema, labelled: bool = False) -> Layout:
    if schema.named and table.named:
        places = {name.casefold(): k for k, name in enumerate(table.names)}
        absent = [column.name for column in schema.columns if column.name.casefold() not in places]
        if not absent:
            features = [places[column.name.casefold()] for column in schema.columns]
            others = sorted(set(places.values()) - set(features))
            return features, places.get(
                schema.label.casefold(), others[0] if len(others) == 1 else None
            )
        if not schema.is_krk:
            raise InputError(f"{table.source} lacks the training file's columns {listed(absent)}")
        # Every copy of the KRK table has other names.
        logging.getLogger("krkgpu").warning(
            f"{table.source} has other column names than the training file; they are taken in order"
        )
    return by_position(table, schema, labelled)


def by_position(table: Table, schema: Schema, labelled: bool) -> Layout:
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


def _has_labels(table: Table, schema: Schema, place: int | None) -> bool:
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


def read_features(table: Table, places: list[int], schema: Schema, decimal: str) -> Floats:
    def read(place: int, column: Column) -> Floats:
        if column.kind == CATEGORY:
            return read_categories(table, place, column.categories)
        return (read_files if column.kind == CHESS_FILE else read_numbers)(table, place, decimal)

    return np.column_stack([read(*pair) for pair in zip(places, schema.columns, strict=True)])
