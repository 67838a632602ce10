"""CSV, TSV and their relatives."""

import csv
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator

from krkgpu.data.table import Cells, Table, positions
from krkgpu.errors import InputError
from krkgpu.limits import check_data_size
from krkgpu.text import counted

# The first of those that do equally well is taken. A comma may be only a decimal mark.
_DELIMITERS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
_SAMPLE_LINES = 50


def read_delimited(
    source: str, lines: list[str], delimiter: str | None, expected: int = 0
) -> Table:
    """`expected` is the training file's width. Within it, an empty column is one of gaps."""
    delimiter = delimiter or _find_delimiter(lines)
    numbers, rows, blank = list[int](), list[list[str]](), list[int]()
    for number, row in _rows(source, lines, delimiter):
        check_data_size(source, len(rows), len(row) - 1)
        if any(map(str.strip, row)):
            numbers.append(number)
            rows.append(row)
        elif rows:
            blank.append(number)
    if not rows:
        raise InputError(f"{source} has no rows")
    between = _DELIMITERS.get(delimiter, repr(delimiter))
    _refuse_title(source, numbers, rows)
    usual = Counter(map(len, rows)).most_common(1)[0][0]
    width = max(min(usual, expected), *(_filled_width(row) for row in rows if len(row) == usual))
    for number, row in zip(numbers, rows, strict=True):
        if not _filled_width(row) <= width <= len(row):
            raise InputError(
                f"{source}, line {number} has {counted(len(row), 'field')} between {between}, "
                f"where the table has {width}; mend the line, or check --delimiter"
            )
    cells = itertools.islice(zip(*rows, strict=False), width)
    columns: list[Cells] = [c for c in cells if width <= expected or any(map(str.strip, c))]
    names = positions(len(columns))
    return Table(source, f"text with {between}", columns, numbers, names, blank_lines=blank)


def _rows(source: str, lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row that has text or a delimiter, with the line on which it starts."""
    if delimiter == " ":
        lines = (line.strip(" \n") + "\n" for line in lines)
    reader, start = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
    try:
        for row in reader:
            if len(row) > 1 or any(map(str.strip, row)):
                yield start, row
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{source}, line {start}: {error}; is a quote left open?") from error


def _find_delimiter(lines: list[str]) -> str:
    """Return the delimiter that splits the most lines alike."""
    sample = list(itertools.islice(filter(str.strip, lines), _SAMPLE_LINES))

    def lines_alike(delimiter: str) -> int:
        try:
            widths = Counter(len(row) for _, row in _rows("", sample, delimiter))
        except InputError:
            return 0
        return max((count for width, count in widths.items() if width > 1), default=0)

    *usual, space = _DELIMITERS
    best = max(usual, key=lines_alike)
    if lines_alike(best):
        return best
    return space if 2 * lines_alike(space) > len(sample) else ","


def _filled_width(row: list[str]) -> int:
    """Return the width without the empty fields at the end."""
    width = len(row)
    while not row[width - 1].strip():
        width -= 1
    return width


def _refuse_title(source: str, numbers: list[int], rows: list[list[str]]) -> None:
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows[:_SAMPLE_LINES]]
    usual = Counter(reversed(filled)).most_common(1)[0][0]
    start = next(k for k, count in enumerate(filled) if 2 * count > usual or count == usual)
    if start and len(rows) > 2:
        raise InputError(
            f"{source}, line {numbers[0]} looks like a title above the table; "
            f"leave it out with --skip-rows {numbers[start] - 1}"
        )
