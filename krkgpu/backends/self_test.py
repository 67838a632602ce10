"""A small problem on which a backend warms up, and on which it can be tested.

Run as a program, it tests the backend and the device that its two arguments name.
"""

import sys

import numpy as np

from krkgpu.backends import registry
from krkgpu.backends.base import Backend
from krkgpu.support.errors import BackendError
from krkgpu.support.resources import Resources
from krkgpu.svm.certificate import certify_fits
from krkgpu.svm.formulation import Regression
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.model import svm_of_rows
from krkgpu.svm.problem import Cell, Fits, Problem, make_problem

_ROWS = 400
_TOL = 1e-3
# Among these cells, one has most rows at a bound, one has more free rows than a working set holds,
# and one is ill-conditioned.
_CELLS = [Cell(c, Kernel(gamma)) for c in (0.5, 64.0) for gamma in (2.0**-6, 0.5, 16.0)]
# Other libraries may solve in float32. A wrong solver misses by about 1.
_OTHERS_VIOLATION = 0.05
_SCORE_ERROR = 1e-2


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
    """Raise BackendError unless the fits pass the certificate and the scores follow from them.

    With `exact`, the fits must meet the tolerance itself, as our own solvers' do.
    """
    problem = small_problem(regression)
    parts = backend.open(problem).cross_validate(_CELLS, coefficients=True)
    fits = [part.on_host() for part in parts]
    _check_certificates(problem, fits, exact)
    _check_scores(problem, fits)


def _check_certificates(problem: Problem, fits: list[Fits], exact: bool) -> None:
    certificates = certify_fits(problem, fits)
    for cell in _CELLS:
        if cell not in certificates:
            raise BackendError(f"the self-test got no fit at {cell}")
        [found] = certificates[cell]
        passes = found.meets(_TOL) if exact else found.violation <= _OTHERS_VIOLATION
        if not passes:
            raise BackendError(
                f"the self-test fails the certificate at {cell} (KKT violation "
                f"{found.violation:.2g}, infeasibility {found.infeasibility:.2g})"
            )


def _check_scores(problem: Problem, fits: list[Fits]) -> None:
    held_out = problem.x[problem.folds[0].held_out]
    for part in fits:
        svms, _ = svm_of_rows(
            part.kernel, problem.x, problem.codes, part.coefficients, part.offsets
        )
        if not np.abs(part.scores - svms.scores(held_out)).max() <= _SCORE_ERROR:
            raise BackendError("the self-test's scores do not follow from its coefficients")


if __name__ == "__main__":
    name, device = sys.argv[1:]
    resources = Resources(jobs=1, device=int(device))
    self_test(registry.create(name, resources), exact=registry.listing(name).ours)
