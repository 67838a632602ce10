"""A warning of missing values says where they are, and how to keep a category such as NA."""

from pathlib import Path

import pandas as pd
import pytest

import krkgpu
from krkgpu.tables.loading import load_training
from krkgpu.tables.options import ReadOptions

KEEP = "if 'NA' is a real value, --categorical region keeps it"
FILLED = "filled with the training rows' mean"


@pytest.fixture
def regions(tmp_path):
    lines = ["size,region,kind"]
    for row in range(60):
        size = row % 7 if row > 1 else ""
        lines.append(f"{size},{('EU', 'NA', 'AS')[row % 3]},{'ab'[row % 2]}")
    path = tmp_path / "regions.csv"
    path.write_text("\n".join(lines), "utf-8")
    return path


@pytest.mark.parametrize(
    ("rule", "opening"),
    [("mean", f"22 missing values {FILLED}"), ("drop", "21 rows with a missing value left out")],
)
def test_the_columns_are_named_and_the_hint_is_repeated(regions, rule, opening):
    warnings = load_training(regions, ReadOptions(missing=rule)).warnings
    assert f"{opening} (2 in column 'size', 20 in column 'region'); {KEEP}" in warnings


def test_the_hint_for_a_label_says_that_missing_overrules_it(regions):
    warnings = load_training(regions, ReadOptions(missing="mean", label="region")).warnings
    left_out = "20 rows with a missing value left out (20 in column 'region')"
    assert f"{left_out}; {KEEP}, if --missing is not given" in warnings
    assert f"1 missing value {FILLED} (1 in column 'size')" in warnings


def test_a_loaded_model_warns_of_what_it_fills(cli, no_plots, regions, monkeypatch):
    options = ["--missing", "mean", "--categorical", "region", "--backend", "sklearn"]
    grid = ["--log2c=0,1,1", "--log2g=0,1,1", "--no-refine"]
    outcome = cli("run", regions, *options, *grid, "--out", "out")
    assert outcome.status == 0, outcome
    model = krkgpu.load(Path("out"))
    warnings = []
    monkeypatch.setattr("krkgpu.estimators.saved.log.warning", warnings.append)
    model.predict(pd.read_csv(regions, keep_default_na=False))
    assert warnings == [f"2 missing values {FILLED} (2 in column 'size')"]
    model.predict(pd.read_csv(regions))
    assert "20 in column 'region'" in warnings[1] and "keep_default_na=False" in warnings[1]
