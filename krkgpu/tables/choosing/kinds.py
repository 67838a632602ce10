"""What kind of feature a training column is: a number, a time, a category or a chess file."""

import re
import unicodedata
from collections import defaultdict

import numpy as np

from krkgpu.support.text import listed
from krkgpu.tables.columns import CATEGORY, CHESS_FILE, TIME, Column
from krkgpu.tables.diagnostics import TableError
from krkgpu.tables.table import Table
from krkgpu.tables.texts import Texts, Values, holds_mostly, holds_numbers, present_texts, texts_of
from krkgpu.tables.values import (
    amount_of,
    chess_file_of,
    is_missing,
    looks_like_date,
    looks_like_iso_date,
    looks_numeric,
    number_of,
    other_mark,
    unit_of,
)

_FEW_CATEGORIES = 5  # Up to this many are no ID, however short the file.
_SAMPLE_ROWS = 2000


def feature_column(
    table: Table, k: int, is_categorical: bool, decimal: str | None
) -> Column | None:
    """Judge column k, or return None if it is refused. `is_categorical` is the user's word."""
    name = table.names[k]
    if table.is_held_sparse(k) and not is_categorical:
        return Column(name)
    if table.refuse_formulas(k):
        return None
    values = table.columns[k]
    if _is_empty(table, values):
        _refuse(table, k, "has no values;")
        return None
    if is_categorical or k in table.declared_text:
        return _category_column(table, k, is_categorical)
    is_numeric = _is_numeric(table, values)
    if table.rules.dates_and_units:
        if k in table.declared_times:
            return Column(name, TIME)
        if not is_numeric and holds_mostly(values, looks_like_iso_date):
            return Column(name, TIME)
        if unit := find_unit(table, k, decimal):
            return Column(name, unit=unit)
        if holds_mostly(values[:_SAMPLE_ROWS], looks_like_date):
            return _column_of_other_dates(table, k, is_numeric)
    if is_numeric:
        return Column(name)
    return _category_column(table, k, is_categorical=False)


def krk_column(table: Table, k: int, is_file: bool) -> Column:
    """Judge a column of a KRK table. `is_file` says whether a chess file is expected there."""
    texts = texts_of(table.columns[k]).distinct
    may_be_file = is_file or not holds_numbers(table.columns[k])
    # Files that are counted from 0 stay plain numbers, for then `a` could not be 1.
    counts_from_zero = any(number_of(text) == 0 for text in texts)
    if may_be_file and not counts_from_zero and any(map(chess_file_of, texts)):
        return Column(table.names[k], CHESS_FILE)
    return Column(table.names[k])


def _refuse(table: Table, k: int, problem: str) -> None:
    table.diagnostics.refuse(
        f"{table.where(k)} {problem} leave it out with --drop {table.title(k)}",
        drop=[table.option_for(k)],
    )


def _is_empty(table: Table, values: Values) -> bool:
    if not isinstance(values, Texts):
        return bool(np.isnan(values).all())
    is_gap = table.gap_test()
    return all(is_gap(text.strip()) for text in values.distinct)


def _is_numeric(table: Table, values: Values) -> bool:
    if table.rules.gap_words:
        return holds_numbers(values, table.gap_test())
    if table.is_typed and isinstance(values, Texts):  # Its text is numeric only if all of it is.
        texts = present_texts(values)
        return bool(texts) and all(map(looks_numeric, texts))
    return holds_numbers(values)


def _category_counts(table: Table, k: int, is_categorical: bool) -> dict[str, int]:
    """Count the rows of each category. In a column that the user names, NA is a category too."""
    values = table.columns[k]
    is_gap = table.gap_test() if isinstance(values, Texts) else is_missing
    return {
        text: count
        for text, count in texts_of(values).counts().items()
        if text and (is_categorical or not is_gap(text))
    }


def _is_id(counts: dict[str, int]) -> bool:
    return len(counts) > max(sum(counts.values()) / 2, _FEW_CATEGORIES)


def _category_column(table: Table, k: int, is_categorical: bool) -> Column | None:
    counts = _category_counts(table, k, is_categorical)
    if _is_id(counts) and not is_categorical:
        if table.is_typed and all(text.startswith("[") for text in counts):
            problem = "has lists of unequal lengths, or of other things than numbers;"
        else:
            rows = len(table.lines)
            problem = f"is text with {len(counts):,} different values in {rows:,} rows, like an ID;"
        _refuse(table, k, problem)
        return None
    categories = sorted(counts)
    warn_of_spellings(table, k, "categories", categories)
    return Column(table.names[k], CATEGORY, categories)


def _column_of_other_dates(table: Table, k: int, is_numeric: bool) -> Column | None:
    """Judge dates like 01/02/2024, whose day and month could be either way round."""
    counts = _category_counts(table, k, is_categorical=False)
    problem = (
        f"has dates such as {min(counts)!r:.60}, which are read as times only if they are written "
        "like 2024-01-31"
    )
    if is_numeric or _is_id(counts):
        _refuse(table, k, f"{problem}; save them so, or")
        return None
    table.diagnostics.warn(
        f"{table.where(k)} {problem}; as it is, each is a category, and any other date is unknown"
    )
    return _category_column(table, k, is_categorical=False)


def find_unit(table: Table, k: int, decimal: str | None) -> str:
    """Return the currency or per cent sign that every value of a column has, or an empty text.

    `decimal` is None unless the user has named the mark.
    """
    values = table.columns[k]
    if not isinstance(values, Texts):
        return ""
    unit = unit_of(next((text for text in values.distinct if not is_missing(text.strip())), ""))
    if not unit:
        return ""
    texts = present_texts(values)
    if not all(unit in text for text in texts):
        return ""

    def all_read_with(mark: str) -> bool:
        return all(amount_of(text, unit, mark) is not None for text in texts)

    mark = decimal or "."
    fits = all_read_with(mark)
    with_mark = next((text for text in texts if "." in text or "," in text), None)
    is_settled = fits and decimal is not None
    if with_mark and not is_settled and all_read_with(other_mark(mark)):
        if not fits:
            problem = f"{table.quote(k, with_mark)} has another decimal mark than {mark!r}"
            raise TableError({problem: {"decimal": other_mark(mark)}})
        table.diagnostics.refuse(
            f"{table.quote(k, with_mark)} could have a decimal mark or groups of digits; name the "
            "file's decimal mark with --decimal '.' or --decimal ','"
        )
    return unit if fits else ""


def warn_of_spellings(table: Table, k: int, what: str, texts: list[str]) -> None:
    """Warn of categories or labels that are probably one, such as Lyon and lyon."""
    spellings = defaultdict(list)
    for text in texts:
        if number_of(text) is None:
            spellings[_bare_letters(text)].append(text)
    if alike := [" / ".join(map(repr, group)) for group in spellings.values() if len(group) > 1]:
        table.diagnostics.warn(
            f"{table.where(k)} has {what} that differ only in spelling or letter case, and they "
            f"are kept apart: {listed(alike, most=5)}"
        )


def _bare_letters(text: str) -> str:
    """Remove letter case, accents, a closing stop, and what stands between words."""
    letters = unicodedata.normalize("NFKD", text.casefold()).rstrip(".,;:! ")
    return re.sub(r"[\u0300-\u036f]|(?<=[^\W\d])[-\s_]+(?=[^\W\d])", "", letters)
