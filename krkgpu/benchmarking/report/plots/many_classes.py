"""The plots of more than two classes: the confusion matrix, and a ROC curve for each class."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from krkgpu.benchmarking.report.formats.render import Picture
from krkgpu.benchmarking.report.plots.drawing import (
    literal,
    picture,
    shortened,
    styles_of,
    tick_places,
    write_values,
)
from krkgpu.benchmarking.report.sections.figures import area, class_figures, digits, which_rows
from krkgpu.benchmarking.results import Results, Run

_MOST_PANELS = 30
_MOST_NAMES = 60  # With more classes, the matrix names only some of them.
_MOST_COUNTS = 30  # With more classes, the matrix shows colours alone.
_NAME_LENGTH = 18
_TICKS = [0, 0.5, 1]
_TICK_LABELS = ["0", "0.5", "1"]


def confusion_picture(run: Run, classes: Sequence[str]) -> Picture:
    """Draw the confusion matrix, with each count coloured by its share of the true class."""
    figures = class_figures(run)
    counts = np.array(figures.weighted_confusion or figures.matrix)
    totals = counts.sum(axis=1, keepdims=True)
    shares = counts / np.where(totals > 0, totals, 1)
    side = min(11.0, 3.5 + 0.3 * len(classes))
    figure = Figure(figsize=(side + 1.3, side), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(100 * shares, cmap="Blues", vmin=0, vmax=100, interpolation="nearest")
    _name_classes(axes, classes)
    title = f"{literal(run.backend)} on the {which_rows(run)}"
    if figures.weighted_confusion:
        title += ", by weight"
    axes.set(xlabel="Called", ylabel="True class", title=title)
    if len(classes) <= _MOST_COUNTS:
        are_whole = (counts % 1 == 0).all()
        write = "{:.0f}".format if are_whole else partial(digits, count=2)
        write_values(axes, image, np.where(counts > 0, counts, np.nan), write)
    figure.colorbar(image, ax=axes, label="Share of the true class (%)", shrink=0.8)
    return picture("The confusion matrix", "confusion.png", figure)


def _name_classes(axes: Any, classes: Sequence[str]) -> None:
    places = tick_places(len(classes), _MOST_NAMES)
    names = [shortened(classes[k], _NAME_LENGTH) for k in places]
    if max(map(len, names)) > 2:
        axes.set_xticks(places, names, fontsize=9, rotation=45, ha="right", rotation_mode="anchor")
    else:
        axes.set_xticks(places, names, fontsize=9)
    axes.set_yticks(places, names, fontsize=9)


def class_roc_picture(results: Results, shown: Run) -> Picture:
    """Draw a panel for each class or, of very many, for those with the lowest AUC."""
    by_class = class_figures(shown).by_class
    assert by_class
    aucs = {code: each.auc for code, each in enumerate(by_class) if each.auc is not None}
    lowest_first = sorted(aucs, key=lambda code: aucs[code])
    codes = sorted(lowest_first[:_MOST_PANELS])
    across = _panels_across(len(codes))
    down = max(1, math.ceil(len(codes) / across))
    width = max(7.0, 1.75 * across + 0.6)
    panel_height = min(3.0, width / across + 0.2)
    figure = Figure(figsize=(width, panel_height * down + 1.1), layout="constrained")
    for place, code in enumerate(codes):
        axes = figure.add_subplot(down, across, place + 1)
        _draw_class(axes, results, shown, code, aucs[code])
        is_at_bottom = place + across >= len(codes)
        is_at_left = place % across == 0
        axes.set_xticks(_TICKS, _TICK_LABELS if is_at_bottom else [])
        axes.set_yticks(_TICKS, _TICK_LABELS if is_at_left else [])
    figure.supxlabel("False positive rate", fontsize=11)
    figure.supylabel("True positive rate", fontsize=11)
    if codes:
        figure.axes[0].legend(loc="center right", fontsize=8, frameon=False)
        which = "each class"
        if len(codes) < len(aucs):
            which = f"the {len(codes)} classes of lowest AUC"
        figure.suptitle(f"ROC of {which} against the rest, on {literal(results.data.name)}")
    else:
        figure.suptitle("ROC is undefined: the test rows are all of one class")
    return picture("ROC curves of the classes", "roc.png", figure)


def _panels_across(panels: int) -> int:
    """Lay a few panels out in one row, and more in a block that is a little wider than tall."""
    if panels <= 4:
        return max(1, panels)
    return min(6, math.ceil(math.sqrt(1.4 * panels)))


def _draw_class(axes: Any, results: Results, shown: Run, code: int, auc: float) -> None:
    """Draw every backend's curve for one class, with the AUC of the run that is shown."""
    styles = styles_of(results.runs)
    for run in results.finished(results.main_split):
        if run.class_rocs and (curves := run.class_rocs[code]):
            curve = curves.outline
            axes.plot(curve.fpr, curve.tpr, label=literal(run.backend), **styles[run.backend])
    axes.set_title(shortened(results.data.classes[code], _NAME_LENGTH), fontsize=10)
    rows = int(class_figures(shown).matrix[code].sum())
    axes.text(0.97, 0.03, f"AUC {area(auc, rows)}", ha="right", va="bottom", size=9)
    axes.grid(color="0.92")
