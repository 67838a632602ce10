"""One benchmark from top to bottom: check the input, give the backends their turns, store it all.

`backend_run.py` has one backend's turn, and `outcome.py` compares the backends and chooses the
model.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from krkgpu.backends.registry import DEFAULT_ORDER, listing
from krkgpu.benchmarking.harness.backend_run import BackendRun
from krkgpu.benchmarking.harness.folder import (
    Destination,
    claim_folder,
    clear_outputs,
    save_exact_roc,
)
from krkgpu.benchmarking.harness.journal import JOURNAL_FILE, Journal
from krkgpu.benchmarking.harness.judging import is_to_be_judged, judged
from krkgpu.benchmarking.harness.outcome import Outcome, decide_outcome, interim_model
from krkgpu.benchmarking.harness.timed_search import SearchContext
from krkgpu.benchmarking.results import (
    OK,
    SKIPPED,
    TIMED_OUT,
    DataSummary,
    Experiment,
    Parity,
    Results,
    Run,
    load_results,
    save_results,
)
from krkgpu.benchmarking.settings import Execution, Settings, as_options
from krkgpu.benchmarking.splits.data_warnings import small_classes, warnings_about
from krkgpu.benchmarking.splits.defaults import completed
from krkgpu.benchmarking.splits.description import describe_data
from krkgpu.benchmarking.splits.split import Split, make_split
from krkgpu.benchmarking.timing.processes import started_backends
from krkgpu.benchmarking.timing.timed_backend import WinnerFits
from krkgpu.solver.memory import LARGE_IN_A_SEARCH, require_memory
from krkgpu.storage import upgrades
from krkgpu.storage.model_file import (
    MODEL_FILE,
    TEST_ROWS_FILE,
    interim_rows_in,
    save_model,
    save_test_rows,
)
from krkgpu.support.errors import InputError, log
from krkgpu.support.machine import describe_machine
from krkgpu.support.resources import Resources
from krkgpu.support.version import __version__
from krkgpu.svm.defaults import require_scoring_for
from krkgpu.svm.kernel import NOT_CONVEX
from krkgpu.svm.problem import Cell
from krkgpu.tables.encoding.decisions import Decision
from krkgpu.tables.loading import Inputs
from krkgpu.tables.model import Model
from krkgpu.tables.splitting import Size


class Observer:
    """The events of a benchmark. This class ignores them; the command line's subclass prints."""

    def understood(self, lines: list[str], columns: Sequence[Decision]) -> None:
        """This is how the data was read and split."""

    def began(self, folder: Path) -> None:
        """From now on, finished work is saved in this folder."""

    @contextmanager
    def progress(self, label: str, total: int) -> Iterator[Callable[[int], None]]:
        """Give a function to call with each number of cells finished."""
        yield lambda cells: None

    def kept_interim_model(self, rows: int) -> None:
        """The folder now holds a model that has been fitted on so many of the training rows."""

    def answered(self, run: Run) -> None:
        """A backend has its answer for a split, or has dropped out of it."""

    def will_finish(self, results: Results) -> None:
        """Only the references are yet to come. This is called on another thread, while they do."""

    def finished(self, folder: Path, results: Results) -> None:
        """The results are stored, and the folder is still held.

        Subclasses write the report here, with report/publish.py.
        """


class Benchmark:
    """A benchmark that is ready to run.

    The constructor raises InputError for all that can be known to be wrong before a fit.
    """

    def __init__(
        self,
        inputs: Inputs,
        sizes: Sequence[Size],
        settings: Settings,
        execution: Execution,
        begun: Settings | None = None,
    ) -> None:
        """`begun` are the settings of the run that is to be resumed, if any is."""
        data = inputs.data
        self.inputs = inputs
        self.execution = execution
        self.settings = completed(settings, inputs, sizes, execution.command, begun)
        self._latest_split: Split | None = None
        self._interim_rows: int | None = None
        test_summary = DataSummary.of(inputs.test) if inputs.test else None
        self.experiment = Experiment(DataSummary.of(data), test_summary, self.settings)
        require_scoring_for(len(data.classes), self.settings.scoring)
        self._columns: Sequence[Decision] = ()
        self._description, self._warnings = self._examine_splits()
        self._check_backends()

    def run(self, destination: Destination, observer: Observer) -> tuple[Path, Results]:
        """Run the benchmark, or what is left of it. Return its folder and its results."""
        destination.check()
        observer.understood(self._description, self._columns)
        for warning in self._warnings:
            log.warning(warning)
        if destination.folder and destination.has_finished_run():
            return destination.folder, self._reopen(destination.folder, observer)
        with (
            started_backends(self.execution, self.settings) as processes,
            claim_folder(destination) as folder,
        ):
            journal = self._open_journal(folder, destination.resume)
            observer.began(folder)
            if destination.resume:
                self._note_interim_model(interim_rows_in(folder), observer)
            context = SearchContext(
                self.settings, self.execution, journal, processes, observer.progress
            )
            outcomes = [
                self._run_split(context, split, folder, observer) for split in self._splits()
            ]
            for process in processes:
                process.close()
            results = self._store(folder, outcomes)
            observer.finished(folder, results)
            if all(run.status in (OK, SKIPPED) for run in results.runs):
                journal.discard()  # Else it is kept, so that --resume can try the rest again.
        return folder, results

    def _splits(self) -> Iterator[Split]:
        for size in self.settings.train_sizes:
            for seed in self.settings.seeds:
                yield self._split(seed, size)

    def _split(self, seed: int, size: int) -> Split:
        """Return a split. The latest is kept, since most runs have only one."""
        latest = self._latest_split
        if not latest or (latest.seed, latest.asked_size or latest.train_size) != (seed, size):
            latest = make_split(self.inputs.data, self.inputs.test, self.settings, seed, size)
            self._latest_split = latest
        return latest

    def _examine_splits(self) -> tuple[list[str], list[str]]:
        """Make every split once, which raises any error now.

        Return the description of the first seed's at the largest size, and the warnings about all.
        """
        settings = self.settings
        description, data_warnings, class_warnings = [], [], []
        for split in self._splits():
            class_warnings += small_classes(split, self.inputs.data)
            size = split.asked_size or split.train_size
            if split.seed == settings.seeds[0] and size == settings.train_sizes[-1]:
                description = describe_data(self.inputs, settings, split)
                data_warnings = warnings_about(self.inputs, split)
                self._columns = () if self.inputs.data.schema.is_krk else split.columns
        return description, list(dict.fromkeys(data_warnings + class_warnings))

    def _check_backends(self) -> None:
        """Refuse what our own solvers cannot do, if they are to run."""
        named = self.execution.backends
        if self.settings.coef0 < 0 and any(listing(name).ours for name in named):
            raise InputError(NOT_CONVEX)
        if self.execution.memory and any(listing(name).ours for name in named or DEFAULT_ORDER):
            rows = min(self.settings.train_sizes[-1], LARGE_IN_A_SEARCH)
            require_memory(rows, self.execution.memory, "--memory")

    def _run_split(
        self, context: SearchContext, split: Split, folder: Path, observer: Observer
    ) -> Outcome:
        """Have the backends take turns, so that a slow spell of the machine hits all alike."""
        keep_model = None
        is_main = split.seed == self.settings.seeds[0] and len(self.settings.train_sizes) == 1
        if is_main and len(context.processes) == 1:  # In a race, parity decides whose is saved.
            keep_model = partial(
                self._keep_model, folder, split, context.processes[0].name, observer
            )
        backends = [
            BackendRun(context, split, process, keep_model) for process in context.processes
        ]
        # The first to finish fixes the fine grid and the rounds, so that all do the same work.
        grid_chooser = None
        for repeat in range(self.execution.repeats):
            for backend in backends:
                if not backend.ok:
                    continue
                backend.take_turn(repeat, grid_chooser.plan if grid_chooser else None)
                if repeat == 0 or not backend.ok:
                    observer.answered(backend.run)
                if backend.ok and grid_chooser is None:
                    grid_chooser = backend
        data = self.inputs.data
        outcome = decide_outcome(backends, grid_chooser, split, data, self._warn)
        if outcome.model and is_to_be_judged(data, split, self.settings, self.execution):
            return judged(
                outcome, context, backends[0], data, split, partial(self._look_ahead, observer)
            )
        return outcome

    def _look_ahead(self, observer: Observer, outcome: Outcome) -> None:
        if len(self.settings.seeds) == len(self.settings.train_sizes) == 1:
            observer.will_finish(_with_model(self._results_of([outcome]), outcome))

    def _keep_model(
        self,
        folder: Path,
        split: Split,
        backend: str,
        observer: Observer,
        cell: Cell,
        fits: WinnerFits,
        rows: int,
    ) -> None:
        """Save an interim model, so that a run which is stopped still leaves one."""
        if fits.svm is None or rows < (self._interim_rows or 0):
            return
        model = interim_model(split, self.inputs.data, backend, cell, fits, rows)
        if self._interim_rows:
            save_model(folder, model)
        else:
            clear_outputs(folder)
            _save_model_and_test_rows(folder, model, split)
        self._note_interim_model(rows, observer)

    def _note_interim_model(self, rows: int | None, observer: Observer) -> None:
        self._interim_rows = rows
        if rows:
            observer.kept_interim_model(rows)

    def _warn(self, warning: str) -> None:
        if warning not in self._warnings:
            self._warnings.append(warning)
            log.warning(warning)

    def _store(self, folder: Path, outcomes: list[Outcome]) -> Results:
        """Write the results, and the model and the curve of the main split."""
        results = self._results_of(outcomes)
        main = next(each for each in outcomes if each.runs[0].split == results.main_split)
        results = _with_model(results, main)
        if self._interim_rows and all(run.status == TIMED_OUT for run in results.runs):
            results = replace(results, interim_rows=self._interim_rows)
            clear_outputs(folder, keep=(MODEL_FILE, TEST_ROWS_FILE))
        else:
            clear_outputs(folder)
        if main.model:
            seed, size = results.main_split
            _save_model_and_test_rows(folder, main.model, self._split(seed, size))
        if main.exact_roc:
            save_exact_roc(folder, main.exact_roc)
        save_results(folder, results)  # Last, so that it never stands beside another run's model.
        return results

    def _results_of(self, outcomes: list[Outcome]) -> Results:
        """Return the results of all splits, as yet without a model."""
        comparisons = [comparison for outcome in outcomes for comparison in outcome.comparisons]
        passed = not any(comparison.failed_checks for comparison in comparisons)
        return Results(
            format=upgrades.FORMAT,
            version=__version__,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            data=self.experiment.data,
            test_data=self.experiment.test_data,
            reading=replace(self.inputs.reading, regression=self.experiment.data.is_regression),
            settings=self.settings,
            execution=self.execution,
            machine=describe_machine(),
            runs=[run for outcome in outcomes for run in outcome.runs],
            parity=Parity(passed, comparisons) if comparisons else None,
            model_backend=None,
            warnings=self._warnings,
            description=self._description,
            columns=list(self._columns),
        )

    def _open_journal(self, folder: Path, resume: bool) -> Journal:
        if not (resume and (folder / JOURNAL_FILE).exists()):
            budget = Resources(1, self.execution.memory).host_budget()
            return Journal.begin(folder, self.experiment, self.execution, budget)
        journal = Journal.reopen(folder)
        self._require_same(journal.heading.experiment, folder)
        changes = _changed_options(journal.heading.execution, self.execution)
        log.info("%s", " ".join([f"Resuming the run in {folder}.", *changes]))
        return journal

    def _reopen(self, folder: Path, observer: Observer) -> Results:
        """Return the results of a finished run, unless the command asks for more than they hold."""
        results = load_results(folder)
        asked = self.execution
        self._require_same(results.experiment, folder)
        ran = {run.backend for run in results.runs}
        if not set(asked.backends) <= ran or asked.certify > results.execution.certify:
            raise InputError(
                f"the run in {folder} is finished, with other backends or without --certify; use "
                "another --out, or --force to run it all again"
            )
        saved = [MODEL_FILE]
        if any(run.test for run in results.finished(results.main_split)):
            saved.append(TEST_ROWS_FILE)
        lost = [name for name in saved if not (folder / name).exists()]
        if lost and results.model_backend:
            raise InputError(
                f"the run in {folder} is finished, but lacks {' and '.join(lost)}; use --force in "
                "place of --resume to run it all again"
            )
        log.info("%s holds the finished run; nothing is left to do.", folder)
        observer.finished(folder, results)
        return results

    def _require_same(self, earlier: Experiment, folder: Path) -> None:
        earlier.require_same(self.experiment, f"this command cannot resume the run in {folder}")


def _with_model(results: Results, main: Outcome) -> Results:
    return replace(
        results,
        model_backend=main.model.backend if main.model else None,
        no_model=main.no_model,
        probabilities=main.probabilities,
        references=main.standings,
        importance=main.importance,
    )


def _changed_options(earlier: Execution, current: Execution) -> list[str]:
    """Return a sentence for each way in which a resumed run is executed differently."""
    then, now = as_options(earlier), as_options(current)
    changed = [option for option in now if then[option] != now[option]]
    sentences = [f"{option} was {then[option]} and is {now[option]}." for option in changed]
    if "--memory" in changed:
        sentences.append("So that the results stay the same, a factor may be as large as before.")
    return sentences


def _save_model_and_test_rows(folder: Path, model: Model, split: Split) -> None:
    if split.has_test:
        save_test_rows(folder, split.tested.x[split.test_rows], split.test_y, split.test_weights)
    save_model(folder, model)
