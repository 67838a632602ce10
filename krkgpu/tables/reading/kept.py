"""What `predict` carries from a file to its output unchanged: kept columns, and empty rows."""

from typing import Any

import numpy as np

from krkgpu.support.arrays import Ints
from krkgpu.tables.table import Table
from krkgpu.tables.texts import Texts, texts_of


class BlankLines:
    """Follows the lines of bare delimiters through the blocks of a file.

    Where gaps are allowed, such a line is a row of gaps, and gets a line of output. But it is no
    row if none follows, for spreadsheets leave many such lines at the end.
    """

    def __init__(self, are_rows: bool) -> None:
        self._are_rows = are_rows
        self._waiting: list[int] = []  # Those that no row has followed yet.

    def among_rows(self, table: Table) -> Ints:
        """Return, for each blank line that is a row, the position of the table's row after it."""
        blank = [*self._waiting, *table.blank_lines]
        if not blank:
            return np.zeros(0, np.int64)
        last_line = table.lines[-1] if len(table.lines) else 0
        self._waiting = [line for line in blank if line > last_line]
        rows = [line for line in blank if line < last_line] if self._are_rows else []
        # This is negative if lines that were counted while they waited have become rows.
        passed_over = len(table.blank_lines) - len(rows)
        table.diagnostics.count(passed_over, "empty row", "{} passed over")
        return np.searchsorted(table.lines, rows)


def kept_arrays(table: Table, kept: list[int]) -> dict[str, Any]:
    """Return these columns of a Parquet file as Arrow arrays. Other formats have none."""
    if not table.stored:
        return {}
    return {table.stored_names[k]: table.stored[k] for k in kept}


def kept_texts(table: Table, kept: list[int], blanks: Ints) -> dict[str, list[str]]:
    """Return these columns as they were written, with an empty text before each row in `blanks`."""
    if table.stored:
        return {name: _array_texts(array) for name, array in kept_arrays(table, kept).items()}
    columns = {}
    for k in kept:
        values = table.columns[k]
        texts = values if isinstance(values, Texts) else texts_of(values)
        columns[table.names[k]] = np.insert(texts.per_row(str, object), blanks, "").tolist()
    return columns


def _array_texts(array: Any) -> list[str]:
    # Arrow writes a float with just the digits that its own precision needs.
    values = array.cast("string") if str(array.type) in ("float", "double") else array
    return ["" if value is None else str(value) for value in values.to_pylist()]
