"""What `run`, `bench` and `suite` do."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from krkgpu.benchmarking.checks.verdict import failures
from krkgpu.benchmarking.harness.folder import Destination
from krkgpu.benchmarking.settings import Execution
from krkgpu.benchmarking.suites.suite import run_suite, suite_title
from krkgpu.benchmarking.suites.workloads import Workload, standard_workloads
from krkgpu.cli.options import Output
from krkgpu.cli.progress import SuiteTerminal, Terminal
from krkgpu.cli.results import exit_status
from krkgpu.cli.suite_file import read_suite_file
from krkgpu.support.text import command_line, printable


def run_benchmark(
    workload: Workload, data: Path | None, output: Output, execution: Execution
) -> int:
    benchmark = workload.benchmark(execution, Destination(output.out, resume=output.resume))
    splits = len(benchmark.settings.train_sizes) * len(benchmark.settings.seeds)
    is_race = execution.command == "bench" and len(execution.backends) != 1
    if data and not (data.is_file() or data.is_dir()):
        data = None  # A pipe cannot be read again, so the suggested commands must not name it.
    terminal = Terminal(output.details, is_race, splits > 1, data, benchmark.settings.kernel)
    with _resumable(terminal, output) as destination:
        folder, results = benchmark.run(destination, terminal)
    _print_paths(folder)
    if results.interim_rows:
        print(f"To do the rest:\n{_command_to_resume(folder, output)}", file=sys.stderr)
    return exit_status(failures(results))


def run_workloads(
    file: Path | None, quick: bool, retime: bool, output: Output, execution: Execution
) -> int:
    workloads = read_suite_file(file, quick) if file else standard_workloads(quick)
    title = suite_title(file, quick)
    terminal = SuiteTerminal(output.details, data=file)
    with _resumable(terminal, output) as destination:
        folder, suite = run_suite(title, workloads, execution, destination, terminal, retime)
    _print_paths(folder)
    return exit_status(suite.failures)


@contextmanager
def _resumable(terminal: Terminal, output: Output) -> Iterator[Destination]:
    """If the work is cut short, say how to do the rest."""
    try:
        yield Destination(output.out, output.force, output.resume)
    except (KeyboardInterrupt, OSError):
        if terminal.folder:
            command = _command_to_resume(terminal.folder, output)
            saved = "The finished work is saved"
            if terminal.interim_rows:
                saved += (
                    f", with a usable model that has learnt from {terminal.interim_rows:,} rows"
                )
            print(f"\n{saved}. To do the rest:\n{command}", file=sys.stderr)
        raise


def _command_to_resume(folder: Path, output: Output) -> str:
    words = ["krkgpu", *sys.argv[1:]]
    if not output.out:
        words += ["--out", str(folder)]
    if not output.resume:
        words.append("--resume")
    return command_line(words)


def _print_paths(folder: Path) -> None:
    print(printable(f"Results are in {folder}"))
    files = {
        "The page": "report.html",
        "ROC plot": "roc.png",
        "Plot of predictions": "predictions.png",
    }
    for what, name in files.items():
        if (folder / name).exists():
            print(printable(f"{what}: {folder / name}"), flush=True)
