"""The few sentences that a report opens with, and which tables follow them."""

import dataclasses

from krkgpu.backends.registry import CARDS_USED, listing
from krkgpu.harness.results import DataSummary, Results, Run, baseline_of
from krkgpu.harness.settings import as_options, in_words
from krkgpu.harness.split import kernel_of
from krkgpu.harness.verdict import failures
from krkgpu.report.figures import area, digits, kernel_in_words, parameters_of, percent
from krkgpu.report.render import Document, Table
from krkgpu.report.speed import SpeedUp, gains, growth, median_seconds, named_pairs, speed_up
from krkgpu.report.tables import (
    answer_tables,
    certificate_table,
    inexact_cells,
    parity_table,
    phases,
    spread,
    test_metrics,
    time_table,
    winners,
)
from krkgpu.support.text import counted
from krkgpu.svm.kernel import LINEAR, Kernel
from krkgpu.svm.search import cell_at, edges_reached


def summary(results: Results) -> list[str]:
    runs = results.finished(results.main_split)
    failed = [f"FAILED: {line}." for line in failures(results)]
    compared = results.finished(results.compared_split)
    where = "" if compared == runs else f" at {compared[0].train_size:,} rows"
    speeds = [line + where + "." for line in _speed_lines(results, compared)] if runs else []
    # What most readers came for is cuML against scikit-learn; after that, failures come first.
    opening = int({"cuml", "sklearn"} <= {run.backend for run in compared})
    lines = speeds[:opening] + failed + speeds[opening:]
    if runs:
        if results.parity and results.parity.passed:
            wherever = " wherever two finished" * bool(where)
            lines.append(
                f"Parity passed{wherever}: the backends gave the same answer, within every limit."
            )
        lines += _explained_lines(results)
        if results.no_model:
            lines.append(f"No model is saved: {results.no_model}.")
        shown = shown_run(results)
        lines += [answer_line(shown), *_edge_lines(shown)]
    lines += [
        f"{run.backend}: {counted(run.unconverged, 'fit')} did not converge."
        for run in results.finished()
        if run.unconverged and not listing(run.backend).ours
    ]
    return [*lines, _setting_line(results)]


def _explained_lines(results: Results) -> list[str]:
    passed = [c for c in results.comparisons if not c.failed_checks]
    cells = {(c.seed, c.train_size, cell) for c in passed for cell in c.explained}
    where = [counted(len(cells), "cell")] * bool(cells)
    where += ["the refit"] * any(c.refit_explained for c in passed)
    if not where:
        return []
    why = "the answer is not unique there"
    if any(c.inexact for c in passed):
        why += ", or scikit-learn's cache in float32 makes it inexact"
    return [
        f"In {' and '.join(where)} the backends differ, but each was checked and is right: {why}."
    ]


def shown_run(results: Results) -> Run:
    """Return the run that speaks for the results: the one whose model is saved, if any is."""
    runs = results.finished(results.main_split)
    return next((run for run in runs if run.backend == results.model_backend), baseline_of(runs))


def answer_line(run: Run) -> str:
    assert run.best and run.figures
    cell = cell_at(run.best.point, Kernel(1.0, run.kernel))
    mean = "mean " * bool(run.figures.by_class)
    vectors = (
        "" if run.support_vectors is None else f", {counted(run.support_vectors, 'support vector')}"
    )
    return (
        f"{run.backend} chose {parameters_of(*cell)}{vectors}."
        f" Test accuracy {percent(run.figures.accuracy)} "
        f"(majority guess {percent(run.figures.majority_accuracy)}), {mean}AUC {area(run.figures.auc)}, "
        f"{mean}EER {percent(run.figures.eer)}."
    )


def _speed_lines(results: Results, runs: list[Run]) -> list[str]:
    baseline, pairs = baseline_of(runs), list(named_pairs(runs))
    named = [run for run, other, _ in pairs if other is baseline] + [
        other for run, other, _ in pairs if run is baseline
    ]
    pairs += [(run, baseline, "") for run in runs if run is not baseline and run not in named]
    return [_speed_line(results, *pair) for pair in pairs]


def _speed_line(results: Results, run: Run, other: Run, kind: str) -> str:
    gain = speed_up(results, run, other)
    if not isinstance(gain, SpeedUp):
        return f"The speed-up of {run.backend} over {other.backend} is {gain}"
    return (
        f"{run.backend} searched {gain} as fast as {other.backend}{f' ({kind})' * bool(kind)}: "
        f"{digits(median_seconds(run))} s against {digits(median_seconds(other))} s"
    )


def _edge_lines(run: Run) -> list[str]:
    edges = edges_reached(run.stages, run.stages[-1].best)
    if not edges:
        return []
    return [
        f"The winner lies on the edge of the range searched, at the {' and the '.join(edges)}; "
        f"a wider --log2c{' or --log2g' * (run.kernel != LINEAR)} may find a better one."
    ]


def _setting_line(results: Results) -> str:
    (seed, rows), execution = results.main_split, results.execution
    runs = results.finished(results.main_split)
    work = f", {counted(runs[0].cells, 'cell')} by {results.settings.folds} folds" if runs else ""
    cards = dict.fromkeys(run.environment["gpu"] for run in runs if "gpu" in run.environment)
    clusters = dict.fromkeys(
        f"On a Dask cluster: {run.cluster}"
        + f" ({run.environment.get(CARDS_USED)} cards used)" * (CARDS_USED in run.environment)
        for run in runs
        if run.cluster
    )
    here = f"{counted(execution.jobs, 'job')} on {results.machine['processor']}"
    hardware = "; ".join([*clusters] or [here, *cards])
    work += kernel_in_words(kernel_of(results.settings))
    return f"{results.data.name}, seed {seed}, {rows:,} training rows{work}. {hardware}."


def compose(results: Results) -> Document:
    tables = [
        time_table(results),
        gains(results),
        growth(results),
        winners(results),
        test_metrics(results),
        *(answer_tables(results, shown_run(results)) if results.finished() else []),
        parity_table(results),
        certificate_table(results),
        inexact_cells(results),
        phases(results),
        spread(results),
    ]
    facts = [[*fact] for fact in environment_facts(results).items()]
    return Document(
        f"krkgpu {results.execution.command}: {results.data.name}",
        summary(results),
        [table for table in tables if table.rows],
        [Table("Environment and settings", ["Name", "Value"], facts, 2)],
    )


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
    return facts | as_options(results.settings) | as_options(results.execution)


def _data_line(data: DataSummary) -> str:
    classes = f"{len(data.classes)} classes"
    if data.positives is not None:
        classes = f"{data.positives:,} of class {data.classes[1]}"
    return f"{data.name}: {data.rows:,} rows, {data.features:,} features, {classes}"
