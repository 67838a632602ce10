"""One fit, a stage and the whole search on each usable backend, each with its answer checked."""

import numpy as np
import pytest

from krkgpu.backends import registry
from krkgpu.benchmarking.checks.parity import prediction_check, search_checks
from krkgpu.benchmarking.settings import Settings
from krkgpu.benchmarking.splits.split import make_split
from krkgpu.support.arrays import to_host
from krkgpu.support.resources import Resources
from krkgpu.svm.certificate import audit_refit, certify_fits
from krkgpu.svm.votes import vote
from krkgpu.tables.loading import krk_dataset
from tests.support import RBF_KERNEL, counts, rbf

CELL = rbf(32.0, 0.125)


@pytest.fixture(scope="module")
def split(request):
    return make_split(krk_dataset(), None, Settings(), 0, request.config.getoption("--rows"))


def search(backend, problem, grids):
    fitter, stages = backend.open(problem), []
    for grid in grids:
        fits = list(fitter.cross_validate(grid.cells(RBF_KERNEL), seed=grid.seed(RBF_KERNEL)))
        stages.append(counts(backend, problem, fits, grid))
    backend.synchronize()
    return stages


@pytest.fixture(scope="module")
def certified(split):
    """A fitter, and both stages as it finds them, with every fit proved by the certificate."""
    problem, solver = split.problem, registry.create("batch-cpu", Resources(1))
    [coarse] = search(solver, problem, [split.coarse_grid])
    [fine] = search(solver, problem, [coarse.refined(coarse.best.log2_c, coarse.best.log2_gamma)])
    for stage in (coarse, fine):
        fits = list(solver.open(problem).cross_validate(stage.cells(RBF_KERNEL), coefficients=True))
        assert all(c.meets(problem.tol) for cs in certify_fits(problem, fits).values() for c in cs)
    return solver.open(problem), [coarse, fine]


@pytest.mark.benchmark(group="one fit")
def test_one_fit(benchmark, backend, split, certified):
    def fit():
        refit = backend.open(split.problem).refit(CELL)
        backend.synchronize()
        return refit

    refit = benchmark.pedantic(fit, rounds=10, warmup_rounds=1)
    ours, proved = (
        to_host(vote(r.score(split.test_inputs))) for r in (refit, certified[0].refit(CELL))
    )
    assert prediction_check(ours, proved).passed and np.any(ours)
    assert audit_refit(split.problem, CELL.c, refit).certificates[0].violation <= 0.01


@pytest.mark.parametrize("stages", [1, 2], ids=["coarse stage", "whole search"])
def test_search(benchmark, backend, split, certified, stages):
    benchmark.group, expected = f"{stages} stage(s)", certified[1][:stages]
    backend.open(split.problem).refit(CELL)  # Compiles.
    found = benchmark.pedantic(search, (backend, split.problem, expected), rounds=2)
    assert all(check.passed for check in search_checks(found, expected, split.train_size))
