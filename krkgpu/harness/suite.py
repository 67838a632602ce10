"""Several benchmarks as one: a folder for each, and suite.json, which lists them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from krkgpu.harness.results import FAILED, OK, Results, load_results
from krkgpu.harness.runner import Benchmark, Observer
from krkgpu.harness.settings import Execution
from krkgpu.harness.store import JOURNAL_FILE, SUITE_FILE, Destination, claim_folder, clear_outputs
from krkgpu.harness.verdict import failures
from krkgpu.harness.workloads import Workload
from krkgpu.support.errors import BackendError, InputError, describe
from krkgpu.support.stored import load_json, save_json
from krkgpu.support.version import __version__

FORMAT = 1
NOT_RUN = "not run"


@dataclass(frozen=True)
class Listed:
    name: str
    about: str
    state: str = NOT_RUN  # OK once its results are stored, whatever they say.
    problem: str | None = None  # Why it has none.


@dataclass(frozen=True)
class Record:
    format: int
    version: str
    title: str
    workloads: list[Listed]


@dataclass(frozen=True)
class Suite:
    record: Record
    results: dict[str, Results]  # Of the workloads that have any.

    @property
    def failures(self) -> list[str]:
        lines = []
        for entry in self.record.workloads:
            found = self.results.get(entry.name)
            own = failures(found) if found else [entry.problem or "it has not run; use --resume"]
            lines += [f"{entry.name}: {line}" for line in own]
        return lines


class SuiteObserver(Observer):
    def suite_began(self, folder: Path) -> None:
        """From now on, finished work is saved in this folder."""

    def workload_began(self, workload: Workload, place: int, count: int) -> None:
        """The calls of an Observer that follow are about this one."""

    def workload_failed(self, problem: str) -> None:
        """It has no results."""

    def suite_finished(self, folder: Path, suite: Suite) -> None:
        """The folder is still held."""


def run_suite(
    title: str,
    workloads: Sequence[Workload],
    execution: Execution,
    destination: Destination,
    observer: SuiteObserver,
) -> tuple[Path, Suite]:
    """A workload that fails is recorded, and the others go on."""
    record = Record(FORMAT, __version__, title, [Listed(w.name, w.about) for w in workloads])
    _check(destination, record)
    with claim_folder(replace(destination, force=True)) as folder:
        observer.suite_began(folder)
        if destination.force and not destination.resume:
            for workload in workloads:
                clear_outputs(folder / workload.name)
                (folder / workload.name / JOURNAL_FILE).unlink(missing_ok=True)
        if destination.resume and is_suite(folder):
            earlier = {entry.name: entry for entry in _load_record(folder).workloads}
            record.workloads[:] = [earlier.get(entry.name, entry) for entry in record.workloads]
        clear_outputs(folder)
        save_json(folder / SUITE_FILE, record)
        for place, workload in enumerate(workloads):
            observer.workload_began(workload, place, len(workloads))
            where = Destination(folder / workload.name, resume=destination.resume)
            record.workloads[place] = _run(workload, execution, where, observer)
            save_json(folder / SUITE_FILE, record)
        observer.suite_finished(folder, suite := load_suite(folder))
    return folder, suite


def _check(destination: Destination, record: Record) -> None:
    folder = destination.folder
    if not (folder and destination.resume and is_suite(folder)):
        replace(destination, resume=destination.resume and not folder).check()
    elif (title := _load_record(folder).title) != record.title:
        raise InputError(f"{folder} holds {title}, so this command cannot resume it")
    if folder:
        for entry in record.workloads:
            replace(destination, folder=folder / entry.name).check()


def _run(
    workload: Workload, execution: Execution, destination: Destination, observer: SuiteObserver
) -> Listed:
    try:
        inputs = workload.inputs(destination.reading_rules())
        benchmark = Benchmark(inputs, workload.sizes(inputs), workload.settings, execution)
        benchmark.run(destination, observer)
    except (InputError, BackendError, MemoryError) as error:
        problem = describe(error)
    except (FileNotFoundError, PermissionError) as error:
        problem = f"{error.filename}: {error.strerror}"
    else:
        return Listed(workload.name, workload.about, OK)
    observer.workload_failed(problem)
    return Listed(workload.name, workload.about, FAILED, problem)


def is_suite(folder: Path) -> bool:
    return (folder / SUITE_FILE).is_file()


def load_suite(folder: Path) -> Suite:
    record = _load_record(folder)
    names = (entry.name for entry in record.workloads if entry.state == OK)
    return Suite(record, {name: load_results(folder / Path(name).name) for name in names})


def _load_record(folder: Path) -> Record:
    return load_json(folder / SUITE_FILE, Record, FORMAT)
