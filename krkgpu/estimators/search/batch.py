"""A batch: candidates that differ only in their SVM, solved and scored together.

There are two kinds. `all_splits.py` takes a bare SVM through all splits at once, on one kernel
matrix. `one_split.py` takes any candidate through one split. This file has what they share.
"""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from krkgpu.estimators import sklearn_private
from krkgpu.estimators.fitting import Request, TrainingRows
from krkgpu.estimators.matrices import Verdicts
from krkgpu.estimators.search.candidates import Candidate
from krkgpu.estimators.sklearn_private import Outcome, Routed
from krkgpu.estimators.solving import UnsolvableError, request_of, require_feasible
from krkgpu.support.arrays import Floats
from krkgpu.svm.free_intercepts import are_too_free
from krkgpu.svm.kernel import gamma_by_rule
from krkgpu.svm.metrics.scorers import Targets, Truth, scores_of
from krkgpu.svm.problem import Problem
from krkgpu.svm.votes import Decisions, pairs_of

Split = tuple[Any, Any]  # The numbers of the training rows, and of the held-out ones.
Place = tuple[int, int]  # The numbers of a candidate and of a split.


class CommonScorers(NamedTuple):
    """A search's metrics, if svm/metrics/scorers.py has them all. They then need no estimator."""

    by_metric: dict[str | None, str]  # The name of each one's scorer. A single metric is None.
    positive_label: Any = 1
    is_strict: bool = True  # As in `Truth`.

    @property
    def names(self) -> list[str]:
        return list(self.by_metric.values())

    def truth(self, labels: Any, classes: Any, weights: Any) -> Truth | Targets | None:
        """Return what the scorers compare with, or None if they cannot score these rows.

        Every label must be one of the classes or, in a regression, a finite number. The weights
        must be usable too.
        """
        labels = np.asarray(labels)
        if labels.ndim != 1 or len(labels) == 0:
            return None
        if weights is not None:
            weights = np.asarray(weights, np.float64)
            if weights.shape != labels.shape or not (weights >= 0).all() or not weights.any():
                return None
        if classes is None:
            are_numbers = labels.dtype.kind in "iuf" and np.isfinite(labels).all()
            return Targets(labels.astype(np.float64), weights) if are_numbers else None
        code_of = {label: code for code, label in enumerate(classes.tolist())}
        codes = np.array([code_of.get(label, -1) for label in labels.tolist()], np.int64)
        if codes.min() < 0:
            return None
        positive = code_of.get(self.positive_label) if len(classes) == 2 else None
        return Truth(codes, len(classes), weights, positive, is_strict=self.is_strict)

    def scores(self, truth: Truth | Targets, decisions: Decisions, breaks_ties: bool) -> list[Any]:
        """Return each fit's score, or dict of them. It is None where only scikit-learn can tell."""
        if breaks_ties:
            decisions = decisions.with_ties_broken()
        found: list[Any] = []
        for scores in scores_of(self.names, truth, decisions).tolist():
            if math.isnan(sum(scores)):
                found.append(None)
            elif None in self.by_metric:
                found.append(scores[0])
            else:
                found.append(dict(zip(self.by_metric, scores, strict=True)))
        return found


@dataclass(frozen=True)
class Search:
    """What all fits of a search share."""

    estimator: Any
    X: Any
    y: Any
    scorer: Any
    common: CommonScorers | None
    params: Routed
    return_train_score: bool
    error_score: Any
    backend: str | None  # Wins over an estimator's own. None if the search names none.
    gpu: int | None  # The caller's current GPU, if a fit may need one.
    threads: int
    is_patched: bool  # Then every fit that depends on a free intercept is left to scikit-learn.
    # Whether a fit that does not converge is kept, and cannot win. LIBSVM may never finish it.
    keeps_unconverged: bool
    verdicts: Verdicts = field(default_factory=dict)  # On its precomputed kernels.


class Result(NamedTuple):
    """What one candidate gives on one split."""

    outcome: Outcome
    is_too_free: bool
    is_unconverged: bool


def outcome_of(
    scores: dict[str, Any], fit_seconds: float, score_seconds: float, test_rows: int
) -> Outcome:
    """Complete `test_scores`, and perhaps `train_scores`, to what scikit-learn's own fit gives."""
    return {
        **scores,
        "fit_error": None,
        "fit_time": fit_seconds,
        "score_time": score_seconds,
        "n_test_samples": test_rows,
    }


def requests_of(
    candidates: dict[int, Candidate], probe: Any, rows: TrainingRows
) -> tuple[dict[int, Request], dict[int, str]]:
    """Return the fits that the candidates ask for on a probe's rows, and the others' obstacles."""
    requests, obstacles = {}, {}
    class_weights: dict[int, Floats | None] = {}
    gammas = {probe.gamma: sklearn_private.gamma_of(probe)}
    for number, candidate in candidates.items():
        svm = candidate.svm
        if svm.gamma not in gammas:
            is_rule = isinstance(svm.gamma, str)
            gammas[svm.gamma] = gamma_by_rule(svm.gamma, rows.x) if is_rule else svm.gamma
        try:
            require_feasible(svm, rows)
            if id(svm.class_weight) not in class_weights:
                class_weights[id(svm.class_weight)] = _class_weights(probe, svm)
            weights = class_weights[id(svm.class_weight)]
            requests[number] = request_of(svm, gammas[svm.gamma], weights, candidate.backend)
        except UnsolvableError as error:
            obstacles[number] = str(error)
    return requests, obstacles


def _class_weights(probe: Any, svm: Any) -> Floats | None:
    try:
        return probe.class_weights_of(svm)
    except (ValueError, TypeError) as error:
        raise UnsolvableError("class weights that are zero or invalid") from error


def shifts_of_free_intercepts(problem: Problem, fold: int, slack: Floats) -> Floats:
    """Return, as fits by pairs, what takes each intercept that is too free to an end of its range.

    Such a fit is scored there, where LIBSVM most often is, so that its score does not invite the
    user to pick it. The end is that which favours the smaller class of the pair.
    """
    too_free = are_too_free(problem, fold, slack)
    if not too_free.any():
        return np.zeros(slack.shape)
    sizes = np.bincount(problem.y[problem.fold(fold).train], minlength=problem.classes)
    first, second = sizes[pairs_of(problem.classes)].T
    return np.where(too_free, np.where(second < first, slack, -slack), 0.0)


def draw_seed_as_a_fit_does(svm: Any) -> None:
    """Draw a seed, so that a script which has seeded NumPy gets the numbers that it always did."""
    if svm.random_state is None:
        np.random.randint(2**31 - 1)
