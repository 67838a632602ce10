"""One fit on many threads, and scoring in compiled code."""

import multiprocessing
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from krkgpu.backends import registry
from krkgpu.solver.cpu import library
from krkgpu.solver.cpu.scoring import Scorer
from krkgpu.support.resources import Resources
from krkgpu.svm.certificate import audit_refit
from krkgpu.svm.formulation import Classification
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.model import Svm
from krkgpu.svm.problem import Cell
from krkgpu.svm.votes import Decisions
from krkgpu.tables.generated.synthetic import text_like
from tests.support import backend, fit_all, posix_only, random_problem, rbf, unequal_classes


@pytest.fixture
def many_cores(monkeypatch):
    """Start helpers whatever the machine has, and note the threads in each entry point."""
    monkeypatch.setattr("krkgpu.solver.cpu.chains.usable_cores", lambda: 8)
    seen = {"advance": set(), "assist": set()}

    def noting(name, function):
        def call(*arguments):
            seen[name].add(threading.get_ident())
            return function(*arguments)

        return call

    for name in seen:
        monkeypatch.setattr(library.core(), name, noting(name, getattr(library.core(), name)))
    return seen


def refit_bits(problem, cell, jobs, memory=None):
    resources = Resources(jobs, memory, face_memory=3 * 10**7)
    refit = registry.create("batch-cpu", resources).open(problem).refit(cell)
    return refit.svm.coefficients.tobytes(), refit.score(problem.x[:700]).tobytes()


def sparse_problem(rows):
    x, y = text_like(rows, 3000, 20)
    return replace(random_problem(rows), x=x, y=y.astype(np.int64))


@pytest.mark.parametrize(
    ("problem", "cell"),
    [
        (random_problem(5100, 3), rbf(3.0, 0.5)),
        (random_problem(5100, 4), rbf(1.0, 30.0)),
        (random_problem(2201, 45), rbf(3.0, 0.02)),
        (random_problem(5100, 3), Cell(1.0, Kernel(0.5, "poly", 2, 1.0))),
        (sparse_problem(2100), rbf(3.0, 0.3)),
    ],
    ids=["narrow", "sparse rows", "wide", "polynomial", "sparse points"],
)
def test_one_fit_has_the_same_bits_on_any_number_of_threads(many_cores, problem, cell):
    alone = refit_bits(problem, cell, jobs=1)
    assert not many_cores["assist"]
    assert alone == refit_bits(problem, cell, 2) == refit_bits(problem, cell, 5, 3 * 10**7)
    assert many_cores["assist"]
    refit = backend("batch-cpu", jobs=3).open(problem).refit(cell)
    assert audit_refit(problem, cell.c, refit).certificates[0].meets(problem.tol)


def test_threads_that_outnumber_the_tasks_help_to_fill_the_table(many_cores):
    problem, cells = random_problem(2300, 40), [rbf(1.0, 0.01), rbf(1.0, 0.03)]

    def bits(jobs):
        fits = fit_all(backend("batch-cpu", jobs), problem, cells)
        return {(part.kernel, part.fold): part.scores.tobytes() for part in fits}

    assert bits(1) == bits(7) and many_cores["assist"]


def test_the_pairs_of_one_fit_go_to_several_threads(many_cores):
    problem = random_problem(6000, 5)
    problem = replace(
        problem,
        y=np.digitize(problem.x[:, 1], np.linspace(-2, 2, 11)),
        formulation=Classification(12),
    )
    assert refit_bits(problem, rbf(10.0, 1.0), 1) == refit_bits(problem, rbf(10.0, 1.0), 3)
    assert len(many_cores["advance"]) > 1


def test_small_work_starts_no_threads(many_cores):
    refit_bits(random_problem(300), rbf(1.0, 1.0), jobs=8)
    assert many_cores == {"advance": {threading.get_ident()}, "assist": set()}


def test_a_cancelled_search_leaves_no_threads_and_spoils_nothing():
    problem, cells = random_problem(5100, folds=5), [rbf(30.0, gamma) for gamma in (0.5, 1.0)]
    fitter, before = backend("batch-cpu", jobs=3).open(problem), threading.active_count()
    fits = fitter.cross_validate(cells)
    next(fits)
    fits.close()
    assert threading.active_count() <= before
    again, fresh = (
        sorted(part.scores.tobytes() for part in each.cross_validate(cells))
        for each in (fitter, backend("batch-cpu").open(problem))
    )
    assert again == fresh


def test_a_fit_can_be_cancelled_amid_a_newton_descent():
    """It would take minutes."""
    problem = replace(random_problem(9000, 10), y=np.arange(9000) // 2 % 2)
    cancelled = threading.Event()
    threading.Timer(0.5, cancelled.set).start()
    solver = registry.create("batch-cpu", Resources(1, cancelled=cancelled))
    before = threading.active_count()
    with pytest.raises(CancelledError):
        solver.solve(problem, [rbf(1e6, 0.02)])
    assert threading.active_count() <= before


def bits_on_two_threads(seed):
    return refit_bits(random_problem(5100, seed=seed), rbf(1.0, 0.5), jobs=2)


def test_several_threads_may_call_the_solver_at_once():
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(bits_on_two_threads, range(4)))
    assert together == list(map(bits_on_two_threads, range(4)))


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_solver_and_its_threads_work_after_a_fork():
    before = bits_on_two_threads(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(bits_on_two_threads, [0]).get(60) == before


KERNELS = [Kernel(0.1), Kernel(1.0, "linear"), Kernel(0.3, "poly", 3, 1.0)]


@settings(max_examples=120)
@given(
    st.integers(2, 5),
    st.sampled_from([1, 7, 31, 32, 45]),
    st.sampled_from([1, 31, 33, 70]),
    st.sampled_from(KERNELS),
    st.sampled_from([np.asarray, sparse.csr_array]),
    st.sampled_from([np.asarray, sparse.csr_array]),
    st.sampled_from([(), (3,)]),
)
def test_compiled_scores_and_votes_are_those_of_numpy_also_for_sparse_rows(
    classes, features, rows, kernel, as_vectors, as_rows, stack
):
    random = np.random.RandomState(rows + features)

    def with_zeros(*shape):
        return random.normal(size=shape) * (random.uniform(size=shape) < 0.6)

    vectors, x = with_zeros(41, features), with_zeros(rows, features)
    x[0] = vectors[0]
    coefficients = with_zeros(*stack, classes - 1, 41)
    intercepts = random.normal(size=(*stack, classes * (classes - 1) // 2))
    svm = Svm(kernel, as_vectors(vectors), np.arange(41) % classes, coefficients, intercepts)
    scorer, expected = Scorer(svm, threads=2), svm.scores(x)
    assert scorer.scores(as_rows(x)) == pytest.approx(expected, rel=1e-10, abs=1e-10)
    decisions = scorer.decisions(as_rows(x))
    assert decisions.predictions.tolist() == Decisions.of(expected).predictions.tolist()
    assert decisions.scores == pytest.approx(Decisions.of(expected).scores, rel=1e-10, abs=1e-10)
    assert scorer.scores(as_rows(x[-1:])).tolist() == scorer.scores(as_rows(x))[..., -1:].tolist()


def test_votes_counted_in_the_threads_of_the_solver_are_those_of_the_scores():
    fitter, cells = backend("batch-cpu").open(unequal_classes(200)), [rbf(1.0, 0.5), rbf(9.0, 0.5)]
    scores = {part.fold: part.scores for part in fitter.cross_validate(cells)}
    for part in fitter.cross_validate(cells, pair_scores=False):
        expected = Decisions.of(scores[part.fold])
        assert (
            part.scores is None
            and part.decisions.predictions.tolist() == expected.predictions.tolist()
        )
        assert part.decisions.scores == pytest.approx(expected.scores, abs=1e-12)
