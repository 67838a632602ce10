"""Real runs, stopped by signals and by a full disk, and resumed."""

import random
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.support import ROOT, SMALL, posix_only, start_command, stored

pytestmark = posix_only
LONG = ["bench", "--backends", "batch-cpu,tests.plugins:Logged", "--train-size", "700"]
LONG += ["--log2c=1,7,2", "--log2g=-5,1,2", "--folds", "2"]


def wait_for(condition, process=None, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        assert process is None or process.poll() is None, process.communicate()
        time.sleep(0.002)


def assert_gone(family):
    def alive(member):
        try:
            return member.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    assert family
    wait_for(lambda: not any(map(alive, family)), seconds=20)


def lines_of(name):
    return Path(name).read_bytes().count(b"\n") if Path(name).exists() else 0


def answers(folder):
    return [(run["stages"], run["best"], run["test"]) for run in stored(folder)["runs"]]


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    process = start_command(*LONG, "--out", folder, MARKER=str(folder / "log"))
    _, err = process.communicate()
    assert process.returncode == 0, err
    return answers(folder), lines_of(folder / "log")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_signal_in_the_middle_of_a_fit_leaves_no_worker(cli, name):
    arguments = ["run", "--backend", "tests.plugins:Endless", *SMALL]
    process = start_command(*arguments, MARKER="fitting")
    wait_for(Path("fitting").exists, process)
    [folder] = Path("results").iterdir()
    if name == "SIGINT":
        assert "another run is using" in cli("run", *SMALL, "--out", folder, "--force").refusal()
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(getattr(signal, name))
    _, err = process.communicate(timeout=60)  # The fit would take ten minutes.
    assert_gone(family)
    assert {path.name for path in folder.iterdir()} <= {"journal.jsonl", ".lock", ".own-files.json"}
    if name != "SIGKILL":
        assert process.returncode == 130 and "Traceback" not in err
        resume = ["krkgpu", *arguments, "--out", str(folder), "--resume"]
        assert shlex.split(err.splitlines()[-1]) == resume


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0])
def test_killed_at_random_moments_it_resumes_to_the_same_result(
    cli, monkeypatch, uninterrupted, no_plots, seed
):
    chance = random.Random(seed)
    # The first moment falls in the batch backend's search, the second in the other's.
    for entries in (chance.randint(2, 12), chance.randint(20, 80)):
        process = start_command(*LONG, "--out", "out", "--resume", MARKER="log")
        wait_for(lambda entries=entries: lines_of("out/journal.jsonl") >= entries, process)
        process.send_signal(chance.choice([signal.SIGKILL, signal.SIGTERM, signal.SIGINT]))
        process.communicate()
    monkeypatch.setenv("MARKER", "log")
    assert "--resume" in cli(*LONG, "--out", "out").refusal()
    assert (
        "--tol (stored: 0.001; now: 0.01)"
        in cli(*LONG, "--out", "out", "--resume", "--tol", 0.01).refusal()
    )
    saved, fitted = lines_of("out/journal.jsonl"), lines_of("log")
    outcome = cli(*LONG, "--out", "out", "--resume", "--memory", "3GB")
    expected, all_fits = uninterrupted
    assert outcome.status == 0 and answers("out") == expected
    saved_cells = saved - 1 - 15  # The journal also has a heading, and 15 gammas of batch-cpu.
    assert lines_of("log") - fitted == all_fits - 2 * saved_cells
    assert "--memory was not set" in outcome.err and "withheld: resumed" in outcome.words
    assert "as fast as" not in outcome.words and not Path("out/journal.jsonl").exists()
    before = Path("out/results.json").read_bytes()
    assert "nothing is left to do" in cli(*LONG, "--out", "out", "--resume").err
    assert "is finished" in cli(*LONG, "--out", "out", "--resume", "--certify").refusal()
    assert Path("out/results.json").read_bytes() == before


@pytest.mark.slow
@pytest.mark.parametrize("free_bytes", [6000, 200_000])
def test_a_full_disk_loses_nothing(cli, monkeypatch, uninterrupted, no_plots, free_bytes):
    """The disk fills in the middle of a line of the journal, or as the test rows are saved."""
    monkeypatch.setenv("MARKER", "/dev/null")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # The limit would cut .pyc files short.
    limited = (
        f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({free_bytes}, {free_bytes}));"
        "from krkgpu.cli.main import program; program()"
    )
    done = subprocess.run(
        [sys.executable, "-c", limited, *LONG, "--out", "out"], capture_output=True
    )
    assert done.returncode == 1 and b"--resume" in done.stderr and b"Traceback" not in done.stderr
    assert not Path("out/results.json").exists() and not list(Path("out").glob("*.part"))
    assert cli(*LONG, "--out", "out", "--resume").status == 0 and answers("out") == uninterrupted[0]
