"""From a file to a RawTable. The standard library, scikit-learn and liac-arff do the parsing."""

import csv
import gzip
import io
import itertools
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from krkgpu.data.columns import Schema
from krkgpu.data.options import ReadOptions
from krkgpu.data.table import RawTable, Values, positions
from krkgpu.support.errors import InputError, describe, log
from krkgpu.support.limits import MAX_FEATURES, MAX_FILE_BYTES, check_data_size
from krkgpu.support.text import counted

_GZIP_MAGIC = b"\x1f\x8b"
_CHUNK = 2**24
_LIBSVM_LINE = re.compile(r"([^\s:,;]+\s+)?(qid:\d+\s+)?\d+:[^\s:,;]+(\s+\d+:\S*|\s*$|\s+#)")


def read_table(path: Path, options: ReadOptions, like: Schema | None = None) -> RawTable:
    """Read the cells. `like` is the training file's schema, for a file that must match it."""
    lines = _read_lines(path, options.encoding or "utf-8")
    lines[: options.skip_rows] = ["\n"] * min(options.skip_rows, len(lines))
    if not any(line.strip() for line in lines):
        raise InputError(f"{path} has no rows")
    form = options.format or _format_of(lines)
    if form == "arff":
        return read_arff(str(path), lines)
    if form == "libsvm":
        return read_libsvm(str(path), lines, like)
    delimiter = options.delimiter or ("\t" if form == "tsv" else None)
    return read_delimited(str(path), lines, delimiter, like.width if like else 0)


def _read_lines(path: Path, encoding: str) -> list[str]:
    if path.is_dir():
        raise InputError(f"{path} is a folder, not a data file")
    content = bytearray()
    try:
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file
            while len(content) <= MAX_FILE_BYTES and (chunk := stream.read(_CHUNK)):
                content += chunk
        if len(content) > MAX_FILE_BYTES:
            raise InputError(f"{path} holds more than the limit of {MAX_FILE_BYTES:,} bytes")
        text = content.decode(encoding).removeprefix("\ufeff")
        if "\0" in text:
            raise UnicodeError
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is a damaged gzip file ({describe(error)})") from error
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding} text; name its --encoding, such as cp1252 or utf-16, or "
            "save it as CSV in UTF-8"
        ) from None
    return io.StringIO(text, newline=None).readlines()


def _format_of(lines: list[str]) -> str:
    content = (line.strip() for line in lines[:10_000])
    sample = [line for line in content if line and line[0] not in "%#"][:20]
    if sample and sample[0].lower().startswith("@relation"):
        return "arff"
    # A LIBSVM row that is all zeros is a bare label.
    with_values = [line for line in sample if re.search(r"[\s,;:]", line)]
    matches = sum(bool(_LIBSVM_LINE.match(line)) for line in with_values)
    return "libsvm" if matches and 2 * matches >= len(with_values) else "csv"


# The first of those that do equally well is taken. A comma may be only a decimal mark.
_DELIMITERS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
_SAMPLE_LINES = 50


def read_delimited(
    source: str, lines: list[str], delimiter: str | None, expected: int = 0
) -> RawTable:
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
    columns: list[Values] = [c for c in cells if width <= expected or any(map(str.strip, c))]
    names = positions(len(columns))
    return RawTable(source, f"text with {between}", columns, numbers, names, blank_lines=blank)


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


def read_libsvm(source: str, lines: list[str], like: Schema | None) -> RawTable:
    """Return the features and then the label. Indices start where the training file's do."""
    rows = {k: row for k, line in enumerate(lines, 1) if (row := line.partition("#")[0].strip())}
    labelled = not any(":" in row.split(maxsplit=1)[0] for row in rows.values()) or like is None
    numbers, texts = list(rows), [row if labelled else f"0 {row}" for row in rows.values()]
    if not rows:
        raise InputError(f"{source} has no rows")
    matrix, labels = _load(source, numbers, texts)
    uses_zero = bool((matrix.indices == 0).any())
    if like is None:
        first = 0 if uses_zero else 1
        end = matrix.shape[1]
    else:
        first = 1 if like.first_index is None else like.first_index
        end = first + like.width - 1
        if uses_zero and first == 1:
            raise InputError(f"{source} uses index 0, but the training file's indices start at 1")
        if beyond := np.count_nonzero(matrix.data[matrix.indices >= end]):
            log.warning(
                f"{source}: {counted(int(beyond), 'value')} past index {end - 1}, the training "
                "file's last, left out"
            )
    check_data_size(source, len(rows), end - first)
    matrix.resize(len(rows), end)
    columns: list[Values] = [*matrix.toarray(order="F").T[first:], *[labels] * labelled]
    names = positions(end - first, first) + ["label"] * labelled
    return RawTable(
        source, f"LIBSVM text, from index {first}", columns, numbers, names, first_index=first
    )


def _load(source: str, numbers: list[int], rows: list[str]) -> tuple[Any, Any]:
    from sklearn.datasets import load_svmlight_file

    try:
        return load_svmlight_file(io.BytesIO("\n".join(rows).encode()), zero_based=True)
    except (ValueError, OverflowError) as error:
        if len(rows) > 1:  # The loader does not say which line, so halve until one is left.
            half = len(rows) // 2
            _load(source, numbers[:half], rows[:half])
            _load(source, numbers[half:], rows[half:])
        cause = str(error).rstrip(".")
        if isinstance(error, OverflowError):
            cause = f"an index is past the limit of {MAX_FEATURES:,} features"
        raise InputError(
            f"{source}, line {numbers[0]} is not LIBSVM text such as `1 2:0.5 7:1` ({cause})"
        ) from None


def read_arff(source: str, lines: list[str]) -> RawTable:
    import arff

    number = 0

    def counted_lines() -> Iterator[str]:
        nonlocal number
        for line in lines:
            number += 1
            yield _declaration(line) if line.lstrip().startswith("@") else line.strip()

    numbers, rows = list[int](), list[list[str]]()
    try:
        content = arff.load(counted_lines(), return_type=arff.DENSE_GEN)
        attributes = content["attributes"]
        for row in content["data"]:
            check_data_size(source, len(rows), len(row) - 1)
            numbers.append(number)
            rows.append(["" if value is None else str(value) for value in row])
    except InputError:
        raise
    except (arff.ArffException, ValueError, IndexError) as error:
        cause = type(error).__name__
        raise InputError(
            f"{source}, line {number} is not valid ARFF ({cause}): {lines[number - 1].strip():.80}"
        ) from error
    if not rows:
        raise InputError(f"{source} has no rows")
    columns: list[Values] = list(zip(*rows, strict=True))
    nominal = frozenset(k for k, (_, kind) in enumerate(attributes) if isinstance(kind, list))
    return RawTable(
        source, "ARFF", columns, numbers, [name for name, _ in attributes], True, nominal
    )


def _declaration(line: str) -> str:
    """Have every attribute but a nominal one read as text, like a cell of a CSV file.

    liac-arff would cut the fraction from an `integer`, refuse a `date`, and not say in which
    column a number is wrong. A value that a sparse row leaves out still comes as 0.
    """
    line = line.strip().replace("\t", " ")
    kind = r"""(?i)^(@attribute +('.*'|".*"|\S+)) +(numeric|real|integer|date)\b.*"""
    return re.sub(kind, r"\1 string", line)
