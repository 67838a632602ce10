"""Which plots a report has, and in what order."""

from matplotlib.figure import Figure

from krkgpu.harness.results import Results
from krkgpu.report.document import Picture
from krkgpu.report.evidence_maps import difference_pictures, violation_pictures
from krkgpu.report.figure import picture
from krkgpu.report.growth_plot import growth_picture
from krkgpu.report.heat_maps import stage_picture
from krkgpu.report.roc_plot import roc_picture
from krkgpu.report.verdict import shown_run


def draw(results: Results) -> list[Picture]:
    if not results.finished():
        return []
    run = shown_run(results)
    return [
        *([growth_picture(results)] if len(results.settings.train_sizes) > 1 else []),
        roc_picture(results),
        *(stage_picture(run, stage, results.settings.scoring) for stage in run.stages),
        *difference_pictures(results),
        *violation_pictures(results),
    ]


def draw_nothing() -> None:
    figure = Figure(figsize=(1, 1))
    figure.subplots()
    picture("", "", figure)
