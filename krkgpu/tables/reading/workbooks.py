"""Excel workbooks."""

import csv
import io
from pathlib import Path
from typing import Any

from krkgpu.support.errors import InputError
from krkgpu.support.text import listed
from krkgpu.tables.diagnostics import Diagnostics
from krkgpu.tables.options import ReadOptions, Rules
from krkgpu.tables.reading.frames import reading_as
from krkgpu.tables.values import UNSAVED_FORMULA

_JUDGED_ROWS = 50


def workbook_as_csv(
    path: Path,
    file: Any,
    options: ReadOptions,
    diagnostics: Diagnostics,
    rules: Rules,
) -> str:
    """Return a sheet as text, so that its title, header and gaps are judged as in a CSV file."""
    import pandas as pd

    engine = "openpyxl" if file.peek(2).startswith(b"PK") else "xlrd"
    with reading_as(path, "an Excel workbook"), pd.ExcelFile(file, engine) as book:
        names = list(map(str, book.sheet_names))
        if options.sheet not in (None, *names):
            raise InputError(f"{path} has no --sheet {options.sheet!r}; it has {listed(names)}")
        visible = _visible_sheets(book) if rules.checks_workbooks else []
        choices = visible or names
        if rules.prepares_columns and len(choices) > 1 and not options.sheet:
            choices = [next((name for name in choices if _has_a_table(book, name)), choices[0])]
        name = options.sheet or choices[0]
        if options.sheet is None and len(names) > 1:
            diagnostics.warn(
                f"{path.name} has the sheets {listed(names)}, and only {name} is read; "
                "--sheet names another"
            )
        sheet = pd.read_excel(book, name, header=None, dtype=object, na_filter=False)
        if engine == "openpyxl" and rules.checks_workbooks:
            sheet = _with_marks(sheet, _unsaved_formulas(file, book.book[name]))
    text = io.StringIO()
    mark = options.decimal or "."
    csv.writer(text, lineterminator="\n").writerows(
        [repr(cell).replace(".", mark) if isinstance(cell, float) else cell for cell in row]
        for row in sheet.to_numpy().tolist()
    )
    return text.getvalue()


def _has_a_table(book: Any, name: str) -> bool:
    """Return False for a sheet that has only a title or notes."""
    import pandas as pd

    start = pd.read_excel(book, name, header=None, nrows=_JUDGED_ROWS)
    return bool((start.count(axis=1) > 1).sum() > 1)


def _visible_sheets(book: Any) -> list[str]:
    if book.engine == "xlrd":
        return [sheet.name for sheet in book.book.sheets() if not sheet.visibility]
    return [sheet.title for sheet in book.book.worksheets if sheet.sheet_state == "visible"]


def _unsaved_formulas(file: io.BufferedReader, sheet: Any) -> list[tuple[int, int]]:
    """Return the row and the column, from 0, of each formula that was saved without its value.

    openpyxl gives either the values or the formulas. A formula whose value is an empty text has
    another type than "n".
    """
    from openpyxl import load_workbook

    written = load_workbook(file, read_only=True)[sheet.title]
    written.reset_dimensions()
    formulas = {(c.row, c.column) for row in written.rows for c in row if c.data_type == "f"}
    if not formulas:
        return []
    return [
        (row, column)
        for row, cells in enumerate(sheet.rows)
        for column, cell in enumerate(cells)
        if (row + 1, column + 1) in formulas and cell.value is None and cell.data_type == "n"
    ]


def _with_marks(sheet: Any, formulas: list[tuple[int, int]]) -> Any:
    """Return the sheet with UNSAVED_FORMULA in each of these cells."""
    if not formulas:
        return sheet
    # pandas has left out the empty rows and columns at the end, where formulas may stand.
    height = max(sheet.shape[0], max(row for row, _ in formulas) + 1)
    width = max(sheet.shape[1], max(column for _, column in formulas) + 1)
    sheet = sheet.reindex(index=range(height), columns=range(width), fill_value="").astype(object)
    for row, column in formulas:
        sheet.iat[row, column] = UNSAVED_FORMULA
    return sheet
