"""What the commands that read stored results do."""

import contextlib
import math
import sys
from pathlib import Path

from krkgpu.harness.compare import compare_folders
from krkgpu.harness.results import load_results
from krkgpu.harness.suite import is_suite, load_suite
from krkgpu.report.comparison import compose_changes, compose_suite_changes
from krkgpu.report.publish import REPORT_FORMATS, publish, render
from krkgpu.report.render import Document, as_text
from krkgpu.support.errors import InputError, describe, require, require_choice
from krkgpu.support.text import printable


def print_report(folder: Path, form: str) -> None:
    require_choice("--format", form, REPORT_FORMATS)
    results = load_suite(folder) if is_suite(folder) else load_results(folder)
    print(render(results, form, folder if folder.is_dir() else folder.parent), end="", flush=True)
    if folder.is_dir():
        with contextlib.suppress(OSError):  # The folder may be someone else's.
            publish(folder, results)


def print_changes(
    old_folder: Path, new_folder: Path, max_slowdown: float | None, data: list[Path]
) -> int:
    if max_slowdown is not None:
        require(0 < max_slowdown < math.inf, "--max-slowdown", "a positive ratio", max_slowdown)
    folders = old_folder, new_folder
    if all(map(is_suite, folders)):
        document, problems = _compare_suites(folders, max_slowdown, data)
    elif any(map(is_suite, folders)):
        raise InputError("one of OLD and NEW is a suite; name the folder of a workload within it")
    else:
        comparing = compare_folders(folders, max_slowdown, data)
        document, problems = compose_changes(comparing), comparing.problems
    print(as_text(document), end="", flush=True)
    return exit_status(problems)


def _compare_suites(
    folders: tuple[Path, Path], max_slowdown: float | None, data: list[Path]
) -> tuple[Document, list[str]]:
    old, new = map(load_suite, folders)
    broken = {each.name: each.problem for each in new.record.workloads if each.problem}
    problems = [
        f"{name} no longer runs: {why}" for name, why in broken.items() if name in old.results
    ]
    shared, left_out = {}, {}
    for name in old.results | new.results:
        try:
            if name not in old.results or name not in new.results:
                raise InputError(f"only {'OLD' if name in old.results else 'NEW'} has it")
            shared[name] = compare_folders(
                (folders[0] / name, folders[1] / name), max_slowdown, data
            )
        except InputError as error:
            left_out[name] = describe(error)
    problems += [f"{name}: {line}" for name, each in shared.items() for line in each.problems]
    if not (shared or problems):
        why = "".join(f" ({name}: {why})" for name, why in list(left_out.items())[:1])
        raise InputError(f"the two suites share no workload{why}")
    return compose_suite_changes(old, new, shared, left_out, problems), problems


def exit_status(problems: list[str]) -> int:
    for line in problems:
        print(printable(f"error: {line}"), file=sys.stderr)
    return 1 if problems else 0
