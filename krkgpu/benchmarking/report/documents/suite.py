"""What a suite's report holds. It has no links, so that its page can be passed on alone."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from krkgpu.benchmarking.checks.verdict import failures, objection
from krkgpu.benchmarking.report.documents.benchmark import how_it_was_read
from krkgpu.benchmarking.report.documents.standings import (
    RESUMED,
    Standing,
    backends_of,
    finished_runs,
    shown_runs,
    standings,
    suite_summary,
    workload_speed_up,
    worst_speed_up,
)
from krkgpu.benchmarking.report.formats.render import WARNING, Block, Document, Plot, Prose, Table
from krkgpu.benchmarking.report.sections.evidence import checks_line, failed_tables
from krkgpu.benchmarking.report.sections.figures import ABSENT, digits, is_grouped, whole
from krkgpu.benchmarking.report.sections.next_step import Paths, path_argument
from krkgpu.benchmarking.report.sections.quality import GROUPS_NOTE, quality_of
from krkgpu.benchmarking.report.sections.speed import SpeedUp, growth, median_seconds
from krkgpu.benchmarking.report.sections.summary import model_lines, shown_run
from krkgpu.benchmarking.report.sections.tables import spread, time_table
from krkgpu.benchmarking.results import OK, SKIPPED, TIMED_OUT, Results
from krkgpu.benchmarking.settings import Execution, as_options
from krkgpu.benchmarking.suites.suite import Listed, Suite, needs_retiming
from krkgpu.benchmarking.timing.marks import marked, marks_of
from krkgpu.support.text import command_line


def compose_suite(suite: Suite, paths: Paths | None = None, short: bool = False) -> Document:
    """Return a suite's report. Here `paths.data` is the user's TOML file."""
    title = f"krkgpu: {suite.record.title}"
    paths = paths or Paths()
    blocks: list[Block] = [Plot("times.png"), *_race_tables(suite), _retiming(suite, paths)]
    if short or not suite.results:
        return Document(title, suite_summary(suite), blocks, fit_tables=True)
    details: list[Block] = []
    warnings = []
    for name, results in suite.results.items():
        blocks += _about_workload(name, failed_tables(results))
        details += _workload_details(name, results)
        warnings += [f"{WARNING}{name}: {warning}." for warning in results.warnings]
    blocks += [*_workloads_tables(suite), Prose("About the data", warnings)]
    facts = [[name, value] for name, value in host_facts(suite).items()]
    details.append(Table("This machine", ["Name", "Value"], facts, text_columns=2))
    return Document(
        title,
        suite_summary(suite),
        blocks,
        details,
        details_title="Details of each workload, and of the machine",
        fit_tables=True,
    )


def verdict_on(results: Results) -> str:
    """Return one word on whether a workload's backends gave the same, right answer."""
    if failures(results):
        return "FAIL"
    return "pass" if results.parity else "unchecked"


def _race_tables(suite: Suite) -> list[Table]:
    """Return the times and the speed-ups. Two tables stay narrow where there are many backends."""
    backends = backends_of(suite)
    times = Table("Search time (s)", ["Workload", *backends], [])
    for entry in suite.record.workloads:
        results = suite.results.get(entry.name)
        values = [_time_text(results, backend) if results else "" for backend in backends]
        times.rows.append([entry.name, *values])
    if len(backends) > 1:
        return [times, _speed_up_table(suite)]
    times.headers.append("Verdict")
    for row, entry in zip(times.rows, suite.record.workloads, strict=True):
        row.append(_verdict_text(suite, entry))
    return [times]


def _verdict_text(suite: Suite, entry: Listed) -> str:
    if entry.name in suite.results:
        return verdict_on(suite.results[entry.name])
    return "FAIL" if entry.problem else entry.state


def _time_text(results: Results, backend: str) -> str:
    run = shown_runs(results).get(backend)
    if run is None:
        return SKIPPED
    if run.status == TIMED_OUT:
        return f"over {results.execution.timeout:g}"
    if run.status != OK:
        return run.status.replace("_", " ")
    text = digits(median_seconds(run))
    marks = marks_of(run)
    if reason := objection(results, run):
        marks.insert(0, reason)
    return f"{text} ({', '.join(marks)})" if marks else text


def _speed_up_table(suite: Suite) -> Table:
    *rivals, baseline = backends_of(suite)
    rows = []
    for entry in suite.record.workloads:
        results = suite.results.get(entry.name)
        values = [_speed_up_text(results, rival, baseline) if results else "" for rival in rivals]
        rows.append([entry.name, *values, _verdict_text(suite, entry)])
    every = standings(suite)
    if any(standing.speed_ups for standing in every):
        rows.append(["Geometric mean", *map(_mean_text, every), ""])
        rows.append(["Worst case", *(_worst_text(suite, standing) for standing in every), ""])
    notes = [f"Each figure is how many times as fast as {baseline}, where the answers agree."]
    for name, results in suite.results.items():
        notes += _reasons_for_withholding(name, results, rivals, baseline)
    return Table(f"Speed-up over {baseline}", ["Workload", *rivals, "Verdict"], rows, notes=notes)


def _speed_up_text(results: Results, backend: str, baseline: str) -> str:
    gain = workload_speed_up(results, backend, baseline)
    if isinstance(gain, SpeedUp):
        runs = finished_runs(results)
        return marked(f"{digits(gain.ratio)}x", runs[backend], runs[baseline])
    return ABSENT if gain is None else "withheld"


def _mean_text(standing: Standing) -> str:
    return marked(f"{digits(standing.mean)}x", *standing.runs) if standing.speed_ups else ""


def _worst_text(suite: Suite, standing: Standing) -> str:
    if standing.missed:
        return "no answer"
    return worst_speed_up(suite, standing) if standing.speed_ups else ""


def _reasons_for_withholding(
    name: str, results: Results, rivals: list[str], baseline: str
) -> list[str]:
    """Return a sentence for each reason that a speed-up on this workload is withheld."""
    backends_by_reason = defaultdict(list)
    for rival in rivals:
        gain = workload_speed_up(results, rival, baseline)
        if isinstance(gain, str):
            backends_by_reason[gain].append(rival)
    sentences = []
    for reason, backends in backends_by_reason.items():
        if reason == RESUMED:
            reason = "withheld: the run was resumed, so a time is a sum over interrupted parts"
        sentences.append(f"On {name}, the speed-up of {' and '.join(backends)} is {reason}.")
    return sentences


def _retiming(suite: Suite, paths: Paths) -> Prose:
    """Give the command that runs again the workloads whose times were resumed or disturbed."""
    names = [name for name, results in suite.results.items() if needs_retiming(results)]
    if not names:
        return Prose("", [])
    file_name = suite.record.file_name
    words = ["krkgpu", "suite"]
    if file_name:
        words.append(path_argument(paths.data or Path(file_name)))
    if suite.record.is_quick:
        words.append("--quick")
    words += _machine_options(suite.results[names[-1]].execution)
    words += ["--out", path_argument(paths.folder or Path()), "--retime"]
    sentences = [
        f"A time was resumed or disturbed on {', '.join(names)}.",
        "The command runs each such workload again from the start, and keeps the other results.",
    ]
    if not paths.folder:
        sentences.append("Run it in the folder of the results.")
    if file_name and not paths.data:
        sentences.append(f"Put the path of {file_name} in place of its name.")
    return Prose("To time it again", sentences, command=command_line(words))


def _machine_options(execution: Execution) -> list[str]:
    """Return the options with which a benchmark was timed, as the command line takes them."""
    words = []
    if execution.backends:
        words += ["--backends", ",".join(execution.backends)]
    words += ["--jobs", str(execution.jobs)]
    for name in ("device", "memory", "repeats", "timeout", "scheduler"):
        value = getattr(execution, name)
        if value != getattr(Execution, name):
            words += [f"--{name}", str(value)]
    if execution.certify:
        words.append("--certify")
    return words


def _workloads_tables(suite: Suite) -> list[Table]:
    """Return one table of the classifications, and one of the regressions."""
    tables: dict[str, Table] = {}
    for entry in suite.record.workloads:
        results = suite.results.get(entry.name)
        if not (results and results.finished()):
            continue
        run = shown_run(results)
        classes = results.data.classes
        quality = quality_of(run.figures, is_grouped(results))
        fits = run.fits(results.settings.fits_per_cell)
        values = {
            "Workload": entry.name,
            "Is": entry.about,
            "Rows": whole(run.train_size),
            "Features": whole(results.data.features),
            **quality.workload_values(len(classes), fits, has_test=bool(run.test)),
        }
        title = quality.workloads_title
        if title not in tables:
            note = f"Rows are those that train. {quality.workloads_note}"
            tables[title] = Table(title, list(values), [], text_columns=2, notes=[note])
        tables[title].rows.append(list(values.values()))
        if is_grouped(results) and classes:
            tables[title].notes.append(f"{entry.name}: {GROUPS_NOTE}")
    return list(tables.values())


def _workload_details(name: str, results: Results) -> list[Block]:
    """Say how a workload was read, searched and checked, and show any times not yet shown."""
    sentences = [*how_it_was_read(results).sentences, *model_lines(results)]
    if results.finished():
        sentences.append(checks_line(results))
    tables = [growth(results), spread(results)]
    if results.execution.repeats > 1 or len({run.split for run in results.runs}) > 1:
        tables.insert(0, time_table(results))
    return [Prose(name, sentences), *_about_workload(name, tables)]


def _about_workload(name: str, tables: list[Table]) -> list[Table]:
    return [replace(table, title=f"{name}: {table.title}") for table in tables]


def host_facts(suite: Suite) -> dict[str, str]:
    """Return, by name, the versions, the hardware and the options with which a suite ran."""
    facts = {"krkgpu": suite.record.version}
    for results in suite.results.values():
        facts |= {"created": results.created, **results.machine, **as_options(results.execution)}
        for run in results.runs:
            facts |= run.environment
    return facts
