"""The ROC curves: whole, and close up around the equal error rate."""

from typing import Any

from matplotlib.figure import Figure

from krkgpu.harness.results import Results
from krkgpu.report.document import Picture
from krkgpu.report.figure import line_style, literal, picture
from krkgpu.report.numbers import area, percent

_ZOOM_IN_EERS, _LEAST_ZOOM, _MOST_ZOOM = 4.0, 0.01, 0.6


def roc_picture(results: Results) -> Picture:
    figure = Figure(figsize=(10, 5))
    figure.subplots_adjust(left=0.07, right=0.97, bottom=0.11, top=0.86, wspace=0.22)
    whole, corner = figure.subplots(1, 2)
    eers = []
    for index, run in enumerate(results.finished(results.main_split)):
        if run.roc and run.test and run.test.eer is not None:
            style: dict[str, Any] = line_style(index)
            name, eer = literal(run.backend), run.test.eer
            points = run.roc.outline.fpr, run.roc.outline.tpr
            whole.plot(*points, **style, label=f"{name}: AUC {area(run.test.auc)}")
            corner.plot(*points, **style)
            marker: dict[str, Any] = {"color": style["color"], "mfc": "none", "ms": 8 + 3 * index}
            whole.plot(eer, 1 - eer, "o", **marker)
            corner.plot(eer, 1 - eer, "o", **marker, label=f"{name}: EER {percent(eer)}")
            eers.append(eer)
    zoom = min(max(_ZOOM_IN_EERS * min(eers, default=1.0), _LEAST_ZOOM), _MOST_ZOOM)
    for axes, span, title in ((whole, 1.0, "Whole curve"), (corner, zoom, "The corner")):
        axes.plot([0, 1], [1, 0], color="0.6", linewidth=0.8, zorder=0, label="FPR = 1 - TPR")
        axes.set(xlim=(-0.02 * span, span), ylim=(1 - span, 1 + 0.02 * span))
        axes.set(xlabel="False positive rate", ylabel="True positive rate")
        axes.set_title(title, y=1.0)
        axes.grid(color="0.92")
        axes.legend(loc="lower right", fontsize=9)
    positive = literal(results.data.classes[1])
    if eers:
        figure.suptitle(
            f"ROC on the test rows of {literal(results.data.name)}; positive: {positive}"
        )
    else:
        figure.suptitle("ROC is undefined: the test rows are all of one class")
    return picture("ROC curves with the equal error rate", "roc.png", figure)
