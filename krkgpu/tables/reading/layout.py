"""The layout of delimited text: its delimiter, its width, and the lines on which its rows stand.

This is the only reader that uses the csv module, and only to count fields and to see which are
empty. Unlike pandas, that module can tell on which line a row starts. No value comes from here.
"""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from krkgpu.support.errors import InputError
from krkgpu.support.limits import check_data_size
from krkgpu.support.text import counted
from krkgpu.tables.diagnostics import Diagnostics
from krkgpu.tables.reading.lines import SAMPLE_LINES, Lines, TextBlock, lines_of
from krkgpu.tables.values import looks_numeric

# Of delimiters that do equally well the first is taken, for a comma may be only a decimal mark.
_USUAL_DELIMITERS = ("\t", ";", ",", "|")
_DELIMITER_NAMES = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}


_TOTAL = re.compile(r'(?i)[,;\t ]*"?(?P<word>(grand )?totals?|sum):?"? *([,;\t]|$)')
_QUOTED = re.compile(r' *"([^"]|"")*" *')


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
        if delimiter == "\t":  # Its quotes may be plain text.
            widths |= Counter(line.count("\t") + 1 for line in sample)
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
            if reader.line_num > start + 1 and not has_run_out:
                _require_sound_quotes(lines.source, line, text, delimiter)
            width = len(fields) - is_filled[::-1].index(True)
            rows.append(Row(line, text, len(fields), sum(is_filled), width, has_run_out))
        elif len(fields) > 1:
            blank_lines.append(line)
    return rows, blank_lines


def _require_sound_quotes(source: str, line: int, text: str, delimiter: str) -> None:
    """Refuse a row of several lines whose quote ends within a field.

    It has swallowed other rows.
    """
    try:
        list(csv.reader(lines_of(text), delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        raise InputError(
            f"{source}, line {line} opens a quote that is not closed at the end of a field"
        ) from None


def without_totals(lines: Lines, block: TextBlock, diagnostics: Diagnostics) -> TextBlock:
    """Blank the file's last line if it has the totals of the columns, and so is no row."""
    if not lines.ended:
        return block
    above, _, last = block.text.rstrip("\n,;\t ").rpartition("\n")
    found = _TOTAL.match(last)
    if not found or not above or found["word"] in above:
        return block
    line = block.first_line + above.count("\n") + 1
    diagnostics.warn(f"{lines.source}, line {line} is taken for a line of totals, and passed over")
    line_ends = "\n" * block.text.count("\n", len(above))
    return TextBlock(block.first_line, above + line_ends)


def with_plain_quotes(lines: Lines, block: TextBlock, tabs: int) -> TextBlock:
    """Return tab-separated lines in which a quote that encloses no field is quoted, as text.

    Most programs write such files with no quoting. A line is a whole row if it has all its `tabs`,
    unless its last field opens a quote, and the next line is no whole row.
    """
    if '"' not in block.text:
        return block
    own = block.text.split("\n")[:-1]
    while '"' in own[-1] and not lines.ended:
        own.append(lines.line().removesuffix("\n"))
    is_inside_a_field = False
    for k, line in enumerate(own):
        fields = line.split("\t")
        if is_inside_a_field or len(fields) != tabs + 1:
            opens = any(field.startswith('"') for field in fields)
            is_inside_a_field ^= line.count('"') % 2 == 1 and (is_inside_a_field or opens)
            continue
        following = (
            next((text for text in own[k + 1 : k + SAMPLE_LINES] if text.strip()), None)
            if '"' in line
            else None
        )
        is_open = fields[-1].startswith('"') and fields[-1].count('"') % 2 == 1
        if is_open and following is not None and following.count("\t") < tabs:
            is_inside_a_field = True
        elif '"' in line:
            own[k] = "\t".join(map(_as_text, fields))
    return TextBlock(block.first_line, "\n".join(own) + "\n")


def _as_text(field: str) -> str:
    if not field.lstrip(" ").startswith('"') or _QUOTED.fullmatch(field):
        return field
    return '"' + field.replace('"', '""') + '"'


def usual_tabs(text: str) -> int:
    return _commonest([line.count("\t") for line in text.split("\n") if "\t" in line] or [0])


def judge_layout(source: str, rows: list[Row], delimiter: str, least_width: int) -> Layout:
    """Judge the layout from the first rows. Up to `least_width`, an empty column still counts."""
    if not rows:
        raise InputError(f"{source} has no rows")
    fields = _commonest(row.fields for row in rows)
    widest = max(row.width for row in rows if row.fields == fields)
    return Layout(delimiter, fields, width=max(widest, min(fields, least_width)))


def title_rows(rows: list[Row], delimiter: str) -> int:
    """Return how many of the first rows stand above the table.

    They are far shorter than the usual row. Rows of data can be so too, if they have many gaps. So
    a title must lack the table's delimiters, or be followed by a row without a number.
    """
    if len(rows) <= 2:
        return 0
    start = rows[:SAMPLE_LINES]
    filled = _commonest(row.filled for row in reversed(start))
    fields = _commonest(row.fields for row in reversed(start))
    of_table = (
        k for k, row in enumerate(start) if 2 * row.filled > filled and row.fields + 1 >= fields
    )
    count = next(of_table, 0)
    if not count or all(row.fields < fields for row in rows[:count]):
        return count
    has_number = [any(map(looks_numeric, next(_reader([row.text], delimiter)))) for row in start]
    is_over_a_header = not has_number[count] and (any(has_number[count:]) or rows[0].filled == 1)
    return count if is_over_a_header else 0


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
