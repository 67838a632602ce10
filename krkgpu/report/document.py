"""A report before it has a format. All its strings are plain text, to be escaped by the format."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Table:
    title: str
    headers: list[str]
    rows: list[list[str]]
    text_columns: int = 1  # These first ones are aligned left, the others right.
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Document:
    title: str
    verdict: list[str]
    tables: list[Table]
    appendix: list[Table] = field(default_factory=list)  # These follow the plots.


@dataclass(frozen=True)
class Picture:
    caption: str
    file_name: str
    png: bytes
