"""What a cell's text means: a number, a chess file, a category or a missing value."""

import math
import re
from collections import Counter
from collections.abc import Callable

import numpy as np

from krkgpu.arrays import Floats
from krkgpu.data.table import Cells, Table, cleaned
from krkgpu.errors import InputError
from krkgpu.limits import MAX_MAGNITUDE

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


def texts_of(cells: Cells) -> list[str]:
    if isinstance(cells, np.ndarray):
        return [f"{value:.15g}" for value in cells.tolist()]
    clean = {cell: cleaned(cell) for cell in set(cells)}
    return [clean[cell] for cell in cells]


def labels_of(cells: Cells, decimal: str | None) -> list[str]:
    texts = texts_of(cells)
    if decimal != ",":
        return texts
    return [text if number_of(text, ",") is None else text.replace(",", ".") for text in texts]


def holds_numbers(cells: Cells) -> bool:
    """Return whether half of the cells, or of the different values, look like numbers."""
    if _plain_numbers(cells) is not None:
        return True
    counts = Counter(text for text in texts_of(cells) if not is_missing(text))
    numeric = [count for text, count in counts.items() if looks_numeric(text)]
    return 2 * sum(numeric) >= counts.total() or 2 * len(numeric) >= len(counts)


def _plain_numbers(cells: Cells) -> Floats | None:
    """Convert a clean column in one call. Python alone would read 2020_01 as a number."""
    if isinstance(cells, np.ndarray):
        return cells
    try:
        return None if "_" in "".join(cells) else np.array(cells, np.float64)
    except ValueError:
        return None


def read_numbers(table: Table, column: int, decimal: str) -> Floats:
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


def read_files(table: Table, column: int, decimal: str) -> Floats:
    advice = f"is not a chess file, which is a letter from a to {_LAST_FILE} or a number from 1"
    return _convert(table, column, lambda text: file_of(text, decimal), lambda text: advice)


def read_categories(table: Table, column: int, categories: list[str]) -> Floats:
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
    table: Table, column: int, value_of: Callable[[str], float | None], advice: Callable[[str], str]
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
