"""The plots of more than two classes: the confusion matrix, and a ROC curve for each class."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from krkgpu.harness.results import Results, Run
from krkgpu.report.figures import area, class_figures, digits, which_rows
from krkgpu.report.heat_maps import write_figures
from krkgpu.report.plots import literal, picture, shortened, styles_of
from krkgpu.report.render import Picture

_MOST_PANELS = 30
_MOST_NAMES, _MOST_COUNTS = 60, 30  # Classes up to which the matrix has all names, and figures.
_NAME_LENGTH = 18


def confusion_picture(run: Run, classes: Sequence[str]) -> Picture:
    figures, side = class_figures(run), min(11.0, 3.5 + 0.3 * len(classes))
    counts = np.array(figures.weighted_confusion or figures.matrix)
    totals = counts.sum(axis=1, keepdims=True)
    by_weight = ", by weight" if figures.weighted_confusion else ""
    figure = Figure(figsize=(side + 1.3, side), layout="constrained")
    axes, shares = figure.subplots(), counts / np.where(totals > 0, totals, 1)
    image = axes.imshow(100 * shares, cmap="Blues", vmin=0, vmax=100, interpolation="nearest")
    places = range(0, len(classes), 1 + (len(classes) - 1) // _MOST_NAMES)
    names = [shortened(classes[k], _NAME_LENGTH) for k in places]
    slanted: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(places, names, fontsize=9, **(slanted if max(map(len, names)) > 2 else {}))
    axes.set_yticks(places, names, fontsize=9)
    axes.set(
        xlabel="Called",
        ylabel="True class",
        title=f"{literal(run.backend)} on the {which_rows(run)}{by_weight}",
    )
    if len(classes) <= _MOST_COUNTS:
        write = "{:.0f}".format if (counts % 1 == 0).all() else partial(digits, count=2)
        write_figures(axes, image, np.where(counts > 0, counts, np.nan), write)
    figure.colorbar(image, ax=axes, label="Share of the true class (%)", shrink=0.8)
    return picture("The confusion matrix", "confusion.png", figure)


def class_roc_picture(results: Results, shown: Run) -> Picture:
    """Each class has a panel of its own. Of very many, those with the lowest AUC are shown."""
    figures = class_figures(shown)
    assert figures.by_class
    aucs = {code: each.auc for code, each in enumerate(figures.by_class) if each.auc is not None}
    codes = sorted(sorted(aucs, key=aucs.__getitem__)[:_MOST_PANELS])
    across = max(
        1, len(codes) if len(codes) <= 4 else min(6, math.ceil(math.sqrt(1.4 * len(codes))))
    )
    down = max(1, math.ceil(len(codes) / across))
    width = max(7.0, 1.75 * across + 0.6)
    figure = Figure(
        figsize=(width, min(3.0, width / across + 0.2) * down + 1.1), layout="constrained"
    )
    runs, styles = results.finished(results.main_split), styles_of(results.runs)
    counts = figures.matrix.sum(axis=1).tolist()
    for place, code in enumerate(codes):
        axes = figure.add_subplot(down, across, place + 1)
        for run in runs:
            if run.class_rocs and (curves := run.class_rocs[code]):
                style: dict[str, Any] = {**styles[run.backend], "label": literal(run.backend)}
                axes.plot(curves.outline.fpr, curves.outline.tpr, **style)
        axes.set_title(shortened(results.data.classes[code], _NAME_LENGTH), fontsize=10)
        axes.text(
            0.97, 0.03, f"AUC {area(aucs[code], counts[code])}", ha="right", va="bottom", size=9
        )
        axes.set_xticks([0, 0.5, 1], ["0", "0.5", "1"] if place + across >= len(codes) else [])
        axes.set_yticks([0, 0.5, 1], [] if place % across else ["0", "0.5", "1"])
        axes.grid(color="0.92")
    if codes:
        figure.axes[0].legend(loc="center right", fontsize=8, frameon=False)
    figure.supxlabel("False positive rate", fontsize=11)
    figure.supylabel("True positive rate", fontsize=11)
    which = "each class" if len(codes) == len(aucs) else f"the {len(codes)} classes of lowest AUC"
    title = f"ROC of {which} against the rest, on {literal(results.data.name)}"
    figure.suptitle(title if codes else "ROC is undefined: the test rows are all of one class")
    return picture("ROC curves of the classes", "roc.png", figure)
