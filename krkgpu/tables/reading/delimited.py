"""CSV and its kin. pandas turns the text into values, and `layout.py` says where the rows are.

The first block is read as text, and shows which columns hold numbers. Each later block goes
straight to pandas, which reads those columns as numbers. If the result is not plainly one row for
each line, `layout.py` locates that block's rows, or its faulty line, and pandas reads those rows.
"""

import io
import re
from collections import deque
from collections.abc import Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from krkgpu.support.arrays import Mask
from krkgpu.support.errors import InputError
from krkgpu.tables.columns import Schema
from krkgpu.tables.diagnostics import Diagnostics
from krkgpu.tables.options import ReadOptions, Rules
from krkgpu.tables.reading.blocks import OpenTable
from krkgpu.tables.reading.header import with_names
from krkgpu.tables.reading.layout import (
    Layout,
    Row,
    are_full_rows,
    checked_text,
    find_delimiter,
    judge_layout,
    locate_rows,
    title_rows,
    usual_tabs,
    with_plain_quotes,
    without_totals,
)
from krkgpu.tables.reading.lines import Lines, TextBlock, lines_of
from krkgpu.tables.table import Table, positions
from krkgpu.tables.texts import Texts, Values, decimal_mark_of, numbers_if_clean
from krkgpu.tables.values import MISSING

# The spellings of a gap that pandas is told of. With any other, a column comes back as text.
_GAPS = [*MISSING, *(word.upper() for word in MISSING), "NaN"]
_PARSERS = 2
_QUOTE_AFTER_A_SPACE = re.compile('"(?<= ")')
_STAND_IN = "\x1f"  # Takes the place of a delimiter such as §, for pandas needs one of one byte.


class MisleadingSampleError(InputError):
    """A column that is empty in the first block turns out to have values."""


def read_delimited(
    lines: Lines,
    sample: TextBlock,
    options: ReadOptions,
    like: Schema | None,
    diagnostics: Diagnostics,
    rules: Rules,
    form: str | None,
) -> OpenTable:
    """Read the first block. `form` names the format, if the text was made from another."""
    if options.delimiter:
        delimiter = options.delimiter
    elif options.format == "tsv":
        delimiter = "\t"
    else:
        delimiter = find_delimiter(sample.text)
    training_width = like.width if like else 0
    tabs = usual_tabs(sample.text) if delimiter == "\t" else 0
    if tabs:
        sample = with_plain_quotes(lines, sample, tabs)
    if rules.prepares_columns:
        sample = without_totals(lines, sample, diagnostics)

    rows, blank_lines = locate_rows(lines, sample, delimiter)
    title = 0 if options.skip_rows else title_rows(rows, delimiter)
    rows = rows[title:]
    layout = judge_layout(lines.source, rows, delimiter, training_width)
    columns = _parse_rows(lines.source, rows, layout, ".", numeric=set())
    shown_decimal = options.decimal or decimal_mark_of(columns)
    decimal = shown_decimal or (like.decimal if like else ".")
    # An empty column is passed over. Within the training file's width, it is a column of gaps.
    kept = [
        k
        for k, column in enumerate(columns)
        if layout.width <= training_width or _has_values(column)
    ]
    table = Table(
        source=lines.source,
        form=form or f"text with {layout.delimiter_name}",
        columns=[columns[k] for k in kept],
        lines=[row.line for row in rows],
        names=positions(len(kept)),
        blank_lines=[line for line in blank_lines if line > rows[0].line],
        is_whole=lines.ended,
        decimal=shown_decimal,
        title_lines=rows[0].line - 1 if title else 0,
        ends_in_a_line=lines.ends_in_a_line,
        diagnostics=diagnostics,
        rules=rules,
    )
    head = with_names(table, options.header, like)
    if title and like:
        diagnostics.warn(
            f"{lines.source} is read from line {rows[0].line}, as a title stands above"
        )
    return OpenTable(head, _BlockReader(lines, head, layout, kept, decimal, tabs).blocks)


@dataclass(frozen=True)
class _BlockReader:
    """Reads the blocks after the first. A set called `numeric` holds positions of fields."""

    lines: Lines
    head: Table
    layout: Layout
    kept: list[int]  # The field from which each column of the table comes.
    decimal: str
    tabs: int  # Those of a line, if they are the delimiter.

    def blocks(self, as_text: Collection[int]) -> Iterator[Table]:
        if self.head.is_whole:
            yield self.head
            return
        by_field = dict(zip(self.kept, self.head.columns, strict=True))
        candidates = {k for column, k in enumerate(self.kept) if column not in as_text}
        columns = [self._typed(by_field[k], k in candidates) for k in self.kept]
        yield replace(self.head, columns=columns)
        numeric = {k for k, c in zip(self.kept, columns, strict=True) if not isinstance(c, Texts)}
        coming: deque[tuple[TextBlock, Future[Table | None]]] = deque()
        with ThreadPoolExecutor(_PARSERS) as parsers:  # They parse ahead while a block is used.
            while coming or not self.lines.ended:
                while len(coming) <= _PARSERS and not self.lines.ended:
                    block = self.lines.block()
                    if self.tabs:
                        block = with_plain_quotes(self.lines, block, self.tabs)
                    if self.head.rules.prepares_columns:
                        block = without_totals(self.lines, block, self.head.diagnostics)
                    parsed = parsers.submit(
                        self._regular_block, block, self.lines.next_line, numeric
                    )
                    coming.append((block, parsed))
                block, parsed = coming.popleft()
                if table := parsed.result():
                    yield replace(table, ends_in_a_line=self.lines.ends_in_a_line)
                    continue
                while coming:  # A quoted field may run on into the next block.
                    self.lines.put_back(coming.pop()[0])
                yield self._irregular_block(block, numeric)

    def _regular_block(self, block: TextBlock, end: int, numeric: set[int]) -> Table | None:
        """Return None unless every row is on one line, with the first block's fields and types.

        `end` is the number of the line after the block.
        """
        columns = _parse(
            block.text, self.layout.delimiter, self.decimal, numeric, self.layout.fields
        )
        if columns is None or any(map(_has_values, self._unused(columns))):
            return None
        line_numbers = np.arange(block.first_line, end)
        if len(line_numbers) != len(columns[0]):  # pandas passes over empty lines.
            line_numbers = line_numbers[[bool(line.strip()) for line in lines_of(block.text)]]
        if len(line_numbers) != len(columns[0]):
            return None
        # pandas fills a short row up with gaps, so a row that ends in a gap may be short.
        suspects = line_numbers[_gaps_in(columns[self.layout.width - 1])] - block.first_line
        if len(suspects):
            own_lines = lines_of(block.text)
            if not are_full_rows([own_lines[k] for k in suspects.tolist()], self.layout):
                return None
        kept = [columns[k] for k in self.kept]
        return replace(self.head, columns=kept, lines=line_numbers, blank_lines=())

    def _irregular_block(self, block: TextBlock, numeric: set[int]) -> Table:
        rows, blank_lines = locate_rows(self.lines, block, self.layout.delimiter)
        for row in rows:
            if row.fields == self.layout.fields and row.width > self.layout.width:
                raise self._late_value(row)
        columns = _parse_rows(self.lines.source, rows, self.layout, self.decimal, numeric)
        for column in self._unused(columns):
            if _has_values(column):
                raise self._late_value(rows[_gaps_in(column).argmin()])
        kept = [self._typed(columns[k], k in numeric) for k in self.kept]
        line_numbers = [row.line for row in rows]
        return replace(self.head, columns=kept, lines=line_numbers, blank_lines=blank_lines)

    def _typed(self, column: Values, may_be_numeric: bool) -> Values:
        numbers = numbers_if_clean(column, self.decimal) if may_be_numeric else None
        return column if numbers is None else numbers

    def _unused(self, columns: list[Values]) -> list[Values]:
        kept = set(self.kept)
        return [column for k, column in enumerate(columns) if k not in kept]

    def _late_value(self, row: Row) -> MisleadingSampleError:
        return MisleadingSampleError(
            f"{self.lines.source}, line {row.line} has a value in a column that is empty at the "
            "start of the file; give the file a header"
        )


def _parse_rows(
    source: str, rows: list[Row], layout: Layout, decimal: str, numeric: set[int]
) -> list[Values]:
    """Return the columns of located rows. If a numeric one has a word in it, all are text."""
    if not rows:
        return [Texts.of([]) for _ in range(layout.width)]
    text = checked_text(source, rows, layout)
    columns = _parse(text, layout.delimiter, decimal, numeric, layout.width, ignore_more=True)
    if columns is None and numeric:
        columns = _parse(text, layout.delimiter, decimal, set(), layout.width, ignore_more=True)
    if columns is None or len(columns[0]) != len(rows):
        raise InputError(
            f"{source}, lines {rows[0].line} to {rows[-1].line} cannot be read as text with "
            f"{layout.delimiter_name}; check their quotes, and --delimiter"
        )
    return columns


def _parse(
    text: str,
    delimiter: str,
    decimal: str,
    numeric: set[int],
    fields: int,
    ignore_more: bool = False,
) -> list[Values] | None:
    """Return the columns, or None if there are not so many or a numeric one has a word in it."""
    import pandas as pd

    if delimiter == " ":
        text = re.sub(r"(?m)^ +| +$", "", text)
    separator = delimiter if delimiter.isascii() else _STAND_IN
    precision = {}
    # Before 3.1 the default can be off in the last bit, which would change the data's hash.
    if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1):
        precision["float_precision"] = "round_trip"
    try:
        frame = pd.read_csv(
            io.BytesIO(text.replace(delimiter, separator).encode()),
            sep=separator,
            decimal=decimal,
            header=None,
            usecols=range(fields) if ignore_more else None,
            skipinitialspace=_is_padded(text, delimiter),
            dtype={k: object for k in range(fields) if k not in numeric},
            na_values=dict.fromkeys(numeric, _GAPS),
            keep_default_na=False,
            low_memory=False,
            **precision,
        )
    except ValueError:
        return None
    if frame.shape[1] != fields:
        return None
    columns: list[Values] = []
    for k, column in frame.items():
        if k not in numeric:
            codes, distinct = pd.factorize(column.to_numpy())
            texts = Texts(distinct.tolist(), codes)
            if separator != delimiter:  # A quoted field may have held the delimiter.
                texts = texts.respelt(lambda field: field.replace(separator, delimiter))
            columns.append(texts)
        elif column.dtype.kind in "iuf":
            columns.append(column.to_numpy(np.float64))
        else:
            return None
    return columns


def _is_padded(text: str, delimiter: str) -> bool:
    """Return whether spaces after a delimiter are layout, and not the start of a value."""
    first_line = text[: text.find("\n")]
    if delimiter == " " or first_line.count(delimiter) == first_line.count(f"{delimiter} "):
        return True
    if '"' not in text or not _QUOTE_AFTER_A_SPACE.search(text):  # These two searches are quick.
        return False
    return bool(re.search(rf'(^|{re.escape(delimiter)}) +"', text, re.MULTILINE))


def _gaps_in(column: Values) -> Mask:
    if isinstance(column, Texts):
        return column.per_row(lambda text: not text.strip(), bool)
    return np.isnan(column)


def _has_values(column: Values) -> bool:
    return not isinstance(column, Texts) or any(map(str.strip, column.distinct))
