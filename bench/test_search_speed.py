"""One fit, a stage and the whole search on each usable backend, each with its answer checked."""

import numpy as np
import pytest

from krkgpu.arrays import to_host
from krkgpu.backends import registry
from krkgpu.backends.protocol import Cell, Resources
from krkgpu.data.krk import krk_dataset
from krkgpu.harness.audit import certify_fits, certify_refit
from krkgpu.harness.parity import prediction_check, search_checks
from krkgpu.harness.settings import Settings
from krkgpu.harness.trial import make_trial
from krkgpu.search import fill_stage
from krkgpu.tally import Tally

CELL = Cell(32.0, 0.125)


@pytest.fixture(scope="module")
def trial(request):
    return make_trial(krk_dataset(), None, Settings(), 0, request.config.getoption("--rows"))


def search(backend, problem, grids):
    fitter, stages = backend.open(problem), []
    for grid in grids:
        parts = Tally(problem, "accuracy", backend.xp).count(fitter.cross_validate(grid.cells))
        stages.append(
            fill_stage(grid, {r.cell: r for _, done in parts for r in done}, scored=False)
        )
    backend.synchronize()
    return stages


@pytest.fixture(scope="module")
def certified(trial):
    """A fitter, and both stages as it finds them, with every fit proved by the certificate."""
    problem, solver = trial.problem, registry.create("batch-cpu", Resources(1))
    [coarse] = search(solver, problem, [Settings().coarse_grid])
    [fine] = search(solver, problem, [coarse.refined(coarse.best.log2_c, coarse.best.log2_gamma)])
    for stage in (coarse, fine):
        fits = list(solver.open(problem).cross_validate(stage.cells, coefficients=True))
        assert all(c.meets(problem.tol) for cs in certify_fits(problem, fits).values() for c in cs)
    return solver.open(problem), [coarse, fine]


@pytest.mark.benchmark(group="one fit")
def test_one_fit(benchmark, backend, trial, certified):
    def fit():
        refit = backend.open(trial.problem).refit(CELL)
        backend.synchronize()
        return refit

    refit = benchmark.pedantic(fit, rounds=10, warmup_rounds=1)
    ours, proved = (
        to_host(r.score(trial.test_inputs)) >= 0 for r in (refit, certified[0].refit(CELL))
    )
    assert prediction_check(ours, proved).passed and np.any(ours)
    assert certify_refit(trial.problem, CELL, refit).violation <= 0.01


@pytest.mark.parametrize("stages", [1, 2], ids=["coarse stage", "whole search"])
def test_search(benchmark, backend, trial, certified, stages):
    benchmark.group, expected = f"{stages} stage(s)", certified[1][:stages]
    backend.open(trial.problem).refit(CELL)  # Compiles.
    found = benchmark.pedantic(search, (backend, trial.problem, expected), rounds=2)
    assert all(check.passed for check in search_checks(found, expected, trial.train_size))
