"""Finding a training file's columns in another table, and reading them as it did."""

import numpy as np

from krkgpu.arrays import Floats
from krkgpu.data.cells import read_categories, read_files, read_numbers
from krkgpu.data.schema import CATEGORY, CHESS_FILE, Column, Schema
from krkgpu.data.table import Table
from krkgpu.errors import InputError
from krkgpu.text import counted, listed


def match_columns(table: Table, schema: Schema) -> tuple[list[int], int | None]:
    """Return the place of each feature, and of the label if it is there."""
    if schema.named and table.named:
        places = {name.casefold(): k for k, name in enumerate(table.names)}
        absent = [column.name for column in schema.columns if column.name.casefold() not in places]
        if not absent:
            features = [places[column.name.casefold()] for column in schema.columns]
            return features, places.get(schema.label.casefold())
        if not schema.is_krk:  # Every copy of the KRK table has other names.
            raise InputError(f"{table.source} lacks the training file's columns {listed(absent)}")
    return by_position(table, schema)


def by_position(table: Table, schema: Schema) -> tuple[list[int], int | None]:
    """The table may lack the label, the dropped columns, or both."""
    label, dropped = {schema.label_position}, set(schema.dropped)
    width = len(schema.columns) + len(dropped) + 1
    # With one column too few it is the label that is absent, unless the format always has one.
    choices = [set(), label, dropped, label | dropped]
    if table.first_index is not None:
        has_label = table.names[-1] == "label"
        layout = [k for k in range(width) if k not in label] + [*label] * has_label
    elif fitting := [absent for absent in choices if width - len(absent) == len(table.columns)]:
        layout = [k for k in range(width) if k not in fitting[0]]
    else:
        raise InputError(
            f"{table.source} has {counted(len(table.columns), 'column')}, read as {table.form}; "
            f"the training file had {width}, its label included"
        )
    features = [place for place, k in enumerate(layout) if k not in label | dropped]
    return features, next((place for place, k in enumerate(layout) if k in label), None)


def read_features(table: Table, places: list[int], schema: Schema, decimal: str) -> Floats:
    def read(place: int, column: Column) -> Floats:
        if column.kind == CATEGORY:
            return read_categories(table, place, column.categories)
        return (read_files if column.kind == CHESS_FILE else read_numbers)(table, place, decimal)

    return np.column_stack([read(*pair) for pair in zip(places, schema.columns, strict=True)])
