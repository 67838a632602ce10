"""What the commands that read stored results do."""

import contextlib
import math
import sys
from pathlib import Path

from krkgpu.errors import require, require_choice
from krkgpu.harness.changes import changes, regressions
from krkgpu.harness.storage import load_results
from krkgpu.report.change_tables import compose_changes
from krkgpu.report.formats import as_text
from krkgpu.report.publish import REPORT_FORMATS, publish, render
from krkgpu.text import printable


def print_report(folder: Path, form: str) -> None:
    require_choice("--format", form, REPORT_FORMATS)
    results = load_results(folder)
    print(render(results, form), end="", flush=True)
    if folder.is_dir():
        with contextlib.suppress(OSError):  # The folder may be someone else's.
            publish(folder, results, only_missing=True)


def print_changes(old_folder: Path, new_folder: Path, max_slowdown: float | None) -> int:
    if max_slowdown is not None:
        require(0 < max_slowdown < math.inf, "--max-slowdown", "a positive ratio", max_slowdown)
    old, new = load_results(old_folder), load_results(new_folder)
    found = changes(old, new)
    problems = regressions(old, new, found, max_slowdown)
    print(as_text(compose_changes(old, new, found, problems)), end="", flush=True)
    return exit_status(problems)


def exit_status(problems: list[str]) -> int:
    for line in problems:
        print(printable(f"error: {line}"), file=sys.stderr)
    return 1 if problems else 0
