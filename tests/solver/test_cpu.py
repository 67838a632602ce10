"""The batch solver on the CPU, judged by the certificate and by known values."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from krkgpu.backends import registry
from krkgpu.solver.duplicates import Duplicates
from krkgpu.support.resources import Resources
from krkgpu.svm.certificate import audit_fits
from krkgpu.svm.metrics.classification import evaluate
from krkgpu.svm.search import cell_at
from krkgpu.tables.generated.synthetic import generated
from krkgpu.tables.loading import load_training
from krkgpu.tables.options import ReadOptions
from krkgpu.tables.splitting import split_rows
from tests.strategies import awkward_cells, awkward_problems
from tests.support import (
    COARSE,
    RBF_KERNEL,
    assert_certified,
    backend,
    counts,
    fit_all,
    fit_with_face_limit,
    krk,
    krk_problem,
    random_problem,
    rbf,
    shared,
    split_of,
    whole_problem,
)


def scores(name, x, y, c, gamma):
    [part] = fit_all(backend(name), whole_problem(x, y), [rbf(c, gamma)])
    assert part.converged == [True]
    return part.scores[0, 0]


@pytest.mark.parametrize("name", ["batch-cpu", "sklearn"])
def test_known_values(name):
    assert scores(name, [[-1], [1]], [0, 1], 1, 0.5)[1] == pytest.approx(0.864665, abs=1e-6)
    assert scores(name, [[1], [-1]], [1, 0], 1, 0.5)[0] == pytest.approx(0.864665, abs=1e-6)
    far = scores(name, [[10000], [10001]], [0, 1], 1, 1)
    assert far == pytest.approx([-0.632121, 0.632121], abs=1e-6)


def alternating():
    x = np.arange(20.0)
    return ((x - x.mean()) / x.std())[:, None], x % 2 == 1


def test_alternating_labels_at_a_huge_c():
    x, y = alternating()
    assert ((scores("batch-cpu", x, y, 2.0**15, 4.0) >= 0) == y).sum() == 14


@settings(max_examples=400)
@given(awkward_problems(), awkward_cells)
def test_every_fit_meets_the_certificate(problem, cells):
    assert_certified(problem, fit_all(backend("batch-cpu"), problem, cells))


@settings(max_examples=200)
@given(awkward_problems(), awkward_cells, st.sampled_from([2, 9, 40, 200]))
def test_faces_past_the_limit_converge_too(problem, cells, limit):
    assert_certified(problem, fit_with_face_limit(backend("batch-cpu"), problem, cells, limit))


@pytest.mark.slow
@pytest.mark.parametrize("memory", [4 * 10**9, 6 * 10**7, 10**7])
@pytest.mark.parametrize(
    ("name", "rows", "features", "c"), [("noise", 4000, 10, 512.0), ("xor", 3000, 8, 128.0)]
)
def test_large_faces_converge_in_every_budget(name, rows, features, c, memory):
    problem = whole_problem(*generated(name, rows, features))
    fits = fit_all(backend("batch-cpu", memory=memory), problem, [rbf(c, 1 / 8)])
    assert_certified(problem, fits)
    beta = np.abs(fits[0].coefficients)
    assert ((beta > 0) & (beta < c)).sum() > 1024


@pytest.mark.slow
@pytest.mark.parametrize("features", [6, 50])
def test_bits_depend_on_the_limit_of_a_face_but_not_on_memory_or_threads(features):
    """Little memory leaves rows unstored, and restarts chains that outgrow their capacity."""
    problem = replace(random_problem(1500, features, folds=3), y=generated("noise", 1500, 2)[1] * 1)
    cells = [rbf(c, gamma / features) for c in (1.0, 300.0) for gamma in (0.7, 3.0, 40.0)]

    def bits(jobs, memory):
        solver = registry.create("batch-cpu", Resources(jobs, memory, face_memory=5 * 10**6))
        fits = fit_all(solver, problem, cells)
        return {(part.kernel.gamma, part.fold): part.coefficients.tobytes() for part in fits}

    assert bits(1, 10**9) == bits(3, 8 * 10**6) == bits(1, 3 * 10**6) == bits(2, 3 * 10**7)


@pytest.mark.parametrize("seed", range(3))
def test_rows_that_occur_with_both_labels_leave_the_sum_at_zero(seed):
    """Their Newton direction is 1e11 long, and holding them at their bounds must lose nothing."""
    problem = whole_problem(*generated("onehot", 200, 6, seed))
    assert_certified(problem, fit_all(backend("batch-cpu"), problem, COARSE.cells(RBF_KERNEL)))


def test_duplicates_are_solved_once_and_share_their_coefficient():
    x, y = generated("onehot", 600, 2)
    problem = whole_problem(x, y)
    [part] = fit_all(backend("batch-cpu"), problem, [rbf(0.3, 0.5)])
    assert_certified(problem, [part])
    alpha = np.abs(part.coefficients[0])
    assert len(Duplicates(x, y, 2).distinct) == 32 and ((alpha > 0) & (alpha < 0.3)).sum() <= 32


def test_a_fine_chain_is_the_same_whichever_others_are_solved_with_it():
    problem, fine = krk_problem(600), COARSE.refined(9, -5)

    def last_gamma(cells, seed):
        fits = list(backend("batch-cpu").open(problem).cross_validate(cells, True, seed))
        assert_certified(problem, fits)
        return {
            f.fold: f.scores.tobytes()
            for f in fits
            if f.kernel.gamma == fine.cells(RBF_KERNEL)[-1].kernel.gamma
        }

    alone = [cell_at((c, fine.log2_gamma[-1]), RBF_KERNEL) for c in fine.log2_c]
    assert last_gamma(fine.cells(RBF_KERNEL), fine.seed(RBF_KERNEL)) == last_gamma(
        alone, fine.seed(RBF_KERNEL)
    )
    assert last_gamma(alone, None) != last_gamma(alone, fine.seed(RBF_KERNEL))


@settings(max_examples=150)
@given(awkward_problems(most_rows=40), st.sampled_from([30, 50, 100]), st.integers(-3, 3))
def test_no_wrong_fit_is_claimed_after_a_huge_jump_in_c(problem, log2_c, log2_gamma):
    cells = [rbf(c, 2.0**log2_gamma) for c in (1.0, 2.0**log2_c)]
    for part in fit_all(backend("batch-cpu"), problem, cells):
        claimed = zip(part.converged, audit_fits(problem, [part]).certificates, strict=True)
        assert part.converged[0]
        assert all(
            certificate.meets(problem.tol) for converged, certificate in claimed if converged
        )


@pytest.mark.parametrize("tol", [1e-1, 1e-6, 1e-9])
def test_other_tolerances_are_met(tol):
    problem = random_problem(900, tol=tol)
    cells = [rbf(c, gamma) for c in (0.1, 10.0, 100.0) for gamma in (0.01, 1.0, 100.0)]
    assert_certified(problem, fit_all(backend("batch-cpu"), problem, cells))


def test_a_tolerance_below_the_rounding_error_is_not_claimed():
    fits = fit_all(backend("batch-cpu"), random_problem(60, tol=1e-12), [rbf(2.0**30, 1e-4)])
    assert not any(part.converged[0] for part in fits)


def test_results_depend_neither_on_threads_nor_on_grouping():
    problem = krk_problem(900)
    cells = [rbf(c, gamma) for c in (1.0, 64.0, 4096.0) for gamma in (2.0**-7, 0.5, 8.0)]

    def by_chain(fits):
        return {(part.kernel.gamma, part.fold): part.scores.tolist() for part in fits}

    together = by_chain(fit_all(backend("batch-cpu", jobs=1), problem, cells))
    assert by_chain(fit_all(backend("batch-cpu", jobs=7), problem, cells[::-1])) == together
    for gamma, fold in together:
        alone = replace(problem, folds=[problem.folds[fold]])
        [part] = fit_all(backend("batch-cpu"), alone, [c for c in cells if c.kernel.gamma == gamma])
        assert part.scores.tolist() == together[gamma, fold]


def reference_data(name):
    return krk() if name == "krk" else load_training(shared(f"data/{name}.csv"), ReadOptions())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["krk", "phoneme", "mammography"])
def test_full_size_references(name):
    reference = json.loads(shared(f"reference/{name}-seed0.json").read_bytes())
    data, rows = reference_data(name), reference["train_size"]
    assert split_rows(len(data.y), rows, 0)[0][:5].tolist() == reference["first_training_rows"]
    split, solver, grid = split_of(data, rows), backend("batch-cpu"), COARSE
    for expected in reference["stages"]:
        assert (grid.log2_c, grid.log2_gamma) == (
            pytest.approx(expected["log2_c"]),
            pytest.approx(expected["log2_gamma"]),
        )
        fits = fit_all(solver, split.problem, grid.cells(RBF_KERNEL))
        assert_certified(split.problem, fits)
        stage = counts(solver, split.problem, fits, grid)
        assert np.abs(np.subtract(stage.correct, expected["exact_correct"])).max() <= 3
        if (name, grid.name) == ("krk", "coarse"):
            assert (stage.best.log2_c, stage.best.log2_gamma) == (15, -9)
        grid = grid.refined(stage.best.log2_c, stage.best.log2_gamma)
    refit = solver.open(split.problem).refit(cell_at(stage.best.point, RBF_KERNEL))
    test, _ = evaluate(split.test_y, refit.score(split.test_inputs))
    assert test.accuracy == pytest.approx(reference["test"]["exact"]["accuracy"], abs=0.001)
