"""The saved model: on the command line, in Python and in LIBSVM."""

import csv
import io
import json
import pickle
import shutil
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import krkgpu
from krkgpu.storage.model_file import load_model, load_test_rows
from krkgpu.tables.diagnostics import Diagnostics
from tests.support import krk, shared, stored

HOSTILE = "=1+1 <b>|_$x$\\"


def frame(rows=240):
    random = np.random.RandomState(0)
    size, colour = random.normal(size=rows).round(3), random.choice(["red", "blue", "grün"], rows)
    kind = np.where(
        size + (colour == "red") + 0.3 * random.normal(size=rows) > 0.5, HOSTILE, "plain"
    )
    size[::40] = np.nan
    return pd.DataFrame(
        {"id": [f"p{k}" for k in range(rows)], "kind": kind, "size": size, "colour": colour}
    )


@pytest.fixture(scope="module")
def own(cli, tmp_path_factory):
    """A model of a user's own file, and what the run printed."""
    folder = tmp_path_factory.mktemp("own")
    frame().to_csv(folder / "=own $1$.csv", index=False)
    options = ["--label", "kind", "--drop", "id", "--missing", "mean", "--positive", HOSTILE]
    search = ["--log2c=0,4,2", "--log2g=-3,-1,2", "--no-refine", "--train-size", 0.75, "--stratify"]
    weights = ["--scoring", "f1", "--class-weight", "balanced", "--backends", "batch-cpu,sklearn"]
    outcome = cli("bench", folder / "=own $1$.csv", *options, *search, *weights, "--out", folder)
    assert outcome.status == 0, outcome
    return folder, outcome


def predictions(cli, folder, *arguments):
    outcome = cli("predict", folder, *arguments)
    assert outcome.status == 0, outcome
    return list(csv.reader(io.StringIO(outcome.out)))


def test_what_was_understood_is_said_first(own):
    folder, outcome = own
    said = outcome.words[: outcome.words.index(" took ")] + outcome.err
    for fact in ("240 rows, 2 features", "label is column 'kind'", f"class is {HOSTILE}"):
        assert fact in said
    for fact in ("180 rows train", "6 missing values filled", " categories"):
        assert fact in said
    assert stored(folder)["parity"]["passed"] and "CV f1" in (folder / "report.md").read_text(
        "utf-8"
    )


def test_predict_and_load_agree_on_the_original_columns(cli, own):
    rows = frame()
    rows.to_csv("whole.csv", index=False)
    rows[["colour", "size"]].to_csv("named.csv", index=False, sep=";")
    rows.drop(columns="kind").to_csv("bare.csv", index=False, header=False)
    lines = predictions(cli, own[0], "whole.csv")
    assert lines == predictions(cli, own[0], "named.csv") == predictions(cli, own[0], "bare.csv")
    assert len(lines) == 240 and {label for label, _ in lines} == {"plain", "'" + HOSTILE}
    pipeline = pickle.loads(pickle.dumps(krkgpu.load(own[0])))
    for given in (rows, rows[["size", "colour"]].to_numpy()):
        assert -pipeline.decision_function(given) == pytest.approx([float(s) for _, s in lines])
    assert pipeline.score(rows, rows.kind) > 0.85


def test_each_row_gets_a_line_whatever_it_lacks(cli, own, tmp_path):
    (tmp_path / "new.csv").write_text("size,colour\n1,pink\n,red\n2,red\n")
    assert "training file lacks, such as 'pink'" in cli("predict", own[0], "new.csv").err
    assert [
        bool(label) for label, _ in predictions(cli, own[0], "new.csv", "--missing", "drop")
    ] == [*(True, False, True)]
    assert "line 3" in cli("predict", own[0], "new.csv", "--missing", "refuse").refusal()


def test_users_text_stays_text_in_every_report(cli, own):
    page = cli("report", own[0], "--format", "html").out
    assert "<b>" not in page and "=1+1 &lt;b&gt;|_$x$\\" in page
    assert r"=1+1 \<b\>\|\_\$x\$\\" in cli("report", own[0], "--format", "md").out
    latex = cli("report", own[0], "--format", "latex").out
    assert r"=1+1 \textless{}b\textgreater{}\textbar{}\_\$x\$\textbackslash{}" in latex
    first = next(csv.DictReader(io.StringIO(cli("report", own[0], "--format", "csv").out)))
    assert (first["data"], first["positive"]) == ("'=own $1$.csv", "'" + HOSTILE)


def test_a_krk_model_takes_letters_or_numbers(cli, benchmark_folder, tmp_path):
    (tmp_path / "rows").write_text("a,1,b,3,c,2\nD,4,8,8,1,1\n")
    scores = [float(score) for _, score in predictions(cli, benchmark_folder[0], "rows")]
    pipeline = krkgpu.load(benchmark_folder[0])
    turned = pipeline.decision_function([[1, 1, 2, 3, 3, 2], ["d", 4, "h", 8, "a", 1]])
    assert -turned == pytest.approx(scores, abs=1e-9)
    assert pipeline.classes_.tolist() == ["draw", "not draw"]
    (tmp_path / "rows").write_text("0,1,1,3,2,2\n")
    assert "not a chess file" in cli("predict", benchmark_folder[0], "rows").refusal()


def test_sorted_classes_give_scikit_learns_scorer_the_auc(benchmark_folder):
    from sklearn.metrics import get_scorer

    x, y, _ = load_test_rows(benchmark_folder[0], load_model(benchmark_folder[0]))
    pipeline, labels = (
        krkgpu.load(benchmark_folder[0]),
        np.where(y, "draw", "not draw"),
    )
    test = stored(benchmark_folder[0])["runs"][0]["test"]
    assert get_scorer("roc_auc")(pipeline, x, labels) == pytest.approx(test["auc"])
    assert pipeline.score(x, labels) == pytest.approx(test["accuracy"])


def test_libsvm_predicts_the_same_from_the_export(cli, own):
    svmutil = pytest.importorskip("libsvm.svmutil", reason="libsvm-official is not installed")
    assert cli("export", own[0], "--out", ".").status == 0
    labels, rows = svmutil.svm_read_problem("test_scaled.libsvm")
    called, _, values = svmutil.svm_predict(
        labels, rows, svmutil.svm_load_model("libsvm.model"), "-q"
    )
    model = load_model(own[0])
    x, y, _ = load_test_rows(own[0], model)
    assert np.array_equal(np.array(labels) > 0, y) and len(set(called)) == 2
    assert np.array_equal(np.array(called) > 0, model.decisions(x, Diagnostics()).own_scores >= 0)
    assert np.ravel(values) == pytest.approx(model.decisions(x, Diagnostics()).own_scores, abs=1e-9)


def test_a_damaged_or_newer_model_gets_a_clear_error(cli, own, tmp_path):
    shutil.copy(own[0] / "test_rows.npz", tmp_path)
    assert "does not exist" in cli("evaluate", tmp_path).refusal()
    good, path = (own[0] / "model.npz").read_bytes(), tmp_path / "model.npz"
    middle = good.index(b"vectors.npy") + 300
    for content in (
        b"",
        good[:-99],
        good[:middle] + b"\xff" * 8 + good[middle + 8 :],
        pickle.dumps(1),
    ):
        path.write_bytes(content)
        assert "is damaged" in cli("evaluate", tmp_path).refusal()
    arrays = dict(np.load(own[0] / "model.npz"))
    np.savez(path, **{**arrays, "coefficients": arrays["coefficients"][1:]})
    assert "is damaged" in cli("evaluate", tmp_path).refusal()
    np.savez(path, **{**arrays, "about": json.dumps({"format": 9})})
    with pytest.raises(krkgpu.InputError, match=r"format 9.*upgrade"):
        krkgpu.load(tmp_path)


def test_a_million_rows_are_scored_in_little_memory(benchmark_folder):
    model, x = load_model(benchmark_folder[0]), np.tile(krk().x, (36, 1))
    tracemalloc.start()
    [scores] = model.decisions(x, Diagnostics()).scores
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes and scores[-28_056:] == pytest.approx(scores[:28_056], abs=1e-9)


def test_libsvms_result_on_heart_scale(cli, no_plots):
    data = shared("data/heart_scale")
    cli("run", data, "--test", data, "--scale", "none", "--C", 1, "--gamma", 1 / 13, "--out", "out")
    [run] = stored("out")["runs"]
    assert (run["support_vectors"], np.trace(run["test"]["confusion"])) == (132, 234)
    assert set(krkgpu.load("out").classes_.tolist()) == {-1, 1}


def test_libsvms_result_on_svmguide1(cli, no_plots):
    data, test = shared("data/svmguide1"), shared("data/svmguide1.t")
    cli("run", data, "--test", test, "--scale", "minmax", "--C", 2, "--gamma", 2, "--out", "out")
    assert "4,000 96.88%" in cli("evaluate", "out", test).words
    figures = stored("out")["runs"][0]["test"]
    assert np.trace(figures["confusion"]) == 3875
