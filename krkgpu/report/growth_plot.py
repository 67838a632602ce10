"""Search time against training rows, on logarithmic axes."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from krkgpu.harness.results import TIMED_OUT, Results
from krkgpu.report.document import Picture
from krkgpu.report.figure import line_style, literal, picture
from krkgpu.report.growth import growth_exponent, seconds_by_size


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
