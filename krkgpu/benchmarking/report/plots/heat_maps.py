"""Heat maps of a stage's grid: the scores, where backends differ, and where a fit is inexact."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from matplotlib.colors import LogNorm, Normalize, PowerNorm
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from krkgpu.benchmarking.checks.parity import cell_limits
from krkgpu.benchmarking.report.formats.render import Picture
from krkgpu.benchmarking.report.plots.drawing import literal, picture, tick_places, write_values
from krkgpu.benchmarking.report.sections.figures import decimals, digits
from krkgpu.benchmarking.results import Results, Run, baseline_of
from krkgpu.benchmarking.settings import Settings
from krkgpu.support.arrays import Floats
from krkgpu.svm.certificate import TOLERANCE_MARGIN
from krkgpu.svm.kernel import LINEAR
from krkgpu.svm.search import Grid, Point, Stage

_MOST_LABELS = 14  # With more cells along an axis, they show no values and the ticks are thinned.
_UNIT_NAMES = {1e-6: "0.000001", 1e3: "1,000", 1e6: "1,000,000"}
_WINNER_COLOUR = "#D50000"
_EXPLAINED_COLOUR = "#009E73"

Write: TypeAlias = Callable[[float], str]


@dataclass(frozen=True)
class _Scale:
    """How a map turns a cell's value into a colour and into text."""

    colour_map: str
    norm: Normalize
    write: Write
    label: str  # Of the colour bar.


@dataclass(frozen=True)
class _Panel:
    """One of several maps in a picture. Its values are NaN in the cells that stay blank."""

    title: str
    stage: Stage
    values: Floats
    framed: list[Point] = field(default_factory=list)


def stage_picture(run: Run, stage: Stage, settings: Settings) -> Picture:
    """Draw the cross-validated score of every cell of a stage, with the winner framed."""
    figure = Figure(figsize=(8, 6))
    figure.subplots_adjust(left=0.1, right=0.99, bottom=0.09, top=0.93)
    axes = figure.subplots()
    if stage.target_spread is None:
        _draw_scores(axes, stage, settings)
    else:
        _draw_errors(axes, stage, settings)
    _frame(axes, stage, stage.best.point, _WINNER_COLOUR)
    rows = f", with {run.search_size:,} rows" if run.search_size else ""
    axes.set_title(
        f"{stage.name.capitalize()} stage on {literal(run.backend)}{rows}; the winner is framed",
        y=1.0,
    )
    return picture(
        f"The {stage.name} stage of the search: each cell is one setting of C and gamma",
        f"heatmap-{stage.name}.png",
        figure,
    )


def _draw_scores(axes: Any, stage: Stage, settings: Settings) -> None:
    shares = np.array(stage.score) if stage.score else np.array(stage.correct) / stage.scored_rows
    is_a_share = settings.scoring.endswith("accuracy")
    unit = 100 if is_a_share else 1
    scores = unit * shares
    # The cells that matter are all near the best, so the colours are stretched there.
    norm = PowerNorm(4, min(scores.min(), scores.max() - unit / 10_000), scores.max())
    places = decimals(stage.scored_rows) if is_a_share else min(3, decimals(stage.scored_rows) + 2)
    scale = _Scale(
        colour_map="viridis",
        norm=norm,
        write=lambda score: f"{score:.{places}f}",
        label=f"Cross-validated {settings.scoring.replace('_', ' ')}{' (%)' if is_a_share else ''}",
    )
    image = _draw_grid(axes, stage, settings.kernel, scores, scale)
    ticks = norm.inverse(np.linspace(0, 1, 6))
    axes.figure.colorbar(
        image, ax=axes, label=scale.label, ticks=ticks, format="%.2f" if is_a_share else "%.4f"
    )


def _draw_errors(axes: Any, stage: Stage, settings: Settings) -> None:
    assert stage.target_spread and stage.score
    unit = _error_unit(float(np.min(stage.score)) or stage.target_spread)
    errors = np.array(stage.score) / unit
    norm = _error_norm(errors, stage.target_spread / unit)
    label = f"Cross-validated {settings.scoring.upper()}"
    if unit != 1:
        label += f", in units of {_UNIT_NAMES.get(unit, f'{unit:g}')}"
    scale = _Scale("viridis_r", norm, _error_text, f"{label}; less is better")
    image = _draw_grid(axes, stage, settings.kernel, errors, scale)
    extend = "max" if errors.max() > norm.vmax else "neither"
    bar = axes.figure.colorbar(image, ax=axes, label=scale.label, extend=extend)
    ticks = norm.inverse(np.linspace(0, 1, 6))
    bar.set_ticks(ticks, labels=[_error_text(tick) for tick in ticks])
    bar.ax.invert_yaxis()


def _error_unit(least: float) -> float:
    """Return the power of 1,000 in which errors from `least` up are short enough to fit a cell."""
    if 0.01 <= least < 10_000:
        return 1.0
    return float(f"1e{3 * math.floor(math.log10(least) / 3)}")


def _error_norm(errors: Floats, spread: float) -> PowerNorm:
    """Stretch the colours near the least error.

    Cells that are worse than both a constant guess and half of the others share one colour.
    """
    least = float(errors.min())
    most = min(float(errors.max()), max(spread, float(np.median(errors))))
    return PowerNorm(0.5, least, max(most, 1.001 * least) or spread)


def _error_text(value: float) -> str:
    rounded = float(f"{value:.4g}")
    if rounded == 0 or 0.001 <= rounded < 100_000:
        return digits(rounded, 4)
    return f"{value:.0e}"


def difference_pictures(results: Results) -> list[Picture]:
    """Draw, for each backend and stage, by how much each cell differs from the baseline's."""
    runs = results.finished(results.compared_split)
    baseline = baseline_of(runs)
    panels = []
    for run in runs:
        if run is not baseline:
            panels += _difference_panels(results, run, baseline)
    if not panels:
        return []
    has_frames = any(panel.framed for panel in panels)
    figure = _draw_panels(
        panels, baseline, results.settings.kernel, _difference_scale(results, baseline, has_frames)
    )
    caption = f"The cells in which the backends differ, at {baseline.train_size:,} rows"
    return [picture(caption, "differences.png", figure)]


def _difference_panels(results: Results, run: Run, baseline: Run) -> list[_Panel]:
    """Return a panel for each stage. Cells in which both were found to be right are framed."""
    explained = [cell for each in results.comparisons_of(run) for cell in each.explained]
    return [
        _Panel(
            title=f"{run.backend} minus {baseline.backend}",
            stage=ours,
            values=_differences(ours, theirs),
            framed=[
                (cell.log2_c, cell.log2_gamma) for cell in explained if cell.stage == ours.name
            ],
        )
        for ours, theirs in zip(run.stages, baseline.stages, strict=True)
    ]


def _differences(ours: Stage, theirs: Stage) -> Floats:
    """Return rows, or thousandths of the target's standard deviation. Equal cells are NaN."""
    if theirs.target_spread is None:
        values = np.subtract(ours.correct, theirs.correct)
    else:
        errors = np.array(ours.score) - np.array(theirs.score)
        values = np.round(1000 * errors / theirs.target_spread, 1)
    return np.where(values == 0, np.nan, values)


def _difference_scale(results: Results, baseline: Run, has_frames: bool) -> _Scale:
    """Return a scale that ends at the limit of parity, and is blue where a backend does better."""
    spread = baseline.stages[0].target_spread
    limit = cell_limits(baseline.stages[0].scored_rows, spread).every_cell
    frames = "\nFramed where both are right" if has_frames else ""
    if spread is None:
        label = f"Rows correct (the limit is {limit:g}); blank where equal{frames}"
        return _Scale("RdBu", Normalize(-limit, limit), "{:+.0f}".format, label)
    limit *= 1000
    label = (
        f"{results.settings.scoring.upper()}, in thousandths of the target's standard\n"
        f"deviation (the limit is {limit:g}); blank under 0.05{frames}"
    )
    return _Scale("RdBu_r", Normalize(-limit, limit), _thousandths_text, label)


def _thousandths_text(value: float) -> str:
    return f"{value:+.1f}" if abs(value) < 10 else f"{value:+.0f}"


def violation_pictures(results: Results) -> list[Picture]:
    """With --certify, draw by what factor each inexact cell exceeds the certificate's limit."""
    runs = results.finished(results.compared_split)
    limit = TOLERANCE_MARGIN * results.settings.tol
    panels = []
    for run in runs:
        for stage in run.stages:
            if run.certificate and stage.name in run.certificate.violations:
                excess = np.array(run.certificate.violations[stage.name]) / limit
                panels.append(_Panel(run.backend, stage, np.where(excess > 1, excess, np.nan)))
    if not panels:
        return []
    label = "KKT violation over its limit; blank where exact"
    scale = _Scale("YlOrRd", LogNorm(1, 100), "{:.2g}".format, label)
    caption = f"The cells in which a fit is inexact, at {runs[0].train_size:,} rows"
    return [
        picture(
            caption, "violations.png", _draw_panels(panels, runs[0], results.settings.kernel, scale)
        )
    ]


def _draw_panels(panels: list[_Panel], run: Run, kernel: str, scale: _Scale) -> Figure:
    """Draw a row of maps for each backend, with a column for each of the run's stages."""
    across = len(run.stages)
    down = len(panels) // across
    figure = Figure(figsize=(5.2 * across + 1.4, 4.4 * down), layout="constrained")
    all_axes = figure.subplots(down, across, squeeze=False)
    for axes, panel in zip(all_axes.flat, panels, strict=True):
        image = _draw_grid(axes, panel.stage, kernel, panel.values, scale)
        for point in panel.framed:
            _frame(axes, panel.stage, point, _EXPLAINED_COLOUR)
        if np.isnan(panel.values).all():
            axes.text(0.5, 0.5, "none", ha="center", color="0.5", transform=axes.transAxes)
        axes.set_title(f"{literal(panel.title)}, {panel.stage.name} stage", fontsize=11)
    figure.colorbar(image, ax=all_axes, label=scale.label, aspect=20 * down, format="%g")
    return figure


def _draw_grid(axes: Any, grid: Grid, kernel: str, values: Floats, scale: _Scale) -> Any:
    """Draw a row of cells for each C, and return the image, which a colour bar needs."""
    image = axes.imshow(
        values,
        cmap=scale.colour_map,
        norm=scale.norm,
        origin="lower",
        aspect="auto",
        interpolation="nearest",
    )
    _label_axis(axes.xaxis, grid.log2_gamma, "log2 gamma")
    _label_axis(axes.yaxis, grid.log2_c, "log2 C")
    axes.xaxis.set_visible(kernel != LINEAR)
    if max(values.shape) <= _MOST_LABELS:
        write_values(axes, image, values, scale.write)
    return image


def _label_axis(axis: Any, exponents: list[float], label: str) -> None:
    places = tick_places(len(exponents), _MOST_LABELS)
    axis.set_ticks(places, [f"{exponents[k]:.4g}" for k in places], fontsize=9)
    axis.set_label_text(label)


def _frame(axes: Any, grid: Grid, point: Point, colour: str) -> None:
    log2_c, log2_gamma = point
    corner = grid.log2_gamma.index(log2_gamma) - 0.5, grid.log2_c.index(log2_c) - 0.5
    axes.add_patch(
        Rectangle(corner, 1, 1, fill=False, color=colour, linewidth=2.5, clip_on=False, zorder=3)
    )
