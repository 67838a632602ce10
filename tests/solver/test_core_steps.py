"""Each step of the C++ core, against the plain NumPy of its derivation in docs/solver.md.

steps.cpp includes the headers that ship. Kernel entries and scores are checked through the library
itself, in test_cpu.py and test_cpu_threads.py.
"""

import ctypes
from ctypes import c_double, c_int64, c_void_p
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from krkgpu.solver.cpu import build, library
from krkgpu.solver.cpu.structs import FloatSpan, Struct, padded
from krkgpu.solver.method import RIDGE
from tests.support import backend, built_once, rbf, whole_problem

ROWS = 37  # They span several panels of the factor.


class Given(Struct):
    _fields_ = (
        ("rows", c_int64),
        *((name, FloatSpan) for name in ("entries", "diagonal", "y", "beta", "g", "lo", "hi")),
    )


def call(function, *arguments):
    def in_c(value):
        if isinstance(value, np.ndarray):
            return c_void_p(value.ctypes.data)
        return {int: c_int64, float: c_double}.get(type(value), lambda same: same)(value)

    return function(*map(in_c, arguments))


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    options = build.Target.here().instruction_sets[library.instruction_set()]
    source = Path(__file__).with_name("steps.cpp")
    path = built_once(tmp_path_factory, "steps", source, [*options, "-DKRKGPU_CHECK_BOUNDS"])
    loaded = ctypes.CDLL(str(path))
    loaded.create.restype = c_void_p
    return loaded


class Point:
    """A problem and a point of it, in NumPy and in the core."""

    def __init__(self, steps, kernel, beta, g, lo, hi, y=None):
        self.steps, self.kernel, self.rows = steps, kernel, len(kernel)
        self.beta, self.g, self.lo, self.hi = (np.array(each, float) for each in (beta, g, lo, hi))
        padding = (0, padded(self.rows) - self.rows)
        vectors = {"beta": self.beta, "g": self.g, "lo": self.lo, "hi": self.hi}
        vectors |= {"y": np.sign(self.beta) if y is None else y, "diagonal": kernel.diagonal()}
        vectors = {name: np.pad(values, padding) for name, values in vectors.items()}
        self._given = Given(rows=self.rows, entries=np.pad(kernel, padding), **vectors)
        self._memory = np.empty(10**6, np.uint8)
        self._state = c_void_p(call(steps.create, self._memory, 10**6, ctypes.byref(self._given)))

    def do(self, step, *arguments):
        call(getattr(self.steps, step), self._state, *arguments)
        return self

    def read(self, step, *arguments, count=None):
        out = np.zeros(padded(self.rows))
        self.do(step, *arguments, out)
        return out[: count or self.rows]

    def members(self):
        beta = np.zeros(padded(self.rows))
        return beta[: self.rows], self.read("read_members", beta)

    def started(self, rows=None):
        return self.do("choose_first", rows or self.rows).do("start_descent")

    def factor(self, size):
        """Return U, with its ones, and the diagonal of D."""
        u = np.eye(size)
        return u, self.read("read_factor", size, u, count=size)


def random_point(steps, rows=ROWS, bound=1.0):
    random = np.random.RandomState(0)
    x = random.normal(size=(rows, 6))
    kernel = np.exp(-0.2 * ((x[:, None] - x) ** 2).sum(axis=2))
    beta, g = random.uniform(-0.5, 0.5, (2, rows))
    return Point(steps, kernel, beta, g, np.full(rows, -bound), np.full(rows, bound))


def with_some_bounded(point):
    beta = point.beta.copy()
    beta[::3] = np.sign(beta[::3])
    return Point(point.steps, point.kernel, beta, point.g, point.lo, point.hi)


def with_ridge(kernel):
    return kernel + RIDGE * np.diag(kernel.diagonal())


def newton_step(kernel, g, deficit):
    """Solve K d + b = g and sum(d) = deficit as one dense system, and return d."""
    ones = np.ones((len(g), 1))
    system = np.block([[with_ridge(kernel), ones], [ones.T, 0.0]])
    return np.linalg.solve(system, np.append(g, deficit))[:-1]


def close(actual, expected):
    assert_allclose(actual, expected, rtol=0, atol=1e-9, equal_nan=False)


def test_the_exponential_is_right_to_the_last_place(steps):
    x = np.concatenate([np.geomspace(1e-18, 36.99, 40_004), [0.0, 37.01, 1e9, 1e300]])
    out = x.copy()
    call(steps.exponentials, out, len(out), -37.0)
    assert np.abs(out[:-3] / np.exp(-x[:-3]) - 1).max() <= 2.3e-16 and not out[-3:].any()


def test_the_survey(steps):
    point = with_some_bounded(random_point(steps))
    can_rise, can_fall = point.beta < point.hi, point.beta > point.lo
    free = can_rise & can_fall
    expected = [point.g[can_rise].max(), point.g[can_fall].min(), free.sum(), point.g[free].mean()]
    close(point.read("read_survey", count=4), expected)


def test_each_bucket_gives_its_worst_violator_in_either_direction(steps):
    point, buckets = with_some_bounded(random_point(steps, rows=150)), 16
    expected = set()
    for bucket in range(buckets):
        rows = np.arange(bucket, 150, buckets)
        rising, falling = rows[point.beta[rows] < 1], rows[point.beta[rows] > -1]
        expected |= {rising[point.g[rising].argmax()], falling[point.g[falling].argmin()]}
    assert set(np.flatnonzero(point.read("choose_violators", 2 * buckets))) == expected


def test_the_warm_start_takes_the_best_scale_along_the_ray(steps):
    drawn = random_point(steps)
    kernel, beta, z = drawn.kernel, drawn.beta, np.sign(drawn.beta)
    beta[0] = z[0]  # One row is at its bound.
    point = Point(steps, kernel, beta, z - kernel @ beta, drawn.lo, drawn.hi)
    scales = np.linspace(1, 8, 7001)
    objective = scales * (z @ beta) - scales**2 * (beta @ kernel @ beta) / 2
    best = scales[objective.argmax()]
    assert 1 < best < 8
    assert point.read("read_scale", 8.0, count=1) == pytest.approx(best, abs=1e-3)


def test_smo_takes_the_partner_and_the_step_that_gain_most(steps):
    point = random_point(steps, bound=100.0)  # No step is cut short.
    kernel, i = point.kernel, point.g.argmax()
    others = np.delete(np.arange(ROWS), i)
    curvatures = 2 - 2 * kernel[i, others]
    best = ((point.g[i] - point.g[others]) ** 2 / curvatures).argmax()
    j = others[best]
    move = np.zeros(ROWS)
    move[[i, j]] = np.array([1, -1]) * (point.g[i] - point.g[j]) / curvatures[best]
    beta, g = point.do("choose_first", ROWS).do("smo_step").members()
    close(beta, point.beta + move)
    close(g, point.g - kernel @ move)


@pytest.mark.parametrize(("rows", "old"), [(ROWS, 19), (100, 3)])
def test_appending_rows(steps, rows, old):
    point = random_point(steps, rows)
    kernel = point.kernel
    old_u, old_d = point.started(old).factor(old)
    u, d = point.started().factor(rows)
    x = np.linalg.solve(old_u.T, kernel[:old, old:]) / old_d[:, None]
    corner = with_ridge(kernel[old:, old:]) - x.T @ np.diag(old_d) @ x
    close(u[:old, :old], old_u)
    close(u[:old, old:], x)
    close(u[old:, old:].T @ np.diag(d[old:]) @ u[old:, old:], corner)
    close(u.T @ np.diag(d) @ u, with_ridge(kernel))


@pytest.mark.parametrize("size", [1.0, 1e-18])
def test_the_pivot_of_a_duplicate_row_keeps_to_its_floor(steps, size):
    zeros, ones = np.zeros(3), np.ones(3)
    _, d = Point(steps, np.full((3, 3), size), zeros, zeros, -ones, ones).started().factor(3)
    assert (d[1:] >= RIDGE * size).all() and (d[1:] <= 3 * RIDGE * size).all()


@pytest.mark.parametrize("deficit", [0.0, 0.3])
def test_the_direction_solves_the_system_with_the_intercept(steps, deficit):
    point = random_point(steps).started()
    close(point.read("find_direction", deficit), newton_step(point.kernel, point.g, deficit))


@pytest.mark.parametrize("dropped", [[0], [11], [36], [3, 30, 8, 9, 17, 21]])
def test_dropping_rows_leaves_the_factor_and_the_solutions_of_the_rest(steps, dropped):
    point = random_point(steps).started().do("drop", np.array(dropped), len(dropped))
    kept = np.setdiff1d(np.arange(ROWS), dropped)
    kernel = point.kernel[np.ix_(kept, kept)]
    close(point.read("find_direction", 0.0)[kept], newton_step(kernel, point.g[kept], 0.0))
    u, d = point.do("close_holes").factor(len(kept))
    close(u.T @ np.diag(d) @ u, with_ridge(kernel))


def test_one_solve_and_a_running_sum_give_all_rotations(steps):
    """This is how the CUDA solver finds them."""
    point, k = random_point(steps).started(), 5
    u, d = point.factor(ROWS)
    below = slice(k + 1, ROWS)
    p = np.linalg.solve(u[below, below].T, u[k, below])
    t = 1 / d[k] + np.cumsum(np.append(0.0, p * p / d[below]))
    keep = t[:-1] / t[1:]
    close(point.do("drop", np.array([k]), 1).factor(ROWS)[1][below], d[below] / keep)


@pytest.mark.parametrize("most", [1, 4])
def test_the_step_after_a_blocked_one_needs_no_new_gradient(steps, most):
    point = random_point(steps).started()
    point.read("find_direction", 0.0)
    beta = point.read("step_and_drop", most)
    free = np.flatnonzero(np.abs(beta) < 1)
    assert (np.abs(beta) == 1).sum() == most == ROWS - len(free)
    deficit = float(point.beta.sum() - beta.sum())
    assert (abs(deficit) > 1e-6) == (most > 1)
    g = point.g - point.kernel @ (beta - point.beta)
    expected = newton_step(point.kernel[np.ix_(free, free)], g[free], deficit)
    close(point.read("find_direction", deficit)[free], expected)


def test_a_descent_ends_at_the_optimum_of_the_rows_that_stay_free(steps):
    point = random_point(steps)
    beta, g = point.do("choose_first", ROWS).do("descend").members()
    free = np.abs(beta) < 1
    assert 1 < free.sum() < ROWS and (np.abs(beta) <= 1).all()
    close(beta.sum(), point.beta.sum())
    close(g, point.g - point.kernel @ (beta - point.beta))
    close(g[free], g[free].mean())


def test_the_worked_example(steps):
    kernel = (np.eye(3) + 1) / 2
    beta = np.array([-1, 3 / 4, 1 / 4])
    g = np.array([-1, 1, 1]) - kernel @ beta
    close(g, [-1 / 2, 5 / 8, 7 / 8])
    point = Point(steps, kernel, beta, g, lo=[-2, 0, 0], hi=[0, 2, 2]).started()
    u, d = point.factor(3)
    close(u, [[1, 1 / 2, 1 / 2], [0, 1, 1 / 3], [0, 0, 1]])
    close(d, [1, 3 / 4, 2 / 3])
    close(point.read("find_direction", 0.0), [-5 / 3, 7 / 12, 13 / 12])
    close(point.read("step_and_drop", 1), [-2, 11 / 10, 9 / 10])
    u, d = point.factor(3)
    close(u[1:, 1:], [[1, 1 / 2], [0, 1]])
    close(d[1:], [1, 3 / 4])
    close(point.read("find_direction", 0.0), [0, -1 / 10, 1 / 10])


def test_the_whole_solver_ends_where_the_worked_example_does():
    triangle = [[0, 0], [1, 0], [1 / 2, np.sqrt(3) / 2]]
    problem = whole_problem(triangle, [0, 1, 1], tol=1e-10)
    svm = backend("batch-cpu").open(problem).refit(rbf(2.0, np.log(2))).svm
    close(svm.coefficients, [[-2, 1, 1]])
    close(svm.intercepts, [1 / 2])
