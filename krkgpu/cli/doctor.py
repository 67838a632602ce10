"""What `doctor` does."""

import tempfile
from pathlib import Path

from krkgpu.backends.registry import BACKENDS
from krkgpu.data.loading import load_inputs
from krkgpu.data.options import ReadOptions
from krkgpu.harness.processes import examine
from krkgpu.harness.results import OK, Results
from krkgpu.harness.runner import Benchmark, Observer
from krkgpu.harness.settings import Execution, Settings
from krkgpu.harness.store import Destination
from krkgpu.harness.verdict import is_wrong
from krkgpu.report.figures import digits
from krkgpu.report.render import Document, Table, as_text
from krkgpu.support.machine import describe_machine

# All the chains of the default search, so that a card has as much to share out, but shorter ones.
_SEARCH, _ROWS, _SECONDS = Settings(log2_c=[-1.0, 3.0, 7.0, 11.0], refine=False), 2000, 30.0


def examine_backends(device: int) -> None:
    processes = [examine(name, Execution(device=device)) for name in BACKENDS]
    facts, usable = describe_machine(), [each.name for each in processes if not each.obstacle]
    for process in processes:
        facts |= process.environment
    states = {each.name: ["not usable", ""] for each in processes}
    obstacles = {each.name: str(each.obstacle) for each in processes if each.obstacle}
    notes = [
        f"{', '.join(name for name in obstacles if obstacles[name] == why)}: {why}"
        for why in dict.fromkeys(obstacles.values())
    ]
    verdict, seconds = ["No backend is usable."], {}
    if usable:
        results = _time_search(Execution(backends=usable, device=device, timeout=_SECONDS))
        for run in results.runs:
            if run.status != OK:
                states[run.backend] = ["usable", "no time"]
                notes.append(f"{run.backend}: {run.reason}")
            elif is_wrong(run, results.comparisons):
                states[run.backend] = ["usable", "wrong answer"]
            else:
                seconds[run.backend] = run.seconds["search"][0]
                states[run.backend] = ["usable", f"{digits(seconds[run.backend])} s"]
        verdict = [_advice(usable[0], min(seconds, key=seconds.__getitem__, default=None))]
        notes.append(
            "A usable backend has solved a small problem, checked by the certificate. The search "
            f"is of {len(_SEARCH.log2_c)} values of C by {len(_SEARCH.log2_gamma)} of gamma on "
            f"{_ROWS:,} rows of KRK, timed once after a warm-up, with the answers compared."
        )
    rows = [[name, *state] for name, state in states.items()]
    tables = [
        Table("This machine", ["Name", "Value"], [[*fact] for fact in facts.items()], 2),
        Table("Backends", ["Backend", "State", "Search"], rows, 2, notes),
    ]
    print(as_text(Document("doctor", verdict, tables)), end="")


def _time_search(execution: Execution) -> Results:
    benchmark = Benchmark(load_inputs(None, None, None, ReadOptions()), [_ROWS], _SEARCH, execution)
    with tempfile.TemporaryDirectory() as folder:
        return benchmark.run(Destination(Path(folder)), Observer())[1]


def _advice(automatic: str, fastest: str | None) -> str:
    choice = f"`krkgpu run` will use {automatic}"
    if fastest in (None, automatic):
        return f"{choice}{', which is the fastest here' * bool(fastest)}."
    return f"{choice}, but {fastest} is the fastest here: add --backend {fastest}."
