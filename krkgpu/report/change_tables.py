"""Two stored benchmarks side by side."""

from krkgpu.harness.changes import Change
from krkgpu.harness.results import Results, Run
from krkgpu.report.compose import environment_facts
from krkgpu.report.document import Document, Table
from krkgpu.report.labels import run_table
from krkgpu.report.numbers import ABSENT, area, digits, percent
from krkgpu.report.speed import median_seconds
from krkgpu.report.trust_tables import check_cells


def compose_changes(
    old: Results, new: Results, found: list[Change], problems: list[str]
) -> Document:
    times = ((change.new, _time_cells(change)) for change in found)
    answers = (
        (change.new, [when, *_answer_cells(run)])
        for change in found
        for when, run in (("old", change.old), ("new", change.new))
    )
    checks = ((c.new, [c.old.backend, *check_cells(check)]) for c in found for check in c.checks)
    note = "Test figures are judged only where both chose the same C and gamma."
    tables = [
        run_table(new, "Search time", ["Old (s)", "New (s)", "New / old"], times),
        run_table(
            new,
            "Answers",
            ["Run", "log2 C", "log2 gamma", "Accuracy", "AUC", "EER"],
            answers,
            (),
            1,
        ),
        run_table(
            new,
            "Parity of new with old",
            ["Old", "Check", "Figure", "Limit", "Result"],
            checks,
            [note],
            2,
        ),
        _differences(old, new),
    ]
    verdict = [f"FAILED: {line}." for line in problems] or [
        "The answers agree, within every limit."
    ]
    return Document("krkgpu compare", verdict, [table for table in tables if table.rows])


def _time_cells(change: Change) -> list[str]:
    objection = change.time_objection
    ratio = f"withheld: {objection}" if objection else digits(change.slowdown)
    return [digits(median_seconds(change.old)), digits(median_seconds(change.new)), ratio]


def _answer_cells(run: Run) -> list[str]:
    assert run.best and run.test
    exponents = f"{run.best.log2_c:g}", f"{run.best.log2_gamma:g}"
    return [*exponents, percent(run.test.accuracy), area(run.test.auc), percent(run.test.eer)]


def _differences(old: Results, new: Results) -> Table:
    then, now = environment_facts(old), environment_facts(new)
    pairs = {name: [then.get(name, ABSENT), now.get(name, ABSENT)] for name in then | now}
    rows = [[name, *pair] for name, pair in pairs.items() if pair[0] != pair[1]]
    return Table("What else differs", ["Name", "Old", "New"], rows, 3)
