"""What `run` and `bench` do."""

import sys
from pathlib import Path

from krkgpu.cli.options import Places, Search
from krkgpu.cli.parsing import QUICK_TRAIN_SIZE, parse_settings, parse_sizes
from krkgpu.cli.progress import Terminal
from krkgpu.cli.results import exit_status
from krkgpu.data.loading import load_inputs
from krkgpu.data.options import ReadOptions
from krkgpu.data.prepare import count_training_rows
from krkgpu.harness.runner import Benchmark
from krkgpu.harness.settings import Execution
from krkgpu.harness.store import Destination
from krkgpu.harness.verdict import failures
from krkgpu.support.text import command_line, printable


def run_benchmark(
    places: Places, search: Search, reading: ReadOptions, execution: Execution
) -> int:
    settings, sizes = parse_settings(search), parse_sizes(search)
    inputs = load_inputs(places.data, places.test, places.board, reading)
    if search.quick and sizes == [None]:
        usual = count_training_rows(len(inputs.data.y), None, inputs.test is not None)
        sizes = [min(QUICK_TRAIN_SIZE, usual)]
    benchmark = Benchmark(inputs, sizes, settings, execution)
    several = execution.command == "bench" or len(sizes) * len(settings.seeds) > 1
    terminal = Terminal(early_answers=several)
    try:
        folder, results = benchmark.run(
            Destination(places.out, places.force, places.resume), terminal
        )
    except (KeyboardInterrupt, OSError):
        if terminal.folder:
            command = _resume_command(places, terminal.folder)
            print(f"\nThe finished work is saved. To do the rest:\n{command}", file=sys.stderr)
        raise
    finally:
        terminal.plotter.stop()
    print(printable(f"Results are in {folder}"), flush=True)
    return exit_status(failures(results))


def _resume_command(places: Places, folder: Path) -> str:
    words = ["krkgpu", *sys.argv[1:]]
    words += ["--out", str(folder)] * (places.out is None) + ["--resume"] * (not places.resume)
    return command_line(words)
