"""On noise, nothing that a model can look up lifts the score above chance."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import krkgpu
from krkgpu.tables.loading import load_training
from krkgpu.tables.options import ReadOptions
from tests.support import shared, stored

pytestmark = pytest.mark.usefixtures("no_plots")
GRID = ["--log2c=1,9,4", "--log2g=-7,1,4", "--no-refine", "--backend", "batch-cpu"]


def noise(rows, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 6)).round(4), columns=list("abcdef"))
    return frame.assign(label=random.integers(2, size=rows))


def patients(name="patient_id"):
    random = np.random.default_rng(1)
    frame = noise(120).assign(**{name: random.permutation(9000)[:120] + 1000})
    frame = frame.loc[frame.index.repeat(10)].sample(frac=1, random_state=0)
    frame[list("abcdef")] += random.normal(scale=0.05, size=(1200, 6))
    return frame[[name, *"abcdef", "label"]]


def accuracy(cli, frame, *options):
    frame.to_csv("table.csv", index=False)
    outcome = cli("run", "table.csv", *GRID, *options, "--out", "out", "--force")
    assert outcome.status == 0, outcome
    return stored("out")["runs"][0]["test"]["accuracy"]


def loaded(frame, **options):
    frame.to_csv("table.csv", index=False)
    return load_training(Path("table.csv"), ReadOptions(**options))


def test_copies_of_rows_stay_on_one_side(cli):
    tripled = pd.concat([noise(400)] * 3).sample(frac=1, random_state=0)
    assert accuracy(cli, tripled) < 0.65
    assert accuracy(cli, tripled, "--no-groups") > 0.9


def test_rows_that_repeat_by_chance_are_no_groups():
    random = np.random.default_rng(0)
    answers = pd.DataFrame(random.choice(["yes", "no"], (800, 5)), columns=list("abcde"))
    assert loaded(answers.assign(label=answers.a == answers.b)).groups is None


def test_the_usual_row_of_mammography_is_no_group():
    assert load_training(shared("data/mammography.csv"), ReadOptions()).groups is None


@pytest.mark.parametrize("name", ["n", "Unnamed: 0", "id"])
def test_row_numbers_of_a_sorted_file_are_left_out(cli, name):
    frame = noise(600).sort_values("label")
    frame.insert(0, name, range(1, 601))
    assert accuracy(cli, frame) < 0.65
    assert accuracy(cli, frame, "--feature", name) > 0.9


@pytest.mark.parametrize("name", ["patient_id", "who"])
def test_an_id_that_gives_the_label_away_is_the_group(cli, name):
    assert accuracy(cli, patients(name)) < 0.72
    assert stored("out")["data"]["groups"] == 120
    assert stored("out")["data"]["features"] == 6
    assert accuracy(cli, patients(name), "--no-groups") > 0.9


@pytest.mark.parametrize("name", ["age", "dose", "x"])
def test_a_repeating_feature_stays_one(name):
    frame = noise(900)
    frame.insert(0, name, np.random.default_rng(2).integers(20, 80, 900))
    data = loaded(frame.assign(label=frame[name] > 50))
    assert data.groups is None and data.schema.columns[0].name == name


@pytest.mark.parametrize("options", [[], ["--missing", "mean"]])
def test_a_new_category_is_like_the_rare_ones_and_not_like_a_gap(cli, options):
    random = np.random.default_rng(0)
    frame = noise(1500).assign(label=random.random(1500) < 0.1)
    planes = pd.Series([f"N{k}" for k in random.integers(500, size=1500)])
    frame.insert(0, "plane", planes.mask(frame.label))
    frame.to_csv("table.csv", index=False)
    assert cli("run", "table.csv", *GRID, *options, "--out", "out").status == 0
    run = stored("out")["runs"][0]
    assert run["best"]["correct"] / run["train_size"] < run["test"]["accuracy"] + 0.03
    model, later = krkgpu.load("out"), noise(200, seed=3)
    rare = frame.plane.value_counts().index[-1]
    new, seen = (model.decision_function(later.assign(plane=name)) for name in ("NEW", rare))
    assert new.tolist() == seen.tolist()
    assert model.predict(later.assign(plane="NEW")).mean() < 0.2
    assert model.predict(later.assign(plane=None)).mean() > 0.5


def test_mean_labels_of_very_many_categories_leak_nothing(cli, monkeypatch):
    monkeypatch.setattr("krkgpu.tables.encoding.expansion._MOST_VALUES", 0)
    random = np.random.default_rng(0)
    shops = random.integers(150, size=2400)
    frame = noise(2400)
    frame.insert(0, "shop", [f"shop {k}" for k in shops])
    assert accuracy(cli, frame) < 0.57
    frame["label"] = (shops % 2 == 0) ^ (random.random(2400) < 0.2)
    assert 0.72 < accuracy(cli, frame) < 0.86
    assert "as mean labels" in Path("out/report.md").read_text()


def test_a_group_may_be_spelt_as_a_code_or_as_a_name():
    frame = patients("who")
    codes = frame.who.map("P{}".format)
    names = frame.who.map(lambda number: "".join(chr(97 + int(digit)) for digit in str(number)))
    for spelt in (codes, names):
        assert loaded(frame.assign(who=spelt)).schema.group == "who"


def test_a_kind_of_thing_that_decides_the_label_stays_a_feature():
    random = np.random.default_rng(0)
    kinds = random.integers(20, size=400)
    frame = pd.DataFrame({"model": [chr(97 + k) * 3 for k in kinds], "doors": kinds % 3})
    frame = frame.assign(seats=kinds % 5, price=kinds + random.normal(size=400), label=kinds % 2)
    assert loaded(frame).groups is None
