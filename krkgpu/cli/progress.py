"""Progress on standard error, each answer as soon as there is one, and then the plots."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from krkgpu.benchmarking.harness.runner import Observer
from krkgpu.benchmarking.report.documents.benchmark import compose, compose_short
from krkgpu.benchmarking.report.documents.suite import compose_suite, verdict_on
from krkgpu.benchmarking.report.formats.render import Document, Picture, as_text
from krkgpu.benchmarking.report.publish import draw_pictures, publish
from krkgpu.benchmarking.report.sections.next_step import Paths
from krkgpu.benchmarking.report.sections.quality import quality_of
from krkgpu.benchmarking.report.sections.speed import marked_time
from krkgpu.benchmarking.report.sections.summary import winner_of
from krkgpu.benchmarking.report.sections.tables import columns_table
from krkgpu.benchmarking.results import OK, SKIPPED, Results, Run
from krkgpu.benchmarking.settings import Settings
from krkgpu.benchmarking.suites.suite import Suite, SuiteObserver
from krkgpu.benchmarking.suites.workloads import Workload
from krkgpu.support.text import printable, wrapped
from krkgpu.tables.encoding.decisions import Decision

_FIRST_LOG_LINE_SECONDS = 20.0
_MOST_SECONDS_BETWEEN = 600.0


class Terminal(Observer):
    """Prints a benchmark as it goes. `data` is the file that the user named."""

    def __init__(
        self,
        details: bool,
        early_answers: bool = False,
        several_splits: bool = False,
        data: Path | None = None,
        kernel: str = Settings.kernel,
    ) -> None:
        self._kernel = kernel
        self._details = details
        self._several_splits = several_splits
        self._early_answers = early_answers or several_splits
        self._data = data
        self._pictures: list[Picture] | None = None  # If they could be drawn ahead.
        self.folder: Path | None = None  # It is set once it holds something to resume.
        self.interim_rows: int | None = None

    def understood(self, lines: list[str], columns: Sequence[Decision]) -> None:
        print("\n".join(map(wrapped, lines)), flush=True)
        if columns:
            print(
                "\n" + as_text(Document("", [], [columns_table(columns)])).rstrip() + "\n",
                flush=True,
            )

    def began(self, folder: Path) -> None:
        self.folder = folder

    def kept_interim_model(self, rows: int) -> None:
        self.interim_rows = rows

    def will_finish(self, results: Results) -> None:
        self._pictures = draw_pictures(results)

    def finished(self, folder: Path, results: Results) -> None:
        self.interim_rows = None
        try:
            layout = compose if self._details else compose_short
            shown = replace(results, warnings=[]) if _share_a_screen() else results
            document = layout(shown, Paths(folder, self._data))
            print("\n" + as_text(document), flush=True)
        finally:  # Even if the reader of the output has gone.
            publish(folder, results, self._pictures)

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

        with Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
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
        if not self._early_answers or run.status == SKIPPED:
            return
        if run.status == OK:
            took = marked_time(run)
            if run.resumed:
                took += ", resumed"
            where = f" (seed {run.seed}, {run.train_size:,} rows)" if self._several_splits else ""
            quality = f"; {quality_of(run.test).brief()}" if run.test else ""
            line = f"{run.backend}{where} took {took}: {winner_of(run, self._kernel)}{quality}."
            print(wrapped(line), flush=True)
        else:
            print(printable(f"{run.backend} dropped out: {run.reason}"), file=sys.stderr)


class SuiteTerminal(Terminal, SuiteObserver):
    """Prints a line as each workload begins, and one as it ends."""

    def suite_began(self, folder: Path) -> None:
        self.folder = folder

    def workload_began(self, workload: Workload, place: int, count: int) -> None:
        print(wrapped(f"[{place + 1}/{count}] {workload.name}: {workload.about}"), flush=True)

    def understood(self, lines: list[str], columns: Sequence[Decision]) -> None:
        if self._details:
            super().understood(lines, columns)

    def began(self, folder: Path) -> None:
        """The folder to resume is the suite's, so that of a workload is not kept."""

    def finished(self, folder: Path, results: Results) -> None:
        self.interim_rows = None
        runs = results.finished(results.compared_split)
        times = [f"{run.backend} {marked_time(run)}" for run in runs]
        print(wrapped("      " + ", ".join([*times, verdict_on(results)])), flush=True)
        publish(folder, results)

    def workload_failed(self, problem: str) -> None:
        print("      FAIL", flush=True)

    def suite_finished(self, folder: Path, suite: Suite) -> None:
        try:
            document = compose_suite(suite, Paths(folder, self._data), short=not self._details)
            print("\n" + as_text(document), flush=True)
        finally:
            publish(folder, suite)


def _share_a_screen() -> bool:
    """Return whether the reader of the report has already seen the warnings, on standard error."""
    with suppress(OSError, ValueError):
        both_are_terminals = sys.stdout.isatty() and sys.stderr.isatty()
        return both_are_terminals or os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
    return False


def _log_lines(label: str, total: int) -> Callable[[int], None]:
    """Return what replaces the bar in a log file: it prints a line at ever longer intervals."""
    began = time.monotonic()
    done = 0
    due = _FIRST_LOG_LINE_SECONDS

    def advance(cells: int) -> None:
        nonlocal done, due
        done += cells
        if (spent := time.monotonic() - began) >= due:
            due = spent + min(2 * spent, _MOST_SECONDS_BETWEEN)
            print(f"{label}: {done}/{total} cells", file=sys.stderr, flush=True)

    return advance
