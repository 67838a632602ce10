"""The report in each format, and the report files of a results folder."""

from pathlib import Path

from krkgpu.harness.results import Results
from krkgpu.harness.suite import Suite
from krkgpu.harness.worker import Worker
from krkgpu.report.layout import compose
from krkgpu.report.next_step import Paths
from krkgpu.report.render import (
    Document,
    Picture,
    as_html,
    as_latex,
    as_markdown,
    as_text,
    html_fragment,
)
from krkgpu.report.sheet import as_csv, roc_csv, suite_csv
from krkgpu.report.suite import compose_suite
from krkgpu.report.summary import is_about_the_model, shown_run
from krkgpu.support.errors import BackendError, describe
from krkgpu.support.files import replacing

REPORT_FORMATS = ("text", "md", "csv", "latex", "html")


class Plotter:
    """Draws a report's plots. The command line has one in a process of its own, so that Matplotlib
    loads while the data is read."""

    def __init__(self) -> None:
        from matplotlib.figure import Figure

        from krkgpu.report import class_plots, heat_maps, plots, regression_plots, time_plots

        self._maps, self._plots, self._class_plots = heat_maps, plots, class_plots
        self._times, self._regression_plots = time_plots, regression_plots
        blank = Figure(figsize=(1, 1))
        blank.subplots()
        plots.picture("", "", blank)  # Loads the fonts and the PNG writer.

    def wait(self) -> None:
        """Return, which shows that the loading is over."""

    def draw(self, results: Results | Suite) -> list[Picture]:
        if isinstance(results, Suite):
            has_times = any(each.finished() for each in results.results.values())
            return [self._times.suite_picture(results)] if has_times else []
        if not results.finished():
            return []
        run, maps, plots = shown_run(results), self._maps, self._plots
        if results.settings.regression:
            answer = self._regression_plots.regression_pictures(results, run)
        elif len(results.data.classes) == 2:
            answer = [plots.roc_picture(results)]
            if results.probabilities:
                answer.append(plots.calibration_picture(results, run))
        else:
            matrix = self._class_plots.confusion_picture(run, results.data.classes)
            answer = [matrix, self._class_plots.class_roc_picture(results, run)]
        times = [] if is_about_the_model(results) else [self._times.times_picture(results)]
        if len(results.settings.train_sizes) > 1:
            times.append(self._times.growth_picture(results))
        return [
            *times,
            *answer,
            *(maps.stage_picture(run, stage, results.settings.scoring) for stage in run.stages),
            *maps.difference_pictures(results),
            *maps.violation_pictures(results),
        ]

    def error_for_parent(self, error: Exception) -> Exception:
        return BackendError(f"the plots could not be drawn ({describe(error)})")


def draw_pictures(results: Results | Suite, worker: Worker[Plotter] | None = None) -> list[Picture]:
    return worker.call(Plotter.draw, results) if worker else Plotter().draw(results)


def document_of(results: Results | Suite, folder: Path | None = None) -> Document:
    return compose_suite(results) if isinstance(results, Suite) else compose(results, Paths(folder))


def render(results: Results | Suite, form: str, folder: Path | None = None) -> str:
    """Only the form for a terminal names the folder."""
    if form == "csv":
        return suite_csv(results) if isinstance(results, Suite) else as_csv(results)
    if form == "html":
        return as_html(document_of(results), draw_pictures(results))
    if form == "md":
        return as_markdown(document_of(results))
    if form == "latex":
        return as_latex(document_of(results))
    return as_text(document_of(results, folder))


def for_a_notebook(results: Results) -> str:
    return html_fragment(compose(results), draw_pictures(results))


def publish(folder: Path, results: Results | Suite, worker: Worker[Plotter] | None = None) -> None:
    """Write the report's files that the folder lacks."""
    document, pictures = document_of(results), draw_pictures(results, worker)
    files = {picture.file_name: picture.png for picture in pictures}
    files["report.md"] = as_markdown(document, pictures).encode()
    files["report.html"] = as_html(document, pictures).encode()
    if isinstance(results, Results) and results.finished():
        files["roc.csv"] = roc_csv(shown_run(results), results.data.classes).encode()
    for name, content in files.items():
        if content and not (folder / name).exists():
            with replacing(folder / name) as stream:
                stream.write(content)
