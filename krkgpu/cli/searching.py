"""What `run` and `bench` do."""

import sys
from dataclasses import replace
from typing import Any

from krkgpu.cli.options import Options
from krkgpu.cli.parsing import QUICK_TRAIN_SIZE, parse_settings
from krkgpu.cli.progress import Terminal
from krkgpu.data.krk import load_dataset
from krkgpu.data.split import count_training_rows
from krkgpu.harness.experiment import Destination, Experiment
from krkgpu.harness.failures import failures
from krkgpu.harness.settings import Execution
from krkgpu.machine import usable_cores
from krkgpu.report.compose import compose
from krkgpu.report.formats import as_text
from krkgpu.report.publish import publish
from krkgpu.text import printable


def search(options: Options, **how: Any) -> int:
    settings = parse_settings(options)
    execution = Execution(jobs=usable_cores() if options.jobs is None else options.jobs, **how)
    data = load_dataset(options.data)
    test = load_dataset(options.test) if options.test else None
    if options.quick and not settings.train_sizes:
        usual = count_training_rows(len(data.y), None, test is not None)
        settings = replace(settings, train_sizes=[min(QUICK_TRAIN_SIZE, usual)])
    experiment = Experiment(data, test, settings, execution)
    terminal = Terminal(early_answers=execution.command == "bench")
    folder, results = experiment.conduct(Destination(options.out, options.force), terminal, publish)
    print("\n" + as_text(compose(results, with_environment=False)))
    print(printable(f"Results are in {folder}"), flush=True)
    problems = failures(results)
    for line in problems:
        print(printable(f"error: {line}"), file=sys.stderr)
    return 1 if problems else 0
