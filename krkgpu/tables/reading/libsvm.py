"""LIBSVM text. Indices may come in any order, and go up to MAX_INDEX."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from krkgpu.support.arrays import Floats, Ints
from krkgpu.support.errors import InputError
from krkgpu.support.limits import MAX_FEATURES, MAX_INDEX, check_values_held
from krkgpu.support.sparse import compressed
from krkgpu.tables.columns import Schema
from krkgpu.tables.diagnostics import Diagnostics
from krkgpu.tables.reading.blocks import with_progress
from krkgpu.tables.reading.lines import Lines, TextBlock
from krkgpu.tables.table import SparseColumns, Table, positions

_NUMBER = r"[-+]?+(?:(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?\d++)?+|(?i:nan|inf(?:inity)?+))"
# Its two groups are the label, if there is one, and all the pairs of index and value.
_ROW = re.compile(
    rf"\s*+(?:({_NUMBER})(?!\S))?+(?:\s*+qid:\d++)?+((?:\s*+\d++:{_NUMBER}(?!\S))*+)\s*", re.ASCII
)


class _Block(NamedTuple):
    lines: Ints
    labels: Floats
    lengths: Ints  # How many values each row has.
    indices: Ints  # Those of all the rows, one row after another.
    values: Floats


def read_libsvm(
    lines: Lines, sample: TextBlock, like: Schema | None, diagnostics: Diagnostics
) -> Iterator[Table]:
    """Yield tables of the features and then the label. Indices start as the training file's do."""
    source = lines.source
    if like is None:  # The first index and the last are known only at the end.
        whole = _joined(source, _blocks(lines, sample, labelled=True))
        first = int(whole.indices.min(initial=1))
        end = int(whole.indices.max(initial=0)) + 1
        yield _table(source, whole, first, end, labelled=True)
        return
    labelled = _has_labels(sample.text)
    first = 1 if like.first_index is None else like.first_index
    end = first + like.width - 1
    for block in _blocks(lines, sample, labelled):
        if first == 1 and (block.indices == 0).any():
            raise InputError(f"{source} uses index 0, but the training file's indices start at 1")
        diagnostics.count(
            int(np.count_nonzero(block.values[block.indices >= end])),
            "value",
            f"{source}: {{}} past index {end - 1}, the training file's last, left out",
        )
        is_whole = lines.ended and block.lines[0] <= sample.text.count("\n")
        yield replace(_table(source, block, first, end, labelled), is_whole=is_whole)


def _has_labels(text: str) -> bool:
    starts = (line.partition("#")[0].split(maxsplit=1) for line in text.split("\n"))
    return not any(":" in words[0] for words in starts if words)


def _blocks(lines: Lines, sample: TextBlock, labelled: bool) -> Iterator[_Block]:
    has_rows = False
    for text in lines.blocks(sample):
        block = _parse(lines.source, text, labelled)
        if len(block.lines):
            has_rows = True
            yield block
    if not has_rows:
        raise InputError(f"{lines.source} has no rows")


def _parse(source: str, block: TextBlock, labelled: bool) -> _Block:
    numbers, labels, pairs = [], [], []
    for number, line in enumerate(block.text.split("\n"), block.first_line):
        row = line.partition("#")[0]
        if not row.strip():
            continue
        found = _ROW.fullmatch(row)
        if not found or (found[1] is not None) != labelled:
            raise InputError(
                f"{source}, line {number} is not LIBSVM text such as `1 2:0.5 7:1`: {row:.80}"
            )
        numbers.append(number)
        labels.append(found[1] or "0")
        pairs.append(found[2])
    line_numbers = np.array(numbers, np.int64)
    lengths = np.array([row.count(":") for row in pairs], np.int64)
    indices, values = np.array(" ".join(pairs).replace(":", " ").split(), float).reshape(-1, 2).T
    indices = _checked_indices(source, indices, np.repeat(line_numbers, lengths), block.first_line)
    return _Block(line_numbers, np.array(labels, float), lengths, indices, values.copy())


def _checked_indices(source: str, indices: Floats, lines: Ints, first_line: int) -> Ints:
    """Return the indices as integers. `lines` has the line of each."""
    if len(far := np.flatnonzero(indices > MAX_INDEX)):
        raise InputError(
            f"{source}, line {lines[far[0]]} has an index past the limit of {MAX_INDEX:,}"
        )
    integers = indices.astype(np.int64)
    keys = np.sort((lines - first_line) * (MAX_INDEX + 1) + integers)
    if len(twice := keys[1:][keys[1:] == keys[:-1]]):
        offset, index = divmod(int(twice[0]), MAX_INDEX + 1)
        raise InputError(f"{source}, line {first_line + offset} has index {index} twice")
    return integers


def _joined(source: str, blocks: Iterator[_Block]) -> _Block:
    parts = []
    rows = values = 0
    for block in with_progress(source, blocks):
        parts.append(block)
        rows += len(block.lines)
        values += len(block.values)
        check_values_held(source, rows, values)
    return _Block(
        lines=np.concatenate([part.lines for part in parts]),
        labels=np.concatenate([part.labels for part in parts]),
        lengths=np.concatenate([part.lengths for part in parts]),
        indices=np.concatenate([part.indices for part in parts]),
        values=np.concatenate([part.values for part in parts]),
    )


def _table(source: str, block: _Block, first: int, end: int, labelled: bool) -> Table:
    """Return the features with indices from `first` up to `end`, which is not included."""
    features = end - first
    is_listed = features <= MAX_FEATURES
    width = features + 1 if labelled and is_listed else features
    inside = block.indices < end
    values = np.where(inside, block.values, 0.0)
    indices = np.where(inside, block.indices - first, 0)
    starts = np.append(0, np.cumsum(block.lengths))
    matrix = compressed((values, indices, starts), (len(block.lines), max(1, width)))
    table = Table(
        source=source,
        form=f"LIBSVM text, from index {first}",
        columns=[block.labels] if labelled else [],
        lines=block.lines,
        names=["label"] if labelled else [],
        first_index=first,
    )
    if not is_listed:
        return replace(table, unlisted=matrix)
    columns = SparseColumns(matrix, {features: block.labels} if labelled else {})
    return replace(table, columns=columns, names=positions(features, first) + table.names)
