"""A document as HTML, from page.html.jinja: a page that needs no other file, or a part of one."""

import base64
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from krkgpu.benchmarking.report.formats.render import (
    FAILURE,
    WARNING,
    Document,
    Picture,
    Table,
    shown_blocks,
)
from krkgpu.support.text import printable

# So many letters fit across a telephone of 390 pixels, in a wide font.
_NARROW_SCREEN_LETTERS = 43


def as_html(document: Document, pictures: Sequence[Picture]) -> str:
    """Return a whole page, with its style and its pictures inside it."""
    page = _rendered(document, pictures, is_whole_page=True)
    # Character references keep the page whole, whatever encoding a shell redirects it in.
    return page.encode("ascii", "xmlcharrefreplace").decode()


def html_fragment(document: Document, pictures: Sequence[Picture]) -> str:
    """Return the body of the page, which is what a notebook shows."""
    return _rendered(document, pictures, is_whole_page=False)


def _rendered(document: Document, pictures: Sequence[Picture], is_whole_page: bool) -> str:
    return _template().render(
        document=document,
        blocks=shown_blocks(document.blocks, pictures),
        details=shown_blocks(document.details, pictures),
        has_failed=any(sentence.startswith(FAILURE) for sentence in document.summary),
        is_whole_page=is_whole_page,
        is_too_wide=_is_too_wide,
        WARNING=WARNING,
    )


@cache
def _template() -> Any:
    import jinja2

    def shown(value: Any) -> Any:
        """Spell out control characters, but not in what a macro has already made HTML."""
        return value if hasattr(value, "__html__") else printable(str(value))

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        finalize=shown,
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    return environment.get_template("page.html.jinja")


def _is_too_wide(table: Table) -> bool:
    """Return whether a table overflows a narrow screen even if it wraps after every word."""
    width = 0
    for column in zip(table.headers, *table.rows, strict=True):
        # A browser also wraps after a hyphen that a letter follows.
        words = re.split(r" |(?<=-)(?=[a-z])", printable(" ".join(column)))
        width += max(map(len, words)) + 1
    return width > _NARROW_SCREEN_LETTERS
