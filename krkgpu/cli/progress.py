"""Progress on standard error, and each backend's answer as soon as it has one."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from krkgpu.harness.observer import Observer
from krkgpu.harness.results import OK, Run
from krkgpu.report.formats import wrapped
from krkgpu.report.numbers import digits
from krkgpu.report.publish import load_plotting
from krkgpu.report.verdict import answer_line
from krkgpu.text import printable

_SECONDS_BETWEEN_LOG_LINES = 15.0


class Terminal(Observer):
    def __init__(self, early_answers: bool) -> None:
        self._console, self._early_answers = Console(stderr=True), early_answers
        self.folder: Path | None = None
        # Matplotlib loads while this process waits for the backends to start.
        self._loading = threading.Thread(target=load_plotting, daemon=True)

    def understood(self, lines: list[str]) -> None:
        print("\n".join(map(wrapped, lines)), flush=True)
        self._loading.start()

    def began(self, folder: Path) -> None:
        self.folder = folder
        self.finish_loading(None)  # Nothing may run beside a timed search.

    def finish_loading(self, seconds: float | None) -> None:
        if self._loading.is_alive():
            self._loading.join(seconds)

    @contextmanager
    def progress(self, label: str, total: int) -> Iterator[Callable[[int], None]]:
        if not self._console.is_terminal:
            yield _log_lines(label, total)
            return
        columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
        with Progress(
            *columns,
            "cells",
            TimeElapsedColumn(),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
        ) as bar:
            task = bar.add_task(label, total=total)
            yield lambda cells: bar.advance(task, cells)

    def answered(self, run: Run) -> None:
        if not self._early_answers:
            return
        if run.status == OK:
            took = f"{digits(run.seconds['search'][0])} s" + ", resumed" * run.resumed
            line = f"[seed {run.seed}, {run.train_size:,} rows, {took}] {answer_line(run)}"
            print(printable(line), flush=True)
        else:
            print(printable(f"{run.backend} dropped out: {run.reason}"), file=sys.stderr)


def _log_lines(label: str, total: int) -> Callable[[int], None]:
    """For a log file: a line now and then, in place of a bar."""
    done, last = 0, time.monotonic()

    def advance(cells: int) -> None:
        nonlocal done, last
        done += cells
        if time.monotonic() - last >= _SECONDS_BETWEEN_LOG_LINES:
            last = time.monotonic()
            print(f"{label}: {done}/{total} cells", file=sys.stderr, flush=True)

    return advance
