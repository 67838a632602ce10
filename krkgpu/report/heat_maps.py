"""Maps over a stage's grid: of merit, of where backends differ, and of where one is inexact."""

from functools import cache
from typing import Any

import numpy as np
from matplotlib.collections import PathCollection
from matplotlib.colors import LogNorm, PowerNorm
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.transforms import IdentityTransform

from krkgpu.harness.parity import EVERY_CELL
from krkgpu.harness.results import Results, Run, baseline_of
from krkgpu.report.figures import decimals
from krkgpu.report.plots import literal, picture
from krkgpu.report.render import Picture
from krkgpu.support.arrays import Floats
from krkgpu.svm.certificate import TOLERANCE_MARGIN
from krkgpu.svm.kernel import LINEAR
from krkgpu.svm.search import Grid, Point, Stage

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
    image = draw_grid(
        axes,
        stage,
        run.kernel,
        merit,
        f"{{:.{decimals(run.train_size)}f}}",
        cmap="viridis",
        norm=norm,
    )
    ticks = norm.inverse(np.linspace(0, 1, 6))
    label = f"Cross-validated {scoring.replace('_', ' ')} (%)"
    figure.colorbar(image, ax=axes, label=label, ticks=ticks, format="%.2f")
    _frame(axes, stage, stage.best.point, "#D50000")
    axes.set_title(
        f"{stage.name.capitalize()} stage on {literal(run.backend)}; the winner is framed", y=1.0
    )
    return picture(
        f"The {stage.name} stage of the search: each cell is one setting of C and gamma",
        f"heatmap-{stage.name}.png",
        figure,
    )


def _frame(axes: Any, grid: Grid, point: Point, colour: str) -> None:
    corner = grid.log2_gamma.index(point[1]) - 0.5, grid.log2_c.index(point[0]) - 0.5
    axes.add_patch(
        Rectangle(corner, 1, 1, fill=False, color=colour, linewidth=2.5, clip_on=False, zorder=3)
    )


def draw_grid(axes: Any, grid: Grid, kernel: str, values: Floats, text: str, **colours: Any) -> Any:
    """Draw a table with a line for each C, and write each value but NaN with the format `text`."""
    image = axes.imshow(values, origin="lower", aspect="auto", interpolation="nearest", **colours)
    for axis, exponents, name in (
        (axes.xaxis, grid.log2_gamma, "gamma"),
        (axes.yaxis, grid.log2_c, "C"),
    ):
        places = range(0, len(exponents), 1 + (len(exponents) - 1) // _MOST_LABELS)
        axis.set_ticks(places, [f"{exponents[k]:.4g}" for k in places], fontsize=9)
        axis.set_label_text(f"log2 {name}")
    axes.xaxis.set_visible(kernel != LINEAR)
    if max(values.shape) <= _MOST_LABELS:
        write_figures(axes, image, values, text)
    return image


def write_figures(axes: Any, image: Any, values: Floats, text: str) -> None:
    """One collection of outlines is drawn in a tenth of the time of a Text for each cell."""
    brightness = image.to_rgba(image.get_array())[..., :3] @ (0.3, 0.6, 0.1)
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


Panel = tuple[str, Stage, Floats, list[Point]]  # The last are cells to mark.


def difference_pictures(results: Results) -> list[Picture]:
    runs = results.finished(results.compared_split)
    baseline = baseline_of(runs)
    panels = [
        (
            f"{run.backend} less {baseline.backend}",
            ours,
            np.subtract(ours.correct, theirs.correct) * 1.0,
            [
                (cell.log2_c, cell.log2_gamma)
                for comparison in results.comparisons_of(run)
                for cell in comparison.explained
                if cell.stage == ours.name
            ],
        )
        for run in runs
        if run is not baseline
        for ours, theirs in zip(run.stages, baseline.stages, strict=True)
    ]
    if not panels:
        return []
    for _, _, values, _ in panels:
        values[values == 0] = np.nan
    limit = EVERY_CELL.of(baseline.train_size)
    label = f"Rows correct (the limit is {limit:g}); blank where equal"
    label += "\nFramed where both are right" * any(marked for *_, marked in panels)
    figure = _panels(panels, baseline, label, "{:+.0f}", cmap="RdBu", vmin=-limit, vmax=limit)
    return [
        picture(
            f"The cells in which the backends differ, at {baseline.train_size:,} rows",
            "differences.png",
            figure,
        )
    ]


def violation_pictures(results: Results) -> list[Picture]:
    runs, limit = results.finished(results.compared_split), TOLERANCE_MARGIN * results.settings.tol
    panels: list[Panel] = []
    for run in runs:
        for stage in run.stages:
            if run.certificate and stage.name in run.certificate.violations:
                excess = np.array(run.certificate.violations[stage.name]) / limit
                panels.append((run.backend, stage, np.where(excess > 1, excess, np.nan), []))
    if not panels:
        return []
    label = "KKT violation over its limit; blank where exact"
    figure = _panels(panels, runs[0], label, "{:.2g}", cmap="YlOrRd", norm=LogNorm(1, 100))
    return [
        picture(
            f"The cells in which a fit is inexact, at {runs[0].train_size:,} rows",
            "violations.png",
            figure,
        )
    ]


def _panels(panels: list[Panel], run: Run, label: str, text: str, **colours: Any) -> Figure:
    across, kernel = len(run.stages), run.kernel
    down = len(panels) // across
    figure = Figure(figsize=(5.2 * across + 1.4, 4.4 * down), layout="constrained")
    grid = figure.subplots(down, across, squeeze=False)
    for axes, (title, stage, values, marked) in zip(grid.flat, panels, strict=True):
        image = draw_grid(axes, stage, kernel, values, text, **colours)
        for point in marked:
            _frame(axes, stage, point, "#009E73")
        if np.isnan(values).all():
            axes.text(0.5, 0.5, "none", ha="center", color="0.5", transform=axes.transAxes)
        axes.set_title(f"{literal(title)}, {stage.name} stage", fontsize=11)
    figure.colorbar(image, ax=grid, label=label, aspect=20 * down, format="%g")
    return figure
