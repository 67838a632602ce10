"""The standard suite. Changing a workload makes its results incomparable with stored ones."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from krkgpu.benchmarking.harness.folder import Destination
from krkgpu.benchmarking.harness.runner import Benchmark
from krkgpu.benchmarking.settings import Execution, Settings
from krkgpu.support.sparse import stored_values
from krkgpu.svm.defaults import COARSE_LOG2_C, COARSE_LOG2_GAMMA
from krkgpu.tables.generated.synthetic import friedman, generated, text_like
from krkgpu.tables.loading import Inputs, load_inputs, training_rows
from krkgpu.tables.options import DEFAULT_RULES, ReadOptions, Rules
from krkgpu.tables.reading.frames import table_of
from krkgpu.tables.splitting import Size

_COARSE = Settings(refine=False)
# The middle of the coarse grid, for the workloads on which scikit-learn would need over five
# minutes on two cores for all of it.
_CENTRAL = replace(_COARSE, log2_c=[*COARSE_LOG2_C[3:8]], log2_gamma=[*COARSE_LOG2_GAMMA[3:7]])
_LARGE_FIT_SECONDS = 300.0
_DECIMALS = 6  # Machines differ in the last bits of a logarithm, and the data's hash must not.


@dataclass(frozen=True)
class Workload:
    """One benchmark of a suite. Its data is not loaded until its turn comes."""

    name: str  # It is also the name of its folder.
    about: str
    load: Callable[[], Inputs]
    sizes: Callable[[Inputs], list[Size]]
    settings: Callable[[bool], Settings]  # It is told whether the data is for a regression.
    load_by_rules: Callable[[Rules], Inputs] | None = None  # Only data from a file has this.
    timeout: float | None = None  # In seconds, unless the user gives one.

    def benchmark(self, execution: Execution, destination: Destination) -> Benchmark:
        """Load the data, and return the benchmark that is to write into this destination."""
        begun = destination.begun()
        if self.load_by_rules:  # This reads the file, in tables/loading.py.
            inputs = self.load_by_rules(begun.data.rules if begun else DEFAULT_RULES)
        else:
            inputs = self.load()
        execution = replace(execution, timeout=execution.timeout or self.timeout)
        settings = self.settings(not inputs.data.classes)
        return Benchmark(
            inputs, self.sizes(inputs), settings, execution, begun.settings if begun else None
        )


def standard_workloads(quick: bool) -> list[Workload]:
    """Return the workloads of `krkgpu suite`. With `quick`, fewer rows train."""
    return [
        _workload(
            name="krk",
            about="The default search: draw or not",
            train_size=1000 if quick else 5000,
            load=lambda rows: _krk(),
            settings=Settings(refine=not quick),
        ),
        _workload(
            name="krk-18",
            about="The depth of the win",
            train_size=500 if quick else 3000,
            load=lambda rows: _krk(multiclass=True),
            settings=_COARSE,
        ),
        _workload(
            name="board-12",
            about="KRK on 12 x 12 squares",
            train_size=2000 if quick else 20_000,
            load=lambda rows: _krk(board=12),
            settings=_CENTRAL,
        ),
        _workload(
            name="digits",
            about="scikit-learn's images of digits",
            train_size=900 if quick else 1437,
            load=lambda rows: _digits(),
            settings=_COARSE,
        ),
        _workload(
            name="xor",
            about="A fifth of the labels wrong",
            train_size=1000 if quick else 4000,
            load=partial(_synthetic, "xor", features=8),
            settings=_CENTRAL,
        ),
        _workload(
            name="easy",
            about="Wide, and nearly separable",
            train_size=1500 if quick else 8000,
            load=partial(_synthetic, "easy", features=100),
            settings=_CENTRAL,
        ),
        _workload(
            name="text",
            about="Sparse: 50 words a row",
            train_size=1000 if quick else 5000,
            load=_text,
            settings=replace(_CENTRAL, scale="none"),
        ),
        _workload(
            name="linear",
            about="The linear kernel, on noisy labels",
            train_size=400 if quick else 2000,
            load=partial(_synthetic, "linear", features=20),
            settings=replace(_CENTRAL, kernel="linear", log2_gamma=[0.0]),
        ),
        _workload(
            name="friedman",
            about="A regression: Friedman's first problem",
            train_size=200 if quick else 1200,
            load=_friedman,
            settings=Settings.of(regression=True, refine=False, scale="zscore"),
        ),
        _large_fit(
            name="large-noisy",
            about="One large fit, on noisy labels",
            train_size=2000 if quick else 112_000,
            load=partial(_synthetic, "linear", features=20),
            log2_c=0.0,
            log2_gamma=-5.0,
        ),
        _large_fit(
            name="large-checkers",
            about="One large fit, of a fine pattern",
            train_size=2000 if quick else 224_000,
            load=partial(_synthetic, "checkers", features=3),
            log2_c=3.0,
            log2_gamma=1.0,
        ),
    ]


def _workload(
    name: str, about: str, train_size: int, load: Callable[[int], Inputs], settings: Settings
) -> Workload:
    """Return a standard workload. `load` is given the number of rows to generate.

    That is a quarter more than train, to test on. KRK and the digits have a fixed size.
    """
    rows = train_size * 5 // 4
    return Workload(
        name, about, partial(load, rows), lambda inputs: [train_size], lambda regression: settings
    )


def _large_fit(
    name: str,
    about: str,
    train_size: int,
    load: Callable[[int], Inputs],
    log2_c: float,
    log2_gamma: float,
) -> Workload:
    """Return a workload whose search is a single fit, which scores a tenth of the rows."""
    settings = Settings(log2_c=[log2_c], log2_gamma=[log2_gamma], hold_out=0.1)
    return replace(_workload(name, about, train_size, load, settings), timeout=_LARGE_FIT_SECONDS)


def _krk(board: int | None = None, multiclass: bool = False) -> Inputs:
    return load_inputs(None, None, board, ReadOptions(multiclass=multiclass))


def _digits() -> Inputs:
    from sklearn.datasets import load_digits

    x, y = load_digits(return_X_y=True)
    return _as_inputs("digits", x, y)


def _synthetic(name: str, rows: int, features: int) -> Inputs:
    x, y = generated(name, rows, features)
    return _as_inputs(name, x, y.astype(int))


def _text(rows: int) -> Inputs:
    x, y = text_like(rows, 50_000, 50)
    return _as_inputs("text", x, y.astype(int))


def _friedman(rows: int) -> Inputs:
    x, y = friedman(rows)
    return _as_inputs("friedman", x, y.round(_DECIMALS), regression=True)


def _as_inputs(name: str, x: Any, y: Any, regression: bool = False) -> Inputs:
    """Make a named data set of arrays. The features are rounded in place."""
    stored_values(x).round(_DECIMALS, out=stored_values(x))
    reading = ReadOptions(regression=regression, no_groups=True)
    data = training_rows(table_of(x, y), reading)
    return Inputs(replace(data, name=name, notes=[]), None, reading)
