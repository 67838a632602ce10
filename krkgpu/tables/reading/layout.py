"""The layout of delimited text: its delimiter, its width, and the lines on which its rows stand.

This is the only reader that uses the csv module, and only to count fields and to see which are
empty. Unlike pandas, that module can tell on which line a row starts. No value comes from here.
"""

import csv
import io
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from krkgpu.support.errors import InputError
from krkgpu.support.limits import check_data_size
from krkgpu.support.text import counted
from krkgpu.tables.diagnostics import TableError
from krkgpu.tables.reading.lines import SAMPLE_LINES, Lines, TextBlock, lines_of

# Of delimiters that do equally well the first is taken, for a comma may be only a decimal mark.
_USUAL_DELIMITERS = ("\t", ";", ",", "|")
_DELIMITER_NAMES = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}


class Row(NamedTuple):
    """The place and the shape of a row. `a,,b,,` has 5 fields, 2 filled, and a width of 3."""

    line: int
    text: str  # As the file has it, without the last line feed. It may span several lines.
    fields: int
    filled: int
    width: int
    has_open_quote: bool  # Whether the file ends inside one of its quotes.


@dataclass(frozen=True)
class Layout:
    delimiter: str
    fields: int  # How many most rows have.
    width: int  # The same without the fields at the end that are empty in every row.

    @property
    def delimiter_name(self) -> str:
        return _DELIMITER_NAMES.get(self.delimiter, repr(self.delimiter))


def find_delimiter(text: str) -> str:
    """Return the delimiter that cuts the most lines into the same number of fields."""
    sample = list(itertools.islice(filter(str.strip, io.StringIO(text)), SAMPLE_LINES))

    def lines_alike(delimiter: str) -> int:
        try:
            widths = Counter(map(len, _reader(sample, delimiter)))
        except csv.Error:
            return 0
        return max((count for width, count in widths.items() if width > 1), default=0)

    best = max(_USUAL_DELIMITERS, key=lines_alike)
    if lines_alike(best):
        return best
    return " " if 2 * lines_alike(" ") > len(sample) else ","


def locate_rows(lines: Lines, block: TextBlock, delimiter: str) -> tuple[list[Row], list[int]]:
    """Return a block's rows, and the numbers of its lines of bare delimiters.

    If a quoted field runs on past the block, the rest of its row is taken from `lines`.
    """
    own_lines = lines_of(block.text)
    has_run_out = False

    def lines_on_demand() -> Iterator[str]:
        nonlocal has_run_out
        yield from own_lines
        while not lines.ended:
            own_lines.append(lines.line())
            yield own_lines[-1]
        has_run_out = True

    reader = _reader(lines_on_demand(), delimiter)
    rows: list[Row] = []
    blank_lines: list[int] = []
    while (start := reader.line_num) < len(own_lines):
        line = block.first_line + start
        try:
            fields = next(reader)
        except csv.Error as error:
            raise InputError(
                f"{lines.source}, line {line}: {error}; is a quote left open?"
            ) from error
        is_filled = list(map(bool, map(str.strip, fields)))
        if any(is_filled):
            check_data_size(lines.source, len(rows), len(fields) - 1)
            text = "".join(own_lines[start : reader.line_num]).removesuffix("\n")
            width = len(fields) - is_filled[::-1].index(True)
            rows.append(Row(line, text, len(fields), sum(is_filled), width, has_run_out))
        elif len(fields) > 1:
            blank_lines.append(line)
    return rows, blank_lines


def judge_layout(source: str, rows: list[Row], delimiter: str, least_width: int) -> Layout:
    """Judge the layout from the first rows. Up to `least_width`, an empty column still counts."""
    if not rows:
        raise InputError(f"{source} has no rows")
    _refuse_title(source, rows)
    fields = _commonest(row.fields for row in rows)
    widest = max(row.width for row in rows if row.fields == fields)
    return Layout(delimiter, fields, width=max(widest, min(fields, least_width)))


def _refuse_title(source: str, rows: list[Row]) -> None:
    """Refuse first rows that fill no more than half as many fields as the usual row."""
    start = rows[:SAMPLE_LINES]
    usual = _commonest(row.filled for row in reversed(start))
    first_of_table = next(row for row in start if 2 * row.filled > usual)
    if first_of_table is not rows[0] and len(rows) > 2:
        problem = f"{source}, line {rows[0].line} looks like a title above the table"
        raise TableError({problem: {"skip_rows": first_of_table.line - 1}})


def checked_text(source: str, rows: list[Row], layout: Layout) -> str:
    """Return the text of these rows, or name the first line that does not fit the layout."""
    texts = []
    for row in rows:
        if not row.width <= layout.width <= row.fields:
            raise InputError(
                f"{source}, line {row.line} has {counted(row.fields, 'field')} between "
                f"{layout.delimiter_name}, where the table has {layout.width}; mend the line, or "
                "check --delimiter"
            )
        if not row.has_open_quote:
            spare_delimiters = layout.delimiter * (row.fields - layout.width)
            texts.append(row.text.removesuffix(spare_delimiters))
        elif "\n" in row.text.rstrip():
            raise InputError(f"{source}, line {row.line} opens a quote that is never closed")
        else:  # The file was cut off in its last field, which the check of the labels reports.
            texts.append(row.text + '"')
    return "\n".join(texts) + "\n"


def are_full_rows(lines: Iterable[str], layout: Layout) -> bool:
    """Return whether each of these lines has all its fields, and a value in at least one."""
    return all(
        len(fields) >= layout.width and any(map(str.strip, fields))
        for fields in _reader(lines, layout.delimiter)
    )


def _reader(lines: Iterable[str], delimiter: str) -> Any:
    if delimiter == " ":
        lines = (line.strip(" \n") + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _commonest(values: Iterable[int]) -> int:
    return Counter(values).most_common(1)[0][0]
