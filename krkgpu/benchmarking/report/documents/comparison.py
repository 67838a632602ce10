"""Two stored benchmarks, or two suites, side by side."""

import statistics
from collections import defaultdict

from krkgpu.benchmarking.compare import Change, Comparing
from krkgpu.benchmarking.report.documents.benchmark import environment_facts
from krkgpu.benchmarking.report.documents.suite import host_facts
from krkgpu.benchmarking.report.formats.render import FAILURE, Document, Table
from krkgpu.benchmarking.report.sections.evidence import check_values, checks_note
from krkgpu.benchmarking.report.sections.figures import (
    ABSENT,
    digits,
    gamma_values,
    headed_table,
    run_table,
)
from krkgpu.benchmarking.report.sections.quality import quality_of
from krkgpu.benchmarking.report.sections.speed import median_seconds
from krkgpu.benchmarking.results import Results, Run
from krkgpu.benchmarking.suites.suite import Suite
from krkgpu.benchmarking.timing.marks import explain_marks, marked
from krkgpu.support.text import counted


def compose_changes(comparing: Comparing) -> Document:
    """Return the report of `compare` on two benchmarks."""
    old, new = comparing.old, comparing.new
    kernel = new.settings.kernel
    answers = []
    for change in comparing.changes:
        answers.append(
            (change.new, {"Run": _old_run_name(change), **_answer_values(change.old, kernel)})
        )
        answers.append((change.new, {"Run": "new", **_answer_values(change.new, kernel)}))
    tables = [
        _time_table(comparing),
        headed_table(new, "Answers", answers, text_columns=1),
        _parity_table(comparing),
        _differences(environment_facts(old), environment_facts(new)),
    ]
    return Document("krkgpu compare", _summary(comparing), tables)


def _old_run_name(change: Change) -> str:
    if change.old.backend == change.new.backend:
        return "old"
    return f"old ({change.old.backend})"


def _time_table(comparing: Comparing) -> Table:
    """Return the times. The old backend has a column if it is not always the new one."""
    found = comparing.changes
    headers = ["Old (s)", "New (s)", "New / old"]
    if all(change.old.backend == change.new.backend for change in found):
        rows = [(change.new, _time_values(change)) for change in found]
        return run_table(comparing.new, "Search time", headers, rows)
    rows = [(change.new, [change.old.backend, *_time_values(change)]) for change in found]
    return run_table(comparing.new, "Search time", ["Old", *headers], rows, text_columns=1)


def _parity_table(comparing: Comparing) -> Table:
    rows, checks = [], []
    for change in comparing.changes:
        checks += change.checks
        rows += [(change.new, [change.old.backend, *check_values(c)]) for c in change.checks]
    headers = ["Old", "Check", "Figure", "Limit", "Result"]
    notes = [
        checks_note(comparing.new, checks),
        "Test figures are judged only where both chose the same C and gamma.",
    ]
    return run_table(comparing.new, "Parity of new with old", headers, rows, notes, text_columns=2)


def _summary(comparing: Comparing) -> list[str]:
    new = comparing.new
    found = comparing.changes
    verdict = _verdict(comparing.problems) + _stand_in_lines(found) + _mark_lines(found)
    if explained := sum(change.explained for change in found):
        verdict.append(
            f"In {counted(explained, 'cell')} they differ, but the answer is not unique."
        )
    if not comparing.has_data and any(change.failed_checks for change in found):
        judged = "errors" if new.data.is_regression else "counts"
        consequence = f"so {judged} alone were judged, and an answer that is not unique fails too"
        if comparing.searched:
            places = ", ".join(map(str, comparing.searched))
            verdict.append(
                f"{_data_names(new)} was not found, {consequence}; name the file with --data. "
                f"The same rows were looked for in: {places}"
            )
        else:
            verdict.append(f"--coef0 is negative, {consequence}.")
    return verdict


def _data_names(results: Results) -> str:
    if results.test_data:
        return f"{results.data.name} or {results.test_data.name}"
    return results.data.name


def _stand_in_lines(changes: list[Change]) -> list[str]:
    lines = [
        f"{change.new.backend} has no finished run in OLD, so it is set against OLD's "
        f"{change.old.backend}."
        for change in changes
        if change.old.backend != change.new.backend
    ]
    return list(dict.fromkeys(lines))


def compose_suite_changes(
    old: Suite,
    new: Suite,
    shared: dict[str, Comparing],
    left_out: dict[str, str],
    problems: list[str],
) -> Document:
    """Return the report of `compare` on two suites."""
    rows = []
    timed_changes: dict[str, list[Change]] = defaultdict(list)
    for name, comparing in shared.items():
        for change in comparing.changes:
            backend = change.new.backend
            if change.old.backend != backend:
                backend += f" (old: {change.old.backend})"
            agreement = "FAIL" if change.failed_checks else "agree"
            rows.append([name, backend, *_time_values(change), agreement])
            if not change.time_objection:
                timed_changes[change.new.backend].append(change)
    headers = ["Workload", "Backend", "Old (s)", "New (s)", "New / old", "Answers"]
    lines = [_mean_slowdown(backend, changes) for backend, changes in timed_changes.items()]
    lines += _mark_lines([change for each in shared.values() for change in each.changes])
    lines += [f"{name} is left out: {why}." for name, why in left_out.items()]
    tables = [
        _differences(host_facts(old), host_facts(new)),
        Table("Search time", headers, rows, text_columns=2),
    ]
    return Document("krkgpu compare", _verdict(problems) + lines, tables)


def _mean_slowdown(backend: str, changes: list[Change]) -> str:
    ratios = [change.slowdown for change in changes]
    sentence = (
        f"{backend} takes {digits(statistics.geometric_mean(ratios))} times as long in NEW, as the "
        f"geometric mean of {counted(len(ratios), 'run')}; at worst {digits(max(ratios))} times"
    )
    runs = [run for change in changes for run in (change.old, change.new)]
    return marked(sentence, *runs) + "."


def _mark_lines(changes: list[Change]) -> list[str]:
    # Several new runs may be set against the same old one, which counts once.
    old_runs = {id(change.old): change.old for change in changes}.values()
    new_runs = [change.new for change in changes]
    old_lines = [f"OLD: {sentence}." for sentence in explain_marks(old_runs)]
    new_lines = [f"NEW: {sentence}." for sentence in explain_marks(new_runs)]
    return old_lines + new_lines


def _verdict(problems: list[str]) -> list[str]:
    return [f"{FAILURE}{line}." for line in problems] or ["The answers agree, within every limit."]


def _time_values(change: Change) -> list[str]:
    old, new = change.old, change.new
    if change.time_objection:
        ratio = f"withheld: {change.time_objection}"
    else:
        ratio = marked(digits(change.slowdown), old, new)
    times = [marked(digits(median_seconds(run)), run) for run in (old, new)]
    return [*times, ratio]


def _answer_values(run: Run, kernel: str) -> dict[str, str]:
    assert run.best
    _, log2_gamma = gamma_values(kernel, run.best)
    return {
        "log2 C": f"{run.best.log2_c:g}",
        "log2 gamma": log2_gamma,
        **quality_of(run.figures).compared_values(),
    }


def _differences(then: dict[str, str], now: dict[str, str]) -> Table:
    rows = []
    for name in then | now:
        old, new = then.get(name, ABSENT), now.get(name, ABSENT)
        if old != new:
            rows.append([name, old, new])
    return Table("What else differs", ["Name", "Old", "New"], rows, text_columns=3)
