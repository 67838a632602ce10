"""Right backends pass where the answer is not unique, and a wrong one is named."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits

from bench import verdict_trial
from krkgpu.benchmarking.checks.second_solve import SecondSolve
from krkgpu.svm.judge import fits_of, judge
from krkgpu.svm.search import Grid
from krkgpu.tables.generated.synthetic import generated
from tests.support import SMALL, backend, counts, fit_all, krk, rbf, split_of, stored

BOTH = ["--backends", "batch-cpu,sklearn"]
NOT_UNIQUE = ["--quick", "--class-weight", "balanced", "--scoring", "f1"]
SMALL_C = [*NOT_UNIQUE, "--log2c=-5,1,6", "--log2g=-15,-9,6"]


def saved(x, y):
    np.savetxt("data.csv", np.column_stack([x, y]), delimiter=",", fmt="%.10g")
    return "data.csv"


def assert_explained(outcome):
    assert outcome.status == 0 and "as fast as sklearn" in outcome.words, outcome
    assert "the backends differ, but each was checked and is right" in outcome.words


@pytest.mark.slow
def test_an_intercept_that_is_free_within_a_range(cli):
    assert_explained(cli("bench", *BOTH, *SMALL_C, "--out", "out"))
    ours, theirs = (run["stages"][0]["correct"] for run in stored("out")["runs"])
    assert np.abs(np.subtract(ours, theirs)).max() > 100
    assert stored("out")["parity"]["comparisons"][0]["explained"] and Path("out/model.npz").exists()


@pytest.mark.slow
def test_a_backend_without_coefficients_is_judged_by_its_scores(cli, no_plots):
    backends = ["--backends", "tests.plugins:Weighted,batch-cpu"]
    outcome = cli("bench", *backends, *SMALL_C)
    assert outcome.status == 0 and "each was checked and is right" in outcome.words


def test_scores_that_are_zero_to_within_rounding(cli, no_plots):
    x, y = load_digits(return_X_y=True)
    rows = np.concatenate([np.flatnonzero(y == digit)[:170] for digit in (0, 8)])
    options = ["--stratify", "--train-size", 300, "--no-refine"]
    assert_explained(cli("bench", saved(x[rows], y[rows]), *BOTH, *options))


@pytest.mark.slow
def test_ranks_that_solver_noise_decides(cli, no_plots):
    options = ["--no-refine", "--seeds", "0-4", "--scoring", "roc_auc"]
    assert_explained(cli("bench", saved(*generated("onehot", 200, 6)), *BOTH, *options))


def test_a_run_within_the_limits_gets_no_closer_look(benchmark_folder):
    assert "again, to judge" not in benchmark_folder[1].err


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Tripled", "Zeros"])
def test_scores_must_follow_from_the_coefficients(cli, no_plots, name):
    outcome = cli("run", *SMALL, "--backend", f"tests.plugins:{name}", "--out", "out")
    assert outcome.status == 1 and not Path("out/model.npz").exists()
    assert f"error: tests.plugins:{name} gives scores that do not follow" in outcome.err


@pytest.mark.slow
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("name", ["Majority", "NarrowGamma"])
def test_the_wrong_backend_is_named_whatever_the_order(cli, no_plots, name, order):
    backends = ["batch-cpu", f"tests.plugins:{name}"][::order]
    outcome = cli("bench", *SMALL, "--backends", ",".join(backends), "--out", "out")
    errors = [line for line in outcome.err.splitlines() if line.startswith("error: ")]
    assert outcome.status == 1 and all(
        e.startswith(f"error: tests.plugins:{name} ") for e in errors
    )
    assert re.search(r"At C=\S+ gamma=\S+ it gets \d+ rows right and batch-cpu \d+", errors[-1])
    assert "as fast as" not in outcome.words and stored("out")["model_backend"] == "batch-cpu"


def test_fits_that_do_not_converge_fail_the_run_and_cannot_win(cli, no_plots):
    grid = ["--train-size", 500, "--log2c=1,31,30", "--log2g=-9,-9,1", "--no-refine", "--tol", 1e-9]
    outcome = cli("run", *grid, "--backend", "batch-cpu", "--out", "out")
    [run] = stored("out")["runs"]
    [[low], [high]], [[none], [some]] = (run["stages"][0][k] for k in ("correct", "unconverged"))
    assert high > low and some > none == 0 and run["best"]["log2_c"] == 1
    assert outcome.status == 1 and "that did not converge" in outcome.err


def test_no_model_comes_from_a_refit_that_misses_its_certificate(cli, no_plots):
    one = ["--train-size", 300, "--C", 2**40, "--gamma", 1e-5, "--tol", 1e-9]
    outcome = cli("run", *one, "--backend", "batch-cpu", "--out", "out")
    assert outcome.status == 1 and "fails the certificate" in outcome.err
    assert "No model is saved" in outcome.words and not Path("out/model.npz").exists()


def test_no_model_comes_from_a_fine_grid_that_a_wrong_backend_chose(cli, no_plots):
    backends = ["--backends", "tests.plugins:Majority,batch-cpu", "--refine", "--folds", 2]
    outcome = cli("bench", *SMALL, *backends, "--out", "out")
    assert outcome.status == 1 and not Path("out/model.npz").exists()
    assert "a backend that failed chose the fine grid" in outcome.words


def test_the_cross_check_excuses_a_cell_whose_answer_is_not_unique():
    problem, cell = split_of(krk(), 1000, class_weight="balanced").problem, rbf(2.0**-5, 2.0**-15)
    sklearn, grid = backend("sklearn"), Grid("coarse", [-5.0], [-15.0])
    ours, theirs = (
        counts(each, problem, fit_all(each, problem, [cell]), grid).best.correct
        for each in (backend("batch-cpu"), sklearn)
    )
    second = SecondSolve("sklearn", sklearn, problem, "accuracy")
    assert abs(ours - theirs) > 100 and second.cross_check(cell, theirs, [cell], None).passed
    assert not second.cross_check(cell, theirs + 50, [cell], None).passed


@pytest.mark.slow
def test_compare_excuses_such_cells_where_it_finds_the_data(cli, no_plots):
    Path("mine").mkdir()
    cli("data", "--out", "mine/krk.csv")
    for name in ("sklearn", "batch-cpu"):
        assert cli("run", "mine/krk.csv", *SMALL_C, "--backend", name, "--out", name).status == 0
    outcome = cli("compare", "sklearn", "batch-cpu")
    assert outcome.status == 1 and "krk.csv was not found" in outcome.words
    assert f"lookedforin:{Path.cwd()}," in outcome.words.replace(" ", "")
    outcome = cli("compare", "sklearn", "batch-cpu", "--data", "mine/krk.csv")
    assert outcome.status == 0 and "the answer is not unique" in outcome.words
    Path("mine/krk.csv").rename("krk.csv")
    assert cli("compare", "sklearn", "batch-cpu").status == 0


@pytest.mark.slow
def test_on_drawn_problems_no_right_backend_is_blamed_and_wrong_ones_are():
    found = [verdict_trial.trial(seed) for seed in range(12)]
    assert any(each["batch-cpu"].by_counts for each in found)
    assert not any(each["batch-cpu"].blamed for each in found)
    assert not any("sklearn" in one.blamed for each in found for one in each.values())
    for fault in verdict_trial.FAULTS:
        failed_by_counts = [each[fault] for each in found if each[fault].by_counts]
        assert failed_by_counts and all(verdicts.blamed for verdicts in failed_by_counts)


@pytest.mark.parametrize(
    ("fault", "seed"), [("C 20% too high", 105), ("C 20% too high", 202), ("tolerance of 0.1", 4)]
)
def test_tiny_scores_do_not_excuse_coefficients_that_are_wrong(fault, seed):
    found = verdict_trial.trial(seed, [fault])[fault]
    assert found.by_counts and found.blamed == {"bench.verdict_trial:Faulty"}


def test_coefficients_that_were_rounded_to_float32_have_no_gross_error():
    """Rounded and widened again, a coefficient at its bound seems to be free."""
    problem = verdict_trial.draw(202).problem
    rounded = []
    for part in fit_all(backend("sklearn"), problem, [rbf(0.7, 0.01), rbf(3000.3, 0.01)]):
        coefficients = part.coefficients.astype(np.float32).astype(np.float64)
        rounded += [fit for _, fit in fits_of(problem, replace(part, coefficients=coefficients))]
    assert not all(fit.is_certified(problem.tol) for fit in rounded)
    assert [judge(fit, problem.tol).fault for fit in rounded] == [None] * 6
