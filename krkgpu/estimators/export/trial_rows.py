"""The rows on which an export is checked, as the data frame that a user would give it."""

from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd

from krkgpu.estimators.export.layout import positions_of
from krkgpu.estimators.export.stock_reading import is_named
from krkgpu.support.sparse import Rows, compressed, dense
from krkgpu.tables.columns import CATEGORY, CHESS_FILE, TEXT, TIME, Column, Schema
from krkgpu.tables.dates import CLOCK, is_found_by_itself

_NEW_CATEGORY = "a category that is new"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def frame_of(schema: Schema, x: Rows) -> Any:
    """Spell out rows that were stored as codes, days and counts of words."""
    values = dense(x[:, : schema.features])
    columns: dict[int | str, Any] = {}
    if not is_named(schema):
        columns = {k: np.zeros(len(values)) for k in range(schema.width)}
    first_word = schema.features
    for k, (position, column) in enumerate(zip(positions_of(schema), schema.columns, strict=True)):
        own = values[:, k]
        if column.kind == TEXT:
            spelt = _texts(column, compressed(x[:, first_word : first_word + len(column.words)]))
            first_word += len(column.words)
        else:
            spelt = _spelt(column, np.nan_to_num(own))
        columns[column.name if is_named(schema) else position] = pd.Series(spelt).mask(
            np.isnan(own)
        )
    return pd.DataFrame(columns)


def _texts(column: Column, counts: Rows) -> list[str]:
    words = np.array(column.words, object)
    rows = (counts[[row]] for row in range(counts.shape[0]))
    return [" ".join(["!", *words[row.indices].repeat(row.data.astype(int))]) for row in rows]


def _spelt(column: Column, values: Any) -> Any:
    if column.kind == CATEGORY:
        return np.array([*column.categories, _NEW_CATEGORY], object)[values.astype(int)]
    if column.kind == CHESS_FILE:
        return [chr(ord("a") + int(number) - 1) for number in values]
    if column.kind != TIME:
        return values
    codes = column.date_format
    if is_found_by_itself(codes):
        day = "" if codes == CLOCK else f"{codes or '%Y-%m-%d'} "
        codes = f"{day}%H:%M:%S.%f" if (values % 1).any() or not day else day
    milliseconds = np.round(values * 86_400_000)
    return [
        (_EPOCH + timedelta(milliseconds=each)).strftime(codes).strip() for each in milliseconds
    ]
