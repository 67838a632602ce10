"""The plot of the score against the rows."""

from matplotlib.figure import Figure

from krkgpu.benchmarking.report.formats.render import Picture
from krkgpu.benchmarking.report.plots.drawing import NARROW_WIDTH, picture, styles_of
from krkgpu.benchmarking.report.sections.learning import learning_curve, score_name
from krkgpu.benchmarking.results import Results, Run


def rounds_picture(results: Results, run: Run) -> Picture:
    """Draw the leader of each size as a line, and the other cells of the rounds as dots."""
    steps = learning_curve(run)
    figure = Figure(figsize=(NARROW_WIDTH, 4.2), layout="constrained")
    axes = figure.subplots()
    colour = styles_of(results.runs)[run.backend]["color"]
    sizes = [step.rows for step in steps]
    scores = [step.score for step in steps]
    axes.plot(sizes, scores, "o-", color=colour, label="The leader", zorder=3)
    others = [(each.rows, score) for each in run.rounds for [score] in each.score or []]
    axes.plot(*zip(*others, strict=True), ".", color="0.6", label="Other cells")
    # A cell that is far behind must not squeeze the curve.
    span = max(max(scores) - min(scores), 0.01 * max(scores)) or 1.0
    axes.set_ylim(min(scores) - span / 2, max(scores) + span / 2)
    axes.set_xscale("log")
    axes.set_xticks(sizes, [f"{rows:,}" for rows in sizes])
    axes.minorticks_off()
    axes.set(xlabel="Rows", ylabel=f"Held-out {score_name(results)}")
    axes.set_title("The score against the rows")
    axes.grid(color="0.92")
    axes.legend(fontsize=9)
    return picture("The held-out score on the sample, and in each round", "rounds.png", figure)
