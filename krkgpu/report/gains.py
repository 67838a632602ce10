"""The two kinds of gain, kept apart: what the hardware gives, and what the method gives."""

from collections.abc import Iterator

from krkgpu.harness.results import Results, Run
from krkgpu.report.document import Table
from krkgpu.report.labels import run_table
from krkgpu.report.speed import speed_up

# A backend, the one that it is set against, and what differs between them.
_PAIRS = (
    ("cuml", "sklearn", "hardware"),
    ("cuml-f32", "sklearn", "hardware, in float32"),
    ("batch-gpu", "batch-cpu", "hardware"),
    ("batch-cpu", "sklearn", "method"),
    ("batch-gpu", "cuml", "method"),
    ("batch-gpu", "sklearn", "hardware and method"),
)


def named_pairs(runs: list[Run]) -> Iterator[tuple[Run, Run, str]]:
    for name, other, kind in _PAIRS:
        for run in runs:
            rivals = [each for each in runs if (each.backend, each.split) == (other, run.split)]
            if run.backend == name and rivals:
                yield run, rivals[0], kind


def gains(results: Results) -> Table:
    rows = (
        (run, [other.backend, kind, str(speed_up(results, run, other))])
        for run, other, kind in named_pairs(results.finished())
    )
    return run_table(results, "Gains", ["Against", "Gain from", "Speed-up"], rows, text_columns=2)
