"""Large fits: their products, their exactness, their memory and their progress.

The size from which a fit is large is lowered, so that the tests are quick.
"""

import re
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import krkgpu
from krkgpu.estimators.solving import Overrides, overriding
from krkgpu.solver.cpu import bulk_scoring
from krkgpu.solver.cpu.engine import CoreEngine, CoreProduct
from krkgpu.solver.cpu.points import points_of
from krkgpu.solver.cpu.scoring import Scorer
from krkgpu.solver.cpu.structs import Shape, Table
from krkgpu.solver.cpu.workspace import Workspace
from krkgpu.solver.large.engine import Precision
from krkgpu.solver.large.rows import Subset
from krkgpu.solver.source import KernelSource, Measure
from krkgpu.svm.certificate import audit_refit
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.model import Svm
from krkgpu.tables.generated.synthetic import generated
from tests.solver.large_cases import LargeCases, large_from, problem_of
from tests.support import assert_certified, backend, fit_all, random_problem, rbf, stored


def workspace_on(x, measure=Measure.SQUARED_DISTANCE):
    points = points_of(KernelSource(x, measure))
    return points, Workspace(points, Table(), Shape(32, 8, 8))


class TestOnTheCpu(LargeCases):
    backend_name = "batch-cpu"

    def product(self, kernel, geometry):
        points, space = workspace_on(geometry.x, Measure.of(kernel))
        return CoreProduct(points, geometry.centre, space)


@pytest.fixture
def precisions(monkeypatch):
    """Note the precision of every product."""
    seen, product = [], CoreProduct.__call__

    def noting(self, kernel, targets, vectors, weights, precision, *rest):
        seen.append(precision)
        return product(self, kernel, targets, vectors, weights, precision, *rest)

    monkeypatch.setattr(CoreProduct, "__call__", noting)
    large_from(monkeypatch, 1000)
    return seen


@pytest.mark.parametrize(
    ("change", "c", "tol", "uses_float32"),
    [
        (1.0, 1.0, 1e-3, True),
        (1.0, 1.0, 1e-10, True),
        (1.0, 1e6, 1e-3, False),
        ([1.0, 1.0, 3000.0], 1.0, 1e-3, False),
    ],
    ids=["plain", "tiny tolerance", "huge C", "unscaled column"],
)
def test_float32_is_used_only_where_it_can_serve(precisions, change, c, tol, uses_float32):
    problem = problem_of(3000, 3, tol=tol)
    problem = replace(problem, x=problem.x * change)
    assert_certified(problem, backend("batch-cpu").solve(problem, [rbf(c, 0.3)]))
    assert precisions and (Precision.FLOAT32 in precisions) == uses_float32


def test_float32_that_errs_as_far_as_its_bound_says_cannot_spoil_the_answer(monkeypatch):
    large_from(monkeypatch, 1000)
    product, random = CoreProduct.__call__, np.random.RandomState(0)

    def erring(*arguments):
        sums = product(*arguments)
        if sums.errors is None:
            return sums
        errors = 100 * sums.errors
        return type(sums)(sums.values + 0.99 * errors * random.choice([-1, 1], len(errors)), errors)

    monkeypatch.setattr(CoreProduct, "__call__", erring)
    problem = problem_of(6000, 5)
    assert_certified(problem, backend("batch-cpu").solve(problem, [rbf(3.0, 0.2)]))


def test_more_free_rows_than_a_block_holds(monkeypatch):
    large_from(monkeypatch, 1000)
    monkeypatch.setattr("krkgpu.solver.cpu.engine.MOST_BLOCK_ROWS", 1500)
    problem = problem_of(2600, 10)
    [fit] = backend("batch-cpu").solve(problem, [rbf(10.0, 1.0)])
    assert_certified(problem, [fit])
    assert ((fit.coefficients != 0) & (np.abs(fit.coefficients) < 10)).sum() > 1500


def test_very_wide_rows(monkeypatch):
    problem = problem_of(2400, 130)
    assert_certified(problem, backend("batch-cpu").solve(problem, [rbf(3.0, 0.005)]))
    large_from(monkeypatch, 1000)
    assert_certified(problem, backend("batch-cpu").solve(problem, [rbf(3.0, 0.005)]))


def test_bits_depend_neither_on_threads_nor_on_the_cache(monkeypatch):
    monkeypatch.setattr("krkgpu.solver.cpu.chains.usable_cores", lambda: 8)
    x, y = generated("xor", 9000, 8)

    def bits(jobs, cache_size):
        with overriding(Overrides(threads=jobs)):
            model = krkgpu.SVC(gamma=0.2, cache_size=cache_size).fit(x, y)
            return model.dual_coef_.tobytes(), model.decision_function(x).tobytes()

    assert bits(1, 200) == bits(3, 200) == bits(2, 1)


def peak_megabytes(model, x, y):
    tracemalloc.start()
    try:
        assert model.fit(x, y).accelerated_
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def test_cache_size_is_a_limit():
    """The kernel matrix would take 242 MB. The factor may need up to half as much."""
    x, y = generated("easy", 5500, 40)
    krkgpu.SVC().fit(x[:50], y[:50])
    small, large = (peak_megabytes(krkgpu.SVC(cache_size=size), x, y) for size in (10, 150))
    assert 130 < large - small < 150


def test_a_large_fit_takes_a_few_hundred_megabytes():
    assert peak_megabytes(krkgpu.SVC(), *generated("xor", 30_000, 8)) < 450


def test_verbose_shows_the_way_to_the_tolerance(monkeypatch, capsys):
    large_from(monkeypatch, 1000)
    monkeypatch.setattr("krkgpu.estimators.solving._PROGRESS_SECONDS", 0.0)
    problem = problem_of(4000, 3)
    krkgpu.SVC().fit(problem.x, problem.y)
    assert capsys.readouterr().out == ""
    krkgpu.SVC(verbose=True).fit(problem.x, problem.y)
    printed = capsys.readouterr().out
    violations = re.findall(r"violation (\S+), to fall below 0.001", printed)
    assert "of 4,000 rows taken in" in printed and float(violations[-1]) < 0.001


def test_the_scans_find_what_numpy_finds():
    random = np.random.RandomState(0)
    beta = random.choice([-1.0, 0.0, 0.5, 1.0], 1999, p=[0.3, 0.35, 0.05, 0.3])
    ones = np.ones(1999)
    rows = Subset(np.arange(1999), beta, random.normal(size=1999), -ones, ones, epsilon=0.1)
    points, space = workspace_on(np.zeros((1999, 1)))
    engine, slopes = CoreEngine(points, np.zeros(1), Kernel(1.0), space), rows.slopes()
    assert engine.survey(rows) == (slopes.top - slopes.bottom, (beta == 0.5).sum())
    near, far = engine.split(rows, 200, keeps_free=True)
    bounded = np.flatnonzero(beta != 0.5)
    worst = [bounded[np.argsort(each[bounded])[:102]] for each in (-slopes.rising, slopes.falling)]
    assert set(near) == {*np.flatnonzero(beta == 0.5), *worst[0], *worst[1]}
    assert sorted([*near, *far]) == list(range(1999))


@pytest.mark.parametrize(
    "kernel", [Kernel(0.2), Kernel(1.0, "linear"), Kernel(0.2, "poly", 3, 1.0)]
)
def test_many_rows_are_scored_as_few_are(kernel):
    random = np.random.RandomState(0)
    vectors, x = random.normal(size=(3000, 5)), random.normal(size=(4001, 5))
    x[7] = 1e4
    svm = Svm(kernel, vectors, np.zeros(3000, int), random.normal(size=(1, 3000)), np.array([0.3]))
    assert bulk_scoring.is_bulk(svm, x) and not bulk_scoring.is_bulk(svm, x[:100])
    assert Scorer(svm, 2).scores(x) == pytest.approx(svm.scores(x), rel=1e-9, abs=1e-8)


def test_the_sampled_certificate_finds_one_wrong_row():
    problem = problem_of(7000, 3)
    refit = backend("batch-cpu").open(problem).refit(rbf(1.0, 0.5))

    def sampled(problem):
        return audit_refit(problem, 1.0, refit, screen=lambda svm, x: Scorer(svm, 1).scores(x))

    found, whole = sampled(problem), audit_refit(problem, 1.0, refit)
    assert (found.sampled.checked, found.sampled.rows, whole.sampled) == (600, 7000, None)
    assert found.certificates[0].violation == pytest.approx(whole.certificates[0].violation)
    y = problem.y.copy()
    y[np.setdiff1d(np.arange(7000), refit.support)[123]] ^= 1
    assert not sampled(replace(problem, y=y)).certificates[0].meets(problem.tol)


@pytest.mark.slow
def test_the_report_says_how_many_rows_were_certified(cli, no_plots):
    np.savetxt("xor.csv", np.column_stack(generated("xor", 12_100, 8)), "%.5f", ",")
    run = ["run", "xor.csv", "--train-size", 12_000, "--C", 1, "--gamma", 0.1, "--folds", 2]
    outcome = cli(*run, "--backend", "batch-cpu", "--out", "out")
    assert outcome.status == 0
    assert "600 of the 12,000 rows" in Path("out/report.md").read_text("utf-8")
    assert stored("out")["runs"][0]["certificate"]["sampled"] == {"checked": 600, "rows": 12_000}
    assert cli(*run, "--backend", "batch-cpu", "--certify", "--out", "all").status == 0
    assert stored("all")["runs"][0]["certificate"]["sampled"] is None


def test_a_large_search_gives_the_scores_of_the_other_method(monkeypatch):
    problem, cells = random_problem(3000, 4), [rbf(c, 0.3) for c in (0.5, 4.0, 32.0)]
    expected = {part.fold: part.scores for part in fit_all(backend("batch-cpu"), problem, cells)}
    large_from(monkeypatch, 1000)
    fits = list(backend("batch-cpu").open(problem).cross_validate(cells, True, rbf(0.5, 0.2)))
    assert_certified(problem, fits)
    for part in fits:
        assert part.scores == pytest.approx(expected[part.fold], abs=0.02)


def test_one_row_is_scored_as_many_are():
    random = np.random.RandomState(0)
    vectors, x = random.normal(size=(1500, 40)), random.normal(size=(20, 40))
    svm = Svm(Kernel(0.02), vectors, np.arange(1500) % 3, random.normal(size=(2, 1500)), np.ones(3))
    assert Scorer(svm, 1).scores(x[:1]) == pytest.approx(Scorer(svm, 1).scores(x)[:, :1], abs=1e-12)
