"""The report in each format, and the report files of a results folder."""

from pathlib import Path

from krkgpu.benchmarking.harness.folder import write_missing
from krkgpu.benchmarking.report.documents.benchmark import compose
from krkgpu.benchmarking.report.documents.sheet import as_csv, roc_csv, suite_csv
from krkgpu.benchmarking.report.documents.suite import compose_suite
from krkgpu.benchmarking.report.formats.page import as_html, html_fragment
from krkgpu.benchmarking.report.formats.render import (
    Document,
    Picture,
    as_latex,
    as_markdown,
    as_text,
)
from krkgpu.benchmarking.report.sections.next_step import Paths
from krkgpu.benchmarking.report.sections.summary import shown_run
from krkgpu.benchmarking.results import Results
from krkgpu.benchmarking.suites.suite import Suite
from krkgpu.support.errors import BackendError, describe, log

REPORT_FORMATS = ("text", "md", "csv", "latex", "html")


def draw_pictures(results: Results | Suite) -> list[Picture]:
    """Draw every plot of a report. Matplotlib is slow to load, so it is imported only here."""
    try:
        from krkgpu.benchmarking.report.plots.pictures import benchmark_pictures, suite_pictures

        if isinstance(results, Suite):
            return suite_pictures(results)
        return benchmark_pictures(results)
    except Exception as error:  # A user's settings of Matplotlib can break it in many ways.
        log.debug("Drawing failed:", exc_info=True)
        raise BackendError(f"the plots could not be drawn ({describe(error)})") from error


def document_of(results: Results | Suite, folder: Path | None = None) -> Document:
    if isinstance(results, Suite):
        return compose_suite(results, Paths(folder))
    return compose(results, Paths(folder))


def render(results: Results | Suite, form: str, folder: Path | None = None) -> str:
    """Return the report in one of REPORT_FORMATS. Only the text for a terminal names the folder."""
    if form == "csv":
        return suite_csv(results) if isinstance(results, Suite) else as_csv(results)
    if form == "html":
        return as_html(document_of(results), draw_pictures(results))
    if form == "text":
        return as_text(document_of(results, folder))
    return render_document(document_of(results), form)


def render_document(document: Document, form: str) -> str:
    """Return a document without plots, in any format but CSV."""
    if form == "html":
        return as_html(document, pictures=[])
    if form == "md":
        return as_markdown(document)
    if form == "latex":
        return as_latex(document)
    return as_text(document)


def for_a_notebook(results: Results) -> str:
    return html_fragment(compose(results), draw_pictures(results))


def publish(folder: Path, results: Results | Suite, drawn: list[Picture] | None = None) -> None:
    """Write the report's files that the folder lacks."""
    document = document_of(results)
    pictures = drawn or draw_pictures(results)
    files = {picture.file_name: picture.png for picture in pictures}
    files["report.md"] = as_markdown(document, pictures).encode()
    files["report.html"] = as_html(document, pictures).encode()
    if isinstance(results, Results) and results.finished():
        files["roc.csv"] = roc_csv(shown_run(results), results.data.classes).encode()
    write_missing(folder, {name: content for name, content in files.items() if content})
