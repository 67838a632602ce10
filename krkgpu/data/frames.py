"""Tables that are not text: arrays, data frames, Parquet files and Excel workbooks."""

import csv
import io
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from io import BufferedReader
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from krkgpu.data.options import ReadOptions
from krkgpu.data.remarks import Remarks
from krkgpu.data.table import Blocks, RawTable, SparseColumns, Values, positions
from krkgpu.support.errors import InputError, describe
from krkgpu.support.limits import MAX_FEATURES, check_data_size
from krkgpu.support.sparse import compressed, is_sparse
from krkgpu.support.text import listed

_BLOCK_VALUES = 2**19


def table_of(x: Any, y: Any = None) -> RawTable:
    table = _sparse_table(compressed(x), y is not None) if is_sparse(x) else _dense_table(x)
    if y is None:
        return table
    if np.shape(y) != (len(table.lines),):
        raise InputError(f"y must have one label for each of the {len(table.lines):,} rows of X")
    labels, columns = _cells(np.asarray(y, object)), table.columns
    if isinstance(columns, SparseColumns):
        columns.others[len(table.names)] = labels
    else:
        columns = [*columns, labels]
    return replace(table, columns=columns, names=[*table.names, "label"])


def _sparse_table(matrix: Any, labelled: bool) -> RawTable:
    rows, width = matrix.shape
    if width > MAX_FEATURES:
        return RawTable("X", "sparse rows", [], range(1, rows + 1), [], unlisted=matrix)
    matrix.resize(rows, width + labelled)
    columns = SparseColumns(matrix, {})
    return RawTable("X", "sparse rows", columns, range(1, rows + 1), positions(width))


def _dense_table(x: Any, as_text: Collection[int] = ()) -> RawTable:
    is_frame = hasattr(x, "iloc") and x.ndim == 2
    values = x if is_frame else np.asarray(x, None if isinstance(x, np.ndarray) else object)
    if values.ndim != 2 or values.size == 0:
        raise InputError(f"X must be a table of rows and columns, not of shape {values.shape}")
    rows, width = values.shape
    check_data_size("X", rows, width)
    columns = [
        _frame_cells(x.iloc[:, k], k in as_text) if is_frame else _cells(values[:, k])
        for k in range(width)
    ]
    names = [name for name in getattr(x, "columns", ()) if isinstance(name, str)]
    named = len(names) == width
    # A column without a name is known by its position, as in a file.
    pairs = zip(names if named else [""] * width, positions(width), strict=True)
    names = [place if not name or name.startswith("Unnamed: ") else name for name, place in pairs]
    return RawTable("X", "an array", columns, range(1, rows + 1), names, named)


def _frame_cells(column: Any, as_text: bool) -> Values:
    if column.dtype.kind in "iuf" and not as_text:
        return np.asarray(column.to_numpy(np.float64, na_value=np.nan))
    return _cells(column.astype(object).where(column.notna(), None).to_numpy())


def _cells(column: Any) -> Values:
    if column.dtype.kind in "biuf":
        return np.asarray(column, np.float64)
    # "<NA>" is how pandas writes a missing value.
    return ["" if value is None else str(value).replace("<NA>", "") for value in column]


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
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


def read_parquet(path: Path, file: BinaryIO, remarks: Remarks) -> tuple[RawTable, Blocks]:
    """An index that pandas has stored is no column, as it was none in the data frame."""
    with _reading(path, "a Parquet file"):
        import pyarrow.parquet

        parquet = pyarrow.parquet.ParquetFile(file)
    if not parquet.metadata.num_rows:
        raise InputError(f"{path} has no rows")
    size = max(1, _BLOCK_VALUES // parquet.metadata.num_columns)

    def blocks(as_text: Collection[int]) -> Iterator[RawTable]:
        first = 1
        with _reading(path, "a Parquet file"):
            for batch in parquet.iter_batches(size):
                table = _dense_table(batch.to_pandas(), as_text)
                lines, first = range(first, first + len(batch)), first + len(batch)
                whole = len(batch) == parquet.metadata.num_rows
                yield replace(
                    table,
                    source=str(path),
                    form="Parquet",
                    lines=lines,
                    is_whole=whole,
                    remarks=remarks,
                )

    return next(blocks(())), blocks


def workbook_as_csv(
    path: Path, file: BufferedReader, options: ReadOptions, remarks: Remarks
) -> str:
    """Return a sheet as text, so that its title, header and gaps are judged as in a CSV file."""
    import pandas as pd

    engine = "openpyxl" if file.peek(2).startswith(b"PK") else "xlrd"
    with _reading(path, "an Excel workbook"), pd.ExcelFile(file, engine) as book:
        names = list(map(str, book.sheet_names))
        if options.sheet not in (None, *names):
            raise InputError(f"{path} has no --sheet {options.sheet!r}; it has {listed(names)}")
        if options.sheet is None and len(names) > 1:
            remarks.warn(
                f"{path.name} has the sheets {listed(names)}, and only the first is read; "
                "--sheet names another"
            )
        sheet = pd.read_excel(book, options.sheet or 0, header=None, dtype=object, na_filter=False)
    text, mark = io.StringIO(), options.decimal or "."
    csv.writer(text, lineterminator="\n").writerows(
        [repr(cell).replace(".", mark) if isinstance(cell, float) else cell for cell in row]
        for row in sheet.to_numpy().tolist()
    )
    return text.getvalue()
