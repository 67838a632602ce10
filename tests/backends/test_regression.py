"""Regression on the libraries: scikit-learn, the fake of cuML, and plug-ins."""

import sys

import numpy as np
import pytest

from krkgpu.benchmarking.timing.cluster import LOCAL, OnCluster
from krkgpu.support.arrays import to_host
from krkgpu.support.errors import BackendUnavailableError
from krkgpu.support.resources import Resources
from krkgpu.svm.certificate import audit_fits
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.problem import Cell
from tests.solver.gpu_cases import NEAR, noisy_regression
from tests.support import backend, fit_all, posix_only, random_problem, rbf

pytestmark = pytest.mark.usefixtures("fake_cupy")
LIBRARIES = ["sklearn", "cuml", "cuml-f32", "sklearn.svm:SVR"]
CELLS = [rbf(4.0, 0.5), Cell(1.0, Kernel(0.5, "poly", 2, 1.0))]


@pytest.fixture(autouse=True)
def allow_float32(fake_cupy, monkeypatch):
    monkeypatch.setenv("FAKE_GPU", "allow-float32")


def scores_by_fit(fits):
    return {(part.kernel, part.fold): to_host(part.scores) for part in fits}


def assert_like_our_solver(library, problem, cells):
    fits = fit_all(library, problem, cells)
    ours = scores_by_fit(fit_all(backend("batch-cpu"), problem, cells))
    assert scores_by_fit(fits).keys() == ours.keys()
    for key, scores in scores_by_fit(fits).items():
        assert scores == pytest.approx(ours[key], abs=NEAR)
    return fits


def certified(problem, fits):
    return [audit_fits(problem, [part]).certificates[0].meets(problem.tol) for part in fits]


@pytest.mark.parametrize("name", LIBRARIES)
@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_library_fits_weighted_rows_as_our_solver_does(name, is_sparse):
    problem = noisy_regression(90, is_sparse=is_sparse, row_weights=np.arange(90.0) % 4)
    fits = assert_like_our_solver(backend(name), problem, CELLS)
    if name != "cuml-f32":
        assert certified(problem, fits) == [True] * 4
    refit = backend(name).open(problem).refit(CELLS[0])
    assert to_host(refit.score(problem.x)) == pytest.approx(refit.svm.scores(problem.x), abs=1e-5)


@pytest.mark.parametrize("name", LIBRARIES)
@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_tube_that_holds_every_row_leaves_no_support_vector(name, is_sparse):
    problem = noisy_regression(40, epsilon=50.0, is_sparse=is_sparse)
    assert certified(problem, fit_all(backend(name), problem, CELLS)) == [True] * 4
    refit = backend(name).open(problem).refit(CELLS[0])
    mid_range = (problem.y.min() + problem.y.max()) / 2
    expected = np.full((1, 40), problem.y.mean() if name.startswith("cuml") else mid_range)
    assert len(refit.support) == 0
    assert to_host(refit.score(problem.x)) == pytest.approx(expected, abs=1e-5)
    assert refit.svm.scores(problem.x) == pytest.approx(expected, abs=1e-5)


def test_cuml_is_given_the_tube_and_keeps_its_scores_on_the_device(fake_cupy):
    [part, _] = backend("cuml").open(noisy_regression(40, epsilon=0.25)).cross_validate(CELLS[:1])
    assert isinstance(part.scores, fake_cupy.ndarray)
    assert [fit["epsilon"] for fit in sys.modules["cuml.svm"].fits] == [0.25, 0.25]


def test_a_plug_in_needs_neither_tol_nor_coefficients():
    fits = assert_like_our_solver(backend("tests.plugins:BareSvr"), noisy_regression(90), CELLS[:1])
    assert [part.coefficients for part in fits] == [None, None]


@pytest.mark.parametrize("name", ["SvrWrongC", "SvrHalfGamma", "SvrTwiceEpsilon"])
def test_a_wrong_plug_in_fails_the_certificate(name):
    problem = noisy_regression(90)
    fits = fit_all(backend(f"tests.plugins:{name}"), problem, CELLS[:1])
    assert certified(problem, fits) == [False, False]


@pytest.mark.parametrize(
    ("name", "problem", "message"),
    [
        ("sklearn.svm:SVC", noisy_regression(20), "no epsilon parameter, which regression.*:SVR"),
        ("tests.plugins:Bare", noisy_regression(20), "no epsilon parameter and no predict method"),
        ("sklearn.svm:SVR", random_problem(20), "no decision_function method, which class.*:SVC"),
    ],
)
def test_a_plug_in_of_the_wrong_kind_is_refused(name, problem, message):
    with pytest.raises(BackendUnavailableError, match=message):
        backend(name).open(problem)


@posix_only
def test_a_cluster_gives_the_scores_of_one_process():
    pytest.importorskip("distributed", reason="Dask is not installed")
    problem, alone = noisy_regression(60), backend("sklearn")
    cluster = OnCluster(Resources(1), "sklearn", LOCAL)
    try:
        there = scores_by_fit(fit_all(cluster, problem, CELLS))
        refit_scores = cluster.open(problem).refit(CELLS[0]).score(problem.x)
    finally:
        cluster.close()
    np.testing.assert_equal(there, scores_by_fit(fit_all(alone, problem, CELLS)))
    np.testing.assert_equal(refit_scores, alone.open(problem).refit(CELLS[0]).score(problem.x))
