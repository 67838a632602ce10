"""`krkgpu bench` as a function."""

import inspect
import json
import tempfile
import textwrap
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from krkgpu.benchmarking.checks.verdict import failures
from krkgpu.benchmarking.harness.folder import Destination
from krkgpu.benchmarking.harness.runner import Benchmark, Observer
from krkgpu.benchmarking.report.publish import for_a_notebook, publish
from krkgpu.benchmarking.results import Results
from krkgpu.benchmarking.settings import Execution, Settings
from krkgpu.storage.records import from_fields, to_json
from krkgpu.support.errors import InputError
from krkgpu.support.options import converted, options_of
from krkgpu.tables.loading import Inputs, load_inputs, rows_in_memory
from krkgpu.tables.options import ReadOptions

_GROUPS = (Settings, ReadOptions, Execution)


def benchmark(
    data: str | PathLike[str] | tuple[Any, Any] | None = None,
    *,
    backends: Sequence[str] = (),
    out: str | PathLike[str] | None = None,
    force: bool = False,
    seed: int | None = None,
    train_size: float | str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Run the experiment on several backends, by default all usable ones.

    `data` is a file, a pair (X, y), or None for the KRK table. Nothing is kept on disk unless `out`
    names a folder. It returns the contents of results.json, and under "failures" a line for each
    reason that the command would have had to exit with 1. A notebook shows that dict as the report.

    The other arguments are the options of `krkgpu bench`, and None stands for the default. `log2_c`
    and `log2_gamma` list every exponent. `class_weight` is "balanced", or a dict from label to
    weight.
    """
    given = {name: value for name, value in options.items() if value is not None}
    if seed is not None:
        given["seeds"] = [seed]
    if isinstance(given.get("class_weight"), Mapping):
        given["class_weight"] = {str(label): w for label, w in given["class_weight"].items()}
    sizes = given.pop("train_sizes", [train_size])
    for_settings, for_reading, for_execution = (_taken(given, group) for group in _GROUPS)
    if given:
        raise TypeError(f"benchmark() got an unexpected keyword argument {next(iter(given))!r}")

    reading = ReadOptions(**for_reading)
    names = backends.split(",") if isinstance(backends, str) else list(backends)
    execution = Execution(backends=names, **for_execution)
    inputs = _inputs_of(data, reading)
    settings = Settings.of(not inputs.data.classes, **for_settings)
    prepared = Benchmark(inputs, sizes, settings, execution)
    with tempfile.TemporaryDirectory() as scratch:
        observer = _Publisher() if out else Observer()
        _, results = prepared.run(Destination(Path(out or scratch), force), observer)
    return _Shown(json.loads(to_json(results)), failures=failures(results))


_NAMES = ", ".join(f"`{name}`" for group in _GROUPS for name in options_of(group))
benchmark.__doc__ = f"{inspect.getdoc(benchmark)}\n\n" + textwrap.fill(f"They are {_NAMES}.", 100)


def _taken(given: dict[str, Any], group: type) -> dict[str, Any]:
    """Remove the options of one group from those given, and return them in their own types."""
    declared = options_of(group)
    names = [name for name in declared if name in given]
    return {name: converted(name, given.pop(name), declared[name].kind) for name in names}


def _inputs_of(data: Any, reading: ReadOptions) -> Inputs:
    if isinstance(data, tuple | list) and len(data) == 2:
        return Inputs(rows_in_memory(data[0], data[1], reading), None, reading)
    if data is None or isinstance(data, str | PathLike):
        return load_inputs(None if data is None else Path(data), None, None, reading)
    raise InputError(f"data must be a file, a pair (X, y) or None, not a {type(data).__name__}")


class _Shown(dict[str, Any]):
    """A dict that a notebook shows as the report. It is pickled as a plain one."""

    def _repr_html_(self) -> str:
        return for_a_notebook(from_fields(dict(self), Results))

    def __reduce__(self) -> Any:
        return dict, (dict(self),)


class _Publisher(Observer):
    """Writes the report into the folder once the run has finished."""

    def finished(self, folder: Path, results: Results) -> None:
        publish(folder, results)
