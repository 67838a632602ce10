"""What releases stored still opens.

They wrote tests/stored/: never change those files, only add.
"""

import io
import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_svmlight_file

import krkgpu
from krkgpu.benchmarking.report.sections.figures import area
from krkgpu.benchmarking.results import load_results
from tests.support import ROOT, stored

STORED = ROOT / "tests" / "stored"
OWN = STORED / "format-1-own"
EXPECTED = json.loads((OWN / "expected.json").read_bytes())
FRUIT = pd.read_csv(OWN / "fruit.csv")
BENCH = ["bench", OWN / "fruit.csv", "--missing", "mean", "--positive", "apple", "--folds", 2]
BENCH += ["--scale", "zscore"]
BENCH += ["--backends", "batch-cpu,sklearn", "--log2c=0,4,2", "--log2g=-3,-1,2", "--scoring", "f1"]

SECOND = STORED / "format-2"
TREES = pd.read_csv(SECOND / "trees.csv")

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def test_a_new_run_agrees_with_one_of_format_1(cli, no_plots):
    assert cli(*BENCH, "--certify", "--out", "new").status == 0
    assert cli("report", "new", "--format", "csv").out.startswith(EXPECTED["csv_columns"])
    assert stored("new")["data"]["sha256"] == stored(OWN)["data"]["sha256"]
    assert cli("compare", OWN, "new").status == 0


@pytest.mark.parametrize("name", ["format-1", "format-1-own"])
def test_a_folder_of_format_1_opens(cli, tmp_path, name):
    folder = shutil.copytree(STORED / name, tmp_path / "old")
    run = stored(folder)["runs"][0]
    rows = sum(run["test"][count] for count in ("tp", "fn", "fp", "tn"))
    for arguments in (["evaluate"], ["report"], ["compare", folder]):
        outcome = cli(*arguments, folder)
        assert outcome.status == 0 and area(run["test"]["auc"], rows) in outcome.words
    assert cli("export", folder).status == 0 and (folder / "roc.png").exists()


def test_a_model_with_categories_and_gaps_scores_as_it_did(cli):
    lines = [line.split(",") for line in cli("predict", OWN, OWN / "fruit.csv").out.split()[:8]]
    assert [label for label, _ in lines] == EXPECTED["labels"]
    assert [float(score) for _, score in lines] == pytest.approx(EXPECTED["loaded"], abs=1e-12)


def test_an_interrupted_run_resumes(cli, tmp_path, no_plots):
    folder = shutil.copytree(OWN / "interrupted", tmp_path / "old")
    assert cli(*BENCH, "--out", folder, "--resume").status == 0
    for run, whole in zip(stored(folder)["runs"], stored(OWN)["runs"], strict=True):
        assert run["resumed"] and run["best"] == whole["best"]
        assert [s["correct"] for s in run["stages"]] == [s["correct"] for s in whole["stages"]]


def test_a_pickled_search_opens_whole():
    search = pickle.loads((OWN / "search.pickle").read_bytes())
    x = np.column_stack([FRUIT["size"].fillna(0), FRUIT.colour == "red"])
    for each in (search, search.best_estimator_, pickle.loads(pickle.dumps(search))):
        assert each.decision_function(x[:8]) == pytest.approx(EXPECTED["search"], abs=1e-12)
    assert search.best_params_ == EXPECTED["best_params"] and len(search.cv_results_["params"]) == 4
    assert search.fit(x, FRUIT.kind).best_params_ == EXPECTED["best_params"]
    assert search.best_estimator_.fit(x, FRUIT.kind).score(x, FRUIT.kind) > 0.8


def test_a_pickled_model_opens_whole():
    old = pickle.loads((OWN / "loaded.pickle").read_bytes())
    for model in (old, pickle.loads(pickle.dumps(old))):
        assert model.decision_function(FRUIT[:8]) == pytest.approx(EXPECTED["loaded"], abs=1e-12)
        assert model.predict(FRUIT[:8]).tolist() == EXPECTED["labels"]
        assert model.classes_.tolist() == ["pear", "apple"] and repr(model)
    loaded = krkgpu.load(OWN)
    assert loaded.classes_.tolist() == ["apple", "pear"]
    assert -loaded.decision_function(FRUIT[:8]) == pytest.approx(EXPECTED["loaded"], abs=1e-12)


def our_names_in(data):
    """Return the classes and functions of ours that a pickle names."""
    names = set()

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            if module.startswith("krkgpu"):
                names.add(f"{module}.{name}")
            return super().find_class(module, name)

    Noting(io.BytesIO(data)).load()
    return names


PUBLIC = {f"krkgpu.{name}" for name in krkgpu.__all__}


@pytest.mark.parametrize("path", sorted(STORED.rglob("*.pickle")), ids=lambda path: path.name)
def test_an_old_pickle_opens_in_a_fresh_process_and_is_then_one_of_today(path):
    code = (
        "import pickle, sys; sys.stdout.buffer.write(pickle.dumps(pickle.load(sys.stdin.buffer)))"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], input=path.read_bytes(), capture_output=True, cwd=ROOT
    )
    assert done.returncode == 0, done.stderr
    assert set() < our_names_in(done.stdout) <= PUBLIC


def test_new_pickles_name_only_public_classes():
    x, y = TREES[["height"]], TREES.iloc[:, -1]
    fitted = [
        krkgpu.SVC().fit(x, y),
        krkgpu.SVR().fit(x, x.height),
        krkgpu.GridSearchCV(krkgpu.SVC(), {"C": [1]}).fit(x, y),
        krkgpu.RandomizedSearchCV(krkgpu.SVC(), {"C": [1]}, n_iter=1).fit(x, y),
        krkgpu.SVCSearchCV([1], [1], scoring="roc_auc").fit(x, y),
        krkgpu.load(STORED / "format-3-classes" / "visits"),
        krkgpu.load(STORED / "format-3" / "houses"),
    ]
    assert set() < our_names_in(pickle.dumps(fitted)) <= PUBLIC


@pytest.mark.parametrize("path", sorted(STORED.rglob("results.json")), ids=lambda p: p.parent.name)
def test_an_upgrade_keeps_every_count_curve_and_winner(path):
    for old, run in zip(stored(path.parent)["runs"], load_results(path).runs, strict=True):
        assert run.stages[-1].best.log2_c == old["best"]["log2_c"]
        if old.get("roc"):
            assert run.positive_roc.outline.tpr == old["roc"]["outline"]["tpr"]
            (tn, fp), (fn, tp) = run.test.confusion
            assert [tp, fn, fp, tn] == [old["test"][name] for name in ("tp", "fn", "fp", "tn")]


def test_an_interrupted_run_of_format_2_resumes(cli, tmp_path, no_plots):
    folder = shutil.copytree(SECOND / "interrupted", tmp_path / "old")
    options = "--weight plots --kernel poly --degree 2 --coef0 1 --no-refine --folds 2"
    options += " --log2c=0,4,2 --log2g=-3,-1,2 --backends batch-cpu,sklearn --resume"
    assert cli("bench", SECOND / "trees.csv", *options.split(), "--out", folder).status == 0
    whole = stored(SECOND / "suite" / "trees")
    for run, old in zip(stored(folder)["runs"], whole["runs"], strict=True):
        assert run["resumed"] and run["best"] == old["best"]
        assert run["stages"][0]["correct"] == old["stages"][0]["correct"]


def test_a_stored_suite_opens_and_agrees_with_a_new_one(cli, tmp_path, no_plots):
    old = shutil.copytree(SECOND / "suite", tmp_path / "old")
    assert "Parity passed on every workload" in cli("report", old).words
    backends = ["--backends", "batch-cpu,sklearn"]
    suite = shutil.copytree(SECOND, tmp_path / "today") / "suite.toml"
    suite.write_text('scale = "zscore"\nscoring = "accuracy"\n' + suite.read_text())
    assert cli("suite", suite, *backends, "--out", "new").status == 0
    outcome = cli("compare", old, "new")
    assert outcome.status == 0 and "left out" not in outcome.words
    for name in ("trees", "words"):
        assert cli("evaluate", old / name).status == cli("export", old / name).status == 0


@pytest.mark.parametrize("name", ["grid-search", "search", "trees", "words"])
def test_pickles_and_models_of_format_2_score_as_they_did(name):
    expected = json.loads((SECOND / "expected.json").read_bytes())[name]
    numbers = np.column_stack([TREES.height, TREES.bark == "rough"])
    files = {"trees": TREES, "words": load_svmlight_file(SECOND / "words.libsvm")[0]}
    rows = files.get(name, numbers)[:3]
    models = [pickle.loads((SECOND / f"{name}.pickle").read_bytes())]
    if name in files:
        models.append(krkgpu.load(SECOND / "suite" / name))
    for model in models:
        assert model.predict(rows).tolist() == expected["labels"]
        np.testing.assert_allclose(model.decision_function(rows), expected["scores"], atol=1e-12)


def test_a_regression_of_format_3_opens_and_resumes(cli, tmp_path, no_plots):
    third = shutil.copytree(STORED / "format-3", tmp_path / "old")
    data, whole = third / "houses.csv", third / "houses"
    expected = json.loads((third / "expected.json").read_bytes())
    assert [*map(float, cli("predict", whole, data).out.split()[:3])] == pytest.approx(expected)
    for model in (krkgpu.load(whole), pickle.loads((third / "houses.pickle").read_bytes())):
        assert model.predict(pd.read_csv(data)[:3]) == pytest.approx(expected)
    assert all(cli(command, whole).status == 0 for command in ("report", "evaluate", "export"))
    options = "--regression --missing mean --no-refine --folds 2 --log2c=0,4,2 --log2g=-3,-1,2"
    options += " --backend batch-cpu --resume"
    assert cli("run", data, *options.split(), "--out", third / "interrupted").status == 0
    assert stored(third / "interrupted")["runs"][0]["resumed"]
    assert cli("compare", whole, third / "interrupted").status == 0


def test_a_classifier_of_format_3_keeps_its_probabilities(cli, tmp_path, no_plots):
    sample = shutil.copytree(STORED / "format-3-classes", tmp_path / "old")
    data, folder = sample / "visits.csv", sample / "visits"
    expected = json.loads((sample / "expected.json").read_bytes())
    lines = cli("predict", folder, data, "--probability").out.splitlines()[:3]
    assert [float(line.split(",")[2]) for line in lines] == pytest.approx(expected)
    pickled = pickle.loads((sample / "visits.pickle").read_bytes())
    for model in (krkgpu.load(folder), pickled):
        assert model.predict_proba(pd.read_csv(data)[:3])[:, 0] == pytest.approx(expected)
    assert all(cli(command, folder).status == 0 for command in ("report", "evaluate", "export"))
    options = "--group patient --positive +ill --class-weight +ill=2 --folds 2 --log2c=0,2,2"
    options += " --log2g=-3,-3,1 --no-refine --backend batch-cpu --scale zscore --scoring accuracy"
    assert cli("run", data, *options.split(), "--out", "new").status == 0
    assert cli("compare", folder, "new").status == 0
