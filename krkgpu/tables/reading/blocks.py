"""A file's rows in blocks, and joining those into one table."""

import itertools
import time
from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from krkgpu.support.arrays import Floats
from krkgpu.support.errors import log
from krkgpu.support.limits import check_values_held
from krkgpu.support.sparse import Rows, stacked
from krkgpu.support.text import counted
from krkgpu.tables.table import SparseColumns, Table
from krkgpu.tables.texts import Texts, Values

FIRST_REPORT_SECONDS = 1.0
_REPORT_SECONDS = 3.0
Block = TypeVar("Block", bound=Any)


@dataclass(frozen=True)
class OpenTable:
    """A file that is being read. Its columns are chosen by `head`, which is its first block."""

    head: Table
    read: Callable[[Collection[int]], Iterator[Table]]

    def blocks(self, as_text: Collection[int]) -> Iterator[Table]:
        """Yield every block, the first included. The columns `as_text` keep their spelling."""
        return with_progress(self.head.source, self.read(as_text))


def with_progress(source: str, blocks: Iterable[Block]) -> Iterator[Block]:
    """Say now and then how many rows have been read, if that takes long."""
    due = time.monotonic() + FIRST_REPORT_SECONDS
    rows = 0
    for block in blocks:
        if rows and time.monotonic() >= due:
            log.info("Reading %s: %s so far.", source, counted(rows, "row"))
            due = time.monotonic() + _REPORT_SECONDS
        rows += len(block.lines)
        yield block


def joined(blocks: Iterator[Table], decimal: str) -> Table:
    """Return the blocks of a file as one table. The limits are checked as they come."""
    first = next(blocks)
    if first.is_whole:
        return first
    lines = array("q")
    columns: dict[int, _GrowingColumn] = defaultdict(lambda: _GrowingColumn(decimal))
    matrices: list[Rows] = []
    weights: dict[int, Floats] = {}  # Of the blocks that have any, by their first rows.
    for block in itertools.chain([first], blocks):
        if isinstance(block.columns, SparseColumns):
            dense_columns = block.columns.others
            matrices.append(block.columns.matrix)
        else:
            dense_columns = dict(enumerate(block.columns))
        if block.weights is not None:
            weights[len(lines)] = block.weights
        lines.frombytes(np.asarray(block.lines, np.int64).tobytes())
        held = len(lines) * (len(dense_columns) - 1) + sum(matrix.nnz for matrix in matrices)
        check_values_held(first.source, len(lines), held)
        for k, values in dense_columns.items():
            columns[k].extend(values)
    whole = {k: column.finished() for k, column in columns.items()}
    return replace(
        first,
        columns=SparseColumns(stacked(matrices), whole) if matrices else list(whole.values()),
        lines=np.frombuffer(lines, np.int64),
        weights=_all_weights(weights, len(lines)),
        is_whole=True,
        ends_in_a_line=block.ends_in_a_line,
        stored=(),
    )


def _all_weights(parts: dict[int, Floats], rows: int) -> Floats | None:
    if not parts:
        return None
    weights = np.ones(rows)
    for start, part in parts.items():
        weights[start : start + len(part)] = part
    return weights


class _GrowingColumn:
    """A column that holds numbers for as long as all its blocks do, and text from then on.

    An `array` grows in place. Joining a list of pieces would need twice the memory.
    """

    def __init__(self, decimal: str) -> None:
        self._decimal = decimal
        self._is_text = False
        self._numbers = array("d")
        self._codes = array("i")
        self._code_of: dict[str, int] = {}

    def extend(self, values: Values) -> None:
        if isinstance(values, Texts):
            if not self._is_text:
                self._is_text = True
                self._add_texts(self._written(np.array(self._numbers)))
                self._numbers = array("d")
            self._add_texts(values)
        elif self._is_text:
            self._add_texts(self._written(values))
        else:
            self._numbers.frombytes(np.ascontiguousarray(values).data.cast("B"))

    def finished(self) -> Values:
        if self._is_text:
            return Texts(list(self._code_of), np.frombuffer(self._codes, np.intc))
        return np.frombuffer(self._numbers)

    def _add_texts(self, texts: Texts) -> None:
        code_of = self._code_of
        codes = texts.per_row(lambda text: code_of.setdefault(text, len(code_of)), np.intc)
        self._codes.frombytes(codes.tobytes())

    def _written(self, numbers: Floats) -> Texts:
        def spell(number: float) -> str:
            return repr(number).removesuffix(".0").replace(".", self._decimal)

        return Texts.of_numbers(numbers, spell)
