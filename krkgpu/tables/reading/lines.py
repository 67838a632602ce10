"""A text file, a block of lines at a time."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, TextIO

from krkgpu.support.errors import InputError, describe

SAMPLE_SIZE = 2**20  # The characters from which a file's format and layout are judged.
SAMPLE_LINES = 50  # A sample has at least so many lines, however long they are.
BLOCK_SIZE = 2**22  # The characters in each later block.
_LONGEST_LINE = 2**26


class TextBlock(NamedTuple):
    """Whole lines, each of which ends in a line feed."""

    first_line: int  # Counted from 1.
    text: str


class Lines:
    """Reads a stream of up to `limit` characters, and counts its lines."""

    def __init__(self, source: str, stream: TextIO, limit: float) -> None:
        self.source = source
        self.next_line = 1
        self._stream = stream
        self._limit = limit
        self._size = 0
        self.ends_in_a_line = False  # Whether the last line that was read has no end of its own.
        self._put_back: list[str] = []  # Blocks to be read again, the next one last.
        with self._decoding():
            # One character is kept in hand, which tells whether the file has ended.
            self._ahead = stream.read(1).removeprefix("\ufeff") or stream.read(1)

    @property
    def ended(self) -> bool:
        return not (self._ahead or self._put_back)

    def line(self) -> str:
        return self._read(0).text

    def skip(self, count: int) -> None:
        """Pass over the first lines of the file."""
        while self.next_line <= count and not self.ended:
            self.line()

    def sample(self, whole: bool) -> TextBlock:
        """Return a first block, which has text if the file has any."""
        size = -1 if whole else SAMPLE_SIZE
        first_line, text = self._read(size)
        while not text.strip() and not self.ended:
            first_line, text = self._read(size)
        while self.next_line - first_line < SAMPLE_LINES and not self.ended:
            text += self.line()
        return TextBlock(first_line, text)

    def block(self) -> TextBlock:
        return self._read(BLOCK_SIZE)

    def blocks(self, sample: TextBlock) -> Iterator[TextBlock]:
        """Yield the sample, which has been read already, and then the rest of the file."""
        yield sample
        while not self.ended:
            yield self.block()

    def put_back(self, block: TextBlock) -> None:
        """Have the block that was read last be read again."""
        self._put_back.append(block.text)
        self.next_line = block.first_line

    def _read(self, size: int) -> TextBlock:
        """Read so many characters, and then on to the end of the line."""
        text = self._read_again(size) if self._put_back else self._read_stream(size)
        block = TextBlock(self.next_line, text)
        self.next_line += text.count("\n")
        return block

    def _read_again(self, size: int) -> str:
        text = self._put_back.pop()
        end = text.find("\n", size) + 1 or len(text)
        if end < len(text):
            self._put_back.append(text[end:])
        return text[:end]

    def _read_stream(self, size: int) -> str:
        with self._decoding():
            text = self._ahead + self._stream.read(size)
            rest = "" if text.endswith("\n") else self._stream.readline(_LONGEST_LINE)
            text += rest
            self._ahead = self._stream.read(1)
            if "\0" in text:  # So UTF-16 looks when it is decoded as UTF-8.
                raise UnicodeError
        if text and not text.endswith("\n"):
            text += "\n"
            self.ends_in_a_line = True
        self._size += len(text)
        if len(rest) == _LONGEST_LINE:
            raise InputError(f"{self.source} has a line of over {_LONGEST_LINE:,} characters")
        if self._size > self._limit:
            raise InputError(f"{self.source} holds more than the limit of {self._limit:,} bytes")
        return text

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            with damage_to_gzip(self.source):
                yield
        except UnicodeError:
            raise InputError(
                f"{self.source} is not {self._stream.encoding} text; name its --encoding, such as "
                "cp1251 or utf-16, or save it as CSV in UTF-8"
            ) from None


@contextmanager
def damage_to_gzip(source: str) -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{source} is a damaged gzip file ({describe(error)})") from error


def lines_of(text: str) -> list[str]:
    """Cut at line feeds alone. `str.splitlines` would also cut at form feeds and the like."""
    return io.StringIO(text).readlines()
