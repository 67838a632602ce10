"""What kind of feature a training column is: a number, a time, a category, free text or none."""

import re
import statistics
import unicodedata
from collections import Counter, defaultdict

import numpy as np

from krkgpu.support.text import listed
from krkgpu.tables.columns import CATEGORY, CHESS_FILE, TEXT, TIME, Column
from krkgpu.tables.dates import day_of, formats_of, looks_like_date, looks_like_iso_date
from krkgpu.tables.diagnostics import TableError
from krkgpu.tables.options import ReadOptions
from krkgpu.tables.table import Table
from krkgpu.tables.texts import (
    Texts,
    Values,
    holds_mostly,
    holds_numbers,
    present_texts,
    texts_among_numbers,
    texts_of,
)
from krkgpu.tables.values import (
    amount_of,
    chess_file_of,
    is_missing,
    is_missing_number,
    looks_numeric,
    number_of,
    other_mark,
    spelling_of,
    unit_of,
)
from krkgpu.tables.words import words_in

# What a column that is left out was taken for.
AN_ID = "an ID"
EMPTY = "empty"
_FEW_CATEGORIES = 5  # Up to this many are no ID, however short the file.
_SAMPLE_ROWS = 2000
_WORDS_OF_FREE_TEXT = 3  # On average.
_MANY_TEXTS = 100
_NEARLY_ALL = 0.95
_LEAST_WORDY_SHARE, _LEAST_WORDY_ROWS = 0.02, 3  # Fewer words among numbers are mistakes.
_FEW_CODES = 20


def feature_column(
    table: Table, k: int, options: ReadOptions, named_by: str | None
) -> Column | str:
    """Judge column k, or say why it is left out. `named_by` is the option that names it, if any."""
    name = table.names[k]
    if table.is_held_sparse(k) and named_by in (None, "--feature"):
        return Column(name)
    values = table.columns[k]
    if table.refuse_formulas(k) or _is_empty(table, values):
        return EMPTY
    if named_by == "--text":
        return _text_column(table, k)
    if named_by == "--categorical" or k in table.declared_text:
        return _category_column(table, k, named_by)
    is_numeric = _is_numeric(table, values)
    if table.rules.dates_and_units:
        if k in table.declared_times:
            return Column(name, TIME)
        if column := _time_column(table, k, options.date_format):
            return column
        if unit := find_unit(table, k, options.decimal):
            return Column(name, unit=unit)
    if is_numeric and not (table.rules.prepares_columns and _holds_codes(values)):
        return Column(name)
    if table.rules.prepares_columns and _holds_free_text(texts_of(values)):
        return _text_column(table, k)
    return _category_column(table, k, named_by)


def krk_column(table: Table, k: int, is_file: bool) -> Column:
    """Judge a column of a KRK table. `is_file` says whether a chess file is expected there."""
    texts = texts_of(table.columns[k]).distinct
    may_be_file = is_file or not holds_numbers(table.columns[k])
    # Files that are counted from 0 stay plain numbers, for then `a` could not be 1.
    counts_from_zero = any(number_of(text) == 0 for text in texts)
    if may_be_file and not counts_from_zero and any(map(chess_file_of, texts)):
        return Column(table.names[k], CHESS_FILE)
    return Column(table.names[k])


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
    return holds_numbers(values, is_missing_number) and _has_a_number(values)


def _has_a_number(values: Values) -> bool:
    return not isinstance(values, Texts) or not all(map(is_missing_number, values.clean.distinct))


def _category_counts(table: Table, k: int, is_categorical: bool) -> dict[str, int]:
    """Count the rows of each category. In a column that the user names, NA is a category too."""
    values = table.columns[k]
    is_gap = table.gap_test() if isinstance(values, Texts) else is_missing
    return {
        text: count
        for text, count in texts_of(values).counts().items()
        if text and (is_categorical or not is_gap(text))
    }


def _holds_codes(values: Values) -> bool:
    """Return whether words stand among numbers by design, as in 1, 2, 3+ or in tickets' numbers."""
    if not isinstance(values, Texts) or values.plain_numbers is not None:
        return False
    counts = values.clean.counts()
    words = [text for text in counts if not (is_missing_number(text) or looks_numeric(text))]
    rows = sum(counts[word] for word in words)
    if rows < max(_LEAST_WORDY_ROWS, _LEAST_WORDY_SHARE * len(values)):
        return False
    return len(counts) <= _FEW_CODES or len(words) > _FEW_CODES


def mostly_differ(different: int, rows: int) -> bool:
    return different > max(rows / 2, _FEW_CATEGORIES)


def _holds_free_text(texts: Texts) -> bool:
    counts = {text: count for text, count in texts.counts().items() if not is_missing(text)}
    if not (mostly_differ(len(counts), sum(counts.values())) or len(counts) > _MANY_TEXTS):
        return False
    sample = list(counts)[:: 1 + len(counts) // _SAMPLE_ROWS]
    words = statistics.fmean(len(text.split()) for text in sample)
    return words >= _WORDS_OF_FREE_TEXT and not all(text.startswith("[") for text in sample)


def _text_column(table: Table, k: int) -> Column | str:
    words = words_in(texts_of(table.columns[k]))
    return Column(table.names[k], TEXT, words=words) if words else AN_ID


def _category_column(table: Table, k: int, named_by: str | None) -> Column | str:
    """An ID with many repeats stays for now, since identifiers.py may find that it is a group."""
    is_literal = named_by == "--categorical"
    counts = _category_counts(table, k, is_literal)
    rows = sum(counts.values())
    if not named_by and len(counts) > max(_NEARLY_ALL * rows, _FEW_CATEGORIES):
        if table.is_typed and all(text.startswith("[") for text in counts):
            table.diagnostics.refuse(
                f"{table.where(k)} has lists of unequal lengths, or of other things than numbers; "
                f"leave it out with --drop {table.title(k)}",
                drop=[table.option_for(k)],
            )
        return AN_ID
    if is_literal or not table.rules.prepares_columns:
        return Column(table.names[k], CATEGORY, sorted(counts))
    commonest: dict[str, str] = {}
    for text, _ in Counter(counts).most_common():
        commonest.setdefault(spelling_of(text), text)
    categories = sorted(commonest.values(), key=spelling_of)
    return Column(table.names[k], CATEGORY, categories, any_spelling=True)


def _time_column(table: Table, k: int, date_format: str | None) -> Column | None:
    """Return a column of times if most values are such. Ambiguous ones are refused."""
    values = table.columns[k]
    start = values[:_SAMPLE_ROWS]
    if date_format and holds_mostly(texts_of(start), lambda t: day_of(t, date_format) is not None):
        return Column(table.names[k], TIME, date_format=date_format)
    if isinstance(start, Texts) and not texts_among_numbers(start):
        start = values
    if holds_mostly(start, looks_like_iso_date) and not table.rules.prepares_columns:
        return Column(table.names[k], TIME)
    if not (table.rules.prepares_columns and holds_mostly(start, looks_like_date)):
        return None
    formats = formats_of(texts_among_numbers(values))
    if len(formats) > 1:
        table.refuse_ambiguous_dates(k, formats)
    return Column(table.names[k], TIME, date_format=formats[0]) if formats else None


def find_unit(table: Table, k: int, decimal: str | None) -> str:
    """Return the currency or per cent sign that every value of a column has, or an empty text.

    `decimal` is None unless the user has named the mark.
    """
    values = table.columns[k]
    if not isinstance(values, Texts):
        return ""
    unit = unit_of(
        next((text for text in values.distinct if not is_missing_number(text.strip())), "")
    )
    if not unit:
        return ""
    texts = texts_among_numbers(values)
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


def warn_of_spellings(table: Table, k: int, texts: list[str]) -> None:
    """Warn of labels that are probably one, such as Orléans and Orleans."""
    spellings = defaultdict(list)
    for text in texts:
        if number_of(text) is None:
            spellings[_bare_letters(text)].append(text)
    if alike := [" / ".join(map(repr, group)) for group in spellings.values() if len(group) > 1]:
        table.diagnostics.warn(
            f"{table.where(k)} has labels that differ only in spelling, and they "
            f"are kept apart: {listed(alike, most=5)}"
        )


def _bare_letters(text: str) -> str:
    """Remove letter case, accents, a closing stop, and what stands between words."""
    letters = unicodedata.normalize("NFKD", text.casefold()).rstrip(".,;:! ")
    return re.sub(r"[\u0300-\u036f]|(?<=[^\W\d])[-\s_]+(?=[^\W\d])", "", letters)
