"""Files that 4286973 read otherwise than today: its models and runs go on reading them its way."""

import shutil

import numpy as np
import pandas as pd
import pytest

import krkgpu
from krkgpu.benchmarking.compare import find_inputs
from krkgpu.benchmarking.results import DataSummary, load_results
from krkgpu.support.errors import InputError
from krkgpu.tables.loading import load_training
from krkgpu.tables.options import ReadOptions
from tests.support import ROOT, stored

OLD = ROOT / "tests" / "stored" / "format-2-reading"
SEARCH = ["--no-refine", "--folds=2", "--log2c=0,4,2", "--log2g=-3,-1,2", "--backend=sklearn"]
OPTIONS = {"csv": SEARCH, "parquet": [*SEARCH, "--missing=mean"]}

pytestmark = pytest.mark.parametrize("kind", OPTIONS)


def test_a_released_model_predicts_as_it_did(cli, kind):
    folder, data = OLD / kind, OLD / f"visits.{kind}"
    expected = pd.read_csv(folder / "predictions.csv", names=["label", "score"])
    lines = [line.split(",") for line in cli("predict", folder, data).out.split()]
    assert [label for label, _ in lines] == expected.label.tolist()
    np.testing.assert_allclose([float(score) for _, score in lines], expected.score, atol=1e-12)
    outcome = cli("evaluate", folder, data)
    assert outcome.status == 0 and "no training row has" not in outcome.err
    if kind == "parquet":
        scores = krkgpu.load(folder).decision_function(pd.read_parquet(data))
        np.testing.assert_allclose(scores, expected.score, atol=1e-12)


def test_a_released_run_resumes_and_compares(cli, tmp_path, no_plots, kind):
    old, data = shutil.copytree(OLD / kind, tmp_path / "old"), OLD / f"visits.{kind}"
    for folder in (old / "interrupted", old):
        assert cli("run", data, *OPTIONS[kind], "--out", folder, "--resume").status == 0
    resumed = stored(old / "interrupted")
    assert resumed["runs"][0]["resumed"] and not resumed["data"]["rules"]["dates_and_units"]
    assert resumed["data"]["sha256"] == stored(old)["data"]["sha256"]
    assert cli("compare", old, old / "interrupted").status == 0
    assert find_inputs(load_results(old), [OLD], []) is not None


def test_a_new_run_reads_it_anew(kind):
    data = load_training(OLD / f"visits.{kind}", ReadOptions(missing="mean"))
    assert DataSummary.of(data).sha256 != stored(OLD / kind)["data"]["sha256"]
    with pytest.raises(InputError, match="different rules"):
        old = load_results(OLD / kind).experiment
        old.require_same(type(old)(DataSummary.of(data), None, old.settings), "")


def test_categorical_gives_the_released_dates(kind):
    options = ReadOptions(categorical=["day"], missing="mean")
    data, old = load_training(OLD / f"visits.{kind}", options), krkgpu.load(OLD / kind)[0].model
    assert data.schema.columns[1] == old.schema.columns[1]
    if kind == "csv":  # Its <NA> was a category too.
        data = load_training(OLD / "visits.csv", ReadOptions(categorical=["day", "region"]))
        assert DataSummary.of(data).sha256 == stored(OLD / kind)["data"]["sha256"]
