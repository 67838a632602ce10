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
from krkgpu.report.next_step import Paths, next_step
from krkgpu.report.render import Block, Document, Plot, Prose, Table
from krkgpu.report.speed import gains, growth
from krkgpu.report.summary import (
    is_about_the_model,
    model_lines,
    model_summary,
    search_lines,
    shown_run,
    summary,
    time_lines,
)
from krkgpu.report.tables import (
    answer_tables,
    phases,
    spread,
    test_metrics,
    threshold_table,
    time_table,
    winners,
)

_CLASS_OPTIONS = ("--multiclass", "--stratify", "--class-weight")
_REGRESSION_OPTIONS = ("--regression", "--epsilon")


def compose(results: Results, paths: Paths | None = None) -> Document:
    """Without `paths` there is no folder, and so no command that uses the model."""
    if is_about_the_model(results):
        return _about_the_model(results, paths)
    return _about_the_race(results)


def _about_the_model(results: Results, paths: Paths | None) -> Document:
    shown = shown_run(results)
    blocks: list[Block] = [
        *failed_tables(results),
        *answer_tables(results, shown),
        threshold_table(results, shown),
        _reading(results),
    ]
    if paths:
        blocks.append(next_step(results, paths))
    blocks += [
        *(Plot("confusion.png"), Plot("calibration.png"), Plot("roc.png")),
        *(Plot("predictions.png"), Plot("residuals.png"), spread(results)),
        Prose("The search", [*search_lines(results), checks_line(results)]),
        *(Plot("heatmap-coarse.png"), Plot("heatmap-fine.png")),
        *(Prose("Timing", time_lines(results)), Plot("growth.png"), growth(results)),
    ]
    details = [*_checks(results), time_table(results), *_circumstances(results)]
    return Document(_title(results), model_summary(results), blocks, details, summary_first=True)


def _about_the_race(results: Results) -> Document:
    answer: list[Block] = []
    if results.finished():
        shown = shown_run(results)
        answer = [*answer_tables(results, shown), threshold_table(results, shown)]
    blocks: list[Block] = [
        *(Plot("times.png"), Plot("growth.png"), time_table(results), growth(results)),
        Prose("The model", model_lines(results)),
        Plot("confusion.png"),
        *answer,
        *(Plot("roc.png"), Plot("calibration.png")),
        *(Plot("predictions.png"), Plot("residuals.png"), spread(results)),
        *(Plot("heatmap-coarse.png"), Plot("heatmap-fine.png")),
        Prose("Evidence", [checks_line(results)] if results.finished() else []),
        *failed_tables(results),
    ]
    details = [gains(results), *_checks(results)]
    disagrees = any(c.failed_checks or c.explained for c in results.comparisons)
    (blocks if disagrees else details).append(Plot("differences.png"))
    details += [_reading(results), *_circumstances(results)]
    return Document(_title(results), summary(results), blocks, details)


def _reading(results: Results) -> Prose:
    """Released results hold no description."""
    return Prose("How the data was read", results.description or [f"{_data_line(results.data)}."])


def _checks(results: Results) -> list[Block]:
    return [
        *(winners(results), *test_metrics(results), parity_table(results)),
        *(certificate_table(results), inexact_cells(results), Plot("violations.png")),
    ]


def _circumstances(results: Results) -> list[Block]:
    facts = [[*fact] for fact in environment_facts(results).items()]
    return [phases(results), Table("Environment and settings", ["Name", "Value"], facts, 2)]


def compose_short(results: Results, paths: Paths) -> Document:
    """What the terminal shows unless it is asked for the details. It has said already, before the
    search, how the data was read."""
    if is_about_the_model(results):
        return _short_about_the_model(results, paths)
    return _short_about_the_race(results)


def _short_about_the_model(results: Results, paths: Paths) -> Document:
    shown, searched = shown_run(results), search_lines(results)
    if results.execution.certify:
        searched.append(checks_line(results))
    blocks: list[Block] = [
        *answer_tables(results, shown),
        *(threshold_table(results, shown), spread(results), next_step(results, paths)),
        *(Prose("", searched), inexact_cells(results)),
    ]
    if len({run.split for run in results.runs}) > 1:
        blocks += [time_table(results), growth(results)]
    blocks.append(Prose("", time_lines(results)))
    return Document(_title(results), model_summary(results), blocks, summary_first=True)


def _short_about_the_race(results: Results) -> Document:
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
