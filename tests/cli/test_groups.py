"""--group: no group lies on both sides of the split or of a fold."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

import krkgpu
from krkgpu.benchmarking.harness.journal import Journal
from krkgpu.benchmarking.settings import Settings
from krkgpu.benchmarking.splits.split import make_split
from krkgpu.tables.loading import load_training, rows_in_memory
from krkgpu.tables.options import ReadOptions
from krkgpu.tables.splitting import drawn_groups, split_groups
from tests.support import copy_folder, stored

pytestmark = pytest.mark.usefixtures("no_plots")
ONE_CELL = ["--C", 10, "--gamma", 1]
RUN = ["run", "rows.csv", "--backend", "batch-cpu", *ONE_CELL]


def patients(count=100, rows=10):
    """Each has nearly equal rows, and a coin for a label."""
    random = np.random.RandomState(0)
    patient = np.repeat(np.arange(count), rows)
    x = random.normal(size=(count, 5))[patient] + 0.01 * random.normal(size=(len(patient), 5))
    frame = pd.DataFrame(x, columns=[*"abcde"]).assign(ill=random.randint(2, size=count)[patient])
    frame.insert(0, "patient", [f"P{number}" for number in patient])
    frame.to_csv("rows.csv", index=False)
    return frame


def unequal_patients():
    return patients(60, np.random.RandomState(1).randint(1, 12, 60))


def test_a_coin_for_each_patient_cannot_be_learnt(cli):
    frame = patients()
    assert cli(*RUN, "--drop", "patient", "--out", "rows").status == 0
    assert stored("rows")["runs"][0]["test"]["accuracy"] == 1
    outcome = cli(*RUN, "--group", "patient", "--out", "groups")
    assert "80 groups train and 20 test" in " ".join((outcome.out + outcome.err).split())
    run = stored("groups")["runs"][0]
    assert 0.3 <= run["test"]["accuracy"] <= 0.7 and 0.35 <= run["best"]["correct"] / 800 <= 0.65
    assert stored("groups")["data"]["features"] == 5
    refusal = cli("compare", "rows", "groups").refusal()
    assert "--group (OLD: no groups; NEW: 100 groups)" in refusal
    assert "interval" in cli("evaluate", "rows").out
    assert "95%" not in cli("evaluate", "groups").out

    expected, model = cli("predict", "groups", "rows.csv").out, krkgpu.load("groups")
    for absent in (["patient"], ["ill"], ["patient", "ill"]):
        frame.drop(columns=absent).to_csv("new.csv", index=False)
        assert cli("predict", "groups", "new.csv").out == expected
        assert (model.predict(frame.drop(columns=absent)) == model.predict(frame)).all()
    frame.drop(columns="patient").to_csv("new.csv", index=False)
    assert cli("evaluate", "groups", "new.csv").out == cli("evaluate", "groups", "rows.csv").out


@pytest.mark.parametrize("kind", ["classes", "stratified", "regression"])
def test_whole_groups_train_until_there_are_enough_rows(kind):
    unequal_patients()
    regression = kind == "regression"
    data = load_training_rows(group="patient", regression=regression)
    settings = Settings.of(True) if regression else Settings(stratify=kind == "stratified")
    seen = set()
    for seed in range(3):
        split = make_split(data, None, settings, seed, 200)
        trained, tested = data.groups[split.train_rows], data.groups[split.test_rows]
        assert not set(trained) & set(tested) and len(trained) + len(tested) == len(data.y)
        assert 200 <= split.train_size < 211
        splitter = GroupKFold(5) if regression else StratifiedGroupKFold(5)
        groups = drawn_groups(data.groups, seed)[split.train_rows]
        folds = splitter.split(groups, split.problem.y, groups)
        for fold, (_, held) in zip(split.problem.folds, folds, strict=True):
            assert np.flatnonzero(fold.held_out).tolist() == held.tolist()
            assert not set(trained[fold.train]) & set(trained[fold.held_out])
        seen.add(frozenset(trained))
    assert len(seen) == 3


def load_training_rows(**options):
    return load_training(Path("rows.csv"), ReadOptions(**options))


def test_stratifying_keeps_a_rare_class_on_both_sides():
    groups = np.repeat(np.arange(50), 4)
    y = ((groups < 10) & (np.arange(200) % 4 == 0)).astype(int)
    for seed in range(10):
        train, test = split_groups(drawn_groups(groups, seed), 160, seed, y)
        assert (y[train].sum(), y[test].sum(), len(train)) == (8, 2, 160)


def test_the_last_group_is_kept_to_test_on():
    groups = np.repeat(np.arange(6), 10)
    assert set(groups[split_groups(groups, 59, 0)[1]]) == {5}
    assert not len(split_groups(groups, 60, 0)[1])


@pytest.mark.slow
def test_seeds_weights_resuming_and_comparing(cli, monkeypatch):
    frame = unequal_patients()
    frame.insert(1, "share", 1 + np.arange(len(frame)) % 3)
    frame.to_csv("rows.csv", index=False)
    bench = ["bench", "rows.csv", *ONE_CELL, "--backends", "batch-cpu,sklearn", "--seeds", "0-2"]
    bench += ["--group", "patient", "--weight", "share", "--train-size", 200, "--folds", 2]
    monkeypatch.setattr(Journal, "discard", lambda self: None)
    assert cli(*bench, "--out", "old").status == 0
    results = stored("old")
    assert results["parity"]["passed"] and {run["asked_size"] for run in results["runs"]} == {200}
    assert len({run["train_size"] for run in results["runs"]}) > 1
    tested = sum(map(sum, results["runs"][0]["test"]["confusion"]))
    assert len(np.load("old/test_rows.npz")["y"]) == tested
    assert results["runs"][0]["train_size"] + tested == len(frame)

    copy_folder("old", "new", ignore=shutil.ignore_patterns("results.json"))
    assert cli(*bench, "--out", "new", "--resume").status == 0
    assert all(run["resumed"] for run in stored("new")["runs"])
    assert cli("compare", "old", "new").status == 0
    frame.assign(patient=np.roll(frame.patient, 1)).to_csv("rows.csv", index=False)
    assert "SHA-256" in cli(*bench, "--out", "new", "--resume").refusal()


def test_a_test_file_that_shares_groups_gets_a_warning(cli):
    frame = patients(30)
    frame[:205].to_csv("rows.csv", index=False)
    frame[205:].to_csv("test.csv", index=False)
    outcome = cli(*RUN, "--group", "patient", "--test", "test.csv")
    assert outcome.status == 0 and "shares 1 group with the training rows (P20)" in outcome.err


def test_of_more_classes_one_that_is_in_few_groups_gets_a_warning(cli):
    frame = patients(30)
    frame.assign(ill=frame.ill.mask(frame.index < 20, 2)).to_csv("rows.csv", index=False)
    outcome = cli(*RUN, "--group", "patient", "--train-size", "all")
    assert outcome.status == 0 and "class 2 (2): fewer training groups than" in outcome.err


def test_a_regression_on_every_row_in_python():
    frame = patients(40).drop(columns="ill")
    y = np.repeat(np.random.RandomState(2).normal(size=40), 10)
    options = {"backends": ["batch-cpu"], "log2_c": [3], "log2_gamma": [0], "refine": False}
    results = krkgpu.benchmark(
        (frame, y), regression=True, group="patient", train_size="all", **options
    )
    assert results["runs"][0]["cross_validated"]["r2"] < 0.3 and results["data"]["groups"] == 40


def test_long_ids_stay_apart():
    frame = patients(20)
    frame.assign(patient=2**60 + np.arange(200) // 10).to_csv("rows.csv", index=False)
    assert len(set(load_training_rows(group="patient").groups)) == 20
    x, y = pd.read_csv("rows.csv").drop(columns="ill"), frame.ill
    assert len(set(rows_in_memory(x, y, ReadOptions(group="patient")).groups)) == 20


def test_in_a_typed_file_only_null_is_a_missing_group():
    frame = patients(20)
    frame.assign(patient=frame.patient.replace("P3", "NA")).to_parquet("rows.csv")
    assert "NA" in load_training_rows(group="patient").groups


def test_bad_groups_are_refused(cli):
    frame = patients(40)
    assert "no column 'ward' for --group" in cli(*RUN, "--group", "ward").refusal()
    assert "--label and --group" in cli(*RUN, "--group", "ill", "--label", "ill").refusal()
    assert "need a DATA file" in cli("run", "--group", "1").refusal()
    for problem, changed in {
        "3 groups, too few for 5 folds": frame.assign(patient=np.arange(400) % 4),
        "class '1' is in": frame.assign(ill=(frame.index < 30).astype(int)),
        "line 9, column 'patient': the group is missing": frame.assign(
            patient=frame.patient.mask(frame.index == 7)
        ),
    }.items():
        changed.to_csv("rows.csv", index=False)
        assert problem in cli(*RUN, "--group", "patient").refusal()
