"""Showing text, which may have come from a user."""

import os
import re
import shlex
import shutil
import subprocess
import textwrap
import unicodedata
from collections.abc import Sequence

_LEAST_WIDTH = 80
MOST_WIDTH = 100
_PLAIN_NUMBER = re.compile(r"[-+]?[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?|[-+]")


def printable(text: str) -> str:
    """Spell out line breaks and control characters, which a label or a file name may hold."""
    if text.isprintable():
        return text
    return "".join(char if _is_harmless(char) else ascii(char)[1:-1] for char in text)


def _is_harmless(char: str) -> bool:
    """Any kind of space is, and so are the joiners that some scripts need."""
    return char.isprintable() or unicodedata.category(char) == "Zs" or char in "\u200c\u200d"


def inert(text: str) -> str:
    """Return a CSV field that a spreadsheet will not run as a formula."""
    is_formula = text.lstrip().startswith(tuple("=+-@")) and not _PLAIN_NUMBER.fullmatch(text)
    return "'" + text if is_formula else text


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, as in "1 row" and "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[str], most: int = 20) -> str:
    """Join the first items with commas, and say how many more there are."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest


def command_line(words: Sequence[str]) -> str:
    """Quote words for this system's shell."""
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def screen_width() -> int:
    columns = shutil.get_terminal_size((_LEAST_WIDTH, 0)).columns
    return min(max(columns, _LEAST_WIDTH), MOST_WIDTH)


def wrapped(sentence: str) -> str:
    """Return a sentence broken into printable lines that fit the terminal."""
    return textwrap.fill(
        printable(sentence),
        screen_width(),
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )
