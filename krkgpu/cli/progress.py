"""Progress on standard error, each answer as soon as there is one, and then the plots."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from krkgpu.harness.results import OK, Results, Run
from krkgpu.harness.runner import Observer
from krkgpu.harness.worker import PLOTTER, Worker
from krkgpu.report.figures import digits
from krkgpu.report.publish import Plotter, publish
from krkgpu.report.render import as_text, wrapped
from krkgpu.report.summary import answer_line, compose
from krkgpu.support.text import printable

_SECONDS_BETWEEN_LOG_LINES = 15.0


class Terminal(Observer):
    def __init__(self, early_answers: bool) -> None:
        self._early_answers, self.plotter = early_answers, Worker[Plotter](PLOTTER)
        self.folder: Path | None = None

    def understood(self, lines: list[str]) -> None:
        print("\n".join(map(wrapped, lines)), flush=True)

    def began(self, folder: Path) -> None:
        self.folder = folder
        self.plotter.call(Plotter.wait)  # Nothing may run beside a timed search.

    def finished(self, folder: Path, results: Results) -> None:
        try:
            print("\n" + as_text(replace(compose(results), appendix=[])), flush=True)
        finally:  # Even if the reader of the output has gone.
            publish(folder, results, self.plotter)

    @contextmanager
    def progress(self, label: str, total: int) -> Iterator[Callable[[int], None]]:
        if not sys.stderr.isatty():
            yield _log_lines(label, total)
            return
        from rich.console import Console
        from rich.progress import (
            BarColumn,
            MofNCompleteColumn,
            Progress,
            TextColumn,
            TimeElapsedColumn,
        )

        columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
        with Progress(
            *columns,
            "cells",
            TimeElapsedColumn(),
            console=Console(stderr=True),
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
