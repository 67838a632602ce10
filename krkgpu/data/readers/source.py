"""Opening a file, and telling its format from its contents."""

import gzip
import io
import re
import zlib
from pathlib import Path

from krkgpu.data.options import ReadOptions
from krkgpu.data.readers.arff_text import read_arff
from krkgpu.data.readers.delimited import read_delimited
from krkgpu.data.readers.libsvm_text import read_libsvm
from krkgpu.data.schema import Schema
from krkgpu.data.table import Table
from krkgpu.errors import InputError, describe
from krkgpu.limits import MAX_FILE_BYTES

_GZIP_MAGIC = b"\x1f\x8b"
_CHUNK = 2**24
_LIBSVM_LINE = re.compile(r"([^\s:,;]+\s+)?(qid:\d+\s+)?\d+:[^\s:,;]+(\s+\d+:\S*|\s*$|\s+#)")


def read_table(path: Path, options: ReadOptions, like: Schema | None = None) -> Table:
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
