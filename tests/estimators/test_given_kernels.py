"""Precomputed and callable kernels."""

import numpy as np
import pytest
from sklearn import svm
from sklearn.metrics.pairwise import rbf_kernel, sigmoid_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KernelCenterer

import krkgpu
from krkgpu.estimators import matrices, sklearn_private

Y = np.arange(600) % 3
X = np.random.default_rng(0).normal(size=(600, 4)) + 1.5 * np.eye(4)[Y]
MATRIX = rbf_kernel(X, gamma=0.25)
GIVEN = svm.SVC(kernel="precomputed")


@pytest.mark.parametrize(
    ("estimator", "name", "scores"),
    [
        (GIVEN, "C", [0.76, 0.7467, 0.72]),
        (make_pipeline(KernelCenterer(), GIVEN), "svc__C", [0.76, 0.7467, 0.72]),
        (OneVsRestClassifier(GIVEN), "estimator__C", [0.7533, 0.75, 0.7283]),
    ],
)
def test_a_search_cuts_and_checks_the_matrix_once_for_all_candidates(
    monkeypatch, estimator, name, scores
):
    calls = []
    for module, function in ((sklearn_private, "split_rows"), (matrices, "_is_semidefinite")):
        monkeypatch.setattr(module, function, counting(getattr(module, function), calls))
    before = MATRIX.copy()
    search = krkgpu.GridSearchCV(estimator, {name: [0.1, 1, 10]}, refit=False).fit(MATRIX, Y)
    assert search.accelerated_.all() and np.array_equal(MATRIX, before)
    assert search.cv_results_["mean_test_score"] == pytest.approx(scores, abs=0.002)
    assert calls.count("split_rows") <= 10 and 1 <= calls.count("_is_semidefinite") <= 5


def counting(function, calls):
    def counted(*arguments):
        calls.append(function.__name__)
        return function(*arguments)

    return counted


def test_a_search_of_callable_kernels():
    grid = {"kernel": [rbf_kernel, lambda a, b: a @ b.T, "rbf"], "C": [0.1, 3]}
    ours, theirs = (
        search(svm.SVC(), grid, cv=3).fit(X, Y) for search in (krkgpu.GridSearchCV, GridSearchCV)
    )
    assert ours.accelerated_.all() and (ours.predict(X) == theirs.predict(X)).mean() > 0.99
    scores = theirs.cv_results_["mean_test_score"]
    assert ours.cv_results_["mean_test_score"] == pytest.approx(scores, abs=0.004)


@pytest.mark.parametrize(
    "matrix",
    [sigmoid_kernel(X, gamma=0.5), MATRIX + 0.01 * np.tri(600), MATRIX - 0.01 * np.eye(600)],
)
def test_a_matrix_with_no_unique_answer_is_left_to_scikit_learn(matrix):
    ours = krkgpu.SVC(kernel="precomputed").fit(matrix, Y)
    assert not ours.accelerated_
    assert np.array_equal(ours.dual_coef_, svm.SVC(kernel="precomputed").fit(matrix, Y).dual_coef_)


def test_a_matrix_of_float32_and_rows_of_weight_zero():
    weights = (np.arange(600) % 7 > 0).astype(float)
    used = weights > 0
    ours = krkgpu.SVC(kernel="precomputed").fit(MATRIX.astype(np.float32), Y, weights)
    theirs = svm.SVC(gamma=0.25).fit(X[used], Y[used])
    assert ours.accelerated_ and (ours.predict(MATRIX) == theirs.predict(X)).mean() > 0.995


@pytest.mark.parametrize(
    "matrix",
    [
        X @ X.T,
        1e-20 * X @ X.T,
        (X @ X.T + 1) ** 3,
        *(rbf_kernel(X, gamma=g) for g in (1e-6, 0.01, 99)),
    ],
)
def test_a_singular_matrix_is_semidefinite(matrix):
    assert matrices.fault_of(matrix, None) is None
