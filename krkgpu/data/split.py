"""Which rows train and which test, and the folds among those that train."""

import numpy as np

from krkgpu.arrays import Ints, Mask
from krkgpu.errors import InputError, require

DEFAULT_TRAIN_SIZE = 5000
# A file too small to leave a fifth of its rows for testing trains on this share instead.
DEFAULT_TRAIN_SHARE = 0.8


def count_training_rows(n: int, asked: float | None, own_test_rows: bool) -> int:
    """Return how many of n rows train, given a count or a share. With a test file, all may."""
    if asked is None:
        return n if own_test_rows else min(DEFAULT_TRAIN_SIZE, int(DEFAULT_TRAIN_SHARE * n))
    rule = "a number of rows, or a fraction between 0 and 1"
    is_share = 0 < asked <= 1 and isinstance(asked, float)
    require(is_share or (asked >= 1 and asked % 1 == 0), "--train-size", rule, f"{asked:g}")
    rows, most = int(asked * n + 1e-9 if is_share else asked), n if own_test_rows else n - 1
    if rows > most:
        raise InputError(
            f"the data has {n:,} rows, so --train-size can be at most {most:,}, not {rows:,}"
        )
    return rows


def split_rows(n: int, train_size: int, seed: int, strata: Mask | None = None) -> tuple[Ints, Ints]:
    """Return the training and the test rows. NumPy keeps RandomState's stream fixed for ever.

    With `strata`, each class gives its first rows in the shuffled order, in its share of the whole.
    """
    order = np.random.RandomState(seed).permutation(n)
    if strata is None:
        return order[:train_size], order[train_size:]
    y, positives = strata[order], round(train_size * int(strata.sum()) / n)
    trains = np.where(y, np.cumsum(y) <= positives, np.cumsum(~y) <= train_size - positives)
    return order[trains], order[~trains]


def held_out_masks(y: Mask, folds: int, classes: tuple[str, str]) -> list[Mask]:
    """Return the rows that each fold holds out: those of scikit-learn's StratifiedKFold(folds).

    Importing scikit-learn for this would take as long as the default search.
    """
    counts = np.bincount(y, minlength=2)
    if counts.min() < folds:
        raise InputError(
            f"class {classes[counts.argmin()]!r} has {counts.min()} training rows, too few for "
            f"{folds} folds; use fewer --folds or a larger --train-size"
        )
    # Deal the rows out in turn, the first row's class first; each fold then takes as many
    # consecutive rows of a class as it was dealt.
    dealt, first = np.arange(len(y)) % folds, y == y[0]
    fold_of = np.empty(len(y), np.int64)
    fold_of[first], fold_of[~first] = np.sort(dealt[: first.sum()]), np.sort(dealt[first.sum() :])
    return [fold_of == fold for fold in range(folds)]
