"""Two stored benchmarks side by side."""

from krkgpu.harness.compare import Change
from krkgpu.harness.results import Results, Run
from krkgpu.report.figures import ABSENT, area, digits, gamma_cells, percent, run_table
from krkgpu.report.render import Document, Table
from krkgpu.report.speed import median_seconds
from krkgpu.report.summary import environment_facts
from krkgpu.report.tables import check_cells
from krkgpu.support.text import counted


def compose_changes(
    old: Results, new: Results, found: list[Change], problems: list[str], has_data: bool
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
    if explained := sum(change.explained for change in found):
        verdict.append(
            f"In {counted(explained, 'cell')} they differ, but the answer is not unique."
        )
    if not has_data and any(change.failed_checks for change in found):
        verdict.append(
            f"{new.data.name} was not found, so counts alone were judged, and an answer that is "
            "not unique fails too; name the file with --data."
        )
    return Document("krkgpu compare", verdict, [table for table in tables if table.rows])


def _time_cells(change: Change) -> list[str]:
    objection = change.time_objection
    ratio = f"withheld: {objection}" if objection else digits(change.slowdown)
    return [digits(median_seconds(change.old)), digits(median_seconds(change.new)), ratio]


def _answer_cells(run: Run) -> list[str]:
    assert run.best and run.figures
    exponents = f"{run.best.log2_c:g}", gamma_cells(run, run.best)[1]
    return [
        *exponents,
        percent(run.figures.accuracy),
        area(run.figures.auc),
        percent(run.figures.eer),
    ]


def _differences(old: Results, new: Results) -> Table:
    then, now = environment_facts(old), environment_facts(new)
    pairs = {name: [then.get(name, ABSENT), now.get(name, ABSENT)] for name in then | now}
    rows = [[name, *pair] for name, pair in pairs.items() if pair[0] != pair[1]]
    return Table("What else differs", ["Name", "Old", "New"], rows, 3)
