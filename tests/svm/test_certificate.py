import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from krkgpu.svm.certificate import audit
from krkgpu.svm.kernel import DistancesTo, Kernel, centre_of
from krkgpu.svm.model import svm_of_rows
from tests.support import random_problem

C, GAMMA, TOL = 2.0, 0.5, 1e-3
PROBLEM = random_problem(200)


def solved(**options):
    svc = SVC(C=C, gamma=GAMMA, **options).fit(PROBLEM.x, PROBLEM.y)
    beta = np.zeros(200)
    beta[svc.support_] = svc.dual_coef_[0]
    return beta, svc.intercept_[0]


def certificate(beta, intercept, c=C):
    limits = np.full((1, 200), c)
    return audit(
        PROBLEM, Kernel(GAMMA), limits, beta[None, None], np.array([[intercept]])
    ).certificates[0]


def test_a_solution_passes_and_a_loose_one_fails():
    assert certificate(*solved(tol=TOL)).meets(TOL)
    assert not certificate(*solved(tol=0.1)).meets(TOL)


def test_no_coefficients_violate_by_two():
    assert certificate(np.zeros(200), 0.0).violation == 2


def test_each_kind_of_fault_fails():
    beta, intercept = solved(tol=1e-6)
    free = np.flatnonzero((beta != 0) & (np.abs(beta) < C))[0]
    assert not certificate(beta, intercept + 0.01).meets(TOL)
    assert not certificate(beta, np.nan).meets(TOL)
    assert not certificate(beta, intercept, c=0.999 * C).meets(TOL)
    assert not certificate(beta + 1e-5 * (np.arange(200) == free), intercept).meets(TOL)
    assert not certificate(np.where(np.arange(200) == free, np.nan, beta), intercept).meets(TOL)


def test_scores_in_blocks_are_the_plain_sum():
    beta, intercept = solved()
    rows = np.random.RandomState(1).normal(size=(3001, 3))
    svm, _ = svm_of_rows(Kernel(GAMMA), PROBLEM.x, PROBLEM.y, beta[None], np.array([intercept]))
    [scores] = svm.scores(rows)
    assert scores == pytest.approx(rbf_kernel(rows, PROBLEM.x, GAMMA) @ beta + intercept, abs=1e-10)


def test_distances_keep_their_precision_far_from_the_origin():
    random = np.random.RandomState(0)
    clusters = 1e6 * random.normal(size=(3, 60))
    x = np.repeat(clusters, 20, axis=0) + 1e-2 * random.normal(size=(60, 60))
    exact = ((x[:, None] - x) ** 2).sum(axis=2)
    np.testing.assert_allclose(DistancesTo(x, centre_of(x))(x), exact, rtol=1e-11)
