"""RandomizedSearchCV, and searches of an SVM that is inside another estimator."""

import pickle

import numpy as np
import pytest
from scipy.stats import loguniform
from sklearn import model_selection
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, VotingClassifier
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

import krkgpu
from krkgpu.solver.solve import Solver
from tests.estimators.test_grid_search import TOL, X, Y, both
from tests.estimators.test_search_faults import BALANCED, CANCER
from tests.support import needs


@pytest.fixture
def batches(monkeypatch):
    solve, calls = Solver.solve, []
    monkeypatch.setattr(Solver, "solve", lambda *a, **k: calls.append(1) or solve(*a, **k))
    return calls


@pytest.mark.parametrize("state", [lambda: 7, lambda: np.random.RandomState(7), lambda: None])
def test_a_randomized_search_draws_scikit_learns_candidates(state):
    space = {"C": loguniform(1, 100), "gamma": loguniform(0.05, 1), "kernel": ["rbf", "poly"]}
    found = []
    for kind in (krkgpu.RandomizedSearchCV, model_selection.RandomizedSearchCV):
        np.random.seed(1)
        found.append(kind(SVC(tol=TOL), space, n_iter=6, random_state=state()).fit(X, Y))
    ours, theirs = (search.cv_results_ for search in found)
    assert ours["params"] == theirs["params"] and found[0].accelerated_.all()
    assert ours["mean_test_score"] == pytest.approx(theirs["mean_test_score"])
    assert found[0].best_params_ == found[1].best_params_


TARGETS = np.column_stack([X[:, 3], Y])


@pytest.mark.parametrize(
    ("estimator", "name", "y"),
    [
        (OneVsRestClassifier(SVC(tol=TOL)), "estimator__C", Y),
        (CalibratedClassifierCV(SVC(tol=TOL), cv=2), "estimator__C", Y),
        (BaggingClassifier(SVC(tol=TOL), 3, random_state=0), "estimator__C", Y),
        (VotingClassifier([("svm", SVC(tol=TOL))]), "svm__C", Y),
        (MultiOutputRegressor(SVR(tol=TOL)), "estimator__C", TARGETS),
        (Pipeline([("inner", make_pipeline(StandardScaler(), SVC(tol=TOL)))]), "inner__svc__C", Y),
        (make_pipeline(RFE(SVC(kernel="linear", tol=TOL)), SVC(tol=TOL)), "svc__C", Y),
    ],
)
@pytest.mark.parametrize("n_jobs", [None, 2])
def test_it_gains_and_the_winner_is_stock_all_through(estimator, name, y, n_jobs, batches, caplog):
    before = pickle.dumps(estimator)
    search = both(estimator, {name: [3, 30]}, X, y, slack=1e-4, cv=3, n_jobs=n_jobs)
    assert (
        search.accelerated_.all() and len(batches) >= (1 if n_jobs else 4) and not caplog.messages
    )
    assert b"krkgpu" not in pickle.dumps(search.best_estimator_)
    assert pickle.dumps(estimator) == before


def test_the_pipeline_of_imbalanced_learn(batches):
    try:
        from imblearn.over_sampling import RandomOverSampler
        from imblearn.pipeline import make_pipeline as with_samplers
    except ImportError:
        needs(False, "imbalanced-learn")
    pipeline = with_samplers(StandardScaler(), RandomOverSampler(random_state=0), SVC(tol=TOL))
    assert both(pipeline, {"svc__C": [1, 10]}, *CANCER).accelerated_.all() and len(batches) == 6


def test_an_inner_fit_that_we_cannot_solve_is_reported(caplog):
    grid = {"estimator__kernel": ["sigmoid", "rbf"]}
    assert both(OneVsRestClassifier(SVC(tol=TOL)), grid).accelerated_.tolist() == [False, True]
    assert caplog.messages == ["scikit-learn fitted 1 of 2 candidates: 1 for its kernel"]


def test_an_inner_free_intercept_is_scikit_learns():
    grid = {"estimator__svc__C": [0.01], "estimator__svc__gamma": [1e-4]}
    assert both(OneVsRestClassifier(BALANCED), grid, *CANCER, slack=0).accelerated_.all()


def test_a_frozen_svm_is_left_alone():
    fitted = SVC().fit(X, Y)
    both(CalibratedClassifierCV(FrozenEstimator(fitted)), {"method": ["sigmoid"]}, refit=False)
    assert type(fitted) is SVC
