"""The commands and their own options."""

from pathlib import Path
from typing import Annotated

import typer

from krkgpu.benchmarking.settings import Execution
from krkgpu.benchmarking.timing import TIMED_BACKEND
from krkgpu.cli.options import (
    Backends,
    Board,
    Data,
    Device,
    Form,
    Machine,
    Output,
    Reading,
    Search,
    Source,
    Writing,
    argument,
    expand_options,
    option,
)
from krkgpu.support.version import __version__
from krkgpu.support.worker import launched_early

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

Threshold = Annotated[
    float | None,
    option("For two classes, call a row positive from this probability up.", metavar="P"),
]
Folder = Annotated[Path, argument("A folder of results.", "DIR")]
ReportFormat = Annotated[str, option("text (default), md, csv, latex or html.", metavar="NAME")]


@app.callback(invoke_without_command=True)
def krkgpu(
    context: typer.Context,
    version: Annotated[bool, option("Show the version.", "--version")] = False,
) -> None:
    """SVM model selection on CPU and GPU, with evidence that the answers agree."""
    if version or context.invoked_subcommand is None:
        print(f"krkgpu {__version__}" if version else context.get_help())
        raise typer.Exit


@app.command()
@expand_options
def run(
    source: Source,
    output: Writing,
    search: Search,
    machine: Machine,
    reading: Reading,
    data: Data = None,
    backend: Annotated[
        str, option("A backend's name. Default: auto, the fastest usable one.", metavar="NAME")
    ] = "auto",
) -> int:
    """Search, refit and evaluate on one backend."""
    with launched_early(TIMED_BACKEND):
        from krkgpu.cli.parsing import parse_execution, parse_reading, workload_of
        from krkgpu.cli.searching import run_benchmark

        execution = parse_execution(machine, "run", [] if backend == "auto" else [backend])
        workload = workload_of("", data, source, search, parse_reading(reading))
        return run_benchmark(workload, data, Output(**output), execution)


@app.command()
@expand_options
def bench(
    source: Source,
    output: Writing,
    search: Search,
    machine: Machine,
    reading: Reading,
    data: Data = None,
    backends: Backends = None,
) -> int:
    """Do the same on several backends, with parity and timing."""
    with launched_early(TIMED_BACKEND):
        from krkgpu.cli.parsing import parse_backends, parse_execution, parse_reading, workload_of
        from krkgpu.cli.searching import run_benchmark

        execution = parse_execution(machine, "bench", parse_backends(backends))
        workload = workload_of("", data, source, search, parse_reading(reading))
        return run_benchmark(workload, data, Output(**output), execution)


@app.command()
@expand_options
def suite(
    output: Writing,
    machine: Machine,
    file: Annotated[
        Path | None, argument("Your own workloads. Default: the standard ones.", "FILE.toml")
    ] = None,
    quick: Annotated[bool, option("Shrink the workloads to minutes in all.", "--quick")] = False,
    backends: Backends = None,
    retime: Annotated[
        bool,
        option(
            "Run again the workloads in --out whose times were resumed or disturbed.", "--retime"
        ),
    ] = False,
) -> int:
    """Run several benchmarks, and report on them together."""
    with launched_early(TIMED_BACKEND):
        from krkgpu.cli.parsing import parse_backends, parse_execution
        from krkgpu.cli.searching import run_workloads

        execution = parse_execution(machine, "bench", parse_backends(backends))
        return run_workloads(file, quick, retime, Output(**output), execution)


@app.command()
def report(folder: Folder, format: ReportFormat = "text") -> None:
    """Print the report of stored results, and redraw any missing plot."""
    from krkgpu.cli.results import print_report

    print_report(folder, format)


@app.command()
def compare(
    old: Annotated[Path, argument("The earlier results.", "OLD")],
    new: Annotated[Path, argument("The later results.", "NEW")],
    max_slowdown: Annotated[
        float | None, option("Fail if new time / old time is above this.", metavar="RATIO")
    ] = None,
    data: Annotated[
        list[Path] | None,
        option("The data or test file, if it is not here or beside the results.", metavar="FILE"),
    ] = None,
    format: ReportFormat = "text",
) -> int:
    """Set two stored benchmarks, or two suites, side by side."""
    from krkgpu.cli.results import print_changes

    return print_changes(old, new, max_slowdown, data or [], format)


@app.command()
@expand_options
def evaluate(
    folder: Folder,
    form: Form,
    data: Annotated[
        Path | None, argument("Labelled rows. Default: the saved ones.", "DATA")
    ] = None,
    threshold: Threshold = None,
) -> None:
    """Show the metrics of a saved model."""
    from krkgpu.cli.models import evaluate_model
    from krkgpu.cli.parsing import parse_reading

    evaluate_model(folder, data, parse_reading(form), threshold)


@app.command()
@expand_options
def predict(
    folder: Folder,
    data: Annotated[Path, argument("Rows, with or without their labels.", "DATA")],
    form: Form,
    keep: Annotated[
        list[str] | None,
        option(
            "Copy these columns in front, such as an ID: names, or positions from 1. A first "
            "column without a name is 1.",
            metavar="A,B",
        ),
    ] = None,
    with_header: Annotated[bool, option("Name the columns first.", "--with-header")] = False,
    probability: Annotated[
        bool,
        option(
            "Add the positive class's probability, or each class's. Labels go by the scores, so a "
            "label need not be the likeliest class.",
            "--probability",
        ),
    ] = False,
    threshold: Threshold = None,
    out: Annotated[
        Path | None,
        option(
            "Write this file: CSV with a header, or Parquet if it ends in .parquet.", metavar="FILE"
        ),
    ] = None,
) -> None:
    """Write a line of label,score for each row, or for a regression the value."""
    from krkgpu.cli.parsing import parse_reading
    from krkgpu.cli.predicting import predict_rows

    predict_rows(
        folder,
        data,
        reading=parse_reading(form),
        keep=keep or [],
        with_header=with_header,
        probability=probability,
        threshold=threshold,
        out=out,
    )


@app.command()
def export(
    folder: Folder,
    out: Annotated[Path | None, option("Where to write. Default: DIR.", metavar="FOLDER")] = None,
    to: Annotated[str, option("libsvm, sklearn or onnx.", metavar="FORMAT")] = "libsvm",
    force: Annotated[bool, option("Replace an earlier export.", "--force")] = False,
) -> None:
    """Write the model for LIBSVM, scikit-learn or ONNX Runtime."""
    from krkgpu.cli.exporting import export_model

    export_model(folder, out or folder, to, force)


@app.command()
def data(
    out: Annotated[Path, option("The file to write.", metavar="FILE")],
    board: Board = None,
    force: Annotated[bool, option("Replace an earlier table.", "--force")] = False,
) -> None:
    """Write the KRK table, generated from the rules of chess."""
    from krkgpu.cli.exporting import write_table

    write_table(out, board, force)


@app.command()
def doctor(device: Device = Execution.device) -> None:
    """Say which backends are usable, and time one search on each."""
    from krkgpu.cli.doctor import examine_backends

    examine_backends(device)


@app.command()
def survey(
    out: Annotated[
        Path, option("The file to write. Default: krkgpu-survey.json.", metavar="FILE")
    ] = Path("krkgpu-survey.json"),
    force: Annotated[bool, option("Replace that file.", "--force")] = False,
    quick: Annotated[bool, option("Run the quick search, not the default one.", "--quick")] = False,
    device: Device = Execution.device,
    timeout: Annotated[
        float, option("Give up a backend that takes longer. Default: 900.", metavar="SECONDS")
    ] = 900.0,
) -> int:
    """Test and time every backend, and write one file with the results and any failure."""
    from krkgpu.cli.surveying import survey_host

    return survey_host(out, force, quick, device, timeout)
