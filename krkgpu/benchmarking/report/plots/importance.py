"""The plot of the columns' importance."""

from matplotlib.figure import Figure

from krkgpu.benchmarking.report.formats.render import Picture
from krkgpu.benchmarking.report.plots.drawing import NARROW_WIDTH, picture, shortened
from krkgpu.benchmarking.report.sections.judgement import MOST_SHOWN, loss_name
from krkgpu.benchmarking.results import Results


def importance_pictures(results: Results) -> list[Picture]:
    if not results.importance:
        return []
    columns = results.importance.columns[:MOST_SHOWN]
    figure = Figure(figsize=(NARROW_WIDTH, 1.3 + 0.25 * len(columns)), layout="constrained")
    axes = figure.subplots()
    axes.barh(
        range(len(columns)),
        [column.mean for column in columns],
        xerr=[column.spread for column in columns],
        color=["#D55E00" if column.gives_the_label else "#56B4E9" for column in columns],
        tick_label=[shortened(column.name, 28) for column in columns],
    )
    axes.set_ylim(len(columns) - 0.4, -0.6)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_xlabel(f"{loss_name(results)} when the column is shuffled")
    axes.set_title("Which columns matter")
    caption = "Permutation importance, with its standard deviation"
    if any(column.gives_the_label for column in columns):
        caption += ". An orange column may be a leak"
    return [picture(caption, "importance.png", figure)]
