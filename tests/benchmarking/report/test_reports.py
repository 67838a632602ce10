"""`report` and `compare`, which read stored results alone."""

import csv
import io
import json
import re
from pathlib import Path

import pytest

from tests.support import stored

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def changed(benchmark_folder):
    """Copy results.json alone into a folder, after a change."""

    def copy(change=lambda results: None, name="new"):
        results = stored(benchmark_folder[0])
        change(results)
        Path(name).mkdir(exist_ok=True)
        Path(name, "results.json").write_text(json.dumps(results))
        return name

    return copy


def test_everything_is_redrawn_from_the_results_file(cli, changed, benchmark_folder):
    page = cli("report", changed(), "--format", "html").out
    redrawn = {path.name for path in Path("new").iterdir()}
    assert {"roc.png", "roc.csv", "heatmap-fine.png", "differences.png", "report.html"} < redrawn
    for name in redrawn - {"results.json", ".own-files.json"}:
        assert Path("new", name).read_bytes() == (benchmark_folder[0] / name).read_bytes()
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    order = [page.index(part) for part in ("Parity passed", "<img", "<table", "Environment")]
    assert order == sorted(order) and page.count("<img") == 6


def test_the_sheet_has_a_row_for_each_run(cli, benchmark_folder):
    ours, theirs = csv.DictReader(
        io.StringIO(cli("report", benchmark_folder[0], "--format", "csv").out)
    )
    assert (ours["parity"], ours["baseline"], theirs["speed_up"]) == ("passed", "sklearn", "")
    assert float(ours["speed_up"]) == float(theirs["search_seconds"]) / float(
        ours["search_seconds"]
    )


def test_gains_of_hardware_and_method_are_kept_apart(cli, changed, no_plots):
    def add_gpus(results):
        for run, seconds in zip(results["runs"], (4, 100), strict=True):
            run["seconds"]["search"] = [seconds]
        for name, seconds in (("batch-gpu", 0.5), ("cuml", 20)):
            results["runs"].append({**run, "backend": name, "seconds": {"search": [seconds]}})

    outcome = cli("report", changed(add_gpus), "--format", "md")
    assert outcome.out.splitlines()[2].startswith("- Use batch-gpu here")
    assert outcome.out.splitlines()[3].startswith("- cuml searched 5.00x as fast as sklearn (a lib")
    assert "batch-gpu searched 8.00x as fast as batch-cpu (our solver on the GPU" in outcome.words
    assert "| batch-cpu | sklearn | another solver on the same CPU | 25.0x |" in outcome.words


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda r: r.update(format=9), "format 9.*upgrade"),
        (lambda r: r.pop("runs"), "damaged"),
        (lambda r: r.update(runs=[]), "damaged"),
        (lambda r: r["runs"][0].update(stages=[]), "damaged"),
        (lambda r: r["runs"][0]["stages"][0].update(correct=[[1]]), "damaged"),
        (lambda r: r["runs"][0].update(seed="zero"), "damaged"),
    ],
)
def test_damaged_results(cli, changed, change, cause):
    assert re.search(cause, cli("report", changed(change)).refusal())


def slow_down(results):
    results["runs"][0]["seconds"]["search"][0] *= 2
    results["execution"]["jobs"] = 64


def test_compare_fails_a_slowdown_only_when_asked(cli, changed, benchmark_folder):
    folders = benchmark_folder[0], changed(slow_down)
    outcome = cli("compare", *folders)
    assert outcome.status == 0 and re.search(r"--jobs \d+ 64", outcome.words)
    assert cli("compare", *folders, "--max-slowdown", 2.1).status == 0
    outcome = cli("compare", *folders, "--max-slowdown", 1.9)
    assert outcome.status == 1 and "batch-cpu takes 2 times as long" in outcome.err


@pytest.mark.parametrize(
    ("form", "opening", "escaped"),
    [
        ("md", "# krkgpu compare\n", r"\<b\>\|\$"),
        ("html", "<!DOCTYPE html>", "&lt;b&gt;|$"),
        ("latex", r"\section*{krkgpu compare}", r"\textless{}b\textgreater{}\textbar{}\$"),
        ("csv", "data,backend,", ",'=<b>|$,"),
    ],
)
def test_compare_prints_each_format_alone(cli, changed, benchmark_folder, form, opening, escaped):
    def break_baseline(results):
        results["runs"][1].update(status="failed", reason="=<b>|$")

    outcome = cli("compare", benchmark_folder[0], changed(break_baseline), "--format", form)
    assert outcome.status == 1 and outcome.err == "error: sklearn no longer finishes: =<b>|$\n"
    assert outcome.out.startswith(opening) and escaped in outcome.out
    assert "error:" not in outcome.out


def test_the_sheet_of_compare_has_numbers(cli, changed, benchmark_folder):
    folders = benchmark_folder[0], changed(slow_down)
    outcome = cli("compare", *folders, "--format", "csv")
    ours, theirs = csv.DictReader(io.StringIO(outcome.out))
    assert outcome.status == 0 and (ours["new_over_old"], theirs["new_over_old"]) == ("2.0", "1.0")
    assert float(ours["new_seconds"]) == 2 * float(ours["old_seconds"])
    assert "--format" in cli("compare", *folders, "--format", "pdf").refusal()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda run: run["stages"][0]["correct"][0].__setitem__(0, 3), "every cell"),
        (lambda run: run["test"].update(auc=0.5), "AUC"),
        (lambda run: run["test"]["confusion"][0].__setitem__(1, 999), "test counts"),
        (lambda run: run.update(status="failed", reason="it broke"), "no longer finishes"),
    ],
)
def test_compare_fails_a_changed_answer(cli, changed, benchmark_folder, change, cause):
    outcome = cli(
        "compare", benchmark_folder[0], changed(lambda results: change(results["runs"][0]))
    )
    assert outcome.status == 1 and cause in outcome.err


@pytest.mark.parametrize(
    ("part", "change", "named"),
    [
        ("settings", {"tol": 0.1}, "--tol (OLD: 0.001; NEW: 0.1)"),
        ("settings", {"class_weight": "balanced"}, "--class-weight"),
        ("settings", {"log2_c": [1]}, "--log2c"),
        ("data", {"sha256": "0" * 64}, "the data"),
    ],
)
def test_compare_refuses_another_question(cli, changed, benchmark_folder, part, change, named):
    new = changed(lambda results: results[part].update(change))
    assert named in cli("compare", benchmark_folder[0], new).refusal()


def test_compare_names_the_backend_that_stands_in_for_a_new_one(cli, changed, benchmark_folder):
    def add_a_wrong_backend(results):
        run = results["runs"][0]
        run["backend"] = "mine:Wrong"
        run["stages"][0]["correct"][0][0] -= 50

    outcome = cli("compare", benchmark_folder[0], changed(add_a_wrong_backend))
    assert outcome.status == 1 and "mine:Wrong differs from OLD's sklearn" in outcome.err
    times = outcome.words.partition("Answers")[0]
    assert "mine:Wrong sklearn" in times and "mine:Wrong old (sklearn)" in outcome.words


def test_a_clusters_time_is_never_set_against_one_machines(
    cli, changed, benchmark_folder, no_plots
):
    def on_cluster(results):
        slow_down(results)
        results["runs"][0]["environment"]["cluster"] = "9 workers"

    outcome = cli("compare", benchmark_folder[0], changed(on_cluster), "--max-slowdown", 1.5)
    assert outcome.status == 0 and "withheld: not the same cluster" in outcome.words
    assert "as fast as" not in cli("report", "new").words
