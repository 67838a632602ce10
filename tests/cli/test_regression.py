"""Regression on the command line, against scikit-learn's SVR and LIBSVM."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import mean_absolute_error, r2_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.svm import SVR

import krkgpu
from krkgpu.backends.self_test import small_problem
from krkgpu.benchmarking.checks.second_solve import SecondSolve, result_of
from krkgpu.benchmarking.harness.journal import Journal
from krkgpu.tables.generated.synthetic import friedman
from krkgpu.tables.loading import load_training
from krkgpu.tables.options import ReadOptions
from tests.support import backend, copy_folder, fit_all, rbf, shared, stored

RUN = ["run", "--regression", "--backend", "batch-cpu", "--jobs", 1]
GRID = ["--log2c=-1,3,2", "--log2g=-5,-3,2", "--no-refine", "--folds", 3]
W = np.arange(20) / 4
X, Y = friedman(100)

pytestmark = pytest.mark.usefixtures("no_plots")


def write(path="rows.csv", **columns):
    pd.DataFrame(columns).to_csv(path, index=False)
    return path


def write_friedman(path="rows.csv", **more):
    return write(path, **{f"x{k}": X[:, k] for k in range(5)}, **more, price=Y)


def in_own_units(y, epsilon, gamma):
    """Return the options for SVR(C=1, epsilon=epsilon, gamma=gamma) on every row as it is."""
    spread = np.std(y, ddof=1)
    options = ["--C", 1 / spread, "--epsilon", epsilon / spread, "--gamma", gamma]
    return [*options, "--scale", "none", "--train-size", "all", "--tol", 1e-8, "--out", "out"]


def predicted(cli, *arguments):
    outcome = cli("predict", *arguments)
    assert outcome.status == 0, outcome
    return [float(line) for line in outcome.out.splitlines()]


def libsvm_predicts(rows):
    svmutil = pytest.importorskip("libsvm.svmutil", reason="libsvm-official is not installed")
    model = svmutil.svm_load_model("out/libsvm.model")
    return [svmutil.libsvm.svm_predict(model, svmutil.gen_svm_nodearray(row)[0]) for row in rows]


@pytest.mark.parametrize(
    ("epsilon", "last_weight", "expected"),
    [(0.1, 1, [0.7906, -0.1370]), (0, 1, [0.8922, -0.1579]), (0.1, 0.01, [0.7910, 0.4078])],
)
def test_a_sine_wave(cli, epsilon, last_weight, expected):
    data = write(x=W, w=np.repeat([1, last_weight], 10), y=np.sin(W))
    options = in_own_units(np.sin(W), epsilon, 0.5)
    assert cli(*RUN, data, "--weight", "w", "--folds", 20, *options).status == 0
    assert predicted(cli, "out", write("new.csv", x=[1.1, 3.3])) == pytest.approx(
        expected, abs=1e-4
    )
    [run] = stored("out")["runs"]
    assert run["stages"][0]["score"] == [[pytest.approx(run["cross_validated"]["rmse"])]]
    if (epsilon, last_weight) == (0.1, 1):
        assert run["support_vectors"] == 6
        assert run["best"]["score"] == pytest.approx(0.0974, abs=1e-4)  # Of leave one out.


def test_a_model_with_no_support_vector_predicts_the_middle_of_the_range(cli):
    y = [1, 1, 1, 1.8]
    data = write(x=[0, 1, 2, 3], y=y)
    assert cli(*RUN, data, "--folds", 2, *in_own_units(y, 0.5, 1)).status == 0
    assert predicted(cli, "out", data) == pytest.approx([1.4] * 4)
    model = krkgpu.load("out")
    assert model[-1].dual_coef_.shape == (1, 0) and model.predict([[7]]) == pytest.approx([1.4])
    assert cli("export", "out").status == 0
    assert libsvm_predicts([{1: 7.0}]) == pytest.approx([1.4])


def test_a_tiny_target_gives_what_a_large_one_does():
    data = load_training(shared("data/delta.ailerons.arff"), ReadOptions(regression=True))
    options = {"regression": True, "backends": ["batch-cpu"], "train_size": 150, "refine": False}
    tiny, large = (
        krkgpu.benchmark((data.x[:400], factor * data.y[:400]), jobs=1, **options)["runs"][0]
        for factor in (1, 1e6)
    )
    assert tiny["stages"][0]["log2_c"] == [-3, -1, 1, 3, 5, 7, 9]
    assert tiny["stages"][0]["log2_gamma"] == [-9, -7, -5, -3, -1, 1]
    assert tiny["test"]["r2"] == pytest.approx(large["test"]["r2"], abs=1e-4)
    assert tiny["test"]["r2"] > 0.4
    assert 1e6 * tiny["best"].pop("score") == pytest.approx(large["best"].pop("score"), rel=1e-3)
    assert tiny["best"] == large["best"]


@pytest.mark.parametrize(
    ("name", "shape", "first"),
    [
        ("Concrete_Data.csv", (1030, 8), 79.99),
        ("airfoil_self_noise.dat", (1503, 5), 126.201),
        ("winequality-white.csv", (4898, 11), 6),
        ("abalone.arff", (4177, 8), 15),
        ("autompg.arff", (398, 7), 18),
        ("kin8nm.arff", (8192, 8), 0.5365),
        ("delta.ailerons.arff", (7129, 5), -0.0001),
    ],
)
def test_public_sets_are_read(name, shape, first):
    data = load_training(shared(f"data/{name}"), ReadOptions(regression=True, missing="mean"))
    assert data.x.shape == shape and data.y[0] == pytest.approx(first, rel=1e-3)


def test_gaps_and_nominal_columns_are_handled_as_for_classes(cli):
    data = shared("data/autompg.arff")
    outcome = cli(*RUN, data, *GRID, "--missing", "mean", "--out", "out")
    assert "13 categories" in outcome.words and "6 missing values filled" in outcome.err
    assert stored("out")["runs"][0]["test"]["r2"] > 0.8


def test_the_whole_way_agrees_with_scikit_learn_and_libsvm(cli):
    weights = 1 + np.arange(100) % 3
    data = write_friedman(w=weights)
    options = ["--weight", "w", "--scoring", "mae", "--tol", 1e-6, "--certify", "--out", "out"]
    assert cli(*RUN, data, *GRID, *options).status == 0
    results = stored("out")
    [run], summary = results["runs"], results["data"]
    assert (results["format"], summary["target"], summary["classes"]) == (4, "price", [])
    train, test = np.split(np.random.RandomState(0).permutation(100), [80])
    x = ((X - X[train].mean(axis=0)) / X[train].std(axis=0, ddof=1))[:, :5]
    spread, best = Y[train].std(ddof=1), run["best"]
    svr = SVR(C=2 ** best["log2_c"] * spread, gamma=2 ** best["log2_gamma"], epsilon=0.1 * spread)
    fit = {"sample_weight": weights[train]}
    held_out = cross_val_predict(svr, x[train], Y[train], cv=KFold(3), params=fit)
    assert best["score"] == pytest.approx(mean_absolute_error(Y[train], held_out, **fit), abs=2e-3)
    assert best["score"] == np.min(run["stages"][0]["score"])

    values = np.array(predicted(cli, "out", data))
    assert values == pytest.approx(svr.fit(x[train], Y[train], **fit).predict(x), abs=1e-2)
    assert run["predictions"]["predicted"] == pytest.approx(values[test])
    r2 = r2_score(Y[test], values[test], sample_weight=weights[test])
    assert run["test"]["r2"] == pytest.approx(r2)
    assert f"{r2:.2f}" in cli("evaluate", "out").words
    assert "100 test rows" in cli("evaluate", "out", data).words
    header = cli("predict", "out", data, "--keep", "price", "--with-header").out.splitlines()[0]
    assert header == "price,predicted price"

    frame, model = pd.read_csv(data), pickle.loads(pickle.dumps(krkgpu.load("out")))
    assert model.predict(frame) == pytest.approx(values)
    refitted = clone(model[-1]).fit(x[train], Y[train], **fit)
    assert refitted.predict(x) == pytest.approx(values, abs=2e-2)

    assert cli("export", "out").status == 0
    svmutil = pytest.importorskip("libsvm.svmutil", reason="libsvm-official is not installed")
    targets, rows = svmutil.svm_read_problem("out/test_scaled.libsvm")
    assert targets == pytest.approx(Y[test]) and libsvm_predicts(rows) == pytest.approx(
        values[test]
    )


@pytest.mark.slow
def test_wrong_plugins_fail_parity_and_right_ones_pass(cli):
    wrong = [f"tests.plugins:Svr{fault}" for fault in ("WrongC", "HalfGamma", "TwiceEpsilon")]
    backends = ",".join(["batch-cpu", *wrong, "sklearn"])
    options = ["--regression", *GRID, "--jobs", 1, "--backends", backends, "--out", "out"]
    outcome = cli("bench", write_friedman(), *options)
    assert outcome.status == 1 and "it has an error of" in outcome.err
    right, *others = stored("out")["parity"]["comparisons"]
    assert [(c["name"], c["limit"], c["unit"], c["passed"]) for c in right["checks"]] == [
        ("every cell", 0.005, "sd", True),
        ("all cells", 0.001, "sd", True),
        ("winner", 0.002, "sd", True),
        ("test rows", 0.01, "sd", True),
    ]
    assert [fault["backend"] for each in others for fault in each["faults"]] == wrong


def test_the_cross_check_finds_an_error_that_is_off():
    problem, cell = small_problem(regression=True), rbf(2.0, 0.5)
    [fits] = fit_all(backend("sklearn"), problem, [cell])
    error = result_of(problem, "rmse", cell, {0: fits.scores[0]}).mean_score
    judge = SecondSolve("sklearn", backend("sklearn"), problem, "rmse")
    assert judge.cross_check(cell, error, [cell], None).passed
    check = judge.cross_check(cell, error + 0.01, [cell], None)
    assert (check.passed, check.unit) == (False, "sd")


def test_a_suite_resumes_and_compares(cli, monkeypatch):
    write_friedman()
    keys = (
        "regression = true\nepsilon = 0.2\nlog2c = [1, 3, 2]\nlog2g = [-5, -3, 2]\nno-refine = true"
    )
    Path("suite.toml").write_text(f'[[workload]]\ndata = "rows.csv"\n{keys}', "utf-8")
    command = ["suite", "suite.toml", "--backends", "batch-cpu", "--jobs", 1, "--out", "new"]
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "discard", lambda self: None)
        assert cli(*command).status == 0
    copy_folder("new/rows", "old")
    journal = Path("new/rows/journal.jsonl")
    journal.write_bytes(b"".join(journal.read_bytes().splitlines(keepends=True)[:2]))
    assert cli(*command, "--resume").status == 0
    new = stored("new/rows")
    assert new["runs"][0]["resumed"] and new["settings"]["epsilon"] == 0.2
    assert new["runs"][0]["stages"] == stored("old")["runs"][0]["stages"]

    def compared(change):
        results = stored("new/rows")
        change(results["runs"][0])
        Path("changed.json").write_text(json.dumps(results), "utf-8")
        return cli("compare", "old", "changed.json")

    def move_a_cell(run, distance):
        run["stages"][0]["score"][0][0] += distance * run["stages"][0]["target_spread"]

    assert compared(lambda run: None).status == 0
    assert compared(lambda run: move_a_cell(run, 0.006)).status == 0  # A right fit could give it.
    assert "every cell" in compared(lambda run: move_a_cell(run, 0.05)).err
    assert "test rows" in compared(lambda run: run["predictions"]["predicted"].reverse()).err
    assert "RMSE" in compared(lambda run: run["test"].update(rmse=99.0)).err


@pytest.mark.parametrize(
    ("target", "options", "cause"),
    [
        (["low", "high"] * 10, [], "is text, such as low"),
        ([*W[1:], "high"], [], "line 21, column 'y': 'high' stands in a column of numbers"),
        ([*W[1:], np.inf], [], "line 21, column 'y': inf is past the limit"),
        ([*W[1:], None], ["--missing", "refuse"], "line 21, column 'y': a value is missing"),
        ([2.5] * 20, [], "the target is constant"),
        (W, ["--folds", 17], "17 folds need as many training rows, and there are 16"),
        (W, ["--epsilon", -1], "--epsilon must be"),
        (W, ["--epsilon", "nan"], "--epsilon must be"),
        (W, ["--scoring", "r2"], "rmse"),
        (W, ["--scoring", "accuracy"], "--scoring accuracy is for classes"),
        (W, ["--positive", 1], "--positive is for classes"),
        (W, ["--multiclass"], "--multiclass is for classes"),
        (W, ["--stratify"], "--stratify is for classes"),
        (W, ["--class-weight", "balanced"], "--class-weight is for classes"),
    ],
)
def test_bad_input_gets_one_error(cli, target, options, cause):
    refusal = cli(*RUN, write(x=np.sin(W), y=target), *options).refusal()
    assert cause in refusal and "--categorical" not in refusal


def test_only_fractions_make_a_regression_by_themselves(cli):
    assert "RMSE" in cli("run", write(x=W, y=np.sin(W)), *GRID).out
    assert "use --regression" in cli("run", write(x=W, y=7 * np.arange(20))).refusal()
    for options in (["--epsilon", 0.1], ["--scoring", "mae"]):
        assert "needs --regression" in cli("run", *options).refusal()
    assert "needs a DATA file" in cli(*RUN).refusal()
    with pytest.raises(krkgpu.InputError, match="accuracy is for classes"):
        krkgpu.benchmark((X, Y), regression=True, scoring="accuracy")


def test_a_target_is_read_as_people_save_it():
    Path("rows.csv").write_text("x;y\n1,5;0,25\n2;NA\n3;-1,5\n4;\n", "utf-8")
    data = load_training(
        Path("rows.csv"), ReadOptions(regression=True, decimal=",", missing="mean")
    )
    assert data.y.tolist() == [0.25, -1.5] and data.x.ravel().tolist() == [1.5, 3]
    assert data.warnings == ["2 rows with a missing value left out (2 in column 'y')"]
