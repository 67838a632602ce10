"""Building the CPU solver, and keeping what was built."""

import os
import subprocess
import sys
import threading
import time
from dataclasses import replace

import numpy as np
import pytest

from krkgpu.solver.cpu import machine_code, trial
from krkgpu.solver.cpu.state import Batch, Chain, Face
from krkgpu.support.errors import BackendError
from tests.support import ROOT, SMALL, start_command


@pytest.fixture
def builds(monkeypatch, tmp_path):
    """Have an empty cache, and a compiler that takes a moment and notes each call."""
    code, calls = machine_code._cached_code(), []

    def build():
        calls.append(code)
        time.sleep(0.2)
        return code

    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(machine_code, "build", build)
    return calls


def test_a_damaged_cache_is_built_again(builds, tmp_path):
    assert machine_code._cached_code() == machine_code._cached_code() == builds[0]
    [path] = tmp_path.glob("*.bin")
    for damaged in (path.read_bytes()[:5000], b"", path.read_bytes()[:-1] + b"x"):
        path.write_bytes(damaged)
        assert machine_code._cached_code() == builds[0]
    assert len(builds) == 4


def test_of_several_that_start_together_only_one_compiles(builds):
    threads = [threading.Thread(target=machine_code._cached_code) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(builds) == 1


def test_the_name_of_the_cache_changes_with_the_code_that_writes_it(monkeypatch, tmp_path):
    """So nothing that an earlier release wrote, poisoned or not, is ever loaded."""
    monkeypatch.setattr(machine_code, "_HERE", tmp_path)
    names = set()
    for text in ("old", "new"):
        (tmp_path / "machine_code.py").write_text(text, "utf-8")
        names.add(machine_code.cache_files()[0].name)
    assert len(names) == 2


def test_the_quick_route_works_on_this_numba(tmp_path):
    command = [sys.executable, "-m", "krkgpu.solver.cpu.build", tmp_path / "code"]
    subprocess.run(command, check=True, cwd=ROOT)
    assert (tmp_path / "code").stat().st_size > 10_000


NOISY_AND_CHANGED = """
import atexit, sys
print("Welcome!", flush=True)
atexit.register(print, "Goodbye!")
if "krkgpu.solver.cpu.build" in sys.orig_argv and "--plain" not in sys.orig_argv:
    import numba.core.codegen
    del numba.core.codegen.JITCPUCodegen.set_env
    open("tried", "w").close()
"""


def test_a_run_survives_a_python_that_prints_and_a_numba_that_has_changed(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(NOISY_AND_CHANGED, encoding="utf-8")
    paths = os.pathsep.join([str(tmp_path), str(ROOT)])
    process = start_command(
        "run", *SMALL, "--backend", "batch-cpu", PYTHONPATH=paths, NUMBA_CACHE_DIR=str(tmp_path)
    )
    _, errors = process.communicate()
    assert process.returncode == 0 and "Welcome!" in errors and (tmp_path / "tried").exists()
    [path] = tmp_path.glob("*.bin")
    assert b"Welcome" not in path.read_bytes() and b"Goodbye" not in path.read_bytes()


def test_code_that_solves_wrongly_fails_its_trial(monkeypatch):
    solve_all = trial.solve_all

    def with_half_the_gamma(solver, tasks, coefficients):
        return solve_all(solver, [replace(tasks[0], kernel=trial.Kernel(0.25))], coefficients)

    monkeypatch.setattr(trial, "solve_all", with_half_the_gamma)
    with pytest.raises(RuntimeError, match="misses its certificate"):
        trial.certify_small_fit()


def test_a_failure_on_a_newer_numba_is_one_error_that_names_the_cure(monkeypatch, tmp_path):
    (tmp_path / "numba.py").write_text("raise SystemExit('all has changed')", "utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(machine_code, "TESTED_NUMBA", (0, 50))
    with pytest.raises(BackendError, match=r'\(all has changed\); Numba .* install "numba<0.51"'):
        machine_code.build()


def test_what_compiled_code_is_given_must_have_the_right_type():
    for wrong in (np.zeros(4, np.float32), np.zeros(8)[::2], np.zeros(4, np.int64)):
        with pytest.raises(TypeError, match="c_values must be a contiguous array of float64"):
            Batch(c_values=wrong)
    with pytest.raises(TypeError, match="batch must be a Batch"):
        Chain(batch=Face())
    with pytest.raises(Exception, match="expected LP_Scoring"):
        machine_code.load_solver().list_terms(Face())


PAST_THE_END = """
from krkgpu.solver.cpu import allocation
from tests.support import *
allocation.Chain = lambda lengths, kind=allocation.Chain, **rest: kind(lengths | {"y": 99}, **rest)
fit_all(backend("batch-cpu"), random_problem(100), [rbf(1.0, 1.0)])
"""


def test_the_solver_keeps_within_its_arrays():
    """Run some of its tests on a build that checks every access, and see that the check works."""
    environment = {**os.environ, "KRKGPU_CHECK_BOUNDS": "1"}
    files = ["solver/test_cpu_threads.py", "solver/test_cpu.py", "svm/test_sparse.py"]
    files.append("solver/test_cpu_regression.py")
    chosen = "threads or awkward or limit or certificate or duplicates or sparse"
    command = [sys.executable, "-m", "pytest", "-q", "-k", f"({chosen}) and not gpu and not cuml"]
    command += [f"tests/{name}" for name in files]
    subprocess.run(command, check=True, cwd=ROOT, env=environment)
    faulty = [sys.executable, "-c", PAST_THE_END]
    assert subprocess.run(faulty, cwd=ROOT).returncode == 0  # The padding hides it.
    assert subprocess.run(faulty, cwd=ROOT, env=environment).returncode not in (0, 1)
