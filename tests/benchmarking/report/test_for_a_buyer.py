"""The report opens with the answer, is short in a terminal, and claims no more than it knows."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import roc_curve

import krkgpu
from krkgpu.benchmarking.report.plots.drawing import styles_of
from krkgpu.benchmarking.report.sections.figures import area, percent
from krkgpu.benchmarking.report.sections.speed import growth_exponent
from krkgpu.benchmarking.report.sections.summary import summary
from krkgpu.benchmarking.results import load_results
from krkgpu.svm.metrics.classification import evaluate
from krkgpu.svm.metrics.intervals import accuracy_interval, auc_interval
from tests.support import SMALL, stored


@pytest.mark.parametrize(
    ("name", "table", "picture"), [("md", "|:--", "!["), ("html", "<table", "<img")]
)
def test_the_answer_and_the_chart_come_before_any_table(benchmark_folder, name, table, picture):
    text = (benchmark_folder[0] / f"report.{name}").read_text("utf-8")
    opening, _, rest = text.partition(picture)
    assert "No GPU was measured" in opening and "one sample" in opening and "Use " in opening
    assert table not in opening and rest.startswith(("The time of", ' alt="The time of'))
    shown, _, folded = text.partition("<details>")
    assert "Passed: 6 of 6 checks" in shown and "every cell" not in shown and "every cell" in folded


def test_the_terminal_is_short_unless_asked(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    outcome = cli("bench", *SMALL, "--out", "out")
    text = outcome.out + outcome.err
    assert len(text.splitlines()) <= 40 and max(map(len, text.splitlines())) <= 80
    assert text.count("batch-gpu") == text.count("cuml") == 1
    assert all(word in text for word in ("report.html", "roc.png", "TP ", "FN ", "FP ", "TN "))
    details = cli("bench", *SMALL, "--out", "out", "--resume", "--details").out
    assert "every cell" in details and "every cell" not in text
    assert all(len(line) <= 80 for line in details.partition("Environment")[0].splitlines())


def test_the_advice_follows_the_times(benchmark_folder):
    results = load_results(benchmark_folder[0])

    def advice(*seconds):
        runs = [
            replace(r, seconds={"search": s}) for r, s in zip(results.runs, seconds, strict=True)
        ]
        return summary(replace(results, runs=runs))[0]

    assert advice([1], [9]).startswith("Use batch-cpu here")
    assert advice([9], [1]).startswith("Use sklearn here")
    for close in (advice([1], [1.24]), advice([1, 2, 3, 9], [2, 4, 6, 8])):
        assert close.startswith("batch-cpu and sklearn cannot be told apart")
        assert "--repeats" in close
    assert styles_of(results.runs)["sklearn"] == styles_of(results.runs[1:])["sklearn"]


def test_the_exact_roc_and_the_threshold_at_the_eer(benchmark_folder):
    folder = benchmark_folder[0]
    rows, test = np.load(folder / "test_rows.npz"), stored(folder)["runs"][0]["test"]
    scores = krkgpu.load(folder).decision_function(rows["x"]) * -1
    written = np.loadtxt(folder / "roc-exact.csv", delimiter=",", skiprows=1)
    fpr, tpr, thresholds = roc_curve(rows["y"], scores, drop_intermediate=False)
    np.testing.assert_allclose(written, np.column_stack([thresholds, fpr, tpr]), atol=1e-8)
    wrong = (scores >= test["eer_threshold"]) != rows["y"]
    rates = [wrong[rows["y"]].mean(), wrong[~rows["y"]].mean()]
    assert rates == pytest.approx([test["eer"]] * 2, abs=1e-3)


@pytest.mark.parametrize("right", [0, 41, 54])
def test_the_interval_on_accuracy_is_wilsons(right):
    figures, _ = evaluate(np.ones(54, int), np.where(np.arange(54) < right, 1.0, -1.0)[None])
    expected = binomtest(right, 54).proportion_ci(method="wilson")
    assert accuracy_interval(figures) == pytest.approx(tuple(expected), abs=1e-4)


@pytest.mark.parametrize(("shift", "true"), [(1.0, 0.76025), (3.0, 0.98305)])
def test_the_interval_on_auc_holds_the_truth_as_often_as_it_says(shift, true):
    random, y = np.random.RandomState(0), (np.arange(100) < 30) * 1
    ends = [auc_interval(evaluate(y, random.normal(shift * y)[None])[0]) for _ in range(300)]
    assert np.mean([low <= true <= high for low, high in ends]) >= 0.93
    assert 0.02 < np.mean(np.diff(ends)) < 0.25


def test_digits_suit_the_rows_and_exponents_need_long_times():
    assert [percent(0.87037, n) for n in (54, 600, 9000)] == ["87%", "87.0%", "87.04%"]
    assert (area(0.87037, 54), area(0.99999, 54), area(1.0, 54)) == ("0.87", "0.99", "1.00")
    assert growth_exponent({1000: 1, 2000: 4, 4000: 16}) == pytest.approx(2)
    assert (
        growth_exponent({1000: 1, 2000: 4}) is growth_exponent({1: 0.01, 2: 0.04, 4: 0.3}) is None
    )


def test_a_notebook_shows_the_report_of_what_is_still_a_dict():
    results = krkgpu.benchmark(backends=["batch-cpu"], train_size=300, log2_c=[3], log2_gamma=[-2])
    page = results._repr_html_()
    assert "No GPU was measured" in page and "<img" in page and "<html" not in page
    copy = pickle.loads(pickle.dumps(results))
    assert type(copy) is dict and copy == results == json.loads(json.dumps(results))
