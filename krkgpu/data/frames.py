"""Arrays and data frames as tables, so that Python's callers get the same reading as files do."""

from typing import Any

import numpy as np

from krkgpu.data.table import Cells, Table, positions
from krkgpu.errors import InputError
from krkgpu.limits import check_data_size


def dense(x: Any) -> Any:
    """Return a sparse matrix as an array, and anything else as it is."""
    if not hasattr(x, "toarray"):
        return x
    check_data_size("X", *x.shape)
    return x.toarray()


def table_of(x: Any, y: Any = None) -> Table:
    x = dense(x)
    names = [name for name in getattr(x, "columns", ()) if isinstance(name, str)]
    values = np.asarray(x, None if isinstance(x, np.ndarray) else object)
    if values.ndim != 2 or values.size == 0:
        raise InputError(f"X must be a table of rows and columns, not of shape {values.shape}")
    check_data_size("X", *values.shape)
    columns = [_cells(column) for column in values.T]
    named = len(names) == len(columns)
    names = names if named else [""] * len(columns)
    # A column without a name is known by its position, as in a file.
    pairs = zip(names, positions(len(columns)), strict=True)
    names = [place if not name or name.startswith("Unnamed: ") else name for name, place in pairs]
    if y is not None:
        if np.shape(y) != (len(values),):
            raise InputError(f"y must have one label for each of the {len(values):,} rows of X")
        columns.append(_cells(np.asarray(y, object)))
        names.append("label")
    return Table("X", "an array", columns, range(1, len(values) + 1), names, named)


def _cells(column: Any) -> Cells:
    if column.dtype.kind in "biuf":
        return np.asarray(column, np.float64)
    # "<NA>" is how pandas writes a missing value.
    return ["" if value is None else str(value).replace("<NA>", "") for value in column]
