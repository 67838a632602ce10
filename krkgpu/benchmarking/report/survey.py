"""The report of a survey: what each step came to, and then the benchmark's own report."""

from dataclasses import replace

from krkgpu.benchmarking.report.formats.page import as_html
from krkgpu.benchmarking.report.formats.render import FAILURE, Block, Document, Prose, Table
from krkgpu.benchmarking.report.publish import document_of, draw_pictures, render, render_document
from krkgpu.benchmarking.results import Results
from krkgpu.benchmarking.suites.survey import Survey
from krkgpu.support.errors import InputError

_LINES_SHOWN = 40  # Of the output of a step that failed. The file has more.


def render_survey(survey: Survey, results: Results | None, form: str) -> str:
    if form == "csv":
        if not results:
            raise InputError("this survey has no results for a CSV table; use another --format")
        return render(results, form)
    document = compose_survey(survey, results)
    if form == "html" and results:
        return as_html(document, draw_pictures(results))
    return render_document(document, form)


def compose_survey(survey: Survey, results: Results | None) -> Document:
    failed = [step for step in survey.steps if step.failed]
    # The benchmark's own summary says why a backend was left out of it.
    said = {run.reason for run in results.runs} if results else set()
    summary = [f"{FAILURE}{step.name}: {step.reason}" for step in failed if step.reason not in said]
    if not failed:
        summary = ["No step of the survey failed."]

    states = [[step.name, step.status.replace("_", " ")] for step in survey.steps]
    reasons = [
        f"{step.name}: {step.reason}" for step in survey.steps if step.reason and not step.failed
    ]
    facts = [[name, value] for name, value in survey.machine.items()]
    blocks: list[Block] = [
        Table("The surveyed host", ["Name", "Value"], facts, text_columns=2),
        Table("Steps of the survey", ["Step", "State"], states, text_columns=2, notes=reasons),
    ]
    for step in failed:
        lines = [line for line in step.output.splitlines() if line.strip()]
        blocks.append(Prose(f"The last output of the {step.name}", lines[-_LINES_SHOWN:]))

    if not results:
        return Document(f"Survey of {survey.created}", summary, blocks)
    benchmark = document_of(results)
    return replace(
        benchmark, summary=[*summary, *benchmark.summary], blocks=[*blocks, *benchmark.blocks]
    )
