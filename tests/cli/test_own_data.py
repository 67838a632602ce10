"""From a messy table to predictions with their IDs."""

import csv
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from krkgpu.tables.reading import lines
from tests.support import shared, stored

ONE_FIT = ["--C", 1, "--gamma", 0.05, "--backend", "batch-cpu"]
pytestmark = pytest.mark.usefixtures("no_plots")


@pytest.fixture
def passengers():
    random, n = np.random.RandomState(0), 200
    age = random.randint(1, 70, n) + 0.5
    table = pd.DataFrame(
        {
            "Id": [f"{k:04}" for k in range(n)],
            "Survived": (age + random.normal(0, 9, n) < 30) * 1,
            "Name, full": [f"=Doe, J{k}" for k in range(n)],
            "Age": np.where(np.arange(n) % 9, age, np.nan),
            "Ticket no": [f"A/{k}" if k % 4 == 0 else str(7 * k) for k in range(n)],
            "Doors": random.choice(["2", "3", "5more"], n),
            "Empty": "",
            "Fare": random.rand(n),
        }
    )
    Path("train.csv").write_text("Passengers\n" + table.to_csv(index=False), "utf-8")
    table.drop(columns="Survived").to_csv("new.csv", index=False)
    return table


def test_one_refusal_one_paste_and_predictions_with_their_ids(cli, passengers, monkeypatch):
    refused = cli("run", "train.csv", *ONE_FIT)
    assert refused.status == 2 and refused.err.count("error: ") == 1
    options = shlex.split(refused.err.rpartition("add: ")[2])
    assert "named like a label" in refused.err and options == ["--label", "Survived"]
    outcome = cli("run", "train.csv", *ONE_FIT, *options, "--train-size", "all", "--out", "out")
    [run] = stored("out")["runs"]
    assert outcome.status == 0 and (run["train_size"], run["test"]) == (200, None)
    assert run["cross_validated"]["accuracy"] == run["best"]["correct"] / 200 > 0.7
    for text in (outcome.words, Path("out/report.md").read_text("utf-8")):
        assert "optimistic" in text and "Test accuracy" not in text and "Test rows" not in text

    plain = cli("predict", "out", "new.csv").out
    monkeypatch.setattr(lines, "SAMPLE_SIZE", 1)
    monkeypatch.setattr(lines, "BLOCK_SIZE", 999)
    kept = cli("predict", "out", "new.csv", "--keep", "id", "--keep", "Name, full", "--with-header")
    header, *rows = csv.reader(kept.out.splitlines())
    assert header == ["Id", "Name, full", "Survived", "score"]
    assert [row[:2] for row in rows] == [[f"{k:04}", f"'=Doe, J{k}"] for k in range(200)]
    expected = np.array(list(csv.reader(plain.splitlines())), float)
    assert np.array([row[2:] for row in rows], float) == pytest.approx(expected, abs=1e-12)

    with Path("new.csv").open("a", encoding="utf-8") as file:
        file.write("1,x,old,1,2,,1\n")
    late = cli("predict", "out", "new.csv")
    assert "line 202, column 'Age': 'old'" in late.refusal() and late.out == ""
    assert "--drop" not in late.err and "give DATA" in cli("evaluate", "out").refusal()
    assert cli("evaluate", "out", "train.csv").status == 0
    for command in (["export"], ["report", "--format", "csv"], ["compare", "out"]):
        assert cli(*command, "out").status == 0


def test_all_rows_train_with_parity(cli):
    arguments = [
        shared("data/wine.scale"),
        "--train-size",
        "all",
        "--log2c=0,4,2",
        "--log2g=-5,-1,2",
    ]
    assert cli("bench", *arguments, "--no-refine", "--out", "out").status == 0
    assert stored("out")["parity"]["passed"] and not Path("out/test_rows.npz").exists()
    assert cli("bench", *arguments, "--no-refine", "--out", "out", "--resume").status == 0


def test_a_row_number_is_left_out_and_every_report_says_so(cli):
    table = pd.read_csv(shared("data/Heart.csv"), index_col=0).sort_values("AHD", kind="stable")
    table.reset_index(drop=True).to_csv("heart.csv")
    assert "an ID: left out" in cli("run", "heart.csv", *ONE_FIT, "--out", "out").words
    assert "an ID: left out" in Path("out/report.html").read_text("utf-8")
    assert "an ID: left out" in Path("out/report.md").read_text("utf-8")


def test_bare_commas_get_no_predictions(cli):
    beans = shared("data/dry-bean-excel.csv")
    assert cli("run", beans, "--missing", "mean", *ONE_FIT, "--out", "out").status == 0
    predicted = cli("predict", "out", beans).out.splitlines()
    assert len(predicted) == 150 and "," not in predicted
    Path("gaps.csv").write_text("NA,NA,NA,NA,NA\n1,2,3,4,\n", "utf-8")
    assert [line == "," for line in cli("predict", "out", "gaps.csv").out.split()] == [True, False]


def test_test_rows_that_also_train_are_said_beside_the_figure(cli):
    rows = shared("data/heart_scale").read_text("utf-8").splitlines(keepends=True)
    Path("train").write_text("".join(rows[:200]), "utf-8")
    Path("test").write_text("".join(rows[170:]), "utf-8")
    words = cli("run", "train", "--test", "test", *ONE_FIT, "--out", "out").words
    assert "30.0% of the test rows (30 of 100) also train" in words.partition("Test accuracy")[2]
