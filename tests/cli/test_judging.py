"""The reference models and the importance of the columns, in the report of `run`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from krkgpu.svm.votes import Decisions
from krkgpu.tables.judging.references import Predicted, standings_of
from krkgpu.tables.judging.scores import Marker
from krkgpu.tables.loading import load_training
from krkgpu.tables.options import ReadOptions
from tests.support import SMALL, split_of, stored

pytestmark = pytest.mark.usefixtures("with_references")
GRID = ["--log2c=1,5,2", "--log2g=-5,-1,2", "--no-refine", "--backend", "batch-cpu"]


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(1500, 3)), columns=["a", "<b>$x$", "noise"])
    return frame.assign(town=random.choice(["Lyon", "Nice", "Pau"], 1500))


def run(cli, frame, *options):
    frame.to_csv("table.csv", index=False)
    outcome = cli("run", "table.csv", *GRID, *options, "--out", "out", "--force")
    assert outcome.status == 0, outcome
    return outcome, stored("out")


def test_the_references_are_scikit_learns_and_the_columns_are_the_files(cli, frame):
    frame["y"] = (frame.a * frame["<b>$x$"] > 0) ^ (frame.town == "Pau")
    outcome, results = run(cli, frame)
    split = split_of(load_training(Path("table.csv"), ReadOptions()), 1200, scale="auto")
    expected = [results["runs"][0]["test"]["accuracy"]]
    for model in (LogisticRegression(), HistGradientBoostingClassifier()):
        expected.append(
            model.fit(split.problem.x, split.problem.y).score(split.test_inputs, split.test_y)
        )
    assert [each["scores"]["accuracy"] for each in results["references"]] == pytest.approx(expected)
    assert "logistic regression" in results["references"][0]["clearly_beats"]

    *used, last = results["importance"]["columns"]
    assert last["name"] == "noise" and abs(last["mean"]) < 0.03
    assert all(each["mean"] > 0.3 > each["spread"] > 0 for each in used) and len(used) == 3
    assert "Which columns matter" in outcome.out and "leak" not in outcome.out
    page = Path("out/report.html").read_text("utf-8")
    assert (
        Path("out/importance.png").exists() and "Gradient boosting" in page and "<b>$" not in page
    )


def test_it_says_when_the_svm_loses(cli, frame, no_plots):
    outcome, _ = run(cli, frame.assign(y=np.floor(4 * frame.a) % 2 + frame.noise / 9))
    assert "The SVM loses here. Gradient boosting is better: its RMSE is" in outcome.words


@pytest.mark.parametrize("kind", ["category", "number", "gap", "target"])
def test_a_column_that_gives_the_label_away_may_be_a_leak(cli, frame, no_plots, kind):
    y = frame.a + frame.noise > 1
    leak = {"category": np.where(y, "refunded", "paid"), "gap": frame.a.mask(y)}.get(
        kind, y + frame.noise / 20
    )
    outcome, results = run(
        cli, frame.assign(leak=leak, y=3 * leak + frame.a / 50 if kind == "target" else y)
    )
    assert "column 'leak' alone nearly gives the label away" in outcome.words
    assert sum(each["gives_the_label"] for each in results["importance"]["columns"]) == 1


def test_a_text_is_one_column(cli, frame, no_plots):
    words = np.random.default_rng(0).integers(300, size=(1500, 4))
    frame["note"] = [" ".join([f"kind{row[0] % 3}", *(f"word{k}" for k in row)]) for row in words]
    outcome, results = run(cli, frame.assign(y=words[:, 0] % 3))
    assert results["importance"]["columns"][0]["name"] == "note"
    assert "Gradient boosting had only the 100 most telling" in outcome.words


def test_a_lead_must_be_beyond_noise_and_a_group_counts_once():
    y = np.arange(400) % 2

    def beaten(errors, groups=None):
        worse = np.where(np.arange(400) < errors, 1 - y, y)
        models = [
            Predicted(name, Decisions(p, p[None] * 1.0)) for name, p in (("a", y), ("b", worse))
        ]
        return [
            each.clearly_beats
            for each in standings_of(models, Marker("accuracy", y, 2, None), groups)
        ]

    assert beaten(0) == beaten(2) == beaten(20, np.arange(400) // 20) == [[], []]
    assert beaten(20) == [["b"], []]


def test_a_race_and_krk_leave_them_out(cli, frame, no_plots):
    frame.assign(y=frame.a > 0).to_csv("table.csv", index=False)
    cli("bench", "table.csv", *GRID[:3], "--backends", "batch-cpu", "--out", "race")
    cli("run", *SMALL, "--backend", "batch-cpu", "--out", "krk")
    for results in map(stored, ["race", "krk"]):
        assert (results["references"], results["importance"]) == ([], None)
