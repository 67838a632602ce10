"""The shipped CUDA source, driven by the shipped host code, with no GPU."""

import importlib.util
import shutil

import pytest
from hypothesis import given, settings

from krkgpu import SVCSearchCV
from krkgpu.harness import processes
from krkgpu.harness.settings import Execution
from krkgpu.solver.gpu import launches
from krkgpu.solver.gpu.source import OPTIONS, cuda_source
from krkgpu.support.errors import BackendError, BackendUnavailableError
from tests.solver.gpu_cases import MIXED_CELLS, GpuCases, fingerprint
from tests.strategies import awkward_cells, awkward_problems
from tests.support import SMALL, backend, fit_all, krk_problem, needs, random_problem, rbf, stored


@pytest.fixture(autouse=True)
def harness(fake_cupy, monkeypatch, tmp_path_factory):
    needs(shutil.which("g++"), "g++")
    monkeypatch.setenv("FAKE_GPU_CACHE", str(tmp_path_factory.getbasetemp()))


class TestOnTheHarness(GpuCases):
    pass


@pytest.mark.parametrize("architecture", [75, 80, 86, 89, 90])
def test_the_source_compiles_with_nvrtc(architecture):
    needs(importlib.util.find_spec("cuda") and importlib.util.find_spec("cuda.bindings"), "NVRTC")
    from cuda.bindings import nvrtc

    try:
        _, program = nvrtc.nvrtcCreateProgram(cuda_source().encode(), b"solver.cu", 0, [], [])
    except RuntimeError:
        needs(False, "NVRTC")
    options = [option.encode() for option in (*OPTIONS, "-ftz=true", f"-arch=sm_{architecture}")]
    [status] = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    assert (status, log.decode().strip("\0")) == (nvrtc.nvrtcResult.NVRTC_SUCCESS, "")
    assert nvrtc.nvrtcGetCUBINSize(program)[1] > 0


def in_both_orders(monkeypatch, problem, cells):
    for order in ("forward", "reverse"):
        monkeypatch.setenv("FAKE_GPU", order)
        yield fingerprint(problem, cells)


def test_results_are_the_same_in_forward_and_reverse_order(monkeypatch):
    forward, reverse = in_both_orders(monkeypatch, random_problem(700, features=4), MIXED_CELLS)
    assert forward == reverse


def test_awkward_problems_are_the_same_in_both_orders(monkeypatch):
    @settings(max_examples=40)
    @given(awkward_problems(most_rows=600), awkward_cells)
    def check(problem, cells):
        forward, reverse = in_both_orders(monkeypatch, problem, cells)
        assert forward == reverse

    check()


@pytest.mark.parametrize("comment", ["All have read the pair.", "All have read that line."])
def test_a_removed_barrier_is_caught(monkeypatch, comment):
    barrier = f"__syncthreads();  // {comment}"
    assert barrier in cuda_source()
    monkeypatch.setattr(launches, "cuda_source", lambda: cuda_source().replace(barrier, ""))
    try:
        forward, reverse = in_both_orders(monkeypatch, random_problem(200), [rbf(8.0, 0.5)])
    except RuntimeError as error:
        assert "did not all reach the same barrier" in str(error)
    else:
        assert forward != reverse


@pytest.mark.parametrize("memory", [4_500_000, 12_000_000, 30_000_000])
def test_it_keeps_within_its_budget(fake_cupy, memory):
    cells = [rbf(1.0, gamma) for gamma in (0.01, 0.02, 0.04, 0.08)]
    fits = backend("batch-gpu", memory=memory).open(krk_problem(900)).cross_validate(cells)
    assert sum(1 for _ in fits) == 20
    assert memory / 2 < fake_cupy.get_default_memory_pool().peak <= memory


def test_the_budget_comes_from_the_free_memory_of_the_card(fake_cupy, monkeypatch):
    monkeypatch.setenv("FAKE_GPU_BYTES", "7000000")
    assert len(fit_all(backend("batch-gpu"), krk_problem(1000), [rbf(1.0, 0.1)])) == 5
    assert fake_cupy.get_default_memory_pool().peak <= 0.85 * 7e6


def test_a_whole_stage_is_in_flight_and_closing_stops_it(fake_cupy, monkeypatch):
    monkeypatch.setattr(launches, "LAUNCH_CYCLES", 0)
    fits = backend("batch-gpu").open(krk_problem(300)).cross_validate(MIXED_CELLS)
    next(fits)
    fits.close()
    launched = [launch.name for launch in fake_cupy._raw.launches]
    assert launched.count("fill_rows") == 1 and launched.count("advance") > 2
    assert fake_cupy.get_default_memory_pool().used < 10**5


@pytest.mark.parametrize(
    ("fault", "message"),
    [("no-driver", "install an NVIDIA driver"), ("no-compiler", "does not compile.*pip install")],
)
def test_it_says_why_it_cannot_run(monkeypatch, fault, message):
    monkeypatch.setenv("FAKE_GPU", fault)
    with pytest.raises(BackendUnavailableError, match=message):
        backend("batch-gpu")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("wrong", "fails the certificate"),
        ("out-of-memory", "free the card"),
        ("hangs", "did not finish in 4 s"),
    ],
)
def test_a_card_that_fails_its_self_test_is_not_used(monkeypatch, fault, message):
    backend("batch-gpu")  # Compile now, outside the deadline.
    monkeypatch.setenv("FAKE_GPU", fault)
    monkeypatch.setattr(processes, "SELF_TEST_SECONDS", 4 if fault == "hangs" else 120)
    assert message in str(processes.examine("batch-gpu", Execution()).obstacle)


def test_doctor_lists_every_backend(cli, monkeypatch):
    monkeypatch.setenv("FAKE_GPU", "cuml-import-OSError")
    outcome = cli("doctor", "--device", 1)
    assert outcome.status == 0 and "will use batch-gpu" in outcome.words
    for state in ("batch-gpu usable", "batch-cpu usable", "cuml not usable", "sklearn usable"):
        assert state in outcome.words
    assert "Fake card 1" in outcome.words and "libcuml.so" in outcome.words
    assert "no device 2" in cli("run", "--backend", "batch-gpu", "--device", 2, *SMALL).err


def test_auto_takes_a_card_that_passes_and_checks_its_winner(cli, no_plots):
    outcome = cli("run", *SMALL, "--out", "out")
    [run] = stored("out")["runs"]
    assert outcome.status == 0 and run["backend"] == "batch-gpu" and run["cross_check"]["passed"]
    assert {"gpu", "driver", "cuda runtime", "cupy"} <= set(run["environment"])
    assert run["peak_device_bytes"] > 0 and run["max_kkt_violation"] <= 1.1e-3


def test_a_card_that_goes_wrong_after_its_self_test_fails_the_run(
    cli, monkeypatch, no_plots, tmp_path
):
    monkeypatch.setenv("FAKE_GPU", "wrong-later")
    outcome = cli("run", *SMALL, "--out", "out")
    assert outcome.status == 1 and "krkgpu run --backend batch-cpu" in outcome.err
    assert not (tmp_path / "out" / "model.npz").exists()
    problem = krk_problem(500)
    with pytest.raises(BackendError, match="use backend='batch-cpu'"):
        SVCSearchCV([512], [0.5], backend="batch-gpu").fit(problem.x, problem.y)
