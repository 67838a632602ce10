"""The plots of two classes: the ROC curve, and the calibration of the probabilities."""

from typing import Any

from matplotlib.figure import Figure

from krkgpu.benchmarking.report.formats.render import Picture
from krkgpu.benchmarking.report.plots.drawing import literal, picture, shortened, styles_of
from krkgpu.benchmarking.report.sections.figures import (
    area,
    class_figures,
    digits,
    percent,
    which_rows,
)
from krkgpu.benchmarking.results import Results, Run

# The second panel shows the corner up to this many times the least EER, within these bounds.
_ZOOM_IN_EERS = 4.0
_LEAST_ZOOM, _MOST_ZOOM = 0.01, 0.6


def roc_picture(results: Results) -> Picture:
    """Draw each backend's ROC curve twice: whole, and the corner in which its EER lies."""
    figure = Figure(figsize=(10, 5))
    figure.subplots_adjust(left=0.07, right=0.97, bottom=0.11, top=0.86, wspace=0.22)
    whole, corner = figure.subplots(1, 2)
    runs = results.finished(results.main_split)
    styles = styles_of(results.runs)
    eers = []
    for index, run in enumerate(runs):
        eer = class_figures(run).eer
        if run.positive_roc and eer is not None:
            # Each ring is larger than the last, so that rings which coincide can all be seen.
            _draw_curve(whole, corner, run, styles[run.backend], ring_size=8 + 3 * index)
            eers.append(eer)
    zoom = min(max(_ZOOM_IN_EERS * min(eers, default=1.0), _LEAST_ZOOM), _MOST_ZOOM)
    _finish_panel(whole, 1.0, "Whole curve")
    _finish_panel(corner, zoom, "The corner")
    if eers:
        data = literal(results.data.name)
        positive = literal(results.data.classes[1])
        figure.suptitle(f"ROC on the {which_rows(runs[0])} of {data}; positive: {positive}")
    else:
        figure.suptitle("ROC is undefined: the test rows are all of one class")
    return picture("ROC curves with the equal error rate", "roc.png", figure)


def _draw_curve(whole: Any, corner: Any, run: Run, style: dict[str, Any], ring_size: int) -> None:
    """Draw one backend's curve in both panels, with a ring at its EER."""
    figures = class_figures(run)
    assert run.positive_roc and figures.eer is not None
    curve = run.positive_roc.outline
    auc_label = f"{literal(run.backend)}: AUC {area(figures.auc, figures.rows)}"
    whole.plot(curve.fpr, curve.tpr, label=auc_label, **style)
    corner.plot(curve.fpr, curve.tpr, **style)
    ring = {"color": style["color"], "markerfacecolor": "none", "markersize": ring_size}
    eer_label = f"{literal(run.backend)}: EER {percent(figures.eer, figures.rows)}"
    whole.plot(figures.eer, 1 - figures.eer, "o", **ring)
    corner.plot(figures.eer, 1 - figures.eer, "o", label=eer_label, **ring)


def _finish_panel(axes: Any, span: float, title: str) -> None:
    axes.plot([0, 1], [1, 0], color="0.6", linewidth=0.8, zorder=0, label="FPR = 1 - TPR")
    axes.set(xlim=(-0.02 * span, span), ylim=(1 - span, 1 + 0.02 * span))
    axes.set(xlabel="False positive rate", ylabel="True positive rate")
    axes.set_title(title, y=1.0)
    axes.grid(color="0.92")
    axes.legend(loc="lower right", fontsize=9)


def calibration_picture(results: Results, shown: Run) -> Picture:
    """Draw, for each range of probability, the share of its rows that are positive."""
    assert results.probabilities
    bins = results.probabilities.bins
    colour = styles_of(results.runs)[shown.backend]["color"]
    figure = Figure(figsize=(5.6, 4.8))
    figure.subplots_adjust(left=0.13, right=0.97, bottom=0.11, top=0.92)
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.6", linewidth=0.8)
    axes.plot([b.probability for b in bins], [b.positive for b in bins], "o", color=colour)
    for each in bins:
        axes.text(each.probability, each.positive + 0.025, f"{each.rows:,}", ha="center", size=9)
    positive = shortened(results.data.classes[1], 24)
    axes.set(xlim=(-0.06, 1.06), ylim=(-0.04, 1.08))
    axes.set(xlabel=f"Probability of '{positive}'", ylabel=f"Share that is '{positive}'")
    brier = digits(results.probabilities.brier)
    axes.set_title(f"Calibration on the {which_rows(shown)}: Brier score {brier}", y=1.0, size=11)
    axes.grid(color="0.92")
    caption = (
        "Calibration: near the diagonal, a probability is the share to expect. Each point has "
        "its number of rows, and one of few rows strays by chance"
    )
    return picture(caption, "calibration.png", figure)
