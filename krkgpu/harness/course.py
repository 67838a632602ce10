"""What all backends share on one split."""

from dataclasses import dataclass

from krkgpu.harness.journal import Journal
from krkgpu.harness.observer import Observer
from krkgpu.harness.settings import Execution, Settings
from krkgpu.harness.trial import Trial
from krkgpu.search import Grid


@dataclass
class Course:
    trial: Trial
    settings: Settings
    execution: Execution
    observer: Observer
    journal: Journal
    fine_grid: Grid | None = None  # The first to finish the coarse stage fixes it for all.
