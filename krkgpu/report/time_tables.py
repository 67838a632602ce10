"""Tables of time and memory."""

from krkgpu.harness.results import OK, SKIPPED, Results, Run, baseline_of
from krkgpu.report.document import Table
from krkgpu.report.labels import run_table
from krkgpu.report.numbers import ABSENT, digits, megabytes
from krkgpu.report.speed import median_seconds, speed_up
from krkgpu.report.trust_tables import absences

_PHASES = ("import", "compile", "coarse", "fine", "refit", "evaluate")


def times(results: Results) -> Table:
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
