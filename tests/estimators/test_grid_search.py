"""krkgpu.GridSearchCV against scikit-learn's."""

import os
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import config_context, model_selection
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, get_scorer, make_scorer
from sklearn.model_selection import GroupKFold, KFold, RepeatedStratifiedKFold, ShuffleSplit
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler
from sklearn.svm import SVC

import krkgpu
from krkgpu.backends import registry
from krkgpu.estimators import solving
from krkgpu.solver.solve import Solver
from krkgpu.svm.certificate import audit_fits
from krkgpu.svm.metrics import scorers
from krkgpu.tables.generated.synthetic import generated
from tests.support import needs_probability

X, Y = load_iris(return_X_y=True)
X = X + 0.01 * np.random.RandomState(0).normal(size=X.shape)  # No two rows alike, so no tied ranks.
TOL = 1e-7


def both(estimator, grid, x=X, y=Y, fit=None, slack=1e-6, **options):
    """Fit both classes, check that they agree, and return ours."""
    ours, theirs = (
        kind(estimator, grid, **options).fit(x, y, **(fit or {}))
        for kind in (krkgpu.GridSearchCV, model_selection.GridSearchCV)
    )
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for key, values in theirs.cv_results_.items():
        if key.startswith(("split", "mean_test", "mean_train")):
            assert ours.cv_results_[key] == pytest.approx(values, abs=slack, nan_ok=True), key
            assert not np.isnan(values[-1])
    if slack <= 1e-6:
        assert getattr(ours, "best_index_", None) == getattr(theirs, "best_index_", None)
    assert ours.estimator is estimator and set(vars(ours)) - set(vars(theirs)) == {
        "backend",
        "accelerated_",
    }
    return ours


def regret(estimator, grid, x, y, **options):
    """Return how far below its own best scikit-learn's search scores our winner."""
    ours, theirs = (
        kind(estimator, grid, **options).fit(x, y)
        for kind in (krkgpu.GridSearchCV, model_selection.GridSearchCV)
    )
    return theirs.best_score_ - theirs.cv_results_["mean_test_score"][ours.best_index_]


def margin(estimator, x, y):
    return np.abs(estimator.decision_function(x)).mean()


@st.composite
def searches(draw):
    def some(*values):
        return draw(st.lists(st.sampled_from(values), min_size=1, max_size=2, unique_by=repr))

    x, y = generated(draw(st.sampled_from(["xor", "linear"])), 150, 4, draw(st.integers(0, 99)))
    y = np.array(["b", "a", "c"])[y * 1 + (y & (x[:, 2] > 0) & draw(st.booleans()))]
    steps = draw(
        st.sampled_from([[], [StandardScaler()], [MinMaxScaler(), PCA(3)], [SelectKBest(k=3)]])
    )
    svc = SVC(tol=1e-5, break_ties=draw(st.booleans()), coef0=draw(st.sampled_from([0, 1.5])))
    own = {"C": some(0.7, 3, 20), "kernel": some("rbf", "linear", "poly")}
    own |= {"gamma": some("scale", "auto", 0.6), "class_weight": some(None, "balanced", {"a": 2.5})}
    prefix = "svc__" if steps else ""
    grid = {prefix + name: values for name, values in own.items()}
    if len(steps) == 2:
        grid["pca__n_components"] = some(2, 4)
    cv = draw(
        st.sampled_from(
            [
                3,
                KFold(2),
                ShuffleSplit(2, random_state=0),
                RepeatedStratifiedKFold(n_splits=2, n_repeats=1, random_state=1),
            ]
        )
    )
    scoring = draw(
        st.sampled_from(
            [None, "balanced_accuracy", make_scorer(f1_score, average="macro", pos_label=None)]
        )
    )
    options = {"cv": cv, "scoring": scoring, "return_train_score": draw(st.booleans())}
    estimator = make_pipeline(*steps, svc) if steps else svc
    return estimator, draw(st.sampled_from([grid, [grid, {}]])), x, y, options


@pytest.mark.slow
def test_drawn_searches_give_scikit_learns_results_or_are_certified_and_not_unique(monkeypatch):
    solve, ranges, strict = Solver.solve, [], []

    def certifying(fitter, *arguments, **options):
        for fits in solve(fitter, *arguments, **options):
            found = audit_fits(fitter._problem, [fits])
            assert all(each.meets(fitter._problem.tol) for each in found.certificates)
            ranges.append((found.highest_intercepts - found.lowest_intercepts).max())
            yield fits

    @settings(max_examples=30)
    @given(searches())
    def check(search):
        estimator, grid, x, y, options = search
        ranges.clear()
        assert (
            krkgpu.GridSearchCV(estimator, grid, refit=False, **options)
            .fit(x, y)
            .accelerated_.all()
        )
        strict.append(max(ranges) < 1e-3)  # Else some intercept is free within a range.
        if strict[-1]:
            both(estimator, grid, x, y, slack=0.01, **options)
        assert regret(estimator, grid, x, y, **options) <= 0.01

    monkeypatch.setattr(Solver, "solve", certifying)
    check()
    assert np.mean(strict) > 0.5


@pytest.mark.parametrize("shape", ["ovo", "ovr"])
def test_a_scorer_sees_an_svc(shape):
    scoring = {
        "margin": margin,
        "vectors": lambda svc, x, y: (
            svc.n_support_[0] + svc.support_[-1] + svc.support_vectors_[0, 0]
        ),
        "dual": lambda svc, x, y: svc.dual_coef_[0, 0] + svc.intercept_[1],
        "plane": lambda svc, x, y: svc.coef_[2, 1] if svc.kernel == "linear" else 0,
    }
    grid = {"C": [0.5, 4], "kernel": ["rbf", "linear", "poly"]}
    svc = SVC(tol=TOL, decision_function_shape=shape)
    assert both(svc, grid, scoring=scoring, refit=False, slack=2e-3).accelerated_.all()


def test_preprocessing_is_fitted_inside_the_fold_and_once():
    x, y = generated("noise", 100, 2000)
    decisions = []
    noted = FunctionTransformer(lambda rows: decisions.append(len(rows)) or rows)
    pipeline = make_pipeline(noted, SelectKBest(k=20), SVC(tol=TOL))
    search = krkgpu.GridSearchCV(pipeline, {"svc__C": [1, 10], "svc__gamma": ["scale", 0.01]}).fit(
        x, y
    )
    assert search.best_score_ < 0.65 and decisions.count(80) == 5


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_what_we_cannot_solve_goes_to_scikit_learn_in_the_same_search(caplog, n_jobs):
    pipeline = Pipeline([("scale", StandardScaler()), ("model", SVC(tol=TOL))])
    grid = [
        {"model__kernel": ["rbf", "sigmoid", lambda a, b: a @ b.T]},
        {
            "model__kernel": ["poly"],
            "model__coef0": [-1, 1],
            "scale": ["passthrough", MinMaxScaler()],
        },
        {"model": [LogisticRegression(), SVC(max_iter=10**6), SVC(C=3, tol=TOL)]},
    ]
    search = both(pipeline, grid, n_jobs=n_jobs)
    assert search.accelerated_.tolist() == [*(1, 0, 1), *(0, 0, 1, 1), *(0, 0, 1)]
    [line] = caplog.messages
    assert "5 of 10" in line and "negative coef0" in line and "max_iter" in line


def test_failed_fits_are_scikit_learns():
    with (
        pytest.warns(FitFailedWarning, match="'C' parameter"),
        pytest.warns(UserWarning, match="non-finite"),
    ):
        assert both(SVC(tol=TOL), {"C": [-1, 1]}).accelerated_.tolist() == [False, True]
    with pytest.raises(ValueError, match="Input X contains NaN"):
        krkgpu.GridSearchCV(SVC(), {"C": [1]}, error_score="raise").fit(X * np.nan, Y)
    with pytest.raises(ValueError, match="no backend"):
        krkgpu.GridSearchCV(SVC(), {"C": [1]}, backend="svm").fit(X, Y)


def test_a_fit_that_does_not_converge_is_not_approximated(monkeypatch):
    """Stalled fits are faked, for scikit-learn would never finish those on which we stall."""
    solve = Solver.solve

    def stalling(*arguments, **options):
        for fits in solve(*arguments, **options):
            yield replace(
                fits,
                converged=[c < 5 for c in fits.c_values],
                intercepts=fits.intercepts + 9 * (np.array(fits.c_values)[:, None] > 5),
            )

    monkeypatch.setattr(Solver, "solve", stalling)
    assert both(SVC(tol=TOL), {"C": [1, 10]}).accelerated_.tolist() == [True, False]


def test_frames_groups_sparse_rows_and_a_refit_by_function():
    frame, grid = pd.DataFrame(X, columns=[*"abcd"]), {"C": np.logspace(-1, 1, 3)}
    options = {"scoring": ["accuracy", "f1_macro"], "refit": lambda results: 1, "cv": GroupKFold(3)}
    search = both(
        SVC(tol=TOL), grid, frame, pd.Series(Y), {"groups": np.arange(150) % 6}, **options
    )
    assert search.accelerated_.all() and list(search.feature_names_in_) == [*"abcd"]
    assert both(SVC(tol=TOL), grid, sparse.csr_matrix(X), Y.tolist()).accelerated_.all()


@pytest.mark.parametrize("least", [0, 1])
def test_row_weights_with_and_without_routing(least):
    weights, grid = (
        least + np.arange(150.0) % 4,
        {"svc__C": [0.3, 2], "svc__class_weight": ["balanced"]},
    )
    plain = both(SVC(tol=TOL), {"C": [0.3, 2]}, fit={"sample_weight": weights})
    named = both(
        make_pipeline(MinMaxScaler(), SVC(tol=TOL)), grid, fit={"svc__sample_weight": weights}
    )
    with config_context(enable_metadata_routing=True):
        svc = SVC(tol=TOL).set_fit_request(sample_weight="w")
        scoring = get_scorer("accuracy").set_score_request(sample_weight="w")
        routed = both(make_pipeline(MinMaxScaler(), svc), grid, fit={"w": weights}, scoring=scoring)
    assert all(each.accelerated_.all() for each in (plain, named, routed))


def test_the_best_estimator_is_served_without_krkgpu():
    search = both(make_pipeline(StandardScaler(), SVC(tol=TOL)), {"svc__C": [1, 10]})
    assert b"krkgpu" not in pickle.dumps((search.best_estimator_, search.scorer_))
    assert pickle.loads(pickle.dumps(search)).predict(X).tolist() == search.predict(X).tolist()
    calibrated = CalibratedClassifierCV(search, cv=2, ensemble=False).fit(X, Y)
    assert calibrated.predict_proba(X).sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("labels", [[0, 1], [1, 2], ["a", "b"], [3, 1, 2]])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_common_scorers_are_scikit_learns(labels, weighted):
    """Where they are undefined, scikit-learn's own warn or fail."""
    x, _ = generated("noise", 90, 2)
    y = np.array(labels)[np.digitize(x[:, 0] + np.sin(99 * x[:, 1]), [0.5, 1.4]) % len(labels)]
    fit = {"sample_weight": 1 + np.arange(90.0) % 3} if weighted else {}
    options = {"cv": 2, "refit": False, "return_train_score": True}
    for names in (
        [name for name in scorers.CLASS_SCORERS if "_m" in name and "prec" not in name],
        *([n] for n in scorers.CLASS_SCORERS),
    ):
        ours, theirs = (
            kind(SVC(tol=TOL), {"C": [0.3, 7]}, scoring=names, **options)
            .fit(x, y, **fit)
            .cv_results_
            for kind in (krkgpu.GridSearchCV, model_selection.GridSearchCV)
        )
        for key in (key for key in theirs if key.startswith("split")):
            is_ranked = "train" in key and names[0] in scorers.RANKINGS  # Free rows tie there.
            slack = 0.03 if is_ranked else 1e-12
            assert ours[key] == pytest.approx(theirs[key], abs=slack, nan_ok=True), key


def test_common_scorers_need_no_estimator_for_each_candidate(monkeypatch):
    monkeypatch.setattr("krkgpu.estimators.sklearn_private.score_with", None)
    both(SVC(tol=TOL), {"C": [1, 10]}, scoring={"f": "f1_macro", "a": "accuracy"}, refit="f")


def test_the_refit_is_ours_and_of_the_class_that_was_given(monkeypatch):
    monkeypatch.setattr("sklearn.svm._libsvm.fit", None)
    for kind in (SVC, krkgpu.SVC):
        search = krkgpu.GridSearchCV(make_pipeline(MinMaxScaler(), kind()), {"svc__C": [3, 10]})
        winner = search.fit(X, Y).best_estimator_[-1]
        assert type(winner) is kind and winner.get_params() == kind(C=winner.C).get_params()
        assert search.score(X, Y) > 0.95


def test_a_backend_named_on_the_search_wins(monkeypatch):
    create, used = registry.create, set()
    monkeypatch.setattr(registry, "create", lambda name, *a: used.add(name) or create(name, *a))
    for named, expected in (("auto", "sklearn"), ("batch-cpu", "batch-cpu")):
        used.clear()
        search = krkgpu.GridSearchCV(krkgpu.SVC(backend="sklearn"), {"C": [3]}, backend=named)
        assert search.fit(X, Y).best_estimator_.backend == "sklearn" and used == {expected}


@needs_probability
def test_probabilities_are_computed_only_when_a_scorer_asks(monkeypatch):
    decisions, compute = [], solving.pair_sigmoids
    monkeypatch.setattr(solving, "pair_sigmoids", lambda *a: decisions.append(1) or compute(*a))
    svc, grid = SVC(probability=True, random_state=3, tol=TOL), {"C": [2, 10]}
    for scoring in (None, margin):
        both(svc, grid, scoring=scoring, slack=1e-4)
    assert len(decisions) == 2
    assert both(svc, grid, scoring="neg_log_loss", slack=1e-4).accelerated_.all()
    assert len(decisions) == 13


def test_progress_is_printed_as_scikit_learn_prints_it(capsys):
    lines = []
    for kind in (krkgpu.GridSearchCV, model_selection.GridSearchCV):
        kind(SVC(tol=TOL), {"C": [1, 10]}, verbose=3, return_train_score=True).fit(X, Y)
        lines.append(sorted(line[:-5] for line in capsys.readouterr().out.splitlines()))
    assert lines[0] == lines[1] and len(lines[0]) == 11


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_a_seeded_script_draws_the_same_numbers_afterwards(n_jobs):
    drawn = []
    for kind in (krkgpu.GridSearchCV, model_selection.GridSearchCV):
        np.random.seed(0)
        kind(SVC(), {"C": [0.001, 1, 10]}, n_jobs=n_jobs).fit(X, Y)
        drawn.append(np.random.rand())
    assert drawn[0] == drawn[1]


def test_slow_steps_go_to_processes_when_there_are_jobs(monkeypatch):
    monkeypatch.setattr("krkgpu.estimators.search.loop._SECONDS_FOR_PROCESSES", 0)
    pipeline = make_pipeline(MinMaxScaler(), SVC(tol=TOL))
    scoring = {"where": lambda *_: os.getpid(), "right": "accuracy"}
    search = krkgpu.GridSearchCV(pipeline, {"svc__C": [5]}, scoring=scoring, refit=False, n_jobs=2)
    results = search.fit(X, Y).cv_results_
    assert results["split0_test_where"] == os.getpid() != results["split4_test_where"]
    assert search.accelerated_.all() and results["mean_test_right"] > 0.95
