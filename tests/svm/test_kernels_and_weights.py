"""The linear and polynomial kernels, and row weights."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from sklearn.svm import SVC

from krkgpu import SVCSearchCV
from krkgpu.svm.votes import vote
from krkgpu.tables.generated.synthetic import generated
from tests.strategies import awkward_problems, dot_product_cells
from tests.support import assert_certified, backend, fit_all, rbf, stored, whole_problem

SIX = np.array([[0.0], [1], [4], [5], [8], [9]])
GRID = ["--train-size", 400, "--log2c=-3,3,3"]


@settings(max_examples=150)
@given(awkward_problems(), dot_product_cells)
def test_every_fit_meets_the_certificate(problem, cells):
    problem = replace(problem, x=problem.x / np.abs(problem.x).max())
    assert_certified(problem, fit_all(backend("batch-cpu"), problem, cells))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--kernel", "linear"], "linear kernel"),
        (
            ["--kernel", "poly", "--coef0", 1, "--log2g=-3,-1,2", "--no-refine"],
            "degree 3 with coef0 = 1",
        ),
        (
            ["--kernel", "poly", "--degree", 2, "--gamma", "scale", "--multiclass", "--no-refine"],
            "gamma = 0.167",
        ),
    ],
)
def test_from_search_to_libsvm(cli, options, said):
    backends = ["--backends", "batch-cpu,sklearn", "--certify"]
    outcome = cli("bench", *backends, *GRID, *options, "--out", "out")
    assert outcome.status == 0 and "Parity passed" in outcome.words and said in outcome.words
    assert ("gamma =" in outcome.words) == ("linear" not in options)
    assert stored("out")["format"] == 4
    accuracy = stored("out")["runs"][0]["test"]["accuracy"]
    assert f"{accuracy:.2%}" in cli("evaluate", "out").out and cli("export", "out").status == 0
    svmutil = pytest.importorskip("libsvm.svmutil", reason="libsvm-official is not installed")
    labels, rows = svmutil.svm_read_problem("out/test_scaled.libsvm")
    model = svmutil.svm_load_model("out/libsvm.model")
    assert svmutil.svm_predict(labels, rows, model, "-q")[1][0] == pytest.approx(100 * accuracy)


def test_a_negative_coef0_is_left_to_scikit_learn(cli, no_plots):
    options = [*GRID, "--kernel", "poly", "--coef0", -1, "--gamma", "auto", "--no-refine"]
    assert "negative --coef0" in cli("run", *options, "--backend", "batch-cpu").refusal()
    assert "Using sklearn" in cli("run", *options).err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--kernel sigmoid", "rbf, linear, poly"),
        ("--kernel linear --gamma 1 --C 1", "has no gamma"),
        ("--degree 2", "for --kernel poly"),
        ("--kernel poly --degree 0", "--degree must be"),
        ("--gamma large --C 1", "scale or auto"),
        ("--gamma scale --log2g=1,2,1", "cannot be given too"),
        ("--weight w", "need a DATA file"),
    ],
)
def test_bad_options(cli, arguments, cause):
    assert cause in cli("run", *arguments.split()).refusal()


def test_a_slow_library_brings_the_hint_of_a_time_out(cli, monkeypatch, no_plots):
    monkeypatch.setattr("krkgpu.benchmarking.harness.timed_search.SLOW_SECONDS", 0.0)
    assert "--timeout" in cli("run", *GRID, "--kernel", "linear", "--backend", "sklearn").err


def test_the_estimator_takes_other_kernels():
    x, y = generated("xor", 200, 3)
    for options in ({"kernel": "linear"}, {"kernel": "poly", "degree": 2, "gamma": "scale"}):
        search = SVCSearchCV([0.5, 2], tol=1e-7, **options).fit(x, y)
        stock = SVC(tol=1e-7, **options).set_params(C=search.best_params_["C"]).fit(x, y)
        assert search.decision_function(x) == pytest.approx(stock.decision_function(x), abs=1e-4)


@pytest.mark.parametrize("name", ["batch-cpu", "sklearn"])
def test_weights_reach_the_score(name):
    x, y = [[0], [1], [4], [5], [0.5], [4.5], [0.6]], [0, 0, 1, 1, 0, 1, 1]
    search = SVCSearchCV([1], [0.5], cv=[([0, 1, 2, 3], [4, 5, 6])], backend=name)
    assert search.fit(x, y, sample_weight=[1] * 6 + [8]).best_score_ == pytest.approx(0.2)


@pytest.mark.parametrize("name", ["batch-cpu", "sklearn", "sklearn.svm:SVC"])
def test_rows_of_weight_zero_are_as_if_deleted(name):
    problem = whole_problem(SIX, [0, 0, 1, 1, 2, 2], row_weights=np.array([0.0, 0, 1, 1, 1, 1]))
    scores = backend(name).open(problem).refit(rbf(1.0, 0.5)).score(np.array([[0.5], [4.5], [8.5]]))
    assert vote(scores).tolist() == [1, 1, 2]


def test_balanced_weights_come_from_the_counts_of_rows():
    (x, y), weights = generated("easy", 120, 12), 1.0 + np.arange(120) % 5
    y[:40], shared = False, {"class_weight": "balanced", "tol": 1e-7}
    search = SVCSearchCV([0.2], [0.05], **shared).fit(x, y, sample_weight=weights * (1 + y))
    stock = SVC(C=0.2, gamma=0.05, **shared).fit(x, y, sample_weight=weights * (1 + y))
    assert search.decision_function(x) == pytest.approx(stock.decision_function(x), abs=1e-4)


def test_a_column_of_weights(cli, no_plots):
    Path("train.csv").write_text("x,y,w\n0,a,1\n1,a,1\n4,b,1\n5,b,1\n0.4,b,0\n")
    Path("test.csv").write_text("w,x,y\n1,0.5,a\n1,4.5,b\n8,0.6,b\n")
    options = ["--weight", "w", "--scale", "none", "--C", 1, "--gamma", 0.5, "--folds", 2]
    options += ["--class-weight", "balanced", "--backends", "batch-cpu,sklearn"]
    outcome = cli("bench", "train.csv", "--test", "test.csv", *options, "--out", "out")
    for said in ("1 row of weight 0 left out", "from the counts of rows", "Test accuracy 20%"):
        assert said in outcome.words, outcome
    assert "20%" in cli("evaluate", "out").out and "20%" in cli("evaluate", "out", "test.csv").out
    Path("new.csv").write_text("x\n0.2\n4.2\n")
    assert [line[0] for line in cli("predict", "out", "new.csv").out.split()] == ["a", "b"]
    Path("train.csv").write_text("x,y,w\n0,a,1\n1,a,-1\n4,b,1\n5,b,1\n")
    assert "line 3, column 'w'" in cli("bench", "train.csv", *options).refusal()
