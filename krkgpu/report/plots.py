"""The ROC of two classes, and what all plots share. They use no pyplot, and so no global state."""

import io
import itertools
import warnings
from collections.abc import Iterable
from typing import Any

from matplotlib.figure import Figure

from krkgpu.harness.results import Results, Run
from krkgpu.report.figures import area, class_figures, digits, percent, which_rows
from krkgpu.report.render import Picture
from krkgpu.support.text import printable

# Okabe and Ito's colours, which stay apart for colour-blind readers; with dashes, so that
# curves which coincide, as they should, can all be seen.
_STYLES = {
    "batch-gpu": ("#009E73", "dashdot"),
    "batch-cpu": ("#0072B2", "solid"),
    "cuml": ("#CC79A7", "dotted"),
    "cuml-f32": ("#56B4E9", "dotted"),
    "sklearn": ("#E69F00", "dashed"),
}
_PLUG_IN_COLOURS = ("#6A3D9A", "#000000", "#D55E00", "#7F7F7F", "#8C6D31", "#B8A800")
_DPI = 110


def styles_of(runs: Iterable[Run]) -> dict[str, dict[str, Any]]:
    """Return the backends in their order, each with the look that it has in every plot."""
    others = itertools.cycle(_PLUG_IN_COLOURS)
    looks = {
        name: _STYLES.get(name) or (next(others), "dashdot")
        for name in dict.fromkeys(run.backend for run in runs)
    }
    return {name: {"color": colour, "linestyle": dash} for name, (colour, dash) in looks.items()}


def literal(text: str) -> str:
    """Keep a user's text from being read as mathematics."""
    return printable(text).replace("$", r"\$")


def shortened(name: str, length: int) -> str:
    return literal(name if len(name) <= length else name[: length - 1] + "\u2026")


def picture(caption: str, file_name: str, figure: Figure) -> Picture:
    stream = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(stream, format="png", dpi=_DPI, metadata={"Software": None})
    return Picture(caption, file_name, stream.getvalue())


_ZOOM_IN_EERS, _LEAST_ZOOM, _MOST_ZOOM = 4.0, 0.01, 0.6


def roc_picture(results: Results) -> Picture:
    figure = Figure(figsize=(10, 5))
    figure.subplots_adjust(left=0.07, right=0.97, bottom=0.11, top=0.86, wspace=0.22)
    whole, corner = figure.subplots(1, 2)
    eers, runs = [], results.finished(results.main_split)
    for index, run in enumerate(runs):
        figures = class_figures(run)
        if run.roc and figures.eer is not None:
            style, rows = styles_of(results.runs)[run.backend], figures.rows
            name, eer = literal(run.backend), figures.eer
            points = run.roc.outline.fpr, run.roc.outline.tpr
            whole.plot(*points, **style, label=f"{name}: AUC {area(figures.auc, rows)}")
            corner.plot(*points, **style)
            marker: dict[str, Any] = {"color": style["color"], "mfc": "none", "ms": 8 + 3 * index}
            whole.plot(eer, 1 - eer, "o", **marker)
            corner.plot(eer, 1 - eer, "o", **marker, label=f"{name}: EER {percent(eer, rows)}")
            eers.append(eer)
    zoom = min(max(_ZOOM_IN_EERS * min(eers, default=1.0), _LEAST_ZOOM), _MOST_ZOOM)
    for axes, span, title in ((whole, 1.0, "Whole curve"), (corner, zoom, "The corner")):
        axes.plot([0, 1], [1, 0], color="0.6", linewidth=0.8, zorder=0, label="FPR = 1 - TPR")
        axes.set(xlim=(-0.02 * span, span), ylim=(1 - span, 1 + 0.02 * span))
        axes.set(xlabel="False positive rate", ylabel="True positive rate")
        axes.set_title(title, y=1.0)
        axes.grid(color="0.92")
        axes.legend(loc="lower right", fontsize=9)
    data, positive = literal(results.data.name), literal(results.data.classes[1])
    if eers:
        figure.suptitle(f"ROC on the {which_rows(runs[0])} of {data}; positive: {positive}")
    else:
        figure.suptitle("ROC is undefined: the test rows are all of one class")
    return picture("ROC curves with the equal error rate", "roc.png", figure)


def calibration_picture(results: Results, shown: Run) -> Picture:
    assert results.probabilities
    bins, colour = results.probabilities.bins, styles_of(results.runs)[shown.backend]["color"]
    figure = Figure(figsize=(5.6, 4.8))
    figure.subplots_adjust(left=0.13, right=0.97, bottom=0.11, top=0.92)
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.6", linewidth=0.8)
    axes.plot([b.probability for b in bins], [b.positive for b in bins], "o", color=colour)
    for each in bins:
        place = each.probability, each.positive + 0.025
        axes.text(place[0], place[1], f"{each.rows:,}", ha="center", size=9)
    positive = shortened(results.data.classes[1], 24)
    axes.set(xlim=(-0.06, 1.06), ylim=(-0.04, 1.08))
    axes.set(xlabel=f"Probability of '{positive}'", ylabel=f"Share that is '{positive}'")
    brier = digits(results.probabilities.brier)
    axes.set_title(f"Calibration on the {which_rows(shown)}: Brier score {brier}", y=1.0, size=11)
    axes.grid(color="0.92")
    caption = (
        "Calibration: near the line, a probability is the share to expect. Each point has its "
        "number of rows, and one of few rows strays by chance"
    )
    return picture(caption, "calibration.png", figure)
