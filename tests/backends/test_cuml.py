"""Our side of the call to cuML, against the fake."""

import sys

import numpy as np
import pytest

from krkgpu.backends.self_test import self_test, small_problem
from krkgpu.support.errors import BackendError, BackendUnavailableError
from krkgpu.svm.certificate import certify_fits
from krkgpu.svm.metrics.classification import evaluate
from krkgpu.svm.search import Grid
from tests.support import (
    RBF_KERNEL,
    SMALL,
    backend,
    counts,
    fit_all,
    krk_problem,
    rbf,
    stored,
    unequal_classes,
)

pytestmark = pytest.mark.usefixtures("fake_cupy")
GRID = Grid("coarse", [1.0, 7.0], [-3.0, 0.0])


def test_it_fits_in_float64_with_the_whole_kernel_cached_and_scores_on_the_device(fake_cupy):
    problem, cuml, sklearn = krk_problem(600), backend("cuml"), backend("sklearn")
    ours = counts(
        cuml, problem, list(cuml.open(problem).cross_validate(GRID.cells(RBF_KERNEL))), GRID
    )
    assert set(fake_cupy.host_copies) == {1}
    assert (
        ours.correct
        == counts(sklearn, problem, fit_all(sklearn, problem, GRID.cells(RBF_KERNEL)), GRID).correct
    )
    fits = sys.modules["cuml.svm"].fits
    assert len(fits) == 20 and {fit["dtype"] for fit in fits} == {np.dtype(np.float64)}
    assert all(1 <= fit["cache_size"] * 2**20 / (8 * 480**2) <= 2 for fit in fits)


def test_the_data_moves_to_the_device_once(fake_cupy, monkeypatch):
    fitter, sent = backend("cuml").open(krk_problem(600)), []
    to_device = fake_cupy.asarray
    monkeypatch.setattr(fake_cupy, "asarray", lambda a: sent.append(type(a)) or to_device(a))
    assert len(list(fitter.cross_validate(GRID.cells(RBF_KERNEL)))) == 20
    assert set(sent) == {fake_cupy.ndarray}


def test_a_global_output_type_does_no_harm(fake_cupy):
    cuml = backend("cuml")
    sys.modules["cuml"].set_global_output_type("numpy")
    self_test(cuml, exact=False)
    refit = cuml.open(krk_problem(300)).refit(rbf(1.0, 1.0))
    assert isinstance(refit.score(np.zeros((2, 6))), fake_cupy.ndarray)


def test_convergence_is_unknown_unless_cuml_prints_that_it_stalled(monkeypatch, capsys):
    cells, problem = [rbf(1.0, 1.0)], krk_problem(300)
    assert {part.converged[0] for part in fit_all(backend("cuml"), problem, cells)} == {None}
    monkeypatch.setenv("FAKE_GPU", "cuml-stalls")
    assert {part.converged[0] for part in fit_all(backend("cuml"), problem, cells)} == {False}
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("fault", ["cuml-no-progress", "cuml-old-stall"])
@pytest.mark.parametrize("regression", [False, True])
def test_a_stall_that_cuml_throws_is_one_fit_that_did_not_converge(monkeypatch, fault, regression):
    monkeypatch.setenv("FAKE_GPU", fault)
    problem, stalling, other = small_problem(regression), rbf(512.0, 1.0), rbf(1.0, 1.0)
    fits = fit_all(backend("cuml"), problem, [stalling, other])
    assert {part.cells[0]: part.converged[0] for part in fits} == {stalling: False, other: None}
    assert not certify_fits(problem, fits)[stalling][0].meets(problem.tol)
    assert backend("cuml").open(problem).refit(stalling).converged is False


def test_a_benchmark_shows_a_stalled_cell_and_keeps_the_others(cli, monkeypatch, no_plots):
    monkeypatch.setenv("FAKE_GPU", "cuml-no-progress")
    outcome = cli("bench", "--backends", "cuml,sklearn", *SMALL, "--folds", 2, "--out", "out")
    assert outcome.status == 1 and "cuml: 6 fits did not converge" in outcome.words, outcome
    assert "cuml fails parity" in outcome.out + outcome.err
    ours, theirs = (run["stages"][0] for run in stored("out")["runs"])
    assert ours["unconverged"] == [[0, 0, 0], [0, 0, 0], [2, 2, 2]] and ours["must_converge"]
    assert ours["correct"][:2] == theirs["correct"][:2]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("no-driver", "cudaErrorInsufficientDriver.*install an NVIDIA driver"),
        ("cuml-import-ImportError", "cuML cannot be imported.*pip install"),
        ("cuml-import-OSError", "libcuml.so"),
        ("cuml-import-RuntimeError", "libcuml.so"),
    ],
)
def test_it_says_why_it_cannot_run(monkeypatch, fault, message):
    monkeypatch.setenv("FAKE_GPU", fault)
    with pytest.raises(BackendUnavailableError, match=message):
        backend("cuml")


@pytest.mark.parametrize(
    ("error", "message"), [("MemoryError", "free the GPU"), ("RuntimeError", "NaN")]
)
def test_a_failed_fit_names_its_cell(monkeypatch, error, message):
    monkeypatch.setenv("FAKE_GPU", f"cuml-fit-{error}")
    with pytest.raises(BackendError, match=f"C=2, gamma=1, fold 1: .*{message}"):
        fit_all(backend("cuml"), krk_problem(300), [rbf(2.0, 1.0)])


@pytest.mark.slow
def test_a_benchmark_keeps_cumls_allocator_out_of_other_processes(
    cli, fake_cupy, monkeypatch, no_plots
):
    monkeypatch.setenv("FAKE_GPU", "allow-float32")
    backends = "batch-cpu,cuml,cuml-f32,tests.plugins:OnCupysAllocator,sklearn"
    outcome = cli("bench", "--backends", backends, "--device", 1, *SMALL, "--out", "out")
    assert outcome.status == 0, outcome
    results = stored("out")
    assert [c["backend"] for c in results["parity"]["comparisons"]] == backends.split(",")[:4]
    cuml = results["runs"][1]
    assert cuml["environment"]["gpu"].startswith("Fake GPU 1") and cuml["peak_device_bytes"] > 0
    assert "cuml searched" in outcome.words and "on the GPU Fake GPU 1" in outcome.words
    assert "No GPU" not in outcome.words


def test_a_gpu_backend_named_without_a_gpu_is_an_error_and_no_cpu_run(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("FAKE_GPU", "no-driver")
    outcome = cli("run", "--backend", "cuml", *SMALL)
    assert outcome.status == 1 and "install an NVIDIA driver" in outcome.err
    assert list(tmp_path.iterdir()) == []


def test_more_classes_are_fitted_pair_by_pair_and_evaluated_on_the_device(fake_cupy):
    problem, cuml, sklearn = unequal_classes(300), backend("cuml"), backend("sklearn")
    ours, theirs = (
        counts(b, problem, fit_all(b, problem, GRID.cells(RBF_KERNEL)), GRID)
        for b in (cuml, sklearn)
    )
    assert np.abs(np.subtract(ours.correct, theirs.correct)).max() <= 1
    scores = cuml.open(problem).refit(rbf(1.0, 0.5)).score(problem.x)
    assert evaluate(fake_cupy.asarray(problem.y), scores) == evaluate(problem.y, scores.get())


def test_the_cache_of_a_large_gpu_stays_within_an_int(fake_cupy, monkeypatch):
    monkeypatch.setenv("FAKE_GPU_BYTES", str(80 * 10**9))
    cuml, problem = backend("cuml"), krk_problem(300)
    cuml.open(problem)
    svc = cuml.new_svc(50_000, C=1.0, gamma=1.0)
    svc.fit(fake_cupy.asarray(problem.x), fake_cupy.asarray(problem.y))
    assert 0.99 * 2**31 < sys.modules["cuml.svm"].fits[-1]["cache_size"] * 2**20 / 8 < 2**31
