"""`krkgpu run` on more rows than its grids take."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC

import krkgpu
from krkgpu.benchmarking.harness.time_left import TimeLeft
from krkgpu.benchmarking.harness.timed_search import TimedSearch
from krkgpu.benchmarking.splits.schedule import Problems
from krkgpu.support.worker import TimedOutError
from krkgpu.svm.rounds import Candidates, Round
from krkgpu.tables.loading import rows_in_memory
from krkgpu.tables.options import ReadOptions
from tests.support import split_of, stored

GRID = ["--log2c=-1,5,2", "--log2g=-3,3,2", "--no-refine"]
SAMPLED = [*GRID, "--search-size", "200"]


def pattern(rows, seed=0):
    random = np.random.RandomState(seed)
    x = random.uniform(-1, 1, (rows, 2)).round(5)
    return x, (np.sin(7 * x).prod(axis=1) > 0).astype(int)


def write(name, rows, seed=0):
    x, y = pattern(rows, seed)
    pd.DataFrame(x, columns=["a", "b"]).assign(label=y).to_csv(name, index=False)
    return name


def answer(folder):
    [run] = stored(folder)["runs"]
    return {name: run[name] for name in ("stages", "rounds", "best", "test")}


def test_by_default_four_fifths_of_a_file_train_and_the_grids_take_a_sample(cli, no_plots):
    outcome = cli("run", write("a.csv", 7000), *GRID, "--out", "out")
    [run] = stored("out")["runs"]
    assert (run["train_size"], run["search_size"], run["stages"][0]["scored_rows"]) == (
        5600,
        5000,
        5000,
    )
    assert [each["rows"] for each in run["rounds"]][-1] == 5600
    assert "only" not in outcome.err and "5,600 of 5,600 rows" in outcome.err

    cli(
        "run", "a.csv", "--test", write("b.csv", 100, 1), "--C", "1", "--gamma", "1", "--out", "all"
    )
    assert stored("all")["runs"][0]["train_size"] == 7000


@pytest.mark.parametrize(
    ("command", "rows"),
    [
        (["run", "--train-size", "5200"], 5200),
        (["run", "--search-size", "all"], 5600),
        (["bench", "--backends", "batch-cpu"], 5000),
    ],
)
def test_a_given_size_and_a_benchmark_have_the_grids_on_all_their_rows(
    cli, no_plots, command, rows
):
    cli(*command, write("a.csv", 7000), "--C", "1", "--gamma", "1", "--out", "out")
    [run] = stored("out")["runs"]
    assert (run["train_size"], run["search_size"], run["rounds"]) == (rows, None, [])


def test_the_model_is_the_last_winner_on_all_rows_and_the_report_shows_the_way(cli):
    outcome = cli("run", write("a.csv", 2500), *SAMPLED, "--out", "out")
    [run] = stored("out")["runs"]
    assert sorted({each["rows"] for each in run["rounds"]}) == [500, 1000, 2000]
    assert "More data would still help" in outcome.words and " s left." in outcome.err
    assert Path("out/rounds.png").exists() and "The score against the rows" in outcome.out

    pipeline = krkgpu.load("out")
    x, y = pattern(2500)
    train = np.random.RandomState(0).permutation(2500)[:2000]
    best = run["best"]
    stock = SVC(C=2 ** best["log2_c"], gamma=2 ** best["log2_gamma"])
    stock.fit(pipeline[0].transform(x[train]), y[train])
    assert (
        np.abs(
            stock.decision_function(pipeline[0].transform(x)) - pipeline.decision_function(x)
        ).max()
        < 0.02
    )


def test_the_test_rows_choose_nothing(cli, no_plots):
    write("a.csv", 1000)
    for name, seed in (("one", 1), ("two", 2)):
        cli("run", "a.csv", "--test", write("b.csv", 300, seed), *SAMPLED, "--out", name)
    assert Path("one/model.npz").read_bytes() == Path("two/model.npz").read_bytes()


def test_backends_do_the_same_rounds_and_each_is_compared(cli, no_plots):
    options = [write("a.csv", 1000), *SAMPLED, "--certify", "--repeats", "2"]
    assert cli("bench", *options, "--backends", "batch-cpu,sklearn", "--out", "both").status == 0
    results = stored("both")
    ours, theirs = (
        [(each["log2_c"], each["rows"]) for each in run["rounds"]] for run in results["runs"]
    )
    checks = [check["name"] for check in results["parity"]["comparisons"][0]["checks"]]
    assert ours == theirs and f"round {len(ours)}" in checks
    assert cli("compare", "both", "both").status == 0

    results["runs"][0]["rounds"][0]["correct"][0][0] -= 40
    Path("changed").mkdir()
    Path("changed/results.json").write_text(json.dumps(results))
    changed = cli("compare", "both", "changed")
    assert changed.status == 1 and "round 1" in changed.err


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt, 130), (TimedOutError, 1)])
def test_a_stopped_run_leaves_a_model_and_resumes_to_the_same_answer(
    cli, no_plots, monkeypatch, error, status
):
    command = ["run", write("a.csv", 2500), *SAMPLED, "--timeout", "600"]
    cli(*command, "--out", "whole")
    search_round = TimedSearch.search_round

    def stopping(self, candidates):
        if candidates.rows == 2000:
            raise error
        return search_round(self, candidates)

    with monkeypatch.context() as patch:
        patch.setattr(TimedSearch, "search_round", stopping)
        stopped = cli(*command, "--out", "out")
    assert stopped.status == status and "--resume" in stopped.err
    assert "learnt from 1,000" in stopped.words + stopped.err
    predicted = cli("predict", "out", "a.csv", "--probability")
    labels = [int(line[0]) for line in predicted.out.splitlines()]
    assert np.mean(labels == pattern(2500)[1]) > 0.85 and "only 1,000 rows" in predicted.err
    assert cli("evaluate", "out").status == 0

    assert cli(*command, "--out", "out", "--resume").status == 0
    assert answer("out") == answer("whole")
    assert cli("predict", "out", "a.csv").err == ""


def large_split(rows=40_000, rare=0.5, group_size=None, **settings):
    random = np.random.RandomState(0)
    frame = pd.DataFrame({"a": random.normal(size=rows)})
    if group_size:
        frame["who"] = np.arange(rows) // group_size
    reading = ReadOptions(group="who" if group_size else None)
    data = rows_in_memory(frame, (random.rand(rows) < rare).astype(int), reading)
    return data, split_of(data, rows * 4 // 5, search_size=5000, **settings)


def test_large_rounds_are_nested_and_are_scored_on_rows_that_none_trains_on():
    _, split = large_split()
    rows_before = set(split.train_rows[split.schedule.sample.rows])
    held_out = set()
    for size, selection in split.schedule.rounds.items():
        [fold] = selection.folds
        rows = split.train_rows[selection.rows]
        assert rows_before < set(rows[fold.train]) and fold.train.sum() == size
        rows_before = set(rows[fold.train])
        held_out.add(frozenset(rows[fold.held_out]))
    [only] = held_out
    assert len(only) == 6400 and only | rows_before == set(split.train_rows)


def test_the_sample_keeps_the_rows_of_a_rare_class():
    _, split = large_split(rare=0.001)
    sample = Problems(split.problem, split.schedule).of(split.coarse_grid)
    assert sample.y.sum() == split.problem.y.sum() and len(sample.y) == 5000


@pytest.mark.parametrize("group_size", [30, 2000])
def test_no_fit_trains_on_a_group_that_it_holds_out(group_size):
    data, split = large_split(group_size=group_size)
    assert split.search_size < 5100
    for selection in [split.schedule.sample, *split.schedule.rounds.values()]:
        groups = data.groups[split.train_rows[selection.rows]]
        for fold in selection.folds:
            assert not set(groups[fold.train]) & set(groups[fold.held_out])


def test_the_time_left_follows_the_growth_that_was_measured():
    _, split = large_split(rows=100_000)
    first, second, third, last = split.schedule.rounds

    def seconds(rows):
        return 1e-9 * rows * (rows + 16_000)

    time_left = TimeLeft(split)
    assert time_left.seconds(None) is None
    for rows in (first, second):
        time_left.note(Round("", [0], [0], [[0]], [[0]], rows=rows), seconds(rows))
    last_fit, checks = 1.3 * 1e-9 * 80_000**2, 8
    assert time_left.seconds(None) == pytest.approx(last_fit + checks)
    coming = Candidates("", [0, 3], [0, -1], rows=last)
    assert time_left.seconds(coming) == pytest.approx(2 * seconds(last) + last_fit + checks)
    later = 3 * seconds(third) + seconds(last) + last_fit  # A new leader may yet make that more.
    again = Candidates("", [0], [0], rows=second)
    assert time_left.seconds(again) == pytest.approx(seconds(second) + 1.5 * later + checks)


def test_a_regression_goes_past_the_edge_of_its_grid(cli, no_plots):
    x, _ = pattern(500)
    pd.DataFrame(x, columns=["a", "b"]).assign(y=np.sin(12 * x[:, 0])).to_csv("a.csv", index=False)
    options = ["--regression", "--search-size", "200", "--log2c=1,5,2", "--no-refine"]
    assert cli("run", "a.csv", *options, "--out", "out").status == 0
    [run] = stored("out")["runs"]
    assert run["best"]["log2_gamma"] > 1
    assert max(c for each in run["rounds"] for c in each["log2_c"]) <= 5


def test_one_held_out_share_can_take_the_place_of_folds(cli, no_plots):
    options = ["--hold-out", "0.25", "--backends", "batch-cpu,sklearn", "--out", "out"]
    assert cli("bench", write("a.csv", 500), *GRID, *options).status == 0
    assert stored("out")["runs"][0]["stages"][0]["scored_rows"] == 100
    assert stored("out")["probabilities"]["brier"] < 0.25


@pytest.mark.parametrize("option", ["--search-size=5", "--search-size=0.5", "--hold-out=1"])
def test_an_unusable_size_is_refused(cli, option):
    assert option.partition("=")[0] in cli("run", option).refusal()
