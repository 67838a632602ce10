"""What `survey` does: it tests every backend, races those that pass, and writes one file.

Each step is a program of its own, with a deadline. So a GPU that crashes or hangs stops only that
step, and all that it printed is kept.
"""

import csv
import math
import os
import re
import subprocess
import sys
import tempfile
import traceback
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

import psutil

from krkgpu.backends import registry
from krkgpu.backends.self_test import self_test
from krkgpu.benchmarking.report.survey import render_survey
from krkgpu.benchmarking.results import (
    FAILED,
    OK,
    RESULTS_FILE,
    SKIPPED,
    TIMED_OUT,
    Results,
    Run,
    load_results,
)
from krkgpu.benchmarking.suites.survey import Step, Survey, save_survey
from krkgpu.cli.results import exit_status
from krkgpu.support.errors import BackendUnavailableError, InputError, log, require
from krkgpu.support.machine import describe_machine, usable_cores
from krkgpu.support.resources import Resources
from krkgpu.support.text import printable
from krkgpu.support.version import __version__

_SELF_TEST_SECONDS = 300.0  # They cover compiling the CUDA solver.
_DRIVER_SECONDS = 30.0
_UNAVAILABLE = 77  # The exit status of a self-test whose backend cannot run on this host.
_CHARACTERS_KEPT = 20_000  # Of the end of a step's output.
_GPU_PACKAGES = re.compile(r"cupy|cuml|cudf|rmm|cuda|nvidia|numba|intelex", re.IGNORECASE)


def survey_host(out: Path, force: bool, quick: bool, device: int, timeout: float) -> int:
    require(0 < timeout < math.inf, "--timeout", "a positive number of seconds", timeout)
    require(device >= 0, "--device", "0 or more", device)
    if out.is_dir():
        raise InputError(f"{out} is a folder, and --out needs a file")
    if out.exists() and not force:
        raise InputError(f"{out} already exists; use another --out, or --force to replace it")

    record = _SurveyInProgress(out)
    tests = {}
    for backend in registry.BACKENDS:
        name = f"self-test of {backend}"
        record.begin(name)
        tests[backend] = _test_backend(name, backend, device, min(timeout, _SELF_TEST_SECONDS))
        record.end(tests[backend])
    if any(test.status == OK for test in tests.values()):
        record.begin("benchmark")
        record.end(*_race(tests, quick, device, timeout))

    print(render_survey(record.survey, record.results, "text"))
    print(printable(f"The file to send back is {out.absolute()}"), flush=True)
    failed = [step for step in record.survey.steps if step.failed]
    return exit_status([f"{step.name}: {step.reason}" for step in failed])


class _SurveyInProgress:
    """Writes the file around each step, so that it is there even if the host goes down."""

    def __init__(self, path: Path) -> None:
        self._path = path
        created = datetime.now(UTC).isoformat(timespec="seconds")
        self.survey = Survey(created, _describe_host(), steps=[])
        self.results: Results | None = None

    def begin(self, name: str) -> None:
        unfinished = Step(name, FAILED, "the survey was stopped during this step")
        save_survey(self._path, replace(self.survey, steps=[*self.survey.steps, unfinished]), None)
        log.info("Running the %s.", name)

    def end(self, step: Step, results: Results | None = None) -> None:
        self.results = results
        steps = [*self.survey.steps, step]
        self.survey = replace(self.survey, steps=steps, has_results=results is not None)
        save_survey(self._path, self.survey, results)


def _describe_host() -> dict[str, str]:
    names = {package.name for package in metadata.distributions() if package.name}
    relevant = sorted(name for name in names if _GPU_PACKAGES.search(name))
    versions = {name: metadata.version(name) for name in relevant}
    return {"krkgpu": __version__, **describe_machine(), **_describe_gpus(), **versions}


def _describe_gpus() -> dict[str, str]:
    """Ask the driver's own program, which answers even where CuPy does not."""
    query = "--query-gpu=index,name,memory.total,driver_version"
    try:
        step = _run_step("driver", ["nvidia-smi", query, "--format=csv,noheader"], _DRIVER_SECONDS)
    except OSError as error:
        return {"nvidia-smi": str(error.strerror)}
    if step.failed:
        return {"nvidia-smi": " ".join(step.output.split()) or str(step.reason)}
    rows = csv.reader(step.output.splitlines(), skipinitialspace=True)
    return {
        f"GPU {row[0]}": f"{row[1]}, {row[2]}, driver {row[3]}" for row in rows if len(row) == 4
    }


def _test_backend(name: str, backend: str, device: int, seconds: float) -> Step:
    code = f"from {__name__} import run_self_tests; run_self_tests({backend!r}, {device})"
    step = _run_step(name, [sys.executable, "-P", "-c", code], seconds)
    if step.status == SKIPPED and registry.listing(backend).refereed:
        return replace(step, status=FAILED)  # The survey is made for this backend.
    return step


def run_self_tests(name: str, device: int) -> None:
    """Test one backend on classes and on a regression. This is the program of a step."""
    try:
        backend = registry.create(name, Resources(usable_cores(), device=device))
    except BackendUnavailableError as error:
        if error.__cause__:
            traceback.print_exception(error.__cause__)
        print(f"error: {error}")
        sys.exit(_UNAVAILABLE)
    for fact, value in backend.environment().items():
        print(f"{fact}: {value}")
    for regression in (False, True):
        self_test(backend, exact=registry.listing(name).ours, regression=regression)


def _race(
    tests: dict[str, Step], quick: bool, device: int, timeout: float
) -> tuple[Step, Results | None]:
    """Run the benchmark on the backends that passed their self-tests."""
    backends = [name for name, test in tests.items() if test.status == OK]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-P", "-m", "krkgpu", "bench", "--out", folder]
        command += ["--backends", ",".join(backends), f"--device={device}", f"--timeout={timeout}"]
        if quick:
            command.append("--quick")
        # --timeout covers only the searches; this deadline also covers a hang between them.
        step = _run_step("benchmark", command, timeout * (len(backends) + 1))
        if not (Path(folder) / RESULTS_FILE).exists():
            return step, None
        results = load_results(Path(folder))
    seed, size = results.main_split
    left_out = [
        Run(name, seed, size, status=test.status, reason=test.reason)
        for name, test in tests.items()
        if test.status != OK
    ]
    return step, replace(results, runs=[*results.runs, *left_out])


def _run_step(name: str, command: list[str], seconds: float) -> Step:
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "PYTHONFAULTHANDLER": "1",  # A crash then prints where it happened.
        "PYTHONUNBUFFERED": "1",
        "PYTHONIOENCODING": "utf-8",
        "KRKGPU_DEBUG": "1",
    }
    with tempfile.TemporaryFile() as printed:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=printed, stderr=printed, env=environment
        )
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            if process.poll() is None:
                _kill_with_children(process)
        printed.seek(0)
        output = _without_home(printed.read().decode("utf-8", "replace"))[-_CHARACTERS_KEPT:]

    if status == 0:
        return Step(name, OK, None, output)
    if status is None:
        return Step(name, TIMED_OUT, f"it did not finish in {seconds:g} s", output)
    if status < 0:
        return Step(name, FAILED, f"its process was killed by signal {-status}", output)
    reason = _stated_reason(output) or f"its process ended with status {status}"
    return Step(name, SKIPPED if status == _UNAVAILABLE else FAILED, reason, output)


def _kill_with_children(process: "subprocess.Popen[bytes]") -> None:
    """A process that is stuck in the driver may never end, so the wait for it has a limit."""
    with suppress(psutil.Error):
        for child in psutil.Process(process.pid).children(recursive=True):
            with suppress(psutil.Error):
                child.kill()
    process.kill()
    with suppress(subprocess.TimeoutExpired):
        process.wait(_DRIVER_SECONDS)


def _without_home(text: str) -> str:
    """Hide the user's name, which the paths in a traceback may hold."""
    return text.replace(os.path.expanduser("~") + os.sep, "~" + os.sep)


def _stated_reason(output: str) -> str | None:
    """Return krkgpu's own error messages, or else the exception that ends a traceback."""
    if errors := re.findall(r"^error: (.*?)\r?$", output, re.MULTILINE):
        return "; ".join(errors)
    exceptions = re.findall(r"^[\w.]*(?:Error|Exception)\b.*?(?=\r?$)", output, re.MULTILINE)
    return exceptions[-1] if exceptions else None
