"""What every backend is given, and what it gives back."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from krkgpu.support.arrays import Array, Floats, Ints, Mask, to_host
from krkgpu.support.sparse import Rows
from krkgpu.svm.formulation import Classification, Formulation
from krkgpu.svm.kernel import LINEAR, Kernel
from krkgpu.svm.model import Svm
from krkgpu.svm.votes import Decisions, pairs_of

BALANCED = "balanced"
WHOLE = -1  # In place of the number of a fold, for a fit on all rows.
ClassWeights: TypeAlias = tuple[float, ...]  # What C is multiplied by, for each class.


class Cell(NamedTuple):
    """A point of a grid."""

    c: float
    kernel: Kernel
    nu: float = 0.0  # If the formulation has one. One without a C has a C of 1.

    @property
    def point(self) -> tuple[float, float]:
        return self.c, self.kernel.gamma

    def __str__(self) -> str:
        if self.kernel.name == LINEAR:
            return f"C={self.c:.6g}"
        return f"C={self.c:.6g}, gamma={self.kernel.gamma:.6g}"


@dataclass(frozen=True)
class Fold:
    """The rows of one fit. A row may train, be held out, both, or neither."""

    train: Mask
    held_out: Mask
    class_weights: ClassWeights | None = None


@dataclass(frozen=True)
class Problem:
    """The rows and the folds of a search, which every backend is given."""

    x: Rows  # Already scaled.
    y: Any  # The codes of classes, from 0, or else the targets of a regression.
    formulation: Formulation
    folds: Sequence[Fold]
    whole: Fold  # That of the refit.
    tol: float
    row_weights: Floats | None = None  # They count in the fit and in the score.
    matrix: Floats | None = None  # A precomputed kernel. `x` then has each row's number.

    @property
    def classes(self) -> int:
        return self.formulation.classes

    @property
    def codes(self) -> Ints:
        return self.formulation.codes(self.y)

    @property
    def held_out(self) -> Mask:
        """Which rows are held out by some fold."""
        return np.any([fold.held_out for fold in self.folds], axis=0)

    def fold(self, number: int) -> Fold:
        return self.whole if number == WHOLE else self.folds[number]

    def weights(self, fold: Fold) -> Floats:
        """Return what C is multiplied by for each row: 0 where the row does not train."""
        weights = fold.train.astype(np.float64)
        if self.row_weights is not None:
            weights *= self.row_weights
        if fold.class_weights:
            weights *= np.array(fold.class_weights)[self.y]
        return weights

    def trained_classes(self, fold: Fold) -> list[int]:
        return self.formulation.trained_classes(self.y[fold.train])

    def unfitted_intercepts(self, fold: Fold) -> Floats:
        """Return intercepts with which a class that has no training rows loses to all that have."""
        present = np.zeros(self.classes)
        present[self.trained_classes(fold)] = 1
        first, second = pairs_of(self.classes).T
        return present[second] - present[first]


def make_problem(
    x: Rows,
    y: Any,
    formulation: Formulation | int,
    splits: Iterable[tuple[Mask, Mask]],
    tol: float,
    class_weight: str | ClassWeights | None = None,
    row_weights: Floats | None = None,
) -> Problem:
    """Return the problem with a fold for each of `splits`, which are training and held-out rows.

    Balanced weights come from each fit's own rows. Rows of weight 0 never train, since libraries do
    not treat them as absent. A number in place of the formulation stands for that many classes.
    """
    if not isinstance(formulation, Formulation):
        formulation = Classification(int(formulation))
    classes = formulation.classes

    def fold(train: Mask, held_out: Mask) -> Fold:
        if row_weights is not None:
            train = train & (row_weights > 0)
        if not isinstance(class_weight, str):
            return Fold(train, held_out, class_weight)
        counts = np.bincount(y[train], minlength=classes)
        shares = counts.sum() / (np.count_nonzero(counts) * np.maximum(counts, 1))
        return Fold(train, held_out, tuple(shares.tolist()))

    whole = fold(np.ones(len(y), bool), np.zeros(len(y), bool))
    folds = [fold(train, held_out) for train, held_out in splits]
    return Problem(x, y, formulation, folds, whole, tol, row_weights)


@dataclass(frozen=True)
class Fits:
    """Finished fits of one kernel and one fold. The arrays' first axis runs over C."""

    kernel: Kernel
    fold: int
    c_values: Sequence[float]
    scores: Array  # By pairs, by held-out rows in row order.
    converged: Sequence[bool | None]  # None where the library does not tell.
    coefficients: Array = None  # As in Svm, for every row; if asked for and exposed.
    intercepts: Array = None  # By pairs.
    decisions: Decisions | None = None  # In place of the scores, where those were not asked for.
    # By pairs, where the backend tells them:
    slack: Array = None  # how far either way each intercept would stay optimal,
    rounds: Array = None  # and, with the coefficients, the rounds that each fit took.
    nu_values: Sequence[float] = ()  # One for each C, if the formulation has a nu.
    epsilons: Array = None  # By pairs, those that a nu-SVM has found.

    @property
    def cells(self) -> list[Cell]:
        pairs = itertools.zip_longest(self.c_values, self.nu_values, fillvalue=0.0)
        return [Cell(c, self.kernel, nu) for c, nu in pairs]

    def on_host(self) -> Self:
        if isinstance(self.scores, np.ndarray) and isinstance(self.coefficients, np.ndarray):
            return self
        arrays = {name: getattr(self, name) for name in ("scores", "coefficients", "intercepts")}
        moved: Any = {name: to_host(array) for name, array in arrays.items() if array is not None}
        return replace(self, **moved)


@dataclass(frozen=True)
class Refit:
    """One fit on all rows."""

    svm: Svm | None  # None for a library that keeps its coefficients to itself.
    support: Ints | None  # The rows that are its vectors.
    converged: bool | None
    score: Callable[[Rows], Array]  # The backend's own way: pairs by rows.
    # A way that needs less time and memory.
    own_decisions: Callable[[Rows], Decisions] | None = None

    def decisions(self, x: Rows) -> Decisions:
        return self.own_decisions(x) if self.own_decisions else Decisions.of(self.score(x))
