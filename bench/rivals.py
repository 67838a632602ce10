"""Whether the race is fair to the rivals: python -m bench.rivals [plugin | intelex]

`plugin` times scikit-learn's own classes as plug-ins against the `sklearn` backend; the speeds
should be within 0.8 to 1.25 of each other. `intelex` times Intel's extension with the jobs within
each fit and across fits, which `Intelex.across_fits` chooses between. With no argument both run.

Each times the cross-validation of a few cells of the suite's workloads, on all the cores. The two
sides take turns, and the tables give their medians.
"""

import os
import statistics
import sys
import time
from typing import NamedTuple

from tabulate import tabulate
from threadpoolctl import threadpool_limits

from krkgpu.backends import registry
from krkgpu.backends.base import Backend
from krkgpu.backends.libraries.intelex import Intelex
from krkgpu.benchmarking.splits.split import make_split
from krkgpu.benchmarking.suites.workloads import standard_workloads
from krkgpu.support.machine import usable_cores
from krkgpu.support.resources import Resources
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.problem import Cell, Problem

_FAIR_RATIOS = (0.8, 1.25)


class Case(NamedTuple):
    """One of the suite's workloads, with a grid that takes a few seconds."""

    workload: str
    quick: bool
    log2_c: tuple[int, ...] = (-1, 1, 3, 5, 7)
    log2_gamma: tuple[int, ...] = (-9, -7, -5, -3)

    def load(self) -> tuple[Problem, list[Cell]]:
        [workload] = [each for each in standard_workloads(self.quick) if each.name == self.workload]
        inputs = workload.load()
        [rows] = workload.sizes(inputs)
        split = make_split(inputs.data, None, workload.settings, seed=0, train_size=rows)
        name = split.kernel.name
        kernels = {Kernel.of(name, 2.0**k, degree=1, coef0=0) for k in self.log2_gamma}
        cells = [Cell(2.0**k, kernel) for k in self.log2_c for kernel in sorted(kernels)]
        return split.problem, cells


_PLUGIN_CASES = {
    "Two classes": Case("xor", quick=True),
    "Many classes": Case("krk-18", quick=True),
    "Sparse rows": Case("text", quick=True, log2_c=(1, 5), log2_gamma=(-5,)),
    "Regression": Case("friedman", quick=False),
}
# At their full sizes, since small fits would favour the processes.
_INTELEX_CASES = [
    Case(name, quick=False, log2_c=(1, 5), log2_gamma=(-7,))
    for name in ("krk", "krk-18", "board-12", "digits", "easy", "text", "linear", "friedman")
]


def search_seconds(backend: Backend, problem: Problem, cells: list[Cell]) -> float:
    backend.prepare(problem, cells[0].kernel)
    start = time.perf_counter()
    fits = sum(1 for _ in backend.open(problem).cross_validate(cells))
    seconds = time.perf_counter() - start
    assert fits == len(cells) * len(problem.folds) and not backend.handed_back()
    return seconds


def medians_in_turns(
    backends: list[Backend], problem: Problem, cells: list[Cell], turns: int
) -> list[float]:
    samples = [[search_seconds(each, problem, cells) for each in backends] for _ in range(turns)]
    return [statistics.median(its_samples) for its_samples in zip(*samples, strict=True)]


def race_plugin() -> bool:
    """Print the table, and return whether every ratio is fair."""
    resources = Resources(usable_cores())
    rows = []
    for kind, case in _PLUGIN_CASES.items():
        problem, cells = case.load()
        plugin = "sklearn.svm:SVR" if problem.formulation.is_regression else "sklearn.svm:SVC"
        backends = [registry.create("sklearn", resources), registry.create(plugin, resources)]
        baseline, as_plugin = medians_in_turns(backends, problem, cells, turns=5)
        rows.append([kind, len(problem.y), baseline, as_plugin, baseline / as_plugin])
    titles = ["Problem", "Rows", "sklearn (s)", "Plug-in (s)", "Plug-in's speed"]
    print(tabulate(rows, titles, floatfmt=".3g"), end="\n\n", flush=True)
    lowest, highest = _FAIR_RATIOS
    return all(lowest <= row[-1] <= highest for row in rows)


def race_intelex() -> None:
    within = Intelex(Resources(usable_cores()))
    within.across_fits = False
    across = Intelex(Resources(usable_cores()))
    across.across_fits = True
    rows = []
    for case in _INTELEX_CASES:
        problem, cells = case.load()
        within_seconds, across_seconds = medians_in_turns([within, across], problem, cells, turns=2)
        gain = within_seconds / across_seconds
        rows.append([case.workload, len(problem.y), within_seconds, across_seconds, gain])
    titles = ["Workload", "Rows", "Within (s)", "Across (s)", "Within / across"]
    print(tabulate(rows, titles, floatfmt=".3g"))
    mean = statistics.geometric_mean(row[-1] for row in rows)
    print(f"Geometric mean on {usable_cores()} cores: {mean:.3g}; above 1, across fits is faster.")


def main(parts: list[str]) -> None:
    if not set(parts) <= {"plugin", "intelex"}:
        sys.exit(__doc__)
    # As in a backend's own process, the libraries beneath it get one thread each.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    threadpool_limits(1)
    is_fair = race_plugin() if "plugin" in parts else True
    if "intelex" in parts:
        race_intelex()
    if not is_fair:
        sys.exit(f"A plug-in's speed is outside {_FAIR_RATIOS}.")


if __name__ == "__main__":
    main(sys.argv[1:] or ["plugin", "intelex"])
