"""The CPU solver's building blocks, as compiled, against plain NumPy; and its use of memory."""

import tracemalloc

import numba
import numpy as np
import pytest

from krkgpu.backends.protocol import Cell
from krkgpu.errors import InputError
from krkgpu.solver.cpu import lanes
from krkgpu.solver.cpu.lanes import if_less, larger, largest, load, spread, store, tagged, total
from krkgpu.solver.cpu.rbf import exponentials
from krkgpu.solver.memory import least_memory, plan_memory
from tests.support import (
    COARSE,
    assert_certified,
    backend,
    counts,
    fit_all,
    krk_problem,
    random_problem,
)


def every_operation(given, out):
    a, b = load(given, 1), load(given, 9)
    store(out, 0, if_less(a, b, (a + 1.0) / b, 2.0 - b * b))
    store(out, 8, tagged(larger(a, b), 16, 255))
    store(out, 16, spread(total(a)) - largest(b))
    store(out, 24, lanes.power_of_two(a + (1.5 * 2**52 + 1023)))


def test_compiled_lanes_do_what_their_numpy_bodies_say():
    given, plain, compiled = (
        np.random.RandomState(0).randint(-40, 40, 17) / 4 + 0.125,
        *np.zeros((2, 32)),
    )
    every_operation(given, plain)
    numba.njit(every_operation)(given, compiled)
    assert compiled.tolist() == plain.tolist()


def test_the_exponential_is_right_to_the_last_place():
    x = np.concatenate([np.geomspace(1e-18, 299, 40_006), [0.0, 1e9]])
    out = np.empty_like(x)
    numba.njit(lambda x, out: exponentials(x, 1.0, out, len(x)))(x, out)
    assert np.abs(out[:-1] / np.exp(-x[:-1]) - 1).max() <= 2.3e-16 and 0 < out[-1] < 1e-130


@pytest.mark.parametrize("features", [3, 60])
def test_the_least_memory_is_enough_and_is_kept_to(features):
    problem, budget = random_problem(1501, features), least_memory(1501)
    cells = [Cell(c, gamma / features) for c in (1.0, 100.0) for gamma in (0.1, 3.0, 60.0)]
    solver = backend("batch-cpu", jobs=8, memory=budget)
    assert_certified(problem, fit_all(solver, problem, cells))
    tracemalloc.start()
    assert sum(1 for _ in solver.open(problem).cross_validate(cells)) == 6
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= budget + problem.x.nbytes
    with pytest.raises(InputError, match="the least that works"):
        backend("batch-cpu", memory=budget - 1).open(problem)


def test_every_budget_from_the_least_on_has_a_plan():
    for n in (2, 100, 300, 5000, 50_000, 10**6):
        for factor in (1, 1.01, 1.5, 3, 10, 1000):
            plan = plan_memory(n, 100, 64, int(factor * least_memory(n)))
            assert plan.threads >= 1 and plan.slots >= min(n, 256)


def test_100_megabytes_give_the_same_counts():
    problem, stages = krk_problem(5000), []
    for memory in (None, 10**8):
        solver = backend("batch-cpu", memory=memory)
        stages.append(counts(solver, problem, fit_all(solver, problem, COARSE.cells), COARSE))
    assert np.abs(np.subtract(stages[0].correct, stages[1].correct)).max() <= 2
    assert stages[0].best.cell == stages[1].best.cell
