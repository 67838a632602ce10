"""Ways in which a drop-in search has gone wrong."""

import os
import signal
import threading
import time
import tracemalloc

import numpy as np
import pytest
from joblib import Parallel, delayed, parallel_config
from scipy import sparse
from sklearn import datasets, model_selection
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.metrics import make_scorer, matthews_corrcoef
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from threadpoolctl import threadpool_limits

import krkgpu
from krkgpu.estimators.threads import thread_count
from krkgpu.tables.generated.synthetic import generated
from tests.estimators.test_grid_search import both
from tests.support import posix_only, shared

CANCER = datasets.load_breast_cancer(return_X_y=True)
BALANCED = make_pipeline(StandardScaler(), SVC(class_weight="balanced"))
SMALL_C = {"svc__C": np.logspace(-2, 2, 5), "svc__gamma": np.logspace(-4, -1, 4)}

OWN_SCORER = make_scorer(matthews_corrcoef)  # Not given by name, so it is called for each fit.


def heart():
    x, y = datasets.load_svmlight_file(shared("data/heart_scale"))
    return model_selection.train_test_split(x.toarray(), y, random_state=1)


def test_balanced_weights_do_not_crown_a_free_intercept(caplog):
    x, test_x, y, test_y = heart()
    search = krkgpu.GridSearchCV(BALANCED, SMALL_C).fit(x, y)
    assert search.best_params_ == pytest.approx({"svc__C": 1, "svc__gamma": 0.01})
    assert search.best_score_ == pytest.approx(0.852, abs=1e-3)
    assert search.score(test_x, test_y) == pytest.approx(0.824, abs=1e-3)
    assert search.accelerated_.all() and not caplog.messages


@pytest.mark.parametrize("scoring", [None, "f1_macro", OWN_SCORER])
@pytest.mark.parametrize("weights", [[0.6], [0.9], [0.5, 0.3], [0.85, 0.1]])
def test_with_balanced_weights_scikit_learn_agrees_with_our_winner(weights, scoring):
    """scikit-learn's own winner may be a constant model, by the luck of a free intercept."""
    shape = {"n_classes": len(weights) + 1, "n_informative": 4, "class_sep": 0.6}
    x, y = datasets.make_classification(170, 8, weights=weights, random_state=1, **shape)
    ours, theirs = (
        kind(BALANCED, SMALL_C, scoring=scoring, cv=3).fit(x, y)
        for kind in (krkgpu.GridSearchCV, model_selection.GridSearchCV)
    )
    stock_scores = theirs.cv_results_["mean_test_score"]
    assert ours.best_score_ == pytest.approx(stock_scores[ours.best_index_], abs=2.5 / len(y))
    if theirs.best_params_["svc__C"] >= 10:
        assert ours.best_params_ == theirs.best_params_
    assert len(set(ours.predict(x))) == len(weights) + 1


def test_the_order_of_the_metrics_changes_no_score():
    x, y = datasets.make_classification(90, weights=[0.35], flip_y=0.2, random_state=2)
    grid = {"svc__C": [0.01, 1], "svc__gamma": [1e-4, 0.03]}
    one, other = (
        krkgpu.GridSearchCV(BALANCED, grid, cv=3, scoring=names, refit="f1").fit(x, y).cv_results_
        for names in (["accuracy", "f1"], ["f1", "accuracy"])
    )
    assert one["mean_test_f1"].tolist() == other["mean_test_f1"].tolist()


class SimilarityProfile(TransformerMixin, BaseEstimator):
    """It takes the similarities to the training rows."""

    def fit(self, x, y=None):
        self.rows_ = len(x)
        return self

    def transform(self, x):
        return np.sort(x, axis=1)[:, -6:]

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = True
        return tags


def test_a_pairwise_step_sees_only_the_training_columns():
    x, y = generated("xor", 120, 3)
    pipeline = make_pipeline(SimilarityProfile(), SVC())
    search = both(pipeline, {"svc__C": [30]}, x @ x.T, y, scoring=lambda _, x, y: x.shape[1])
    assert search.best_score_ == 96 and search.accelerated_.all()


def stock_classes(x, y, **params):
    return len(set(SVC(class_weight="balanced", **params).fit(x, y).predict(x)))


@pytest.mark.parametrize("scoring", ["accuracy", "roc_auc"])
def test_no_search_gives_parameters_that_make_a_stock_svc_constant(scoring):
    grid = {"C": [0.01, 0.1, 1, 10], "gamma": [1e-4, 1e-3, 1e-2]}
    svc, dangers = SVC(class_weight="balanced"), 0
    for seed in range(8):
        x, y = datasets.make_classification(150, 12, weights=[0.55], random_state=seed)
        x = StandardScaler().fit_transform(x)
        dangers += stock_classes(x, y, C=0.01, gamma=1e-4) == 1
        winners = [
            krkgpu.GridSearchCV(svc, grid, scoring=scoring).fit(x, y).best_params_,
            krkgpu.SVCSearchCV(**grid, class_weight="balanced", scoring=scoring)
            .fit(x, y)
            .best_params_,
        ]
        in_a_pipeline = {f"svc__{name}": values for name, values in grid.items()}
        search = krkgpu.GridSearchCV(
            make_pipeline("passthrough", svc), in_a_pipeline, scoring=scoring
        )
        last = search.fit(x, y).best_estimator_[-1]
        assert winners[0] == winners[1] == {"C": last.C, "gamma": last.gamma}
        assert stock_classes(x, y, **winners[0]) == 2
    assert dangers >= 3


@pytest.mark.parametrize("backend", ["batch-cpu", "sklearn"])
def test_the_command_line_passes_over_the_same_cells(backend):
    x, y = StandardScaler().fit_transform(CANCER[0]), CANCER[1]
    options = {"class_weight": "balanced", "scoring": "roc_auc"}
    results = krkgpu.benchmark(
        (x[:, :1], y),
        backends=[backend],
        log2_c=[-9, -7, 7],
        log2_gamma=[-13],
        refine=False,
        **options,
    )
    [stage] = results["runs"][0]["stages"]
    assert results["runs"][0]["best"]["log2_c"] == 7 and [-9, -13] in stage["passed_over"]


def test_where_every_cell_is_too_free_each_search_warns(cli, no_plots):
    x, y = StandardScaler().fit_transform(CANCER[0]), CANCER[1]
    for search in (
        krkgpu.SVCSearchCV([0.01], [1e-4], class_weight="balanced"),
        krkgpu.GridSearchCV(BALANCED, {"svc__C": [0.01], "svc__gamma": [1e-4]}),
    ):
        with pytest.warns(UserWarning, match="intercept is free"):
            search.fit(x, y)
    np.savetxt("cancer.csv", np.column_stack([x, y]), "%.6g", ",")
    for log2_c, warns in (("-7", True), ("7", False)):
        grid = [f"--log2c={log2_c},{log2_c},1", "--log2g=-13,-13,1", "--class-weight", "balanced"]
        outcome = cli("run", "cancer.csv", *grid, "--out", f"at{log2_c}")
        assert outcome.status == 0
        assert ("intercept is free" in " ".join(outcome.err.split())) == warns


def test_a_free_intercept_comes_with_no_advice_to_search_a_smaller_c(cli, no_plots):
    np.savetxt("cancer.csv", np.column_stack(CANCER), "%.6g", ",")
    grid = ["--log2c=-9,-7,2", "--log2g=-13,-13,1", "--no-refine", "--class-weight", "balanced"]
    outcome = cli("run", "cancer.csv", *grid, "--scoring", "roc_auc", "--out", "out")
    assert "C = 0.00195" in outcome.words, outcome  # The smallest.
    assert "intercept is free" in outcome.words and "smallest C" not in outcome.words


@pytest.mark.parametrize("scoring", [None, OWN_SCORER])
def test_a_step_that_works_in_place(scoring):
    pipeline = make_pipeline(StandardScaler(copy=False), SVC(tol=1e-6))
    fit = {"svc__sample_weight": (np.arange(569) % 10 > 0).astype(float)}
    options = {"scoring": scoring, "refit": False, "return_train_score": True}
    search = both(pipeline, {"svc__C": [1, 10]}, *CANCER, fit=fit, **options)
    assert search.accelerated_.all()
    if scoring is None:
        assert search.cv_results_["mean_test_score"] == pytest.approx([0.974, 0.972], abs=1e-3)


class Stateful(TransformerMixin, BaseEstimator):
    def fit(self, x, y=None):
        self.spread_ = x.std(axis=0)
        return self

    def transform(self, x):
        self.work = x / self.spread_
        time.sleep(0.002)
        result, self.work = self.work, None
        return result


@pytest.mark.parametrize("scoring", [None, OWN_SCORER])
def test_a_step_is_never_used_by_two_threads(scoring):
    pipeline, grid = make_pipeline(Stateful(), SVC()), {"svc__C": [1, 3, 10, 30, 90]}
    one, eight = (
        krkgpu.GridSearchCV(pipeline, grid, n_jobs=n_jobs, scoring=scoring).fit(*CANCER).cv_results_
        for n_jobs in (1, 8)
    )
    assert one["mean_test_score"].tolist() == eight["mean_test_score"].tolist()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_other_candidates_run_in_scikit_learns_processes():
    pipeline = Pipeline([("scale", StandardScaler()), ("model", SVC())])
    linear = [LinearSVC(C=c, dual=True, max_iter=30, random_state=0) for c in (1, 10, 100)]
    search = both(pipeline, {"model": [SVC(tol=1e-6), *linear]}, *CANCER, n_jobs=2, slack=0)
    assert search.accelerated_.tolist() == [True, False, False, False]


def test_a_scorer_may_clone_and_fit():
    def refitting(estimator, x, y):
        return clone(estimator).fit(x, y).score(x, y)

    pipeline = make_pipeline(StandardScaler(), SVC(tol=1e-6))
    both(pipeline, {"svc__C": [1, 10]}, *CANCER, scoring=refitting)


def test_folds_are_freed_once_they_are_scored():
    x, y = generated("easy", 100, 5000)
    grid, cv = {"C": [1, 10], "gamma": [1e-5, 1e-4, 1e-3]}, model_selection.LeaveOneOut()
    krkgpu.SVC().fit(x[:, :2], y)
    tracemalloc.start()
    krkgpu.GridSearchCV(SVC(), grid, cv=list(cv.split(x))[:30], refit=False).fit(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * x.nbytes


@posix_only
def test_ctrl_c_stops_a_search_and_its_threads():
    x, y = generated("noise", 8000, 10)
    search = krkgpu.GridSearchCV(SVC(), {"C": np.logspace(0, 4, 9), "gamma": [0.05, 0.1]}, n_jobs=2)
    krkgpu.SVC().fit(x[:99], y[:99])
    before, timer = (
        threading.active_count(),
        threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]),
    )
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            search.fit(x, y)
    finally:
        signal.signal(signal.SIGINT, handler)
        timer.join()
    assert threading.active_count() <= before


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_fault_of_ours_is_raised(monkeypatch, n_jobs):
    monkeypatch.setattr("krkgpu.solver.solve.Duplicates", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        krkgpu.GridSearchCV(SVC(), {"C": [1, 2, 3, 4, 5, 6]}, n_jobs=n_jobs).fit(*CANCER)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_linear_fit_has_the_coef_of_an_svc(form, classes):
    x, y = datasets.load_iris(return_X_y=True)
    x, y, seen = form(x), y % classes, []
    svc = SVC(kernel="linear", C=2, tol=1e-7)
    expected = clone(svc).fit(x, y).coef_
    every = [(np.arange(150), np.arange(150))]
    krkgpu.GridSearchCV(svc, {}, cv=every, scoring=lambda m, *_: seen.append(m.coef_) or 0).fit(
        x, y
    )
    seen.append(krkgpu.SVCSearchCV([2], kernel="linear", tol=1e-7).fit(x, y).best_estimator_.coef_)
    for coef in seen:
        assert sparse.issparse(coef) == sparse.issparse(expected) and coef.shape == expected.shape
        assert abs(coef - expected).max() < 1e-3


def test_the_default_threads_keep_within_every_limit(monkeypatch):
    monkeypatch.setattr("krkgpu.estimators.threads.usable_cores", lambda: 64)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    with threadpool_limits(6):
        assert thread_count() == 6
        monkeypatch.setenv("OMP_NUM_THREADS", "3,2")
        assert (thread_count(), thread_count(9)) == (3, 9)
        assert Parallel(2, prefer="threads")(delayed(thread_count)() for _ in "ab") == [1, 1]
    with parallel_config("loky", inner_max_num_threads=1):
        assert Parallel(2)(delayed(thread_count)(n) for n in (None, -1, 5)) == [1, 1, 5]
