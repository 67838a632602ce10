"""What `run` and `bench` do."""

import os
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from krkgpu.cli.options import Places, Search
from krkgpu.cli.parsing import QUICK_TRAIN_SIZE, parse_settings, parse_sizes
from krkgpu.cli.progress import Terminal
from krkgpu.cli.reporting import exit_status
from krkgpu.data.options import ReadOptions
from krkgpu.data.split import count_training_rows
from krkgpu.harness.experiment import Experiment
from krkgpu.harness.failures import failures
from krkgpu.harness.folder import Destination
from krkgpu.harness.inputs import load_inputs
from krkgpu.harness.results import Results
from krkgpu.harness.settings import Execution
from krkgpu.report.compose import compose
from krkgpu.report.formats import as_text
from krkgpu.report.publish import publish
from krkgpu.text import printable


def conduct(places: Places, search: Search, reading: ReadOptions, execution: Execution) -> int:
    settings, sizes = parse_settings(search), parse_sizes(search)
    inputs = load_inputs(places.data, places.test, places.board, reading)
    if search.quick and sizes == [None]:
        usual = count_training_rows(len(inputs.data.y), None, inputs.test is not None)
        sizes = [min(QUICK_TRAIN_SIZE, usual)]
    experiment = Experiment(inputs, sizes, settings, execution)
    several = execution.command == "bench" or len(sizes) * len(settings.seeds) > 1
    terminal = Terminal(early_answers=several)
    destination = Destination(places.out, places.force, places.resume)
    try:
        folder, results = experiment.conduct(destination, terminal, _answer_then_draw)
    except (KeyboardInterrupt, OSError):
        if terminal.folder:
            command = _resume_command(places, terminal.folder)
            print(f"\nThe finished work is saved. To do the rest:\n{command}", file=sys.stderr)
        raise
    finally:
        terminal.finish_loading(seconds=1.5)  # Python should not exit in the middle of an import.
    print(printable(f"Results are in {folder}"), flush=True)
    return exit_status(failures(results))


def _answer_then_draw(folder: Path, results: Results) -> None:
    try:
        print("\n" + as_text(replace(compose(results), appendix=[])), flush=True)
    finally:  # Even if the reader of the output has gone.
        publish(folder, results, only_missing=True)


def _resume_command(places: Places, folder: Path) -> str:
    words = ["krkgpu", *sys.argv[1:]]
    words += ["--out", str(folder)] * (places.out is None) + ["--resume"] * (not places.resume)
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
