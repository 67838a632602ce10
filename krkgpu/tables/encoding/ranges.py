"""The range of each feature, and a warning of later values that may be in other units."""

from dataclasses import replace
from typing import Any

import numpy as np

from krkgpu.support.arrays import Floats
from krkgpu.support.sparse import Rows, dense, is_sparse, row_blocks
from krkgpu.tables.columns import NUMBER, TIME, Schema
from krkgpu.tables.diagnostics import Diagnostics

_FAR = 5  # A value is far if it lies so many widths of the training range beyond either end.
_ROWS_AT_A_STEP = 64


def with_ranges(schema: Schema, x: Rows) -> Schema:
    """Return the schema with the least and the greatest value of each number and time."""
    if is_sparse(x):  # A feature that is seldom there shows little of its range.
        return schema
    lows = _over_rows(np.fmin, x).tolist()
    highs = _over_rows(np.fmax, x).tolist()
    columns = []
    for column, low, high in zip(schema.columns, lows, highs, strict=True):
        has_range = column.kind in (NUMBER, TIME) and low < high
        columns.append(replace(column, span=(low, high)) if has_range else column)
    return replace(schema, columns=columns)


def _over_rows(reduction: Any, x: Floats) -> Floats:
    """Reduce the rows, many at a step, which is far quicker where they are short."""
    whole = len(x) - len(x) % _ROWS_AT_A_STEP
    if whole:
        steps = x[:whole].reshape(-1, _ROWS_AT_A_STEP, x.shape[1])
        x = np.concatenate([reduction.reduce(steps), x[whole:]])
    return np.asarray(reduction.reduce(x))


def warn_of_far_values(x: Rows, schema: Schema, diagnostics: Diagnostics) -> None:
    """Count the rows to predict that lie far outside a column's range in the training file."""
    spans = {k: column.span for k, column in enumerate(schema.columns) if column.span}
    if not spans:
        return
    low, high = np.array(list(spans.values())).T
    margin = _FAR * (high - low)
    counts = np.zeros(len(spans), np.int64)
    for part in row_blocks(x.shape[0], schema.features):
        values = dense(x[part][:, list(spans)])
        counts += ((values < low - margin) | (values > high + margin)).sum(axis=0)
    diagnostics.rows_predicted += x.shape[0]
    for (k, (least, most)), count in zip(spans.items(), counts.tolist(), strict=True):
        if not count:
            continue
        column = schema.columns[k]
        if column.kind == TIME:
            how = "far from the training file's dates"
        else:
            how = f"far outside its training range, {least:g} to {most:g},"
        diagnostics.far_rows[f"column {column.name!r} is {how}"] += count
