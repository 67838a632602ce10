"""Cases that are hard for the batch solver: python -m bench.solver_cases [speed|convergence]

`speed` sets it against scikit-learn on one thread, with the same memory for both. `convergence`
certifies fits with large faces. Either fails if an answer is wrong.
"""

import itertools
import sys
import time

import numpy as np
from tabulate import tabulate
from threadpoolctl import threadpool_limits

from krkgpu.backends import registry
from krkgpu.benchmarking.checks.parity import EVERY_CELL
from krkgpu.benchmarking.settings import Settings
from krkgpu.support.resources import Resources
from krkgpu.svm.certificate import audit_refit
from krkgpu.svm.defaults import COARSE_LOG2_C
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.problem import Cell, Problem, make_problem
from krkgpu.svm.search import Tally
from krkgpu.tables.generated.synthetic import generated
from krkgpu.tables.splitting import held_out_masks

_PLENTY = 4 * 10**9
# A data set with its rows and features, log2 C, log2 gamma, and a small budget in MB.
_ONE_CELL = [
    ("easy", 8000, 100, 1, -9, 100),
    ("linear", 2000, 500, 1, -9, 20),
    ("noise", 4000, 10, 5, -3, 70),
    ("xor", 4000, 4, 5, 1, 30),
    ("onehot", 4000, 6, 5, -1, 30),
]
_LARGE_FACES = [("noise", 4000, 10, 9), ("xor", 6000, 8, 7), ("xor", 3000, 8, 7)]


def problem_of(name: str, rows: int, features: int, folds: int) -> Problem:
    x, y = generated(name, rows, features)
    splits = [(~held, held) for held in held_out_masks(y, folds)]
    return make_problem(x, y.astype(np.int64), 2, splits, Settings.tol)


def seconds(name: str, problem: Problem, cells: list[Cell], memory: int) -> tuple[float, list[int]]:
    """Time the folds and, of one cell, the refit. Return the counts too."""
    backend, start = registry.create(name, Resources(1, memory)), time.perf_counter()
    parts = Tally(problem, "accuracy").count(backend.open(problem).cross_validate(cells))
    counts = {result.point: sum(result.correct) for _, finished in parts for result in finished}
    if len(cells) == 1:
        backend.open(problem).refit(cells[0])
    return time.perf_counter() - start, [counts[cell.point] for cell in cells]


def race(problem: Problem, cells: list[Cell], memory: int) -> list[float]:
    (ours, our_counts), (theirs, their_counts) = (
        seconds(name, problem, cells, memory) for name in ("batch-cpu", "sklearn")
    )
    assert np.abs(np.subtract(our_counts, their_counts)).max() <= EVERY_CELL.of(len(problem.y))
    return [memory / 1e6, ours, theirs, theirs / ours]


def speed() -> None:
    seconds("batch-cpu", problem_of("noise", 100, 2, 2), [Cell(1.0, Kernel(1.0))], _PLENTY)
    table = []
    for name, rows, features, log2_c, log2_gamma, small in _ONE_CELL:
        problem, cell = (
            problem_of(name, rows, features, 3),
            Cell(2.0**log2_c, Kernel(2.0**log2_gamma)),
        )
        for memory in (_PLENTY, small * 10**6):
            table.append([f"{name} {rows} x {features}", *race(problem, [cell], memory)])
    chain = [Cell(2.0**c, Kernel(1 / 8)) for c in COARSE_LOG2_C]
    table.append(
        ["noise 3000 x 10, every C", *race(problem_of("noise", 3000, 10, 5), chain, _PLENTY)]
    )
    print(tabulate(table, ["Data", "MB", "batch-cpu (s)", "sklearn (s)", "Ratio"], floatfmt=".4g"))


def convergence() -> None:
    table = []
    for (name, rows, features, log2_c), memory in itertools.product(
        _LARGE_FACES, (_PLENTY, 6 * 10**7, 10**7)
    ):
        problem, cell = problem_of(name, rows, features, 2), Cell(2.0**log2_c, Kernel(1 / 8))
        start = time.perf_counter()
        refit = registry.create("batch-cpu", Resources(1, memory)).open(problem).refit(cell)
        took, [found] = (
            time.perf_counter() - start,
            audit_refit(problem, cell.c, refit).certificates,
        )
        assert refit.svm and refit.converged and found.meets(problem.tol)
        free = np.count_nonzero(np.abs(refit.svm.coefficients) < cell.c)
        table.append([f"{name} {rows} x {features}", memory / 1e6, free, took, found.violation])
    print(tabulate(table, ["Data", "MB", "Free rows", "Seconds", "KKT violation"], floatfmt=".4g"))


if __name__ == "__main__":
    with threadpool_limits(1):
        {"speed": speed, "convergence": convergence}[sys.argv[1]]()
