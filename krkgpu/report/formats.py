"""A document as text for a terminal, as Markdown or as LaTeX."""

import re
import textwrap
from collections.abc import Callable, Iterator, Sequence

from tabulate import tabulate

from krkgpu.report.document import Document, Picture, Table
from krkgpu.text import printable

_WIDTH = 100
_LATEX = str.maketrans(
    {
        **{char: "\\" + char for char in "{}$&#%_"},
        **{char: "{" + char + "}" for char in "[]*-`'"},  # Else an argument of \\, or a ligature.
        **{"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"},
        **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
    }
)


def lay_out(table: Table, style: str, escape: Callable[[str], str]) -> str:
    aligns = ["left" if k < table.text_columns else "right" for k in range(len(table.headers))]
    rows = [[escape(cell) for cell in row] for row in table.rows]
    headers = [escape(header) for header in table.headers]
    return tabulate(rows, headers, style, disable_numparse=True, colalign=aligns)


def as_text(document: Document) -> str:
    """The verdict comes last, where a terminal leaves it in view."""
    blocks = [
        "\n".join([table.title, lay_out(table, "simple", printable), *map(wrapped, table.notes)])
        for table in document.tables + document.appendix
    ]
    return "\n\n".join([*blocks, "\n".join(map(wrapped, document.verdict))]) + "\n"


def wrapped(sentence: str) -> str:
    return textwrap.fill(
        printable(sentence),
        _WIDTH,
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def as_markdown(document: Document, pictures: Sequence[Picture] = ()) -> str:
    def blocks(tables: list[Table]) -> Iterator[str]:
        for table in tables:
            yield from (f"## {table.title}", lay_out(table, "pipe", _markdown))
            yield from map(_markdown, table.notes)

    parts = [
        f"# {_markdown(document.title)}",
        "\n".join(f"- {_markdown(line)}" for line in document.verdict),
        *blocks(document.tables),
        *["## Plots"] * bool(pictures),
        *(f"![{picture.caption}]({picture.file_name})" for picture in pictures),
        *blocks(document.appendix),
    ]
    return "\n\n".join(parts) + "\n"


def _markdown(text: str) -> str:
    # An underscore inside a word is no markup; a leading number or dash could start a list.
    escaped = re.sub(r"[\\`*\[\]<>|&#~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))
    return re.sub(r"^(\d*)([-+.)])(?= )", r"\1\\\2", escaped)


def as_latex(document: Document) -> str:
    """Return a part to \\input into a document. It needs no package."""
    parts = [f"\\section*{{{_latex(document.title)}}}", *map(_latex, document.verdict)]
    for table in document.tables + document.appendix:
        body = lay_out(table, "latex_raw", _latex)
        parts += [
            f"\\subsection*{{{table.title}}}\n{{\\footnotesize\n{body}}}",
            *map(_latex, table.notes),
        ]
    return "\n\n".join(parts) + "\n"


def _latex(text: str) -> str:
    return printable(text).translate(_LATEX)
