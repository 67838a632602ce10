"""A document, and its forms: text for a terminal, Markdown, LaTeX, and a page that stands alone."""

import base64
import html
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias
from urllib.parse import quote

from tabulate import tabulate

from krkgpu.support.text import MOST_WIDTH, printable, screen_width, wrapped


@dataclass(frozen=True)
class Table:
    title: str
    headers: list[str]
    rows: list[list[str]]
    text_columns: int = 1  # These first ones are aligned left, the others right.
    notes: list[str] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)  # From cells of the first column.


@dataclass(frozen=True)
class Prose:
    title: str
    sentences: list[str]
    command: str | None = None  # It comes before the sentences, and is never wrapped.


@dataclass(frozen=True)
class Plot:
    """The place of a picture, which is left out where that has not been drawn."""

    file_name: str


Block: TypeAlias = Table | Prose | Plot


@dataclass(frozen=True)
class Document:
    title: str
    summary: list[str]
    blocks: Sequence[Block]
    details: Sequence[Block] = ()  # Folded away, where the form allows.
    details_title: str = "Details: every check, the phases of the time, and the settings"
    summary_first: bool = False  # In a terminal too.


@dataclass(frozen=True)
class Picture:
    caption: str
    file_name: str
    png: bytes


FAILURE, WARNING = "FAILED: ", "Warning: "  # What such sentences begin with.
_LATEX = str.maketrans(
    {
        **{char: "\\" + char for char in "{}$&#%_"},
        **{char: "{" + char + "}" for char in "[]*-`'"},  # Else an argument of \\, or a ligature.
        **{"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"},
        **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
        "\u00b2": r"\textsuperscript{2}",
    }
)


def _shown(
    blocks: Sequence[Block], pictures: Sequence[Picture] = ()
) -> list[Table | Prose | Picture]:
    """Leave out what is empty, and put each picture in its place."""
    drawn = {picture.file_name: picture for picture in pictures}
    found = (drawn.get(b.file_name) if isinstance(b, Plot) else b for b in blocks)
    return [b for b in found if b and getattr(b, "rows", True) and getattr(b, "sentences", True)]


def lay_out(table: Table, style: str, escape: Callable[[str], str]) -> str:
    aligns = ["left" if k < table.text_columns else "right" for k in range(len(table.headers))]
    rows = [[escape(cell) for cell in row] for row in table.rows]
    headers = [escape(header) for header in table.headers]
    return tabulate(rows, headers, style, disable_numparse=True, colalign=aligns)


def _widths(table: Table) -> list[int]:
    """Of the columns as text, each with the gap after it."""
    columns = zip([header + "  " for header in table.headers], *table.rows, strict=True)
    return [2 + max(len(printable(cell)) for cell in column) for column in columns]


def fits_screen(table: Table) -> bool:
    """A wide one, so that a stored report does not depend on the terminal of its run."""
    return sum(_widths(table)) - 2 <= MOST_WIDTH


def _screenfuls(table: Table) -> Iterator[Table]:
    """Cut a wide table between columns of figures. Each part repeats the columns of text."""
    widths, texts = _widths(table), range(table.text_columns)
    parts, room = [[*texts]], screen_width() + 2
    for k in range(len(texts), len(widths)):
        is_full = sum(widths[j] for j in [*parts[-1], k]) > room
        if is_full and len(parts[-1]) > len(texts) and 2 * sum(widths[: len(texts)]) < room:
            parts.append([*texts])
        parts[-1].append(k)
    for part in parts:
        rows = [[row[k] for k in part] for row in table.rows]
        yield replace(table, headers=[table.headers[k] for k in part], rows=rows)


def as_text(document: Document) -> str:
    """The summary comes last, where a terminal leaves it in view; or else its failures do."""
    parts = []
    for block in _shown([*document.blocks, *document.details]):
        if isinstance(block, Table):
            body = "\n\n".join(lay_out(part, "simple", printable) for part in _screenfuls(block))
            parts.append([printable(block.title), body, *map(wrapped, block.notes)])
        elif isinstance(block, Prose):
            command = f"  {printable(block.command)}" if block.command else ""
            parts.append([printable(block.title), command, *map(wrapped, block.sentences)])
    summary = [*map(wrapped, document.summary)]
    if not document.summary_first:
        parts.append(summary)
    else:
        parts.insert(0, summary)
        if failures := [line for line in summary if line.startswith(FAILURE)]:
            parts.append(failures)
    return "\n\n".join("\n".join(filter(None, part)) for part in parts) + "\n"


def as_markdown(document: Document, pictures: Sequence[Picture] = ()) -> str:
    def parts(blocks: Sequence[Block]) -> Iterator[str]:
        for block in _shown(blocks, pictures):
            if isinstance(block, Picture):
                yield f"![{block.caption}]({block.file_name})"
            elif isinstance(block, Prose):
                yield f"## {_markdown(block.title)}"
                if block.command:
                    yield f"    {printable(block.command)}"
                yield _bullets(block.sentences)
            else:
                yield from (f"## {_markdown(block.title)}", lay_out(block, "pipe", _markdown))
                yield from map(_markdown, block.notes)

    folded = [*parts(document.details)]
    folded = (
        [f"<details><summary>{document.details_title}</summary>", *folded, "</details>"]
        if folded
        else []
    )
    opening = f"# {_markdown(document.title)}", _bullets(document.summary)
    return "\n\n".join([*opening, *parts(document.blocks), *folded]) + "\n"


def _bullets(sentences: list[str]) -> str:
    return "\n".join(f"- {_markdown(line)}" for line in sentences)


def _markdown(text: str) -> str:
    # An underscore inside a word is no markup; a leading number or dash could start a list.
    escaped = re.sub(r"[\\`*\[\]<>|&#~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))
    return re.sub(r"^(\d*)([-+.)])(?= )", r"\1\\\2", escaped)


def as_latex(document: Document) -> str:
    """Return a part to \\input into a document. It needs no package."""
    parts = [f"\\section*{{{_latex(document.title)}}}", *map(_latex, document.summary)]
    for block in _shown([*document.blocks, *document.details]):
        if isinstance(block, Table):
            body = lay_out(block, "latex_raw", _latex)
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


# Every rule is for what lies within the report, which a notebook shows among other things.
_STYLE = """
& { font: 16px/1.5 system-ui, sans-serif; color: #1b1f23; background: #fff;
    max-width: 60rem; margin: 0 auto; padding: .5rem; overflow-wrap: anywhere; }
& h1 { font-size: 1.5rem; }
& h2 { margin: 2rem 0 .5rem; font-size: 1.2rem; }
& p { margin: .5rem 0; }
& .verdict { background: #f2f6fa; border-left: 5px solid #56606a; padding: .3rem 1rem; }
& .verdict p:first-child { font-weight: 600; }
& .verdict.failed { background: #fdf0ee; border-color: #c62828; }
& .warning { background: #fff7e0; padding: .3rem .7rem; }
& pre { background: #f2f6fa; padding: .5rem .7rem; overflow-x: auto; }
& .scroll { overflow-x: auto; }
& table { border-collapse: collapse; font-size: .92rem; font-variant-numeric: tabular-nums; }
& th, & td { padding: .25rem .6rem; border-bottom: 1px solid #dde1e5; text-align: right;
             white-space: nowrap; }
& th { border-bottom: 2px solid #8a939b; }
& .text { text-align: left; }
& td.text:last-child { white-space: normal; min-width: 9rem; }
& .bad { color: #c62828; font-weight: 600; }
& .note, & figcaption { color: #4d565e; font-size: .9rem; margin: .4rem 0; }
& figure { margin: 1.5rem 0; }
& img { max-width: 100%; height: auto; }
& summary { margin: 2rem 0 1rem; font-weight: 600; cursor: pointer; }
@media (max-width: 30rem) {
  & table { font-size: .78rem; }
  & th, & td { padding: .25rem .3rem; }
}
""".replace("&", ".krkgpu")


def as_html(document: Document, pictures: Sequence[Picture]) -> str:
    parts = [
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<link rel="icon" href="data:,">\n<title>{_text(document.title)}</title>\n</head>\n<body>',
        html_fragment(document, pictures),
        "</body>\n</html>\n",
    ]
    # Character references keep the page whole, whatever encoding a shell redirects it in.
    return "\n".join(parts).encode("ascii", "xmlcharrefreplace").decode()


def html_fragment(document: Document, pictures: Sequence[Picture]) -> str:
    failed = " failed" * any(line.startswith(FAILURE) for line in document.summary)
    folded = [*map(_html_block, _shown(document.details, pictures))]
    parts = [
        f'<style>{_STYLE}</style>\n<main class="krkgpu">\n<h1>{_text(document.title)}</h1>',
        f'<section class="verdict{failed}">\n{_paragraphs(document.summary)}\n</section>',
        *map(_html_block, _shown(document.blocks, pictures)),
        *(
            [f"<details><summary>{document.details_title}</summary>", *folded, "</details>"]
            if folded
            else []
        ),
        "</main>",
    ]
    return "\n".join(parts)


def _html_block(block: Table | Prose | Picture) -> str:
    if isinstance(block, Picture):
        return _figure(block)
    body = _table(block) if isinstance(block, Table) else _paragraphs(block.sentences)
    if isinstance(block, Prose) and block.command:
        body = f"<pre>{_text(block.command)}</pre>\n{body}"
    return f"<h2>{_text(block.title)}</h2>\n{body}"


def _paragraphs(sentences: list[str]) -> str:
    marks = (' class="warning"' * line.startswith(WARNING) for line in sentences)
    return "\n".join(f"<p{m}>{_text(line)}</p>" for m, line in zip(marks, sentences, strict=True))


def _text(text: str) -> str:
    return html.escape(printable(text))


def _table(table: Table) -> str:
    def cell(tag: str, k: int, text: str) -> str:
        classes = " ".join(["text"] * (k < table.text_columns) + ["bad"] * (text == "FAIL"))
        content = _text(text)
        if k == 0 and text in table.links:
            content = f'<a href="{quote(table.links[text])}">{content}</a>'
        return f"<{tag}" + f' class="{classes}"' * bool(classes) + f">{content}</{tag}>"

    def line(tag: str, cells: list[str]) -> str:
        return "<tr>" + "".join(cell(tag, *each) for each in enumerate(cells)) + "</tr>"

    return "\n".join(
        [
            f'<div class="scroll"><table>\n<thead>{line("th", table.headers)}</thead>\n<tbody>',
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
