"""Opening a file: its format is judged from its start, and then that format's reader takes it."""

import gzip
import io
import itertools
import math
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

from krkgpu.support.errors import InputError
from krkgpu.support.limits import MAX_FILE_BYTES
from krkgpu.tables.columns import Schema
from krkgpu.tables.diagnostics import Diagnostics
from krkgpu.tables.options import DEFAULT_RULES, ReadOptions, Rules
from krkgpu.tables.reading.arff import read_arff
from krkgpu.tables.reading.blocks import OpenTable, joined
from krkgpu.tables.reading.delimited import MisleadingSampleError, read_delimited
from krkgpu.tables.reading.libsvm import read_libsvm
from krkgpu.tables.reading.lines import Lines, damage_to_gzip, lines_of
from krkgpu.tables.reading.parquet import PARQUET_MAGIC, read_parquet
from krkgpu.tables.reading.workbooks import workbook_as_csv
from krkgpu.tables.table import Table

_GZIP_MAGIC = b"\x1f\x8b"
_WORKBOOK_MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # Those of .xlsx and of .xls.
_SAMPLE_BYTES = 2**20
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_LIBSVM_LINE = re.compile(r"([^\s:,;]+\s+)?(qid:\d+\s+)?\d+:[^\s:,;]+(\s+\d+:\S*|\s*$|\s+#)")


def read_table(
    path: Path, options: ReadOptions, rules: Rules, text_columns: Callable[[Table], Collection[int]]
) -> Table:
    """Return a whole training file.

    `text_columns` is shown the first block, and says which columns must keep their spelling.
    """

    def read(sample_all: bool) -> Table:
        with open_table(path, options, rules=rules, sample_all=sample_all) as file:
            decimal = options.decimal or file.head.decimal or "."
            return joined(file.blocks(text_columns(file.head)), decimal)

    try:
        return read(sample_all=False)
    except MisleadingSampleError:
        if not path.is_file():  # A pipe cannot be read again.
            raise
        return read(sample_all=True)


@contextmanager
def open_table(
    path: Path,
    options: ReadOptions,
    like: Schema | None = None,
    diagnostics: Diagnostics | None = None,
    rules: Rules = DEFAULT_RULES,
    sample_all: bool = False,
) -> Iterator[OpenTable]:
    """Open a file of any format, or a folder of Parquet parts.

    `like` is the training file's schema, for a file that must match it; its rules then hold. With
    `sample_all`, the layout of a text file is judged from all of it, and not from its start.
    """
    diagnostics = diagnostics or Diagnostics()
    if like:
        rules = like.rules
    if path.is_dir():
        yield read_parquet(path, None, diagnostics, rules)
        return
    with io.BufferedReader(io.FileIO(path), _SAMPLE_BYTES) as file:
        magic = file.peek(8)
        if magic.startswith(PARQUET_MAGIC):
            yield read_parquet(path, file, diagnostics, rules)
            return
        form = None
        stream: TextIO
        if magic.startswith(_WORKBOOK_MAGICS):
            form = "Excel"
            sheet = workbook_as_csv(path, file, options, diagnostics, rules)
            stream = io.StringIO(sheet, newline=None)
            options = replace(options, format="csv", delimiter=",")
        else:
            unpacked: Any = gzip.GzipFile(fileobj=file) if magic.startswith(_GZIP_MAGIC) else file
            encoding = options.encoding or _encoding_of(path, unpacked, like)
            stream = io.TextIOWrapper(unpacked, encoding)
        # Only a training file is held whole, so only its size is limited.
        lines = Lines(str(path), stream, limit=math.inf if like else MAX_FILE_BYTES)
        lines.skip(options.skip_rows)
        sample = lines.sample(whole=sample_all)
        if not sample.text.strip():
            raise InputError(f"{path} has no rows")
        file_format = options.format or _format_of(sample.text)
        if file_format == "arff":
            yield _opened(read_arff(lines, sample), diagnostics, rules)
        elif file_format == "libsvm":
            yield _opened(read_libsvm(lines, sample, like, diagnostics), diagnostics, rules)
        else:
            yield read_delimited(lines, sample, options, like, diagnostics, rules, form)


def _encoding_of(path: Path, file: Any, like: Schema | None) -> str:
    """Have chardet judge this file, by its first part that is not plain ASCII.

    Of the code pages, which little text can tell apart, it may choose only Windows' western one,
    or the one that was named for the training file.
    """
    with damage_to_gzip(str(path)):
        if path.is_file():
            parts = iter(lambda: file.read(_SAMPLE_BYTES) + file.readline(_SAMPLE_BYTES), b"")
            sample = next((part for part in parts if not part.isascii() or b"\0" in part), b"")
            file.seek(0)
        else:  # A pipe cannot be read twice.
            sample = file.peek(_SAMPLE_BYTES)
    if sample.isascii() and b"\0" not in sample:
        return "utf-8"
    import chardet

    named = like.encoding if like and not like.encoding.lower().startswith("utf") else "cp1252"
    found = chardet.detect(
        sample, max_bytes=len(sample), include_encodings=[*_UNICODE, named], no_match_encoding=named
    )
    return found["encoding"] or "utf-8"


def _format_of(text: str) -> str:
    """Tell ARFF, LIBSVM text and delimited text apart by their first lines that are no comments."""
    stripped = (line.strip() for line in lines_of(text)[:10_000])
    sample = [line for line in stripped if line and line[0] not in "%#"][:20]
    if sample and sample[0].lower().startswith("@relation"):
        return "arff"
    # A LIBSVM row that is all zeros is a bare label.
    with_values = [line for line in sample if re.search(r"[\s,;:]", line)]
    matches = sum(bool(_LIBSVM_LINE.match(line)) for line in with_values)
    return "libsvm" if matches and 2 * matches >= len(with_values) else "csv"


def _opened(blocks: Iterator[Table], diagnostics: Diagnostics, rules: Rules) -> OpenTable:
    """Wrap the blocks of a format that itself decides which columns are text."""
    tables = (replace(block, diagnostics=diagnostics, rules=rules) for block in blocks)
    head = next(tables)
    return OpenTable(head, lambda as_text: itertools.chain([head], tables))
