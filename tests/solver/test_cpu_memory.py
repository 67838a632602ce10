"""The CPU solver's use of memory."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from sklearn.datasets import make_blobs

from krkgpu.solver.cpu.points import points_of
from krkgpu.solver.cpu.structs import padded
from krkgpu.solver.cpu.workspace import least_bytes
from krkgpu.solver.memory import face_limit, least_memory
from krkgpu.solver.source import KernelSource, Measure
from krkgpu.support.errors import InputError
from krkgpu.svm.problem import make_problem
from krkgpu.svm.search import cell_at
from tests.support import (
    COARSE,
    RBF_KERNEL,
    ROOT,
    assert_certified,
    backend,
    counts,
    fit_all,
    krk_problem,
    random_problem,
    rbf,
)


@pytest.mark.parametrize("features", [3, 60])
def test_the_least_memory_is_enough_and_is_kept_to(features):
    problem, budget = random_problem(1501, features), least_memory(1501)
    cells = [rbf(c, gamma / features) for c in (1.0, 100.0) for gamma in (0.1, 3.0, 60.0)]
    solver = backend("batch-cpu", jobs=8, memory=budget)
    assert_certified(problem, fit_all(solver, problem, cells))
    tracemalloc.start()
    assert sum(1 for _ in solver.open(problem).cross_validate(cells)) == 6
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= budget + 3 * problem.x.nbytes
    with pytest.raises(InputError, match=r"^the memory budget of .* the least that works"):
        backend("batch-cpu", memory=budget - 1).open(problem)


@pytest.mark.parametrize("features", [1, 31, 60])
def test_the_largest_face_fits_in_every_budget(features):
    for n in (2, 100, 300, 1025, 5000, 50_000):
        points = points_of(KernelSource(np.eye(n, features), Measure.SQUARED_DISTANCE))
        for factor in (1, 1.01, 1.5, 3, 10, 1000):
            budget = int(factor * least_memory(n))
            assert least_bytes(points, padded(n), min(padded(n), face_limit(n, budget))) <= budget
    assert face_limit(4000, 6 * 10**7) > 3500


def test_100_megabytes_give_the_same_counts():
    problem, stages = krk_problem(5000), []
    for memory in (None, 10**8):
        solver = backend("batch-cpu", memory=memory)
        stages.append(
            counts(solver, problem, fit_all(solver, problem, COARSE.cells(RBF_KERNEL)), COARSE)
        )
    assert np.abs(np.subtract(stages[0].correct, stages[1].correct)).max() <= 2
    assert cell_at(stages[0].best.point, RBF_KERNEL) == cell_at(stages[1].best.point, RBF_KERNEL)


UNDER_A_LIMIT = """
import resource, psutil
from tests.support import *
solver, problem = backend("batch-cpu"), random_problem(12_000)
fit_all(solver, random_problem(50), [rbf(1.0, 1.0)])
limit = psutil.Process().memory_info().vms + 600 * 10**6
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
for memory in (None, 10**10):
    fits = fit_all(backend("batch-cpu", memory=memory), problem, [rbf(1.0, 1.0), rbf(2.0, 1.0)])
    assert all(all(part.converged) for part in fits)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
def test_the_budget_keeps_within_ulimit_v():
    """The kernel matrix alone would take 1.15 GB."""
    subprocess.run([sys.executable, "-c", UNDER_A_LIMIT], check=True, cwd=ROOT)


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_small_fit_allocates_little_and_reads_no_file(monkeypatch):
    problem = random_problem(150)
    backend("batch-cpu").open(problem).refit(rbf(1.0, 1.0))
    monkeypatch.setattr("krkgpu.support.machine._REMEMBERED_SECONDS", 3600)
    monkeypatch.setattr("psutil.virtual_memory", None)
    monkeypatch.setattr("joblib.cpu_count", None)
    assert peak_bytes(lambda: backend("batch-cpu").open(problem).refit(rbf(1.0, 1.0))) < 10**6


def test_many_classes_at_one_gamma_need_neither_a_table_nor_the_scores_of_every_pair():
    """A table of distances would take 72 MB, and the held-out scores 134 MB."""
    x, y = make_blobs(3000, 40, centers=150, random_state=0)
    held_out = np.arange(3000) % 2 == 0
    problem = make_problem(x, y, 150, [(~held_out, held_out)], 1e-3)
    fitter, found = backend("batch-cpu").open(problem), []
    fits = fitter.cross_validate([rbf(10.0, 1e-3)], pair_scores=False)
    assert peak_bytes(lambda: found.extend(fits)) < 40 * 10**6
    assert (found[0].decisions.predictions[0] == y[held_out]).mean() > 0.99
