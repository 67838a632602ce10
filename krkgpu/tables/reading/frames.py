"""Tables that are not text: arrays, data frames and SciPy's sparse rows."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from krkgpu.support.arrays import Floats
from krkgpu.support.errors import InputError, describe
from krkgpu.support.limits import MAX_FEATURES, check_data_size
from krkgpu.support.sparse import compressed, is_sparse
from krkgpu.tables.dates import MICROSECONDS_IN_A_DAY
from krkgpu.tables.options import DEFAULT_RULES, Rules
from krkgpu.tables.table import SparseColumns, Table, positions
from krkgpu.tables.texts import Texts, Values
from krkgpu.tables.values import EMPTY_TEXT


def table_of(
    x: Any, y: Any = None, rules: Rules = DEFAULT_RULES, as_text: Collection[int] = ()
) -> Table:
    """Return rows in memory as a table. Its last column is `y`, if that is given."""
    if is_sparse(x):
        table = _sparse_table(compressed(x), labelled=y is not None)
    else:
        table = dense_table(x, rules, as_text)
    if y is None:
        return table
    if np.shape(y) != (len(table.lines),):
        raise InputError(f"y must have one label for each of the {len(table.lines):,} rows of X")
    labels = _array_column(np.asarray(y, object))
    columns = table.columns
    if isinstance(columns, SparseColumns):
        columns.others[len(table.names)] = labels
    else:
        columns = [*columns, labels]
    origins = [*table.origins, table.origins[-1] + 1] if table.origins else []
    return replace(table, columns=columns, names=[*table.names, "label"], origins=origins)


def _sparse_table(matrix: Any, labelled: bool) -> Table:
    rows, width = matrix.shape
    if width > MAX_FEATURES:
        return Table("X", "sparse rows", [], range(1, rows + 1), [], unlisted=matrix)
    if labelled:
        matrix.resize(rows, width + 1)
    columns = SparseColumns(matrix, {})
    return Table("X", "sparse rows", columns, range(1, rows + 1), positions(width))


class FileTypes(NamedTuple):
    """What a Parquet file knows of its columns, and one block of it may not show."""

    list_lengths: dict[int, int]  # For each column of equally long lists of numbers.
    categorical: Collection[int]


def dense_table(
    x: Any, rules: Rules, as_text: Collection[int] = (), file_types: FileTypes | None = None
) -> Table:
    """Return an array or a data frame as a table. `file_types` comes with a block of Parquet."""
    is_frame = hasattr(x, "iloc") and x.ndim == 2
    values = x
    if not is_frame:
        values = np.asarray(x, None if isinstance(x, np.ndarray) else object)
    if values.ndim != 2 or values.size == 0:
        raise InputError(f"X must be a table of rows and columns, not of shape {values.shape}")
    rows, width = values.shape
    check_data_size("X", rows, width)
    names, named = _names(x, width)
    table = Table("X", "an array", [], range(1, rows + 1), names, named, rules=rules)
    if not is_frame:
        return replace(table, columns=[_array_column(values[:, k]) for k in range(width)])
    if not rules.column_types:
        columns = [_untyped_column(x.iloc[:, k], k in as_text) for k in range(width)]
        return replace(table, columns=columns)
    return _with_types(table, x, as_text, file_types)


def _names(x: Any, width: int) -> tuple[list[str], bool]:
    """Return the columns' names, and whether they are the table's own."""
    names = [name for name in getattr(x, "columns", ()) if isinstance(name, str)]
    if len(names) != width:
        return positions(width), False
    for k, name in enumerate(names):
        if not name or name.startswith("Unnamed: "):  # It is known by its position, as in a file.
            names[k] = str(k + 1)
    return names, True


def _with_types(
    table: Table, frame: Any, as_text: Collection[int], file_types: FileTypes | None
) -> Table:
    """Fill the table with the frame's columns, each read as its type says."""
    import pandas as pd

    is_typed = file_types is not None
    columns: list[Values] = []
    names: list[str] = []
    origins: list[int] = []
    categories: set[int] = set()
    times: set[int] = set()
    for origin, name in enumerate(table.names):
        series = frame.iloc[:, origin]
        k = len(columns)
        length = file_types.list_lengths.get(origin) if file_types else _list_length(series)
        if length:
            check_data_size("X", len(series), k + length)
            columns += _spread(series, length)
            names += [f"{name}[{index}]" for index in range(length)]
            origins += [origin] * length
            continue
        kind = pd.api.types.infer_dtype(series)
        if kind == "categorical" or (file_types and origin in file_types.categorical):
            categories.add(k)
        elif series.dtype.kind == "M" or kind in ("date", "datetime"):
            times.add(k)
        if k in as_text or k in categories:
            columns.append(_text_column(series, is_typed))
        else:
            columns.append(_typed_column(series, kind, is_typed))
        names.append(name)
        origins.append(origin)
    return replace(
        table,
        columns=columns,
        names=names,
        origins=origins if names != table.names else (),
        is_typed=is_typed,
        declared_text=frozenset(categories),
        declared_times=frozenset(times),
    )


def _list_length(series: Any) -> int | None:
    """Return the length of a column's lists, if they hold numbers and are all equally long."""
    if series.dtype != object:
        return None
    lengths = set()
    for value in series.dropna():
        if not isinstance(value, list | tuple | np.ndarray):
            return None
        if np.ndim(value) != 1 or np.asarray(value).dtype.kind not in "iuf":
            return None
        lengths.add(len(value))
    return lengths.pop() if len(lengths) == 1 else None


def _spread(series: Any, length: int) -> list[Values]:
    """Return a column for each position in the lists. A missing list is a gap in them all."""
    gaps = np.full(length, np.nan)
    rows = [gaps if is_null else row for row, is_null in zip(series, series.isna(), strict=True)]
    return list(np.array(rows, np.float64).T)


def _typed_column(series: Any, kind: str, is_typed: bool) -> Values:
    """Return times as days and numbers as numbers. `kind` is what pandas infers of the values."""
    import pandas as pd

    if series.dtype.kind == "M":
        return _days_of(pd.to_datetime(series, utc=True).dt.tz_localize(None).to_numpy())
    if kind == "date" and is_typed:
        return _days_of(series.to_numpy().astype("M8[us]"))
    if series.dtype.kind == "m":
        return _days_of(series.to_numpy())
    if series.dtype.kind in "iuf" or (kind == "integer" and is_typed):
        return np.asarray(series.to_numpy(np.float64, na_value=np.nan))
    return _text_column(series, is_typed)


def _days_of(times: Any) -> Floats:
    """Convert an array of NumPy's datetime64 or timedelta64 to days."""
    microseconds = times.astype(f"{times.dtype.kind}8[us]").astype(np.int64)
    return np.where(np.isnat(times), np.nan, microseconds / MICROSECONDS_IN_A_DAY)


def _text_column(series: Any, is_typed: bool) -> Values:
    if not is_typed:
        return _untyped_column(series, as_text=True)
    pairs = zip(series.astype(object), series.isna(), strict=True)
    return Texts.of(
        ["" if is_null else str(value).strip() or EMPTY_TEXT for value, is_null in pairs]
    )


def _untyped_column(series: Any, as_text: bool) -> Values:
    if series.dtype.kind in "iuf" and not as_text:
        return np.asarray(series.to_numpy(np.float64, na_value=np.nan))
    return _array_column(series.astype(object).where(series.notna(), None).to_numpy())


def _array_column(array: Any) -> Values:
    if array.dtype.kind in "biuf":
        return np.asarray(array, np.float64)
    # "<NA>" is how pandas writes a missing value.
    return Texts.of(["" if value is None else str(value).replace("<NA>", "") for value in array])


@contextmanager
def reading_as(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a library raises while it reads a file of this kind into one clear error."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f'{path} is {kind}, which needs the extra `formats`: pip install ".[formats]" in the '
            "krkgpu checkout"
        ) from error
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Each library has errors of its own for a damaged file.
        raise InputError(f"{path} cannot be read as {kind} ({describe(error):.200})") from error
