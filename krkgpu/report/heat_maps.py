"""Maps over a stage's grid: of merit, of where backends differ, and of where one is inexact."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from matplotlib.collections import PathCollection
from matplotlib.colors import LogNorm, PowerNorm
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.transforms import IdentityTransform

from krkgpu.harness.parity import cell_limits
from krkgpu.harness.results import Results, Run, baseline_of
from krkgpu.report.figures import decimals, digits
from krkgpu.report.plots import literal, picture
from krkgpu.report.render import Picture
from krkgpu.support.arrays import Floats
from krkgpu.svm.certificate import TOLERANCE_MARGIN
from krkgpu.svm.kernel import LINEAR
from krkgpu.svm.search import Grid, Point, Stage

_MOST_LABELS = 14  # Along an axis; past it, cells show no figures and ticks are thinned.
_FIGURE_POINTS = 8.5
_UNIT_NAMES = {1e-6: "0.000001", 1e3: "1,000", 1e6: "1,000,000"}

Write: TypeAlias = Callable[[float], str]


def stage_picture(run: Run, stage: Stage, scoring: str) -> Picture:
    figure = Figure(figsize=(8, 6))
    figure.subplots_adjust(left=0.1, right=0.99, bottom=0.09, top=0.93)
    axes = figure.subplots()
    if stage.target_spread is None:
        _draw_merits(axes, run, stage, scoring)
    else:
        _draw_errors(axes, run, stage, scoring)
    _frame(axes, stage, stage.best.point, "#D50000")
    axes.set_title(
        f"{stage.name.capitalize()} stage on {literal(run.backend)}; the winner is framed", y=1.0
    )
    return picture(
        f"The {stage.name} stage of the search: each cell is one setting of C and gamma",
        f"heatmap-{stage.name}.png",
        figure,
    )


def _draw_merits(axes: Any, run: Run, stage: Stage, scoring: str) -> None:
    merit = 100 * (
        np.array(stage.score) if stage.score else np.array(stage.correct) / run.train_size
    )
    # The cells that matter are all near the best, so the colours are stretched there.
    norm = PowerNorm(4, min(merit.min(), merit.max() - 0.01), merit.max())
    write = f"{{:.{decimals(run.train_size)}f}}".format
    image = draw_grid(axes, stage, run.kernel, merit, write, cmap="viridis", norm=norm)
    ticks = norm.inverse(np.linspace(0, 1, 6))
    label = f"Cross-validated {scoring.replace('_', ' ')} (%)"
    axes.figure.colorbar(image, ax=axes, label=label, ticks=ticks, format="%.2f")


def _draw_errors(axes: Any, run: Run, stage: Stage, scoring: str) -> None:
    assert stage.target_spread
    errors = np.array(stage.score)
    unit = error_unit(float(errors.min()) or stage.target_spread)
    norm = error_norm(errors / unit, stage.target_spread / unit)
    image = draw_grid(
        axes, stage, run.kernel, errors / unit, _error_text, cmap="viridis_r", norm=norm
    )
    label = f"Cross-validated {scoring.upper()}"
    if unit != 1:
        label += f", in units of {_UNIT_NAMES.get(unit, f'{unit:g}')}"
    is_cut = errors.max() / unit > norm.vmax
    bar = axes.figure.colorbar(
        image, ax=axes, label=f"{label}; less is better", extend="max" if is_cut else "neither"
    )
    ticks = norm.inverse(np.linspace(0, 1, 6))
    bar.set_ticks(ticks, labels=[_error_text(tick) for tick in ticks])
    bar.ax.invert_yaxis()


def error_unit(least: float) -> float:
    """Return the power of 1,000 in which errors from `least` up have the room to be written."""
    if 0.01 <= least < 10_000:
        return 1.0
    return float(f"1e{3 * math.floor(math.log10(least) / 3)}")


def error_norm(errors: Floats, spread: float) -> PowerNorm:
    """Stretch the colours near the least error. Cells worse than both a constant guess and half of
    the others share one colour."""
    least = float(errors.min())
    most = min(float(errors.max()), max(spread, float(np.median(errors))))
    return PowerNorm(0.5, least, max(most, 1.001 * least) or spread)


def _error_text(value: float) -> str:
    rounded = float(f"{value:.4g}")
    return digits(rounded, 4) if rounded == 0 or 0.001 <= rounded < 100_000 else f"{value:.0e}"


def _frame(axes: Any, grid: Grid, point: Point, colour: str) -> None:
    corner = grid.log2_gamma.index(point[1]) - 0.5, grid.log2_c.index(point[0]) - 0.5
    axes.add_patch(
        Rectangle(corner, 1, 1, fill=False, color=colour, linewidth=2.5, clip_on=False, zorder=3)
    )


def draw_grid(
    axes: Any, grid: Grid, kernel: str, values: Floats, write: Write, **colours: Any
) -> Any:
    """Draw a table with a line for each C, and write each value but NaN."""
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
        write_figures(axes, image, values, write)
    return image


def write_figures(axes: Any, image: Any, values: Floats, write: Write) -> None:
    """One collection of outlines is drawn in a tenth of the time of a Text for each cell."""
    brightness = image.to_rgba(image.get_array())[..., :3] @ (0.3, 0.6, 0.1)
    lines, columns = np.nonzero(~np.isnan(values))
    figures = PathCollection(
        [_outline(write(value)) for value in values[lines, columns]],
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
            _differences(ours, theirs),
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
    spread = baseline.stages[0].target_spread
    limit = cell_limits(baseline.train_size, spread).every_cell
    write: Write
    if spread is None:
        write, colours = "{:+.0f}".format, "RdBu"
        label = f"Rows correct (the limit is {limit:g}); blank where equal"
    else:
        limit, write, colours = 1000 * limit, _thousandths_text, "RdBu_r"
        label = (
            f"{results.settings.scoring.upper()}, in thousandths of the target's standard\n"
            f"deviation (the limit is {limit:g}); blank under 0.05"
        )
    if any(marked for *_, marked in panels):
        label += "\nFramed where both are right"
    figure = _panels(panels, baseline, label, write, cmap=colours, vmin=-limit, vmax=limit)
    return [
        picture(
            f"The cells in which the backends differ, at {baseline.train_size:,} rows",
            "differences.png",
            figure,
        )
    ]


def _differences(ours: Stage, theirs: Stage) -> Floats:
    """In rows, or in thousandths of the target's standard deviation. Equal cells are NaN."""
    if theirs.target_spread is None:
        values = np.subtract(ours.correct, theirs.correct)
    else:
        errors = np.array(ours.score) - np.array(theirs.score)
        values = np.round(1000 * errors / theirs.target_spread, 1)
    return np.where(values == 0, np.nan, values)


def _thousandths_text(value: float) -> str:
    return f"{value:+.1f}" if abs(value) < 10 else f"{value:+.0f}"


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
    figure = _panels(panels, runs[0], label, "{:.2g}".format, cmap="YlOrRd", norm=LogNorm(1, 100))
    return [
        picture(
            f"The cells in which a fit is inexact, at {runs[0].train_size:,} rows",
            "violations.png",
            figure,
        )
    ]


def _panels(panels: list[Panel], run: Run, label: str, write: Write, **colours: Any) -> Figure:
    across, kernel = len(run.stages), run.kernel
    down = len(panels) // across
    figure = Figure(figsize=(5.2 * across + 1.4, 4.4 * down), layout="constrained")
    grid = figure.subplots(down, across, squeeze=False)
    for axes, (title, stage, values, marked) in zip(grid.flat, panels, strict=True):
        image = draw_grid(axes, stage, kernel, values, write, **colours)
        for point in marked:
            _frame(axes, stage, point, "#009E73")
        if np.isnan(values).all():
            axes.text(0.5, 0.5, "none", ha="center", color="0.5", transform=axes.transAxes)
        axes.set_title(f"{literal(title)}, {stage.name} stage", fontsize=11)
    figure.colorbar(image, ax=grid, label=label, aspect=20 * down, format="%g")
    return figure
