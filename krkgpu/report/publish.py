"""The report in each format, and the report files of a results folder."""

from pathlib import Path

from krkgpu.files import replacing
from krkgpu.harness.results import Results
from krkgpu.report.compose import compose
from krkgpu.report.document import Picture
from krkgpu.report.formats import as_latex, as_markdown, as_text
from krkgpu.report.page import as_html
from krkgpu.report.sheet import as_csv
from krkgpu.report.verdict import shown_run

REPORT_FORMATS = ("text", "md", "csv", "latex", "html")


def render(results: Results, form: str) -> str:
    if form == "csv":
        return as_csv(results)
    if form == "html":
        return as_html(compose(results), draw_pictures(results))
    if form == "md":
        return as_markdown(compose(results))
    return (as_latex if form == "latex" else as_text)(compose(results))


def load_plotting() -> None:
    """Pay now for the import, the fonts and the PNG writer."""
    from krkgpu.report import pictures

    pictures.draw_nothing()


def draw_pictures(results: Results) -> list[Picture]:
    from krkgpu.report import pictures  # Matplotlib takes a while to import.

    return pictures.draw(results)


def publish(folder: Path, results: Results, only_missing: bool = False) -> None:
    document, pictures = compose(results), draw_pictures(results)
    files = {picture.file_name: picture.png for picture in pictures}
    files["report.md"] = as_markdown(document, pictures).encode()
    files["report.html"] = as_html(document, pictures).encode()
    if results.finished() and (curves := shown_run(results).roc):
        points = zip(curves.binned.fpr, curves.binned.tpr, strict=True)
        files["roc.csv"] = ("fpr,tpr\n" + "".join(f"{x:.8g},{y:.8g}\n" for x, y in points)).encode()
    for name, content in files.items():
        if not (only_missing and (folder / name).exists()):
            with replacing(folder / name) as stream:
                stream.write(content)
