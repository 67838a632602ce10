"""A suite's report with four backends, of which one wins, fails or is disturbed somewhere."""

from dataclasses import replace

import pytest

from krkgpu.benchmarking.report.documents.standings import suite_summary
from krkgpu.benchmarking.report.plots import times
from krkgpu.benchmarking.report.publish import render
from krkgpu.benchmarking.results import FAILED, OK, Fault, Load, Parity, load_results
from krkgpu.benchmarking.suites.suite import Listed, Record, Suite, suite_title

BACKENDS = ("batch-gpu", "batch-cpu", "intelex", "sklearn")
BUSY = Load(cores=2, taken=0.9, disturbed=True)


def workload(real, seconds, wrong=None, **changes):
    """Give real results four backends with these times. `changes` are for intelex's run."""
    runs = [
        replace(real.runs[0], backend=name, seconds={"search": [time]}, load=[])
        for name, time in zip(BACKENDS, seconds, strict=True)
    ]
    runs[2] = replace(runs[2], **changes)
    comparisons = []
    for name in BACKENDS[:-1]:
        comparison = replace(real.comparisons[0], backend=name)
        if name == wrong:
            failed = replace(comparison.checks[0], value=40, passed=False)
            comparison = replace(comparison, checks=[failed], faults=[Fault(name, "It is wrong")])
        comparisons.append(comparison)
    return replace(real, runs=runs, parity=Parity(not wrong, comparisons))


def suite_of(**workloads):
    entries = [Listed(name, f"About <{name}>", OK) for name in workloads]
    return Suite(Record(1, "0", suite_title(None, quick=True), entries), workloads)


@pytest.fixture
def real(benchmark_folder):
    return load_results(benchmark_folder[0])


def test_four_backends_fit_a_terminal_and_a_rivals_win_is_named(real, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    suite = suite_of(one=workload(real, (1, 4, 20, 100)), two=workload(real, (4, 4, 2, 100)))
    text = render(suite, "text")
    words = " ".join(text.split())
    assert text.count("Geometric mean") == 1 and max(map(len, text.splitlines())) <= 80
    assert "two 25.0x 25.0x 50.0x pass Geometric mean 50.0x 25.0x 15.8x" in words
    advice, defeat = suite_summary(suite)[:2]
    assert advice.startswith("Use batch-gpu here")
    assert defeat == "On two, intelex won: it was 2.00x as fast as batch-gpu."
    assert "--retime" not in text


def test_a_rival_that_fails_parity_once_wins_nothing(real):
    suite = suite_of(
        one=workload(real, (8, 4, 1, 100)), two=workload(real, (8, 4, 1, 100), wrong="intelex")
    )
    words = " ".join(render(suite, "text").split())
    assert "1.00 (parity failed)" in words and "two 12.5x 25.0x withheld FAIL" in words
    assert "Worst case 12.5x 25.0x no answer" in words and "two: Parity: what failed" in words
    assert "Use batch-cpu here" in words and "On two, intelex won" not in words


def test_a_backend_that_broke_down_with_the_baseline_is_not_recommended(real):
    broken = workload(real, (8, 4, 1, 100), status=FAILED, reason="it broke")
    broken.runs[3] = replace(broken.runs[3], status=FAILED, reason="it broke")
    summary = suite_summary(suite_of(one=workload(real, (8, 4, 1, 100)), two=broken))
    assert [line for line in summary if line.startswith("Use batch-cpu here")]


def test_marks_reach_the_tables_and_the_plot_and_every_label_fits(real, monkeypatch, no_plots):
    marked = workload(real, (1, 4, 900, 100), load=[BUSY], handed_back={"search": 3})
    suite = suite_of(one=workload(real, (1, 4, 20, 100)), two=marked)
    page = render(suite, "html")
    assert ">900 (disturbed, handed back)<" in page and 'data-header="Is">About' in page
    assert ">0.111x (disturbed, handed back)<" in page and "About &lt;two&gt;" in page
    assert "<pre>krkgpu suite --quick --backends batch-cpu,sklearn --jobs" in page
    monkeypatch.setattr(times, "picture", lambda caption, name, figure: figure)
    for figure in (times.suite_picture(suite), times.times_picture(marked)):
        figure.draw_without_rendering()
        labels = figure.axes[0].texts
        assert "900 s (disturbed, handed back), 0.111x" in [text.get_text() for text in labels]
        assert all(text.get_window_extent().x1 <= figure.bbox.x1 for text in labels)


def test_a_broken_matplotlib_is_one_error(cli, benchmark_folder, monkeypatch):
    def fail(*arguments, **keywords):
        raise RuntimeError("latex could not be found")

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", fail)
    outcome = cli("report", benchmark_folder[0], "--format", "html")
    assert outcome.status == 1 and outcome.err.startswith("error: the plots could not be drawn")
