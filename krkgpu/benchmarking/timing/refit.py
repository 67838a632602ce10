"""Refitting at one cell, scoring the test rows with that fit, and checking it."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from krkgpu.backends.base import Backend
from krkgpu.benchmarking.results import Check
from krkgpu.benchmarking.timing import clock
from krkgpu.solver.cpu.scoring import Scorer
from krkgpu.support.arrays import Array, Floats, to_host
from krkgpu.support.errors import BackendError
from krkgpu.support.sparse import Rows, stored_values
from krkgpu.svm.certificate import (
    Certificate,
    Sample,
    Screen,
    audit_refit,
    is_worth_sampling,
    score_error,
)
from krkgpu.svm.metrics.classification import AnyEvaluation, Curves
from krkgpu.svm.metrics.regression import Predictions
from krkgpu.svm.metrics.roc import Roc, roc
from krkgpu.svm.model import Svm
from krkgpu.svm.problem import Cell, Problem, Refit
from krkgpu.svm.votes import Decisions

# Some test rows, evenly spread, have their scores computed again. A large model gets the fewest.
_FEWEST_SCORES_CHECKED, _MOST_SCORES_CHECKED = 200, 2000
_MOST_CHECKED_TERMS = 10**9


class TestRows(NamedTuple):
    x: Rows  # Encoded and scaled.
    y: Any  # Codes, or a target in its own units.
    weights: Floats | None = None


class Evaluated(NamedTuple):
    """How good a model's predictions for some rows are."""

    figures: AnyEvaluation
    curves: list[Curves | None]
    exact_roc: Roc | None = None  # For two classes.
    predictions: Predictions | None = None  # For a regression.

    def with_rows(
        self, problem: Problem, y: Any, decisions: Decisions, weights: Floats | None
    ) -> "Evaluated":
        """Add what is kept of single rows, which is not timed."""
        if problem.formulation.is_regression:
            return self._replace(predictions=Predictions.sampled(y, to_host(decisions.predictions)))
        if problem.classes == 2:
            return self._replace(exact_roc=roc(y == 1, to_host(decisions.scores)[0], weights))
        return self


def evaluate(problem: Problem, y: Array, decisions: Decisions, weights: Array) -> Evaluated:
    trained = problem.trained_classes(problem.whole)
    figures, curves = problem.formulation.evaluate(y, decisions, trained, weights)
    return Evaluated(figures, curves)


@dataclass(frozen=True)
class EvaluatedRefit:
    """A refit, and what it does on the test rows."""

    cell: Cell
    svm: Svm | None
    converged: bool | None
    evaluated: Evaluated
    predictions: Any
    seconds: dict[str, float]
    certificate: Certificate | None = None
    sampled: Sample | None = None  # If the certificate has checked only some rows.
    score_check: Check | None = None
    scores: Any = None  # Of the test rows, as `Decisions` holds them.
    handed_back: int = 0  # Fits of the refit that scikit-learn made in the backend's place.

    def is_certified(self, tol: float) -> bool:
        return bool(self.converged and self.certificate and self.certificate.meets(tol))


def refit_and_evaluate(
    backend: Backend, problem: Problem, cell: Cell, test: TestRows, check: bool, every_row: bool
) -> EvaluatedRefit:
    """Time a refit and its evaluation. With `check`, go on untimed to check it.

    Of a large fit only a sample is certified, unless `every_row` is.
    """
    xp = backend.xp
    predict = problem.formulation.predict
    weights = None if test.weights is None else xp.asarray(test.weights)
    handed_back_before = backend.handed_back()
    refit, refit_seconds = clock.timed(backend, lambda: backend.open(problem).refit(cell))
    handed_back = backend.handed_back() - handed_back_before
    if xp is not np:  # CuPy compiles for the number of distinct scores, which must not be timed.
        evaluate(problem, xp.asarray(test.y), predict(refit.decisions(test.x)), weights)
    decisions, score_seconds = clock.timed(backend, lambda: predict(refit.decisions(test.x)))
    if not xp.isfinite(decisions.scores).all():
        raise BackendError(f"refit at {cell}: a test score is not a finite number")
    evaluated, metric_seconds = clock.timed(
        backend, lambda: evaluate(problem, xp.asarray(test.y), decisions, weights)
    )
    if check:
        evaluated = evaluated.with_rows(problem, test.y, decisions, test.weights)
    result = EvaluatedRefit(
        cell=cell,
        svm=refit.svm,
        converged=refit.converged,
        evaluated=evaluated,
        predictions=to_host(decisions.predictions),
        seconds={"refit": refit_seconds, "evaluate": score_seconds + metric_seconds},
        handed_back=handed_back,
    )
    if check and refit.svm:
        screen = None
        if not every_row and is_worth_sampling(problem, refit.svm):
            screen = partial(_quick_scores, backend.resources.jobs)
        return _with_checks(result, problem, refit, test, decisions, screen)
    return result


def _quick_scores(threads: int, svm: Svm, x: Rows) -> Floats:
    return Scorer(svm, threads).scores(x)


def _with_checks(
    result: EvaluatedRefit,
    problem: Problem,
    refit: Refit,
    test: TestRows,
    decisions: Decisions,
    screen: Screen | None,
) -> EvaluatedRefit:
    """Add the certificate, and the check of the scores."""
    assert refit.svm
    affordable = _MOST_CHECKED_TERMS // max(stored_values(refit.svm.vectors).size, 1)
    step = 1 + len(test.y) // min(max(affordable, _FEWEST_SCORES_CHECKED), _MOST_SCORES_CHECKED)
    sample = test.x[::step]
    has_one_pair = problem.classes == 2
    scores = to_host(decisions.scores[:, ::step] if has_one_pair else refit.score(sample))
    error, allowed = score_error(refit.svm, sample, scores)
    audit = audit_refit(problem, result.cell.c, refit, screen=screen)
    return replace(
        result,
        scores=to_host(decisions.scores),
        certificate=audit.certificates[0],
        sampled=audit.sampled,
        score_check=Check.at_most("scores", error, allowed),
    )
