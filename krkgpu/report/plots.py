"""The curves, and what all plots share. They use no pyplot: no window, and no global state."""

import io
import warnings
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from krkgpu.harness.results import TIMED_OUT, Results
from krkgpu.report.figures import area, percent
from krkgpu.report.render import Picture
from krkgpu.report.speed import growth_exponent, seconds_by_size
from krkgpu.support.text import printable

# Okabe and Ito's colours, which stay apart for colour-blind readers; with dashes, so that
# curves which coincide, as they should, can all be seen.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9")
_DASHES = ("solid", "dashed", "dotted", "dashdot")
_DPI = 110


def line_style(index: int) -> dict[str, str]:
    return {"color": _COLOURS[index % len(_COLOURS)], "linestyle": _DASHES[index % len(_DASHES)]}


def literal(text: str) -> str:
    """Keep a user's text from being read as mathematics."""
    return printable(text).replace("$", r"\$")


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
    eers = []
    for index, run in enumerate(results.finished(results.main_split)):
        if run.roc and run.figures and run.figures.eer is not None:
            style: dict[str, Any] = line_style(index)
            name, eer = literal(run.backend), run.figures.eer
            points = run.roc.outline.fpr, run.roc.outline.tpr
            whole.plot(*points, **style, label=f"{name}: AUC {area(run.figures.auc)}")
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


def growth_picture(results: Results) -> Picture:
    figure = Figure(figsize=(8, 5), layout="tight")
    axes, times = figure.subplots(), seconds_by_size(results)
    for index, backend in enumerate(dict.fromkeys(run.backend for run in results.runs)):
        style: dict[str, Any] = line_style(index)
        if seconds := times.get(backend):
            exponent = growth_exponent(seconds)
            label = literal(backend) + ("" if exponent is None else f": exponent {exponent:.2f}")
            axes.plot([*seconds], [*seconds.values()], marker="o", label=label, **style)
        late = [r.train_size for r in results.runs if (r.backend, r.status) == (backend, TIMED_OUT)]
        if late and (timeout := results.execution.timeout):
            label = f"{literal(backend)}: timed out, so above this"
            axes.plot(
                late, [timeout] * len(late), "^", color=style["color"], mfc="none", label=label
            )
    sizes = results.settings.train_sizes
    axes.set(xscale="log", yscale="log", xlabel="Training rows", ylabel="Search time (s)")
    axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter("{x:g}")
    axes.grid(color="0.92")
    axes.set_title(f"Search time on {literal(results.data.name)}")
    if axes.lines:
        axes.legend()
    return picture("Search time against training rows", "growth.png", figure)
