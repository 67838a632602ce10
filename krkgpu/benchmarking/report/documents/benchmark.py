"""What a benchmark's report holds, and in what order: the answer first, and then the evidence."""

import dataclasses

from krkgpu.benchmarking.report.formats.render import Block, Document, Plot, Prose, Table
from krkgpu.benchmarking.report.sections.evidence import (
    certificate_table,
    checks_line,
    failed_tables,
    inexact_cells,
    parity_table,
)
from krkgpu.benchmarking.report.sections.judgement import importance_table, references_table
from krkgpu.benchmarking.report.sections.learning import rounds_table
from krkgpu.benchmarking.report.sections.next_step import Paths, next_step
from krkgpu.benchmarking.report.sections.speed import gains, growth
from krkgpu.benchmarking.report.sections.summary import (
    is_about_the_model,
    model_lines,
    model_summary,
    search_lines,
    shown_run,
    summary,
    time_lines,
)
from krkgpu.benchmarking.report.sections.tables import (
    answer_tables,
    columns_table,
    phases,
    spread,
    test_metrics,
    threshold_table,
    time_table,
    winners,
)
from krkgpu.benchmarking.results import DataSummary, Results
from krkgpu.benchmarking.settings import as_options, in_words

_CLASS_OPTIONS = ("--multiclass", "--stratify", "--class-weight")
_COLUMNS_IN_A_TERMINAL = 8
_REGRESSION_OPTIONS = ("--epsilon",)
_REGRESSION_PLOTS = (Plot("predictions.png"), Plot("residuals.png"))
_HEAT_MAPS = (Plot("heatmap-coarse.png"), Plot("heatmap-fine.png"))


def compose(results: Results, paths: Paths | None = None) -> Document:
    """Return the whole report.

    Without `paths` there is no folder, and so no command that uses the model.
    """
    if is_about_the_model(results):
        return _about_the_model(results, paths)
    return _about_the_race(results)


def _about_the_model(results: Results, paths: Paths | None) -> Document:
    shown = shown_run(results)
    blocks: list[Block] = [
        *failed_tables(results),
        *answer_tables(results, shown),
        threshold_table(results, shown),
        references_table(results),
        importance_table(results),
        Plot("importance.png"),
        how_it_was_read(results),
        columns_table(results.columns),
    ]
    if paths:
        blocks.append(next_step(results, paths))
    blocks += [
        Plot("confusion.png"),
        Plot("calibration.png"),
        Plot("roc.png"),
        *_REGRESSION_PLOTS,
        spread(results),
        Prose("The search", [*search_lines(results), checks_line(results)]),
        rounds_table(results, shown),
        Plot("rounds.png"),
        *_HEAT_MAPS,
        Prose("Timing", time_lines(results)),
        Plot("growth.png"),
        growth(results),
    ]
    details = [*_checks(results), time_table(results), *_circumstances(results)]
    return Document(_title(results), model_summary(results), blocks, details, summary_first=True)


def _about_the_race(results: Results) -> Document:
    answer: list[Block] = []
    evidence = []
    if results.finished():
        shown = shown_run(results)
        answer = [*answer_tables(results, shown), threshold_table(results, shown)]
        answer += [rounds_table(results, shown), Plot("rounds.png")]
        evidence = [checks_line(results)]
    blocks: list[Block] = [
        Plot("times.png"),
        Plot("growth.png"),
        time_table(results),
        growth(results),
        Prose("The model", model_lines(results)),
        Plot("confusion.png"),
        *answer,
        Plot("roc.png"),
        Plot("calibration.png"),
        *_REGRESSION_PLOTS,
        spread(results),
        *_HEAT_MAPS,
        Prose("Evidence", evidence),
        *failed_tables(results),
    ]
    details = [gains(results), *_checks(results)]
    if any(each.failed_checks or each.explained for each in results.comparisons):
        blocks.append(Plot("differences.png"))
    else:
        details.append(Plot("differences.png"))
    details += [how_it_was_read(results), columns_table(results.columns), *_circumstances(results)]
    return Document(_title(results), summary(results), blocks, details)


def how_it_was_read(results: Results) -> Prose:
    return Prose("How the data was read", results.description)


def _checks(results: Results) -> list[Block]:
    return [
        winners(results),
        *test_metrics(results),
        parity_table(results),
        certificate_table(results),
        inexact_cells(results),
        Plot("violations.png"),
    ]


def _circumstances(results: Results) -> list[Block]:
    facts = [[name, value] for name, value in environment_facts(results).items()]
    environment = Table("Environment and settings", ["Name", "Value"], facts, text_columns=2)
    return [phases(results), environment]


def compose_short(results: Results, paths: Paths) -> Document:
    """Return what the terminal shows unless it is asked for the details.

    It leaves out how the data was read, which the terminal has said before the search.
    """
    if is_about_the_model(results):
        return _short_about_the_model(results, paths)
    return _short_about_the_race(results)


def _short_about_the_model(results: Results, paths: Paths) -> Document:
    shown = shown_run(results)
    about_the_search = search_lines(results)
    if results.execution.certify:
        about_the_search.append(checks_line(results))
    blocks: list[Block] = [
        *answer_tables(results, shown),
        threshold_table(results, shown),
        references_table(results),
        importance_table(results, _COLUMNS_IN_A_TERMINAL),
        rounds_table(results, shown),
        spread(results),
        next_step(results, paths),
        Prose("", about_the_search),
        inexact_cells(results),
    ]
    if len({run.split for run in results.runs}) > 1:
        blocks += [time_table(results), growth(results)]
    blocks.append(Prose("", time_lines(results)))
    return Document(_title(results), model_summary(results), blocks, summary_first=True)


def _short_about_the_race(results: Results) -> Document:
    blocks: list[Block] = []
    if len(results.runs) > 1:
        blocks.append(time_table(results))
    blocks += [growth(results), spread(results)]
    about_the_model = model_lines(results)
    if results.finished():
        blocks += answer_tables(results, shown_run(results))
        if results.execution.certify:
            about_the_model.append(checks_line(results))
    blocks += [inexact_cells(results), Prose("", about_the_model)]
    return Document(_title(results), summary(results), blocks)


def _title(results: Results) -> str:
    return f"krkgpu {results.execution.command}: {results.data.name}"


def environment_facts(results: Results) -> dict[str, str]:
    """Return, by name, the versions, the hardware, the data and the options of a benchmark."""
    facts = {"krkgpu": results.version, "created": results.created, **results.machine}
    for run in results.runs:
        facts |= run.environment
    for name, data in (("data", results.data), ("test data", results.test_data)):
        if data:
            facts |= {name: _data_in_words(data), f"{name} SHA-256": data.sha256}
    for name, value in dataclasses.asdict(results.reading).items():
        if value or value is False:
            facts[f"--{name.replace('_', '-')}"] = in_words(value)
    facts |= as_options(results.settings) | as_options(results.execution)
    unused = _CLASS_OPTIONS if results.data.is_regression else _REGRESSION_OPTIONS
    return {name: fact for name, fact in facts.items() if name not in unused}


def _data_in_words(data: DataSummary) -> str:
    if not data.classes:
        label = f"target '{data.target}'" if data.target else "a numeric target"
    elif data.positives is None:
        label = f"{len(data.classes)} classes"
    else:
        label = f"{data.positives:,} of class {data.classes[1]}"
    return f"{data.name}: {data.rows:,} rows, {data.features:,} features, {label}"
