"""One against one: a score for each pair of classes, and the vote. Two classes are one pair.

Scores are arrays, NumPy or CuPy, whose last two axes are pairs and rows. A score of 0 or more is
for the pair's second class.
"""

import itertools
import math
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from krkgpu.support.arrays import Array, array_module


@cache
def pairs_of(classes: int) -> tuple[tuple[int, int], ...]:
    return tuple(itertools.combinations(range(classes), 2))


def classes_in(scores: Array) -> int:
    return (1 + math.isqrt(1 + 8 * scores.shape[-2])) // 2


@cache
def sides(classes: int) -> NDArray[np.float32]:
    """Return classes by pairs: 1 for a pair's second class, -1 for its first, else 0."""
    first, second = np.transpose(pairs_of(classes))
    codes = np.arange(classes)[:, None]
    return (codes == second).astype(np.float32) - (codes == first)


def _votes(scores: Array) -> Array:
    xp, classes = array_module(scores), classes_in(scores)
    if_first_always_won = np.arange(classes - 1, -1, -1, dtype=np.float32)[:, None]
    swings = xp.asarray(sides(classes)) @ (scores >= 0).astype(np.float32)
    return swings + xp.asarray(if_first_always_won)


def vote(scores: Array) -> Array:
    """Return the class of each row: most votes win, and a tie goes to the first class."""
    if scores.shape[-2] == 1:
        return (scores[..., 0, :] >= 0).astype(np.int64)
    return _votes(scores).argmax(axis=-2)


def class_scores(scores: Array) -> Array:
    """Return each class's votes plus its summed scores, squashed so as to decide only ties."""
    sums = array_module(scores).asarray(sides(classes_in(scores))) @ scores
    return _votes(scores) + sums / (3 * (abs(sums) + 1))


class Calls(NamedTuple):
    """What is left to know of some rows once the pairs have voted."""

    classes: Array  # The one that each row is given.
    scores: Array  # Of two classes the one pair's, and of more each class's, by rows.

    @classmethod
    def of(cls, scores: Array) -> Self:
        return cls(vote(scores), scores if len(scores) == 1 else class_scores(scores))

    @classmethod
    def joined(cls, blocks: Iterable["Calls"]) -> Self:
        return cls(*(np.concatenate(parts, axis=-1) for parts in zip(*blocks, strict=True)))

    @property
    def own_scores(self) -> Array:
        """Each row's score: of the one pair, or else of the class that it is given."""
        lines = self.classes * (len(self.scores) > 1)
        return self.scores[lines, np.arange(len(lines))]
