"""What `batch-gpu` must do, on the CPU harness and on a real GPU alike."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import load_diabetes
from sklearn.preprocessing import scale

from krkgpu.solver.gpu import launches
from krkgpu.support.arrays import to_host
from krkgpu.svm.formulation import Regression
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.problem import Cell, make_problem
from krkgpu.svm.search import Grid
from krkgpu.tables.generated.synthetic import generated
from krkgpu.tables.loading import load_training
from krkgpu.tables.options import ReadOptions
from tests.strategies import awkward_cells, awkward_problems, awkward_regressions, dot_product_cells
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
NEAR = 0.02  # Two regressions, each within a tol of 0.001, predict at least this nearly alike.


def noisy_regression(rows, epsilon=0.1, is_sparse=False, row_weights=None):
    """Two folds. Sparse rows have 200 more features, nearly all of them 0."""
    random = np.random.RandomState(0)
    x = random.normal(size=(rows, 4))
    y = np.sin(2 * x[:, 0]) + 0.5 * x[:, 1] + 0.3 * random.normal(size=rows)
    if is_sparse:
        x = sparse.csr_array(np.hstack([x, 0.5 * np.eye(200)[np.arange(rows) % 200]]))
    even = np.arange(rows) % 2 == 0
    splits = [(even, ~even), (~even, even)]
    return make_problem(x, y, Regression(epsilon), splits, 1e-3, row_weights=row_weights)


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


def assert_predicts_like_the_cpu(problem, cells, seed=None):
    """The certificate judges the coefficients, so this adds the scores and the slack."""
    ours, theirs = (
        {
            (part.kernel, part.fold): part
            for part in backend(name).open(problem).cross_validate(cells, True, seed)
        }
        for name in ("batch-gpu", "batch-cpu")
    )
    assert_certified(problem, list(ours.values()))
    for key, part in theirs.items():
        assert to_host(ours[key].scores) == pytest.approx(part.scores, abs=NEAR)
        assert ours[key].slack == pytest.approx(part.slack, abs=NEAR)
    return list(ours.values())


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

    @pytest.mark.parametrize("is_sparse", [False, True])
    def test_regression_on_weighted_duplicates_with_each_kernel_and_a_seed(self, is_sparse):
        problem = noisy_regression(150, is_sparse=is_sparse, row_weights=np.arange(150.0) % 4)
        rows = np.arange(150) % 126
        problem = replace(problem, x=problem.x[rows], y=problem.y[rows])
        kernels = [Kernel(0.1), Kernel(2.0), Kernel(1.0, "linear", 1), Kernel(0.5, "poly", 2, 1.0)]
        cells = [Cell(c, kernel) for c in (0.5, 16.0) for kernel in kernels]
        assert_predicts_like_the_cpu(problem, cells, seed=rbf(0.5, 0.5))

    def test_awkward_regressions_meet_the_certificate(self):
        gpu = backend("batch-gpu")

        @settings(max_examples=40)
        @given(awkward_regressions(most_rows=200), awkward_cells, st.sampled_from([9, 400]))
        def check(problem, cells, limit):
            assert_certified(problem, fit_with_face_limit(gpu, problem, cells, limit))

        check()

    def test_a_row_at_zero_counts_on_both_sides(self):
        x, y = load_diabetes(return_X_y=True)
        held_out = [np.arange(len(y)) % 3 == k for k in range(3)]
        splits = [(~held, held) for held in held_out]
        problem = make_problem(scale(x), scale(y), Regression(0.01), splits, 1e-3)
        assert_predicts_like_the_cpu(problem, [rbf(0.1, 0.001)])

    def test_a_tube_that_holds_every_row_leaves_the_intercept_free(self):
        problem = noisy_regression(40, epsilon=50.0)
        for part in assert_predicts_like_the_cpu(problem, [rbf(1.0, 0.5)]):
            half_range = np.ptp(problem.y[problem.folds[part.fold].train]) / 2
            assert not part.coefficients.any()
            assert part.slack.item() == pytest.approx(50.0 - half_range)

    def test_a_regression_with_a_large_face_has_the_same_bits_from_the_row_cache(self):
        problem, cells = noisy_regression(600, epsilon=0.01), [rbf(32.0, 2.0)]
        problem = replace(problem, folds=problem.folds[:1])
        fits = assert_predicts_like_the_cpu(problem, cells)
        beta = np.abs(fits[0].coefficients[-1])
        assert ((beta > 0) & (beta < 32.0)).sum() > 256
        assert fingerprint(problem, cells, memory=2_800_000) == fingerprint(problem, cells)
