"""What the commands that read stored results do."""

import contextlib
import math
import sys
from pathlib import Path

from krkgpu.harness.compare import changes, find_inputs, regressions
from krkgpu.harness.results import load_results
from krkgpu.report.comparison import compose_changes
from krkgpu.report.publish import REPORT_FORMATS, publish, render
from krkgpu.report.render import as_text
from krkgpu.support.errors import require, require_choice
from krkgpu.support.text import printable


def print_report(folder: Path, form: str) -> None:
    require_choice("--format", form, REPORT_FORMATS)
    results = load_results(folder)
    print(render(results, form), end="", flush=True)
    if folder.is_dir():
        with contextlib.suppress(OSError):  # The folder may be someone else's.
            publish(folder, results)


def print_changes(
    old_folder: Path, new_folder: Path, max_slowdown: float | None, data: list[Path]
) -> int:
    if max_slowdown is not None:
        require(0 < max_slowdown < math.inf, "--max-slowdown", "a positive ratio", max_slowdown)
    old, new = load_results(old_folder), load_results(new_folder)
    found, inputs = changes(old, new, None), None
    if new.settings.coef0 >= 0 and any(change.failed_checks for change in found):
        folders = (Path(), new_folder, old_folder, new_folder.parent, old_folder.parent)
        inputs = find_inputs(new, folders, data)
        found = changes(old, new, inputs)
    problems = regressions(old, new, found, max_slowdown)
    print(
        as_text(compose_changes(old, new, found, problems, inputs is not None)), end="", flush=True
    )
    return exit_status(problems)


def exit_status(problems: list[str]) -> int:
    for line in problems:
        print(printable(f"error: {line}"), file=sys.stderr)
    return 1 if problems else 0
