"""Class weights, and the problem that has them."""

from collections.abc import Iterable

from krkgpu.arrays import Floats, Mask
from krkgpu.backends.protocol import UNWEIGHTED, ClassWeights, Fold, Problem

BALANCED = "balanced"


def weighted_problem(
    x: Floats,
    y: Mask,
    splits: Iterable[tuple[Mask, Mask]],
    tol: float,
    rule: str | ClassWeights | None,
) -> Problem:
    """`splits` are training and held-out rows. Balanced weights come from each fit's own rows."""

    def weights(labels: Mask) -> ClassWeights:
        if not isinstance(rule, str):
            return rule or UNWEIGHTED
        positives = int(labels.sum())
        return len(labels) / (2 * (len(labels) - positives)), len(labels) / (2 * positives)

    folds = [Fold(train, held_out, weights(y[train])) for train, held_out in splits]
    return Problem(x, y, folds, tol, weights(y))
