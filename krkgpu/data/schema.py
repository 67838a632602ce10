"""What a training file's columns and labels were taken to mean. It is saved with the model."""

from dataclasses import dataclass, field

NUMBER, CHESS_FILE, CATEGORY = "number", "chess file", "category"


@dataclass(frozen=True)
class Column:
    name: str
    kind: str = NUMBER
    categories: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Classes:
    negative: str
    positive: str
    rest: list[str] = field(default_factory=list)  # The labels that `negative` stands for.

    @property
    def names(self) -> tuple[str, str]:
        return self.negative, self.positive


@dataclass(frozen=True)
class Schema:
    columns: list[Column]  # The features, in the file's order.
    classes: Classes
    label: str
    label_position: int  # Among all the file's columns, from 0.
    dropped: list[int] = field(default_factory=list)  # Positions, likewise.
    named: bool = False  # Whether other files' columns are matched by name.
    is_krk: bool = False
    first_index: int | None = None  # Of a LIBSVM file.
    encoding: str = "utf-8"
    decimal: str = "."
    missing: str = "refuse"

    @property
    def width(self) -> int:
        """The columns of the training file, the label and the dropped ones included."""
        return len(self.columns) + len(self.dropped) + 1
