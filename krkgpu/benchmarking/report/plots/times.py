"""Plots of search times: by backend, over a suite, and against the number of rows."""

import math
from dataclasses import dataclass
from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import NullFormatter

from krkgpu.benchmarking.checks.verdict import objection
from krkgpu.benchmarking.report.documents.standings import (
    backends_of,
    finished_runs,
    shown_runs,
    workload_speed_up,
)
from krkgpu.benchmarking.report.formats.render import Picture
from krkgpu.benchmarking.report.plots.drawing import NARROW_WIDTH, literal, picture, styles_of
from krkgpu.benchmarking.report.sections.figures import digits
from krkgpu.benchmarking.report.sections.speed import (
    SpeedUp,
    compared_runs,
    growth_exponent,
    marked_time,
    median_seconds,
    seconds_by_size,
)
from krkgpu.benchmarking.results import OK, TIMED_OUT, Results, Run, baseline_of
from krkgpu.benchmarking.suites.suite import Suite
from krkgpu.benchmarking.timing.marks import marked

_LETTER = 0.0135  # The share of a plot's width that one letter of a label takes.
_RIGHT_EDGE = 0.98  # Where the axes end, as a share of that width.
_LONGEST_NAME = 24


@dataclass(frozen=True)
class _Bar:
    """One run's time. A whisker at its end spans the samples, and the label follows that."""

    label: str
    seconds: float = 0.0
    least: float = 0.0
    most: float = 0.0
    is_sound: bool = False  # A time that may not be compared is drawn hollow.


def times_picture(results: Results) -> Picture:
    """Draw a bar for each backend."""
    runs = list(shown_runs(results).values())
    baseline = baseline_of(results.finished(results.compared_split)).backend
    bars = [_bar_of(results, run, baseline) for run in runs]
    names = [_short(run.backend) for run in runs]
    height = 0.95 + 0.45 * len(runs)
    left = _left_margin(names)
    figure = Figure(figsize=(NARROW_WIDTH, height))
    figure.subplots_adjust(
        left=left, right=_RIGHT_EDGE, bottom=0.55 / height, top=1 - 0.35 / height
    )
    axes = figure.subplots()
    styles = styles_of(results.runs)
    for place, (run, bar) in enumerate(zip(runs, bars, strict=True)):
        _draw_bar(axes, bar, place, styles[run.backend]["color"], thickness=0.65)
    _label_axes(axes, names, "Search time (s); shorter is better")
    axes.set_xlim(0, max(bar.most / _share_before_label(bar, _RIGHT_EDGE - left) for bar in bars))
    title = f"{literal(results.data.name)}, {runs[0].train_size:,} training rows"
    axes.set_title(title, loc="left", y=1.0)
    return picture("The time of the same search on each backend", "times.png", figure)


def suite_picture(suite: Suite) -> Picture:
    """Draw a group of bars for each workload, on a log scale."""
    backends = backends_of(suite)
    styles = styles_of(run for each in suite.results.values() for run in shown_runs(each).values())
    names = [_short(name) for name in suite.results]
    height = 1.2 + len(names) * (0.12 + 0.22 * len(backends))
    figure = Figure(figsize=(NARROW_WIDTH, height), layout="constrained")
    axes = figure.subplots()
    axes.set_xscale("log")
    step = 0.84 / len(backends)
    bars = []
    for group, results in enumerate(suite.results.values()):
        for backend, run in shown_runs(results).items():
            place = group + step * (backends.index(backend) - (len(backends) - 1) / 2)
            bars.append(_bar_of(results, run, baseline=backends[-1]))
            _draw_bar(axes, bars[-1], place, styles[backend]["color"], thickness=0.9 * step)
    _label_axes(axes, names, "Search time (s), on a log scale; shorter is better")
    least, most = _log_limits(bars, axes_width=_RIGHT_EDGE - _left_margin(names))
    # The far end of the axis is only there for the labels, so the ticks stop soon after the bars.
    axes.set_xticks(_log_ticks(least, min(most, 10 * max(bar.most for bar in bars))))
    axes.set_xlim(least, most)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    keys = [Patch(color=styles[name]["color"], label=_short(name)) for name in backends]
    has_long_names = max(map(len, backends)) > 12
    across = min(2 if has_long_names else 4, len(keys))
    figure.legend(handles=keys, loc="outside upper center", ncols=across, frameon=False)
    return picture("The time of each workload's search on each backend", "times.png", figure)


def _bar_of(results: Results, run: Run, baseline: str) -> _Bar:
    if run.status == TIMED_OUT:
        timeout = results.execution.timeout or 0.0
        return _Bar("timed out", seconds=timeout, least=timeout, most=timeout)
    if run.status != OK:
        return _Bar(run.status.replace("_", " "))
    label = marked_time(run)
    gain = workload_speed_up(results, run.backend, baseline)
    reason = objection(results, run)
    if isinstance(gain, SpeedUp):
        # The run's own marks are already in the label, after its time.
        label += ", " + marked(f"{digits(gain.ratio)}x", finished_runs(results)[baseline])
    elif reason:
        label += f", {reason}"
    samples = run.seconds["search"]
    return _Bar(
        label,
        seconds=median_seconds(run),
        least=min(samples),
        most=max(samples),
        is_sound=not reason,
    )


def _draw_bar(axes: Any, bar: _Bar, place: float, colour: str, thickness: float) -> None:
    if bar.is_sound:
        axes.barh(place, bar.seconds, thickness, color=colour, edgecolor=colour)
    else:
        axes.barh(place, bar.seconds, thickness, edgecolor=colour, fill=False, hatch="///")
    if bar.least < bar.most:
        axes.plot([bar.least, bar.most], [place, place], color="0.15", linewidth=1.2)
    axes.annotate(
        bar.label,
        xy=(bar.most, place),
        # A log scale has no 0, so the label of a run without a time goes by the left edge.
        xycoords="data" if bar.most else axes.get_yaxis_transform(),
        xytext=(5, 0),
        textcoords="offset points",
        va="center",
        size=10.5,
        in_layout=False,
    )


def _left_margin(names: list[str]) -> float:
    """Return the share of the plot's width that the names beside the bars take."""
    return 0.03 + _LETTER * max(map(len, names))


def _share_before_label(bar: _Bar, axes_width: float) -> float:
    """Return the share of the axis within which a bar must end, so that its label fits."""
    return max(0.1, 1 - _LETTER * (len(bar.label) + 1) / axes_width)


def _log_limits(bars: list[_Bar], axes_width: float) -> tuple[float, float]:
    """Return the ends of a log axis on which every bar shows and every label fits."""
    timed = [bar for bar in bars if bar.most]
    least = min(bar.least for bar in timed) / 3
    span = max(math.log(bar.most / least) / _share_before_label(bar, axes_width) for bar in timed)
    return least, least * math.exp(span)


def _log_ticks(least: float, most: float) -> list[float]:
    """Return the powers of ten in a range. If they are few, their multiples by 3 are added."""
    powers = [10.0**k for k in range(math.floor(math.log10(least)), math.ceil(math.log10(most)))]
    if len(powers) <= 2:
        powers += [3 * power for power in powers]
    return sorted(tick for tick in powers if least <= tick <= most)


def _short(name: str) -> str:
    """Keep the end of a long name, since a plug-in's ends with its class."""
    if len(name) > _LONGEST_NAME:
        name = "\u2026" + name[1 - _LONGEST_NAME :]
    return literal(name)


def _label_axes(axes: Any, names: list[str], label: str) -> None:
    axes.set_yticks(range(len(names)), names, fontsize=11)
    axes.set(ylim=(len(names) - 0.5, -0.5), xlabel=label)
    axes.tick_params(left=False)
    axes.spines[["top", "right"]].set_visible(False)


def growth_picture(results: Results) -> Picture:
    """Draw each backend's search time against the training rows, both on log scales."""
    figure = Figure(figsize=(NARROW_WIDTH, 4.2), layout="tight")
    axes = figure.subplots()
    for backend, style in styles_of(results.runs).items():
        _draw_growth(axes, results, backend, style)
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


def _draw_growth(axes: Any, results: Results, backend: str, style: dict[str, Any]) -> None:
    """Draw one backend's curve, and a triangle at each size at which it timed out."""
    if seconds := seconds_by_size(results).get(backend):
        label = literal(backend)
        exponent = growth_exponent(seconds)
        if exponent is not None:
            label += f": exponent {exponent:.1f}"
        label = marked(label, *compared_runs(results, backend))
        axes.plot(list(seconds), list(seconds.values()), marker="o", label=label, **style)
    late = [run.size for run in results.runs if run.backend == backend and run.status == TIMED_OUT]
    if late and (timeout := results.execution.timeout):
        label = f"{literal(backend)}: timed out, so above this"
        axes.plot(late, [timeout] * len(late), "^", color=style["color"], mfc="none", label=label)
