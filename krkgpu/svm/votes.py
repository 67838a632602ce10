"""One against one: a score for each pair of classes, and the vote. Two classes are one pair.

Scores are arrays, NumPy or CuPy, whose last two axes are pairs and rows. A score of 0 or more is
for the pair's second class.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from krkgpu.support.arrays import Array, Ints, array_module


@cache
def pairs_of(classes: int) -> Ints:
    """Return the first and the second class of each pair: (0, 1), (0, 2), ... (1, 2), ..."""
    return np.column_stack(np.triu_indices(classes, 1))


@cache
def pairs_by_class(classes: int) -> Ints:
    """Return, for each class, its pairs with the other classes in their order."""
    return np.argsort(pairs_of(classes).ravel(), kind="stable").reshape(classes, -1) // 2


def classes_in(scores: Array) -> int:
    """Return the number of classes that has as many pairs as these scores."""
    return (1 + math.isqrt(1 + 8 * scores.shape[-2])) // 2


def _of_each_class(values: Array) -> tuple[Array, Array]:
    """Return the pairs' values as classes by other classes by rows.

    The second array says whether the class is the second of that pair.
    """
    xp = array_module(values)
    classes = classes_in(values)
    is_second = np.tri(classes, classes - 1, -1, bool)[:, :, None]
    return values[..., xp.asarray(pairs_by_class(classes)), :], xp.asarray(is_second)


def _votes(scores: Array) -> Array:
    second_wins, is_second = _of_each_class(scores >= 0)
    return (second_wins == is_second).sum(axis=-2)


def vote(scores: Array) -> Array:
    """Return the class of each row: most votes win, and a tie goes to the first class."""
    if scores.shape[-2] == 1:
        return (scores[..., 0, :] >= 0).astype(np.int64)
    return _votes(scores).argmax(axis=-2)


def class_scores(scores: Array) -> Array:
    """Return each class's votes plus its summed scores, squashed so as to decide only ties."""
    own, is_second = _of_each_class(scores)
    own *= 2.0 * is_second - 1.0  # A score counts against the first class of its pair.
    sums = own.sum(axis=-2, dtype=np.float64)
    return _votes(scores) + sums / (3 * (abs(sums) + 1))


class Decisions(NamedTuple):
    """The prediction for each of some rows, with the scores that it follows from.

    Several fits may be stacked along a first axis.
    """

    predictions: Array  # The class that each row is given. `Regression` puts its numbers here.
    scores: Array  # Of two classes the one pair's, and of more each class's, by rows.

    @classmethod
    def of(cls, scores: Array) -> Self:
        """Let the pairs vote on their scores."""
        if scores.shape[-2] == 1:
            return cls(vote(scores), scores)
        return cls(vote(scores), class_scores(scores))

    def of_fit(self, fit: int) -> "Decisions":
        return Decisions(self.predictions[fit], self.scores[fit])

    @classmethod
    def joined(cls, blocks: Iterable["Decisions"]) -> Self:
        """Join the decisions of consecutive blocks of rows."""
        parts = list(blocks)
        predictions = np.concatenate([part.predictions for part in parts], axis=-1)
        scores = np.concatenate([part.scores for part in parts], axis=-1)
        return cls(predictions, scores)

    @classmethod
    def stacked(cls, stacks: Sequence["Decisions"]) -> Self:
        """Join stacks of fits that have scored the same rows."""
        predictions = np.concatenate([stack.predictions for stack in stacks])
        return cls(predictions, np.concatenate([stack.scores for stack in stacks]))

    def with_ties_broken(self) -> "Decisions":
        """Let the classes' scores decide tied votes, as SVC's `break_ties` does."""
        if self.scores.shape[-2] == 1:
            return self
        return Decisions(self.scores.argmax(axis=-2), self.scores)

    @property
    def own_scores(self) -> Array:
        """Each row's score: of the one pair, or else of the class that it is given."""
        if len(self.scores) == 1:
            return self.scores[0]
        return self.scores[self.predictions, np.arange(len(self.predictions))]
