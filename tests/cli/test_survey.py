"""The survey of a host, and the one file that it leaves."""

import json
import sys
from pathlib import Path

import pytest

from krkgpu.backends import registry
from krkgpu.cli import surveying
from tests.support import FAKES, posix_only

FILE = "krkgpu-survey.json"


def only_these_backends(monkeypatch, *names):
    monkeypatch.setattr(registry, "BACKENDS", {name: registry.BACKENDS[name] for name in names})


def test_a_gpu_without_a_driver_is_in_the_file_beside_the_results(cli, monkeypatch):
    monkeypatch.syspath_prepend(FAKES)  # Only the survey's own processes import CuPy.
    monkeypatch.setenv("FAKE_GPU", "no-driver")
    only_these_backends(monkeypatch, "batch-gpu", "batch-cpu")
    outcome = cli("survey", "--quick")
    assert outcome.status == 1 and "error: self-test of batch-gpu: " in outcome.err
    assert [path.name for path in Path().iterdir()] == [FILE]
    runs = json.loads(Path(FILE).read_bytes())["runs"]
    assert {run["backend"]: run["status"] for run in runs} == {
        "batch-cpu": "ok",
        "batch-gpu": "failed",
    }

    report = cli("report", FILE).words
    assert "FAILED: batch-gpu" in report and "cudaErrorInsufficientDriver" in report
    assert "self-test of batch-cpu ok" in report and "instruction set" in report
    assert "batch-cpu" in cli("report", FILE, "--format", "csv").out
    assert "batch-cpu" in cli("compare", FILE, FILE).out
    assert "--force" in cli("survey").refusal()


@pytest.mark.parametrize(
    ("program", "seconds", "expected"),
    [
        ("raise ArithmeticError('wrong <b>')", 60, "batch-gpu: ArithmeticError: wrong <b>"),
        ("import time; time.sleep(600)", 0.2, "batch-gpu: it did not finish in 0.2 s"),
        pytest.param("import os; os.abort()", 60, "Fatal Python error: Aborted", marks=posix_only),
    ],
)
def test_a_survey_without_results_still_says_what_happened(
    cli, monkeypatch, program, seconds, expected
):
    def run_instead(name, backend, device, seconds):
        assert "was stopped during this step" in Path(FILE).read_text("utf-8")
        return surveying._run_step(name, [sys.executable, "-c", program], seconds)

    only_these_backends(monkeypatch, "batch-gpu")
    monkeypatch.setattr(surveying, "_test_backend", run_instead)
    assert cli("survey", "--timeout", seconds).status == 1
    assert expected in cli("report", FILE).words
    assert "<b>" not in cli("report", FILE, "--format", "html").out
    assert "has no results" in cli("compare", FILE, FILE).refusal()
    assert "has no results" in cli("report", FILE, "--format", "csv").refusal()
