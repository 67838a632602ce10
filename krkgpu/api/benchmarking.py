"""`krkgpu bench` as a function."""

import tempfile
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from krkgpu.data.frames import table_of
from krkgpu.data.loading import training_rows
from krkgpu.data.options import ReadOptions
from krkgpu.errors import InputError
from krkgpu.harness.experiment import Experiment
from krkgpu.harness.failures import failures
from krkgpu.harness.folder import Destination
from krkgpu.harness.inputs import Inputs, load_inputs
from krkgpu.harness.observer import Observer
from krkgpu.harness.settings import Execution, Settings
from krkgpu.machine import usable_cores
from krkgpu.plain import to_plain
from krkgpu.report.publish import publish
from krkgpu.search import COARSE_LOG2_C, COARSE_LOG2_GAMMA


def benchmark(
    data: str | PathLike[str] | tuple[Any, Any] | None = None,
    *,
    backends: Sequence[str] = (),
    out: str | PathLike[str] | None = None,
    force: bool = False,
    label: str | None = None,
    positive: object = None,
    missing: str = "refuse",
    seed: int = 0,
    train_size: float | None = None,
    stratify: bool = False,
    folds: int = 5,
    scale: str = "zscore",
    log2_c: Sequence[float] = tuple(COARSE_LOG2_C),
    log2_gamma: Sequence[float] = tuple(COARSE_LOG2_GAMMA),
    refine: bool = True,
    scoring: str = "accuracy",
    class_weight: str | None = None,
    tol: float = 1e-3,
    jobs: int | None = None,
    repeats: int = 1,
    certify: bool = False,
) -> dict[str, Any]:
    """Run the experiment on several backends, by default all usable ones.

    `data` is a file, a pair (X, y), or None for the KRK table. `log2_c` and `log2_gamma` list
    every exponent; the other arguments are the options of `krkgpu bench`. Nothing is kept on disk
    unless `out` names a folder.

    Returns the contents of results.json, and under "failures" a line for each reason that the
    command would have had to exit with 1.
    """
    reading = ReadOptions(
        missing=missing, label=label, positive=None if positive is None else str(positive)
    )
    if isinstance(data, tuple | list) and len(data) == 2:
        inputs = Inputs(training_rows(table_of(*data), reading), None, reading)
    elif data is None or isinstance(data, str | PathLike):
        inputs = load_inputs(None if data is None else Path(data), None, None, reading)
    else:
        raise InputError(f"data must be a file, a pair (X, y) or None, not a {type(data).__name__}")
    settings = Settings(
        seeds=[int(seed)],
        stratify=bool(stratify),
        folds=int(folds),
        scale=scale,
        log2_c=[*map(float, log2_c)],
        log2_gamma=[*map(float, log2_gamma)],
        refine=bool(refine),
        tol=float(tol),
        scoring=scoring,
        class_weight=class_weight,
    )
    names = backends.split(",") if isinstance(backends, str) else list(backends)
    execution = Execution(
        backends=names,
        jobs=usable_cores() if jobs is None else int(jobs),
        repeats=int(repeats),
        certify=bool(certify),
    )
    experiment = Experiment(inputs, [train_size], settings, execution)
    with tempfile.TemporaryDirectory() as scratch:
        destination = Destination(Path(out or scratch), force)
        _, results = experiment.conduct(destination, Observer(), publish if out else None)
    return {**to_plain(results), "failures": failures(results)}
