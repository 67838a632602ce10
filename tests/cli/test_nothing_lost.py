"""krkgpu replaces only files that it wrote, drops no row, and returns texts as they came."""

import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from krkgpu.benchmarking.harness import runner
from krkgpu.tables.loading import load_training
from krkgpu.tables.options import ReadOptions
from tests.support import ROOT, copy_folder

pytestmark = pytest.mark.usefixtures("no_plots")
ONE_CELL = ["--C", 1, "--gamma", 0.5, "--backend", "batch-cpu"]


def write_table(name, labels=("no", "yes")):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(60, 2)), columns=["a", "b"])
    frame["label"] = np.where(frame.a > 0, labels[1], labels[0])
    Path(name).parent.mkdir(exist_ok=True)
    frame.to_csv(name, index=False)
    return Path(name).read_bytes()


def test_predictions_replace_only_earlier_predictions(cli):
    training = write_table("train.csv")
    write_table("new.csv")
    cli("run", "train.csv", *ONE_CELL, "--out", "model")
    predict = ["predict", "model", "new.csv", "--out"]
    assert "did not write" in cli(*predict, "train.csv").refusal()
    assert Path("train.csv").read_bytes() == training

    assert cli(*predict, "calls.csv").status == 0
    assert cli(*predict, "calls.csv", "--probability").status == 0
    assert "probability" in Path("calls.csv").read_text()
    edited = Path("calls.csv").read_text() + "checked by hand\n"
    Path("calls.csv").write_text(edited)
    assert "did not write" in cli(*predict, "calls.csv").refusal()
    assert Path("calls.csv").read_text() == edited


def test_force_does_not_replace_the_input(cli):
    data = write_table("b/roc.csv")
    assert "roc.csv is not as" in cli("run", "b/roc.csv", *ONE_CELL, "--out", "b", "--force").err
    assert Path("b/roc.csv").read_bytes() == data


@pytest.mark.parametrize("earlier", ["ours", "of format 3"])
def test_force_removes_only_what_a_run_wrote(cli, earlier):
    write_table("train.csv")
    if earlier == "ours":
        cli("run", "train.csv", *ONE_CELL, "--out", "b")
    else:
        copy_folder(ROOT / "tests/stored/format-3-classes/visits", "b")
    model = Path("b/model.npz").read_bytes()
    theirs = [Path("b", name) for name in ("growth.png", "suite.json", "notes.txt")]
    for path in theirs:
        path.write_text("mine")
    assert cli("run", "train.csv", *ONE_CELL, "--seed", 1, "--out", "b", "--force").status == 0
    assert [path.read_text() for path in theirs] == ["mine"] * 3
    assert Path("b/model.npz").read_bytes() != model


def test_resume_does_not_replace_a_report_that_the_user_put_there(cli, monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    write_table("train.csv")
    run = ["run", "train.csv", *ONE_CELL, "--out", "b"]
    with monkeypatch.context() as patch:
        patch.setattr(runner, "decide_outcome", interrupt)
        assert cli(*run).status == 130
    Path("b/report.md").write_text("mine")
    outcome = cli(*run, "--resume")
    assert outcome.status == 0 and "report.md is not as" in outcome.err
    assert Path("b/report.md").read_text() == "mine"


def test_export_does_not_replace_a_file_of_the_users(cli):
    write_table("train.csv")
    cli("run", "train.csv", *ONE_CELL, "--out", "b")
    assert cli("export", "b").status == cli("export", "b").status == 0
    Path("b/libsvm.model").write_text("mine")
    assert "libsvm.model" in cli("export", "b", "--force").refusal()
    assert Path("b/libsvm.model").read_text() == "mine"


def test_quotes_in_tab_separated_text_join_no_rows():
    texts = ['"Are you there', "see you at home", 'he said "no" to me', '"call me', 'at ten" then']
    lines = [f"{texts[k % 5]} {k}\t{'spam' if k % 3 else 'ham'}\n" for k in range(4460)]
    Path("messages.tsv").write_text("message\tkind\n" + "".join(lines))
    data = load_training(Path("messages.tsv"), ReadOptions())
    assert data.y.tolist() == [int(k % 3 > 0) for k in range(4460)]


def test_quoted_tab_separated_text_as_a_spreadsheet_saves_it():
    notes = ['two\nlines, and a "word"', "a\ttab is here", "plain text here"]
    frame = pd.DataFrame({"note": notes * 10, "label": ["a", "b"] * 15})
    frame.to_csv("notes.tsv", sep="\t", index=False)
    data = load_training(Path("notes.tsv"), ReadOptions())
    assert len(data.y) == 30 and set(data.schema.columns[0].categories) == set(notes)


def test_kept_values_and_labels_come_back_as_they_came(cli):
    labels = ("not\u00a0ill", "ill")
    write_table("train.csv", labels)
    cli("run", "train.csv", *ONE_CELL, "--out", "model")
    names = ["Ann\u00a0Lee", "\u5c71\u3000\u7530", "mi\u200cxa", "two\nlines", " padded "]
    frame = pd.DataFrame({"name": names, "a": [-2, 2, -2, 2, -2], "b": 0})
    frame.to_csv("new.csv", index=False)
    predict = ["predict", "model", "new.csv", "--keep", "name"]
    cli(*predict, "--out", "calls.csv")
    expected = [[name, labels[k % 2]] for k, name in enumerate(names)]
    assert pd.read_csv("calls.csv")[["name", "label"]].values.tolist() == expected
    assert [row[:2] for row in csv.reader(io.StringIO(cli(*predict).out))] == expected
