"""The few sentences that a report opens with."""

from krkgpu.harness.failures import failures
from krkgpu.harness.results import Results, Run, baseline_of
from krkgpu.report.gains import named_pairs
from krkgpu.report.numbers import area, digits, parameter, percent
from krkgpu.report.speed import SpeedUp, median_seconds, speed_up
from krkgpu.search import edges_reached
from krkgpu.text import counted


def verdict(results: Results) -> list[str]:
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
        shown = shown_run(results)
        lines += [answer_line(shown), *_edge_lines(shown)]
    lines += [
        f"{run.backend}: {counted(run.unconverged, 'fit')} did not converge."
        for run in results.finished()
        if run.unconverged
    ]
    return [*lines, _setting_line(results)]


def shown_run(results: Results) -> Run:
    """Return the run that speaks for the results: the one whose model is saved, if any is."""
    runs = results.finished(results.main_split)
    return next((run for run in runs if run.backend == results.model_backend), baseline_of(runs))


def answer_line(run: Run) -> str:
    assert run.best and run.test
    vectors = (
        "" if run.support_vectors is None else f", {counted(run.support_vectors, 'support vector')}"
    )
    return (
        f"{run.backend} chose C = {parameter(run.best.log2_c)}, gamma = "
        f"{parameter(run.best.log2_gamma)}{vectors}. Test accuracy {percent(run.test.accuracy)} "
        f"(majority guess {percent(run.test.majority_accuracy)}), AUC {area(run.test.auc)}, "
        f"EER {percent(run.test.eer)}."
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
        "a wider --log2c or --log2g may find a better one."
    ]


def _setting_line(results: Results) -> str:
    (seed, rows), execution = results.main_split, results.execution
    runs = results.finished(results.main_split)
    work = f", {counted(runs[0].cells, 'cell')} by {results.settings.folds} folds" if runs else ""
    cards = dict.fromkeys(run.environment["gpu"] for run in runs if "gpu" in run.environment)
    clusters = dict.fromkeys(f"On a Dask cluster: {run.cluster}" for run in runs if run.cluster)
    here = f"{counted(execution.jobs, 'job')} on {results.machine['processor']}"
    hardware = "; ".join([*clusters] or [here, *cards])
    return f"{results.data.name}, seed {seed}, {rows:,} training rows{work}. {hardware}."
