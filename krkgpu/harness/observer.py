"""Following a benchmark as it goes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from krkgpu.harness.results import Run


class Observer:
    """Does nothing. The command line has one that draws progress bars."""

    def understood(self, lines: list[str]) -> None:
        """This is how the data was read and split."""

    def began(self, folder: Path) -> None:
        """From now on, finished work is saved in this folder."""

    @contextmanager
    def progress(self, label: str, total: int) -> Iterator[Callable[[int], None]]:
        """Give a function to call with each number of cells finished."""
        yield lambda cells: None

    def answered(self, run: Run) -> None:
        """A backend has its answer for a split, or has dropped out of it."""
