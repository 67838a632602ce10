"""The results as CSV: one row for each run, with numbers that a spreadsheet can compute with."""

import csv
import io
from collections.abc import Collection, Iterable, Iterator, Sequence

import msgspec

from krkgpu.benchmarking.compare import Change, Comparing
from krkgpu.benchmarking.report.sections.speed import SpeedUp, median_seconds, speed_up
from krkgpu.benchmarking.results import OK, Results, Run, baseline_of
from krkgpu.benchmarking.suites.suite import Suite
from krkgpu.benchmarking.timing.marks import marks_of
from krkgpu.support.text import inert
from krkgpu.svm.kernel import LINEAR
from krkgpu.svm.metrics.classification import Curve, Evaluation
from krkgpu.svm.metrics.regression import RegressionEvaluation

_COLUMNS = (
    "data", "positive", "backend", "seed", "train_size", "status", "reason", "resumed",
    "cluster", "search_seconds", "samples", "baseline", "parity", "speed_up",
    "C", "gamma", "cv_correct", "cv_score", "support_vectors",
    "tp", "fn", "fp", "tn", "accuracy", "majority_accuracy", "precision", "recall", "auc", "eer",
    "max_kkt_violation", "peak_host_bytes", "peak_device_bytes",
)  # fmt: skip
_CLASS_COLUMNS = {
    "positive", "cv_correct", "tp", "fn", "fp", "tn",
    "accuracy", "majority_accuracy", "precision", "recall", "auc", "eer",
}  # fmt: skip
_REGRESSION_COLUMNS = (
    "target", "rmse", "mae", "r2",
    "mean_guess_rmse", "mean_guess_mae", "mean_guess_r2",
)  # fmt: skip
_CHANGE_COLUMNS = (
    "data", "backend", "old_backend", "seed", "train_size", "status", "reason",
    "old_seconds", "new_seconds", "new_over_old", "withheld", "parity", "failed_checks",
    "old_C", "new_C", "old_gamma", "new_gamma", "old_marks", "new_marks",
)  # fmt: skip
_MARK_COLUMNS = ("time_marks", "speed_up_marks", "cores_taken", "fits_handed_back")


def _columns(usual: Sequence[str], every: Collection[Results]) -> list[str]:
    """Return the columns that these results need.

    A regression's come last, so that beside classifications no other column moves.
    """
    if all(results.data.classes for results in every):
        return [*usual, *_MARK_COLUMNS]
    if any(results.data.classes for results in every):
        return [*usual, *_MARK_COLUMNS, *_REGRESSION_COLUMNS]
    names = (*usual, *_MARK_COLUMNS, *_REGRESSION_COLUMNS)
    return [name for name in names if name not in _CLASS_COLUMNS]


def as_csv(results: Results) -> str:
    return _sheet(_columns(_COLUMNS, [results]), _rows(results))


def suite_csv(suite: Suite) -> str:
    rows: list[dict[str, object]] = []
    for entry in suite.record.workloads:
        if entry.name in suite.results:
            rows += [{**row, "workload": entry.name} for row in _rows(suite.results[entry.name])]
        else:
            rows.append({"status": entry.state, "reason": entry.problem, "workload": entry.name})
    return _sheet(_columns((*_COLUMNS, "workload"), suite.results.values()), rows)


def changes_csv(comparing: Comparing) -> str:
    """Return what `compare` found, with a row for each run of NEW."""
    return _sheet(_CHANGE_COLUMNS, _change_rows(comparing))


def suite_changes_csv(shared: dict[str, Comparing], left_out: dict[str, str]) -> str:
    """Return the same for two suites. A workload that is left out has one row, with the reason."""
    rows: list[dict[str, object]] = []
    for name, comparing in shared.items():
        rows += [{**row, "workload": name} for row in _change_rows(comparing)]
    for name, reason in left_out.items():
        rows.append({"status": "left out", "reason": reason, "workload": name})
    return _sheet((*_CHANGE_COLUMNS, "workload"), rows)


def _change_rows(comparing: Comparing) -> Iterator[dict[str, object]]:
    changes = {(change.new.backend, change.new.split): change for change in comparing.changes}
    for run in comparing.new.runs:
        row: dict[str, object] = {
            "data": comparing.new.data.name,
            "backend": run.backend,
            "seed": run.seed,
            "train_size": run.train_size,
            "status": run.status,
            "reason": run.reason,
        }
        if change := changes.get((run.backend, run.split)):
            row |= _change_values(change, comparing.new.settings.kernel)
        elif run.status == OK:
            row["withheld"] = "OLD finished no search on this split"
        yield row


def _change_values(change: Change, kernel: str) -> dict[str, object]:
    values: dict[str, object] = {
        "old_backend": change.old.backend,
        "new_over_old": None if change.time_objection else change.slowdown,
        "withheld": change.time_objection,
        "parity": "failed" if change.failed_checks else "passed",
        "failed_checks": ", ".join(change.failed_checks),
    }
    for when, run in (("old", change.old), ("new", change.new)):
        best = run.winner
        values[f"{when}_seconds"] = median_seconds(run)
        values[f"{when}_marks"] = ", ".join(marks_of(run))
        values[f"{when}_C"] = 2.0**best.log2_c
        values[f"{when}_gamma"] = None if kernel == LINEAR else 2.0**best.log2_gamma
    return values


def _sheet(columns: Sequence[str], rows: Iterable[dict[str, object]]) -> str:
    stream = io.StringIO()
    writer = csv.DictWriter(stream, columns, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for row in rows:
        writer.writerow({column: _field(value) for column, value in row.items()})
    return stream.getvalue()


def _field(value: object) -> object:
    """Keep text, which may be a user's, from being run as a formula."""
    return inert(value) if isinstance(value, str) else value


def _rows(results: Results) -> Iterator[dict[str, object]]:
    positive = results.data.classes[1] if len(results.data.classes) == 2 else None
    for run in results.runs:
        row = {"data": results.data.name, "positive": positive, **vars(run), "cluster": run.cluster}
        row["kernel"] = results.settings.kernel
        row["target"] = results.data.target
        if run.status == OK:
            row |= _answer(results, run)
        yield row


def _answer(results: Results, run: Run) -> dict[str, object]:
    best = run.winner
    baseline = baseline_of(results.finished(run.split))
    row: dict[str, object] = {
        "search_seconds": median_seconds(run),
        "samples": len(run.seconds["search"]),
        "time_marks": ", ".join(marks_of(run)),
        "cores_taken": max((load.taken for load in run.load), default=None),
        "fits_handed_back": run.handed_back.get("search", 0),
        "C": 2.0**best.log2_c,
        "gamma": None if results.settings.kernel == LINEAR else 2.0**best.log2_gamma,
        "cv_correct": best.correct,
        "cv_score": best.score,
    }
    if run.test:
        row |= msgspec.structs.asdict(run.test)
    if isinstance(run.test, Evaluation) and len(run.test.confusion) == 2:
        (row["tn"], row["fp"]), (row["fn"], row["tp"]) = run.test.confusion
    if isinstance(run.test, RegressionEvaluation):
        row |= {f"mean_guess_{name}": value for name, value in vars(run.test.mean_guess).items()}
    if run is not baseline:
        gain = speed_up(results, run, baseline)
        row["baseline"] = baseline.backend
        has_failed = any(each.failed_checks for each in results.comparisons_of(run))
        row["parity"] = "failed" if has_failed else "passed"
        row["speed_up"] = gain.ratio if isinstance(gain, SpeedUp) else gain
        row["speed_up_marks"] = ", ".join(marks_of(run, baseline))
    return row


def roc_csv(run: Run, classes: Sequence[str]) -> str:
    """Return the binned curve or, with more than two classes, the outline of each one's."""

    def points(curve: Curve) -> Iterator[list[str]]:
        return ([f"{x:.8g}", f"{y:.8g}"] for x, y in zip(curve.fpr, curve.tpr, strict=True))

    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    if run.positive_roc and run.positive_roc.binned:
        writer.writerows([["fpr", "tpr"], *points(run.positive_roc.binned)])
    if len(run.class_rocs) > 2:
        writer.writerow(["class", "fpr", "tpr"])
        for name, curves in zip(classes, run.class_rocs, strict=True):
            if curves:
                writer.writerows([inert(name), *point] for point in points(curves.outline))
    return stream.getvalue()
