"""The shipped CUDA source, driven by the shipped host code, with no GPU."""

import importlib.util
import re
import shutil
import sys

import numpy as np
import pytest
from hypothesis import given, settings

from bench import gpu_cost
from krkgpu import SVCSearchCV
from krkgpu.benchmarking.settings import Execution
from krkgpu.benchmarking.timing import clock, processes
from krkgpu.benchmarking.timing import refit as evaluation
from krkgpu.benchmarking.timing.timed_backend import TimedBackend
from krkgpu.cli import doctor
from krkgpu.solver.gpu import compiled as gpu
from krkgpu.solver.gpu import launches
from krkgpu.solver.gpu.entries import Points, RowCache
from krkgpu.solver.gpu.product import has_full_float32
from krkgpu.solver.gpu.source import OPTIONS, cuda_source
from krkgpu.solver.gpu.waves import Part, plan_waves
from krkgpu.solver.source import KernelSource, Measure
from krkgpu.solver.task import Chains, Task
from krkgpu.support.errors import BackendError, BackendUnavailableError
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.problem import Cell
from krkgpu.svm.search import Grid
from tests.solver.gpu_cases import MIXED_CELLS, GpuCases, fingerprint, noisy_regression
from tests.solver.large_cases import LargeCasesOnAGpu
from tests.strategies import awkward_cells, awkward_problems
from tests.support import (
    SMALL,
    assert_certified,
    backend,
    fit_all,
    krk_problem,
    needs,
    random_problem,
    rbf,
    stored,
    unequal_classes,
)


@pytest.fixture(autouse=True)
def harness(fake_cupy):
    needs(shutil.which("g++"), "g++")


class TestOnTheHarness(GpuCases):
    pass


class TestLargeFitsOnTheStandIn(LargeCasesOnAGpu):
    pass


def test_a_gpu_that_multiplies_in_tf32_is_noticed(fake_cupy, monkeypatch):
    assert has_full_float32(fake_cupy)
    monkeypatch.setattr(
        fake_cupy.ndarray, "__matmul__", lambda a, b: a.astype(np.float16).astype(np.float32)
    )
    assert not has_full_float32(fake_cupy)


@pytest.mark.slow
@pytest.mark.parametrize("architecture", [75, 90])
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


def test_a_block_asks_for_no_more_shared_memory_than_an_old_gpu_allows(fake_cupy, monkeypatch):
    monkeypatch.setenv("FAKE_GPU", "pascal")
    problem = random_problem(200)
    assert_certified(problem, fit_all(backend("batch-gpu"), problem, [rbf(64.0, 2.0)]))
    assert max(launch.shared_bytes for launch in fake_cupy._raw.launches) == 48 * 1024


REPORT = "".join(
    f"Compiling entry function '{name}' for 'sm_90'\n"
    "16 bytes stack frame, 8 bytes spill stores, 4 bytes spill loads\nUsed 128 registers\n"
    for name in sorted(gpu_cost.KERNELS)
)


def test_the_cost_reads_the_compilers_report():
    advance = next(gpu_cost.kernel_resources(90, REPORT))
    assert (advance["registers"], advance["spill_bytes"], advance["local_bytes"]) == (128, 8, 16)


@pytest.mark.parametrize("words", ["spill stores", "stack frame", "registers", "entry function"])
def test_the_cost_refuses_a_report_that_it_cannot_read(words):
    with pytest.raises(gpu_cost.UnreadableReportError):
        list(gpu_cost.kernel_resources(90, REPORT.replace(words, "something new")))


def test_the_cost_of_the_fill_grows_with_the_patches_that_an_sm_takes_in_turn(monkeypatch):
    monkeypatch.setenv("FAKE_GPU", "")
    few, many = (gpu_cost.fill_cost(random_problem(n), [Kernel(1.0)]) for n in (1024, 2048))
    assert few.barriers > 0 and few.dependent_reads > 0
    assert many == gpu_cost.total([few] * 4)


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


WATCHED = {
    "a face in shared and global memory": (random_problem(360, features=8), rbf(64.0, 0.5), None),
    "a cache of rows": (random_problem(500, features=20), rbf(4.0, 2.0**-6), 1_700_000),
    "holes in the factor": (random_problem(200), rbf(512.0, 0.5), None),
    "four classes": (unequal_classes(200), rbf(8.0, 0.5), None),
    "a polynomial": (random_problem(150), Cell(8.0, Kernel(0.5, "poly", 3, 1.0)), None),
    "a regression": (noisy_regression(160), rbf(8.0, 0.5), None),
}


@pytest.mark.parametrize("name", WATCHED)
def test_there_is_no_race(monkeypatch, name):
    monkeypatch.setenv("FAKE_GPU", "watch")
    monkeypatch.setattr(launches, "HANDOVER", 10_000)
    problem, cell, memory = WATCHED[name]
    cells = [cell, cell._replace(c=cell.c / 8)]
    assert_certified(problem, fit_all(backend("batch-gpu", memory=memory), problem, cells))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("__syncthreads();  // All have read the pair.", "", "a race in shared memory"),
        ("__syncwarp(ALL_LANES);", "", "a race in"),
        ("__shfl_sync(ALL_LANES, mine,", "__shfl_sync(0xffffu, mine,", "mask"),
    ],
    ids=["a removed barrier", "a removed syncwarp", "a wrong mask"],
)
def test_the_harness_catches(monkeypatch, right, wrong, message):
    assert right in cuda_source()
    monkeypatch.setenv("FAKE_GPU", "watch,unoptimised")
    monkeypatch.setattr(gpu, "cuda_source", lambda: cuda_source().replace(right, wrong))
    with pytest.raises(RuntimeError, match=message):
        fit_all(backend("batch-gpu"), random_problem(200), [rbf(8.0, 2.0)])


def test_the_harness_catches_a_race_between_blocks(fake_cupy, monkeypatch):
    monkeypatch.setenv("FAKE_GPU", "watch")
    code = 'extern "C" __global__ void add(double *sum) { if (threadIdx.x == 0) sum[0] += 1; }'
    add, total = fake_cupy.RawModule(code=code).get_function("add"), fake_cupy.zeros(1)
    add((1,), (32,), (total,))
    with pytest.raises(RuntimeError, match="a race in global memory"):
        add((2,), (32,), (total,))


def test_the_pairs_of_many_classes_share_an_sm(fake_cupy):
    fit_all(backend("batch-gpu"), unequal_classes(200), MIXED_CELLS)
    assert 64 in {each.threads for each in fake_cupy._raw.launches if each.name == "advance"}


def test_a_whole_stage_of_50_000_rows_is_in_flight_on_a_small_gpu():
    n = 50_000
    chains = Chains(
        np.array([0, n]), np.arange(n), np.ones(n), np.ones(n), np.ones(n), np.arange(n // 5)
    )
    tasks = [Task(Kernel(2.0 ** (k // 5)), np.ones(11), chains) for k in range(50)]
    parts = [Part(k, task, range(1), False) for k, task in enumerate(tasks)]
    [wave] = plan_waves(parts, n, 1024, 6 * 10**9)
    assert wave.chains == 50 and 10_000 < wave.cached_rows < 15_000


def test_the_cache_computes_only_missing_rows_and_keeps_those_in_use(fake_cupy):
    x = random_problem(50, features=20).x
    cache = RowCache(
        Points(gpu.CompiledGpu(fake_cupy), KernelSource(x, Measure.SQUARED_DISTANCE)), 3
    )
    for wanted, launched in (([7, 8, 9], 1), ([9, 7], 1), ([40], 2), ([7, 9, 40], 2), ([8], 3)):
        rows = cache.rows_of(np.array(wanted))
        assert cache.rows.get()[rows] == pytest.approx(((x[wanted, None] - x) ** 2).sum(axis=2))
        assert len(fake_cupy._raw.launches) == launched


def test_importing_cuml_leaves_the_solver_its_own_pool(fake_cupy):
    backend("cuml")
    assert fake_cupy.cuda.allocator == "rmm"
    problem = random_problem(100)
    assert_certified(problem, fit_all(backend("batch-gpu"), problem, MIXED_CELLS))


@pytest.mark.parametrize("name", ["batch-gpu", "cuml"])
@pytest.mark.parametrize(
    ("scoring", "accelerators"), [("accuracy", "cub"), ("f1_macro", "cub"), ("roc_auc", "")]
)
@pytest.mark.parametrize("problem", [random_problem(600), unequal_classes(600)], ids=["2", "4"])
def test_nothing_compiles_on_the_clock(
    fake_cupy, monkeypatch, name, scoring, accelerators, problem
):
    monkeypatch.setenv("CUPY_ACCELERATORS", accelerators)
    timed_backend, cells = (
        TimedBackend(),
        [rbf(c, gamma) for gamma in (0.1, 900.0) for c in (0.1, 1, 9)],
    )
    timed_backend.start(name, Execution())
    timed_backend.warm_up(scoring)
    timed_backend.load(problem, scoring, evaluation.TestRows(problem.x + 0.1, problem.y))
    timed_backend.rehearse(Grid("coarse", [-3.0, 0.0], [-3.0]), Kernel(1.0))
    compiled, on_the_clock, timed = fake_cupy.cuda.compiled, [], clock.timed

    def watched(backend, work):
        before, found = len(compiled), timed(backend, work)
        on_the_clock.extend(compiled[before:])
        return found

    monkeypatch.setattr(clock, "timed", watched)
    timed_backend.search(cells)
    timed_backend.refit(cells[2], check=False)
    assert compiled and not on_the_clock


def test_the_peak_of_device_memory_leaves_out_other_backends(fake_cupy):
    timed_backend, problem = TimedBackend(), random_problem(300)
    timed_backend.start("batch-gpu", Execution())
    timed_backend.warm_up("accuracy")
    fake_cupy.cuda.taken_by_others = 400_000_000
    timed_backend.load(problem, "accuracy", evaluation.TestRows(problem.x, problem.y))
    timed_backend.begin_turn()
    timed_backend.search(MIXED_CELLS)
    assert 0 < timed_backend.end_turn() < 100_000_000


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "used"), [("", "2 of 2"), ("card-0-broken", "1 of 2"), ("card-1-wrong", "1 of 2")]
)
def test_a_local_cluster_has_a_worker_for_each_sound_gpu(cli, monkeypatch, no_plots, fault, used):
    pytest.importorskip("distributed", reason="Dask is not installed")
    monkeypatch.setenv("FAKE_GPU", fault)
    options = ["--backend", "batch-gpu", "--scheduler", "local", "--jobs", 5, "--out", "out"]
    outcome = cli("run", *SMALL, *options)
    [run] = stored("out")["runs"]
    assert outcome.status == 0 and run["cross_check"]["passed"], outcome
    assert run["environment"]["GPUs used"] == used and f"{used} GPUs" in outcome.words
    assert ("a GPU that has failed" in outcome.err) == bool(fault)
    for k in range(2):
        assert (f"Fake GPU {k}" in run["environment"]["cluster"]) == (f"card-{k}" not in fault)


@pytest.mark.parametrize("memory", [4_500_000, 12_000_000, 30_000_000])
def test_it_keeps_within_its_budget(fake_cupy, memory):
    cells = [rbf(1.0, gamma) for gamma in (0.01, 0.02, 0.04, 0.08)]
    fits = backend("batch-gpu", memory=memory).open(krk_problem(900)).cross_validate(cells)
    assert sum(1 for _ in fits) == 20
    assert memory / 2 < fake_cupy.get_default_memory_pool().peak <= memory


def test_the_budget_comes_from_the_free_memory_of_the_gpu(fake_cupy, monkeypatch):
    monkeypatch.setenv("FAKE_GPU_BYTES", "7000000")
    assert len(fit_all(backend("batch-gpu"), krk_problem(1000), [rbf(1.0, 0.1)])) == 5
    assert fake_cupy.get_default_memory_pool().peak <= 0.85 * 7e6


def test_a_whole_stage_is_in_flight_and_closing_stops_it(fake_cupy, monkeypatch):
    monkeypatch.setattr(launches, "LAUNCH_CYCLES", 0)
    fits = backend("batch-gpu").open(krk_problem(300)).cross_validate(MIXED_CELLS)
    next(fits)
    fits.close()
    launched = [launch.name for launch in fake_cupy._raw.launches]
    assert launched.count("fill_matrices") == 1 and launched.count("advance") > 2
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
        ("wrong", "the self-test fails at"),
        ("out-of-memory", "free the GPU"),
        ("hangs", "did not finish in 4 s"),
    ],
)
def test_a_gpu_that_fails_its_self_test_is_not_used(monkeypatch, fault, message):
    backend("batch-gpu")  # Compile now, outside the deadline.
    monkeypatch.setenv("FAKE_GPU", fault)
    monkeypatch.setattr(processes, "SELF_TEST_SECONDS", 4 if fault == "hangs" else 120)
    assert message in str(processes.examine("batch-gpu", Execution()).obstacle)


@pytest.mark.slow
def test_doctor_lists_every_backend(cli, monkeypatch):
    monkeypatch.setenv("FAKE_GPU", "cuml-import-OSError")
    monkeypatch.setattr(doctor, "_ROWS", 300)
    monkeypatch.setitem(sys.modules, "sklearnex", None)
    outcome = cli("doctor", "--device", 1)
    assert outcome.status == 0 and "will use batch-gpu" in outcome.words
    for state in ("batch-gpu usable", "batch-cpu usable", "cuml not usable", "sklearn usable"):
        assert state in outcome.words
    assert "batch-cpu is the fastest here" in outcome.words  # The harness is slow.
    assert len(re.findall(r"usable [\d.]+ s", outcome.words)) == 3
    assert "Fake GPU 1" in outcome.words and "libcuml.so" in outcome.words
    assert "intelex not usable" in outcome.words and ".[intelex]" in outcome.words
    assert "no device 2" in cli("run", "--backend", "batch-gpu", "--device", 2, *SMALL).err


def test_auto_takes_a_gpu_that_passes_and_checks_its_winner(cli, monkeypatch, no_plots):
    monkeypatch.setenv("FAKE_GPU", "consumer")
    outcome = cli("run", *SMALL, "--out", "out")
    assert "float64 at 1/64" in outcome.err and "--backend batch-cpu" in outcome.err
    [run] = stored("out")["runs"]
    assert outcome.status == 0 and run["backend"] == "batch-gpu" and run["cross_check"]["passed"]
    assert {"gpu", "driver", "cuda runtime", "cupy"} <= set(run["environment"])
    assert run["peak_device_bytes"] > 0 and run["max_kkt_violation"] <= 1.1e-3


@pytest.mark.slow
def test_a_gpu_that_goes_wrong_after_its_self_test_fails_the_run(
    cli, monkeypatch, no_plots, tmp_path
):
    monkeypatch.setenv("FAKE_GPU", "wrong-later")
    outcome = cli("run", *SMALL, "--out", "out")
    assert outcome.status == 1 and "krkgpu run --backend batch-cpu" in outcome.err
    assert not (tmp_path / "out" / "model.npz").exists()
    problem = krk_problem(500)
    with pytest.raises(BackendError, match="use backend='batch-cpu'"):
        SVCSearchCV([512], [0.5], backend="batch-gpu").fit(problem.x, problem.y)
