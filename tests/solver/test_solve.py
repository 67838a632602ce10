"""The solver's front door, a sum other than 0, and data of very unequal sizes."""

import numpy as np
import pytest
from sklearn.svm import OneClassSVM

import krkgpu
from krkgpu.solver.cpu.chains import CpuSolver
from krkgpu.solver.solve import solve
from krkgpu.solver.source import KernelSource, Measure
from krkgpu.solver.task import Chains, Task, solve_all
from krkgpu.support.resources import Resources
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.problem import WHOLE, Cell, make_problem
from tests.support import assert_certified, backend, rbf, unequal_classes

LINEAR = Kernel(1.0, "linear")


def test_solve_fits_every_cell_on_all_rows():
    problem, cells = unequal_classes(120), [rbf(9.0, 0.5), Cell(1.0, LINEAR), rbf(1.0, 0.5)]
    fits = solve(problem, cells)
    assert sorted(cell for part in fits for cell in part.cells) == sorted(cells)
    assert {part.fold for part in fits} == {WHOLE}
    assert_certified(problem, fits)


def test_a_library_solves_on_all_rows_too():
    problem = unequal_classes(120)
    [ours], [theirs] = (
        backend(n).solve(problem, [rbf(9.0, 0.5)]) for n in ("batch-cpu", "sklearn")
    )
    assert theirs.fold == WHOLE and theirs.intercepts == pytest.approx(ours.intercepts, abs=0.01)


@pytest.mark.parametrize("rows", [500, 1500])
def test_a_sum_other_than_zero_gives_the_one_class_svm(rows):
    """At C = 4 its coefficients and its intercept are four times LIBSVM's."""
    x, total = np.random.default_rng(0).normal(size=(rows, 3)), 0.1 * rows
    ones, places = np.ones(rows), np.arange(rows)
    chains = Chains(
        np.array([0, rows]), places, 0 * ones, ones, ones, places, totals=np.array([total])
    )
    task = Task(Kernel(0.1), np.array([1.0, 4.0]), chains, start=ones * (places < total))
    solver = CpuSolver(KernelSource(x, Measure.SQUARED_DISTANCE), 1e-6, rows, 10**8, Resources(1))
    [(_, found)] = solve_all(solver, [task], coefficients=True)
    stock = OneClassSVM(nu=0.1, gamma=0.1, tol=1e-8).fit(x)
    assert found.converged.all()
    assert found.coefficients.sum(axis=1) == pytest.approx([total, 4 * total])
    assert found.scores[1] / 4 == pytest.approx(stock.decision_function(x), abs=1e-4)


def with_a_stray_value(value, rows=200, features=2):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, features))
    y = x[:, 0] + 0.5 * random.normal(size=rows) > 0
    x[0, 0] = value
    return x, y.astype(int)


@pytest.mark.parametrize("value", [1e5, 999_999_999, -999_999_999])
def test_a_stray_value_costs_few_rounds(value):
    problem = make_problem(*with_a_stray_value(value), 2, [], 1e-3)
    [fit] = solve(problem, [Cell(1.0, LINEAR)])
    assert_certified(problem, [fit])
    assert fit.rounds.max() <= 20


@pytest.mark.parametrize("value", [1e9, 1e15])
def test_a_fit_that_rounding_defeats_is_soon_left_to_scikit_learn(value):
    x, y = with_a_stray_value(value, 300, 40)
    [fit] = solve(make_problem(x, y, 2, [], 1e-3), [Cell(1.0, Kernel(1.0, "poly", 3, 1.0))])
    assert fit.converged == [False] and fit.rounds.max() <= 25
    assert not krkgpu.SVC(kernel="poly", gamma=1, coef0=1).fit(x, y).accelerated_
