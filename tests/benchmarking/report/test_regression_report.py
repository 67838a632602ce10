"""Every form of the report follows a regression, and says nothing of classes."""

import csv
import io
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from krkgpu.benchmarking.harness.folder import OUTPUTS
from krkgpu.benchmarking.report.plots import heat_maps
from krkgpu.benchmarking.report.plots import regression as regression_plots
from krkgpu.benchmarking.report.publish import for_a_notebook, render
from krkgpu.benchmarking.report.sections.figures import error, r_squared
from krkgpu.benchmarking.report.sections.quality import quality_of
from krkgpu.benchmarking.results import load_results
from krkgpu.benchmarking.settings import Settings
from krkgpu.benchmarking.suites.suite import load_suite
from krkgpu.svm.metrics.regression import evaluate_regression

pytestmark = pytest.mark.filterwarnings("error")

OF_CLASSES = re.compile(
    r"class|accura|\broc\b|confusion|\bauc\b|\beer\b|majority|correct|positive|stratif", re.I
)
GRID = ["--regression", "--log2c=1,5,2", "--log2g=-5,-1,2", "--folds", "2", "--no-refine"]
SUITE = Path(__file__).parents[2] / "stored" / "format-2" / "suite"


@pytest.fixture(scope="module")
def folder(cli, tmp_path_factory):
    """A benchmark of two backends and two seeds, whose target is in the hundreds of thousands."""
    place, random = tmp_path_factory.mktemp("prices"), np.random.RandomState(0)
    x = random.normal(size=(200, 2))
    price = 2e5 + 5e4 * (np.sin(x[:, 0]) + x[:, 1] + random.normal(0, 0.2, 200))
    rows, header = np.column_stack([x, price]), "a,b,$^<b>price$"
    np.savetxt(place / "prices.csv", rows, delimiter=",", header=header, comments="")
    options = ["--backends", "batch-cpu,sklearn", "--train-size", 80, "--seeds", "0,1", *GRID]
    outcome = cli("bench", place / "prices.csv", *options, "--out", place / "out")
    assert outcome.status == 0, outcome
    assert not OF_CLASSES.search(outcome.out.replace(str(place), ""))
    assert "predictions.png" in outcome.out
    return place / "out"


@pytest.fixture
def figures(monkeypatch):
    """Make the plots' functions return their figures, undrawn."""
    for module in (heat_maps, regression_plots):
        monkeypatch.setattr(module, "picture", lambda caption, name, figure: figure)


@pytest.mark.parametrize("form", ["text", "md", "latex", "html", "notebook"])
def test_each_form_has_the_errors_beside_those_of_the_mean(folder, form, no_plots):
    results = load_results(folder)
    text = for_a_notebook(results) if form == "notebook" else render(results, form)
    words, test = " ".join(re.sub(r"<[^>]*>|[|&]", " ", text).split()), results.runs[0].test
    shown = next(r for r in results.runs if r.backend == results.model_backend).test
    assert f"The model {shown.rmse:,.0f} {shown.mae:,.0f} {shown.r2:.3f}" in words
    assert f"The training mean {test.mean_guess.rmse:,.0f} {test.mean_guess.mae:,.0f}" in words
    assert "batch-cpu 80 Guess RMSE" in words.replace("{-}", "-") and "every cell (sd)" in words
    assert not OF_CLASSES.findall(words)
    assert form != "latex" or text.isascii()


def test_the_folder_has_a_regressions_plots(folder):
    plots = {"times", "predictions", "residuals", "heatmap-coarse", "differences"}
    assert {path.stem for path in folder.glob("*.png")} == plots
    assert not list(folder.glob("roc*"))
    assert {f"{name}.png" for name in plots} <= set(OUTPUTS)
    page = (folder / "report.html").read_text()
    assert page.count("<img") == len(plots) and "<b>" not in page


def test_the_sheet_has_errors_in_place_of_counts(folder):
    results = load_results(folder)
    row, run = next(csv.DictReader(io.StringIO(render(results, "csv")))), results.runs[0]
    assert not OF_CLASSES.search(" ".join(row)) and row["target"] == "$^<b>price$"
    written = [float(row[name]) for name in ("cv_score", "rmse", "r2", "mean_guess_mae")]
    assert written == [run.best.score, run.test.rmse, run.test.r2, run.test.mean_guess.mae]


def test_a_mixed_suite_keeps_the_columns_of_classes(folder):
    plain, regression = load_suite(SUITE), load_results(folder)
    last = plain.record.workloads[-1].name
    mixed = replace(plain, results=plain.results | {last: regression})
    before, after = (render(suite, "csv").splitlines() for suite in (plain, mixed))
    assert "rmse" not in before[0] and after[0].startswith(before[0] + ",target,rmse")
    assert after[1].rstrip(",") == before[1]
    classes, _, regressions = render(mixed, "md").partition("## The regression workloads")
    assert "Test accuracy" in classes and last not in classes.partition("## The workloads")[2]
    assert re.search(rf"Test RMSE.*\n.*\n\| {last} .* [1-3]\d,\d\d\d \|", regressions)


def test_compare_shows_errors(cli, folder):
    outcome = cli("compare", folder, folder)
    assert outcome.status == 0 and f"{load_results(folder).runs[0].test.rmse:,.0f}" in outcome.out
    assert not OF_CLASSES.findall(outcome.out)


def test_evaluate_repeats_the_reports_errors(cli, folder):
    results, words = load_results(folder), cli("evaluate", folder).words
    test = next(run.test for run in results.runs if run.backend == results.model_backend)
    assert f"The model {test.rmse:,.0f} {test.mae:,.0f}" in words and "120 test rows" in words
    assert not OF_CLASSES.findall(words)


def test_the_plots_draw_the_stored_predictions(folder, figures):
    results = load_results(folder)
    run = results.runs[0]
    true, predicted = np.array(run.predictions.true), np.array(run.predictions.predicted)
    against, residuals = (
        figure.axes[0].collections[0].get_offsets().T
        for figure in regression_plots.regression_pictures(results, run)
    )
    np.testing.assert_array_equal(against, [true, predicted])
    np.testing.assert_array_equal(residuals, [predicted, true - predicted])


@pytest.mark.parametrize(
    ("spread", "label"), [(3e-4, "units of 0.000001;"), (1.0, "RMSE;"), (2e5, "units of 1,000;")]
)
def test_better_cells_are_brighter_however_bad_the_worst(folder, figures, spread, label):
    run = load_results(folder).runs[0]
    errors = spread * np.array([[0.30, 0.31, 0.33], [0.4, 0.5, 0.7], [0.95, 40, 9000]])
    stage = replace(run.stages[0], score=errors.tolist(), target_spread=spread)
    grid, bar = heat_maps.stage_picture(run, stage, Settings.of(True)).axes
    image = grid.images[0]
    brightness = (image.to_rgba(image.get_array())[..., :3] @ (0.3, 0.6, 0.1)).ravel()
    assert (np.diff(brightness[:7]) < -0.03).all() and brightness[7] == brightness[8]
    assert label in bar.get_ylabel()


def test_each_cell_shows_its_value_and_long_values_do_not_touch(folder, figures):
    run = load_results(folder).runs[0]
    errors = np.linspace(0.011, 0.099, 28).reshape(2, 14)
    stage = replace(
        run.stages[0], log2_c=[0, 1], log2_gamma=[*range(14)], score=errors.tolist(),
        unconverged=np.zeros((2, 14), int).tolist(), target_spread=0.1,
    )  # fmt: skip
    texts = heat_maps.stage_picture(run, stage, Settings.of(True)).axes[0].texts
    for text in texts:
        column, row = text.get_position()
        assert float(text.get_text()) == pytest.approx(errors[row, column], abs=1e-5)
    first, second = (text.get_window_extent() for text in texts[:2])
    assert len(texts) == 28 and first.x1 < second.x0


def test_differences_are_in_thousandths_of_the_spread(folder, figures):
    results = load_results(folder)
    ours, theirs = results.finished(results.compared_split)
    errors = np.array(theirs.stages[0].score)
    errors[1, 2] += 0.003 * theirs.stages[0].target_spread
    ours.stages = [replace(ours.stages[0], score=errors.tolist())]
    image = heat_maps.difference_pictures(results)[0].axes[0].images[0]
    assert image.get_array().compressed().tolist() == [3.0] and image.get_clim() == (-5, 5)


def test_digits_suit_the_size_of_the_target():
    written = [error(value, 500) for value in (0.00016349, 6.284, 68412.3, 2.5e-9, 3.14e12, 0.0)]
    assert written == ["0.000163", "6.28", "68,412", "2.50e-09", "3.14e+12", "0"]
    assert error(4.937e-7, 5000, beside=0.0001347) == "0.0000005"
    written = [r_squared(value, 500) for value in (0.99999, -0.00001, -0.25, -4e20, None)]
    assert written == ["0.999", "0.000", "-0.250", "-4.00e+20", "undefined"]


def test_an_undefined_r2_is_explained():
    test = evaluate_regression(np.full(3, 5.0), np.array([4.0, 5.0, 6.0]), centre=3.0, spread=1.0)
    (table,) = quality_of(test).evaluation_tables([])
    assert table.rows[1] == ["The training mean", "2.00", "2.00", "undefined"]
    assert "same target" in table.notes[-1]
