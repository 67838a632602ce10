"""A document as one HTML page that needs no other file and runs no script."""

import base64
import html
from collections.abc import Sequence

from krkgpu.report.document import Document, Picture, Table
from krkgpu.text import printable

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
    failed = " failed" * any(line.startswith("FAILED") for line in document.verdict)
    parts = [
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        '<link rel="icon" href="data:,">',
        f"<title>{_text(document.title)}</title>\n<style>{_STYLE}</style>\n</head>\n<body>",
        f'<h1>{_text(document.title)}</h1>\n<section class="verdict{failed}">',
        *(f"<p>{_text(line)}</p>" for line in document.verdict),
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
