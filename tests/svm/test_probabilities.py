"""A saved classifier's probabilities and thresholds."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.metrics import precision_score, recall_score
from sklearn.svm import SVC

import krkgpu
from krkgpu.storage.model_file import load_model
from krkgpu.svm.calibration import Calibration
from krkgpu.svm.votes import Decisions
from krkgpu.tables.loading import load_training
from krkgpu.tables.options import ReadOptions
from tests.support import ROOT, shared, split_of, stored

GRID = ["--log2c=1,3,2", "--log2g=-4,-2,2", "--no-refine"]


def probabilities(negative, positive, at, weights=None):
    y = np.repeat([0, 1], [len(negative), len(positive)])
    calibration, falling = Calibration.fit(np.array([negative + positive], float), y, weights)
    return calibration.probabilities(np.array([at], float))[1], falling


@pytest.mark.parametrize("unit", [1, 1e-7])
def test_known_values(unit):
    def scaled(*lists):
        return ([unit * score for score in scores] for scores in lists)

    found, falling = probabilities(*scaled([-2, -1, -0.5, 0.3], [-0.2, 0.6, 1, 2], [-1, 0, 1]))
    assert found == pytest.approx([0.2578, 0.4921, 0.7299], abs=1e-4) and not falling
    found, _ = probabilities(*scaled([-2, -1], [1, 2], [-2, -1, 1, 2]))
    assert found == pytest.approx([0.2062, 0.3376, 0.6624, 0.7938], abs=1e-4)


def test_a_probability_never_falls_as_its_score_rises():
    found, falling = probabilities([1, 2], [-2, -1], [-2, 0, 2])
    assert found.tolist() == [0.5] * 3 and falling == [1]


def test_a_row_at_the_threshold_is_positive():
    decisions = Decisions.of(np.array([[-1.0, 0.0, 1.0]]) - 5)
    assert Calibration([1.0], [5.0]).at_threshold(decisions, 0.5).predictions.tolist() == [0, 1, 1]


def test_a_weight_counts_as_that_many_rows():
    weighted, _ = probabilities([-2, 0.5], [0, 2], [1], np.array([3.0, 1, 1, 2]))
    assert weighted == pytest.approx(probabilities([-2, -2, -2, 0.5], [0, 2, 2], [1])[0])


def table(names):
    shape = {"n_classes": len(names), "n_informative": 3, "n_clusters_per_class": 1}
    x, y = make_classification(400, 5, flip_y=0.2, random_state=0, **shape)
    frame = pd.DataFrame(x, columns=[*"abcde"]).assign(kind=np.array(names)[y])
    frame.to_csv("rows.csv", index=False)
    return frame


def predicted(cli, *options):
    outcome = cli("predict", "model", "rows.csv", "--with-header", *options)
    assert outcome.status == 0, outcome
    return pd.read_csv(io.StringIO(outcome.out))


def test_two_classes_from_the_run_to_a_decision(cli, no_plots):
    frame, options = table(["well", "ill"]), ["--positive", "ill", "--class-weight", "balanced"]
    assert cli("run", "rows.csv", *GRID, *options, "--out", "model").status == 0
    plain, found = predicted(cli), predicted(cli, "--probability")
    assert list(found) == ["kind", "score", "probability"] and found[["kind", "score"]].equals(
        plain
    )
    assert found.probability.mean() == pytest.approx((frame.kind == "ill").mean(), abs=0.05)
    decided = predicted(cli, "--threshold", 0.3)
    assert (decided.kind == "ill").tolist() == (found.probability >= 0.3).tolist()
    assert list(decided) == ["kind", "score"] and not decided.equals(plain)
    model = pickle.loads(pickle.dumps(krkgpu.load("model")))
    assert model.classes_.tolist() == ["ill", "well"]
    assert model.predict_proba(frame)[:, 0] == pytest.approx(found.probability)
    assert not hasattr(model.fit(frame, frame.kind), "predict_proba")


def test_the_table_of_thresholds_is_that_of_the_test_rows(cli, no_plots):
    frame = table(["no", "yes"])
    frame[250:].to_csv("rows.csv", index=False)
    frame[:250].to_csv("train.csv", index=False)
    arguments = ["--test", "rows.csv", "--positive", "yes", *GRID, "--out", "model"]
    assert cli("run", "train.csv", *arguments).status == 0
    truth, figures = frame.kind[250:] == "yes", stored("model")["probabilities"]
    for entry in figures["thresholds"][1:4]:
        called = predicted(cli, "--threshold", entry["threshold"]).kind == "yes"
        expected = precision_score(truth, called), recall_score(truth, called), called.mean()
        assert (entry["precision"], entry["recall"], entry["flagged"]) == pytest.approx(expected)
    true_positives = np.sum(called.to_numpy() & truth.to_numpy())
    assert (
        f"TP {true_positives} " in cli("evaluate", "model", "--threshold", entry["threshold"]).words
    )
    assert sum(each["rows"] for each in figures["bins"]) == 150


@pytest.mark.parametrize("backend", ["batch-cpu", "sklearn"])
def test_more_classes_have_a_column_each(cli, no_plots, backend):
    frame = table(["10", "9", "x"])
    options = ["--backend", backend, "--train-size", "all", "--out", "model"]
    assert cli("run", "rows.csv", *GRID, *options).status == 0
    found, model = predicted(cli, "--probability"), krkgpu.load("model")
    expected = found[[f"probability of {name}" for name in model.classes_]]
    assert model.predict_proba(frame) == pytest.approx(expected.to_numpy())
    assert expected.sum(axis=1).to_numpy() == pytest.approx(1)
    assert "two classes" in cli("predict", "model", "rows.csv", "--threshold", 0.5).refusal()


def test_what_cannot_give_a_probability_says_why(cli):
    old = ROOT / "tests" / "stored" / "format-1-own"
    for words in (
        ["predict", "--probability"],
        ["predict", "--threshold=0.3"],
        ["evaluate", "--threshold=0.3"],
    ):
        assert "train it again" in cli(*words, old, old / "fruit.csv").refusal()
    for wrong in ("30", "-0.1", "nan"):
        assert "from 0 to 1" in cli("evaluate", old, f"--threshold={wrong}").refusal()
    model = krkgpu.load(old)
    assert not hasattr(model, "predict_proba") and not hasattr(model[-1], "predict_proba")
    with pytest.raises(AttributeError) as caught:
        model[-1].predict_proba([[1, "red"]])
    assert "train it again" in str(caught.value.__cause__)


@pytest.mark.parametrize("name", ["phoneme.csv", "mammography.csv", "vehicle.arff"])
def test_the_brier_score_is_that_of_scikit_learns_calibration(cli, no_plots, name):
    path, rows = shared(f"data/{name}"), 670 if name == "vehicle.arff" else 3000
    plain = ["--scale", "zscore", "--scoring", "accuracy", "--no-groups"]
    assert cli("run", path, *GRID, *plain, "--train-size", rows, "--out", "model").status == 0
    model, split = (
        load_model(ROOT.cwd() / "model"),
        split_of(load_training(path, ReadOptions(no_groups=True)), rows),
    )
    winner, problem = SVC(C=model.c, gamma=model.svm.kernel.gamma), split.problem
    theirs = CalibratedClassifierCV(winner, ensemble=False).fit(problem.x, problem.y)
    ours = model.calibration.probabilities(model.svm.decisions(split.test_inputs).scores).T
    truth = np.eye(problem.classes)[split.test_y]
    briers = [
        ((p - truth) ** 2).sum(1).mean() for p in (ours, theirs.predict_proba(split.test_inputs))
    ]
    assert briers[0] == pytest.approx(briers[1], abs=0.005)
