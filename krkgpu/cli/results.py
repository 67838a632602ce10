"""What the commands that read stored results do."""

import contextlib
import math
import sys
from pathlib import Path
from typing import NamedTuple

from krkgpu.benchmarking.compare import Comparing, compare_folders
from krkgpu.benchmarking.report.documents.comparison import compose_changes, compose_suite_changes
from krkgpu.benchmarking.report.documents.sheet import changes_csv, suite_changes_csv
from krkgpu.benchmarking.report.formats.render import Document
from krkgpu.benchmarking.report.publish import REPORT_FORMATS, publish, render, render_document
from krkgpu.benchmarking.report.survey import render_survey
from krkgpu.benchmarking.results import load_results
from krkgpu.benchmarking.suites.suite import is_suite, load_suite
from krkgpu.benchmarking.suites.survey import load_survey
from krkgpu.support.errors import InputError, describe, require, require_choice
from krkgpu.support.text import printable


def print_report(folder: Path, form: str) -> None:
    require_choice("--format", form, REPORT_FORMATS)
    if surveyed := load_survey(folder):
        print(render_survey(surveyed.survey, surveyed.results, form), end="", flush=True)
        return
    results = load_suite(folder) if is_suite(folder) else load_results(folder)
    home = folder if folder.is_dir() else folder.parent  # The user may name results.json itself.
    print(render(results, form, home), end="", flush=True)
    if folder.is_dir():
        with contextlib.suppress(OSError):  # The folder may be someone else's.
            publish(folder, results)


class _Findings(NamedTuple):
    """What `compare` found."""

    document: Document
    csv: str
    problems: list[str]  # The reasons to exit with 1.


def print_changes(
    old_folder: Path, new_folder: Path, max_slowdown: float | None, data: list[Path], form: str
) -> int:
    """Print the comparison alone on standard output, and return the exit status."""
    require_choice("--format", form, REPORT_FORMATS)
    if max_slowdown is not None:
        require(0 < max_slowdown < math.inf, "--max-slowdown", "a positive ratio", max_slowdown)
    for path in (old_folder, new_folder):
        if (surveyed := load_survey(path)) and not surveyed.results:
            raise InputError(f"the survey in {path} has no results; `krkgpu report` shows why")
    if is_suite(old_folder) and is_suite(new_folder):
        found = _compare_suites(old_folder, new_folder, max_slowdown, data)
    elif is_suite(old_folder) or is_suite(new_folder):
        raise InputError("one of OLD and NEW is a suite; name the folder of a workload within it")
    else:
        comparing = compare_folders((old_folder, new_folder), max_slowdown, data)
        found = _Findings(compose_changes(comparing), changes_csv(comparing), comparing.problems)
    text = found.csv if form == "csv" else render_document(found.document, form)
    print(text, end="", flush=True)
    return exit_status(found.problems)


def _compare_suites(
    old_folder: Path, new_folder: Path, max_slowdown: float | None, data: list[Path]
) -> _Findings:
    old, new = load_suite(old_folder), load_suite(new_folder)
    shared: dict[str, Comparing] = {}
    left_out: dict[str, str] = {}  # The reason for each workload that cannot be compared.
    for name in old.results | new.results:
        if name not in new.results:
            left_out[name] = "only OLD has it"
        elif name not in old.results:
            left_out[name] = "only NEW has it"
        else:
            folders = old_folder / name, new_folder / name
            try:
                shared[name] = compare_folders(folders, max_slowdown, data)
            except InputError as error:
                left_out[name] = describe(error)

    problems = [
        f"{entry.name} no longer runs: {entry.problem}"
        for entry in new.record.workloads
        if entry.problem and entry.name in old.results
    ]
    for name, comparing in shared.items():
        problems += [f"{name}: {problem}" for problem in comparing.problems]
    if not shared and not problems:
        message = "the two suites share no workload"
        if left_out:
            first = next(iter(left_out))
            message += f" ({first}: {left_out[first]})"
        raise InputError(message)
    document = compose_suite_changes(old, new, shared, left_out, problems)
    return _Findings(document, suite_changes_csv(shared, left_out), problems)


def exit_status(problems: list[str]) -> int:
    """Print each problem on standard error, and return 1 if there is any."""
    for problem in problems:
        print(printable(f"error: {problem}"), file=sys.stderr)
    return 1 if problems else 0
