"""krkgpu.SVR against scikit-learn's, alone and in a search."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import datasets, svm
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import KFold, LeaveOneOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

import krkgpu
from krkgpu.svm.metrics.scorers import REGRESSION_SCORERS
from tests.estimators.test_grid_search import both
from tests.estimators.test_svc import assert_same_model, failed_checks

W_X = np.arange(20)[:, None] / 4
W_Y = np.sin(W_X[:, 0])
X, Y = datasets.make_friedman1(120, 6, noise=0.5, random_state=0)
Y = scale(Y)


@pytest.mark.parametrize(
    ("epsilon", "weights", "expected"),
    [
        (0.1, None, [0.7906, -0.1370]),
        (0.0, None, [0.8922, -0.1579]),
        (0.1, np.repeat([1, 0.01], 10), [0.7910, 0.4078]),
    ],
)
def test_known_values(epsilon, weights, expected):
    svr = krkgpu.SVR(gamma=0.5, epsilon=epsilon, tol=1e-8).fit(W_X, W_Y, weights)
    assert svr.accelerated_ and svr.predict([[1.1], [3.3]]) == pytest.approx(expected, abs=1e-4)
    if epsilon and weights is None:
        assert svr.n_support_.tolist() == [6]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_with_no_support_vector_it_predicts_the_middle_of_the_range(form, kernel):
    x = form(np.arange(4.0)[:, None] * np.ones(40))
    svr = krkgpu.SVR(kernel=kernel, gamma=0.5, epsilon=0.5).fit(x, [1, 1, 1, 1.8])
    assert svr.accelerated_ and svr.dual_coef_.shape == (1, 0)
    assert svr.predict(x) == pytest.approx(1.4)
    if form is np.asarray:
        assert svr.to_sklearn().predict(x) == pytest.approx(1.4)


@settings(max_examples=60)
@given(
    st.sampled_from([np.asarray, sparse.csr_matrix, np.float32]),
    st.sampled_from([{}, {"kernel": "linear"}, {"kernel": "poly", "coef0": 1, "gamma": 0.1}]),
    st.sampled_from([0.0, 0.1, 0.7]),
    st.booleans(),
    st.integers(0, 99),
)
def test_every_attribute_is_that_of_svr(form, kernel, epsilon, weighted, seed):
    random = np.random.RandomState(seed)
    x = random.normal(size=(61, 7))
    y = 40 + np.sin(x[:, 0]) + x[:, 1] + 0.3 * random.normal(size=61)
    weights = np.arange(61) % 7 / 3 if weighted else None
    arguments = {"C": 2.0, "tol": 1e-9, "epsilon": epsilon, **kernel}
    ours, stock = (kind(**arguments).fit(form(x), y, weights) for kind in (krkgpu.SVR, svm.SVR))
    assert ours.accelerated_
    assert_same_model(ours, stock, form(random.normal(size=(30, 7))), slack=2e-3)


@pytest.mark.filterwarnings("ignore")
def test_check_estimator_passes_wherever_it_does_for_svr():
    assert failed_checks(krkgpu.SVR()) <= failed_checks(svm.SVR())


@pytest.mark.parametrize("scoring", [None, list(REGRESSION_SCORERS), "neg_median_absolute_error"])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_search_with_epsilon_as_an_axis(scoring, weighted):
    grid = {"C": [1, 10], "gamma": ["scale", 0.3], "epsilon": [0.01, 0.2]}
    fit = {"sample_weight": np.arange(120.0) % 3 + 0.5} if weighted else None
    refit = "r2" if isinstance(scoring, list) else True
    options = {"scoring": scoring, "refit": refit, "return_train_score": True, "cv": 3}
    search = both(svm.SVR(tol=1e-7), grid, X, Y, fit, slack=1e-3, **options)
    assert search.accelerated_.all() and type(search.best_estimator_) is svm.SVR


@pytest.mark.parametrize("kind", [svm.SVR, krkgpu.SVR])
def test_a_search_inside_a_transformed_target(kind, monkeypatch):
    monkeypatch.setattr("sklearn.svm._libsvm.fit", None)
    model = TransformedTargetRegressor(kind(gamma=0.5), transformer=StandardScaler())
    cv, y = KFold(4, shuffle=True, random_state=0), 200_000 + 100_000 * W_Y
    search = krkgpu.GridSearchCV(model, {"regressor__C": [1, 10]}, cv=cv).fit(W_X, y)
    assert search.cv_results_["mean_test_score"] == pytest.approx(
        [0.9709, 0.9776], abs=5e-4
    )  # At this tol.
    best = search.best_estimator_
    assert type(best.regressor) is type(best.regressor_) is kind and best.regressor.C == 10
    assert (b"krkgpu" in pickle.dumps(best)) == (kind is krkgpu.SVR) and search.score(W_X, y) > 0.97


def test_pipelines_inside_and_around_a_transformed_target():
    inner = make_pipeline(StandardScaler(), svm.SVR(tol=1e-7))
    model = make_pipeline(
        StandardScaler(), TransformedTargetRegressor(inner, func=np.log, inverse_func=np.exp)
    )
    grid = {"transformedtargetregressor__regressor__svr__C": [0.3, 3]}
    search = both(model, grid, X, np.exp(Y), slack=1e-4)
    assert search.accelerated_.all() and b"krkgpu" not in pickle.dumps(search.best_estimator_)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_r2_of_one_row_is_nan_as_in_scikit_learn():
    search = krkgpu.GridSearchCV(svm.SVR(gamma=0.5), {"C": [1]}, cv=LeaveOneOut()).fit(W_X, W_Y)
    assert np.isnan(search.cv_results_["mean_test_score"]).all()
