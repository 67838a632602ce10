"""A table as it was read: named columns of numbers or of text, and the line of each row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from krkgpu.support.arrays import Floats, Ints
from krkgpu.support.errors import InputError
from krkgpu.support.sparse import Rows
from krkgpu.support.text import command_line, listed
from krkgpu.tables.dates import day_of
from krkgpu.tables.diagnostics import Diagnostics
from krkgpu.tables.options import DEFAULT_RULES, Rules
from krkgpu.tables.texts import Texts, Values, texts_of
from krkgpu.tables.values import UNSAVED_FORMULA, is_missing


class SparseColumns(Sequence[Values]):
    """Columns whose numbers are held as sparse rows. The `others` are empty in that matrix."""

    def __init__(self, matrix: Rows, others: dict[int, Values]) -> None:
        self.matrix = matrix
        self.others = others

    def __len__(self) -> int:
        return int(self.matrix.shape[1])

    def __getitem__(self, column: Any) -> Any:
        column = range(len(self))[column]  # This raises the IndexError that ends an iteration.
        if column in self.others:
            return self.others[column]
        return self._by_column[:, [column]].toarray().ravel()

    @cached_property
    def _by_column(self) -> Any:
        return self.matrix.tocsc()


@dataclass(frozen=True)
class Table:
    """A whole file, or a block of its rows. A column is known by its position, from 0."""

    source: str
    form: str  # How it was read, in words.
    columns: Sequence[Values]
    # The line of the file on which each row starts. Where there are no lines, its number from 1.
    lines: Sequence[int] | Ints
    names: list[str]
    named: bool = False  # Whether the names are the file's own, and not positions.
    is_whole: bool = True
    rules: Rules = DEFAULT_RULES
    diagnostics: Diagnostics = field(default_factory=Diagnostics)  # Shared by a file's blocks.

    date_format: str | None = None  # The user's.

    # What the file itself says of its columns and rows.
    is_typed: bool = False  # Whether it tells a null from a text, and a text from a number.
    declared_text: frozenset[int] = frozenset()  # The columns that it calls categories.
    declared_times: frozenset[int] = frozenset()  # The columns that it calls times.
    weights: Floats | None = None  # The weight that it gives to each row.

    # Delimited text only.
    blank_lines: Sequence[int] = ()  # The lines that have delimiters and nothing else.
    decimal: str | None = None  # The decimal mark, if the user or the numbers show it.
    title_lines: int = 0  # Those above the table, which were passed over.
    ends_in_a_line: bool = False  # Whether its last line has no end, as if the file were cut off.

    # LIBSVM text and SciPy's rows only.
    first_index: int | None = None  # Whether a LIBSVM file counts its features from 0 or from 1.
    unlisted: Rows = None  # Sparse features too many to list. `columns` then has only the label.

    # Parquet and data frames only. A column of lists is spread over columns such as v[0] and v[1].
    origins: Sequence[int] = ()  # If one was spread, each column's position in the file.
    stored: Sequence[Any] = ()  # In a block of Parquet, each column's Arrow array, untouched.
    stored_names: Sequence[str] = ()  # The names of those arrays.

    def gap_test(self, words_are_values: bool = False) -> Callable[[str], bool]:
        """Return the test of whether a label or a category is missing."""
        if words := self.rules.gap_words:
            return lambda text: text.casefold() in words
        if self.is_typed or words_are_values:
            return lambda text: not text
        return is_missing

    def is_held_sparse(self, column: int) -> bool:
        return isinstance(self.columns, SparseColumns) and column not in self.columns.others

    def refuse_formulas(self, column: int) -> bool:
        """Refuse a column with a formula that was saved without its value, and say if it was."""
        if not self.form.startswith("Excel"):
            return False
        values = self.columns[column]
        if not isinstance(values, Texts) or UNSAVED_FORMULA not in values.distinct:
            return False
        place = self.place(values.first_row_with(UNSAVED_FORMULA), column)
        self.diagnostics.refuse(
            f"{place} is a formula, and the column's formulas were saved without their values; "
            "open the file in a spreadsheet and save it"
        )
        return True

    def refuse_ambiguous_dates(self, column: int, formats: Sequence[str]) -> None:
        texts = texts_of(self.columns[column]).distinct
        example = next(
            text for text in texts if day_of(text, formats[0]) != day_of(text, formats[1])
        )
        options = " or ".join(command_line(["--date-format", codes]) for codes in formats)
        self.diagnostics.refuse(
            f"{self.quote(column, example)} is an ambiguous date, and no other in the column shows "
            f"where the day and the month stand; say so with {options}"
        )

    # Finding the columns that an option names.

    def find(self, option: str, wanted: str) -> int:
        if (column := self._column_called(wanted)) is not None:
            return column
        choices = f"one of {listed(self.names)}, or " if self.named else ""
        raise InputError(
            f"{self.source} has no column {wanted!r} for {option}; give {choices}a position from "
            f"1 to {len(self.names)}"
        )

    def find_all(self, option: str, given: Sequence[str]) -> list[int]:
        """Find columns. Each text is one column's name or, failing that, a list with commas."""
        names: list[str] = []
        for text in given:
            if self._column_called(text) is None and text.strip(", "):
                names += [name for name in text.split(",") if name.strip()]
            else:
                names.append(text)
        columns: list[int] = []
        for name in names:
            columns += self._with_its_list(self.find(option, name))
        return list(dict.fromkeys(columns))

    def _with_its_list(self, column: int) -> list[int]:
        """Return the column, and the others over which the same column of lists was spread."""
        if not self.origins:
            return [column]
        return [k for k, origin in enumerate(self.origins) if origin == self.origins[column]]

    def _column_called(self, wanted: str) -> int | None:
        """Find a name, in any letter case that is unambiguous, or else a position."""
        if wanted in self.names:
            return self.names.index(wanted)
        wanted = wanted.strip()
        if wanted in self.names:
            return self.names.index(wanted)
        spellings = {wanted.casefold()}
        if self.origins:
            spellings.add(f"{wanted.casefold()}[0]")
        alike = [name for name in self.names if name.casefold() in spellings]
        if len(set(alike)) > 1 and self.rules.names_differ_by_case:
            raise InputError(
                f"{self.source} has the columns {listed(alike)}, and {wanted!r} could be either; "
                "give the name in its own letter case"
            )
        if alike:
            return self.names.index(alike[0])
        if wanted.removeprefix("-").isdecimal():
            return self._column_at(int(wanted))
        return None

    def _column_at(self, position: int) -> int | None:
        """Find a position in the file, which is counted from 1, or back from -1."""
        origins = self.origins or range(len(self.names))
        width = origins[-1] + 1 if origins else 0
        if not 1 <= abs(position) <= width:
            return None
        return origins.index(position - 1 if position > 0 else width + position)

    # Naming a column or a value in a message.

    def title(self, column: int) -> str:
        return repr(self.names[column]) if self.named else self.names[column]

    def where(self, column: int) -> str:
        return f"{self.source}, column {self.title(column)}"

    def place(self, row: int | np.integer, column: int) -> str:
        return f"{self.source}, line {self.lines[int(row)]}, column {self.title(column)}"

    def quote(self, column: int, text: str) -> str:
        """Return the place at which a cleaned text first stands in a column, and the text."""
        row = texts_of(self.columns[column]).first_row_with(text)
        return f"{self.place(row, column)}: {text!r:.60}"

    def option_for(self, column: int) -> str:
        """Return what names a column safely in a list on a command line."""
        name = self.names[column]
        if name.isprintable() and "," not in name and not name.startswith("-"):
            return name
        position = self.origins[column] if self.origins else column
        return str(position + 1)


def positions(count: int, first: int = 1) -> list[str]:
    """Return the names of columns that are known by their positions."""
    return [str(first + k) for k in range(count)]
