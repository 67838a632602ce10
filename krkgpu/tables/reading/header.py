"""Whether the first row of delimited text names its columns."""

from dataclasses import replace

from krkgpu.support.errors import InputError
from krkgpu.tables.columns import NUMBER, TIME, Schema
from krkgpu.tables.dates import looks_like_date
from krkgpu.tables.options import Rules
from krkgpu.tables.table import Table, positions
from krkgpu.tables.texts import holds_numbers, texts_of
from krkgpu.tables.values import is_missing, looks_numeric

_SAMPLE_ROWS = 2000


def with_names(table: Table, has_header: bool | None, like: Schema | None) -> Table:
    """Take the first row as the names if it is a header. None leaves that to be judged."""
    if has_header is None:
        has_header = _starts_with_header_like(table, like) if like else _starts_with_header(table)
    if not has_header:
        return replace(table, form=f"{table.form}, with no header")
    if len(table.lines) == 1:
        raise InputError(f"{table.source} has a header and no rows")
    return replace(
        table,
        form=f"{table.form}, with a header",
        columns=[column[1:] for column in table.columns],
        lines=table.lines[1:],
        names=_unique_names(_first_row(table), table.rules),
        named=True,
    )


def _first_row(table: Table) -> list[str]:
    return [texts_of(column[:1]).at(0) for column in table.columns]


def _unique_names(header: list[str], rules: Rules) -> list[str]:
    """Give a column its position as a name if it has none, or after a name that is taken."""
    key = str if rules.names_differ_by_case else str.casefold
    names = []
    taken = set()
    for position, name in enumerate(header, 1):
        if key(name) in taken:
            name = f"{name} ({position})"
        name = name or str(position)
        names.append(name)
        taken.add(key(name))
    return names


def _starts_with_header(table: Table) -> bool:
    """Judge a training file. Where the row could be either, the user is asked."""
    first = _first_row(table)
    bodies = [texts_of(column[1:_SAMPLE_ROWS]) for column in table.columns]
    recurs = [text in body.distinct for text, body in zip(first, bodies, strict=True)]
    numeric = [
        k for k, body in enumerate(bodies) if holds_numbers(body) and not is_missing(first[k])
    ]
    under_words = [k for k in numeric if not looks_numeric(first[k])]
    last = len(first) - 1
    # pandas writes the names 0, 1, 2 and so on for columns that have none.
    if len(first) > 2 and first in (positions(len(first), 0), positions(len(first), 1)):
        if not all(recurs):
            return True
    elif numeric and under_words == numeric:
        return True
    elif not numeric and not any(recurs):
        return len(table.lines) > 2
    elif not under_words and not _stands_alone(table, last):
        return False
    if under_words:
        odd = under_words[0]
    else:
        odd = max((k for k in range(len(first)) if _stands_alone(table, k)), default=0)
    raise InputError(
        f"{table.place(0, odd)}: {first[odd]!r:.60} could be a column's name or a value; "
        "say which with --header or --no-header"
    )


def _stands_alone(table: Table, column: int) -> bool:
    """Return whether a column's first value never recurs, although all its other values do."""
    first_count, *other_counts = texts_of(table.columns[column]).counts().values()
    fewest_others = 2 if table.is_whole else 1  # The start of a sorted file may have only one.
    return first_count == 1 and len(other_counts) >= fewest_others and min(other_counts) > 1


def _starts_with_header_like(table: Table, schema: Schema) -> bool:
    """Judge a file that has a training file's columns, and perhaps a single row."""
    first = [text.casefold() for text in _first_row(table)]
    if schema.named and {column.name.casefold() for column in schema.columns} <= set(first):
        return True
    known = {text.casefold() for column in schema.columns for text in column.categories}
    known |= {name.casefold() for name in schema.class_names}
    has_value = any(looks_numeric(text) or looks_like_date(text) or text in known for text in first)
    has_gap = any(map(is_missing, first[1:]))  # pandas leaves the first name empty.
    expects_numbers = any(column.kind in (NUMBER, TIME) for column in schema.columns)
    if expects_numbers and not has_value and not has_gap:
        return True
    counts_columns = len(first) > 2 and first == positions(len(first), 0)
    return counts_columns and _starts_with_header(table)
