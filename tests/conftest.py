import contextlib
import io
import logging
import os
import signal
import sys
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from krkgpu.benchmarking.harness import judging, runner
from krkgpu.cli.main import main
from krkgpu.solver.cpu import library
from krkgpu.solver.cpu.build import PROCESSOR
from tests import forked_workers
from tests.support import FAKES, SMALL

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

if checked_core := os.environ.get("CORE_UNDER_TEST"):  # test_core_builds.py sets this.
    library_file = library.library_file
    library.library_file = lambda name: library_file(name) if name == PROCESSOR else checked_core


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def words(self):
        """Standard output, whatever its line breaks and column widths."""
        return " ".join(self.out.split())

    def refusal(self):
        """Return the one line with which bad input was refused."""
        errors = [line for line in self.err.splitlines() if line.startswith("error: ")]
        assert (self.status, len(errors)) == (2, 1), self
        assert self.err.endswith(errors[0] + "\n") and "Traceback" not in self.err
        return errors[0]


@pytest.fixture(scope="session")
def cli():
    def run(*arguments):
        out, err = io.StringIO(), io.StringIO()
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            status = main([str(argument) for argument in arguments])
        for number, handler in handlers.items():
            signal.signal(number, handler)
        logging.getLogger("krkgpu").handlers.clear()
        return Outcome(status, out.getvalue(), err.getvalue())

    return run


@pytest.fixture(scope="session", autouse=True)
def idle_machine():
    """Tests that run in parallel disturb one another, which must not change what they print."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("krkgpu.benchmarking.timing.load.cpu_pools", dict)
        yield


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def quick_workers():
    with pytest.MonkeyPatch.context() as patch:
        if sys.platform == "linux":  # Elsewhere a fork is unsafe, or does not exist.
            patch.setattr("krkgpu.support.worker._launch", forked_workers.launch)
        yield


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session", autouse=True)
def no_references():
    """Fitting them takes longer than a small search."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "is_to_be_judged", lambda *given: False)
        yield


@pytest.fixture
def with_references(monkeypatch):
    monkeypatch.setattr(runner, "is_to_be_judged", judging.is_to_be_judged)


@pytest.fixture
def no_plots(monkeypatch):
    """Drawing takes longer than a small search."""
    monkeypatch.setattr("krkgpu.benchmarking.report.publish.draw_pictures", lambda results: [])


@pytest.fixture(scope="session")
def benchmark_folder(cli, tmp_path_factory):
    """A finished benchmark of two backends, not to be changed, and what it printed."""
    folder = tmp_path_factory.mktemp("bench")
    arguments = ["--backends", "batch-cpu,sklearn", *SMALL, "--refine", "--folds", "2"]
    outcome = cli("bench", *arguments, "--out", folder)
    assert outcome.status == 0, outcome
    return folder, outcome


@pytest.fixture
def cupy():
    """The real CuPy, with a real GPU."""
    cupy = pytest.importorskip("cupy", reason="CuPy is not installed")
    if not cupy.is_available():
        pytest.skip("there is no NVIDIA GPU")
    return cupy


@pytest.fixture
def fake_cupy(monkeypatch, tmp_path_factory):
    """Make the fakes of CuPy and cuML the ones that this process and its children import."""
    if sys.platform != "linux":
        pytest.skip("the fake of a GPU needs Linux, with g++ and NVRTC")

    def take_gpu_modules():
        names = [name for name in sys.modules if name.split(".")[0] in ("cupy", "cuml")]
        return {name: sys.modules.pop(name) for name in names}

    builds = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:  # The workers share what g++ has built.
        builds = builds.parent
    monkeypatch.setenv("FAKE_GPU_CACHE", str(builds))
    real = take_gpu_modules()
    monkeypatch.syspath_prepend(FAKES)
    import cupy

    yield cupy
    take_gpu_modules()
    sys.modules.update(real)
