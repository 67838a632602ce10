"""A column of text, and what can be asked of any column, whether it holds text or numbers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from krkgpu.support.arrays import Floats, Mask
from krkgpu.tables.values import (
    amount_of,
    cleaned,
    is_missing,
    is_missing_number,
    looks_numeric,
    number_of,
    unit_of,
)

_JUDGED = 200  # So many texts of a column show its decimal mark.


@dataclass(frozen=True, eq=False)
class Texts:
    """A column of text, which holds each different text once.

    The rows red, blue, red are held as the texts red and blue and the codes 0, 1, 0. A text is
    therefore cleaned, judged and converted once, however many rows have it.
    """

    distinct: list[str]  # In the order in which they first appear.
    codes: NDArray[np.integer[Any]]  # For each row, the position of its text in `distinct`.

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Texts":
        code_of = {text: code for code, text in enumerate(dict.fromkeys(texts))}
        codes = np.fromiter(map(code_of.__getitem__, texts), np.int32, len(texts))
        return cls(list(code_of), codes)

    @classmethod
    def of_numbers(cls, numbers: Floats, spell: Callable[[float], str]) -> "Texts":
        # Bits are compared, because NaN does not equal itself, and -0.0 equals 0.0.
        bits, codes = _factorised(numbers.view(np.int64))
        spelt = cls.of([spell(number) for number in bits.view(np.float64).tolist()])
        return cls(spelt.distinct, spelt.codes[codes])

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | Mask) -> "Texts":
        used, codes = _factorised(self.codes[rows])
        return Texts([self.distinct[code] for code in used.tolist()], codes)

    def at(self, row: int) -> str:
        return self.distinct[int(self.codes[row])]

    def first_row_with(self, text: str) -> int:
        return int(np.argmax(self.codes == self.distinct.index(text)))

    def counts(self) -> dict[str, int]:
        """Return how many rows have each text."""
        return dict(zip(self.distinct, np.bincount(self.codes).tolist(), strict=True))

    def per_row(self, value_of: Callable[[str], Any], dtype: type) -> Any:
        """Return an array with the value of each row's text."""
        return np.fromiter(map(value_of, self.distinct), dtype, len(self.distinct))[self.codes]

    def respelt(self, spell: Callable[[str], str]) -> "Texts":
        """Return the column with each text replaced. Those that become alike are merged."""
        spellings = list(map(spell, self.distinct))
        if spellings == self.distinct:
            return Texts(self.distinct, self.codes)
        merged = Texts.of(spellings)
        return Texts(merged.distinct, merged.codes[self.codes])

    @cached_property
    def clean(self) -> "Texts":
        """The column without the spaces and the single quotes around its texts."""
        return self.respelt(cleaned)

    @cached_property
    def plain_numbers(self) -> Floats | None:
        """The column as numbers, if Python's `float` takes every text but "", and else None."""
        numbers = floats_of([text or "nan" for text in self.distinct])
        return None if numbers is None else numbers[self.codes]


def floats_of(texts: list[str]) -> Floats | None:
    """Convert texts in one call, or return None unless Python's `float` takes them all."""
    if "_" in "".join(texts):  # Python would read 2020_01 as a number.
        return None
    try:
        return np.array(texts, np.float64)
    except ValueError:
        return None


def _factorised(keys: Any) -> tuple[Any, Any]:
    """Return the different keys in the order of their first rows, and each row's code."""
    distinct, first_rows, codes = np.unique(keys, return_index=True, return_inverse=True)
    order = np.argsort(first_rows)
    return distinct[order], np.argsort(order).astype(np.int32)[codes]


# The values of one column. Among numbers, NaN stands for a missing value.
Values: TypeAlias = Texts | Floats


def texts_of(values: Values) -> Texts:
    """Return any column as cleaned text."""
    if isinstance(values, Texts):
        return values.clean
    return Texts.of_numbers(values, "{:.15g}".format)


def labels_of(values: Values, decimal: str | None) -> Texts:
    """Return a column of labels as cleaned text, in which numbers have a decimal point."""

    def with_point(text: str) -> str:
        return text if number_of(text, ",") is None else text.replace(",", ".")

    texts = texts_of(values)
    return texts.respelt(with_point) if decimal == "," else texts


def present_texts(values: Values) -> list[str]:
    """Return the different cleaned texts of a column, without those that mean a gap."""
    return [text for text in texts_of(values).distinct if not is_missing(text)]


def texts_among_numbers(values: Values) -> list[str]:
    """Return the same for a column of numbers or dates, where a dash is a gap too."""
    return [text for text in texts_of(values).distinct if not is_missing_number(text)]


def holds_numbers(values: Values, is_gap: Callable[[str], bool] = is_missing) -> bool:
    """Return whether half of the rows, or half of the different texts, look like numbers."""
    if not isinstance(values, Texts) or values.plain_numbers is not None:
        return True
    counts = {text: count for text, count in values.clean.counts().items() if not is_gap(text)}
    numeric = [count for text, count in counts.items() if looks_numeric(text)]
    return 2 * sum(numeric) >= sum(counts.values()) or 2 * len(numeric) >= len(counts)


def holds_mostly(values: Values, test: Callable[[str], bool]) -> bool:
    """Return whether a column is text, and over half of the rows with a value pass the test."""
    if not isinstance(values, Texts):
        return False
    counts = {text: count for text, count in values.clean.counts().items() if not is_missing(text)}
    passed = sum(count for text, count in counts.items() if test(text))
    return 2 * passed > sum(counts.values())


def converted(texts: Texts, value_of: Callable[[str], float | None]) -> tuple[Floats, list[str]]:
    """Return each row's number, and the strays: the different texts for which there is none.

    A gap becomes NaN, and a stray becomes 0.
    """
    strays = []

    def number_or_zero(text: str) -> float:
        number = math.nan if is_missing_number(text) else value_of(text)
        if number is None:
            strays.append(text)
        return number or 0.0

    numbers = texts.per_row(number_or_zero, np.float64)
    return numbers, strays


def numbers_if_clean(values: Values, decimal: str) -> Floats | None:
    """Return a column as numbers, or None if it has anything but plain numbers and gaps."""
    if not isinstance(values, Texts):
        return values
    if decimal == "." and values.plain_numbers is not None:
        return values.plain_numbers
    numbers, strays = converted(values.clean, lambda text: number_of(text, decimal))
    return None if strays else numbers


def decimal_mark_of(columns: Sequence[Values]) -> str | None:
    """Return the mark that most columns of numbers show, or None if none shows any.

    1,5 shows a comma, and 1.5 a point. 1,037 could have either.
    """
    shown = []
    for values in columns:
        if not isinstance(values, Texts):
            continue
        marked = [text.strip() for text in values.distinct[:_JUDGED] if "," in text or "." in text]
        for text in marked:
            marks = [mark for mark in ".," if amount_of(text, unit_of(text), mark) is not None]
            if len(marks) == 1:
                if holds_numbers(values[:_JUDGED]):
                    shown.append(marks[0])
                break
    return max(".,", key=shown.count) if shown else None
