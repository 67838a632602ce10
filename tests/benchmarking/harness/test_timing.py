"""The clock, repeats, sweeps and threads."""

import time
from pathlib import Path

import numpy as np
import pytest

from krkgpu.backends.libraries.baseline import Sklearn
from krkgpu.benchmarking.harness.journal import Journal
from krkgpu.benchmarking.report.sections.speed import growth_exponent, overtakings, ratio_interval
from krkgpu.benchmarking.results import load_results
from krkgpu.benchmarking.timing.clock import timed
from krkgpu.support.machine import memory_left_in_control_groups
from krkgpu.support.resources import Resources
from krkgpu.tables.generated.synthetic import generated
from tests.support import SMALL, krk_problem, stored


class LateDevice(Sklearn):
    busy_until = 0.0

    def launch(self):
        self.busy_until = time.perf_counter() + 0.2

    def synchronize(self):
        self.waits.append(max(0.0, self.busy_until - time.perf_counter()))
        time.sleep(self.waits[-1])


def test_the_clock_waits_for_the_device_before_both_readings():
    device = LateDevice(Resources(1))
    device.waits = []
    device.launch()
    assert timed(device, device.launch)[1] >= 0.2 and len(device.waits) == 2


def test_the_baseline_can_cache_its_whole_kernel():
    sklearn = Sklearn(Resources(2, memory=10**10))
    sklearn.open(krk_problem(100))
    assert sklearn.new_svc(20_000, C=1.0).cache_size * 2**20 >= 4 * 20_000**2


@pytest.mark.slow
def test_repeats_take_turns_and_threads_stay_within_the_jobs(cli, monkeypatch, no_plots):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "8")
    monkeypatch.setenv("MARKER", "log")
    turns = []
    monkeypatch.setattr(
        "krkgpu.cli.progress._log_lines", lambda label, total: turns.append(label[:5]) or bool
    )
    backends = ["--backends", "batch-cpu,tests.plugins:Logged"]
    outcome = cli("bench", *backends, *SMALL, "--jobs", 2, "--repeats", 4, "--out", "out")
    assert outcome.status == 0 and turns == ["batch", "tests"] * 4
    assert [len(run["seconds"]["search"]) for run in stored("out")["runs"]] == [4, 4]
    assert "Range (s)" in outcome.words and "x (" in outcome.words
    fits = [line.split() for line in Path("log").read_text().splitlines()]
    assert {threads for _, threads, *_ in fits} == {"1"}
    assert len({worker for worker, *_ in fits[:45]}) <= 2


def test_the_interval_of_a_speed_up_covers_the_truth():
    random = np.random.RandomState(0)
    draws = [
        ratio_interval([*10 * random.lognormal(size=6)], [*random.lognormal(size=6)])
        for _ in range(500)
    ]
    assert 0.93 <= np.mean([low <= 10 <= high for low, high in draws]) <= 0.99
    assert ratio_interval([1, 2, 3], [1, 2, 3]) is None


def test_growth_and_overtaking():
    times = {
        "a": {n: n / 100 for n in (500, 1200, 2000)},
        "b": {n: (n / 1000) ** 2 * 10 for n in (500, 1200, 2000)},
    }
    assert [growth_exponent(seconds) for seconds in times.values()] == pytest.approx([1, 2])
    assert overtakings(times) == [
        "a overtakes b between 500 and 1,200 rows: at about 1,000, by interpolation."
    ]


@pytest.mark.slow
def test_a_sweep_goes_on_past_a_time_out(cli):
    backends = ["--backends", "tests.plugins:Endless,batch-cpu", "--timeout", 4]
    sizes = ["--train-sizes", "200,250,500", "--log2c=3,3,1", "--log2g=-3,-1,2", "--no-refine"]
    outcome = cli("bench", *backends, *sizes, "--out", "out")
    results = stored("out")
    assert outcome.status == 0 and [run["status"] for run in results["runs"]] == [
        *["ok"] * 4,
        "timed_out",
        "ok",
    ]
    assert [c["train_size"] for c in results["parity"]["comparisons"]] == [200, 250]
    assert "timed out at 500 rows" in outcome.words and "Exponent" in outcome.words
    assert "s at 250 rows." in outcome.words and Path("out/differences.png").exists()
    assert Path("out/growth.png").exists() and load_results(Path("out")).main_split == (0, 500)


def test_seeds_give_a_spread(cli, no_plots):
    outcome = cli("run", *SMALL, "--seeds", "0-2,7", "--features", "distances", "--out", "out")
    runs = stored("out")["runs"]
    accuracies = [run["test"]["accuracy"] for run in runs]
    assert [run["seed"] for run in runs] == [0, 1, 2, 7] and len(set(accuracies)) == 4
    summary = f"Accuracy {min(accuracies):.2%} {np.median(accuracies):.2%} {max(accuracies):.2%}"
    assert summary in outcome.words


def test_certify_checks_every_fit_and_shows_where_one_is_inexact(cli):
    grid = ["--train-size", 400, "--log2c=1,17,16", "--log2g=-9,-9,1", "--no-refine"]
    outcome = cli("bench", "--backends", "batch-cpu,sklearn", *grid, "--certify", "--out", "out")
    ours, theirs = stored("out")["runs"]
    assert (ours["certificate"]["fits"], ours["certificate"]["inexact_fits"]) == (11, 0)
    [[low], [high]] = theirs["certificate"]["violations"]["coarse"]
    assert low < 1.1e-3 < high <= theirs["max_kkt_violation"]
    assert "sklearn coarse 1 of 2 17 -9" in outcome.words and Path("out/violations.png").exists()


def test_a_containers_memory_limit_counts(tmp_path):
    files = {
        "proc/self/cgroup": "0::/jobs/mine\n",
        "sys/fs/cgroup/jobs/memory.max": "1000\n",
        "sys/fs/cgroup/jobs/memory.current": "700\n",
        "sys/fs/cgroup/jobs/memory.stat": "anon 500\ninactive_file 200\n",
        "sys/fs/cgroup/jobs/mine/memory.max": "max\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert memory_left_in_control_groups(tmp_path) == [500]


def test_a_backends_traceback_reaches_the_debug_log(cli, monkeypatch, no_plots):
    arguments = ["run", *SMALL, "--backend", "tests.plugins:OutOfMemory", "--jobs", 1]
    assert "Traceback" not in cli(*arguments).err
    monkeypatch.setenv("KRKGPU_DEBUG", "1")
    assert 'raise MemoryError("no room")' in cli(*arguments).err


def test_resuming_a_finished_run_says_what_is_missing(cli):
    arguments = ["run", *SMALL, "--backend", "batch-cpu", "--out", "out", "--resume"]
    assert cli(*arguments).status == 0
    Path("out/roc.png").unlink()
    assert cli(*arguments).status == 0 and Path("out/roc.png").exists()
    Path("out/model.npz").unlink()
    assert "lacks model.npz; use --force" in cli(*arguments).refusal()


def test_a_resumed_run_keeps_its_limit_on_a_face(cli, no_plots):
    """Past the limit a fit goes another way, and so stops at another point."""
    np.savetxt("noise.csv", np.column_stack(generated("noise", 1300, 10)), delimiter=",")
    search = [
        "run",
        "noise.csv",
        "--C",
        512,
        "--gamma",
        0.125,
        "--backend",
        "batch-cpu",
        "--folds",
        2,
    ]
    for folder, memory in (("small", "2.5MB"), ("large", "1GB")):
        assert cli(*search, "--memory", memory, "--out", folder).status == 0
    small = load_results(Path("small"))
    Path("resumed").mkdir()
    Journal.begin(Path("resumed"), small.experiment, small.execution, 2_500_000)
    assert cli(*search, "--memory", "1GB", "--out", "resumed", "--resume").status == 0
    models = [Path(folder, "model.npz").read_bytes() for folder in ("small", "resumed", "large")]
    assert models[0] == models[1] != models[2]
