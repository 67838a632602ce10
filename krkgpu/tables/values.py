"""What one text means: a gap, a number, an amount of money or a chess file."""

import re
import unicodedata
from functools import cache


def cleaned(text: str) -> str:
    """Remove the spaces and the single quotes around a value, and spell accents one way."""
    text = unicodedata.normalize("NFC", text.strip())
    if len(text) > 1 and text[0] == text[-1] == "'":
        return text[1:-1].strip()
    return text


def spelling_of(text: str) -> str:
    """Return what all spellings of a category share. Case and a closing stop do not count."""
    plain = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return re.sub(r"(?<=\w)\.$", "", plain)


# Gaps.

EMPTY_TEXT = '""'  # Stands for a typed file's text of no characters, since "" stands for its null.
UNSAVED_FORMULA = "#FORMULA!"  # Stands for a workbook's formula that has no value.
MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null", "<na>", EMPTY_TEXT})


# Among numbers, these are gaps too.
_NO_NUMBER = frozenset({"-", "--", "\u2013", "\u2014", ".", "none", "missing", "unknown", "n.a."})
_SPREADSHEET_ERRORS = frozenset({"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"})
MISSING_NUMBERS = MISSING | _NO_NUMBER | _SPREADSHEET_ERRORS


def is_missing_number(text: str) -> bool:
    return text.casefold() in MISSING_NUMBERS


def is_missing(text: str) -> bool:
    return text.casefold() in MISSING


# Numbers.

_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
# The minus sign, and the full-width digits and marks of East Asian keyboards.
_PLAIN_SIGNS = {0x2212: "-"} | {ord(sign) + 0xFEE0: sign for sign in "0123456789+-.,"}
_NUMBER_LIKE = re.compile(r"[-+\u2212(<>$€£\s]*[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?[-%)$€£\s]*")


def looks_numeric(text: str) -> bool:
    """Return whether this may be a number, with any decimal mark, grouping, currency or sign."""
    return bool(_NUMBER_LIKE.fullmatch(text if text.isascii() else text.translate(_PLAIN_SIGNS)))


def number_of(text: str, decimal: str = ".") -> float | None:
    """Return the value of a plain number that has this decimal mark, or else None."""
    if not text.isascii():
        text = text.translate(_PLAIN_SIGNS)
    if decimal == ",":
        text = text.translate({ord(","): ".", ord("."): ","})
    return float(text) if _NUMBER.fullmatch(text) else None


def other_mark(decimal: str) -> str:
    """Return the mark that groups digits where `decimal` is the decimal mark."""
    return "," if decimal == "." else "."


def identity(label: str) -> float | str:
    """Return what makes a label the same as another: +1 is 1.0, and Yes is yes."""
    number = number_of(label)
    return label.casefold() if number is None else number


def loose_identity(label: str) -> float | str:
    """Return the same, but so that any spelling of a text is that text."""
    number = number_of(label)
    return spelling_of(label) if number is None else number


# Amounts, which are numbers with a unit or with groups of digits, as spreadsheets show them.

_UNIT = re.compile(r"[A-Z]{0,2}\$|[%€£¥₹₩₽₺₪]")
_SPACES = " \u00a0\u202f'\u2019"  # And the apostrophes, which group digits as spaces do.
_EITHER_WAY = re.compile(r"\D*[1-9]\d{0,2}[.,]\d{3}\D*")  # Such as 1,037.


def unit_of(text: str) -> str:
    """Return the currency or the per cent sign in the text, or an empty text."""
    found = _UNIT.search(text)
    return found[0] if found else ""


def amount_of(text: str, unit: str, decimal: str) -> float | None:
    """Return the value of a number that may have this unit and grouped digits, or else None."""
    if unit:
        text = re.sub(rf"\s*{re.escape(unit)}\s*", "", text, count=1)
    if text.startswith("(") and text.endswith(")"):  # So accountants write a negative amount.
        text = f"-{text[1:-1].strip()}"
    elif text.endswith("-"):
        text = f"-{text[:-1].strip()}"
    if _grouped(decimal).fullmatch(text):
        text = re.sub(f"[{other_mark(decimal)}{_SPACES}]", "", text)
    return number_of(text, decimal)


def is_surely_grouped(text: str, decimal: str) -> bool:
    """Return True for 1,037.72 or 1,037,000, but not for 1,037, which may be a fraction."""
    return bool(_grouped(decimal).fullmatch(text)) and not _EITHER_WAY.fullmatch(text)


@cache
def _grouped(decimal: str) -> re.Pattern[str]:
    """Return the pattern of groups of three digits, or of two before the last, as in India."""
    mark = f"[{other_mark(decimal)}{_SPACES}]"
    groups = rf"([1-9]\d{{0,2}}({mark}\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}})"
    return re.compile(rf"[-+\u2212]?{groups}([{decimal}]\d*)?")


# The files of a chess board, which are its columns.

LAST_CHESS_FILE = "p"


def chess_file_of(text: str, decimal: str = ".") -> float | None:
    """Return a chess file that is given as a letter, a being 1, or as a number from 1."""
    if len(text) == 1 and "a" <= text.lower() <= LAST_CHESS_FILE:
        return ord(text.lower()) - ord("a") + 1
    number = number_of(text, decimal)
    return number if number and number >= 1 else None
