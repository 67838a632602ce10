"""The schema: what a training table's columns were taken to mean.

It is saved with a model, so the names of the fields here are part of the stored format.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import msgspec

from krkgpu.tables.options import DEFAULT_RULES, Rules

# The kinds of column.
NUMBER = "number"
CHESS_FILE = "chess file"
CATEGORY = "category"
TIME = "time"
TEXT = "text"


@dataclass(frozen=True)
class Column:
    name: str
    kind: str = NUMBER
    categories: list[str] = field(default_factory=list)
    unit: str = ""  # The currency or the per cent sign that its numbers were written with.
    span: tuple[float, float] | None = None  # Its least and its greatest value.
    any_spelling: bool = False  # Whether Lyon and lyon are one of its categories.
    date_format: str = ""  # In strptime's codes, unless its dates were written as in ISO 8601.
    words: list[str] = field(default_factory=list)  # Of free text: those that are counted.


class Classes(msgspec.Struct, frozen=True):
    """A label's code is its position in `names`. Of two classes, the second is the positive one."""

    first: str = msgspec.field(name="negative")
    second: str = msgspec.field(name="positive")
    rest: list[str] = []  # The labels that the first stands for, in one against the rest.
    more: list[str] = []  # The classes after the first two.

    @property
    def names(self) -> tuple[str, ...]:
        return self.first, self.second, *self.more

    @classmethod
    def of(cls, names: Sequence[str]) -> Self:
        return cls(names[0], names[1], more=list(names[2:]))


@dataclass(frozen=True)
class Schema:
    columns: list[Column]  # The features, in the file's order.
    classes: Classes | None  # None in a regression, whose label is its target.
    label: str
    label_position: int  # Among all the file's columns, from 0.
    dropped: list[int] = field(default_factory=list)  # Positions, likewise.
    named: bool = False  # Whether other files' columns are matched by name.
    is_krk: bool = False
    first_index: int | None = None  # Of a LIBSVM file.
    encoding: str = "utf-8"
    decimal: str = "."
    missing: str = "refuse"
    weight: str | None = None  # The name of the column of row weights, which is among the dropped,
    weight_position: int | None = None  # and its position.
    unlisted: int = 0  # How many features there are, where they are too many for `columns`.
    rules: Rules = DEFAULT_RULES  # Those by which the training file was read.
    target_unit: str = ""
    dropped_names: list[str] = field(default_factory=list)
    group: str | None = None  # The name of the column of groups, which is among the dropped,
    group_position: int | None = None  # and its position.
    # The dropped columns that no option named, each with what it was taken for.
    left_out: dict[str, str] = field(default_factory=dict)

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.classes.names if self.classes else ()

    @property
    def features(self) -> int:
        return self.unlisted or len(self.columns)

    @property
    def values(self) -> int:
        """How many a row has: one for each column, and then a count for each word."""
        return self.features + sum(len(column.words) for column in self.columns)

    @property
    def width(self) -> int:
        """The number of the training file's columns, the label and the dropped ones included."""
        return self.features + len(self.dropped) + 1
