"""A document, and its forms: text for a terminal, Markdown, LaTeX, and a page that stands alone."""

import base64
import html
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from tabulate import tabulate

from krkgpu.support.text import printable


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
    summary: list[str]
    tables: list[Table]
    appendix: list[Table] = field(default_factory=list)  # These follow the plots.


@dataclass(frozen=True)
class Picture:
    caption: str
    file_name: str
    png: bytes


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


def fits_screen(table: Table) -> bool:
    if 3 * len(table.headers) > _WIDTH:
        return False
    return max(map(len, lay_out(table, "simple", printable).splitlines())) <= _WIDTH


def as_text(document: Document) -> str:
    """The summary comes last, where a terminal leaves it in view."""
    blocks = [
        "\n".join(
            [
                printable(table.title),
                lay_out(table, "simple", printable),
                *map(wrapped, table.notes),
            ]
        )
        for table in document.tables + document.appendix
    ]
    return "\n\n".join([*blocks, "\n".join(map(wrapped, document.summary))]) + "\n"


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
            yield from (f"## {_markdown(table.title)}", lay_out(table, "pipe", _markdown))
            yield from map(_markdown, table.notes)

    parts = [
        f"# {_markdown(document.title)}",
        "\n".join(f"- {_markdown(line)}" for line in document.summary),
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
    parts = [f"\\section*{{{_latex(document.title)}}}", *map(_latex, document.summary)]
    for table in document.tables + document.appendix:
        body = lay_out(table, "latex_raw", _latex)
        parts += [
            f"\\subsection*{{{_latex(table.title)}}}\n{{\\footnotesize\n{body}}}",
            *map(_latex, table.notes),
        ]
    return "\n\n".join(parts) + "\n"


def _latex(text: str) -> str:
    return printable(text).translate(_LATEX)


_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1b1f23; background: #fff;
       max-width: 62rem; margin: 0 auto; padding: 1rem; overflow-wrap: anywhere; }
h2 { margin: 2rem 0 .5rem; font-size: 1.2rem; }
.verdict { background: #f2f6fa; border-left: 5px solid #0072b2; padding: .2rem 1rem; }
.verdict.failed { background: #fdf0ee; border-color: #c62828; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; font-size: .92rem; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem .7rem; border-bottom: 1px solid #dde1e5; text-align: right;
         white-space: nowrap; }
th { border-bottom: 2px solid #8a939b; }
.text { text-align: left; }
.facts td + td { white-space: normal; }
.bad { color: #c62828; font-weight: 600; }
.note, figcaption { color: #4d565e; font-size: .9rem; margin: .4rem 0; }
figure { margin: 1.5rem 0; }
img { max-width: 100%; height: auto; }
"""


def as_html(document: Document, pictures: Sequence[Picture]) -> str:
    failed = " failed" * any(line.startswith("FAILED") for line in document.summary)
    parts = [
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        '<link rel="icon" href="data:,">',
        f"<title>{_text(document.title)}</title>\n<style>{_STYLE}</style>\n</head>\n<body>",
        f'<h1>{_text(document.title)}</h1>\n<section class="verdict{failed}">',
        *(f"<p>{_text(line)}</p>" for line in document.summary),
        "</section>",
        *(_table(table) for table in document.tables),
        *["<h2>Plots</h2>"] * bool(pictures),
        *map(_figure, pictures),
        *(_table(table, "facts") for table in document.appendix),
        "</body>\n</html>\n",
    ]
    # Character references keep the page whole, whatever encoding a shell redirects it in.
    return "\n".join(parts).encode("ascii", "xmlcharrefreplace").decode()


def _text(text: str) -> str:
    return html.escape(printable(text))


def _table(table: Table, kind: str = "figures") -> str:
    def line(tag: str, cells: list[str]) -> str:
        classes = (
            ' class="text"' if k < table.text_columns else ' class="bad"' * (cell == "FAIL")
            for k, cell in enumerate(cells)
        )
        pairs = zip(classes, cells, strict=True)
        return "<tr>" + "".join(f"<{tag}{c}>{_text(cell)}</{tag}>" for c, cell in pairs) + "</tr>"

    return "\n".join(
        [
            f'<h2>{_text(table.title)}</h2>\n<div class="scroll"><table class="{kind}">',
            f"<thead>{line('th', table.headers)}</thead>\n<tbody>",
            *(line("td", row) for row in table.rows),
            "</tbody></table></div>",
            *(f'<p class="note">{_text(note)}</p>' for note in table.notes),
        ]
    )


def _figure(picture: Picture) -> str:
    source, caption = base64.b64encode(picture.png).decode(), _text(picture.caption)
    return (
        f'<figure><img alt="{caption}" src="data:image/png;base64,{source}">'
        f"<figcaption>{caption}</figcaption></figure>"
    )
