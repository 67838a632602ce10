"""What a report is made of, and its forms as text for a terminal, Markdown and LaTeX."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from tabulate import tabulate

from krkgpu.support.text import MOST_WIDTH, printable, screen_width, wrapped

# A sentence that reports a failure or a warning begins so, and a page stresses it.
FAILURE = "FAILED: "
WARNING = "Warning: "

_GAP = 2  # The spaces that tabulate puts between columns, and also adds to each header.
_LATEX = str.maketrans(
    {
        **{char: "\\" + char for char in "{}$&#%_"},
        # Without braces these could form a ligature, or be taken for an argument of \\.
        **{char: "{" + char + "}" for char in "[]*-`'"},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "\u00b2": r"\textsuperscript{2}",
    }
)


@dataclass(frozen=True)
class Table:
    """A table of text. One without rows is left out of the report."""

    title: str
    headers: list[str]
    rows: list[list[str]]
    text_columns: int = 1  # So many columns are aligned left, and those after them right.
    notes: list[str] = field(default_factory=list)
    wrap_at: tuple[int, ...] | None = None  # In a terminal, the most width of each column.


@dataclass(frozen=True)
class Prose:
    """Sentences under a title. Without sentences it is left out of the report."""

    title: str
    sentences: list[str]
    command: str | None = None  # It comes before the sentences, and is never cut into lines.


@dataclass(frozen=True)
class Plot:
    """The place of a picture. It is left out where that picture has not been drawn."""

    file_name: str


Block: TypeAlias = Table | Prose | Plot


@dataclass(frozen=True)
class Document:
    title: str
    summary: list[str]
    blocks: Sequence[Block]
    details: Sequence[Block] = ()  # These are folded away, where the format allows.
    details_title: str = "Details: every check, the phases of the time, and the settings"
    summary_first: bool = False  # Otherwise a terminal has the summary last.
    fit_tables: bool = False  # Otherwise a page lets a wide table scroll sideways.


@dataclass(frozen=True)
class Picture:
    caption: str
    file_name: str
    png: bytes


def shown_blocks(
    blocks: Sequence[Block], pictures: Sequence[Picture] = ()
) -> list[Table | Prose | Picture]:
    """Leave out the blocks that are empty, and put each picture in its place."""
    drawn = {picture.file_name: picture for picture in pictures}
    shown: list[Table | Prose | Picture] = []
    for block in blocks:
        match block:
            case Plot() if block.file_name in drawn:
                shown.append(drawn[block.file_name])
            case Table() if block.rows:
                shown.append(block)
            case Prose() if block.sentences:
                shown.append(block)
    return shown


def _lay_out(table: Table, style: str, escape: Callable[[str], str]) -> str:
    aligns = ["left" if k < table.text_columns else "right" for k in range(len(table.headers))]
    rows = [[escape(value) for value in row] for row in table.rows]
    headers = [escape(header) for header in table.headers]
    widths = table.wrap_at if style == "simple" else None
    return tabulate(
        rows, headers, style, disable_numparse=True, colalign=aligns, maxcolwidths=widths
    )


def _widths(table: Table) -> list[int]:
    """Return the width of each column as text, with the gap after it."""
    widths = []
    for header, *values in zip(table.headers, *table.rows, strict=True):
        lengths = [len(printable(header)) + _GAP, *(len(printable(value)) for value in values)]
        widths.append(max(lengths) + _GAP)
    return widths


def fits_screen(table: Table) -> bool:
    """Judge by a wide screen, so that a stored report does not depend on its run's terminal."""
    return sum(_widths(table)) - _GAP <= MOST_WIDTH


def _cut_to_screen(table: Table) -> Iterator[Table]:
    """Cut a wide table between columns of figures. Each part repeats the columns of text."""
    widths = _widths(table)
    available = screen_width() + _GAP
    repeated = list(range(table.text_columns))
    is_worth_cutting = 2 * sum(widths[: table.text_columns]) < available
    parts = [repeated.copy()]
    for column in range(table.text_columns, len(widths)):
        is_full = sum(widths[k] for k in parts[-1]) + widths[column] > available
        if is_worth_cutting and is_full and parts[-1] != repeated:
            parts.append(repeated.copy())
        parts[-1].append(column)
    for part in parts:
        rows = [[row[k] for k in part] for row in table.rows]
        yield replace(table, headers=[table.headers[k] for k in part], rows=rows)


def as_text(document: Document) -> str:
    """Return the text for a terminal, which leaves the end of it in view.

    So the summary comes last. If it has to come first, its failures are repeated at the end.
    """
    sections = []
    for block in shown_blocks([*document.blocks, *document.details]):
        if isinstance(block, Table):
            parts = [_lay_out(part, "simple", printable) for part in _cut_to_screen(block)]
            sections.append(
                [printable(block.title), "\n\n".join(parts), *map(wrapped, block.notes)]
            )
        elif isinstance(block, Prose):
            command = f"  {printable(block.command)}" if block.command else ""
            sections.append([printable(block.title), command, *map(wrapped, block.sentences)])
    summary = [wrapped(sentence) for sentence in document.summary]
    if document.summary_first:
        sections.insert(0, summary)
        if failures := [sentence for sentence in summary if sentence.startswith(FAILURE)]:
            sections.append(failures)
    else:
        sections.append(summary)
    return "\n\n".join("\n".join(filter(None, section)) for section in sections) + "\n"


def as_markdown(document: Document, pictures: Sequence[Picture] = ()) -> str:
    """Return Markdown, which names the files of the pictures."""
    parts = [f"# {_markdown(document.title)}", _bullets(document.summary)]
    parts += _markdown_blocks(document.blocks, pictures)
    if details := list(_markdown_blocks(document.details, pictures)):
        parts += [f"<details><summary>{document.details_title}</summary>", *details, "</details>"]
    return "\n\n".join(parts) + "\n"


def _markdown_blocks(blocks: Sequence[Block], pictures: Sequence[Picture]) -> Iterator[str]:
    for block in shown_blocks(blocks, pictures):
        if isinstance(block, Picture):
            yield f"![{block.caption}]({block.file_name})"
            continue
        yield f"## {_markdown(block.title)}"
        if isinstance(block, Table):
            yield _lay_out(block, "pipe", _markdown)
            yield from map(_markdown, block.notes)
        else:
            if block.command:
                yield f"    {printable(block.command)}"
            yield _bullets(block.sentences)


def _bullets(sentences: list[str]) -> str:
    return "\n".join(f"- {_markdown(sentence)}" for sentence in sentences)


def _markdown(text: str) -> str:
    # An underscore inside a word is no markup, but a leading number or dash could start a list.
    escaped = re.sub(r"[\\`*\[\]<>|&#~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))
    return re.sub(r"^(\d*)([-+.)])(?= )", r"\1\\\2", escaped)


def as_latex(document: Document) -> str:
    """Return a part to \\input into a document. It needs no package."""
    parts = [f"\\section*{{{_latex(document.title)}}}", *map(_latex, document.summary)]
    for block in shown_blocks([*document.blocks, *document.details]):
        if isinstance(block, Table):
            body = _lay_out(block, "latex_raw", _latex)
            parts.append(f"\\subsection*{{{_latex(block.title)}}}\n{{\\footnotesize\n{body}}}")
            parts += map(_latex, block.notes)
        elif isinstance(block, Prose):
            parts.append(f"\\subsection*{{{_latex(block.title)}}}")
            if block.command:
                parts.append(f"\\texttt{{{_latex(block.command)}}}")
            parts += map(_latex, block.sentences)
    return "\n\n".join(parts) + "\n"


def _latex(text: str) -> str:
    return printable(text).translate(_LATEX)
