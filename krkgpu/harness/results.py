"""What results.json holds. docs/formats.md describes it for readers of the file."""

from dataclasses import dataclass, field

from krkgpu.backends.registry import BASELINE
from krkgpu.data.options import ReadOptions
from krkgpu.evaluation import Curves, Evaluation
from krkgpu.harness.settings import Execution, Settings
from krkgpu.search import Best, Stage

FORMAT = 1
OK, SKIPPED, FAILED, TIMED_OUT = "ok", "skipped", "failed", "timed_out"


@dataclass(frozen=True)
class Check:
    name: str
    value: float
    limit: float
    passed: bool
    unit: str = ""

    @classmethod
    def at_most(cls, name: str, value: float, limit: float, unit: str = "") -> "Check":
        return cls(name, float(value), float(limit), bool(value <= limit), unit)


@dataclass(frozen=True)
class Comparison:
    backend: str
    baseline: str
    seed: int
    train_size: int
    checks: list[Check]

    @property
    def failed_checks(self) -> list[str]:
        return [check.name for check in self.checks if not check.passed]


@dataclass(frozen=True)
class Parity:
    passed: bool
    comparisons: list[Comparison]


@dataclass(frozen=True)
class Certification:
    fits: int
    max_infeasibility: float
    inexact_fits: int  # Those that miss the tolerance, the bounds or the zero sum.
    # With --certify: for each stage, each cell's largest violation over the folds.
    violations: dict[str, list[list[float]]] = field(default_factory=dict)


@dataclass
class Run:
    """One backend on one split. Only a run that is ok has an answer."""

    backend: str
    seed: int
    train_size: int
    status: str = OK
    reason: str | None = None
    stages: list[Stage] = field(default_factory=list)
    best: Best | None = None
    support_vectors: int | None = None
    refit_converged: bool | None = None
    test: Evaluation | None = None
    roc: Curves | None = None
    max_kkt_violation: float | None = None
    certificate: Certification | None = None
    cross_check: Check | None = None  # Of the winner's cell, solved again on the CPU.
    seconds: dict[str, list[float]] = field(default_factory=dict)
    resumed: bool = False  # Whether the search times are sums over an interrupted run.
    peak_host_bytes: int | None = None
    peak_device_bytes: int | None = None
    environment: dict[str, str] = field(default_factory=dict)

    @property
    def split(self) -> tuple[int, int]:
        return self.seed, self.train_size

    @property
    def cluster(self) -> str | None:
        return self.environment.get("cluster")

    @property
    def fails_cross_check(self) -> bool:
        return self.cross_check is not None and not self.cross_check.passed

    @property
    def cells(self) -> int:
        return sum(len(stage.log2_c) * len(stage.log2_gamma) for stage in self.stages)

    @property
    def unconverged(self) -> int:
        in_search = sum(sum(line) for stage in self.stages for line in stage.unconverged)
        return in_search + (self.refit_converged is False)


def baseline_of(runs: list[Run]) -> Run:
    """Of finished runs on one split, return scikit-learn's if it is there, else the last."""
    return next((run for run in runs if run.backend == BASELINE), runs[-1])


@dataclass(frozen=True)
class DataSummary:
    name: str
    sha256: str  # Of the values and the classes as they were understood, not of the file.
    rows: int
    features: int
    positives: int
    classes: list[str]  # Negative, positive.


@dataclass(frozen=True)
class Results:
    format: int
    version: str
    created: str
    data: DataSummary
    test_data: DataSummary | None
    reading: ReadOptions
    settings: Settings
    execution: Execution
    machine: dict[str, str]
    runs: list[Run]
    parity: Parity | None
    model_backend: str | None  # Whose model is saved beside the results.

    @property
    def main_split(self) -> tuple[int, int]:
        """The first seed at the largest size with an answer: the one that is plotted and saved."""
        runs = self.finished() or self.runs
        return max(runs, key=lambda run: run.train_size).split

    @property
    def compared_split(self) -> tuple[int, int]:
        """The same among those that have a comparison. A time-out can leave the largest none."""
        splits = [(comparison.seed, comparison.train_size) for comparison in self.comparisons]
        return max(splits, key=lambda split: split[1], default=self.main_split)

    def finished(self, split: tuple[int, int] | None = None) -> list[Run]:
        return [run for run in self.runs if run.status == OK and split in (None, run.split)]

    @property
    def comparisons(self) -> list[Comparison]:
        return self.parity.comparisons if self.parity else []

    def fails_parity(self, run: Run) -> bool:
        return any(
            c.failed_checks and (c.backend, c.seed, c.train_size) == (run.backend, *run.split)
            for c in self.comparisons
        )
