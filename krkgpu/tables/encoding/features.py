"""From a table's feature columns to a matrix of numbers.

A missing value becomes NaN. A value that cannot be read is noted in the table's diagnostics, so
that one error can list the problems of every column.
"""

import math
import re

import numpy as np

from krkgpu.support.arrays import Floats
from krkgpu.support.limits import MAX_MAGNITUDE, check_data_size
from krkgpu.support.sparse import Rows, compressed, places_of, side_by_side
from krkgpu.support.text import counted, listed
from krkgpu.tables.columns import CATEGORY, CHESS_FILE, NUMBER, TEXT, TIME, Column, Schema
from krkgpu.tables.dates import ISO, day_of, day_of_serial, formats_of
from krkgpu.tables.diagnostics import TableError
from krkgpu.tables.table import SparseColumns, Table
from krkgpu.tables.texts import Texts, converted, numbers_if_clean, texts_among_numbers, texts_of
from krkgpu.tables.values import (
    LAST_CHESS_FILE,
    amount_of,
    chess_file_of,
    is_surely_grouped,
    looks_numeric,
    number_of,
    other_mark,
    spelling_of,
)
from krkgpu.tables.words import word_counts

UNSEEN = -1.0  # The code of a category that the training file does not have.
_EXAMPLES = 3
_ROWS_AT_ONCE = 2048
_FEW_CODES = 20  # A column of up to so many different values may be meant as categories.
_ONE_GROUP = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # Such as 1,037, which may be a fraction.


def read_features(table: Table, places: list[int], schema: Schema, decimal: str) -> Rows:
    """Return the schema's columns, which the table has at `places`, sparse if the table is."""
    if table.unlisted is not None:
        return _sparse_within_limits(table, table.unlisted, places=None)
    pairs = list(zip(places, schema.columns, strict=True))
    if pairs and all(table.is_held_sparse(k) and column.kind == NUMBER for k, column in pairs):
        assert isinstance(table.columns, SparseColumns)
        return _sparse_within_limits(table, compressed(table.columns.matrix[:, places]), places)
    check_data_size(table.source, len(table.lines), len(places))
    columns = [_read_column(table, k, column, schema, decimal) for k, column in pairs]
    x = np.empty((len(table.lines), len(places)))
    for start in range(0, len(x), _ROWS_AT_ONCE):  # So few stay in the cache.
        part = slice(start, start + _ROWS_AT_ONCE)
        for feature, values in enumerate(columns):
            x[part, feature] = values[part]
    return x


def with_word_counts(table: Table, places: list[int], schema: Schema, x: Rows) -> Rows:
    """Return the rows, followed by the counts of the words of each column of free text."""
    pairs = zip(places, schema.columns, strict=True)
    counts = [
        word_counts(texts_of(table.columns[k]), column.words) for k, column in pairs if column.words
    ]
    return side_by_side([x, *counts])


def _read_column(table: Table, k: int, column: Column, schema: Schema, decimal: str) -> Floats:
    if table.refuse_formulas(k):
        return np.zeros(len(table.lines))
    if column.kind == CATEGORY:
        return _read_categories(table, k, column)
    if column.kind == TIME:
        return _read_times(table, k, column.date_format)
    if column.kind == TEXT:
        return texts_of(table.columns[k]).per_row(
            lambda text: math.nan if table.gap_test()(text) else 0, float
        )
    if column.kind == CHESS_FILE:
        return _read_chess_files(table, k, decimal)
    return read_amounts(table, k, decimal, column.unit)


def _read_categories(table: Table, k: int, column: Column) -> Floats:
    """Return each value's position among the categories.

    The category 1 may be written as 1.0, and True as TRUE, since spreadsheets respell both.
    """

    def meaning_of(text: str) -> float | str | None:
        if text.casefold() in ("true", "false") and table.rules.booleans_in_any_case:
            return text.casefold()
        number = number_of(text)
        return spelling_of(text) if number is None and column.any_spelling else number

    categories = column.categories
    by_text = {name: code for code, name in enumerate(categories)}
    by_meaning = {meaning_of(name): code for code, name in enumerate(categories)}
    by_meaning.pop(None, None)
    is_gap = table.gap_test()
    new_categories = []

    def code_of(text: str) -> float:
        if text in by_text:
            return by_text[text]
        if is_gap(text):
            return math.nan
        if (meaning := meaning_of(text)) in by_meaning:
            return by_meaning[meaning]
        new_categories.append(text)
        return UNSEEN

    codes: Floats = texts_of(table.columns[k]).per_row(code_of, np.float64)
    if new_categories:
        _warn_of_new_categories(table, k, new_categories)
    return codes


def _warn_of_new_categories(table: Table, k: int, texts: list[str]) -> None:
    """Show a few of them, since a wrong spelling is then plain to see."""
    examples = listed([f"{text!r:.60}" for text in texts[:_EXAMPLES]])
    warning = f"{table.where(k)} has categories that the training file lacks, such as {examples}"
    table.diagnostics.new_categories.setdefault(k, warning)


def _read_times(table: Table, k: int, trained_format: str) -> Floats:
    values = table.columns[k]
    if k in table.declared_times and not isinstance(values, Texts):
        return values
    texts = texts_of(values)
    date_format = table.diagnostics.date_formats.get(k, table.date_format or trained_format)
    days, strays = converted(texts, lambda text: day_of(text, date_format))
    is_open = not (
        table.diagnostics.is_training or table.date_format or k in table.diagnostics.date_formats
    )
    if strays and is_open and all(map(day_of_serial, texts_among_numbers(texts))):
        days, strays = converted(texts, day_of_serial)
    elif strays and is_open:  # This file has a spelling of its own.
        formats = formats_of(texts_among_numbers(texts))
        if len(formats) > 1:
            table.refuse_ambiguous_dates(k, formats)
        date_format = formats[0] if formats else date_format
        days, strays = converted(texts, lambda text: day_of(text, date_format))
    if date_format != ISO and not np.isnan(days).all():
        table.diagnostics.date_formats[k] = date_format
    if strays:
        problem = (
            f"{table.quote(k, strays[0])} stands in a column of dates; write it like the others, "
            "or like 2024-01-31 or 2024-01-31 14:30"
        )
        if table.diagnostics.is_training:
            problem += ", or name the column in --drop or --categorical"
        table.diagnostics.refuse(problem)
    return days


def _read_chess_files(table: Table, k: int, decimal: str) -> Floats:
    files, strays = converted(texts_of(table.columns[k]), lambda text: chess_file_of(text, decimal))
    if strays:
        table.diagnostics.refuse(
            f"{table.quote(k, strays[0])} is not a chess file, which is a letter from a to "
            f"{LAST_CHESS_FILE} or a number from 1"
        )
    return files


def read_amounts(table: Table, k: int, decimal: str, unit: str) -> Floats:
    """Read a column of numbers that may have grouped digits, and the training column's unit."""
    values = table.columns[k]
    if unit == "%" and not all(unit in text for text in texts_among_numbers(values)):
        table.diagnostics.warn(
            f"{table.where(k)} had per cent signs in the training file; a bare 46 is read as 46%, "
            "and 0.46 as 0.46%"
        )
    if not isinstance(values, Texts):
        return _within_limits(table, k, values)
    if not unit:
        if (numbers := numbers_if_clean(values, decimal)) is not None:
            return _within_limits(table, k, numbers)
        is_grouped = any(is_surely_grouped(text, decimal) for text in values.clean.distinct)
        if not (is_grouped or table.decimal):
            return read_numbers(table, k, decimal)
    numbers, strays = converted(values.clean, lambda text: amount_of(text, unit, decimal))
    if not strays:
        return _within_limits(table, k, numbers)
    if not unit:
        return read_numbers(table, k, decimal)
    table.diagnostics.refuse(
        f"{table.quote(k, strays[0])} is not a number in {unit}, with the decimal mark {decimal!r}"
    )
    return numbers


def read_numbers(table: Table, k: int, decimal: str) -> Floats:
    """Read a column of plain numbers. One that is refused is returned as zeros."""
    numbers = numbers_if_clean(table.columns[k], decimal)
    if numbers is None:
        _refuse_strays(table, k, decimal)
        return np.zeros(len(table.lines))
    return _within_limits(table, k, numbers)


def _refuse_strays(table: Table, k: int, decimal: str) -> None:
    """Name the first text that is not a number, with the advice that fits its likeliest cause."""
    texts = texts_of(table.columns[k])
    _, strays = converted(texts, lambda text: number_of(text, decimal))
    what = table.quote(k, strays[0])
    other = other_mark(decimal)
    _, strays_with_other_mark = converted(texts, lambda text: number_of(text, other))
    is_first_row_alone = strays == [texts.at(0)] and texts.counts()[strays[0]] == 1
    if not strays_with_other_mark:
        name = "comma" if other == "," else "point"
        problem = (
            f"{what} is not read as a number; if the {name} is the decimal mark use --decimal "
            f"'{other}', and if it groups digits save the file without it"
        )
        if not all(_ONE_GROUP.fullmatch(text) for text in strays):
            # It is raised alone, since every other column would say the same.
            raise TableError({problem: {"decimal": other}})
        table.diagnostics.refuse(problem)
    elif all(map(looks_numeric, strays)):
        table.diagnostics.refuse(
            f"{what} stands in a column of numbers; write them all alike, or save them without "
            "grouping, currency or unit"
        )
    elif is_first_row_alone and table.named:
        table.diagnostics.refuse(
            f"{what} stands in a column of numbers; mend it or, if that line has units, delete it"
        )
    else:
        problem = f"{what} stands in a column of numbers"
        if len(strays) > 1:
            problem += f" (with {counted(len(strays) - 1, 'other such value')})"
        remedy = {}
        if table.diagnostics.is_training:
            problem += "; mend it, or name the column in --drop or --categorical"
            are_few = len(texts.distinct) <= min(_FEW_CODES, len(texts) / 2)
            remedy["categorical" if are_few else "drop"] = [table.option_for(k)]
        table.diagnostics.refuse(problem, **remedy)


def _within_limits(table: Table, k: int, numbers: Floats) -> Floats:
    if len(huge := np.flatnonzero(np.abs(numbers) > MAX_MAGNITUDE)):
        _refuse_huge(table, table.place(huge[0], k), numbers[huge[0]])
    return numbers


def _sparse_within_limits(table: Table, x: Rows, places: list[int] | None) -> Rows:
    is_huge = np.abs(x.data) > MAX_MAGNITUDE
    if is_huge.any():
        rows, features = places_of(x, is_huge)
        if places:
            place = table.place(rows[0], places[features[0]])
        else:
            place = f"{table.source}, line {table.lines[rows[0]]}"
        _refuse_huge(table, place, x.data[is_huge][0])
    return x


def _refuse_huge(table: Table, place: str, value: float) -> None:
    table.diagnostics.refuse(f"{place}: {value:g} is past the limit of {MAX_MAGNITUDE:g}")
