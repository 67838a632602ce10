"""When one backend ran, the report is about the model, and leads to its use."""

import csv
import re
import shlex
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

from krkgpu.benchmarking.report.documents.benchmark import compose, compose_short
from krkgpu.benchmarking.report.formats.render import as_text
from krkgpu.benchmarking.report.plots import many_classes, two_classes
from krkgpu.benchmarking.report.publish import for_a_notebook, render
from krkgpu.benchmarking.report.sections.class_tables import class_table, confusion_table
from krkgpu.benchmarking.report.sections.next_step import Paths
from krkgpu.benchmarking.report.sections.usefulness import model_warnings, where_it_errs
from krkgpu.benchmarking.results import FAILED, SKIPPED, Run, load_results
from krkgpu.svm.metrics.classification import evaluate
from krkgpu.svm.metrics.regression import Predictions, evaluate_regression
from krkgpu.svm.votes import Decisions
from tests.support import posix_only

pytestmark = pytest.mark.filterwarnings("error")

ONE_CELL = ["--backend", "batch-cpu", "--C", 1, "--gamma", 0.5, "--folds", 2]


@pytest.fixture(scope="module")
def trained(cli, tmp_path_factory):
    """A run on a file with a title line and an awkward path: its folder, and what it printed."""
    place, random = tmp_path_factory.mktemp("private"), np.random.RandomState(0)
    x = random.normal(size=(300, 2))
    labels = np.where(x[:, 0] + 0.6 * random.normal(size=300) > 0.4, "<b>ill$", "well")
    lines = [f"{a},{b},{label}" for (a, b), label in zip(x, labels, strict=True)]
    data, folder = place / "Ann's rows.csv", place / "my $model"
    data.write_text("\n".join(["Patients", "a,b,state", *lines]))
    options = ["--skip-rows", 1, "--positive", "<b>ill$", *ONE_CELL]
    outcome = cli("run", data, *options, "--out", folder)
    assert outcome.status == 0, outcome
    return folder, outcome


@pytest.fixture
def results(trained):
    return load_results(trained[0])


def plain(text):
    return " ".join(re.sub(r"<[^>]*>|[|&{}\\]", " ", text).split())


def figures_of(true, called, classes=2, weights=None):
    called = np.array(called)
    scores = np.eye(classes)[called].T - 0.5
    decisions = Decisions(called, scores[1:] if classes == 2 else scores)
    return evaluate(np.array(true), decisions, weights=weights)[0]


def with_figures(results, figures, classes=("a", "b"), **settings):
    run = replace(results.runs[0], test=figures)
    data, settings = (
        replace(results.data, classes=[*classes]),
        replace(results.settings, **settings),
    )
    return replace(results, runs=[run], data=data, settings=settings), run


def test_the_terminal_opens_with_the_model_and_ends_with_the_time(trained):
    words = trained[1].words
    parts = ["Read as", "Test accuracy", "commonest class", "It calls", "Confusion matrix"]
    parts += ["Thresholds", "krkgpu predict", "Searched", "searched in"]
    places = [words.index(part) for part in parts]
    assert places == sorted(places) and "Warning" not in words


@pytest.mark.parametrize("form", ["text", "md", "latex", "html"])
def test_each_form_opens_with_the_model_and_has_the_thresholds(results, form, no_plots):
    words = plain(render(results, form))
    parts = ["Test accuracy", "Thresholds", "Read as", "krkgpu predict", "searched in"]
    places = [words.index(part) for part in parts]
    assert places == sorted(places) and "need not be the likeliest class" in words
    for line in results.probabilities.thresholds:
        shares = (f"{100 * share:.0f}%" for share in (line.precision, line.recall, line.flagged))
        assert f"{line.threshold:g} {' '.join(shares)}" in words.replace(" %", "%")


@posix_only
def test_the_printed_command_works(cli, trained):
    (line,) = (line for line in trained[1].out.splitlines() if "krkgpu predict" in line)
    assert cli(*shlex.split(line)[1:]).status == 0
    with Path("Ann's rows-predictions.csv").open() as stream:
        rows = list(csv.DictReader(stream))
    assert len(rows) == 300 and all(0 < float(row["probability"]) < 1 for row in rows)


def test_a_stored_report_names_no_folder_and_keeps_text_as_text(trained, results, no_plots):
    folder = trained[0]
    for name in ("report.html", "report.md", "results.json"):
        text = (folder / name).read_text()
        assert folder.parent.name not in text and folder.name not in text
    assert "<b>" not in (folder / "report.html").read_text()
    assert "krkgpu predict" not in for_a_notebook(results)


def test_the_calibration_plot_draws_the_stored_bins(trained, results, monkeypatch):
    names = {path.stem for path in trained[0].glob("*.png")}
    assert names == {"calibration", "roc", "heatmap-coarse"}
    monkeypatch.setattr(two_classes, "picture", lambda caption, name, figure: figure)
    figure = two_classes.calibration_picture(results, results.runs[0])
    points = figure.axes[0].lines[1].get_xydata()
    assert points.tolist() == [[b.probability, b.positive] for b in results.probabilities.bins]


def test_a_failure_is_first_and_last_in_a_terminal(results):
    run = replace(results.runs[0], refit_converged=False)
    failed = replace(results, runs=[run], model_backend=None, no_model="it failed")
    parts = as_text(compose_short(failed, Paths())).split("\n\n")
    assert parts[0].startswith("FAILED") and parts[-1].startswith("FAILED")
    assert "No model is saved" in parts[0] and "krkgpu predict" not in "".join(parts)


@pytest.mark.parametrize(("status", "is_race"), [(SKIPPED, False), (FAILED, True)])
def test_a_second_backend_makes_a_race_unless_it_was_skipped(results, status, is_race):
    other = Run("cuml", 0, results.runs[0].train_size, status, "why")
    opening = " ".join(compose(replace(results, runs=[*results.runs, other])).summary)
    assert ("searched in" in opening, "Test accuracy" not in opening) == (is_race, is_race)


def test_groups_have_no_intervals(results):
    interval = re.compile(r"\([\d.]+ to [\d.]+\)")
    grouped = plain(render(replace(results, reading=replace(results.reading, group="id")), "text"))
    assert interval.search(render(results, "text")) and not interval.search(grouped)
    assert "rows of a group are not independent" in grouped and "95%" not in grouped


@pytest.mark.parametrize(
    ("used", "named"),
    [
        ({"scoring": "accuracy"}, ["--class-weight", "--scoring"]),
        ({"scoring": "accuracy", "class_weight": "balanced"}, ["--scoring"]),
        ({"scoring": "f1", "scale": "none"}, ["--class-weight", "--scale"]),
        ({"scoring": "f1", "class_weight": "balanced"}, ["--label"]),
    ],
)
def test_a_model_that_guesses_is_warned_of_with_options_not_yet_used(results, used, named):
    guessing = figures_of([0] * 90 + [1] * 10, [0] * 100)
    changed, run = with_figures(results, guessing, log2_c=[15.0], **used)
    (warning,) = model_warnings(changed, run)
    assert "is no better than" in warning and "never predicts 'b'" in warning
    assert re.findall(r"--[\w-]+", warning) == named
    assert (
        warning in compose(changed).summary and warning in compose_short(changed, Paths()).summary
    )


def test_a_good_model_may_still_never_predict_a_class(results):
    figures = figures_of([0] * 50 + [1] * 45 + [2] * 5, [0] * 50 + [1] * 50, classes=4)
    changed, run = with_figures(results, figures, "abcd")
    (warning,) = model_warnings(changed, run)
    assert "never predicts 'c' on" in warning and "better" not in warning
    assert where_it_errs(changed, run) == [
        "Its commonest error is to call 100% of the 'c' rows 'b'."
    ]


@pytest.mark.parametrize(("share", "said"), [(-0.1, "is no"), (0.01, "is hardly"), (0.5, None)])
def test_a_regression_is_set_against_the_mean(results, share, said):
    true = np.linspace(-1, 1, 30)
    figures = evaluate_regression(true, share * true, centre=0.0, spread=1.0)
    warnings = model_warnings(*with_figures(results, figures, ()))
    assert [f"{said} better" in warning for warning in warnings] == ([True] if said else [])


def test_a_regression_says_where_it_errs(results):
    predicted = np.arange(30.0)[::-1]
    true = predicted + np.repeat([3.0, -2.0, 1.0], 10)
    changed, run = with_figures(results, evaluate_regression(true, predicted, 0.0, 1.0), ())
    run.predictions = Predictions.sampled(true, predicted)
    assert re.findall(r"\d\.\d+", where_it_errs(changed, run)[0]) == ["1.00", "2.00", "3.00"]


def test_with_weights_the_matrix_and_its_rates_agree(results):
    weights = np.array([1.0, 8.0, 1.0, 0.5, 1.5])
    figures = figures_of([1, 1, 1, 0, 0], [1, 0, 1, 1, 0], weights=weights)
    assert confusion_table(figures, "ab").rows == [
        ["b", "TP 2 (20%)", "FN 8 (80%)"],
        ["a", "FP 0.5000 (25%)", "TN 1.500 (75%)"],
    ]
    assert (figures.recall, figures.precision, figures.accuracy) == (0.2, 0.8, 3.5 / 12)
    assert figures.confusion[1] == [1, 2]
    (said,) = where_it_errs(*with_figures(results, figures))
    assert re.findall(r"\d+%", said) == ["80%", "25%"]
    released = msgspec.structs.replace(figures, weighted_confusion=None)
    assert confusion_table(released, "ab").rows[0] == ["b", "TP 2", "FN 1"]


def test_with_weights_more_classes_agree_too(results, monkeypatch):
    true, called, weights = np.random.RandomState(0).randint(3, size=(3, 60))
    figures = figures_of(true, called, 3, weights + 1.0)
    shown = np.array([row[1:] for row in confusion_table(figures, "abc").rows], float)
    assert shown.tolist() == confusion_matrix(true, called, sample_weight=weights + 1).tolist()
    for column, totals in ((2, shown.sum(axis=0)), (3, shown.sum(axis=1))):
        rates = [row[column] for row in class_table(figures, "abc").rows]
        assert rates == [f"{rate:.0%}" for rate in shown.diagonal() / totals]
    monkeypatch.setattr(many_classes, "picture", lambda caption, name, figure: figure)
    figure = many_classes.confusion_picture(with_figures(results, figures)[1], "abc")
    drawn = figure.axes[0].images[0].get_array()
    np.testing.assert_allclose(drawn, 100 * shown / shown.sum(axis=1, keepdims=True))
