"""From a data set to a split: which rows train, and their folds."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from krkgpu.support.arrays import Floats, Ints, Mask
from krkgpu.support.errors import InputError, require

Size: TypeAlias = float | str | None  # None stands for the default.
ALL = "all"
DEFAULT_TRAIN_SIZE = 5000
# A file too small to leave a fifth of its rows for testing trains on this share instead.
DEFAULT_TRAIN_SHARE = 0.8


def count_training_rows(n: int, asked: Size, own_test_rows: bool) -> int:
    """Return how many of n rows train, given a count, a share or ALL."""
    if asked == ALL:
        return n
    if asked is None:
        return n if own_test_rows else min(DEFAULT_TRAIN_SIZE, int(DEFAULT_TRAIN_SHARE * n))
    rule = "a number of rows, a fraction between 0 and 1, or all"
    if isinstance(asked, str):
        raise InputError(f"--train-size must be {rule}, not {asked!r}")
    is_share = 0 < asked <= 1 and isinstance(asked, float)
    require(is_share or (asked >= 1 and asked % 1 == 0), "--train-size", rule, f"{asked:g}")
    rows, most = int(asked * n + 1e-9 if is_share else asked), n if own_test_rows else n - 1
    if rows > most:
        raise InputError(
            f"the data has {n:,} rows, so --train-size can be at most {most:,}, not {rows:,}; "
            "--train-size all trains on every row"
        )
    return rows


def split_rows(n: int, train_size: int, seed: int, strata: Ints | None = None) -> tuple[Ints, Ints]:
    """Return the training and the test rows. NumPy keeps RandomState's stream fixed for ever.

    With `strata`, each class gives its first rows in the shuffled order, in its share of the whole.
    """
    order = np.random.RandomState(seed).permutation(n)
    if strata is None:
        return order[:train_size], order[train_size:]
    y, trains, rows, taken = strata[order], np.zeros(n, bool), 0, 0
    for code in np.unique(y)[::-1]:  # Rounding the running total keeps the sum exact.
        members = np.flatnonzero(y == code)
        rows += len(members)
        share = round(train_size * rows / n) - taken
        trains[members[:share]], taken = True, taken + share
    return order[trains], order[~trains]


def held_out_masks(y: Ints, folds: int) -> list[Mask]:
    """Return the rows that each fold holds out: those of scikit-learn's StratifiedKFold(folds).
    With one class, they are those of KFold(folds).

    Importing scikit-learn for this would take as long as the default search.
    """
    # Deal the rows out in turn, class by class as they first appear; each fold then takes as many
    # consecutive rows of a class as it was dealt.
    dealt, fold_of = np.arange(len(y)) % folds, np.empty(len(y), np.int64)
    for code in dict.fromkeys(y.tolist()):
        count = np.count_nonzero(y == code)
        fold_of[y == code], dealt = np.sort(dealt[:count]), dealt[count:]
    return [fold_of == fold for fold in range(folds)]


def require_rows_for_regression(target: Floats, folds: int) -> None:
    if len(target) < folds:
        raise InputError(
            f"{folds} folds need as many training rows, and there are {len(target)}; use fewer "
            "--folds or a larger --train-size"
        )
    if target.min() == target.max():
        raise InputError(
            f"the target is constant: it is {target[0]:g} in all {len(target):,} training rows; if "
            "another column holds the target, name it with --label"
        )


def require_rows_for_folds(y: Ints, folds: int, classes: Sequence[str]) -> None:
    """Two classes need rows in every fold. Of more, any may be smaller but the largest two."""
    counts = np.bincount(y, minlength=len(classes))
    second, largest = np.argsort(counts, kind="stable")[-2:].tolist()
    for code, least in ((second, folds if len(classes) == 2 else 2), (largest, folds)):
        if counts[code] < least:
            raise InputError(
                f"class {classes[code]!r} has {counts[code]} training rows, too few for {folds} "
                "folds; use fewer --folds or a larger --train-size"
            )
