"""The tables of a benchmark: times, answers, evidence and the spread over seeds."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from krkgpu.backends.registry import REFEREE, listing
from krkgpu.harness.results import OK, SKIPPED, Check, Comparison, Results, Run, baseline_of
from krkgpu.report.figures import (
    ABSENT,
    area,
    digits,
    gamma_cells,
    megabytes,
    parameter,
    percent,
    run_table,
    whole,
)
from krkgpu.report.render import Table, fits_screen
from krkgpu.report.speed import median_seconds, speed_up
from krkgpu.support.arrays import Ints
from krkgpu.svm.certificate import INFEASIBILITY_LIMIT, TOLERANCE_MARGIN
from krkgpu.svm.kernel import LINEAR
from krkgpu.svm.metrics import Evaluation

_PHASES = ("import", "compile", "coarse", "fine", "refit", "evaluate")


def time_table(results: Results) -> Table:
    repeats = results.execution.repeats
    headers = ["Status", "Search (s)", *["Range (s)"] * (repeats > 1), "Fits/s"]
    headers += ["Speed-up"] * bool(results.parity)
    shown = [r for r in results.runs if r.status != SKIPPED or r.split == results.runs[0].split]
    rows = [(run, _time_cells(results, run, len(headers))) for run in shown]
    if repeats == 1:
        note = "Warm wall time, from one sample, so its spread is unknown; see --repeats."
    else:
        note = f"Warm wall time: the median and the range of {repeats} interleaved samples."
    if repeats > 1 and results.parity:
        note += " Speed-ups have a 95% interval from four samples on."
    notes = [note, *absences(results)]
    if any(run.resumed for run in results.runs):
        notes.append("A resumed time is a sum over an interrupted run, and gives no speed-up.")
    return run_table(results, "Time", headers, rows, notes, text_columns=1)


def _time_cells(results: Results, run: Run, width: int) -> list[str]:
    if run.status != OK:
        return [run.status.replace("_", " "), *[""] * (width - 1)]
    seconds, samples = median_seconds(run), run.seconds["search"]
    cells = ["resumed" if run.resumed else run.status, digits(seconds)]
    if results.execution.repeats > 1:
        cells.append(f"{digits(min(samples))} to {digits(max(samples))}")
    cells.append(digits(run.cells * results.settings.folds / seconds))
    if results.parity:
        rivals = results.finished(run.split)
        if run is baseline_of(rivals):
            cells.append("baseline" if len(rivals) > 1 else ABSENT)
        else:
            cells.append(str(speed_up(results, run, baseline_of(rivals))))
    return cells


def phases(results: Results) -> Table:
    runs = results.finished()
    shown = [phase for phase in _PHASES if all(phase in run.seconds for run in runs)]
    on_device = any(run.peak_device_bytes is not None for run in runs)
    headers = [*map(str.capitalize, shown), "Host MB", *["Device MB"] * on_device]
    rows = (
        (
            run,
            [f"{median_seconds(run, phase):.3f}" for phase in shown]
            + [megabytes(run.peak_host_bytes), *[megabytes(run.peak_device_bytes)] * on_device],
        )
        for run in runs
    )
    note = (
        "Import and compile (with a first small fit) are the cold start; the search excludes them."
    )
    return run_table(results, "Phases (s) and peak memory", headers, rows, [note])


TEST_HEADERS = ["Accuracy", "Majority guess", "Precision", "Recall", "AUC", "EER"]


def winners(results: Results) -> Table:
    scoring, weighted = results.settings.scoring, bool(results.reading.weight)
    headers = ["C", "gamma", "log2 C", "log2 gamma", "CV correct", "CV accuracy"]
    headers += [f"CV {'weighted ' * weighted}{scoring}"] * (scoring != "accuracy" or weighted) + [
        "Support vectors"
    ]
    return run_table(
        results, "Winner", headers, ((r, _winner_cells(r)) for r in results.finished())
    )


def _winner_cells(run: Run) -> list[str]:
    best = run.stages[-1].best
    gamma, log2_gamma = gamma_cells(run, best)
    return [
        *(parameter(best.log2_c), gamma, f"{best.log2_c:g}", log2_gamma),
        *(whole(best.correct), percent(best.correct / run.train_size)),
        *([] if best.score is None else [area(best.score)]),
        whole(run.support_vectors),
    ]


def test_cells(test: Evaluation) -> list[str]:
    rates = (test.accuracy, test.majority_accuracy, test.precision, test.recall)
    return [*map(percent, rates), area(test.auc), percent(test.eer)]


def means_note(test: Evaluation) -> list[str]:
    weighted = ["These rates are weighted; the counts of rows are not."] * test.weighted
    if not test.by_class:
        return weighted
    present = sum(each.recall is not None for each in test.by_class)
    untrained = present > sum(each.auc is not None for each in test.by_class)
    return [
        f"Precision, recall, AUC and EER are means over the {present} classes that the test rows "
        "have, each against the rest."
        + " A class that did not train has no AUC or EER."
        * untrained,
        *weighted,
    ]


def test_metrics(results: Results) -> Table:
    tests = [(run, run.figures) for run in results.finished() if run.figures]
    notes = [
        note for run, test in tests if run.split == results.main_split for note in means_note(test)
    ]
    rows = ((run, test_cells(test)) for run, test in tests)
    return run_table(results, "Test rows", TEST_HEADERS, rows, list(dict.fromkeys(notes)))


def class_table(test: Evaluation, classes: Sequence[str]) -> Table:
    rows = [
        [
            name,
            whole(count),
            percent(each.precision),
            percent(each.recall),
            area(each.auc),
            percent(each.eer),
        ]
        for name, count, each in zip(
            classes, test.matrix.sum(axis=1).tolist(), test.by_class or [], strict=False
        )
    ]
    return Table("Each class", ["Class", "Test rows", *TEST_HEADERS[2:]], rows)


def confusion_table(test: Evaluation, classes: Sequence[str]) -> Table:
    """Of two classes it has rates too. Of more it has no rows where it would not fit a screen."""
    if len(classes) == 2:
        called = classes[::-1]
        headers = [f"{what} {name}" for what in ("Called", "Rate") for name in called]
        rows = [
            [
                name,
                *map(whole, counts),
                *(percent(n / sum(counts) if any(counts) else None) for n in counts),
            ]
            for name, counts in zip(called, test.matrix[::-1, ::-1].tolist(), strict=True)
        ]
        return Table("Confusion matrix", ["True class", *headers], rows)
    rows = [
        [name, *map(whole, counts)]
        for name, counts in zip(classes, test.matrix.tolist(), strict=True)
    ]
    table = Table("Confusion matrix", ["True \\ called", *classes], rows)
    return table if fits_screen(table) else replace(table, rows=[])


def answer_tables(results: Results, shown: Run) -> list[Table]:
    """With two classes each backend has its matrix; with more, the run that is shown stands
    alone."""
    classes, runs = results.data.classes, results.finished(results.main_split)
    assert shown.figures
    matrix = confusion_table(shown.figures, classes)
    if len(classes) > 2:
        notes = (
            []
            if matrix.rows
            else ["The confusion matrix is too wide for a table: see confusion.png."]
        )
        tables = replace(class_table(shown.figures, classes), notes=notes), matrix
        return [replace(table, title=f"{table.title}, on {shown.backend}") for table in tables]
    rows = (
        (run, row)
        for run in runs
        if run.figures
        for row in confusion_table(run.figures, classes).rows
    )
    return [run_table(results, matrix.title, matrix.headers, rows, text_columns=1)]


_MEANINGS = {
    "every cell": "largest difference",
    "all cells": "mean difference",
    "winner": "shortfall in the baseline's table",
    "test rows": "predictions that differ",
    "test counts": "change in the confusion matrix",
    "winner's cell": "solved again",
    "scores": "against its coefficients",
    "AUC": "difference",
    "EER": "difference",
}


def check_cells(check: Check) -> list[str]:
    meaning = f": {_MEANINGS[check.name]}" if check.name in _MEANINGS else ""
    unit = f" ({check.unit})" if check.unit else ""
    result = "pass" if check.passed else "FAIL"
    return [check.name + meaning + unit, f"{check.value:.3g}", f"{check.limit:.3g}", result]


def parity_table(results: Results) -> Table:
    rows: list[tuple[Run | Comparison, list[str]]] = [
        (c, [c.baseline, *check_cells(check)]) for c in results.comparisons for check in c.checks
    ]
    rows += [(r, [REFEREE, *check_cells(r.cross_check)]) for r in results.runs if r.cross_check]
    wrong_scores = [(r, r.score_check) for r in results.runs if r.score_check]
    rows += [(r, ["itself", *check_cells(check)]) for r, check in wrong_scores if not check.passed]
    headers = ["Against", "Check", "Figure", "Limit", "Result"]
    notes = ["Test rows, AUC and EER are compared with both refitted at the baseline's winner."]
    return run_table(results, "Parity", headers, rows, notes * bool(results.parity), text_columns=2)


def certificate_table(results: Results) -> Table:
    tol = results.settings.tol
    notes = [
        f"A fit is exact when its violation, recomputed in float64, is at most "
        f"{TOLERANCE_MARGIN * tol:.3g} and its infeasibility at most {INFEASIBILITY_LIMIT:g}. "
        "Only the batch backends are failed on this."
    ]
    headers = ["Fits checked", "Inexact", "Largest KKT violation", "Infeasibility", "Result"]
    rows = ((run, _certificate_cells(run)) for run in results.finished())
    return run_table(results, "Certificate", headers, rows, notes)


def _certificate_cells(run: Run) -> list[str]:
    found = run.certificate
    if found is None:
        return ["0", ABSENT, ABSENT, ABSENT, "not available"]
    good, bad = ("pass", "FAIL") if listing(run.backend).ours else ("exact", "inexact")
    return [
        *(whole(found.fits), whole(found.inexact_fits)),
        *(
            f"{run.max_kkt_violation or (math.nan if found.inexact_fits else 0):.3g}",
            f"{found.max_infeasibility:.1e}",
        ),
        bad if found.inexact_fits else good,
    ]


def inexact_cells(results: Results) -> Table:
    """With --certify, say where in each stage a backend misses the tolerance."""
    limit, rows = TOLERANCE_MARGIN * results.settings.tol, []
    for run in results.finished():
        for stage in run.stages:
            table = (
                run.certificate.violations.get(stage.name, [[0.0]]) if run.certificate else [[0.0]]
            )
            i, j = np.nonzero(~(np.array(table) <= limit))
            if len(i):
                spans = _span(stage.log2_c, i), _span(stage.log2_gamma, j)
                counts = f"{len(i)} of {len(stage.points)}"
                rows.append((run, [stage.name, counts, *spans, f"{np.max(table):.3g}"]))
    headers = ["Stage", "Cells", "log2 C", "log2 gamma", "Largest KKT violation"]
    return run_table(results, "Where fits are inexact", headers, rows, text_columns=1)


def _span(axis: list[float], places: Ints) -> str:
    return " to ".join(dict.fromkeys(f"{axis[k]:g}" for k in (places.min(), places.max())))


def absences(results: Results) -> list[str]:
    """Say why each backend without an answer has none."""
    several = len({run.split for run in results.runs}) > 1
    lines = (
        f"{run.backend} {run.status.replace('_', ' ')}"
        + (f" at {run.train_size:,} rows" if several and run.status != "skipped" else "")
        + f": {run.reason}"
        for run in results.runs
        if run.status != OK
    )
    return list(dict.fromkeys(lines))


_FIGURES: dict[str, tuple[Callable[[Run], float | None], Callable[[float], str]]] = {
    "log2 C": (lambda run: run.stages[-1].best.log2_c, "{:.3g}".format),
    "log2 gamma": (
        lambda run: None if run.kernel == LINEAR else run.stages[-1].best.log2_gamma,
        "{:.3g}".format,
    ),
    "Accuracy": (lambda run: run.figures.accuracy if run.figures else None, percent),
    "Majority guess": (lambda run: run.figures.majority_accuracy if run.figures else None, percent),
    "AUC": (lambda run: run.figures.auc if run.figures else None, area),
    "EER": (lambda run: run.figures.eer if run.figures else None, percent),
}


def spread(results: Results) -> Table:
    groups: dict[tuple[str, int], list[Run]] = {}
    for run in results.finished():
        groups.setdefault((run.backend, run.train_size), []).append(run)
    rows = []
    for (backend, size), runs in groups.items():
        for name, (figure, write) in _FIGURES.items():
            values = [value for run in runs if (value := figure(run)) is not None]
            if len(values) > 1:
                summary = (
                    min(values),
                    statistics.median(values),
                    max(values),
                    statistics.stdev(values),
                )
                rows.append([backend, f"{size:,}", name, str(len(values)), *map(write, summary)])
    headers = ["Backend", "Rows", "Figure", "Seeds", "Least", "Median", "Greatest", "Std. dev."]
    return Table("Spread over seeds", headers, rows, 3)
