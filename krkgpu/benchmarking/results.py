"""What results.json holds, and reading and writing it. docs/formats.md describes the file."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from krkgpu.backends.registry import BASELINE
from krkgpu.benchmarking.settings import Execution, Settings, as_options
from krkgpu.storage import upgrades
from krkgpu.storage.own_files import claim
from krkgpu.storage.records import load_json, save_json
from krkgpu.support.errors import InputError
from krkgpu.support.limits import could_be_dense
from krkgpu.support.measured import Measured
from krkgpu.support.sparse import Rows, dense, is_sparse, row_blocks
from krkgpu.svm.calibration import ProbabilityFigures
from krkgpu.svm.certificate import Certificate, Sample
from krkgpu.svm.metrics.classification import AnyEvaluation, Curves
from krkgpu.svm.metrics.regression import Predictions
from krkgpu.svm.rounds import Round
from krkgpu.svm.search import Best, Stage
from krkgpu.tables.encoding.decisions import Decision
from krkgpu.tables.judging.importance import Importance
from krkgpu.tables.judging.references import Standing
from krkgpu.tables.loading import Dataset
from krkgpu.tables.options import DEFAULT_RULES, ReadOptions, Rules
from krkgpu.tables.splitting import group_codes

# The statuses of a run.
OK = "ok"
SKIPPED = "skipped"
FAILED = "failed"
TIMED_OUT = "timed_out"


@dataclass(frozen=True)
class Check:
    """A figure beside its limit."""

    name: str
    value: Measured
    limit: float
    passed: bool
    unit: str = ""

    @classmethod
    def at_most(cls, name: str, value: float, limit: float, unit: str = "") -> "Check":
        return cls(name, float(value), float(limit), bool(value <= limit), unit)


@dataclass(frozen=True)
class Fault:
    """A backend that a second solve has shown to be wrong, and a sentence that shows it."""

    backend: str
    example: str


@dataclass(frozen=True)
class ExplainedCell:
    """A cell in which both backends are right, whatever their counts."""

    stage: str
    log2_c: float
    log2_gamma: float


@dataclass(frozen=True)
class Comparison:
    """The parity of one backend with the baseline, on one split."""

    backend: str
    baseline: str
    seed: int
    train_size: int
    checks: list[Check]
    faults: list[Fault] = field(default_factory=list)
    explained: list[ExplainedCell] = field(default_factory=list)
    refit_explained: bool = False
    inexact: bool = False  # Whether an explained fit is right only with a kernel in float32.

    @property
    def failed_checks(self) -> list[str]:
        return [check.name for check in self.checks if not check.passed]


@dataclass(frozen=True)
class Parity:
    passed: bool
    comparisons: list[Comparison]


@dataclass(frozen=True)
class Certification:
    """The sum of a run's certificates."""

    fits: int
    max_infeasibility: Measured
    inexact_fits: int  # Those that miss the tolerance, the bounds or the zero sum.
    # With --certify: for each stage, each cell's largest violation over the folds.
    violations: dict[str, list[list[Measured]]] = field(default_factory=dict)
    sampled: Sample | None = None  # If only some rows of the refit were checked.

    @classmethod
    def of(
        cls,
        refit: Certificate,
        sampled: Sample | None,
        by_stage: dict[str, list[list[Certificate]]],
        stages: list[Stage],
        tol: float,
    ) -> tuple[Self, float]:
        """Sum up the certificates of the refit and of each cell's folds. Return the worst too."""
        certificates = [refit]
        violations = {}
        for stage in stages:
            if stage.name not in by_stage:
                continue
            cells = by_stage[stage.name]
            certificates += [certificate for folds in cells for certificate in folds]
            worst = np.max([[each.violation for each in folds] for folds in cells], axis=1)
            violations[stage.name] = worst.reshape(len(stage.log2_c), -1).tolist()
        certification = cls(
            fits=len(certificates),
            max_infeasibility=max(each.infeasibility for each in certificates),
            inexact_fits=sum(not each.meets(tol) for each in certificates),
            violations=violations,
            sampled=sampled,
        )
        return certification, float(np.max([each.violation for each in certificates]))


@dataclass(frozen=True)
class Load:
    """What other processes took from one timed search."""

    cores: float  # Those that the search could use.
    taken: float  # How many of them other processes took, as a mean over the search.
    disturbed: bool  # Whether that is enough to matter.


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
    test: AnyEvaluation | None = None
    # For each class, against the rest. Of two classes, only the positive has one.
    class_rocs: list[Curves | None] = field(default_factory=list)
    max_kkt_violation: float | None = None
    certificate: Certification | None = None
    score_check: Check | None = None  # Of the refit's scores, against its coefficients.
    cross_check: Check | None = None  # Of the winner's cell, solved again on the CPU.
    seconds: dict[str, list[float]] = field(default_factory=dict)
    resumed: bool = False  # Whether the search times are sums over an interrupted run.
    peak_host_bytes: int | None = None
    peak_device_bytes: int | None = None
    environment: dict[str, str] = field(default_factory=dict)
    # In place of `test` where every row trains: the winner on held-out rows. So are the curves.
    cross_validated: AnyEvaluation | None = None
    predictions: Predictions | None = None  # In a regression, in place of the curves.
    asked_size: int | None = None  # With groups, which seldom make exactly that many rows.
    # One for each sample of the search time. The load on a remote cluster is not known.
    load: list[Load] = field(default_factory=list)
    # By phase, as in `seconds`: the most fits of one sample that scikit-learn made in its place.
    handed_back: dict[str, int] = field(default_factory=dict)
    # Sentences on how the backend was called differently from the baseline.
    adaptations: list[str] = field(default_factory=list)
    search_size: int | None = None  # The rows of the grids, if those are a sample.
    rounds: list[Round] = field(default_factory=list)

    @property
    def searched(self) -> list[Stage]:
        """The stages and then the rounds. The last one's winner is final."""
        return [*self.stages, *self.rounds]

    @property
    def winner(self) -> Best:
        return self.searched[-1].best

    @property
    def disturbed(self) -> bool:
        """Whether so many samples were disturbed that the median may be one of them."""
        count = sum(sample.disturbed for sample in self.load)
        return count > 0 and 2 * count >= len(self.load)

    @property
    def figures(self) -> AnyEvaluation:
        figures = self.test or self.cross_validated
        assert figures
        return figures

    @property
    def positive_roc(self) -> Curves | None:
        return self.class_rocs[1] if len(self.class_rocs) == 2 else None

    @property
    def size(self) -> int:
        """The one of the settings' `train_sizes` that the run belongs to."""
        return self.asked_size or self.train_size

    @property
    def split(self) -> tuple[int, int]:
        return self.seed, self.size

    @property
    def cluster(self) -> str | None:
        return self.environment.get("cluster")

    @property
    def cells(self) -> int:
        """Those of the grids."""
        return sum(len(stage.points) for stage in self.stages)

    def fits(self, per_cell: int) -> int:
        """Return the fits of the search, given those of each cell of the grids."""
        fits = self.cells * per_cell
        for each in self.rounds:
            fits += len(each.points) * each.folds
        return fits

    @property
    def unconverged(self) -> int:
        in_search = sum(sum(row) for stage in self.searched for row in stage.unconverged)
        return in_search + (self.refit_converged is False)


def baseline_of(runs: list[Run]) -> Run:
    """Of finished runs on one split, return scikit-learn's if it is there, else the last."""
    return next((run for run in runs if run.backend == BASELINE), runs[-1])


@dataclass(frozen=True)
class DataSummary:
    """What identifies a data set, without its rows."""

    name: str
    sha256: str  # Of the values and the classes as they were understood, not of the file.
    rows: int
    features: int
    positives: int | None  # None unless there are two classes.
    classes: list[str]  # Of two, the negative and then the positive. A regression has none.
    target: str | None = None  # In a regression, its column's name, if the file gives one.
    groups: int | None = None  # How many there are, if any.
    rules: Rules = DEFAULT_RULES  # Those by which the file was read.

    @property
    def is_regression(self) -> bool:
        return not self.classes

    @classmethod
    def of(cls, data: Dataset) -> Self:
        rows, features = len(data.y), data.schema.features
        return cls(
            name=data.name,
            sha256=_sha256(data),
            rows=rows,
            features=features,
            positives=int(data.y.sum()) if len(data.classes) == 2 else None,
            classes=list(data.classes),
            target=data.schema.label if data.schema.named and not data.classes else None,
            groups=None if data.groups is None else len(set(data.groups)),
            rules=data.schema.rules,
        )


def _sha256(data: Dataset) -> str:
    """Return the data's hash. Stored results hold it, so the bytes that go in must never change."""
    digest = hashlib.sha256()
    for part in _parts_to_hash(data.x):
        digest.update(part.tobytes())
    if len(data.classes) == 2:
        digest.update(data.y.astype(bool).tobytes())
    elif data.classes:
        digest.update(data.y.astype("<i8").tobytes())
    else:
        digest.update((data.y + 0.0).astype("<f8").tobytes())  # Adding zero makes -0.0 into 0.0.
    if data.weights is not None:
        digest.update(data.weights.astype("<f8").tobytes())
    if data.groups is not None:
        digest.update(group_codes(data.groups).astype("<i8").tobytes())
    return digest.hexdigest()


def _parts_to_hash(x: Rows) -> Iterable[Any]:
    """Sparse rows count as the dense ones that they stand for, wherever those could be held."""
    if is_sparse(x) and not could_be_dense(*x.shape):
        return x.data.astype("<f8"), x.indices.astype("<i8"), x.indptr.astype("<i8")
    return ((dense(x[part]) + 0.0).astype("<f8") for part in row_blocks(*x.shape))


@dataclass(frozen=True)
class Experiment:
    """The data and the settings, which define an answer. To resume or compare, they must match."""

    data: DataSummary
    test_data: DataSummary | None
    settings: Settings

    def require_same(
        self, other: "Experiment", problem: str, sides: tuple[str, str] = ("stored", "now")
    ) -> None:
        """Raise an InputError that opens with `problem`, if the two differ.

        `sides` is what the message calls this experiment and the other.
        """

        def contrasted(ours: str, theirs: str) -> str:
            return f"({sides[0]}: {ours}; {sides[1]}: {theirs})"

        if self.data.is_regression != other.data.is_regression:
            raise InputError(f"{problem}: only one of them has --regression")
        if self.data.groups != other.data.groups:
            before, after = (f"{each.data.groups or 'no'} groups" for each in (self, other))
            raise InputError(f"{problem}: they differ in --group {contrasted(before, after)}")
        ours, theirs = self._facts(), other._facts()
        names = [name for name in ours if ours[name] != theirs[name]]
        differences = [f"{name} {contrasted(ours[name], theirs[name])}" for name in names]
        if differences:
            problem += f": they differ in {', and in '.join(differences)}"
            if self.data.sha256 != other.data.sha256:
                problem += "; options such as --label, --drop and --categorical change the data too"
                if self.data.rules != other.data.rules:
                    problem += "; they were read by different rules, as data.rules shows"
            raise InputError(problem)

    def on_any_split(self) -> "Experiment":
        return replace(self, settings=replace(self.settings, seeds=[], train_sizes=[]))

    def _facts(self) -> dict[str, str]:
        labels = "target" if self.data.is_regression else "positive class"
        facts = {f"the data or its {labels}": f"SHA-256 {self.data.sha256[:16]}", "--test": "none"}
        if self.test_data:
            facts["--test"] = f"SHA-256 {self.test_data.sha256[:16]}"
        return facts | as_options(self.settings)


@dataclass(frozen=True)
class Results:
    """All that a benchmark found: a run for each backend on each split, and their parity."""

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
    no_model: str | None = None  # Why none is, if a check is the reason.
    warnings: list[str] = field(default_factory=list)  # About the data.
    # Of the saved model, for two classes: on the test rows, or else on the held-out ones.
    probabilities: ProbabilityFigures | None = None
    description: list[str] = field(default_factory=list)  # How the data was read and split.
    interim_rows: int | None = None  # If the search timed out, those of the model that it left.
    columns: list[Decision] = field(default_factory=list)  # What each was taken for.
    references: list[Standing] = field(default_factory=list)  # The saved model first.
    importance: Importance | None = None

    @property
    def experiment(self) -> Experiment:
        return Experiment(self.data, self.test_data, self.settings)

    @property
    def main_split(self) -> tuple[int, int]:
        """The first seed at the largest size with an answer: the one that is plotted and saved."""
        runs = self.finished() or self.runs
        return max(runs, key=lambda run: run.size).split

    @property
    def compared_split(self) -> tuple[int, int]:
        """The largest split on which backends were compared.

        After a time-out it may not be the main one.
        """
        splits = [(comparison.seed, comparison.train_size) for comparison in self.comparisons]
        return max(splits, key=lambda split: split[1], default=self.main_split)

    def finished(self, split: tuple[int, int] | None = None) -> list[Run]:
        """Return the runs that have an answer, on one split or on all."""
        return [run for run in self.runs if run.status == OK and split in (None, run.split)]

    @property
    def comparisons(self) -> list[Comparison]:
        return self.parity.comparisons if self.parity else []

    def comparisons_of(self, run: Run) -> list[Comparison]:
        """Return those in which a run takes part, on either side."""
        on_split = (c for c in self.comparisons if (c.seed, c.train_size) == run.split)
        return [c for c in on_split if run.backend in (c.backend, c.baseline)]


RESULTS_FILE = "results.json"


def save_results(folder: Path, results: Results) -> None:
    claim(folder, [RESULTS_FILE])
    save_json(folder / RESULTS_FILE, results)


def load_results(folder: Path) -> Results:
    path = folder if folder.is_file() else folder / RESULTS_FILE
    if not path.is_file():
        raise InputError(f"{path} does not exist; name a folder that a finished run has written")
    return load_json(path, Results, upgrades.RESULTS, _require_whole)


def _require_whole(results: Results) -> None:
    if not results.runs:
        raise ValueError("it has no runs")
    for run in results.runs:
        winners = [stage.best for stage in run.searched]  # Reads every cell.
        has_answer = winners and run.best and (run.test or run.cross_validated)
        if run.status == OK and not (has_answer and run.seconds["search"]):
            raise ValueError(f"the run of {run.backend} is incomplete")
