"""What `batch-gpu` must do, on the CPU harness and on a real card alike."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from krkgpu.data.generated import generated
from krkgpu.data.loading import load_training
from krkgpu.data.options import ReadOptions
from krkgpu.solver.gpu import launches
from krkgpu.support.arrays import to_host
from krkgpu.svm.search import Grid
from tests.strategies import awkward_cells, awkward_problems, dot_product_cells
from tests.support import (
    COARSE,
    RBF_KERNEL,
    assert_certified,
    backend,
    counts,
    fit_all,
    fit_with_face_limit,
    krk_problem,
    random_problem,
    rbf,
    shared,
    split_of,
    unequal_classes,
    whole_problem,
)

MIXED_CELLS = [rbf(c, gamma) for c in (1.0, 512.0) for gamma in (2.0**-6, 0.5, 8.0)]


def assert_like_the_cpu(problem, grid, memory=None):
    gpu, cpu = backend("batch-gpu", memory=memory), backend("batch-cpu")
    fits = fit_all(gpu, problem, grid.cells(RBF_KERNEL))
    assert_certified(problem, fits)
    ours = counts(gpu, problem, fits, grid).correct
    theirs = counts(cpu, problem, fit_all(cpu, problem, grid.cells(RBF_KERNEL)), grid).correct
    assert np.abs(np.subtract(ours, theirs)).max() <= 2
    return fits


def fingerprint(problem, cells=MIXED_CELLS, memory=None):
    fits = fit_with_face_limit(backend("batch-gpu", memory=memory), problem, cells, 400)
    return {
        (part.kernel.gamma, part.fold): (
            to_host(part.coefficients).tobytes(),
            to_host(part.scores).tobytes(),
        )
        for part in fits
    }


class GpuCases:
    def test_the_coarse_grid_on_krk(self):
        assert_like_the_cpu(krk_problem(500), COARSE)

    def test_the_coarse_grid_on_heart_scale(self):
        data = load_training(shared("data/heart_scale"), ReadOptions())
        assert_like_the_cpu(split_of(data, 216).problem, COARSE)

    def test_the_coarse_grid_on_duplicates(self):
        problem = random_problem(400)
        x = problem.x[np.random.RandomState(1).randint(40, size=400) * (np.arange(400) % 3 > 0)]
        assert_like_the_cpu(replace(problem, x=x), COARSE)

    def test_the_coarse_grid_on_fewer_rows_than_threads(self):
        assert_like_the_cpu(random_problem(37), COARSE)

    def test_the_coarse_grid_with_more_free_rows_than_the_working_set(self):
        fits = assert_like_the_cpu(random_problem(640, features=8), COARSE)
        beta = np.abs(np.concatenate([to_host(part.coefficients)[-1:] for part in fits]))
        assert ((beta > 0) & (beta < 2.0**15)).sum(axis=-1).max() > 256

    @pytest.mark.parametrize("memory", [None, 1_500_000])
    def test_four_unequal_classes(self, memory):
        assert_like_the_cpu(
            unequal_classes(300), Grid("coarse", [-1.0, 3.0, 9.0], [-5.0, 0.0]), memory
        )

    def test_the_ill_conditioned_winner_at_full_size(self):
        assert_like_the_cpu(krk_problem(5000), Grid("coarse", [15.0], [-9.0]))

    def test_awkward_problems_meet_the_certificate(self):
        gpu = backend("batch-gpu")

        @settings(max_examples=60)
        @given(awkward_problems(most_rows=300), awkward_cells)
        def check(problem, cells):
            assert_certified(problem, fit_all(gpu, problem, cells))

        check()

    def test_results_depend_neither_on_the_launch_budget_nor_on_grouping(self, monkeypatch):
        problem = random_problem(520)
        together = fingerprint(problem)
        monkeypatch.setattr(launches, "LAUNCH_CYCLES", 0)
        assert fingerprint(problem) == together
        monkeypatch.setattr(launches, "LAUNCH_CYCLES", 100_000)
        monkeypatch.setattr(launches, "HANDOVER", 1)  # The grid does every update, in pieces.
        monkeypatch.setattr(launches, "LAUNCH_TERMS", 10_000)
        alone = fingerprint(replace(problem, folds=problem.folds[:1]), MIXED_CELLS[1::3])
        assert alone == {(0.5, 0): together[0.5, 0]}

    def test_rows_computed_on_demand_give_the_same_bits(self):
        problem = random_problem(900)
        assert fingerprint(problem, memory=4_500_000) == fingerprint(problem)

    def test_other_kernels_meet_the_certificate(self):
        gpu = backend("batch-gpu")

        @settings(max_examples=30)
        @given(awkward_problems(most_rows=300), dot_product_cells)
        def check(problem, cells):
            problem = replace(problem, x=problem.x / np.abs(problem.x).max())
            assert_certified(problem, fit_all(gpu, problem, cells))

        check()

    def test_faces_past_the_limit_converge_too(self):
        gpu = backend("batch-gpu")

        @settings(max_examples=25)
        @given(awkward_problems(most_rows=300), awkward_cells, st.sampled_from([2, 9, 40]))
        def check(problem, cells, limit):
            assert_certified(problem, fit_with_face_limit(gpu, problem, cells, limit))

        check()

    @pytest.mark.parametrize("memory", [None, 2_500_000])
    @pytest.mark.parametrize(("name", "features", "c"), [("noise", 10, 512.0), ("xor", 8, 128.0)])
    def test_noisy_data_converges_in_every_budget(self, name, features, c, memory):
        problem = whole_problem(*generated(name, 700, features))
        fits = fit_all(backend("batch-gpu", memory=memory), problem, [rbf(c, 1 / 8)])
        assert_certified(problem, fits)

    def test_a_tolerance_below_the_rounding_error_is_not_claimed(self):
        fits = fit_all(backend("batch-gpu"), random_problem(60, tol=1e-12), [rbf(2.0**30, 1e-4)])
        assert [part.converged for part in fits] == [[False]] * 2

    def test_the_refit_scores_on_the_device(self):
        problem, gpu = krk_problem(400), backend("batch-gpu")
        ours, theirs = (
            each.open(problem).refit(rbf(64.0, 0.125)).score(problem.x)
            for each in (gpu, backend("batch-cpu"))
        )
        assert isinstance(ours, gpu.xp.ndarray)
        assert to_host(ours) == pytest.approx(theirs, abs=0.01)
