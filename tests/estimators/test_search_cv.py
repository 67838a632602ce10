import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    ShuffleSplit,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

import krkgpu
from krkgpu import SVCSearchCV
from krkgpu.solver.cpu import device
from krkgpu.svm.defaults import SCORINGS
from tests.support import random_problem

PROBLEM = random_problem(240)
X, Y, GROUPS = PROBLEM.x, PROBLEM.y.astype(int), np.arange(240) % 7
GRID = {"C": [10, 0.5], "gamma": [0.3, 2.0, 1.0]}
SPLITTERS = [3, StratifiedKFold(3, shuffle=True, random_state=1), GroupKFold(3), TimeSeriesSplit(3)]
SPLITTERS.append(ShuffleSplit(3, train_size=0.4, test_size=0.3, random_state=0))


def assert_like_grid_search(y, cv, scoring, class_weight=None, backend="batch-cpu"):
    groups = GROUPS if isinstance(cv, GroupKFold) else None
    shared = {"class_weight": class_weight, "tol": 1e-6}
    ours = SVCSearchCV(**GRID, cv=cv, scoring=scoring, backend=backend, **shared).fit(X, y, groups)
    theirs = GridSearchCV(SVC(**shared), GRID, cv=cv, scoring=scoring).fit(X, y, groups=groups)
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for key in theirs.cv_results_:
        if key.endswith("_test_score") and key != "rank_test_score":  # Its rounding splits ties.
            assert ours.cv_results_[key] == pytest.approx(theirs.cv_results_[key], abs=1e-9), key
    assert ours.cv_results_["rank_test_score"][theirs.best_index_] == 1
    assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=1e-9)
    stock = SVC(**ours.best_params_, **shared).fit(X, y)
    assert ours.decision_function(X) == pytest.approx(stock.decision_function(X), abs=1e-3)
    assert ours.score(X, y) == pytest.approx(get_scorer(scoring)(stock, X, y), abs=1e-3)
    assert ours.predict(X).tolist() == stock.predict(X).tolist()
    assert ours.best_estimator_.n_support_.tolist() == stock.n_support_.tolist()


@pytest.mark.parametrize("scoring", SCORINGS)
@pytest.mark.parametrize("cv", SPLITTERS)
def test_scores_are_those_of_grid_search(cv, scoring):
    assert_like_grid_search(Y, cv, scoring)


@pytest.mark.parametrize("backend", ["batch-cpu", "sklearn"])
@pytest.mark.parametrize("class_weight", ["balanced", {1: 0.5, 2: 3}])
def test_class_weights_with_label_one_the_lesser(class_weight, backend):
    assert_like_grid_search(Y + 1, TimeSeriesSplit(3), "f1", class_weight, backend)


@pytest.mark.parametrize("scoring", ["balanced_accuracy", "f1_macro"])
def test_a_new_label_is_scored_as_a_class_of_its_own(scoring):
    search = SVCSearchCV(**GRID, cv=3, scoring=scoring, tol=1e-6).fit(X, Y)
    stock = SVC(**search.best_params_, tol=1e-6).fit(X, Y)
    labels = np.where(GROUPS == 0, 7, Y)
    assert search.score(X, labels) == pytest.approx(get_scorer(scoring)(stock, X, labels))


@pytest.mark.parametrize("scoring", ["f1", "roc_auc", "average_precision"])
def test_a_scoring_of_two_classes_refuses_a_third_label(scoring):
    search = SVCSearchCV(**GRID, cv=3, scoring=scoring).fit(X, Y)
    with pytest.raises(ValueError):
        search.score(X, np.where(GROUPS == 0, 7, Y))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_own_checks():
    check_estimator(SVCSearchCV([1, 10], [0.1, 1], cv=2, backend="batch-cpu"))


def test_it_works_where_estimators_do():
    search, names = SVCSearchCV(**GRID, cv=3, scoring="f1"), np.array(["no", "yes"])[Y]
    assert cross_val_score(make_pipeline(StandardScaler(), search), 50 * X, names, cv=2).min() > 0.6
    scores = search.fit(X, names).decision_function(X)
    assert pickle.loads(pickle.dumps(search)).decision_function(X).tolist() == scores.tolist()
    thin = sparse.csr_matrix(X)
    assert search.fit(thin, names).decision_function(thin) == pytest.approx(scores)
    three = np.digitize(X[:, 0], [-0.5, 0.5])
    with pytest.raises(ValueError, match="f1 needs two classes"):
        search.fit(X, three)
    assert OneVsRestClassifier(search).fit(X, three).score(X, three) > 0.9


def test_the_default_grid_and_its_refinement():
    search = SVCSearchCV(refine=True).fit(X, Y)
    results = search.cv_results_
    assert len(results["params"]) == 230 and results["params"][0] == {"C": 2**-5, "gamma": 2**-15}
    assert len({tuple(cell.values()) for cell in results["params"]}) == 230
    assert results["params"][search.best_index_] == search.best_params_
    assert results["rank_test_score"][search.best_index_] == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"gamma": ["large"]}, "gamma must be a list of positive"),
        ({"C": [0]}, "C must be"),
        ({"scoring": "r2"}, "scoring must be one of"),
        ({"backend": "svm"}, "no backend"),
        ({"cv": [([0, 1], [2, 3])]}, "got 1 class"),
    ],
)
def test_bad_arguments(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        SVCSearchCV(**arguments).fit(X, Y)


def test_fits_that_are_left_to_scikit_learn_run_on_threads(monkeypatch):
    fitted, usual = [], SVC.fit
    monkeypatch.setattr(SVC, "fit", lambda *given: fitted.append(1) or usual(*given))
    search = SVCSearchCV([1], [0.5], cv=2, kernel="poly", coef0=-1.0, n_jobs=2).fit(X, Y)
    assert not search.accelerated_.any() and len(fitted) == 3  # A process would keep its own count.


def test_an_unconverged_fit_warns():
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        SVCSearchCV([1, 2**30], [1e-4], tol=1e-12, backend="batch-cpu").fit(X, Y)


def test_the_roc_functions():
    labels, scores = [1, -1, 1, -1, -1], [3, 2, 2, 2, 1]
    assert krkgpu.roc_curve(labels, scores)[1].tolist() == [0, 0.5, 1, 1]
    assert krkgpu.roc_auc(labels, scores) == pytest.approx(5 / 6)
    assert krkgpu.equal_error_rate(labels, scores) == pytest.approx(2 / 7)
    for labels, cause in (
        ([0, 0], "undefined"),
        ([1, 2], "labels must be"),
        ([1], "equal vectors"),
    ):
        with pytest.raises(krkgpu.InputError, match=cause):
            krkgpu.roc_auc(labels, [0.1, 0.2])


def test_the_benchmark_as_a_function(tmp_path):
    backends = ["batch-cpu", "sklearn"]
    results = krkgpu.benchmark(
        (X, Y), backends=backends, log2_c=[0, 3], log2_gamma=[-1], refine=False
    )
    assert results["parity"]["passed"] and results["failures"] == []
    assert results["runs"][0]["train_size"] == 192 and list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_the_search_and_the_refit_give_the_solver_n_jobs_threads(monkeypatch, n_jobs):
    given = []

    class Watched(device.CpuSolver):
        def __init__(self, source, tol, face_limit, memory, resources):
            given.append(resources.jobs)
            super().__init__(source, tol, face_limit, memory, resources)

    monkeypatch.setattr(device, "CpuSolver", Watched)
    SVCSearchCV([1], [1], n_jobs=n_jobs).fit(np.vstack([X, -X]), np.tile(Y, 2))
    assert given == [n_jobs, n_jobs]


def test_class_weight_none_means_no_weights():
    def answer(class_weight):
        options = {"backends": ["batch-cpu"], "log2_c": [-1], "log2_gamma": [-1]}
        return krkgpu.benchmark((X, Y), class_weight=class_weight, **options)["runs"][0]["test"]

    assert answer("none") == answer(None) != answer("balanced")
