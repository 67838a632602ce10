"""The command `doctor`: which backends work on this machine, and how fast each is."""

import tempfile
from collections import defaultdict
from pathlib import Path

from krkgpu.backends.registry import BACKENDS, DEFAULT_ORDER
from krkgpu.benchmarking.checks.verdict import is_wrong
from krkgpu.benchmarking.harness.folder import Destination
from krkgpu.benchmarking.harness.runner import Benchmark, Observer
from krkgpu.benchmarking.report.formats.render import Document, Table, as_text
from krkgpu.benchmarking.report.sections.speed import CLEAR_GAIN, cannot_be_told_apart, marked_time
from krkgpu.benchmarking.results import OK, Results, Run
from krkgpu.benchmarking.settings import Execution, Settings
from krkgpu.benchmarking.timing.marks import explain_marks, marked
from krkgpu.benchmarking.timing.processes import BackendProcess, examine
from krkgpu.support.machine import describe_machine
from krkgpu.tables.loading import load_inputs
from krkgpu.tables.options import ReadOptions

# Every gamma of the default search, so that a GPU has as much to share out, but fewer values of C.
_SEARCH = Settings(log2_c=[-1.0, 3.0, 7.0, 11.0], refine=False)
_ROWS = 2000
_SECONDS = 30.0


def examine_backends(device: int) -> None:
    """Put every backend through its self-test, time those that pass, and print what was found."""
    processes = [examine(name, Execution(device=device)) for name in BACKENDS]
    usable = [process.name for process in processes if not process.obstacle]
    rows = {process.name: [process.name, "not usable", ""] for process in processes}
    notes = _notes_on_obstacles(processes)
    advice = "No backend is usable."
    if usable:
        results = _time_search(Execution(backends=usable, device=device, timeout=_SECONDS))
        for run in results.runs:
            rows[run.backend] = [run.backend, "usable", _search_outcome(run, results)]
        notes += _notes_on_search(results)
        advice = marked(_advice(usable, results), *results.finished()) + "."
    backends = Table(
        "Backends", ["Backend", "State", "Search"], list(rows.values()), text_columns=2, notes=notes
    )
    print(as_text(Document("doctor", [advice], [_machine_table(processes), backends])), end="")


def _machine_table(processes: list[BackendProcess]) -> Table:
    facts = describe_machine()
    for process in processes:
        facts |= process.environment
    rows = [[name, value] for name, value in facts.items()]
    return Table("This machine", ["Name", "Value"], rows, text_columns=2)


def _notes_on_obstacles(processes: list[BackendProcess]) -> list[str]:
    """Give each reason once, with all the backends that it stops."""
    names_by_reason = defaultdict(list)
    for process in processes:
        if process.obstacle:
            names_by_reason[str(process.obstacle)].append(process.name)
    return [f"{', '.join(names)}: {reason}" for reason, names in names_by_reason.items()]


def _time_search(execution: Execution) -> Results:
    benchmark = Benchmark(load_inputs(None, None, None, ReadOptions()), [_ROWS], _SEARCH, execution)
    with tempfile.TemporaryDirectory() as folder:
        return benchmark.run(Destination(Path(folder)), Observer())[1]


def _search_outcome(run: Run, results: Results) -> str:
    if run.status != OK:
        return "no time"
    if is_wrong(run, results.comparisons):
        return "wrong answer"
    return marked_time(run)


def _notes_on_search(results: Results) -> list[str]:
    notes = [f"{run.backend}: {run.reason}" for run in results.runs if run.status != OK]
    notes += [f"{sentence}." for sentence in explain_marks(results.finished())]
    notes.append(
        "A usable backend has solved a small problem, checked by the certificate. The search "
        f"is of {len(_SEARCH.log2_c)} values of C by {len(_SEARCH.log2_gamma)} of gamma on "
        f"{_ROWS:,} rows of KRK, timed once after a warm-up, with the answers compared."
    )
    return notes


def _advice(usable: list[str], results: Results) -> str:
    """Say which backend `krkgpu run` will choose, and whether another is faster."""
    automatic = next((name for name in usable if name in DEFAULT_ORDER), None)
    if automatic is None:
        return f"`krkgpu run` needs --backend {usable[0]} here"
    choice = f"`krkgpu run` will use {automatic}"
    seconds = {
        run.backend: run.seconds["search"][0]
        for run in results.finished()
        if not is_wrong(run, results.comparisons)
    }
    if not seconds:
        return choice
    fastest = min(seconds, key=lambda name: seconds[name])
    tied = [name for name in seconds if seconds[name] <= CLEAR_GAIN * seconds[fastest]]
    if automatic not in tied:
        return f"{choice}, but {fastest} is the fastest here: add --backend {fastest}"
    if len(tied) > 1:
        return f"{choice}. {cannot_be_told_apart(tied)} with `krkgpu bench`"
    return f"{choice}, which is the fastest here"
