"""The text of a file or a data frame, and what each value means: a number, a chess file, a
category or a gap.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from krkgpu.support.arrays import Floats, dense
from krkgpu.support.errors import InputError
from krkgpu.support.limits import MAX_MAGNITUDE, check_data_size
from krkgpu.support.text import listed

# A column: the text of each cell, or numbers where the format allows nothing else.
Values: TypeAlias = Sequence[str] | Floats


@dataclass(frozen=True)
class RawTable:
    source: str
    form: str  # How it was read, in words.
    columns: list[Values]
    lines: Sequence[int]  # The line of the file on which each row stands.
    names: list[str]
    named: bool = False  # Whether the names are the file's own, and not positions.
    declared_text: frozenset[int] = frozenset()  # Columns that the file itself calls categories.
    first_index: int | None = None  # Of a LIBSVM file.
    blank_lines: Sequence[int] = ()  # Those that have delimiters and nothing else.

    def first_row(self) -> list[str]:
        return [str(column[0]) for column in self.columns]

    def with_header(self) -> "RawTable":
        """Take the first row as the names. A column without a name of its own gets its position."""
        names, seen = [], set()
        for position, name in enumerate(map(cleaned, self.first_row()), 1):
            if name.casefold() in seen:
                name = f"{name} ({position})"
            names.append(name or str(position))
            seen.add(names[-1].casefold())
        columns = [column[1:] for column in self.columns]
        form = f"{self.form}, with a header"
        return replace(
            self, form=form, columns=columns, lines=self.lines[1:], names=names, named=True
        )

    def find(self, option: str, wanted: str) -> int:
        """Return the column of a name in any letter case, or of a position from 1 or from -1."""
        for names in (self.names, [name.casefold() for name in self.names]):
            for spelling in (wanted, wanted.strip().casefold()):
                if spelling in names:
                    return names.index(spelling)
        width = len(self.names)
        if wanted.removeprefix("-").isdecimal() and 1 <= abs(int(wanted)) <= width:
            return int(wanted) - 1 if int(wanted) > 0 else width + int(wanted)
        choices = f"one of {listed(self.names)}, or " if self.named else ""
        raise InputError(
            f"{self.source} has no column {wanted!r} for {option}; give {choices}a position from "
            f"1 to {width}"
        )

    def place(self, row: int | np.integer, column: int) -> str:
        return f"{self.source}, line {self.lines[int(row)]}, column {self.title(column)}"

    def title(self, column: int) -> str:
        return repr(self.names[column]) if self.named else self.names[column]


def positions(count: int, first: int = 1) -> list[str]:
    return [str(first + k) for k in range(count)]


def cleaned(cell: str) -> str:
    """Remove the spaces and the single quotes around a value, and spell accents one way."""
    cell = unicodedata.normalize("NFC", cell.strip())
    return cell[1:-1].strip() if len(cell) > 1 and cell[0] == cell[-1] == "'" else cell


def table_of(x: Any, y: Any = None) -> RawTable:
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
    return RawTable("X", "an array", columns, range(1, len(values) + 1), names, named)


def _cells(column: Any) -> Values:
    if column.dtype.kind in "biuf":
        return np.asarray(column, np.float64)
    # "<NA>" is how pandas writes a missing value.
    return ["" if value is None else str(value).replace("<NA>", "") for value in column]


UNSEEN = -1.0  # The code of a category that the training file does not have.
_MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null"})
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
# A number however it is dressed: with either decimal mark, grouping, a currency or a per cent sign.
_NUMBER_LIKE = re.compile(r"[-+\u2212(<>$€£\s]*[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?[-%)$€£\s]*")
_LAST_FILE = "p"


def is_missing(text: str) -> bool:
    return text.casefold() in _MISSING


def looks_numeric(text: str) -> bool:
    return bool(_NUMBER_LIKE.fullmatch(text))


def number_of(text: str, decimal: str = ".") -> float | None:
    if decimal == ",":
        text = text.translate({ord(","): ".", ord("."): ","})
    text = text.replace("\u2212", "-")
    return float(text) if _NUMBER.fullmatch(text) else None


def file_of(text: str, decimal: str = ".") -> float | None:
    """Return a chess file given as a letter, a being 1, or as a number from 1."""
    if len(text) == 1 and "a" <= text.lower() <= _LAST_FILE:
        return ord(text.lower()) - ord("a") + 1
    number = number_of(text, decimal)
    return number if number and number >= 1 else None


def texts_of(cells: Values) -> list[str]:
    if isinstance(cells, np.ndarray):
        return [f"{value:.15g}" for value in cells.tolist()]
    clean = {cell: cleaned(cell) for cell in set(cells)}
    return [clean[cell] for cell in cells]


def labels_of(cells: Values, decimal: str | None) -> list[str]:
    texts = texts_of(cells)
    if decimal != ",":
        return texts
    return [text if number_of(text, ",") is None else text.replace(",", ".") for text in texts]


def holds_numbers(cells: Values) -> bool:
    """Return whether half of the cells, or of the different values, look like numbers."""
    if _plain_numbers(cells) is not None:
        return True
    counts = Counter(text for text in texts_of(cells) if not is_missing(text))
    numeric = [count for text, count in counts.items() if looks_numeric(text)]
    return 2 * sum(numeric) >= counts.total() or 2 * len(numeric) >= len(counts)


def _plain_numbers(cells: Values) -> Floats | None:
    """Convert a clean column in one call. Python alone would read 2020_01 as a number."""
    if isinstance(cells, np.ndarray):
        return cells
    try:
        return None if "_" in "".join(cells) else np.array(cells, np.float64)
    except ValueError:
        return None


def read_numbers(table: RawTable, column: int, decimal: str) -> Floats:
    """Return the column with NaN for what is missing."""
    cells = table.columns[column]
    values = _plain_numbers(cells) if decimal == "." or isinstance(cells, np.ndarray) else None
    if values is None:
        values = _convert(table, column, lambda text: number_of(text, decimal), _number_advice)
    if len(huge := np.flatnonzero(np.abs(values) > MAX_MAGNITUDE)):
        raise InputError(
            f"{table.place(huge[0], column)}: {values[huge[0]]:g} is past the limit of "
            f"{MAX_MAGNITUDE:g}"
        )
    return values


def read_files(table: RawTable, column: int, decimal: str) -> Floats:
    advice = f"is not a chess file, which is a letter from a to {_LAST_FILE} or a number from 1"
    return _convert(table, column, lambda text: file_of(text, decimal), lambda text: advice)


def read_categories(table: RawTable, column: int, categories: list[str]) -> Floats:
    """Return each cell's place among the categories. The code 1 may be written as 1.0."""
    codes: dict[str | float | None, float] = {name: code for code, name in enumerate(categories)}
    codes |= {
        number: code
        for code, name in enumerate(categories)
        if (number := number_of(name)) is not None
    }

    def code_of(text: str) -> float:
        return codes.get(text, math.nan if is_missing(text) else codes.get(number_of(text), UNSEEN))

    texts = texts_of(table.columns[column])
    found = {text: code_of(text) for text in set(texts)}
    return np.array([found[text] for text in texts], np.float64)


def _convert(
    table: RawTable,
    column: int,
    value_of: Callable[[str], float | None],
    advice: Callable[[str], str],
) -> Floats:
    texts = texts_of(table.columns[column])
    values = {
        text: math.nan if is_missing(text) else value_of(text) for text in dict.fromkeys(texts)
    }
    for text, value in values.items():
        if value is None:
            raise InputError(
                f"{table.place(texts.index(text), column)}: {text!r:.60} {advice(text)}"
            )
    return np.array([values[text] for text in texts], np.float64)


def _number_advice(text: str) -> str:
    for mark, name in ((",", "comma"), (".", "point")):
        if number_of(text, mark) is not None:
            return (
                f"is not read as a number; if the {name} is the decimal mark use --decimal "
                f"'{mark}', and if it groups digits save the file without it"
            )
    return "stands in a column of numbers; mend it, or name the column in --drop or --categorical"
