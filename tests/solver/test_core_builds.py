"""The builds of the C++ core: one for each instruction set, and one under the sanitizers."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from krkgpu.solver.cpu import build, library
from krkgpu.solver.cpu.structs import Model, Task
from krkgpu.support.errors import BackendUnavailableError
from tests.support import ROOT, SMALL, built_once, copy_folder, needs, start_command

CERTIFY_AND_HASH = """
import hashlib
from scipy import sparse
from krkgpu.solver.cpu.library import instruction_set
from tests.support import *
digest = hashlib.sha256()
cells = [rbf(1.0, 0.05), rbf(300.0, 0.05), rbf(1.0, 30.0), Cell(1.0, Kernel(0.1, "poly", 3, 1.0))]
for problem in (random_problem(1300, 5), random_problem(1100, 37), unequal_classes(203)):
    fits = fit_all(backend("batch-cpu", jobs=1), problem, cells)
    assert_certified(problem, fits)
    for part in fits:
        digest.update(part.coefficients.tobytes() + part.scores.tobytes())
large = random_problem(6100, 9)
[fit] = backend("batch-cpu", jobs=1).solve(large, cells[:1])
assert_certified(large, [fit])
digest.update(fit.coefficients.tobytes())
print(instruction_set(), digest.hexdigest())
"""


@pytest.mark.slow
def test_every_instruction_set_is_certified_and_those_that_fuse_have_the_same_bits():
    digests = {}
    for name in library.usable_instruction_sets():
        environment = {**os.environ, library.VARIABLE: name}
        command = [sys.executable, "-c", CERTIFY_AND_HASH]
        used, digests[name] = subprocess.check_output(command, cwd=ROOT, env=environment).split()
        assert used.decode() == name
    digests.pop("baseline", None)
    assert len(set(digests.values())) <= 1


def test_an_instruction_set_that_the_processor_lacks_is_refused():
    process = start_command("run", *SMALL, "--backend", "batch-cpu", KRKGPU_INSTRUCTIONS="mmx")
    _, errors = process.communicate()
    assert process.returncode and "Traceback" not in errors
    assert "KRKGPU_INSTRUCTIONS must be one of" in errors


@pytest.fixture
def checkout(monkeypatch, tmp_path):
    """Have the build read a copy of the sources, and return that."""
    monkeypatch.setattr(build, "SOURCES", copy_folder(build.SOURCES, tmp_path / "core"))
    monkeypatch.setattr(build, "LIBRARIES", tmp_path / "lib")
    return build.SOURCES


def test_a_checkout_builds_again_only_when_the_source_has_changed(checkout):
    built = library.library_file(build.PROCESSOR).stat()
    assert library.library_file(build.PROCESSOR).stat().st_mtime_ns == built.st_mtime_ns
    (checkout / "processor.cpp").write_text("#error A slip.\n", "utf-8")
    with pytest.raises(BackendUnavailableError, match="A slip"):
        library.library_file(build.PROCESSOR)


def test_without_a_compiler_the_error_names_the_remedy(checkout, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setitem(sys.modules, "ziglang", None)
    with pytest.raises(BackendUnavailableError, match="pip install ziglang"):
        library.library_file(build.PROCESSOR)


def test_what_the_core_is_given_must_have_the_right_type():
    for wrong in (np.zeros(4, np.float32), np.zeros(8)[::2], np.zeros(4, np.int64)):
        with pytest.raises(TypeError, match="c_values must be a contiguous array of float64"):
            Task(c_values=wrong)
    with pytest.raises(Exception, match="expected LP_Task"):
        library.core().advance(None, Model(), 1)


PAST_THE_END = """
import tests.conftest
from krkgpu.solver.cpu import chains
from tests.support import *
chains.padded = lambda rows: 96
fit_all(backend("batch-cpu"), random_problem(100), [rbf(1.0, 1.0)])
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the sanitizers are set up for Linux")
def test_under_the_sanitizers_with_every_span_checked(tmp_path_factory):
    needs(shutil.which("g++"), "g++")
    options = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    options += ["-DKRKGPU_CHECK_BOUNDS"]
    options += build.Target.here().instruction_sets[library.instruction_set()]
    compiler = build.Compiler(["g++"], ["g++"])
    source = build.SOURCES / "interface.cpp"
    runtime = subprocess.check_output(["g++", "-print-file-name=libasan.so"], text=True).strip()
    environment = {
        **os.environ,
        "CORE_UNDER_TEST": str(built_once(tmp_path_factory, "checked", source, options, compiler)),
        "LD_PRELOAD": runtime,
        "ASAN_OPTIONS": "detect_leaks=0",  # Python keeps much until it ends.
    }
    files = ["test_cpu_threads.py", "test_cpu.py", "test_solve.py", "test_large.py"]
    chosen = ["table", "votes", "huge_jump", "duplicates", "sum_other", "sparse and points"]
    chosen += ["scans", "bound and 9-", "other_kernels and regression", "very_wide"]
    chosen += ["sparse and rows and same_bits", "chain_along_nu"]
    command = [sys.executable, "-m", "pytest", "-q", "-k", " or ".join(chosen)]
    command += [f"tests/solver/{name}" for name in files]
    command.append("tests/estimators/test_nu.py")
    subprocess.run(command, check=True, cwd=ROOT, env=environment)
    faulty = subprocess.run([sys.executable, "-c", PAST_THE_END], cwd=ROOT, env=environment)
    assert faulty.returncode < 0  # It was stopped by a signal.
