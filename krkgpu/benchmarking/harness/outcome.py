"""What came of one split: the backends' comparisons, and the model that may be saved."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from krkgpu.benchmarking.checks.verdict import is_wrong, objection_to_model
from krkgpu.benchmarking.harness.backend_run import BackendRun
from krkgpu.benchmarking.harness.head_to_head import compare_backends
from krkgpu.benchmarking.results import (
    Comparison,
    Run,
    baseline_of,
)
from krkgpu.benchmarking.splits.split import Split
from krkgpu.benchmarking.timing.refit import EvaluatedRefit
from krkgpu.benchmarking.timing.timed_backend import WinnerFits
from krkgpu.support.errors import BackendError
from krkgpu.support.text import listed
from krkgpu.svm import free_intercepts
from krkgpu.svm.calibration import Calibration, ProbabilityFigures
from krkgpu.svm.formulation import Regression
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.metrics.roc import Roc
from krkgpu.svm.problem import Cell
from krkgpu.tables.judging.importance import Importance
from krkgpu.tables.judging.references import Standing
from krkgpu.tables.loading import Dataset
from krkgpu.tables.model import Model


@dataclass(frozen=True)
class Outcome:
    """The runs of all backends on one split, and the model that was chosen from them."""

    runs: list[Run]
    comparisons: list[Comparison]
    exact_roc: Roc | None
    model: Model | None = None
    no_model: str | None = None  # Why there is none, if a check is the reason.
    probabilities: ProbabilityFigures | None = None
    standings: list[Standing] = field(default_factory=list)
    importance: Importance | None = None


def decide_outcome(
    backends: list[BackendRun],
    grid_chooser: BackendRun | None,
    split: Split,
    data: Dataset,
    warn: Callable[[str], None],
) -> Outcome:
    """Compare the backends, and take the model of the first one that no check objects to."""
    comparisons = _compare_with_baseline(backends, split.kernel)
    grid_is_trusted = bool(
        grid_chooser and grid_chooser.ok and not is_wrong(grid_chooser.run, comparisons)
    )
    no_model = None
    for backend in _finished(backends):
        refit = backend.refit_at(backend.winner)
        is_certified = refit.is_certified(split.problem.tol)
        objection = objection_to_model(backend.run, is_certified, comparisons, grid_is_trusted)
        if objection:
            no_model = objection
        elif refit.svm:
            with suppress(BackendError):  # It has then dropped out.
                model, probabilities = _model_of(backend, refit, split, data, warn)
                runs = [each.run for each in backends]
                return Outcome(
                    runs, comparisons, backend.exact_roc, model, probabilities=probabilities
                )
    finished = _finished(backends)
    exact_roc = _baseline(finished).exact_roc if finished else None
    return Outcome([each.run for each in backends], comparisons, exact_roc, no_model=no_model)


def _finished(backends: list[BackendRun]) -> list[BackendRun]:
    return [backend for backend in backends if backend.ok]


def _baseline(finished: list[BackendRun]) -> BackendRun:
    run = baseline_of([backend.run for backend in finished])
    return next(backend for backend in finished if backend.run is run)


def _compare_with_baseline(backends: list[BackendRun], kernel: Kernel) -> list[Comparison]:
    """Set each against the baseline. If one fails at that, it drops out and all begins again."""
    while len(finished := _finished(backends)) > 1:
        baseline = _baseline(finished)
        others = [backend for backend in finished if backend is not baseline]
        with suppress(BackendError):
            return [compare_backends(backend, baseline, kernel) for backend in others]
    return []


def _model_of(
    backend: BackendRun,
    refit: EvaluatedRefit,
    split: Split,
    data: Dataset,
    warn: Callable[[str], None],
) -> tuple[Model, ProbabilityFigures | None]:
    """Return the model to save and, for two classes, the figures of its probabilities.

    A classifier is calibrated on its backend's held-out scores, which no clock counts.
    """
    assert refit.svm
    model = Model(
        data.schema,
        split.encoding,
        refit.svm,
        refit.cell.c,
        backend.run.backend,
        columns=split.columns,
    )
    if isinstance(split.problem.formulation, Regression):
        return replace(model, regression=split.problem.formulation), None
    if backend.run.searched[-1].has_only_free_cells:
        warn(free_intercepts.WARNING)
    held_out = backend.winner_fits()
    calibration, reversed_classes = Calibration.fit(
        held_out.decisions.scores, held_out.y, held_out.weights
    )
    if reversed_classes:
        names = listed([data.schema.class_names[code] for code in reversed_classes])
        warn(
            f"the held-out scores of {names} are no higher for its own rows than for others, so "
            "its probability is just its share of the training rows"
        )
    model = replace(model, calibration=calibration)
    if split.problem.classes > 2:
        return model, None
    if split.has_test:
        positive = calibration.probabilities(refit.scores)[1]
        return model, ProbabilityFigures.of(positive, split.test_y == 1, split.test_weights)
    positive = calibration.probabilities(held_out.decisions.scores)[1]
    return model, ProbabilityFigures.of(positive, held_out.y == 1, held_out.weights)


def interim_model(
    split: Split, data: Dataset, backend: str, cell: Cell, fits: WinnerFits, rows: int
) -> Model:
    """Return the model of a round's leader, which has been fitted on only so many rows."""
    assert fits.svm
    model = Model(
        data.schema,
        split.encoding,
        fits.svm,
        cell.c,
        backend,
        interim_rows=rows,
        columns=split.columns,
    )
    if isinstance(split.problem.formulation, Regression):
        return replace(model, regression=split.problem.formulation)
    calibration, _ = Calibration.fit(fits.decisions.scores, fits.y, fits.weights)
    return replace(model, calibration=calibration)
