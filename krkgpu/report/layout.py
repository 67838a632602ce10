"""What a benchmark's report holds, and in what order: the answer first, and then the evidence."""

import dataclasses

from krkgpu.harness.results import DataSummary, Results
from krkgpu.harness.settings import as_options, in_words
from krkgpu.report.evidence import (
    certificate_table,
    checks_line,
    failed_tables,
    inexact_cells,
    parity_table,
)
from krkgpu.report.render import Block, Document, Plot, Prose, Table
from krkgpu.report.speed import gains, growth
from krkgpu.report.summary import model_lines, shown_run, summary
from krkgpu.report.tables import answer_tables, phases, spread, test_metrics, time_table, winners

_CLASS_OPTIONS = ("--multiclass", "--stratify", "--class-weight")
_REGRESSION_OPTIONS = ("--regression", "--epsilon")


def compose(results: Results) -> Document:
    answer = answer_tables(results, shown_run(results)) if results.finished() else []
    differences = Plot("differences.png")
    agrees = not any(c.failed_checks or c.explained for c in results.comparisons)
    blocks: list[Block] = [
        *(Plot("times.png"), Plot("growth.png"), time_table(results), growth(results)),
        Prose("The model", model_lines(results)),
        Plot("confusion.png"),
        *answer,
        *(Plot("roc.png"), Plot("predictions.png"), Plot("residuals.png"), spread(results)),
        *(Plot("heatmap-coarse.png"), Plot("heatmap-fine.png")),
        Prose("Evidence", [checks_line(results)] * bool(results.finished())),
        *failed_tables(results),
        *[differences] * (not agrees),
    ]
    facts = [[*fact] for fact in environment_facts(results).items()]
    details: list[Block] = [
        *(gains(results), winners(results), *test_metrics(results), parity_table(results)),
        *[differences] * agrees,
        *(certificate_table(results), inexact_cells(results), Plot("violations.png")),
        *(phases(results), Table("Environment and settings", ["Name", "Value"], facts, 2)),
    ]
    return Document(_title(results), summary(results), blocks, details)


def compose_short(results: Results) -> Document:
    """What the terminal shows unless it is asked for the details."""
    certified = results.execution.certify and bool(results.finished())
    blocks: list[Block] = [
        *[time_table(results)] * (len(results.runs) > 1),
        *(growth(results), spread(results)),
        *(answer_tables(results, shown_run(results)) if results.finished() else []),
        inexact_cells(results),
        Prose("", model_lines(results) + [checks_line(results)] * certified),
    ]
    return Document(_title(results), summary(results), blocks)


def _title(results: Results) -> str:
    return f"krkgpu {results.execution.command}: {results.data.name}"


def environment_facts(results: Results) -> dict[str, str]:
    facts = {"krkgpu": results.version, "created": results.created, **results.machine}
    for run in results.runs:
        facts |= run.environment
    for name, data in (("data", results.data), ("test data", results.test_data)):
        if data:
            facts |= {name: _data_line(data), f"{name} SHA-256": data.sha256}
    reading = dataclasses.asdict(results.reading)
    facts |= {
        f"--{k.replace('_', '-')}": in_words(v) for k, v in reading.items() if v or v is False
    }
    facts |= as_options(results.settings) | as_options(results.execution)
    unused = _CLASS_OPTIONS if results.settings.regression else _REGRESSION_OPTIONS
    return {name: fact for name, fact in facts.items() if name not in unused}


def _data_line(data: DataSummary) -> str:
    if not data.classes:
        label = f"target '{data.target}'" if data.target else "a numeric target"
    elif data.positives is None:
        label = f"{len(data.classes)} classes"
    else:
        label = f"{data.positives:,} of class {data.classes[1]}"
    return f"{data.name}: {data.rows:,} rows, {data.features:,} features, {label}"
