"""A file's cells, before any of them has been given a meaning."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from krkgpu.arrays import Floats
from krkgpu.errors import InputError
from krkgpu.text import listed

# A column: the text of each cell, or numbers where the format allows nothing else.
Cells: TypeAlias = Sequence[str] | Floats


@dataclass(frozen=True)
class Table:
    source: str
    form: str  # How it was read, in words.
    columns: list[Cells]
    lines: Sequence[int]  # The line of the file on which each row stands.
    names: list[str]
    named: bool = False  # Whether the names are the file's own, and not positions.
    declared_text: frozenset[int] = frozenset()  # Columns that the file itself calls categories.
    first_index: int | None = None  # Of a LIBSVM file.
    blank_lines: Sequence[int] = ()  # Those that have delimiters and nothing else.

    def first_row(self) -> list[str]:
        return [str(column[0]) for column in self.columns]

    def with_header(self) -> "Table":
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
