"""Maps of the cells in which backends differ, and of those in which a backend is inexact."""

from typing import Any

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from krkgpu.arrays import Floats
from krkgpu.certificate import TOLERANCE_MARGIN
from krkgpu.harness.parity import EVERY_CELL
from krkgpu.harness.results import Results, baseline_of
from krkgpu.report.document import Picture
from krkgpu.report.figure import literal, picture
from krkgpu.report.heat_maps import draw_grid
from krkgpu.search import Stage

Panel = tuple[str, Stage, Floats]


def difference_pictures(results: Results) -> list[Picture]:
    runs = results.finished(results.compared_split)
    baseline = baseline_of(runs)
    panels = [
        (
            f"{run.backend} less {baseline.backend}",
            ours,
            np.subtract(ours.correct, theirs.correct) * 1.0,
        )
        for run in runs
        if run is not baseline
        for ours, theirs in zip(run.stages, baseline.stages, strict=True)
    ]
    if not panels:
        return []
    for *_, values in panels:
        values[values == 0] = np.nan
    limit = EVERY_CELL.of(baseline.train_size)
    label = f"Rows correct (the limit is {limit:g}); blank where equal"
    figure = _panels(
        panels, len(baseline.stages), label, "{:+.0f}", cmap="RdBu", vmin=-limit, vmax=limit
    )
    return [
        picture(
            f"The cells in which the backends differ, at {baseline.train_size:,} rows",
            "differences.png",
            figure,
        )
    ]


def violation_pictures(results: Results) -> list[Picture]:
    runs, limit = results.finished(results.compared_split), TOLERANCE_MARGIN * results.settings.tol
    panels = []
    for run in runs:
        for stage in run.stages:
            if run.certificate and stage.name in run.certificate.violations:
                excess = np.array(run.certificate.violations[stage.name]) / limit
                panels.append((run.backend, stage, np.where(excess > 1, excess, np.nan)))
    if not panels:
        return []
    label = "KKT violation over its limit; blank where exact"
    figure = _panels(
        panels, len(runs[0].stages), label, "{:.2g}", cmap="YlOrRd", norm=LogNorm(1, 100)
    )
    return [
        picture(
            f"The cells in which a fit is inexact, at {runs[0].train_size:,} rows",
            "violations.png",
            figure,
        )
    ]


def _panels(panels: list[Panel], across: int, label: str, text: str, **colours: Any) -> Figure:
    down = len(panels) // across
    figure = Figure(figsize=(5.2 * across + 1.4, 4.4 * down), layout="constrained")
    grid = figure.subplots(down, across, squeeze=False)
    for axes, (title, stage, values) in zip(grid.flat, panels, strict=True):
        image = draw_grid(axes, stage, values, text, **colours)
        if np.isnan(values).all():
            axes.text(0.5, 0.5, "none", ha="center", color="0.5", transform=axes.transAxes)
        axes.set_title(f"{literal(title)}, {stage.name} stage", fontsize=11)
    figure.colorbar(image, ax=grid, label=label, aspect=20 * down, format="%g")
    return figure
