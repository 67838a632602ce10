"""`suite`, and `report`, `compare` and `--resume` on its folders."""

import csv
import json
import re
import shlex
import statistics
from pathlib import Path

import numpy as np
import pytest

from krkgpu.benchmarking.results import DataSummary
from krkgpu.benchmarking.suites.workloads import standard_workloads
from krkgpu.tables.generated.synthetic import generated
from tests.support import SMALL, copy_folder, stored

SUITE = """
log2c = [0, 4, 4]
log2g = "-3,-1,2"
no-refine = true

[[workload]]
train-size = 300

[[workload]]
data = "late data.csv"

[[workload]]
name = "xor"
data = "xor.csv"
train_size = 0.5
drop = [3]
"""
BACKENDS = ["--backends", "batch-cpu,sklearn"]


def write_rows(path):
    np.savetxt(path, np.column_stack(generated("xor", 200, 3)), "%.4f", ",")


@pytest.fixture(scope="module")
def first(cli, tmp_path_factory):
    """A suite of which one file is missing."""
    home = tmp_path_factory.mktemp("suite")
    (home / "mine.toml").write_text("\ufeff" + SUITE, "utf-8")
    write_rows(home / "xor.csv")
    return home, cli("suite", home / "mine.toml", *BACKENDS, "--out", home / "out")


@pytest.mark.slow
def test_a_failed_workload_is_shown_and_stops_no_other(cli, first):
    home, outcome = first
    assert outcome.status == 1 and "error: late-data: " in outcome.err
    ratios = []
    for name in ("krk", "xor"):
        ours, theirs = (run["seconds"]["search"][0] for run in stored(home / "out" / name)["runs"])
        ratios.append(theirs / ours)
    lines = outcome.out.replace(" (disturbed)", "").splitlines()  # The machine may be busy.
    rows = {line[:14].strip(): line.split() for line in lines}
    for name, expected in (
        ("Geometric mean", statistics.geometric_mean(ratios)),
        ("Worst case", min(ratios)),
    ):
        assert float(rows[name][-1].rstrip("x")) == pytest.approx(expected, rel=0.01)
    assert rows["late-data"][-1] == "FAIL" and rows["xor"][-1] == "pass"
    assert "2 of 3 workloads" in outcome.words and "No GPU was measured" in outcome.words
    page = (home / "out" / "report.html").read_text("utf-8")
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert page.count("<img") == 1 and page.count("Test accuracy") == 5
    assert "<h2>xor</h2>\n<p>xor.csv: 200 rows" in page
    assert stored(home / "out" / "xor")["data"]["features"] == 2
    sheet = list(csv.DictReader(cli("report", home / "out", "--format", "csv").out.splitlines()))
    assert [row["workload"] for row in sheet] == ["krk", "krk", "late-data", "xor", "xor"]
    assert "Geometric mean" in cli("report", home / "out", "--format", "latex").out


def test_resuming_does_only_what_is_left_and_compare_uses_what_is_shared(cli, first, no_plots):
    home = copy_folder(first[0], "copy")
    command = ["suite", home / "mine.toml", *BACKENDS, "--out", home / "out"]
    assert "--force" in cli(*command).refusal()
    assert "cannot resume" in cli(*command, "--resume", "--quick").refusal()
    write_rows(home / "late data.csv")
    outcome = cli(*command, "--resume")
    assert outcome.status == 0 and "Parity passed on every workload" in outcome.words
    assert stored(home / "out" / "krk") == stored(first[0] / "out" / "krk")
    assert "FAIL" not in (home / "out" / "report.md").read_text("utf-8")
    outcome = cli("compare", first[0] / "out", home / "out", "--max-slowdown", 1.01)
    assert outcome.status == 0 and "late-data is left out: only NEW has it" in outcome.words
    assert "late-data no longer runs" in cli("compare", home / "out", first[0] / "out").err
    assert "is a suite" in cli("compare", home / "out", home / "out" / "krk").refusal()
    changed = stored(home / "out" / "xor")
    changed["runs"][0]["stages"][0]["correct"][0][0] -= 30
    (home / "out" / "xor" / "results.json").write_text(json.dumps(changed), "utf-8")
    outcome = cli("compare", first[0] / "out", home / "out", "--format", "csv")
    assert outcome.status == 1 and "xor: batch-cpu changed" in outcome.err
    rows = [(row["workload"], row["parity"]) for row in csv.DictReader(outcome.out.splitlines())]
    assert rows[2:] == [("xor", "failed"), ("xor", "passed"), ("late-data", "")]


def edit_runs(folder, **changes):
    results = stored(folder)
    for run in results["runs"]:
        run.update(changes)
    (folder / "results.json").write_text(json.dumps(results), "utf-8")


def test_the_printed_command_times_a_resumed_workload_again_and_no_other(cli, first, no_plots):
    home = copy_folder(first[0], "my copy")
    out = home / "out"
    edit_runs(out / "krk", load=[])
    edit_runs(out / "xor", load=[], resumed=True)
    kept = stored(out / "krk")
    outcome = cli("suite", home / "mine.toml", *BACKENDS, "--out", out, "--resume")
    assert "On xor, the speed-up of batch-cpu is withheld: the run was resumed" in outcome.words
    page = (out / "report.html").read_text("utf-8")
    assert "krkgpu suite mine.toml" in page and "my copy" not in page.partition("<pre>")[2]
    (command,) = re.findall(r"^  krkgpu (.*)", outcome.out, re.MULTILINE)
    outcome = cli(*shlex.split(command.replace("\\", "/")))
    assert "withheld" not in outcome.out and stored(out / "krk") == kept
    assert [run["resumed"] for run in stored(out / "xor")["runs"]] == [False, False]


def test_retiming_needs_a_suite(cli):
    assert "--retime needs --out" in cli("suite", "--retime", "--out", "nothing").refusal()
    assert not Path("nothing").exists()


def test_a_wrong_backend_is_not_recommended(cli, no_plots):
    Path("s.toml").write_text(SUITE.partition("[[workload]]\ndata")[0], "utf-8")
    outcome = cli("suite", "s.toml", "--backends", "tests.plugins:Majority,batch-cpu,sklearn")
    assert outcome.status == 1 and "no answer" in outcome.out
    assert "tests.plugins:Majority is withheld: parity failed." in outcome.words
    assert "Use tests" not in outcome.words and "Majority searched" not in outcome.words


def test_compare_uses_the_seeds_that_both_have(cli, no_plots):
    for name, seeds in (("old", "0,1"), ("new", "1,2"), ("other", "3")):
        assert (
            cli("run", *SMALL, "--backend", "batch-cpu", "--seeds", seeds, "--out", name).status
            == 0
        )
    assert cli("compare", "old", "new").status == 0
    assert "no split" in cli("compare", "old", "other").refusal()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("data = ", "is not TOML"),
        ('[workload]\ndata = "a.csv"', "[[workload]]"),
        ('[[workload]]\ncolour = "red"', "workload 1: there is no key 'colour'"),
        ('[[workload]]\nfolds = "many"', "folds cannot be 'many'"),
        ("[[workload]]\nfolds = 1", "--folds must be"),
        ("jobs = 2\n[[workload]]", "--jobs on the command line"),
        ('[[workload]]\nname = "../up"', "that of a folder"),
        ('[[workload]]\n[[workload]]\nname = "KRK"', "workload 2: another is called"),
    ],
)
def test_a_bad_suite_file_is_refused_before_anything_runs(cli, text, cause):
    Path("s.toml").write_text(text, "utf-8")
    assert cause in cli("suite", "s.toml").refusal() and not Path("results").exists()


def test_the_standard_workloads_stay_what_they_are():
    found = {}
    for workload in standard_workloads(quick=False):
        inputs = workload.load()
        settings = workload.settings(not inputs.data.classes)
        data, cells = DataSummary.of(inputs.data), len(settings.log2_c) * len(settings.log2_gamma)
        found[workload.name] = *workload.sizes(inputs), data.features, len(data.classes), cells
    assert found == {
        **{"krk": (5000, 6, 2, 110), "krk-18": (3000, 6, 18, 110), "board-12": (20_000, 6, 2, 20)},
        **{"digits": (1437, 64, 10, 110), "xor": (4000, 8, 2, 20), "easy": (8000, 100, 2, 20)},
        **{"text": (5000, 50_000, 2, 20), "linear": (2000, 20, 2, 5)},
        "friedman": (1200, 10, 0, 42),
        **{"large-checkers": (224_000, 3, 2, 1), "large-noisy": (112_000, 20, 2, 1)},
    }
