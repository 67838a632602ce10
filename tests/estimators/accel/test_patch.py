"""The patch, in this process."""

import pickle
import types

import joblib
import numpy as np
import pytest
from sklearn import model_selection, svm
from sklearn.base import clone
from sklearn.feature_selection import RFE
from sklearn.model_selection import GridSearchCV, ParameterGrid, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import krkgpu
from krkgpu.estimators.accel import patching
from tests.estimators.test_grid_search import X, Y
from tests.estimators.test_search_faults import BALANCED, CANCER, SMALL_C, heart
from tests.support import needs_probability

KINDS = (svm.SVC, svm.SVR, GridSearchCV, model_selection.RandomizedSearchCV)


@pytest.fixture
def patched():
    krkgpu.patch_sklearn()
    yield
    krkgpu.unpatch_sklearn()


def is_ours(estimator):
    return bool(np.all(getattr(estimator, "accelerated_", False)))


def test_both_can_be_called_twice_and_nothing_is_left():
    def state():
        classes = (*KINDS, joblib.parallel.BatchedCalls)
        return [dict(vars(kind), __slotnames__=None) for kind in classes]

    before, made_earlier = state(), svm.SVC()
    for _ in range(2):
        krkgpu.patch_sklearn()
    assert is_ours(made_earlier.fit(X, Y)) and is_ours(svm.SVR().fit(X, Y))
    for _ in range(2):
        krkgpu.unpatch_sklearn()
    assert state() == before and not is_ours(svm.SVC().fit(X, Y))


@pytest.mark.slow
def test_workers_are_patched_only_while_their_caller_is(patched):
    def in_workers():
        found = cross_validate(svm.SVC(C=9), X, Y, n_jobs=2, return_estimator=True)
        return {is_ours(estimator) for estimator in found["estimator"]}

    assert in_workers() == {True}
    krkgpu.unpatch_sklearn()
    assert in_workers() == {False}


def test_what_is_stored_names_nothing_of_ours_and_predicts_the_same(patched):
    search = GridSearchCV(svm.SVC(), {"C": [3, 10]}).fit(X, Y)
    stored, scores = pickle.dumps(search), search.decision_function(X)
    assert is_ours(search) and is_ours(search.best_estimator_) and b"krkgpu" not in stored
    krkgpu.unpatch_sklearn()
    assert pickle.loads(stored).decision_function(X) == pytest.approx(scores, abs=1e-9)


def test_a_scorer_and_a_pipelines_cache_get_stock_classes(patched, tmp_path):
    def names_us(estimator, x, y):
        return float(b"krkgpu" in pickle.dumps(estimator))

    for memory in (None, str(tmp_path)):
        pipeline = make_pipeline(RFE(svm.SVC(kernel="linear")), svm.SVC(), memory=memory)
        assert GridSearchCV(pipeline, {"svc__C": [9]}, scoring=names_us).fit(X, Y).best_score_ == 0
    cached = [path.read_bytes() for path in tmp_path.rglob("*.pkl")]
    assert cached and not any(b"krkgpu" in content for content in cached)


def test_a_subclass_keeps_its_own_results(patched):
    class WithNotes(GridSearchCV):
        def _format_results(self, *arguments):
            return super()._format_results(*arguments) | {"notes": ["mine"]}

    assert WithNotes(svm.SVC(), {"C": [9]}).fit(X, Y).cv_results_["notes"] == ["mine"]


def test_a_search_without_an_svm_is_not_touched(patched, monkeypatch):
    monkeypatch.setattr("krkgpu.estimators.search.classes.RunningSearch", None)
    search = GridSearchCV(DecisionTreeClassifier(), {"max_depth": [1, 3]}).fit(X, Y)
    assert not hasattr(search, "accelerated_") and search.best_params_ == {"max_depth": 3}


def test_a_loop_with_balanced_weights_picks_scikit_learns_winner(patched):
    x, _, y, _ = heart()
    grid = list(ParameterGrid(SMALL_C))

    def loop():
        return [cross_val_score(clone(BALANCED).set_params(**p), x, y).mean() for p in grid]

    ours, search = loop(), GridSearchCV(BALANCED, SMALL_C).fit(x, y)
    assert grid[np.argmax(ours)] == pytest.approx({"svc__C": 1, "svc__gamma": 0.01})
    krkgpu.unpatch_sklearn()
    theirs = loop()
    assert ours == pytest.approx(theirs, abs=0.006)
    assert search.cv_results_["mean_test_score"] == pytest.approx(theirs, abs=0.006)


@needs_probability
def test_a_free_intercept_is_scikit_learns_to_the_bit(patched):
    model = clone(BALANCED).set_params(
        svc__C=0.01, svc__gamma=1e-4, svc__probability=True, svc__random_state=0
    )
    ours = clone(model).fit(*CANCER).predict_proba(CANCER[0])
    krkgpu.unpatch_sklearn()
    assert ours.tolist() == model.fit(*CANCER).predict_proba(CANCER[0]).tolist()


@pytest.mark.parametrize("backend", ["sklearn", "sklearn.svm:SVC", "tests.plugins:Bare"])
def test_the_baseline_and_plug_ins_stay_stock(patched, monkeypatch, backend):
    monkeypatch.setattr("krkgpu.solver.solve.Solver.__init__", None)
    assert krkgpu.SVCSearchCV([1], [1], backend=backend).fit(X, Y).best_score_ > 0.9


@pytest.mark.parametrize("package", ["sklearnex", "cuml"])
def test_beside_another_patch_one_line_says_whose_code_runs(patched, monkeypatch, capsys, package):
    theirs = types.new_class(
        "SVC", (svm.SVC,), exec_body=lambda body: body.update(__module__=package)
    )
    monkeypatch.setattr(svm, "SVC", theirs)
    monkeypatch.setattr(patching, "_reported_patches", set())
    assert not is_ours(svm.SVC().fit(X, Y)) and not is_ours(svm.SVC().fit(X, Y))
    [line] = capsys.readouterr().err.splitlines()
    assert f"{package} has also patched SVC, so its code runs" in line
    monkeypatch.setattr(theirs, "fit", None)
    assert krkgpu.SVCSearchCV([1], [1], backend="sklearn").fit(X, Y).best_score_ > 0.9


@pytest.mark.parametrize("name", ["HalvingGridSearchCV", "HalvingRandomSearchCV"])
def test_a_halving_search_shares_its_work_and_gives_scikit_learns_answer(name, monkeypatch):
    from sklearn.experimental import enable_halving_search_cv  # noqa: F401

    from krkgpu.estimators import solving

    def search():
        grid = {"C": [1, 3, 10, 30], "gamma": [0.03, 0.1, 0.3]}
        kind = getattr(model_selection, name)
        return kind(svm.SVC(), grid, min_resources=len(Y) // 3, random_state=0).fit(X, Y)

    stock = search()
    lone_fits = []
    fit_one = solving.fit_one
    monkeypatch.setattr(solving, "fit_one", lambda *given: lone_fits.append(1) or fit_one(*given))
    krkgpu.patch_sklearn()
    try:
        ours = search()
    finally:
        krkgpu.unpatch_sklearn()
    assert is_ours(ours) and len(lone_fits) == 1 and b"krkgpu" not in pickle.dumps(ours)
    assert (
        set(vars(stock)) <= set(vars(ours)) and ours.cv_results_.keys() == stock.cv_results_.keys()
    )
    assert ours.best_params_ == stock.best_params_ and ours.n_resources_ == stock.n_resources_
    assert ours.cv_results_["mean_test_score"] == pytest.approx(
        stock.cv_results_["mean_test_score"], abs=0.02
    )
