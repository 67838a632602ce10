"""All in which classification, regression, their nu forms and the SVM of one class differ.

A formulation says what each fit optimises, how scores become predictions, and how a cell is scored.
Regression has one decision function, so its arrays have the shapes of one pair of classes.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np

from krkgpu.support.arrays import Array, Floats, Ints, to_host
from krkgpu.svm.metrics.classification import AnyEvaluation, Curves, evaluate
from krkgpu.svm.metrics.regression import error_of, evaluate_regression, pooled_error
from krkgpu.svm.metrics.scorers import Truth, scores_of
from krkgpu.svm.model import Svm
from krkgpu.svm.votes import Decisions, pairs_of


class Constraint(IntEnum):
    """What a cell's nu fixes, as its share of the sum of the rows' bounds."""

    NONE = 0
    SUM = 1  # sum(beta), which is otherwise 0.
    SIZE = 2  # sum(|beta|). Its multiplier takes the place of epsilon.


class Terms(NamedTuple):
    """The rows' part in one fit: maximise targets'beta - epsilon |beta| - beta'K beta / 2."""

    targets: Floats
    sides: Floats  # The sign that a row's coefficient must have, or 0 if it may have either.


class Subproblem(NamedTuple):
    """The rows and the terms of one decision function."""

    rows: Ints
    coefficient_rows: Ints  # For each row, the row of `Svm.coefficients` that is this function's.
    terms: Terms


class FoldScore(NamedTuple):
    """The score of one fit on the rows that its fold holds out."""

    correct: int | None
    score: float
    weight: float  # Of those rows.


class Formulation(ABC):
    """What a problem asks: `Classification` or `Regression`."""

    classes: int  # As the arrays' shapes count them.
    epsilon: float
    target_spread: float | None  # For regression, the unit of the solver's targets.
    constraint = Constraint.NONE

    def first_epsilon(self, targets: Floats) -> float:
        """Return epsilon or, where the solver has to find that, a first guess."""
        return self.epsilon

    @property
    def is_regression(self) -> bool:
        return self.target_spread is not None

    @abstractmethod
    def codes(self, y: Any) -> Ints:
        """Return each row's class, as `Svm` holds it."""

    @abstractmethod
    def trained_classes(self, y: Any) -> list[int]:
        """Return the classes that a fit on these labels learns."""

    @abstractmethod
    def terms(self, y: Any, signs: Floats) -> Terms:
        """Return the terms of one fit. `signs` say which class of its pair each row is in."""

    @abstractmethod
    def subproblems(self, y: Any) -> Iterator[Subproblem]:
        """Spell out each decision function for the certificate, apart from any solver's layout."""

    @abstractmethod
    def truth(self, y: Any) -> Any:
        """Return a problem's `y` as predictions are to be compared with it."""

    @abstractmethod
    def predict(self, decisions: Decisions) -> Decisions:
        """Finish the predictions that `Decisions.of` or a backend has made of the scores."""

    @abstractmethod
    def fold_scores(
        self, scoring: str, truth: Array, decisions: Decisions, weights: Array, trained: list[int]
    ) -> list[FoldScore]:
        """Score each of several fits."""

    @abstractmethod
    def pooled(self, scoring: str, folds: Sequence[FoldScore]) -> float | None:
        """Return a cell's score on all held-out rows together, or None for its folds' mean."""

    @abstractmethod
    def evaluate(
        self, truth: Array, decisions: Decisions, trained: list[int], weights: Array
    ) -> tuple[AnyEvaluation, list[Curves | None]]:
        """Return the figures of one fit, and its ROC curves."""

    @abstractmethod
    def extremes(self, y: Any, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """Of the scores from `low` to `high`, return the worst and the best for a problem's `y`."""


@dataclass(frozen=True)
class Classification(Formulation):
    classes: int
    epsilon = 0.0
    target_spread = None

    def codes(self, y: Any) -> Ints:
        return np.asarray(y)

    def trained_classes(self, y: Any) -> list[int]:
        return np.flatnonzero(np.bincount(y)).tolist()

    def terms(self, y: Any, signs: Floats) -> Terms:
        return Terms(targets=signs, sides=signs)

    def subproblems(self, y: Any) -> Iterator[Subproblem]:
        for first, second in pairs_of(self.classes).tolist():
            rows = np.flatnonzero((y == first) | (y == second))
            signs = np.where(y[rows] == second, 1.0, -1.0)
            coefficient_rows = np.where(signs > 0, first, second - 1)
            yield Subproblem(rows, coefficient_rows, Terms(targets=signs, sides=signs))

    def truth(self, y: Any) -> Any:
        return y

    def predict(self, decisions: Decisions) -> Decisions:
        return decisions

    def fold_scores(
        self, scoring: str, truth: Array, decisions: Decisions, weights: Array, trained: list[int]
    ) -> list[FoldScore]:
        counts = to_host((decisions.predictions == truth).sum(axis=1)).tolist()
        if scoring == "accuracy" and weights is None:
            scores = [count / len(truth) for count in counts]
        else:
            labels = Truth(truth, self.classes, weights, trained=trained)
            scores = scores_of([scoring], labels, decisions)[:, 0].tolist()
        pairs = zip(counts, scores, strict=True)
        return [FoldScore(count, score, len(truth)) for count, score in pairs]

    def pooled(self, scoring: str, folds: Sequence[FoldScore]) -> None:
        return None

    def evaluate(
        self, truth: Array, decisions: Decisions, trained: list[int], weights: Array
    ) -> tuple[AnyEvaluation, list[Curves | None]]:
        return evaluate(truth, decisions, trained, weights)

    def extremes(self, y: Any, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        first, second = pairs_of(self.classes).T[:, :, None]
        sides = [y == second, y == first]
        middle = (low + high) / 2  # For the pairs that a row's class is not in.
        worst = np.select(sides, [low, high], middle)
        best = np.select(sides, [high, low], middle)
        return worst, best


@dataclass(frozen=True)
class Regression(Formulation):
    """The solver's targets are (target - centre) / spread, and epsilon is in their units."""

    epsilon: float
    centre: float = 0.0
    spread: float = 1.0
    classes = 2

    @classmethod
    def standardising(cls, epsilon: float, target: Floats) -> Self:
        """Take the mean and the standard deviation (divisor n - 1) of the training rows."""
        centre = float(target.mean())
        largest = float(np.abs(target - centre).max())  # Divided out, so no square underflows.
        spread = largest * float(np.std((target - centre) / largest, ddof=1))
        return cls(epsilon, centre, spread)

    @property
    def target_spread(self) -> float:  # type: ignore[override]
        return self.spread

    def standardised(self, target: Floats) -> Floats:
        return (target - self.centre) / self.spread

    def codes(self, y: Any) -> Ints:
        return np.zeros(len(y), np.int64)

    def trained_classes(self, y: Any) -> list[int]:
        return [0, 1]  # The one decision function is always fitted.

    def terms(self, y: Any, signs: Floats) -> Terms:
        return Terms(targets=np.asarray(y, np.float64), sides=np.zeros(len(y)))

    def subproblems(self, y: Any) -> Iterator[Subproblem]:
        yield Subproblem(np.arange(len(y)), self.codes(y), Terms(y, np.zeros(len(y))))

    def truth(self, y: Any) -> Any:
        return self.centre + self.spread * y

    def predict(self, decisions: Decisions) -> Decisions:
        return Decisions(
            self.truth(decisions.scores[..., 0, :].astype(np.float64)), decisions.scores
        )

    def fold_scores(
        self, scoring: str, truth: Array, decisions: Decisions, weights: Array, trained: list[int]
    ) -> list[FoldScore]:
        weight = len(truth) if weights is None else float(weights.sum())
        errors = self.spread * error_of(
            scoring, (decisions.predictions - truth) / self.spread, weights
        )
        return [FoldScore(None, error, weight) for error in errors.tolist()]

    def pooled(self, scoring: str, folds: Sequence[FoldScore]) -> float:
        errors, weights = np.array([(fold.score, fold.weight) for fold in folds]).T
        return self.spread * pooled_error(scoring, errors / self.spread, weights)

    def evaluate(
        self, truth: Array, decisions: Decisions, trained: list[int], weights: Array
    ) -> tuple[AnyEvaluation, list[Curves | None]]:
        figures = evaluate_regression(
            truth, decisions.predictions, self.centre, self.spread, weights
        )
        return figures, []

    def extremes(self, y: Any, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        worst = np.where(y - low > high - y, low, high)
        return worst, np.clip(y, low, high)

    def in_own_units(self, svm: Svm) -> Svm:
        """Return the model whose scores are the predictions themselves."""
        coefficients = self.spread * svm.coefficients.astype(np.float64)
        return replace(svm, coefficients=coefficients, intercepts=self.truth(svm.intercepts))


@dataclass(frozen=True)
class NuClassification(Classification):
    """nu-SVC. The margin is minus the solver's epsilon, and the solution is divided by it."""

    constraint = Constraint.SIZE

    def first_epsilon(self, targets: Floats) -> float:
        return -1.0

    def terms(self, y: Any, signs: Floats) -> Terms:
        return Terms(targets=np.zeros(len(signs)), sides=signs)


@dataclass(frozen=True)
class NuRegression(Regression):
    """nu-SVR."""

    constraint = Constraint.SIZE

    def first_epsilon(self, targets: Floats) -> float:
        return 0.2 * float(targets.std())


@dataclass(frozen=True)
class OneClass(Regression):
    """The SVM of one class. It has one decision function, and so the shapes of a regression."""

    constraint = Constraint.SUM

    def terms(self, y: Any, signs: Floats) -> Terms:
        return Terms(targets=np.zeros(len(y)), sides=np.ones(len(y)))

    def subproblems(self, y: Any) -> Iterator[Subproblem]:
        yield Subproblem(np.arange(len(y)), self.codes(y), self.terms(y, y))
