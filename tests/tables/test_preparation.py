"""With no options, each kind of column gives a model that can use it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

import krkgpu
from krkgpu.tables.loading import load_training
from krkgpu.tables.options import ReadOptions
from tests.support import shared, split_of, stored

pytestmark = pytest.mark.usefixtures("no_plots")
ROWS = 600


@pytest.fixture
def random():
    return np.random.default_rng(0)


def loaded(**columns):
    pd.DataFrame(columns).to_csv("table.csv", index=False)
    return load_training(Path("table.csv"), ReadOptions())


def inputs(data, scale="auto"):
    """The features of all rows, in the file's order."""
    return split_of(data, len(data.y), scale=scale).encoding.apply(data.x)


def run(cli, columns, *options):
    pd.DataFrame(columns).to_csv("table.csv", index=False)
    outcome = cli("run", "table.csv", "--backend", "batch-cpu", "--out", "out", "--force", *options)
    assert outcome.status == 0, outcome
    return stored("out")["runs"][0], outcome


def test_well_behaved_numbers_are_z_scored_to_the_last_bit(random):
    data = loaded(
        a=random.normal(50, 9, ROWS), b=random.integers(1, 9, ROWS), label=random.random(ROWS) < 0.5
    )
    assert np.array_equal(inputs(data), inputs(data, "zscore"))


def test_a_gap_is_filled_with_the_median_and_marked():
    x = inputs(loaded(a=[1.5, 2, 4, None] * 10, label=[0, 1] * 20))
    assert x[3, 0] == x[1, 0] and x[:4, 1].tolist() == [0, 0, 0, 1]


def test_a_column_that_is_yes_or_empty_has_two_categories():
    x = inputs(loaded(member=["yes", None] * 20, label=[0, 0, 1, 1] * 10))
    assert x[:2].tolist() == [[1, 0], [0, 1]]


def test_spellings_are_one_category_and_rare_ones_are_pooled():
    towns = ["Lyon", "lyon", "Lyon ", "Nice", "Nice"] * 6 + ["Pau", "Gap"]
    x = inputs(loaded(town=towns, label=[0, 1] * 16))
    assert x[:4].tolist() == [[1, 0, 0]] * 3 + [[0, 1, 0]]
    assert x[-2:].tolist() == [[0, 0, 1]] * 2


def test_a_stray_value_does_not_flatten_its_column(cli, random):
    a = random.normal(size=ROWS)
    columns = {"a": np.append(a[:-9], [999999999] * 9), "b": random.normal(size=ROWS), "y": a > 0}
    assert run(cli, columns)[0]["test"]["accuracy"] > 0.93


def test_heavy_tails_are_drawn_in(random):
    income = np.exp(random.normal(8, 2.5, ROWS))
    x = inputs(loaded(income=income, label=random.random(ROWS) < 0.5))[:, 0]
    assert np.subtract(*np.quantile(x, [0.75, 0.25])) > 1 and np.abs(x).max() < 5


def test_a_tail_that_the_target_follows_is_kept(random):
    income = np.exp(random.normal(8, 1.5, ROWS))
    data = loaded(income=income, tax=income * random.uniform(0.2, 0.3, ROWS))
    assert np.array_equal(inputs(data), inputs(data, "zscore"))


def test_pixels_share_one_scale(random):
    pixels = random.integers(256, size=(ROWS, 64))
    pixels[:, 0] = np.arange(ROWS) == 0
    x = inputs(loaded(**{f"p{k}": pixels[:, k] for k in range(64)}, label=pixels[:, 9] > 127))
    assert np.ptp(x[:, 0]) == pytest.approx(np.ptp(x[:, 1]) / 255)


@pytest.mark.parametrize("part", ["weekday", "season", "hour"])
def test_a_date_gives_its_parts(cli, random, part):
    times = pd.Timestamp("2015-01-01") + pd.to_timedelta(random.integers(10**5, size=ROWS), "h")
    label = {
        "weekday": times.day_of_week >= 4,
        "season": (times.month >= 4) & (times.month <= 9),
        "hour": times.hour >= 12,
    }[part]
    found, _ = run(cli, {"when": times, "label": label})
    assert found["test"]["accuracy"] > 0.9
    assert stored("out")["columns"][0][1] == "dates: time, weekday, season, hour"


def messages(random):
    label = random.random(ROWS) < 0.5
    words = random.choice([f"word{k}" for k in range(60)], (ROWS, 8))
    return [
        " ".join([*row, "Prize!" if is_spam else "lunch"])
        for row, is_spam in zip(words, label, strict=True)
    ], label


def test_free_text_is_scikit_learns_tf_idf(random):
    texts, label = messages(random)
    expected = TfidfVectorizer(sublinear_tf=True).fit_transform(texts)
    assert np.abs(inputs(loaded(text=texts, label=label)) - expected).max() < 1e-12


def test_a_model_of_text_and_numbers_is_stored_whole(cli, random):
    texts, label = messages(random)
    found, _ = run(
        cli, {"length": random.normal(size=ROWS), "text": texts, "spam": label}, "--quick"
    )
    assert found["test"]["accuracy"] > 0.97
    later = pd.DataFrame({"text": ["a PRIZE for word3", "lunch, unheard of", None], "length": 0})
    later.to_csv("later.csv", index=False)
    called = [line.split(",")[0] for line in cli("predict", "out", "later.csv").out.splitlines()]
    assert called[:2] == ["True", "False"]
    assert [str(label) for label in krkgpu.load("out").predict(later)] == called


def test_counts_of_words_find_the_rare_class_of_reuters(cli):
    assert cli("run", shared("data/reuters.tst"), "--out", "out").status == 0
    assert stored("out")["runs"][0]["test"]["recall"] >= 0.68


def test_a_rare_class_is_found_and_the_score_is_named(cli, random):
    a = random.normal(size=1500)
    label = a + 1.5 * random.normal(size=1500) > 3.3
    found, outcome = run(
        cli, {"a": a, "b": random.normal(size=1500), "label": label}, "--no-refine"
    )
    assert found["test"]["recall"] > 0.4 and found["test"]["auc"] > 0.7
    assert stored("out")["settings"]["scoring"] == "balanced_accuracy"
    assert "balanced" in outcome.words


def test_class_weights_are_not_undone_by_accuracy(cli, random):
    columns = {"a": random.normal(size=60), "label": [0, 1] * 30}
    run(cli, columns, "--C", 1, "--gamma", 1)
    assert stored("out")["settings"]["scoring"] == "accuracy"
    run(cli, columns, "--C", 1, "--gamma", 1, "--class-weight", "1=3")
    assert stored("out")["settings"]["scoring"] == "balanced_accuracy"


def test_the_search_goes_past_the_edge_of_a_grid_that_the_user_did_not_give(cli, random):
    a = random.uniform(0, 30, ROWS)
    columns = {"a": a, "y": np.sin(a)}
    assert run(cli, columns)[0]["best"]["log2_gamma"] > 1
    assert run(cli, columns, "--log2g=-9,1,2")[0]["best"]["log2_gamma"] == 1


def test_fractions_mean_regression_but_a_few_codes_do_not(random):
    a = random.normal(size=60)
    assert loaded(a=a, y=a.round(2)).classes == ()
    assert loaded(a=a, y=[0.5, 1.5, 2.5] * 20).classes == ("0.5", "1.5", "2.5")


def test_what_was_decided_is_shown_and_stored(cli, random):
    columns = {"id": range(60), **{f"x{k}": random.normal(size=60) for k in range(5)}}
    columns |= {"town": ["Lyon", "Nice", None] * 20, "label": [0, 1] * 30}
    _, outcome = run(cli, columns, "--C", 1, "--gamma", 1)
    rows = [
        ["x0 to x4 (5)", "numbers, z-scored", "--scale, --categorical"],
        ["town", "2 categories; gaps marked", "--text, --drop"],
        ["id", "an ID: left out", "--feature"],
        ["label", "the label: 2 classes", "--label, --regression"],
    ]
    assert stored("out")["columns"] == rows
    shown = " ".join((outcome.out + outcome.err).split())
    assert all(" ".join(row) in shown for row in rows)
