"""A report's sentences: what to use here, what was measured, and what model came of it."""

from collections import defaultdict
from collections.abc import Sequence

from krkgpu.backends.registry import BACKENDS, GPUS_USED, listing
from krkgpu.benchmarking.checks.verdict import failures, objection
from krkgpu.benchmarking.report.formats.render import FAILURE, WARNING
from krkgpu.benchmarking.report.sections.figures import (
    is_grouped,
    kernel_in_words,
    parameters_of,
)
from krkgpu.benchmarking.report.sections.judgement import best_model, leaks
from krkgpu.benchmarking.report.sections.learning import more_data, score_name, score_text
from krkgpu.benchmarking.report.sections.quality import quality_of
from krkgpu.benchmarking.report.sections.speed import (
    SpeedUp,
    cannot_be_told_apart,
    marked_time,
    median_seconds,
    named_pairs,
    speed_up,
)
from krkgpu.benchmarking.report.sections.usefulness import model_warnings, where_it_errs
from krkgpu.benchmarking.results import FAILED, OK, SKIPPED, Results, Run, baseline_of
from krkgpu.benchmarking.splits.split import kernel_of
from krkgpu.benchmarking.timing.marks import explain_marks, marked
from krkgpu.support.text import counted
from krkgpu.svm.kernel import LINEAR, Kernel
from krkgpu.svm.search import cell_at, edges_reached


def is_about_the_model(results: Results) -> bool:
    """Return whether one backend ran, and finished, so that there is no race to report."""
    ran = {run.backend for run in results.runs if run.status != SKIPPED}
    return len(ran) == 1 and bool(results.finished())


def summary(results: Results) -> list[str]:
    """Answer the question "what should I use here?", failures first."""
    return [*_failure_lines(results), *time_lines(results)]


def model_summary(results: Results) -> list[str]:
    """Answer the question "how good is the model?", failures first."""
    shown = shown_run(results)
    return [
        *_failure_lines(results),
        *_no_model_lines(results),
        _figures(results, shown),
        *where_it_errs(results, shown),
        *best_model(results),
        *more_data(results, shown),
        *leaks(results),
        *_warning_lines(results),
    ]


def _failure_lines(results: Results) -> list[str]:
    return [f"{FAILURE}{line}." for line in failures(results)]


def time_lines(results: Results) -> list[str]:
    """Say which backend to use, how fast each was, and what stands behind those figures."""
    lines = []
    compared = results.finished(results.compared_split)
    if compared:
        where = _at_size(results, compared[0])
        for line in _advice(results, compared) + _speed_lines(results, compared):
            lines.append(f"{line}{where}.")
    if results.parity and results.parity.passed:
        passed = "Parity passed"
        if results.compared_split != results.main_split:
            passed += " wherever two finished"
        lines.append(f"{passed}: the backends gave the same answer, within every limit.")
    return lines + _explained_lines(results) + measured_lines([results]) + absences([results])


def _at_size(results: Results, run: Run) -> str:
    """Return words that give a run's size, if the results have several."""
    if len(results.settings.train_sizes) <= 1:
        return ""
    return f" at {run.train_size:,} rows"


def _advice(results: Results, runs: list[Run]) -> list[str]:
    """Name the fastest backend that may be trusted, or those that cannot be told from it."""
    sound = sorted((run for run in runs if not objection(results, run)), key=median_seconds)
    if len(runs) == 1:
        time = "over an interrupted run" if runs[0].resumed else "with no other backend to compare"
        return [f"{runs[0].backend} searched in {marked_time(runs[0])}, {time}"]
    if len(sound) < 2:
        is_proved = sound and any(c.failed_checks for c in results.comparisons)
        return [f"Of these, only {sound[0].backend} can be trusted here"] if is_proved else []
    fastest = sound[0]
    tied = [fastest]
    has_interval = False
    for other in sound[1:]:
        gain = speed_up(results, fastest, other)
        if isinstance(gain, SpeedUp) and not gain.is_clear:
            tied.append(other)
            has_interval = gain.interval is not None
    if len(tied) > 1:
        advice = cannot_be_told_apart([run.backend for run in tied], has_interval)
    else:
        advice = f"Use {fastest.backend} here: it is the fastest that gave the right answer"
    return [marked(advice, *sound)]


def measured_lines(every: Sequence[Results]) -> list[str]:
    """Say on what hardware the times were taken, and how many stand behind each."""
    runs = [run for results in every for run in results.finished()]
    return [*_fairness_lines(runs), _hardware_line(every, runs), _samples_line(every)]


def _hardware_line(every: Sequence[Results], runs: list[Run]) -> str:
    gpus = [run.environment["gpu"] for run in runs if "gpu" in run.environment]
    places = [_cluster_in_words(run) for run in runs if run.cluster]
    if not places:
        for results in every:
            threads = counted(results.execution.jobs, "thread")
            places.append(f"{threads} of {results.machine['processor']}")
        places += [f"the GPU {gpu}" for gpu in gpus]
    measured = f"Measured on {', and on '.join(dict.fromkeys(places))}."
    if gpus:
        return measured
    if any(run.backend not in BACKENDS for run in runs):
        return f"{measured} No GPU was measured, unless a plug-in uses one."
    return f"{measured} No GPU was measured."


def _cluster_in_words(run: Run) -> str:
    if GPUS_USED in run.environment:
        return f"a Dask cluster of {run.cluster} ({run.environment[GPUS_USED]} GPUs used)"
    return f"a Dask cluster of {run.cluster}"


def _samples_line(every: Sequence[Results]) -> str:
    repeats = every[0].execution.repeats
    if repeats == 1:
        return "Each time is one sample, after a warm-up; --repeats shows their spread."
    line = f"Each time is the median of {repeats} samples, taken in turns."
    if any(results.parity for results in every):
        line += " From four on, a speed-up has its 95% interval in brackets."
    return line


def _fairness_lines(runs: list[Run]) -> list[str]:
    """Explain the marks on times, and say how any backend was called unlike the baseline."""
    lines = [f"{sentence}." for sentence in explain_marks(runs)]
    for run in runs:
        for sentence in run.adaptations:
            lines.append(sentence if run.backend in sentence else f"{run.backend}: {sentence}")
    return list(dict.fromkeys(lines))


def absences(every: Sequence[Results]) -> list[str]:
    """Say once why each backend was skipped or timed out. A failure has a line of its own."""
    backends_by_cause: dict[str, list[str]] = defaultdict(list)
    for results in every:
        for run in results.runs:
            is_asked = run.status == SKIPPED and run.backend in results.execution.backends
            if run.status in (OK, FAILED) or is_asked:
                continue
            what = run.status.replace("_", " ")
            if run.status != SKIPPED:
                what += _at_size(results, run)
            backends_by_cause[f"{what}: {run.reason}"].append(run.backend)
    return [
        f"{' and '.join(dict.fromkeys(backends))} {cause}."
        for cause, backends in backends_by_cause.items()
    ]


def model_lines(results: Results) -> list[str]:
    """Say what was searched and what model came of it, with the warnings beside its figures."""
    if not results.finished():
        return [*_warning_lines(results), *_no_model_lines(results)]
    shown = shown_run(results)
    return [
        _setting_line(results, shown),
        f"{_choice(results, shown)} {_figures(results, shown)}",
        *more_data(results, shown),
        *_warning_lines(results),
        *_passed_over_lines(shown),
        *_edge_lines(results, shown),
        *_no_model_lines(results),
        *_unconverged_lines(results),
    ]


def search_lines(results: Results) -> list[str]:
    """Say of the model what `model_summary` does not."""
    shown = shown_run(results)
    searched = f"{_setting_line(results, shown)} {_choice(results, shown)}"
    return [
        searched,
        *_passed_over_lines(shown),
        *_edge_lines(results, shown),
        *_unconverged_lines(results),
    ]


def _figures(results: Results, run: Run) -> str:
    text = quality_of(run.figures, is_grouped(results)).sentences(has_test=bool(run.test))
    if results.settings.scoring in ("accuracy", "rmse"):
        return text
    score = score_text(results, run.winner.score, run.searched[-1].scored_rows)
    return f"{text} The winner was picked by its held-out {score_name(results)}, which was {score}."


def _warning_lines(results: Results) -> list[str]:
    of_model = model_warnings(results, shown_run(results)) if results.finished() else []
    return [*of_model, *(f"{WARNING}{warning}." for warning in results.warnings)]


def _no_model_lines(results: Results) -> list[str]:
    if results.interim_rows:
        return [
            f"The folder holds a usable model, which has learnt from {results.interim_rows:,} of "
            f"the {results.runs[0].train_size:,} training rows; --resume goes on from there."
        ]
    return [f"No model is saved: {results.no_model}."] if results.no_model else []


def _unconverged_lines(results: Results) -> list[str]:
    return [
        f"{run.backend}: {counted(run.unconverged, 'fit')} did not converge."
        for run in results.finished()
        if run.unconverged and not listing(run.backend).ours
    ]


def _explained_lines(results: Results) -> list[str]:
    """Say where the backends differ although a second solve found both right."""
    passed = [c for c in results.comparisons if not c.failed_checks]
    cells = {(c.seed, c.train_size, cell) for c in passed for cell in c.explained}
    where = []
    if cells:
        where.append(f"{counted(len(cells), 'cell')} of the grid")
    if any(c.refit_explained for c in passed):
        where.append("the refit")
    if not where:
        return []
    why = "the answer is not unique there"
    if any(c.inexact for c in passed):
        why += ", or scikit-learn's rounding to float32 moves it"
    return [
        f"In {' and '.join(where)} the backends differ, but each was checked and is right: {why}."
    ]


def shown_run(results: Results) -> Run:
    """Return the run that speaks for the results: the one whose model is saved, if any is."""
    runs = results.finished(results.main_split)
    return next((run for run in runs if run.backend == results.model_backend), baseline_of(runs))


def winner_of(run: Run, kernel: str) -> str:
    """Return the C and gamma that a run chose, in words."""
    cell = cell_at(run.winner.point, Kernel(1.0, kernel))
    return parameters_of(cell.c, cell.kernel)


def _choice(results: Results, run: Run) -> str:
    choice = f"{run.backend} chose {winner_of(run, results.settings.kernel)}"
    if run.support_vectors is not None:
        choice += f", {counted(run.support_vectors, 'support vector')}"
    return f"{choice}."


def _speed_lines(results: Results, runs: list[Run]) -> list[str]:
    """Set each backend against the baseline, and our two solvers against each other."""
    baseline = baseline_of(runs)
    pairs = list(named_pairs(runs))
    named = [run for run, other, _ in pairs if other is baseline]
    pairs = [pair for pair in pairs if pair[0] is not baseline]
    pairs += [(run, baseline, "") for run in runs if run is not baseline and run not in named]
    ours = [run for run in runs if listing(run.backend).ours and not objection(results, run)]
    # Of our two solvers the slower is set only against the other. The table of gains has the rest.
    slower = max(ours, key=median_seconds) if len(ours) == 2 else None
    return [
        _speed_line(results, run, other, kind)
        for run, other, kind in pairs
        if listing(other.backend).ours or (other is baseline and run is not slower)
    ]


def _speed_line(results: Results, run: Run, other: Run, kind: str) -> str:
    gain = speed_up(results, run, other)
    if not isinstance(gain, SpeedUp):
        return f"The speed-up of {run.backend} over {other.backend} is {gain}"
    claim = f"{run.backend} searched {gain} as fast as {other.backend}"
    if kind:
        claim += f" ({kind})"
    return f"{claim}: {marked_time(run)} against {marked_time(other)}"


def _passed_over_lines(run: Run) -> list[str]:
    count = sum(len(stage.passed_over) for stage in run.searched)
    if not count or run.searched[-1].has_only_free_cells:
        return []
    return [
        f"The search passed over {counted(count, 'setting')} of at least that score, with which "
        "the intercept is free within a wide range."
    ]


def _edge_lines(results: Results, run: Run) -> list[str]:
    edges = edges_reached(run.searched, run.winner)
    if run.searched[-1].has_only_free_cells:  # A warning then advises a larger C.
        edges = [edge for edge in edges if edge != "smallest C"]
    if not edges:
        return []
    options = "--log2c" if results.settings.kernel == LINEAR else "--log2c or --log2g"
    return [
        f"The winner lies on the edge of the range searched, at the {' and the '.join(edges)}; "
        f"a wider {options} may find a better one."
    ]


def _setting_line(results: Results, run: Run) -> str:
    if results.settings.kernel == LINEAR:
        searched = f"{counted(run.cells, 'value')} of C"
    else:
        searched = f"{counted(run.cells, 'setting')} of C and gamma"
    kernel = kernel_in_words(kernel_of(results.settings))
    rows = f"{run.search_size or run.train_size:,} rows"
    if share := results.settings.hold_out:
        rows = f"{rows}, of which {100 * share:g}% were held out"
    else:
        rows = f"{results.settings.folds} folds of {rows}"
    line = f"Searched {searched}{kernel} on {rows}, seed {run.seed}."
    rounds = counted(len(run.rounds), "round")
    if run.search_size:
        line += f" After {rounds} on more rows, the winner was fitted on all {run.train_size:,}."
    elif run.rounds:
        line += f" The winner was on the edge of the grid, and was followed in {rounds}."
    return line
