"""The report files of a results folder."""

from pathlib import Path

from krkgpu.files import replacing, write_text
from krkgpu.harness.results import Results
from krkgpu.report.compose import compose
from krkgpu.report.figure import Picture
from krkgpu.report.formats import as_markdown
from krkgpu.report.heat_maps import stage_picture
from krkgpu.report.roc_plot import roc_picture
from krkgpu.report.verdict import shown_run


def draw_pictures(results: Results) -> list[Picture]:
    if not results.finished():
        return []
    run = shown_run(results)
    stages = [stage_picture(run, stage, results.settings.scoring) for stage in run.stages]
    return [roc_picture(results), *stages]


def publish(folder: Path, results: Results) -> None:
    pictures = draw_pictures(results)
    for picture in pictures:
        with replacing(folder / picture.file_name) as stream:
            stream.write(picture.png)
    links = [(picture.caption, picture.file_name) for picture in pictures]
    write_text(folder / "report.md", as_markdown(compose(results), links))
    if results.finished() and (curves := shown_run(results).roc):
        points = zip(curves.binned.fpr, curves.binned.tpr, strict=True)
        write_text(
            folder / "roc.csv", "fpr,tpr\n" + "".join(f"{x:.8g},{y:.8g}\n" for x, y in points)
        )
