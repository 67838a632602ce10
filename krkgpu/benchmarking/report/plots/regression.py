"""The plots of a regression: predicted against true, and the residuals."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from krkgpu.benchmarking.report.formats.render import Picture
from krkgpu.benchmarking.report.plots.drawing import (
    NARROW_WIDTH,
    literal,
    picture,
    shortened,
    styles_of,
)
from krkgpu.benchmarking.report.sections.figures import which_rows
from krkgpu.benchmarking.report.sections.quality import quality_of
from krkgpu.benchmarking.results import Results, Run
from krkgpu.support.arrays import Floats

_NAME_LENGTH = 32
_BINS = 30
_GUIDE: dict[str, Any] = {"color": "0.25", "linewidth": 1}


def regression_pictures(results: Results, run: Run) -> list[Picture]:
    """Draw the stored predictions, which are a sample where the rows are many."""
    if not run.predictions:
        return []
    true = np.array(run.predictions.true)
    predicted = np.array(run.predictions.predicted)
    target = "value"
    if results.data.target:
        target += f" of '{shortened(results.data.target, _NAME_LENGTH)}'"
    colour = styles_of(results.runs)[run.backend]["color"]
    rows = f"the {run.figures.rows:,} {which_rows(run)}"
    if len(true) < run.figures.rows:
        rows += f", of which {len(true):,} are drawn"
    title = f"{literal(run.backend)} on {rows}"

    against = _predicted_against_true(true, predicted, target, colour)
    errors = quality_of(run.figures).compared_values()
    listed = ", ".join(f"{name} {value}" for name, value in errors.items())
    against.axes[0].set_title(f"{title}\n{listed}", fontsize=11)
    residuals = _residuals(true, predicted, target, colour)
    residuals.suptitle(title, fontsize=11)
    return [
        picture(
            "Predicted against true: a row on the diagonal is exact", "predictions.png", against
        ),
        picture(
            "The residuals: a row above zero was predicted too low", "residuals.png", residuals
        ),
    ]


def _predicted_against_true(true: Floats, predicted: Floats, target: str, colour: str) -> Figure:
    figure = Figure(figsize=(NARROW_WIDTH, 6.0), layout="constrained")
    axes = figure.subplots()
    _scatter(axes, true, predicted, colour)
    # The diagonal spans both ranges, which gives the two axes the same limits.
    ends = [min(true.min(), predicted.min()), max(true.max(), predicted.max())]
    axes.plot(ends, ends, **_GUIDE)
    axes.set(xlabel=f"True {target}", ylabel=f"Predicted {target}")
    axes.locator_params(nbins=6)
    return figure


def _residuals(true: Floats, predicted: Floats, target: str, colour: str) -> Figure:
    figure = Figure(figsize=(NARROW_WIDTH, 4.2), layout="constrained")
    axes, histogram = figure.subplots(1, 2, sharey=True, width_ratios=[4, 1])
    residuals = true - predicted
    _scatter(axes, predicted, residuals, colour)
    axes.set(xlabel=f"Predicted {target}", ylabel="Residual: true minus predicted")
    axes.locator_params(axis="x", nbins=5)
    reach = 1.05 * np.abs(residuals).max() or 1.0
    axes.set_ylim(-reach, reach)
    histogram.hist(residuals, _BINS, range=(-reach, reach), orientation="horizontal", color=colour)
    histogram.set_xlabel("Rows")
    histogram.locator_params(axis="x", nbins=2, integer=True)
    for each in (axes, histogram):
        each.axhline(0, **_GUIDE)
    return figure


def _scatter(axes: Any, x: Floats, y: Floats, colour: str) -> None:
    opacity = 0.7 if len(x) <= 300 else 0.35
    axes.scatter(x, y, s=14, color=colour, alpha=opacity, linewidths=0)
    axes.grid(color="0.92")
    axes.set_axisbelow(True)
    axes.ticklabel_format(scilimits=(-6, 8))
