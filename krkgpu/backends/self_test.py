"""The one test of whether a backend works here, and the small problem that it is given.

`run`, `doctor`, `survey` and the estimators all call it, each in a process that can be killed.
"""

import numpy as np

from krkgpu.backends import registry
from krkgpu.backends.base import Backend
from krkgpu.support.errors import BackendError, describe
from krkgpu.support.resources import Resources
from krkgpu.svm.formulation import Regression
from krkgpu.svm.judge import fits_of, judge
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.problem import Cell, Problem, make_problem

# A GPU that this code has never met may hang. The time covers import and compilation too.
SELF_TEST_SECONDS = 180.0

_ROWS = 400
_TOL = 1e-3
_LIBRARY_TOL = 5e-3  # Other libraries are judged by this, since they may solve in float32.
# Among these cells, one has most rows at a bound, one has more free rows than a working set holds,
# and one is ill-conditioned.
_CELLS = [Cell(c, Kernel(gamma)) for c in (0.5, 64.0) for gamma in (2.0**-6, 0.5, 16.0)]


def small_problem(regression: bool = False) -> Problem:
    random = np.random.RandomState(0)
    x = random.normal(size=(_ROWS, 3))
    y = x[:, 0] * x[:, 1] + 0.3 * random.normal(size=_ROWS)
    held_out = np.arange(_ROWS) % 5 == 0
    folds = [(~held_out, held_out)]
    if regression:
        return make_problem(x, y, Regression(epsilon=0.1), folds, _TOL)
    return make_problem(x, (y > 0.2).astype(np.int64), 2, folds, _TOL)


def self_test(backend: Backend, exact: bool, regression: bool = False) -> None:
    """Raise BackendError unless every fit is right. Our own solvers' must be `exact`."""
    problem = small_problem(regression)
    parts = backend.open(problem).cross_validate(_CELLS, coefficients=True)
    fits = {cell: fit for part in parts for cell, fit in fits_of(problem, part)}
    for cell in _CELLS:
        if cell not in fits:
            raise BackendError(f"the self-test got no fit at {cell}")
        if fault := judge(fits[cell], _TOL if exact else _LIBRARY_TOL, exact=exact).fault:
            raise BackendError(f"the self-test fails at {cell}: {fault}")


class SelfTester:
    """The object that a Worker holds, in order to test a backend in a process of its own."""

    def test(self, name: str, device: int) -> None:
        backend = registry.create(name, Resources(jobs=1, device=device))
        self_test(backend, exact=registry.listing(name).ours)

    def error_for_parent(self, error: Exception) -> Exception:
        return BackendError(describe(error))
