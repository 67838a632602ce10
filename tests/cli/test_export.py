"""Each export predicts new rows as `krkgpu predict` does, where krkgpu cannot be imported."""

import subprocess
import sys
import textwrap
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from krkgpu.estimators.export import files
from krkgpu.tables import export
from tests.support import ROOT, copy_folder, shared

pytestmark = pytest.mark.usefixtures("no_plots")
ONE_CELL = ["--C", 8, "--gamma", 0.1, "--backend", "batch-cpu"]
WITHOUT_KRKGPU = "import sys; sys.modules['krkgpu'] = None\n"
ANSWERS = {
    "sklearn": "answers = [model.predict(rows)]\n"
    "if hasattr(model, 'predict_proba'): answers.append(model.predict_proba(rows))\n",
    "onnx": "answers = session.run(None, inputs)\n",
}
SAVE = "import pickle; pickle.dump(answers, open('answers', 'wb'))\n"


def table(rows, seed, with_dates_and_text):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": range(rows),
            "label": random.normal(size=rows),
            "net income": np.exp(random.normal(8, 2, rows)).round(2),
            "stamp": 1e9 + random.integers(50, size=rows),
            "stray": np.where(random.random(rows) < 0.02, 999999999, random.normal(size=rows)),
            "town": random.choice(["Lyon", "lyon ", "Nice", "Köln", f"New {seed}"], rows),
            "roof": random.choice(["None", "Tiles"], rows),
            "doors": random.choice(["2", "4", "5+"], rows),
            "paid": random.random(rows) < 0.5,
        }
    )
    frame.loc[:2, "town"] = "Pau"
    if with_dates_and_text:
        times = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(9000, size=rows), "h")
        frame = frame.assign(when=times, day=times.strftime("%d/%m/%Y"))
        frame["price"] = [f"${each:,.2f}" for each in random.uniform(5, 3000, rows)]
        frame["note"] = [
            " ".join(f"Word{k}" for k in row) for row in random.integers(90 + seed, size=(rows, 6))
        ]
    signal = frame.label + (frame.town == "Nice") + frame.paid + random.normal(0, 0.3, rows)
    for name in {"net income", "town", "paid", "when", "day", "price", "note"} & set(frame):
        frame[name] = frame[name].astype(object).mask(np.roll(np.arange(rows), len(name)) % 13 == 0)
    return frame, signal


def assert_same_as_predict(cli, folder, data, to):
    exported = cli("export", folder, "--to", to, "--out", "served")
    assert exported.status == 0, exported
    usage = textwrap.dedent(exported.out.partition("To use it:\n")[2])
    usage = usage.replace("new.csv", str(data)).replace("new.libsvm", str(data))
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_KRKGPU + usage + ANSWERS[to] + SAVE],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    predictions, *probabilities = pd.read_pickle("answers")
    options = ["--probability"] if probabilities else []
    assert cli("predict", folder, data, *options, "--out", "calls.csv").status == 0
    calls = pd.read_csv("calls.csv")
    expected = calls.iloc[:, 0]
    if expected.dtype.kind == "f":
        assert predictions.ravel() == pytest.approx(expected, abs=1e-4 * expected.std())
    else:
        assert predictions.tolist() == expected.tolist()
    if probabilities:
        theirs = calls.iloc[:, 2:].to_numpy()
        if theirs.shape[1] == 1:
            theirs = np.hstack([1 - theirs, theirs])
        assert np.sort(probabilities[0]) == pytest.approx(np.sort(theirs), abs=1e-4)
        assert (
            probabilities[0].argmax(axis=1) == np.unique(expected, return_inverse=True)[1]
        ).mean() > 0.6


@pytest.mark.parametrize("to", ["sklearn", "onnx"])
@pytest.mark.parametrize(
    ("classes", "options"),
    [
        (["no", "yes"], ["--positive", "no"]),
        ([7, 10, 2, 3], ["--kernel", "poly", "--coef0", 1, "--degree", 2]),
        (None, ["--train-size", "all"]),
    ],
)
def test_a_messy_table(cli, to, classes, options):
    frame, signal = table(400, 0, with_dates_and_text=to == "sklearn")
    frame["y"] = pd.qcut(signal, len(classes), labels=classes) if classes else signal
    frame.to_csv("train.csv", index=False)
    later, _ = table(150, 1, with_dates_and_text=to == "sklearn")
    later.iloc[:, ::-1].to_csv("new.csv", index=False)
    outcome = cli("run", "train.csv", "--label", "y", *ONE_CELL, *options, "--out", "model")
    assert outcome.status == 0, outcome
    assert_same_as_predict(cli, "model", "new.csv", to)


@pytest.mark.parametrize(
    ("name", "to"),
    [
        ("Heart.csv", "onnx"),
        ("phoneme.csv", "sklearn"),
        ("heart_scale", "onnx"),
        ("heart_scale", "sklearn"),
        ("reuters.tst", "sklearn"),
    ],
)
def test_public_files(cli, name, to):
    data = shared(f"data/{name}")
    assert cli("run", data, *ONE_CELL, "--train-size", 200, "--out", "model").status == 0
    assert_same_as_predict(cli, "model", data, to)


@pytest.mark.parametrize("to", ["sklearn", "onnx"])
def test_krk_with_its_distances(cli, to):
    cli("data", "--board", 4, "--out", "krk.csv")
    assert (
        cli("run", "--board", 4, "--features", "distances", *ONE_CELL, "--out", "model").status == 0
    )
    assert_same_as_predict(cli, "model", "krk.csv", to)


@pytest.mark.parametrize("to", ["libsvm", "sklearn", "onnx"])
@pytest.mark.parametrize(
    "name", ["format-1", "format-2/suite/trees", "format-2/suite/words", "format-3-classes/visits"]
)
def test_a_model_of_an_earlier_release(cli, name, to):
    outcome = cli("export", copy_folder(ROOT / "tests/stored" / name, "old"), "--to", to)
    assert outcome.status == 0 and "predicts as the model does" in outcome.out, outcome


def test_a_column_that_onnx_cannot_express_is_named_and_no_file_is_written(cli):
    frame, signal = table(100, 0, with_dates_and_text=True)
    frame.assign(y=signal).to_csv("train.csv", index=False)
    cli("run", "train.csv", "--label", "y", *ONE_CELL, "--out", "model")
    assert "column 'when' has dates" in cli("export", "model", "--to", "onnx").refusal()
    assert "--to" in cli("export", "model", "--to", "pmml").refusal()
    assert not Path("model/model.onnx").exists()


@pytest.mark.parametrize("to", ["libsvm", "sklearn", "onnx"])
def test_an_export_that_predicts_otherwise_is_not_kept(cli, monkeypatch, to):
    def shifted(svm):
        return replace(svm, intercepts=svm.intercepts + 0.5)

    def spoilt(convert):
        return lambda model: convert(replace(model, svm=shifted(model.svm)))

    model_text = export.model_text
    monkeypatch.setattr(export, "model_text", lambda svm, labels: model_text(shifted(svm), labels))
    for name in ("stock_pipeline", "_onnx_model"):
        monkeypatch.setattr(files, name, spoilt(getattr(files, name)))
    outcome = cli("export", ROOT / "tests/stored/format-1", "--to", to, "--out", "served")
    assert outcome.status == 1 and "differs from the model" in outcome.err
    assert not Path("served").exists()


@pytest.mark.parametrize("to", ["sklearn", "onnx"])
def test_names_that_are_padded_repeated_or_absent(cli, to):
    x = np.random.default_rng(0).normal(size=(80, 4))
    frame = pd.DataFrame(x, columns=["", " a ", "b", "b"]).assign(y=x.sum(axis=1) > 0)
    frame.to_csv("new.csv", index=False)
    assert cli("run", "new.csv", *ONE_CELL, "--out", "model").status == 0
    assert_same_as_predict(cli, "model", "new.csv", to)
