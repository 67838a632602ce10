"""The tables of a benchmark: times, answers and the spread over seeds."""

import statistics
from collections.abc import Sequence
from dataclasses import replace

from krkgpu.benchmarking.report.formats.render import Table
from krkgpu.benchmarking.report.sections.figures import (
    ABSENT,
    class_figures,
    digits,
    gamma_values,
    headed_table,
    is_grouped,
    megabytes,
    parameter,
    percent,
    run_table,
    which_rows,
    whole,
)
from krkgpu.benchmarking.report.sections.quality import GUESS_NOTE, OPTIMISTIC, Metric, quality_of
from krkgpu.benchmarking.report.sections.speed import marked_speed_up, median_seconds
from krkgpu.benchmarking.results import OK, SKIPPED, Results, Run, baseline_of
from krkgpu.benchmarking.settings import Settings
from krkgpu.benchmarking.timing.marks import marked, marks_of
from krkgpu.svm.kernel import LINEAR
from krkgpu.tables.encoding.decisions import Decision

_PHASES = ("import", "compile", "coarse", "fine", "rounds", "refit", "evaluate")
_COLUMN_WIDTHS = (22, 32, 22)  # So the table fits 80 characters.
_STATISTICS = (min, statistics.median, max, statistics.stdev)


def columns_table(decisions: Sequence[Decision]) -> Table:
    """Return what each column was taken for."""
    headers = ["Column", "Taken for", "To say otherwise"]
    rows = [list(each) for each in decisions]
    return Table("The columns", headers, rows, text_columns=3, wrap_at=_COLUMN_WIDTHS)


def time_table(results: Results) -> Table:
    """Return each run's search time, and its speed-up over the baseline."""
    headers = ["Status", "Search (s)", "Range (s)" if results.execution.repeats > 1 else "Fits/s"]
    if results.parity:
        headers.append("Speed-up")
    shown = [run for run in results.runs if run.status != SKIPPED]
    rows = [(run, _time_values(results, run, len(headers))) for run in shown]
    notes = []
    if any(run.resumed for run in shown):
        notes.append("A resumed time is a sum over an interrupted run, and gives no speed-up.")
    return run_table(results, "Time", headers, rows, notes, text_columns=1)


def _time_values(results: Results, run: Run, width: int) -> list[str]:
    if run.status != OK:
        blanks = [""] * (width - 1)
        return [run.status.replace("_", " "), *blanks]
    states = marks_of(run)
    if run.resumed:
        states.insert(0, "resumed")
    seconds = median_seconds(run)
    values = [", ".join(states) or run.status, digits(seconds)]
    if results.execution.repeats > 1:
        samples = run.seconds["search"]
        values.append(f"{digits(min(samples))} to {digits(max(samples))}")
    else:
        values.append(digits(run.fits(results.settings.fits_per_cell) / seconds))
    if results.parity:
        rivals = results.finished(run.split)
        if run is baseline_of(rivals):
            values.append("baseline" if len(rivals) > 1 else ABSENT)
        else:
            values.append(marked_speed_up(results, run, baseline_of(rivals)))
    return values


def phases(results: Results) -> Table:
    """Return the time of each phase that every run went through, and the peak memory."""
    runs = results.finished()
    shown = [phase for phase in _PHASES if all(phase in run.seconds for run in runs)]
    on_device = any(run.peak_device_bytes is not None for run in runs)
    headers = [*map(str.capitalize, shown), "Host MB"]
    if on_device:
        headers.append("Device MB")
    rows = []
    for run in runs:
        values = [marked(f"{median_seconds(run, phase):.3f}", run, phase=phase) for phase in shown]
        values.append(megabytes(run.peak_host_bytes))
        if on_device:
            values.append(megabytes(run.peak_device_bytes))
        rows.append((run, values))
    note = (
        "Import and compile (with a first small fit) are the cold start; the search excludes them."
    )
    return run_table(results, "Phases (s) and peak memory", headers, rows, [note])


def winners(results: Results) -> Table:
    rows = [(run, _winner_values(run, results.settings)) for run in results.finished()]
    return headed_table(results, "Winner", rows)


def _winner_values(run: Run, settings: Settings) -> dict[str, str]:
    best = run.winner
    gamma, log2_gamma = gamma_values(settings.kernel, best)
    return {
        "C": parameter(best.log2_c),
        "gamma": gamma,
        "log2 C": f"{best.log2_c:g}",
        "log2 gamma": log2_gamma,
        **quality_of(run.figures).winner_values(run, settings.scoring),
        "Support vectors": whole(run.support_vectors),
    }


def test_metrics(results: Results) -> list[Table]:
    """Return a table of the runs with test rows, and one of those in which every row trains."""
    tables = []
    grouped = is_grouped(results)
    for title, has_test in (("Test rows", True), (f"Cross-validated ({OPTIMISTIC})", False)):
        if runs := [run for run in results.finished() if bool(run.test) == has_test]:
            rows = [(run, quality_of(run.figures, grouped).test_values()) for run in runs]
            notes = quality_of(runs[-1].figures, grouped).notes()
            tables.append(headed_table(results, title, rows, notes))
    return tables


def answer_tables(results: Results, shown: Run) -> list[Table]:
    tables = quality_of(shown.figures).answer_tables(results.data.classes)
    where = f"{shown.backend} on the {which_rows(shown)}"
    return [replace(table, title=f"{table.title}: {where}") for table in tables]


def threshold_table(results: Results, shown: Run) -> Table:
    """Return what flagging rows from each probability up would do. It needs two classes."""
    if not results.probabilities:
        return Table("", [], [])
    positive = results.data.classes[1]
    positives = int(class_figures(shown).matrix[1].sum())
    rows = [
        [
            f"{each.threshold:g}",
            percent(each.precision, positives),
            percent(each.recall, positives),
            percent(each.flagged, shown.figures.rows),
        ]
        for each in results.probabilities.thresholds
    ]
    notes = [
        f"In predict and evaluate, --threshold P flags a row as '{positive}' from probability "
        "P up. Without it, labels go by the scores, so a label need not be the likeliest class.",
        f"Precision is the share of the flagged rows that are '{positive}', and recall the share "
        f"of the '{positive}' rows that are flagged.",
    ]
    if shown.figures.weighted:
        notes.append("These shares are weighted.")
    headers = ["Threshold", "Precision", "Recall", "Rows flagged"]
    return Table(f"Thresholds on the {which_rows(shown)}", headers, rows, notes=notes)


def _metrics(run: Run, kernel: str) -> dict[str, Metric]:
    best = run.winner
    return {
        "log2 C": Metric(best.log2_c, "{:.3g}".format),
        "log2 gamma": Metric(None if kernel == LINEAR else best.log2_gamma, "{:.3g}".format),
        **quality_of(run.figures).metrics(),
    }


def spread(results: Results) -> Table:
    """Return how each figure varies over the seeds, for each backend and size."""
    groups: dict[tuple[str, int], list[Run]] = {}
    for run in results.finished():
        groups.setdefault((run.backend, run.size), []).append(run)
    rows = []
    for (backend, size), runs in groups.items():
        by_seed = [_metrics(run, results.settings.kernel) for run in runs]
        for name, metric in by_seed[0].items():
            found = [metrics[name].value for metrics in by_seed]
            values = [value for value in found if value is not None]
            if len(values) > 1:
                texts = [metric.write(each(values), runs[0].figures.rows) for each in _STATISTICS]
                rows.append([backend, f"{size:,}", name, *texts])
    headers = ["Backend", "Rows", "Figure", "Least", "Median", "Greatest", "Std. dev."]
    notes = [f"Of up to {len(results.settings.seeds)} seeds."]
    if results.data.is_regression:
        notes.append(GUESS_NOTE)
    return Table("Spread over seeds", headers, rows, text_columns=3, notes=notes)
