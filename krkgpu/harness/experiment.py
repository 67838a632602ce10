"""The whole experiment: every backend on every split, stored in a folder."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from krkgpu.backends.budget import host_budget
from krkgpu.backends.registry import DEFAULT_ORDER, entry
from krkgpu.data.split import count_training_rows
from krkgpu.errors import InputError
from krkgpu.harness.briefing import doubts, understanding
from krkgpu.harness.contest import Outcome, hold_contest
from krkgpu.harness.course import Course
from krkgpu.harness.folder import Destination, claim_folder, clear_outputs
from krkgpu.harness.inputs import Inputs, summarise
from krkgpu.harness.journal import JOURNAL_FILE, Journal
from krkgpu.harness.lineup import Contender, line_up
from krkgpu.harness.observer import Observer
from krkgpu.harness.question import Question, as_options
from krkgpu.harness.results import FORMAT, OK, SKIPPED, Parity, Results
from krkgpu.harness.settings import Execution, Settings
from krkgpu.harness.storage import load_results, save_results
from krkgpu.harness.trial import Trial, make_trial
from krkgpu.machine import describe_machine
from krkgpu.model import save_model, save_test_rows
from krkgpu.solver.memory import require_memory
from krkgpu.version import __version__

Publisher = Callable[[Path, Results], None]

log = logging.getLogger("krkgpu")


class Experiment:
    """The constructor raises InputError for all that can be known to be wrong before a fit."""

    def __init__(
        self,
        inputs: Inputs,
        sizes: Sequence[float | None],
        settings: Settings,
        execution: Execution,
    ) -> None:
        data, test = inputs.data, inputs.test
        counts = sorted({count_training_rows(len(data.y), size, bool(test)) for size in sizes})
        self._inputs, self._execution = inputs, execution
        self._settings = replace(settings, train_sizes=counts)
        self._question = Question(
            summarise(data), summarise(test) if test else None, self._settings
        )
        for trial in self._trials():
            if (trial.seed, trial.train_size) == (settings.seeds[0], counts[-1]):
                self._understood = understanding(inputs, trial)
        if execution.memory and any(entry(b).ours for b in execution.backends or DEFAULT_ORDER):
            require_memory(counts[-1], execution.memory)

    def conduct(
        self, destination: Destination, observer: Observer, publish: Publisher | None
    ) -> tuple[Path, Results]:
        """Run and store it. `publish` adds the report while the folder is still held."""
        destination.check()
        observer.understood(self._understood)
        for doubt in doubts(self._inputs.data, self._settings.train_sizes[-1]):
            log.warning(doubt)
        if destination.folder and destination.has_finished_run():
            results = load_results(destination.folder)
            self._require_same(Question.of(results), destination.folder)
            asked, ran = self._execution, {run.backend for run in results.runs}
            if not set(asked.backends) <= ran or asked.certify > results.execution.certify:
                raise InputError(
                    f"the run in {destination.folder} is finished, with other backends or without "
                    "--certify; use another --out, or --force to run it all again"
                )
            log.info("%s holds the finished run; nothing is left to do.", destination.folder)
            if publish:
                publish(destination.folder, results)
            return destination.folder, results
        with (
            line_up(self._execution, self._settings.scoring) as contenders,
            claim_folder(destination) as folder,
        ):
            journal = self._journal(folder, destination.resume)
            observer.began(folder)
            outcomes, main = self._contests(contenders, observer, journal)
            for contender in contenders:
                contender.close()
            results = self._store(folder, outcomes, main)
            if publish:
                publish(folder, results)
            if all(run.status in (OK, SKIPPED) for run in results.runs):
                journal.discard()  # Else it is kept, so that --resume can try the rest again.
        return folder, results

    def _require_same(self, earlier: Question, folder: Path) -> None:
        earlier.require_same(self._question, f"this command cannot resume the run in {folder}")

    def _journal(self, folder: Path, resume: bool) -> Journal:
        if not (resume and (folder / JOURNAL_FILE).exists()):
            budget = host_budget(self._execution.resources)
            return Journal.begin(folder, self._question, self._execution, budget)
        journal = Journal.reopen(folder)
        self._require_same(journal.heading.question, folder)
        then, now = as_options(journal.heading.execution), as_options(self._execution)
        changes = "".join(f" {k} was {then[k]} and is {now[k]}." for k in now if then[k] != now[k])
        log.info("Resuming the run in %s.%s", folder, changes)
        return journal

    def _trials(self) -> Iterator[Trial]:
        for size in self._settings.train_sizes:
            for seed in self._settings.seeds:
                yield make_trial(self._inputs.data, self._inputs.test, self._settings, seed, size)

    def _contests(
        self, contenders: list[Contender], observer: Observer, journal: Journal
    ) -> tuple[list[Outcome], tuple[Trial, Outcome] | None]:
        """Return every outcome, and the split that Results.main_split will name."""
        outcomes, main = [], None
        for trial in self._trials():
            course = Course(trial, self._settings, self._execution, observer, journal)
            outcomes.append(outcome := hold_contest(contenders, course))
            answered = any(run.status == OK for run in outcome.runs)
            if answered and (main is None or trial.train_size > main[0].train_size):
                main = trial, outcome
        return outcomes, main

    def _store(
        self, folder: Path, outcomes: list[Outcome], main: tuple[Trial, Outcome] | None
    ) -> Results:
        comparisons = [comparison for outcome in outcomes for comparison in outcome.comparisons]
        passed = not any(comparison.failed_checks for comparison in comparisons)
        model = main[1].model if main else None
        results = Results(
            FORMAT,
            __version__,
            datetime.now(UTC).isoformat(timespec="seconds"),
            self._question.data,
            self._question.test_data,
            self._inputs.reading,
            self._settings,
            self._execution,
            describe_machine(),
            [run for outcome in outcomes for run in outcome.runs],
            Parity(passed, comparisons) if comparisons else None,
            model.backend if model else None,
        )
        clear_outputs(folder)
        if main and model:
            save_model(folder, model)
            save_test_rows(folder, main[0].test_x, main[0].test_y)
        save_results(folder, results)  # Last, so that it never stands beside another run's model.
        return results
