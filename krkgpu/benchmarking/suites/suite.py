"""Several benchmarks as one: a folder for each, and suite.json, which lists them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from krkgpu.benchmarking.checks.verdict import failures
from krkgpu.benchmarking.harness.folder import SUITE_FILE, Destination, claim_folder, clear_outputs
from krkgpu.benchmarking.harness.journal import JOURNAL_FILE
from krkgpu.benchmarking.harness.runner import Benchmark, Observer
from krkgpu.benchmarking.results import FAILED, OK, RESULTS_FILE, Results, load_results
from krkgpu.benchmarking.settings import Execution
from krkgpu.benchmarking.suites.workloads import Workload
from krkgpu.storage import upgrades
from krkgpu.storage.own_files import claim, is_own, remove_own
from krkgpu.storage.records import load_json, save_json
from krkgpu.support.errors import BackendError, InputError, describe
from krkgpu.support.version import __version__

NOT_RUN = "not run"
# The parts of a title, which is all that suite.json records of the file and of --quick.
_STANDARD = "the standard suite"
_FROM_FILE = "the suite "
_QUICK = ", with --quick"


def suite_title(file: Path | None, quick: bool) -> str:
    """Return the title of a suite. Only a command that gives the same title can resume it."""
    title = _FROM_FILE + file.name if file else _STANDARD
    return title + _QUICK if quick else title


@dataclass(frozen=True)
class Listed:
    """One workload, as suite.json lists it."""

    name: str
    about: str
    state: str = NOT_RUN  # It is OK once its results are stored, whatever they say.
    problem: str | None = None  # Why it has no results.


@dataclass(frozen=True)
class Record:
    """The contents of suite.json."""

    format: int
    version: str
    title: str
    workloads: list[Listed]

    @property
    def is_quick(self) -> bool:
        return self.title.endswith(_QUICK)

    @property
    def file_name(self) -> str | None:
        """The name of the user's TOML file, or None for the standard suite."""
        title = self.title.removesuffix(_QUICK)
        return None if title == _STANDARD else title.removeprefix(_FROM_FILE)


@dataclass(frozen=True)
class Suite:
    record: Record
    results: dict[str, Results]  # By name, of the workloads that have any.

    @property
    def failures(self) -> list[str]:
        """The reasons to exit with 1. Each opens with the name of its workload."""
        lines = []
        for entry in self.record.workloads:
            if entry.name in self.results:
                reasons = failures(self.results[entry.name])
            else:
                reasons = [entry.problem or "it has not run; use --resume"]
            lines += [f"{entry.name}: {reason}" for reason in reasons]
        return lines


class SuiteObserver(Observer):
    """Follows a suite, and does nothing. The command line has one that prints."""

    def suite_began(self, folder: Path) -> None:
        """From now on, finished work is saved in this folder."""

    def workload_began(self, workload: Workload, place: int, count: int) -> None:
        """The calls to the methods of Observer that follow are about this workload."""

    def workload_failed(self, problem: str) -> None:
        """The workload has ended without results."""

    def suite_finished(self, folder: Path, suite: Suite) -> None:
        """Every workload has ended, and the folder is still locked."""


def run_suite(
    title: str,
    workloads: Sequence[Workload],
    execution: Execution,
    destination: Destination,
    observer: SuiteObserver,
    retime: bool = False,
) -> tuple[Path, Suite]:
    """Run each workload in turn. One that fails is recorded, and the others go on.

    With `retime` the suite is resumed, but workloads with unusable times run from the start.
    """
    if retime:
        if not (destination.folder and is_suite(destination.folder)):
            raise InputError("--retime needs --out, the folder of a suite that has run")
        destination = replace(destination, resume=True)
    entries = [Listed(workload.name, workload.about) for workload in workloads]
    record = Record(upgrades.SUITE.newest, __version__, title, entries)
    _check_destination(destination, record)
    with claim_folder(replace(destination, force=True)) as folder:
        observer.suite_began(folder)
        if destination.force and not destination.resume:
            for workload in workloads:
                clear_outputs(folder / workload.name)
                remove_own(folder / workload.name, [JOURNAL_FILE])
        if destination.resume and is_suite(folder):
            earlier = {entry.name: entry for entry in _load_record(folder).workloads}
            record.workloads[:] = [earlier.get(entry.name, entry) for entry in record.workloads]
        clear_outputs(folder)
        claim(folder, [SUITE_FILE])
        save_json(folder / SUITE_FILE, record)
        for place, workload in enumerate(workloads):
            observer.workload_began(workload, place, len(workloads))
            own_folder = Destination(folder / workload.name, resume=destination.resume)
            entry = _run_workload(workload, execution, own_folder, observer, retime)
            record.workloads[place] = entry
            save_json(folder / SUITE_FILE, record)
        suite = load_suite(folder)
        observer.suite_finished(folder, suite)
    return folder, suite


def _check_destination(destination: Destination, record: Record) -> None:
    """Refuse a folder that holds another suite, or anything that this one would overwrite."""
    folder = destination.folder
    if folder is None:
        destination.check()
        return
    if (folder / SUITE_FILE).exists() and not is_own(folder / SUITE_FILE):
        raise InputError(
            f"krkgpu did not write {folder / SUITE_FILE}; move it, or use another --out"
        )
    if destination.resume and is_suite(folder):
        title = _load_record(folder).title
        if title != record.title:
            raise InputError(f"{folder} holds {title}, so this command cannot resume it")
    else:
        replace(destination, resume=False).check()
    for entry in record.workloads:
        replace(destination, folder=folder / entry.name).check()


def _run_workload(
    workload: Workload,
    execution: Execution,
    destination: Destination,
    observer: SuiteObserver,
    retime: bool,
) -> Listed:
    try:
        benchmark = workload.benchmark(execution, destination)
        if retime:
            destination = _destination_for_retiming(destination, benchmark)
        benchmark.run(destination, observer)
    except (InputError, BackendError, MemoryError) as error:
        problem = describe(error)
    except (FileNotFoundError, PermissionError) as error:
        problem = f"{error.filename}: {error.strerror}"
    else:
        return Listed(workload.name, workload.about, OK)
    observer.workload_failed(problem)
    return Listed(workload.name, workload.about, FAILED, problem)


def _destination_for_retiming(destination: Destination, benchmark: Benchmark) -> Destination:
    """Have a workload run from the start, unless it has finished with usable times.

    Its earlier results stay in the folder until the new ones replace them.
    """
    folder = destination.folder
    assert folder
    if (folder / RESULTS_FILE).exists():
        results = load_results(folder)
        problem = f"this command cannot time the run in {folder} again"
        results.experiment.require_same(benchmark.experiment, problem)
        if destination.has_finished_run() and not needs_retiming(results):
            return destination
    return Destination(folder, force=True)


def needs_retiming(results: Results) -> bool:
    """Return whether a workload has a time that running it again could mend."""
    return any(run.resumed or run.disturbed for run in results.finished())


def is_suite(folder: Path) -> bool:
    return (folder / SUITE_FILE).is_file() and not (folder / RESULTS_FILE).exists()


def load_suite(folder: Path) -> Suite:
    record = _load_record(folder)
    names = [entry.name for entry in record.workloads if entry.state == OK]
    return Suite(record, {name: load_results(folder / Path(name).name) for name in names})


def _load_record(folder: Path) -> Record:
    return load_json(folder / SUITE_FILE, Record, upgrades.SUITE)
