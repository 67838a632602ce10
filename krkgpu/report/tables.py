"""The tables of a benchmark: times, answers and the spread over seeds."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace

from krkgpu.harness.results import OK, SKIPPED, Results, Run, baseline_of
from krkgpu.report.figures import (
    ABSENT,
    accuracy_within,
    area,
    auc_within,
    digits,
    gamma_cells,
    megabytes,
    parameter,
    percent,
    run_table,
    which_rows,
    whole,
)
from krkgpu.report.render import Table, fits_screen
from krkgpu.report.speed import median_seconds, speed_up
from krkgpu.svm.kernel import LINEAR
from krkgpu.svm.metrics import Evaluation

_PHASES = ("import", "compile", "coarse", "fine", "refit", "evaluate")


def time_table(results: Results) -> Table:
    headers = ["Status", "Search (s)", "Range (s)" if results.execution.repeats > 1 else "Fits/s"]
    headers += ["Speed-up"] * bool(results.parity)
    shown = [run for run in results.runs if run.status != SKIPPED]
    rows = [(run, _time_cells(results, run, len(headers))) for run in shown]
    notes = ["A resumed time is a sum over an interrupted run, and gives no speed-up."]
    return run_table(results, "Time", headers, rows, notes * any(r.resumed for r in shown), 1)


def _time_cells(results: Results, run: Run, width: int) -> list[str]:
    if run.status != OK:
        return [run.status.replace("_", " "), *[""] * (width - 1)]
    seconds, samples = median_seconds(run), run.seconds["search"]
    cells = ["resumed" if run.resumed else run.status, digits(seconds)]
    if results.execution.repeats > 1:
        cells.append(f"{digits(min(samples))} to {digits(max(samples))}")
    else:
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
INTERVALS_NOTE = "In brackets are 95% intervals, over other draws of as many rows."
OPTIMISTIC = "optimistic, since the same rows chose C and gamma"


def winners(results: Results) -> Table:
    scoring, weighted = (
        results.settings.scoring,
        any(run.figures.weighted for run in results.finished()),
    )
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
        *(whole(best.correct), percent(best.correct / run.train_size, run.train_size)),
        *([] if best.score is None else [area(best.score, run.train_size)]),
        whole(run.support_vectors),
    ]


def test_cells(test: Evaluation) -> list[str]:
    rates = (
        percent(rate, test.rows) for rate in (test.majority_accuracy, test.precision, test.recall)
    )
    return [accuracy_within(test), *rates, auc_within(test), percent(test.eer, test.rows)]


def means_note(test: Evaluation) -> list[str]:
    weighted = ["These rates are weighted; the counts of rows are not."] * test.weighted
    if not test.by_class:
        return weighted
    present = sum(each.recall is not None for each in test.by_class)
    untrained = present > sum(each.auc is not None for each in test.by_class)
    return [
        f"Overall, precision, recall, AUC and EER are means over the {present} classes that the "
        "rows have, each against the rest."
        + " A class that did not train has no AUC or EER."
        * untrained,
        *weighted,
    ]


def test_metrics(results: Results) -> list[Table]:
    """Return a table of the runs with test rows, and one of those in which every row trains."""
    tables = []
    for title, has_test in (("Test rows", True), (f"Cross-validated ({OPTIMISTIC})", False)):
        runs = [run for run in results.finished() if bool(run.test) == has_test]
        notes = [INTERVALS_NOTE, *(means_note(runs[-1].figures) if runs else [])]
        rows = ((run, test_cells(run.figures)) for run in runs)
        tables.append(run_table(results, title, TEST_HEADERS, rows, notes))
    return tables


def class_table(test: Evaluation, classes: Sequence[str]) -> Table:
    counts = test.matrix.sum(axis=1).tolist()
    rows = [
        [
            name,
            whole(n),
            percent(one.precision, n),
            percent(one.recall, n),
            area(one.auc, n),
            percent(one.eer, n),
        ]
        for name, n, one in zip(classes, counts, test.by_class or [], strict=False)
    ]
    return Table("Each class", ["Class", "Rows", *TEST_HEADERS[2:]], rows)


def confusion_table(test: Evaluation, classes: Sequence[str]) -> Table:
    """Of two classes it has rates too. Of more it has no rows where it would not fit a screen."""
    if len(classes) == 2:
        called, marks = classes[::-1], (("TP", "FN"), ("FP", "TN"))
        rows = [
            [name, *(_marked(*each, sum(counts)) for each in zip(line, counts, strict=True))]
            for name, line, counts in zip(
                called, marks, test.matrix[::-1, ::-1].tolist(), strict=True
            )
        ]
        notes = []
        if test.eer_threshold is not None:
            notes.append(
                f"The threshold is 0; at {test.eer_threshold:.4g} the two error rates "
                "are equal (the EER)."
            )
        headers = ["True class", *(f"Called {name}" for name in called)]
        return Table("Confusion matrix", headers, rows, notes=notes)
    rows = [
        [name, *map(whole, counts)]
        for name, counts in zip(classes, test.matrix.tolist(), strict=True)
    ]
    table = Table("Confusion matrix", ["True \\ called", *classes], rows)
    return table if fits_screen(table) else replace(table, rows=[])


def _marked(mark: str, count: int, of: int) -> str:
    return f"{mark} {count:,}" + (f" ({percent(count / of, of)})" if of else "")


def answer_tables(results: Results, shown: Run) -> list[Table]:
    matrix = confusion_table(shown.figures, results.data.classes)
    notes = (
        [] if matrix.rows else ["The confusion matrix is too wide for a table: see confusion.png."]
    )
    notes = means_note(shown.figures) + notes
    tables = replace(class_table(shown.figures, results.data.classes), notes=notes), matrix
    where = f"{shown.backend} on the {which_rows(shown)}"
    return [replace(table, title=f"{table.title}: {where}") for table in tables]


_FIGURES: dict[str, tuple[Callable[[Run], float | None], Callable[[float, int], str]]] = {
    "log2 C": (lambda run: run.stages[-1].best.log2_c, "{:.3g}".format),
    "log2 gamma": (
        lambda run: None if run.kernel == LINEAR else run.stages[-1].best.log2_gamma,
        "{:.3g}".format,
    ),
    "Accuracy": (lambda run: run.figures.accuracy, percent),
    "Majority guess": (lambda run: run.figures.majority_accuracy, percent),
    "AUC": (lambda run: run.figures.auc, area),
    "EER": (lambda run: run.figures.eer, percent),
}


def spread(results: Results) -> Table:
    groups: dict[tuple[str, int], list[Run]] = {}
    for run in results.finished():
        groups.setdefault((run.backend, run.train_size), []).append(run)
    rows, measures = [], (min, statistics.median, max, statistics.stdev)
    for (backend, size), runs in groups.items():
        for name, (figure, write) in _FIGURES.items():
            values = [value for run in runs if (value := figure(run)) is not None]
            if len(values) > 1:
                cells = [write(measure(values), runs[0].figures.rows) for measure in measures]
                rows.append([backend, f"{size:,}", name, *cells])
    headers = ["Backend", "Rows", "Figure", "Least", "Median", "Greatest", "Std. dev."]
    notes = [f"Of up to {len(results.settings.seeds)} seeds."]
    return Table("Spread over seeds", headers, rows, 3, notes)
