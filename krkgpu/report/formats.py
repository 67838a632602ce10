"""A document as text for a terminal or as Markdown."""

import re
import textwrap
from collections.abc import Callable, Sequence

from tabulate import tabulate

from krkgpu.report.document import Document, Table
from krkgpu.text import printable

_WIDTH = 100


def lay_out(table: Table, style: str, escape: Callable[[str], str]) -> str:
    aligns = ["left" if k < table.text_columns else "right" for k in range(len(table.headers))]
    rows = [[escape(cell) for cell in row] for row in table.rows]
    headers = [escape(header) for header in table.headers]
    return tabulate(rows, headers, style, disable_numparse=True, colalign=aligns)


def as_text(document: Document) -> str:
    """The verdict comes last, where a terminal leaves it in view."""
    blocks = [
        "\n".join([table.title, lay_out(table, "simple", printable), *map(_wrapped, table.notes)])
        for table in document.tables
    ]
    return "\n\n".join([*blocks, "\n".join(map(_wrapped, document.verdict))]) + "\n"


def _wrapped(sentence: str) -> str:
    return textwrap.fill(
        printable(sentence),
        _WIDTH,
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def as_markdown(document: Document, pictures: Sequence[tuple[str, str]] = ()) -> str:
    """`pictures` are captions and file names."""
    blocks = [f"# {_markdown(document.title)}"]
    blocks.append("\n".join(f"- {_markdown(line)}" for line in document.verdict))
    for table in document.tables:
        blocks += [
            f"## {table.title}",
            lay_out(table, "pipe", _markdown),
            *map(_markdown, table.notes),
        ]
    if pictures:
        blocks += ["## Plots", *(f"![{caption}]({name})" for caption, name in pictures)]
    return "\n\n".join(blocks) + "\n"


def _markdown(text: str) -> str:
    # An underscore inside a word is no markup; a leading number or dash could start a list.
    escaped = re.sub(r"[\\`*\[\]<>|&#~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))
    return re.sub(r"^(\d*)([-+.)])(?= )", r"\1\\\2", escaped)
