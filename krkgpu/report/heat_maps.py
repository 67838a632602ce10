"""Heat maps over a stage's grid."""

from functools import cache
from typing import Any

import numpy as np
from matplotlib.collections import PathCollection
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.transforms import IdentityTransform

from krkgpu.arrays import Floats
from krkgpu.harness.results import Run
from krkgpu.report.document import Picture
from krkgpu.report.figure import literal, picture
from krkgpu.search import Grid, Stage

_MOST_LABELS = 14  # Along an axis; past it, cells show no figures and ticks are thinned.
_FIGURE_POINTS = 8.5


def stage_picture(run: Run, stage: Stage, scoring: str) -> Picture:
    merit = 100 * (
        np.array(stage.score) if stage.score else np.array(stage.correct) / run.train_size
    )
    figure = Figure(figsize=(8, 6))
    figure.subplots_adjust(left=0.1, right=0.99, bottom=0.09, top=0.93)
    axes = figure.subplots()
    # The cells that matter are all near the best, so the colours are stretched there.
    norm = PowerNorm(4, min(merit.min(), merit.max() - 0.01), merit.max())
    image = draw_grid(axes, stage, merit, "{:.2f}", cmap="viridis", norm=norm)
    ticks = norm.inverse(np.linspace(0, 1, 6))
    label = f"Cross-validated {scoring.replace('_', ' ')} (%)"
    figure.colorbar(image, ax=axes, label=label, ticks=ticks, format="%.2f")
    corner = (
        stage.log2_gamma.index(stage.best.log2_gamma) - 0.5,
        stage.log2_c.index(stage.best.log2_c) - 0.5,
    )
    axes.add_patch(
        Rectangle(corner, 1, 1, fill=False, color="#D50000", linewidth=2.5, clip_on=False, zorder=3)
    )
    axes.set_title(
        f"{stage.name.capitalize()} stage on {literal(run.backend)}; the winner is framed", y=1.0
    )
    return picture(f"Heat map of the {stage.name} stage", f"heatmap-{stage.name}.png", figure)


def draw_grid(axes: Any, grid: Grid, values: Floats, text: str, **colours: Any) -> Any:
    """Draw a table with a line for each C, and write each value but NaN with the format `text`."""
    image = axes.imshow(values, origin="lower", aspect="auto", interpolation="nearest", **colours)
    for axis, exponents, name in (
        (axes.xaxis, grid.log2_gamma, "gamma"),
        (axes.yaxis, grid.log2_c, "C"),
    ):
        places = range(0, len(exponents), 1 + (len(exponents) - 1) // _MOST_LABELS)
        axis.set_ticks(places, [f"{exponents[k]:.4g}" for k in places], fontsize=9)
        axis.set_label_text(f"log2 {name}")
    if max(values.shape) <= _MOST_LABELS:
        _write_figures(axes, values, text, image.to_rgba(values)[..., :3] @ (0.3, 0.6, 0.1))
    return image


def _write_figures(axes: Any, values: Floats, text: str, brightness: Floats) -> None:
    """One collection of outlines is drawn in a tenth of the time of a Text for each cell."""
    lines, columns = np.nonzero(~np.isnan(values))
    figures = PathCollection(
        [_outline(text.format(value)) for value in values[lines, columns]],
        sizes=[1],
        offsets=np.column_stack([columns, lines]),
        offset_transform=axes.transData,
        transform=IdentityTransform(),
        facecolors=np.where(brightness[lines, columns] > 0.5, "black", "white"),
        linewidths=0,
    )
    axes.add_collection(figures, autolim=False)


def _outline(figure: str) -> Path:
    """Return a number's outline, centred, in points."""
    glyphs = [_glyph(char) for char in figure]
    starts = np.cumsum([0.0, *(width for _, width in glyphs)])
    places = [(start - starts[-1] / 2, -0.36 * _FIGURE_POINTS) for start in starts[:-1]]
    return Path(
        np.concatenate([g.vertices + at for (g, _), at in zip(glyphs, places, strict=True)]),
        np.concatenate([glyph.codes for glyph, _ in glyphs]),
    )


@cache
def _glyph(char: str) -> tuple[Any, float]:
    path = TextPath((0, 0), char, size=_FIGURE_POINTS)
    across = np.asarray(path.vertices)[np.asarray(path.codes) != Path.CLOSEPOLY, 0]
    return path, float(across.max() + across.min())
