"""`run` and `bench` from the outside: what they print, store and refuse."""

import numpy as np
import pytest
from matplotlib.image import imread

from krkgpu.benchmarking.checks.parity import EVERY_CELL, prediction_check, search_checks
from krkgpu.storage.own_files import write_own
from krkgpu.svm.search import Stage
from tests.support import SMALL, stored


def test_results_have_the_promised_fields(benchmark_folder):
    results = stored(benchmark_folder[0])
    assert results["format"] == 4 and results["parity"]["passed"] is True
    ours, theirs = results["runs"]
    assert (ours["backend"], ours["status"], ours["reason"]) == ("batch-cpu", "ok", None)
    assert (ours["seed"], ours["train_size"]) == (0, 500)
    assert [np.shape(stage["correct"]) for stage in ours["stages"]] == [(3, 3), (11, 11)]
    assert ours["stages"][1]["log2_c"] == theirs["stages"][1]["log2_c"]
    assert ours["best"]["correct"] == np.max(ours["stages"][1]["correct"])
    assert sum(map(sum, ours["test"]["confusion"])) == 28_056 - 500
    assert ours["test"]["majority_accuracy"] < ours["test"]["accuracy"] < ours["test"]["auc"] < 1
    assert ours["max_kkt_violation"] <= 1.1e-3
    assert ours["seconds"]["search"] == [ours["seconds"]["coarse"][0] + ours["seconds"]["fine"][0]]
    assert len(results["data"]["sha256"]) == 64 and "scikit-learn" in results["machine"]


def test_the_report_gives_the_answer_and_the_evidence(benchmark_folder):
    folder, outcome = benchmark_folder
    run = stored(folder)["runs"][0]
    answer = f"C = {2 ** run['best']['log2_c']:.6g}, gamma = {2 ** run['best']['log2_gamma']:.6g}"
    for text in (outcome.words, (folder / "report.md").read_text("utf-8")):
        assert f"{answer}, {run['support_vectors']} support vectors" in text
        assert "Parity passed" in text and "as fast as sklearn" in text and "one sample" in text
    assert outcome.out.index(answer) < outcome.out.index("sklearn")
    for name in ("roc.png", "heatmap-coarse.png", "heatmap-fine.png"):
        assert imread(folder / name).std() > 0.05


def test_evaluate_repeats_the_stored_figures(cli, benchmark_folder):
    test = stored(benchmark_folder[0])["runs"][0]["test"]
    words = cli("evaluate", benchmark_folder[0]).words
    (tn, fp), (fn, tp) = test["confusion"]
    assert all(
        f"{text} " in words for text in (f"TP {tp:,}", f"FN {fn:,}", f"FP {fp:,}", f"TN {tn:,}")
    )
    assert f"{test['auc']:.4f}" in words


@pytest.mark.slow
def test_wrong_and_broken_backends_are_each_caught(cli, no_plots):
    names = ["Majority", "Flipped", "Hasty", "Bare", "OutOfMemory", "Crashing", "NotANumber"]
    backends = ",".join([*(f"tests.plugins:{name}" for name in names), "sklearn"])
    outcome = cli("bench", "--backends", backends, *SMALL, "--jobs", 1, "--details", "--out", "out")
    results = stored("out")
    assert outcome.status == 1 and results["parity"]["passed"] is False
    for name in names[:3]:
        assert f"{name} fails parity with sklearn: every cell, all cells" in outcome.err
        assert f"{name} over sklearn is withheld" in outcome.words
        assert f"{name} searched" not in outcome.words
    runs = {run["backend"].split(":")[-1]: run for run in results["runs"]}
    assert "Bare searched" in outcome.words and "not available" in outcome.words
    assert runs["Bare"]["max_kkt_violation"] is None
    for name, reason in (
        ("OutOfMemory", "C=512, gamma=0.5, fold 3: MemoryError: no room"),
        ("Crashing", "its process"),
        ("NotANumber", "not a finite number"),
    ):
        assert (runs[name]["status"], runs[name]["best"]) == ("failed", None)
        assert reason in runs[name]["reason"]
    assert runs["sklearn"]["status"] == "ok" and results["model_backend"] == "sklearn"


def test_each_parity_check_fails_just_past_its_limit():
    def failed(change):
        baseline = np.full((10, 10), 4000)
        baseline[0, 0] = 4011
        axis = [*map(float, range(10))]
        ours, theirs = (
            [Stage("fine", axis, axis, table.tolist(), (0 * table).tolist())]
            for table in (baseline + change, baseline)
        )
        return [check.name for check in search_checks(ours, theirs, 5000) if not check.passed]

    one_cell = np.arange(100).reshape(10, 10) == 99
    assert (failed(-25 * one_cell), failed(-26 * one_cell)) == ([], ["every cell"])
    assert (failed(2), failed(3)) == ([], ["all cells"])
    assert (failed(11 * one_cell), failed(12 * one_cell)) == ([], ["winner"])
    assert EVERY_CELL.of(100) == 4
    rows = np.arange(10_000)
    assert [prediction_check(rows < k, rows < 0).passed for k in (10, 11)] == [True, False]


def test_one_model_in_a_new_folder_on_the_fastest_backend(cli, tmp_path, fake_cupy, monkeypatch):
    monkeypatch.setenv("FAKE_GPU", "no-driver")
    outcome = cli("run", "--quick", "--train-size", 700, "--C", 10, "--gamma", 0.3)
    [folder] = (tmp_path / "results").iterdir()
    assert outcome.status == 0 and folder.name in outcome.out
    assert "Using batch-cpu" in outcome.err and "batch-gpu is passed over: no usable" in outcome.err
    assert "C = 10, gamma = 0.3" in outcome.words
    assert stored(folder)["runs"][0]["peak_host_bytes"] > 10**7
    assert stored(folder)["parity"] is None and stored(folder)["runs"][0]["train_size"] == 700


def test_by_default_a_backend_that_cannot_run_is_listed_as_skipped(
    cli, fake_cupy, monkeypatch, no_plots
):
    monkeypatch.setenv("FAKE_GPU", "no-driver")
    outcome = cli("bench", *SMALL, "--out", "out")
    assert outcome.status == 0 and "cuml skipped: no usable CUDA driver" in outcome.words
    assert [(run["backend"], run["status"]) for run in stored("out")["runs"]] == [
        *(("batch-gpu", "skipped"), ("batch-cpu", "ok"), ("cuml", "skipped"), ("sklearn", "ok"))
    ]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--folds 1", "--folds must be at least 2"),
        ("--folds many", "--folds"),
        ("--seed -1", "--seed must be"),
        ("--seeds 5-2", "--seeds"),
        ("--seeds 0-9999999999", "--seeds"),
        ("--seed 1 --seeds 2,3", "--seeds"),
        ("--train-size 0", "--train-size must be"),
        ("--train-size 1.5", "--train-size must be"),
        ("--train-size 99999", "at most 28,055"),
        ("--train-size 12", "too few for 5 folds"),
        ("--tol nan", "--tol must be"),
        ("--jobs 0", "--jobs must be"),
        ("--scale robust", "zscore, minmax, none"),
        ("--scoring best", "balanced_accuracy"),
        ("--class-weight 3", "balanced"),
        ("--log2c=1,2", "BEGIN,END,STEP"),
        ("--log2c=1,5,0", "step of --log2c"),
        ("--log2c=1,5,-1", "step of --log2c"),
        ("--log2g=0,2000,1000", "gamma must be between"),
        ("--log2c=0,1,1e-9", "more than 100,000 values"),
        ("--log2c=0,30,0.001 --log2g=0,30,0.001", "100,000 cells"),
        ("--C 1", "go together"),
        ("--C 0 --gamma 1", "--C must be a positive"),
        ("--backend svm", "no backend 'svm'"),
        ("--memory lots", "such as 2GB"),
        ("--memory 1MB", "the least that works is"),
        ("--board 7", "even"),
        ("--colour", "--colour"),
        ("absent.csv", "absent.csv"),
        (".", "folder"),
    ],
)
def test_bad_input_gets_one_line_and_touches_nothing(cli, tmp_path, arguments, cause):
    earlier = tmp_path / "results.json"
    earlier.write_text("kept")
    assert cause in cli("run", "--out", tmp_path, "--force", *arguments.split()).refusal()
    assert list(tmp_path.iterdir()) == [earlier] and earlier.read_text() == "kept"


def test_results_are_replaced_only_with_force(cli, tmp_path, no_plots):
    arguments = ["run", *SMALL, "--backend", "batch-cpu", "--out", tmp_path]
    (tmp_path / "notes.txt").write_text("old")
    write_own(tmp_path, {"results.json": b"old", "heatmap-fine.png": b"old"})
    assert "--force" in cli(*arguments).refusal()
    assert "needs a folder" in cli(*arguments[:-1], tmp_path / "notes.txt").refusal()
    assert cli(*arguments, "--force").status == 0
    assert stored(tmp_path)["format"] == 4 and (tmp_path / "notes.txt").read_text() == "old"
    assert not (tmp_path / "heatmap-fine.png").exists()
