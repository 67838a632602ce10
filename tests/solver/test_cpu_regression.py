"""Regression on the CPU solver, judged by the certificate."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from scipy import sparse
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.preprocessing import scale

from krkgpu.svm.certificate import audit_fits
from krkgpu.svm.formulation import Regression
from krkgpu.svm.problem import make_problem
from krkgpu.svm.search import Tally
from tests.strategies import awkward_cells, awkward_regressions, dot_product_cells
from tests.support import assert_certified, backend, fit_all, rbf


def regression(x, y, epsilon=0.1, folds=3, tol=1e-3):
    held_out = [np.arange(len(y)) % folds == k for k in range(folds)]
    return make_problem(x, y, Regression(epsilon), [(~held, held) for held in held_out], tol)


@settings(max_examples=250)
@given(awkward_regressions(), awkward_cells)
def test_every_fit_meets_the_certificate(problem, cells):
    assert_certified(problem, fit_all(backend("batch-cpu"), problem, cells))


@settings(max_examples=60)
@given(awkward_regressions(), dot_product_cells)
def test_with_the_other_kernels_a_fit_that_is_claimed_is_certified(problem, cells):
    for part in fit_all(backend("batch-cpu"), problem, cells):
        claimed = zip(part.converged, audit_fits(problem, [part]).certificates, strict=True)
        assert all(found.meets(problem.tol) for converged, found in claimed if converged)


def test_a_row_at_zero_counts_on_both_sides():
    x, y = load_diabetes(return_X_y=True)
    problem = regression(scale(x), scale(y), epsilon=0.01)
    assert_certified(problem, fit_all(backend("batch-cpu"), problem, [rbf(0.1, 0.001)]))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_long_chains_from_a_seed_and_on_any_threads(form):
    x, y = make_friedman1(1500, 10, noise=1.0, random_state=0)
    x = np.hstack([x, np.eye(1500, 400)]) if form is not np.asarray else x
    problem, cells = regression(form(x), scale(y)), [rbf(c, g) for c in (1, 30) for g in (0.1, 1)]
    found = []
    for jobs in (1, 3):
        fitter = backend("batch-cpu", jobs).open(problem)
        fits = list(fitter.cross_validate(cells, True, seed=rbf(1, 0.3)))
        found.append(sorted(part.scores.tobytes() for part in fits))
    assert_certified(problem, fits)
    assert found[0] == found[1]


def test_the_certificate_holds_a_fit_to_its_own_tube():
    x, y = make_friedman1(200, random_state=0)
    problem = regression(x, scale(y))
    [part, *_] = fit_all(backend("batch-cpu"), problem, [rbf(10.0, 0.5)])
    for epsilon, passes in ((0.1, True), (0.09, False), (0.11, False)):
        other = replace(problem, formulation=Regression(epsilon))
        assert audit_fits(other, [part]).certificates[0].meets(problem.tol) == passes


def test_leave_one_out_pools_the_errors_of_all_rows():
    x = np.arange(20)[:, None] / 4
    problem = regression(x, np.sin(x[:, 0]), folds=20, tol=1e-8)
    fits = backend("batch-cpu").open(problem).cross_validate([rbf(1.0, 0.5)])
    [result] = [each for _, finished in Tally(problem, "rmse").count(fits) for each in finished]
    assert result.mean_score == pytest.approx(0.0974, abs=1e-4)
