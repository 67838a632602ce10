"""One against one, through the whole product. The known values are scikit-learn's."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

import krkgpu
from krkgpu import SVCSearchCV
from krkgpu.backends import registry
from krkgpu.benchmarking.report.sections.class_tables import means_note
from krkgpu.storage.model_file import load_model, load_test_rows
from krkgpu.support.resources import Resources
from krkgpu.svm.defaults import COARSE_LOG2_C, SCORINGS, TWO_CLASS_SCORINGS
from krkgpu.svm.metrics.classification import evaluate
from krkgpu.svm.search import Grid
from krkgpu.svm.votes import class_scores, vote
from tests.support import (
    RBF_KERNEL,
    SMALL,
    assert_certified,
    backend,
    counts,
    fit_all,
    rbf,
    shared,
    stored,
    unequal_classes,
    whole_problem,
)

A, A_LABELS = np.array([[0.0], [1], [4], [5], [8], [9]]), [0, 0, 1, 1, 2, 2]
Q = np.array([[0.5], [4.5], [8.5]])
T = np.array([[0.0, 0], [3, 1], [1, 4], [4, 2], [2, 0], [0, 3]])
ONE = ["--scale", "none", "--folds", 2, "--backend", "batch-cpu", "--out", "out"]
every_way = pytest.mark.parametrize("name", ["batch-cpu", "sklearn", "sklearn.svm:SVC"])


def refit(name, x, c=1.0, gamma=0.5, y=A_LABELS, **weights):
    return backend(name).open(whole_problem(x, y, **weights)).refit(rbf(c, gamma))


@every_way
def test_a_tied_vote_goes_to_the_first_class(name):
    scores = refit(name, T, 10.0, 0.1).score(np.array([[-2.0, 2]]))
    assert vote(scores).tolist() == [0]
    assert class_scores(scores).ravel() == pytest.approx([1.0311, 0.7999, 1.1944], abs=1e-3)


@every_way
def test_known_scores(name):
    fit = refit(name, A)
    for score in (fit.score, fit.svm.scores):
        assert -score(Q)[:, 2] == pytest.approx([-0.0014, -1.0986, -1.1013], abs=1e-3)
        assert class_scores(score(Q))[:, 2] == pytest.approx([-0.1746, 0.8254, 2.2292], abs=1e-3)
        for rows in ([[3.0]], [[3.0], [0], [9]]):
            found = class_scores(score(np.array(rows)))[:, 0]
            assert found == pytest.approx([0.9263, 2.1516, -0.1183], abs=1e-3)


@every_way
@pytest.mark.parametrize(
    ("weights", "called"), [((0.05, 1, 5), [1, 1, 2]), ((5, 1, 0.05), [0, 1, 1])]
)
def test_class_weights(name, weights, called):
    assert vote(refit(name, A, class_weight=weights).score(Q)).tolist() == called


def test_a_score_of_zero_is_for_the_second_class():
    assert vote(np.zeros((3, 1))).tolist() == [2]


@pytest.mark.parametrize(
    ("head", "line"),
    [
        ("", "{},{},{}"),
        ("", "{2} 1:{0} 2:{1}"),
        (
            "@relation t\n@attribute a real\n@attribute b real\n@attribute c {11,10,2}\n@data\n",
            "{},{},{}",
        ),
    ],
)
def test_classes_are_sorted_as_numbers_in_every_format(cli, no_plots, head, line):
    rows = zip(T.tolist(), [2, 2, 10, 10, 11, 11], strict=True)
    Path("t").write_text(head + "\n".join(line.format(*x, y) for x, y in rows))
    assert cli("run", "t", "--test", "t", "--C", 10, "--gamma", 0.1, *ONE).status == 0
    Path("new").write_text("-2,2\n")
    assert cli("predict", "out", "new").out.startswith("2,1.03")
    assert krkgpu.load("out").predict([[-2, 2]]).tolist() == [2]


def libsvm_predictions(rows=None):
    svmutil = pytest.importorskip("libsvm.svmutil", reason="libsvm-official is not installed")
    labels, exported = svmutil.svm_read_problem("out/test_scaled.libsvm")
    model = svmutil.svm_load_model("out/libsvm.model")
    return labels, svmutil.svm_predict([], rows or exported, model, "-q")[0]


def test_labels_keep_their_meaning_in_the_export(cli, no_plots):
    Path("a").write_text("7 1:8\n7 1:9\n3 1:0\n3 1:1\n5 1:4\n5 1:5\n")
    assert cli("run", "a", "--test", "a", "--C", 1, "--gamma", 0.5, *ONE).status == 0
    assert cli("export", "out").status == 0 and stored("out")["format"] == 4
    assert libsvm_predictions(Q.tolist())[1] == krkgpu.load("out").predict(Q).tolist() == [3, 5, 7]


@every_way
def test_a_fit_that_lacks_a_class_never_predicts_it(name):
    x = np.concatenate([np.linspace(0, 1, 6), np.linspace(4, 5, 6), [9]])[:, None]
    with pytest.warns(UserWarning) as caught:
        search = SVCSearchCV([1], [0.5], cv=3, backend=name).fit(x, [0] * 6 + [1] * 6 + [2])
    assert [search.cv_results_[f"split{k}_test_score"][0] for k in range(3)] == [0.8, 1, 1]
    assert any("least populated class" in str(warning.message) for warning in caught)


def test_means_are_over_the_classes_that_the_test_rows_have(monkeypatch):
    given = np.array([[0.7, 0.2, 0.1], [0.4, 0.5, 0.1], [0.5, 0.3, 0.2], [0.1, 0.8, 0.1]])
    monkeypatch.setattr("krkgpu.svm.votes.class_scores", lambda scores: given.T)
    test, _ = evaluate(np.array([0, 0, 1, 1]), np.ones((3, 4)))
    assert [each.auc for each in test.by_class] == [0.75, 0.75, None] and test.auc == 0.75
    assert "over the 2 classes" in means_note(test)[0]
    assert evaluate(np.array([0, 0, 1, 1]), np.ones((3, 4)), [0, 2])[0].by_class[1].auc is None


@pytest.mark.parametrize("scoring", sorted(set(SCORINGS) - {*TWO_CLASS_SCORINGS, "roc_auc"}))
def test_the_search_is_grid_searchs(scoring):
    x, y = load_iris(return_X_y=True)
    x, y, grid = x[30:], y[30:], {"C": [0.5, 20], "gamma": [0.05, 2]}
    shared = {"class_weight": "balanced", "tol": 1e-6}
    ours = SVCSearchCV(**grid, scoring=scoring, **shared).fit(x, y)
    theirs = GridSearchCV(SVC(**shared), grid, scoring=scoring).fit(x, y)
    assert ours.cv_results_["mean_test_score"] == pytest.approx(
        theirs.cv_results_["mean_test_score"]
    )
    stock = SVC(**ours.best_params_, **shared).fit(x, y)
    assert ours.decision_function(x) == pytest.approx(stock.decision_function(x), abs=1e-4)
    assert ours.best_estimator_.intercept_ == pytest.approx(stock.intercept_, abs=1e-4)


@pytest.mark.parametrize("features", [3, 40])
def test_pairs_are_certified_and_the_same_in_any_threads_and_memory(features):
    problem = unequal_classes(700, features)
    cells = [rbf(c, gamma / features) for c in (1.0, 64.0) for gamma in (0.1, 3.0)]

    def bits(jobs, memory):
        solver = registry.create("batch-cpu", Resources(jobs, memory, face_memory=10**8))
        assert_certified(problem, fits := fit_all(solver, problem, cells))
        return {(part.kernel, part.fold): part.scores.tobytes() for part in fits}

    assert bits(1, 10**9) == bits(30, 3 * 10**6)


def test_scores_that_do_not_fit_together_come_one_c_at_a_time():
    problem, grid = unequal_classes(700), Grid("coarse", [*COARSE_LOG2_C], [-1.0])
    small, large = (
        fit_all(backend("batch-cpu", memory=m), problem, grid.cells(RBF_KERNEL))
        for m in (2 * 10**6, None)
    )
    assert len(small) == 11 * len(large)
    assert_certified(problem, small)
    ours, theirs = (
        counts(backend("batch-cpu"), problem, fits, grid).correct for fits in (small, large)
    )
    assert np.abs(np.subtract(ours, theirs)).max() <= 2


@pytest.mark.slow
def test_krks_depths_from_search_to_export(cli):
    options = ["--multiclass", *SMALL, "--certify", "--scoring", "roc_auc", "--out", "out"]
    outcome = cli("bench", "--backends", "batch-cpu,sklearn", *options)
    assert outcome.status == 0 and "Parity passed" in outcome.words, outcome
    assert "zero (0)" in outcome.err and "means over the 18 classes" in outcome.words
    assert Path("out/confusion.png").exists() and "see confusion.png" in outcome.words
    test = stored("out")["runs"][0]["test"]
    assert test["by_class"][1] == {"precision": None, "recall": 0, "auc": None, "eer": None}
    assert (
        f"{test['accuracy']:.2%}" in cli("evaluate", "out").out and cli("export", "out").status == 0
    )
    model, (labels, called) = load_model(Path("out")), libsvm_predictions()
    x, y, _ = load_test_rows(Path("out"), model)
    assert (
        labels == y.tolist() and called == vote(model.svm.scores(model.encoding.apply(x))).tolist()
    )
    loaded, names = krkgpu.load("out"), model.schema.class_names
    assert loaded.classes_.tolist() == sorted(names)
    turned = loaded.decision_function(x[:500])[:, np.argsort(np.argsort(names))]
    trained = np.unique(model.svm.codes)
    expected = model.svm.decisions(model.encoding.apply(x[:500])).scores.T
    assert turned[:, trained] == pytest.approx(expected[:, trained])
    assert cli("compare", "out", "out").status == 0
    assert "needs two classes" in cli("run", "--multiclass", "--scoring", "f1").refusal()


def test_a_wrong_backend_is_named_among_more_classes(cli, no_plots):
    backends = ["--backends", "tests.plugins:NarrowGamma,batch-cpu"]
    outcome = cli("bench", shared("data/wine.scale"), *backends, *SMALL[2:])
    assert outcome.status == 1 and "NarrowGamma fails parity with batch-cpu" in outcome.err
    assert "Confusion matrix: batch-cpu" in outcome.words
