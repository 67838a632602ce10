"""NuSVC, NuSVR and OneClassSVM: known values, and LIBSVM's objectives on drawn problems."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn import svm
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

import krkgpu
from krkgpu.estimators import solving
from krkgpu.estimators.fitting import Request, TrainingRows, fit_one, problem_of
from krkgpu.svm.certificate import certify_fits
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.problem import Cell
from tests.support import backend

KINDS = ["SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM"]
NU_KINDS = KINDS[2:]


def normal(rows, features):
    return np.random.default_rng(0).normal(size=(rows, features))


def rare_positives():
    x, y = normal(300, 3), np.arange(300) % 10 == 0
    return x + 1.2 * y[:, None], y.astype(int)


def data_for(kind, rows, seed=0, classes=2):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 4))
    signal = x[:, 0] + x[:, 1] * x[:, 2] + 0.5 * random.normal(size=rows)
    if kind.endswith("SVC"):
        return x, signal.argsort().argsort() * classes // rows
    return x, signal


def scores_of(model, x):
    return model.decision_function(x) if hasattr(model, "decision_function") else model.predict(x)


def test_nu_svr_on_a_sine():
    x = np.arange(0, 5, 0.25)[:, None]
    model = krkgpu.NuSVR(nu=0.5, gamma=0.5, tol=1e-8).fit(x, np.sin(x[:, 0]))
    assert model.accelerated_ and len(model.support_) == 15
    assert model.predict([[1.1], [3.3]]) == pytest.approx([0.8918, -0.1579], abs=1e-4)


def test_a_linear_nu_svr_on_unscaled_columns_takes_few_rounds():
    x = 100 + 50 * normal(200, 6)
    model = krkgpu.NuSVR(kernel="linear").fit(x, x[:, 0] + 20 * normal(200, 7)[:, 6])
    assert model.accelerated_ and model.n_iter_ < 1000


@pytest.mark.parametrize(("nu", "vectors", "offset"), [(0.1, 52, 0.335), (1e-6, 12, 0.2371)])
def test_one_class_is_exact_relative_to_nu(nu, vectors, offset):
    x = normal(500, 3)
    model = krkgpu.OneClassSVM(nu=nu, gamma=0.1).fit(x)
    assert model.accelerated_ and len(model.support_) == vectors
    assert model.offset_[0] / (nu * 500) == pytest.approx(offset, abs=1e-3)
    clearly_outside = (model.decision_function(x) < -1e-3 * min(1, nu * 500)).sum()
    assert nu * 500 - 4 <= clearly_outside <= nu * 500


def test_nu_svc_takes_row_weights_and_warns_of_class_weights():
    x, y = rare_positives()
    plain = krkgpu.NuSVC(nu=0.15, gamma=0.1).fit(x, y)
    weighted = krkgpu.NuSVC(nu=0.15, gamma=0.1).fit(x, y, sample_weight=np.where(y, 5, 5 / 9))
    exact = krkgpu.NuSVC(nu=0.15, gamma=0.1, tol=1e-6).fit(x, y, np.where(y, 5, 5 / 9))
    with pytest.warns(UserWarning, match="row weights do work"):
        balanced = krkgpu.NuSVC(nu=0.15, gamma=0.1, class_weight="balanced").fit(x, y)
    for model, scores, called in (
        (plain, [0.3443, -1.4317], 21),
        (balanced, [0.3443, -1.4317], 21),
        (weighted, [1.2228, 0.4518], 52),
        (exact, [1.2854, 0.9758], 57),
    ):
        assert model.accelerated_ == (model is not weighted)  # Its margin is below the tolerance.
        assert model.predict(x).sum() == called
        assert model.decision_function(x[:2]) == pytest.approx(scores, abs=5e-3)


def test_an_infeasible_nu_fails_as_in_scikit_learn():
    x, y = rare_positives()
    with pytest.raises(ValueError, match="infeasible"):
        krkgpu.NuSVC(nu=0.5).fit(x, y)
    search = krkgpu.GridSearchCV(svm.NuSVC(gamma=0.1), {"nu": [0.1, 0.15, 0.5]})
    with pytest.warns(FitFailedWarning), pytest.warns(UserWarning, match="non-finite"):
        scores = search.fit(x, y).cv_results_["mean_test_score"]
    assert scores == pytest.approx([0.94, 0.94, np.nan], abs=0.004, nan_ok=True)
    assert search.accelerated_[:2].all()


def objective(model, kind, matrix, y):
    """The dual's, which is the less the better the solution is."""
    beta = np.zeros(len(y))
    coefficients = model.dual_coef_
    beta[model.support_] = (
        coefficients.toarray() if hasattr(coefficients, "nnz") else coefficients
    )[0]
    quadratic = beta @ matrix @ beta / 2
    if kind == "NuSVC":  # Its coefficients have been divided by the margin.
        return quadratic / np.abs(beta).sum() ** 2
    if kind == "SVC":
        return quadratic - np.abs(beta).sum()
    if kind == "OneClassSVM":
        return quadratic
    return quadratic - y @ beta + getattr(model, "epsilon", 0) * np.abs(beta).sum()


def laplacian(a, b):
    return pairwise_kernels(a, b, metric="laplacian", gamma=0.3)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "precomputed", laplacian])
@pytest.mark.parametrize("kind", KINDS)
def test_objectives_are_libsvms(kind, kernel):
    ours_count = 0
    for seed in range(8):
        random = np.random.default_rng(seed)
        x, y = data_for(kind, int(random.integers(30, 200)), seed)
        x[:5], y[:5] = x[5:10], y[5:10]
        x += kind == "OneClassSVM"
        arguments = {"kernel": kernel, "gamma": 2.0 ** random.integers(-4, 1), "coef0": 1.0}
        if kernel == "poly":  # LIBSVM takes seconds at a larger one.
            arguments["gamma"] /= 4
        drawn = {"C": 4.0 ** random.integers(-1, 3), "nu": random.uniform(0.05, 0.8)}
        if kind == "NuSVC" and kernel in ("linear", "poly"):  # A smaller nu leaves no margin.
            drawn["nu"] = random.uniform(0.7, 0.85)
        arguments |= {
            name: drawn[name] for name in drawn if name in getattr(svm, kind)().get_params()
        }
        weights = random.uniform(0.5, 2, len(y)) if seed % 2 else None
        matrix = laplacian(x, x)
        rows = matrix if kernel == "precomputed" else x
        if kernel in ("rbf", "linear", "poly"):
            matrix = pairwise_kernels(
                x, metric=kernel, filter_params=True, gamma=arguments["gamma"], coef0=1.0
            )
            rows = csr_matrix(x) if seed % 3 == 0 else x
        ours = getattr(krkgpu, kind)(**arguments, tol=1e-5).fit(rows, y, weights)
        theirs = getattr(svm, kind)(**arguments, tol=1e-6).fit(rows, y, weights)
        ours_count += ours.accelerated_
        found, expected = (objective(model, kind, matrix, y) for model in (ours, theirs))
        assert found == pytest.approx(expected, rel=1e-4, abs=1e-7), (seed, arguments)
        scores = scores_of(theirs, rows)
        assert scores_of(ours, rows) == pytest.approx(scores, abs=0.02 * max(1, scores.std()))
        assert scores_of(ours.to_sklearn(), rows) == pytest.approx(scores_of(ours, rows), abs=1e-7)
    assert ours_count == 8


def test_many_classes_and_a_pickle():
    x, y = data_for("NuSVC", 300, classes=4)
    ours = pickle.loads(pickle.dumps(krkgpu.NuSVC(nu=0.4, tol=1e-6).fit(x, y)))
    theirs = svm.NuSVC(nu=0.4, tol=1e-7).fit(x, y)
    assert ours.accelerated_ and ours.n_support_.tolist() == theirs.n_support_.tolist()
    assert ours.dual_coef_ == pytest.approx(theirs.dual_coef_, rel=0.01, abs=0.05)
    assert (ours.predict(x) == theirs.predict(x)).all()


@pytest.mark.parametrize("kind", NU_KINDS)
def test_a_large_fit_is_the_small_one(kind, monkeypatch):
    x, y = data_for(kind, 1500)
    small = getattr(krkgpu, kind)(nu=0.5).fit(x, y)
    monkeypatch.setattr("krkgpu.solver.solve.LARGE_ALONE", 100)
    large = getattr(krkgpu, kind)(nu=0.5).fit(x, y)
    assert large.accelerated_ and not np.array_equal(large.intercept_, small.intercept_)
    assert scores_of(large, x) == pytest.approx(scores_of(small, x), abs=0.01)


@pytest.mark.parametrize("kind", NU_KINDS)
def test_the_certificate_passes_a_chain_along_nu_and_fails_another_nu(kind):
    x, y = data_for(kind, 200)
    cells = [Cell(1.0, Kernel(0.3), nu) for nu in (0.2, 0.5, 0.7)]
    request = Request(cell=cells[0], tol=1e-3, class_weights=(), backend="batch-cpu", kind=kind)
    held = np.arange(200) % 4 == 0
    rows = TrainingRows(x, y, 2 if kind == "NuSVC" else None, None)
    problem = problem_of(rows, request, [(~held, held)])
    [fits] = backend("batch-cpu").open(problem).cross_validate(cells, coefficients=True)
    assert all(found.meets(1e-3) for [found] in certify_fits(problem, [fits]).values())
    others = replace(fits, nu_values=[0.25, 0.55, 0.75])
    assert not any(found.meets(1e-3) for [found] in certify_fits(problem, [others]).values())


@pytest.mark.parametrize("kind", NU_KINDS)
def test_a_search_is_scikit_learns(kind):
    x, y = data_for(kind, 300)
    scoring = None
    if kind == "OneClassSVM":
        y, scoring = np.where(np.abs(x).max(axis=1) < 2, 1, -1), "roc_auc"
    grid = {"nu": [0.6, 0.3, 0.45], "gamma": [0.2, 0.8]}
    ours, theirs = (
        search(getattr(svm, kind)(), grid, scoring=scoring).fit(x, y)
        for search in (krkgpu.GridSearchCV, GridSearchCV)
    )
    assert ours.accelerated_.all() and type(ours.best_estimator_) is getattr(svm, kind)
    scores = theirs.cv_results_["mean_test_score"]
    assert ours.cv_results_["mean_test_score"] == pytest.approx(scores, abs=0.007)


@pytest.mark.parametrize("kind", NU_KINDS)
def test_the_gpu_is_refused_in_one_line(kind):
    with pytest.raises(krkgpu.InputError, match="fits only SVC and SVR"):
        getattr(krkgpu, kind)(backend="batch-gpu").fit(*data_for(kind, 30))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", NU_KINDS)
def test_the_estimator_checks_pass_wherever_they_do_for_scikit_learn(kind, monkeypatch):
    def failures(module):
        results = check_estimator(getattr(module, kind)(), on_fail=None)
        return {result["check_name"] for result in results if result["status"] == "failed"}

    kinds = []
    monkeypatch.setattr(
        solving, "fit_one", lambda *given: kinds.append(given[1].kind) or fit_one(*given)
    )
    assert failures(krkgpu) <= failures(svm)
    assert kinds.count(kind) > 40
