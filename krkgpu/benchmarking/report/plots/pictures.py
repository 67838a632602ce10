"""Which plots a report has. Importing this file loads Matplotlib."""

from krkgpu.benchmarking.report.formats.render import Picture
from krkgpu.benchmarking.report.plots.heat_maps import (
    difference_pictures,
    stage_picture,
    violation_pictures,
)
from krkgpu.benchmarking.report.plots.importance import importance_pictures
from krkgpu.benchmarking.report.plots.learning import rounds_picture
from krkgpu.benchmarking.report.plots.many_classes import class_roc_picture, confusion_picture
from krkgpu.benchmarking.report.plots.regression import regression_pictures
from krkgpu.benchmarking.report.plots.times import growth_picture, suite_picture, times_picture
from krkgpu.benchmarking.report.plots.two_classes import calibration_picture, roc_picture
from krkgpu.benchmarking.report.sections.summary import is_about_the_model, shown_run
from krkgpu.benchmarking.results import Results, Run
from krkgpu.benchmarking.suites.suite import Suite


def suite_pictures(suite: Suite) -> list[Picture]:
    if any(results.finished() for results in suite.results.values()):
        return [suite_picture(suite)]
    return []


def benchmark_pictures(results: Results) -> list[Picture]:
    if not results.finished():
        return []
    run = shown_run(results)
    pictures = []
    if not is_about_the_model(results):
        pictures.append(times_picture(results))
    if len(results.settings.train_sizes) > 1:
        pictures.append(growth_picture(results))
    pictures += _model_pictures(results, run) + importance_pictures(results)
    if run.search_size:
        pictures.append(rounds_picture(results, run))
    pictures += [stage_picture(run, stage, results.settings) for stage in run.stages]
    return pictures + difference_pictures(results) + violation_pictures(results)


def _model_pictures(results: Results, run: Run) -> list[Picture]:
    """Return the plots that show how good the model is."""
    if results.data.is_regression:
        return regression_pictures(results, run)
    if len(results.data.classes) > 2:
        return [confusion_picture(run, results.data.classes), class_roc_picture(results, run)]
    pictures = [roc_picture(results)]
    if results.probabilities:
        pictures.append(calibration_picture(results, run))
    return pictures
