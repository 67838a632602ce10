"""Times that were disturbed or handed back. The readings of the machine are all made up."""

import csv
import io
import itertools
import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from krkgpu.benchmarking.harness.journal import Journal
from krkgpu.benchmarking.report.documents.suite import compose_suite
from krkgpu.benchmarking.report.formats.render import as_text
from krkgpu.benchmarking.results import OK, Load, Run, load_results
from krkgpu.benchmarking.suites.suite import Listed, Record, Suite
from krkgpu.benchmarking.timing import load
from krkgpu.benchmarking.timing.load import LoadMeter, Usage
from krkgpu.benchmarking.timing.marks import explain_marks, marks_of
from krkgpu.support.machine import CpuPool, cpu_pools
from tests.support import SMALL, stored

BUSY, CALM = Load(2, 0.9, disturbed=True), Load(2, 0.01, disturbed=False)
BUSY_SENTENCE = "was disturbed: other processes took 0.90 of the 2 cores that it could use"


@pytest.mark.parametrize(
    ("jobs", "seconds", "ours", "pools", "expected"),
    [
        # A pool is its cores, and how many of them were in use.
        pytest.param(2, 10, 1.9, [(2, 1.95)], Load(2, 0.05, False), id="idle"),
        pytest.param(2, 10, 1.3, [(2, 2)], Load(2, 0.7, True), id="one of two is busy"),
        pytest.param(16, 10, 15.05, [(16, 16)], Load(16, 0.95, True), id="one of 16 is busy"),
        pytest.param(128, 10, 127, [(128, 128)], Load(128, 1, False), id="one of 128 is busy"),
        pytest.param(1, 10, 1, [(16, 9)], Load(1, 0, False), id="cores are spare"),
        pytest.param(1, 10, 0.5, [(16, 16)], Load(1, 0.5, True), id="none is spare"),
        pytest.param(64, 10, 1, [(2, 2)], Load(2, 1, True), id="more jobs than cores"),
        pytest.param(2, 10, 2, [(64, 40), (2, 2)], Load(2, 0, False), id="a container's host"),
        pytest.param(2, 10, 1, [(64, 2), (2, 2)], Load(2, 1, True), id="a shared quota"),
        pytest.param(2, 0.03, 1, [(2, 2)], Load(2, 1, False), id="within the ticks"),
        pytest.param(2, 10, 2, [(2, 0)], Load(2, 0, False), id="a sandbox counts nothing"),
    ],
)
def test_what_counts_as_disturbed(jobs, seconds, ours, pools, expected):
    def usage(wall):
        used = {str(k): CpuPool(cores, busy * wall) for k, (cores, busy) in enumerate(pools)}
        return Usage(wall, ours * wall, used)

    meter = LoadMeter(jobs, list)
    meter.add(usage(100), usage(100 + seconds))
    assert meter.load() == expected


def test_the_backends_processes_and_their_finished_children_are_ours(monkeypatch):
    def ended():
        raise psutil.NoSuchProcess(1)

    spent = SimpleNamespace(user=1, system=2, children_user=4, children_system=8)
    family = [SimpleNamespace(cpu_times=lambda: spent), SimpleNamespace(cpu_times=ended)]
    monkeypatch.setattr("time.process_time", lambda: 16)
    assert load.read_usage(family).our_seconds == 31


def test_the_pools_are_the_affinity_and_each_quota(tmp_path, monkeypatch):
    files = {
        "proc/self/cgroup": "3:cpu,cpuacct:/old\n0::/jobs/mine\n",
        "sys/fs/cgroup/jobs/cpu.max": "150000 100000\n",
        "sys/fs/cgroup/jobs/cpu.stat": "usage_usec 7000000\nuser_usec 1\n",
        "sys/fs/cgroup/jobs/mine/cpu.max": "max 100000\n",
        "sys/fs/cgroup/jobs/mine/cpu.stat": "usage_usec 1\n",
        "sys/fs/cgroup/cpu/old/cpu.cfs_quota_us": "300000\n",
        "sys/fs/cgroup/cpu/old/cpu.cfs_period_us": "100000\n",
        "sys/fs/cgroup/cpuacct/old/cpuacct.usage": "9000000000\n",
        "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1\n",
        "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
        "sys/fs/cgroup/cpuacct/cpuacct.usage": "1\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    cores = [SimpleNamespace(user=n, system=1, steal=2, idle=50, iowait=50) for n in (10, 20, 30)]
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setattr(psutil, "cpu_times", lambda percpu: cores)
    monkeypatch.setattr(psutil, "Process", lambda: SimpleNamespace(cpu_affinity=lambda: [0, 2]))
    assert list(cpu_pools(tmp_path).values()) == [(2, 46), (3, 9), (1.5, 7)]
    monkeypatch.setattr("sys.platform", "darwin")
    assert cpu_pools(tmp_path / "nothing") == {"affinity": (3, 69)}


def test_a_median_is_marked_once_it_may_be_a_disturbed_sample():
    def run(*samples):
        return Run("sklearn", 0, 100, load=list(samples))

    assert marks_of(run(BUSY, CALM)) == marks_of(run(BUSY, BUSY, CALM)) == ["disturbed"]
    assert marks_of(run(BUSY, CALM, CALM)) == marks_of(run()) == explain_marks([run(CALM)]) == []
    assert "disturbed in 1 of 3 searches" in explain_marks([run(BUSY, CALM, CALM)])[0]


def test_a_disturbed_turn_is_marked_wherever_its_time_is_shown(cli, monkeypatch, no_plots):
    readings, family_sizes = itertools.count(), []

    def read_usage(family):
        """The first two readings are of the first backend's turn."""
        number = next(readings)
        family_sizes.append(len(family))
        others = 0.9 * max(0, number - 2)
        return Usage(number, number, {"affinity": CpuPool(2, number + others)})

    monkeypatch.setattr(load, "read_usage", read_usage)
    outcome = cli("bench", "--backends", "batch-cpu,sklearn", *SMALL, "--jobs", 2, "--out", "out")
    ours, theirs = load_results(Path("out")).runs
    assert outcome.status == 0 and (ours.load, theirs.load) == ([Load(2, 0, False)], [BUSY])
    assert min(family_sizes) >= 2
    assert f"The time of sklearn {BUSY_SENTENCE}." in outcome.words
    assert "s (disturbed)." in outcome.words and "x (disturbed) sklearn disturbed" in outcome.words
    for form in ("md", "html", "latex"):
        assert "x (disturbed)" in cli("report", "out", "--format", form).out
    ours, theirs = csv.DictReader(io.StringIO(cli("report", "out", "--format", "csv").out))
    assert (ours["time_marks"], ours["speed_up_marks"]) == ("", "disturbed")
    assert (theirs["time_marks"], theirs["cores_taken"]) == ("disturbed", "0.9")


@pytest.mark.slow
def test_the_gate_of_compare_says_that_the_time_was_disturbed(cli, benchmark_folder):
    results = stored(benchmark_folder[0])
    results["runs"][0]["seconds"]["search"][0] *= 2
    results["runs"][0]["load"] = [vars(BUSY)]
    Path("results.json").write_text(json.dumps(results))
    outcome = cli("compare", benchmark_folder[0], "results.json", "--max-slowdown", 1.5)
    assert outcome.status == 1 and f"NEW: The time of batch-cpu {BUSY_SENTENCE}" in outcome.err
    assert "2.00 (disturbed)" in outcome.words
    outcome = cli("compare", "results.json", benchmark_folder[0], "--max-slowdown", 1.5)
    assert outcome.status == 0 and f"OLD: The time of batch-cpu {BUSY_SENTENCE}" in outcome.words


def suite_text(folder, seconds, baseline_load):
    results = load_results(folder)
    ours, theirs = results.runs
    runs = [
        replace(ours, seconds={"search": [seconds]}),
        replace(theirs, seconds={"search": [10]}, load=[baseline_load]),
    ]
    record = Record(1, "0", "one", [Listed("krk", "chess", OK)])
    suite = Suite(record, {"krk": replace(results, runs=runs)})
    return " ".join(as_text(compose_suite(suite, short=True)).split())


def test_a_suite_marks_its_ratios_and_recommends_no_backend_of_two_alike(benchmark_folder):
    text = suite_text(benchmark_folder[0], 2, BUSY)
    assert "krk 5.00x (disturbed)" in text and "Geometric mean 5.00x (disturbed)" in text
    assert "Use batch-cpu" in text and BUSY_SENTENCE in text
    text = suite_text(benchmark_folder[0], 9, CALM)
    assert "cannot be told apart" in text and "Use " not in text and "disturbed" not in text


@pytest.mark.slow
def test_timed_fits_that_were_handed_back_are_counted_even_after_resuming(
    cli, monkeypatch, no_plots
):
    monkeypatch.setattr(Journal, "discard", lambda journal: None)
    backends = ["--backends", "tests.benchmarking.harness.handing_back:HandsBack,batch-cpu"]
    command = ["bench", *backends, *SMALL, "--jobs", 1, "--out", "out"]
    outcome = cli(*command)
    expected = [{"coarse": 45, "search": 45, "refit": 1}, {}]
    assert [run["handed_back"] for run in stored("out")["runs"]] == expected
    assert "x (handed back)" in outcome.words and "handed 46 timed fits back" in outcome.words
    assert "HandsBack: It was given <b>dense</b> rows." in outcome.words
    assert "<b>dense" not in Path("out/report.html").read_text("utf-8")
    assert "resumed, handed back" in cli(*command, "--resume").words
    assert [run["handed_back"] for run in stored("out")["runs"]] == expected
