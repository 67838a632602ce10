"""krkgpu.SVC against scikit-learn's."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import config_context, datasets, svm
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

import krkgpu
from tests.support import needs_probability

X, Y = datasets.load_iris(return_X_y=True)
X = X + 0.01 * np.random.RandomState(0).normal(size=X.shape)


def dense(values):
    return values.toarray() if sparse.issparse(values) else values


def assert_same_model(ours, stock, x, slack):
    assert set(vars(ours)) - set(vars(stock)) == {"backend", "accelerated_"}
    for name, expected in vars(stock).items():
        found = vars(ours)[name]
        assert type(found) is type(expected), name
        if hasattr(expected, "shape"):
            assert (found.shape, found.dtype) == (expected.shape, expected.dtype), name
            if "iter" not in name and expected.dtype.kind in "if":
                assert dense(found) == pytest.approx(dense(expected), abs=slack), name
    served = pickle.dumps(ours.to_sklearn())
    assert b"krkgpu" not in served and type(pickle.loads(served)) is type(stock)
    for model in (ours, pickle.loads(served), pickle.loads(pickle.dumps(ours))):
        for method in ("predict", "decision_function", "predict_proba"):
            if hasattr(stock, method):
                expected = getattr(stock, method)(x)
                assert getattr(model, method)(x) == pytest.approx(expected, abs=slack), method


@settings(max_examples=60)
@given(
    st.sampled_from([2, 3, 5]),
    st.sampled_from([np.asarray, pd.DataFrame, sparse.csr_matrix, sparse.csr_array, np.float32]),
    st.sampled_from([{}, {"gamma": "auto"}, {"kernel": "poly", "coef0": 1, "gamma": 0.2}]),
    st.sampled_from([None, "balanced", {7: 2.5}]),
    st.sampled_from([{}, {"break_ties": True}, {"decision_function_shape": "ovo"}]),
    st.booleans(),
    st.integers(0, 99),
)
def test_every_attribute_is_that_of_svc(classes, form, kernel, class_weight, votes, weighted, seed):
    random = np.random.RandomState(seed)
    x = random.normal(size=(70, 9))
    y = np.array([7, -2, 4, 11, 0])[(x[:, :classes] + random.normal(size=(70, classes))).argmax(1)]
    weights = np.arange(70) % 7 / 3 if weighted else None
    arguments = {"C": 5.0, "tol": 1e-9, "class_weight": class_weight, **kernel, **votes}
    ours, stock = (kind(**arguments).fit(form(x), y, weights) for kind in (krkgpu.SVC, svm.SVC))
    assert ours.accelerated_ and (ours.n_iter_ > 0).all()
    assert_same_model(ours, stock, form(random.normal(size=(30, 9))), slack=1e-3)


@needs_probability
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("seed", [0, 1, 2**31])
@pytest.mark.parametrize("rows", [slice(None), slice(50, None), slice(47, 104)])
def test_probabilities_come_from_the_folds_that_libsvm_draws(form, seed, rows):
    x, y = form(X[rows]), Y[rows]
    weights = np.arange(1.0, len(y) + 1) % 9 if seed else None
    arguments = {"C": 20, "probability": True, "random_state": seed, "tol": 1e-8}
    ours, stock = (kind(**arguments).fit(x, y, weights) for kind in (krkgpu.SVC, svm.SVC))
    assert ours.accelerated_
    assert ours.predict_proba(form(X)) == pytest.approx(stock.predict_proba(form(X)), abs=1e-4)
    assert ours.to_sklearn().predict_proba(x) == pytest.approx(ours.predict_proba(x), abs=1e-9)


def test_it_has_the_installed_arguments_and_a_backend():
    expected = {**inspect.signature(svm.SVC).parameters}
    found = {**inspect.signature(krkgpu.SVC).parameters}
    assert found.pop("backend").default is None and found == expected
    assert repr(clone(krkgpu.SVC(C=3, backend="sklearn"))) == "SVC(C=3, backend='sklearn')"
    with pytest.raises(ValueError, match="no backend"):
        krkgpu.SVC(backend="svm").fit(X, Y)


def test_it_stays_on_the_cpu_unless_a_gpu_is_named(fake_cupy):
    on_cpu = krkgpu.SVC(tol=1e-6).fit(X, Y)
    assert not fake_cupy.host_copies
    on_gpu = krkgpu.SVC(tol=1e-6, backend="batch-gpu").fit(X, Y)
    assert on_gpu.accelerated_ and fake_cupy.host_copies
    assert on_gpu.decision_function(X) == pytest.approx(on_cpu.decision_function(X), abs=1e-4)


@pytest.mark.parametrize(
    ("arguments", "weights"),
    [
        ({"kernel": "sigmoid"}, None),
        ({"kernel": lambda a, b: np.cos(a @ b.T)}, None),
        ({"kernel": "poly", "coef0": -1}, None),
        ({"kernel": "poly", "degree": 0}, None),
        ({"gamma": 0.0}, None),
        ({"max_iter": 10**6}, None),
        ({"class_weight": {0: 1e-3, 1: 0}}, None),
        ({"backend": "tests.plugins:Bare"}, None),
        ({}, 1.0 * (Y > 0)),
    ],
)
def test_what_we_cannot_solve_is_scikit_learns_to_the_bit(arguments, weights):
    def outcome(model):
        try:
            return model.fit(X, Y, weights).predict(X).tolist(), model.intercept_.tolist()
        except ValueError as error:
            return str(error)

    ours = krkgpu.SVC(**arguments)
    stock = svm.SVC(**{name: value for name, value in arguments.items() if name != "backend"})
    assert outcome(ours) == outcome(stock) and not ours.accelerated_


@pytest.mark.parametrize(
    ("arguments", "x", "y", "weights"),
    [
        ({"C": -1}, X, Y, None),
        ({"class_weight": {9: 1}}, X, Y, None),
        ({}, X * np.nan, Y, None),
        ({}, X[:, 0], Y, None),
        ({}, X, Y * 0, None),
        ({}, X, Y + 0.5, None),
        ({}, X, Y[1:], None),
        ({}, X, Y, np.ones(3)),
        ({}, X, Y, np.zeros(150)),
        ({}, X, Y, 1.0 * (Y == 1)),
    ],
)
def test_bad_input_raises_what_svc_raises(arguments, x, y, weights):
    errors = []
    for kind in (krkgpu.SVC, svm.SVC):
        with pytest.raises((ValueError, TypeError)) as caught:
            kind(**arguments).fit(x, y, weights)
        errors.append((caught.type, str(caught.value)))
    assert errors[0] == errors[1]


def test_rows_whose_squares_overflow_are_scored_as_svc_scores_them():
    ours, far = krkgpu.SVC().fit(X, Y), X[:2] * 1e200
    assert ours.predict(far).tolist() == ours.to_sklearn().predict(far).tolist()


def test_the_tiniest_entries_count_in_a_score():
    """The gamma is far too large for unscaled rows, and the intercept is 0."""
    x, y = datasets.load_digits(return_X_y=True)
    rows = np.concatenate([np.flatnonzero(y == digit)[:100] for digit in (3, 8)])
    ours, new = krkgpu.SVC(gamma=0.5).fit(x[rows], y[rows]), x[np.isin(y, (3, 8))][-100:]
    assert ours.predict(new).tolist() == ours.to_sklearn().predict(new).tolist()
    assert set(ours.predict(new)) == {3, 8}


def test_requests_for_metadata_do_not_tie_a_stock_copy_to_us():
    with config_context(enable_metadata_routing=True):
        stock = krkgpu.SVC().set_fit_request(sample_weight="w").fit(X, Y).to_sklearn()
    assert b"krkgpu" not in pickle.dumps(stock)
    assert stock.get_metadata_routing().fit.requests == {"sample_weight": "w"}


def failed_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert len(results) > 40
    return {result["check_name"] for result in results if result["status"] == "failed"}


@pytest.mark.filterwarnings("ignore")
def test_check_estimator_passes_wherever_it_does_for_svc():
    assert failed_checks(krkgpu.SVC()) <= failed_checks(svm.SVC())


def test_the_quick_checks_refuse_what_scikit_learn_refuses():
    x = np.random.RandomState(0).normal(size=(20, 2))
    model = krkgpu.SVC().fit(x, np.arange(20) % 2)
    for rows, message in ((x * np.nan, "NaN"), (x[:, :1].copy(), "features"), (x[:0], "0 sample")):
        with pytest.raises(ValueError, match=message):
            model.predict(rows)
    with pytest.raises(ValueError, match="greater than one"):
        krkgpu.SVC().fit(x, np.zeros(20, int))
