"""The whole experiment: every backend on every split, stored in a folder."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from krkgpu.data.dataset import Dataset
from krkgpu.data.split import count_training_rows
from krkgpu.harness.attempt import Course
from krkgpu.harness.contest import Outcome, hold_contest
from krkgpu.harness.folder import check_folder, claim_folder, clear_outputs
from krkgpu.harness.lineup import Contender, line_up
from krkgpu.harness.observer import Observer
from krkgpu.harness.results import FORMAT, OK, DataSummary, Parity, Results
from krkgpu.harness.settings import Execution, Settings
from krkgpu.harness.storage import save_results
from krkgpu.harness.trial import Trial, make_trial
from krkgpu.machine import describe_machine
from krkgpu.model import save_model, save_test_rows
from krkgpu.version import __version__


@dataclass(frozen=True)
class Destination:
    folder: Path | None = None
    force: bool = False


class Experiment:
    """The constructor raises InputError for all that can be known to be wrong before a fit."""

    def __init__(
        self, data: Dataset, test: Dataset | None, settings: Settings, execution: Execution
    ) -> None:
        asked: list[int | None] = [*settings.train_sizes] or [None]
        sizes = sorted({count_training_rows(len(data.y), size, test is not None) for size in asked})
        self.data, self.test, self.execution = data, test, execution
        self.settings = replace(settings, train_sizes=sizes)
        for _ in self._trials():
            pass

    def conduct(
        self, destination: Destination, observer: Observer, publish: Callable[[Path, Results], None]
    ) -> tuple[Path, Results]:
        """Run and store it. `publish` adds the report while the folder is still held."""
        if destination.folder:
            check_folder(destination.folder, destination.force)
        with (
            line_up(self.execution, self.settings.scoring) as contenders,
            claim_folder(destination.folder, destination.force) as folder,
        ):
            outcomes, main = self._contests(contenders, observer)
            for contender in contenders:
                contender.stop()
            results = self._results(outcomes, main)
            clear_outputs(folder)
            if main and main[1].model:
                save_model(folder, main[1].model)
                save_test_rows(folder, main[0].test_x, main[0].test_y)
            save_results(folder, results)  # Last, for it marks the run as finished.
            publish(folder, results)
        return folder, results

    def _trials(self) -> Iterator[Trial]:
        for size in self.settings.train_sizes:
            for seed in self.settings.seeds:
                yield make_trial(self.data, self.test, self.settings, seed, size)

    def _contests(
        self, contenders: list[Contender], observer: Observer
    ) -> tuple[list[Outcome], tuple[Trial, Outcome] | None]:
        """Return every outcome, and the split that Results.main_split will name."""
        outcomes, main = [], None
        for trial in self._trials():
            outcome = hold_contest(
                contenders, Course(trial, self.settings, self.execution, observer)
            )
            outcomes.append(outcome)
            answered = any(run.status == OK for run in outcome.runs)
            if answered and (main is None or trial.train_size > main[0].train_size):
                main = trial, outcome
        return outcomes, main

    def _results(self, outcomes: list[Outcome], main: tuple[Trial, Outcome] | None) -> Results:
        comparisons = [comparison for outcome in outcomes for comparison in outcome.comparisons]
        passed = not any(comparison.failed_checks for comparison in comparisons)
        return Results(
            FORMAT,
            __version__,
            datetime.now(UTC).isoformat(timespec="seconds"),
            _summary(self.data),
            _summary(self.test) if self.test else None,
            self.settings,
            self.execution,
            describe_machine(),
            [run for outcome in outcomes for run in outcome.runs],
            Parity(passed, comparisons) if comparisons else None,
            main[1].model.backend if main and main[1].model else None,
        )


def _summary(data: Dataset) -> DataSummary:
    digest = hashlib.sha256(np.ascontiguousarray(data.x, "<f8").tobytes() + data.y.tobytes())
    rows, features = data.x.shape
    return DataSummary(
        data.name, digest.hexdigest(), rows, features, int(data.y.sum()), [*data.classes]
    )
