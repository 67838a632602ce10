"""Step 4: say which rows train, and which fold holds each of those out.

The second half of this file does the same for groups. Those are rows that belong together, such as
one patient's, and are never parted by a split or a fold.
"""

import warnings
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from krkgpu.support.arrays import Floats, Ints, Mask
from krkgpu.support.errors import InputError, require
from krkgpu.support.text import counted
from krkgpu.tables.options import ALL

Size: TypeAlias = float | str | None  # None stands for the default.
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
    rows = int(asked * n + 1e-9 if is_share else asked)  # In floats, 0.29 * 100 is under 29.
    most = n if own_test_rows else n - 1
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
    y = strata[order]
    trains = np.zeros(n, bool)
    rows = taken = 0
    for code in np.unique(y)[::-1]:  # Rounding the running total keeps the sum exact.
        members = np.flatnonzero(y == code)
        rows += len(members)
        share = round(train_size * rows / n) - taken
        trains[members[:share]] = True
        taken += share
    return order[trains], order[~trains]


def held_out_masks(y: Ints, folds: int) -> list[Mask]:
    """Return the rows that each fold holds out: those of scikit-learn's StratifiedKFold(folds).

    With one class, they are those of KFold(folds). Importing scikit-learn for this would take as
    long as the default search.
    """
    # Deal the rows out in turn, class by class as they first appear; each fold then takes as many
    # consecutive rows of a class as it was dealt.
    dealt = np.arange(len(y)) % folds
    fold_of = np.empty(len(y), np.int64)
    for code in dict.fromkeys(y.tolist()):
        count = np.count_nonzero(y == code)
        fold_of[y == code] = np.sort(dealt[:count])
        dealt = dealt[count:]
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
    """Require a row of each of two classes for every fold.

    Of more classes, only the largest needs that. The second needs two rows, and the others none.
    """
    counts = np.bincount(y, minlength=len(classes))
    second, largest = np.argsort(counts, kind="stable")[-2:].tolist()
    least_rows = {second: folds if len(classes) == 2 else 2, largest: folds}
    for code, least in least_rows.items():
        if counts[code] < least:
            raise InputError(
                f"class {classes[code]!r} has {counts[code]} training rows, too few for {folds} "
                "folds; use fewer --folds or a larger --train-size"
            )


_ADVICE = (
    "use fewer --folds, a larger --train-size, a --group column that has more values, or "
    "--no-groups"
)


def group_codes(names: Any) -> Ints:
    """Number the groups as they first appear, so that their spelling changes nothing."""
    codes = {name: code for code, name in enumerate(dict.fromkeys(names))}
    return np.fromiter(map(codes.__getitem__, names), np.int64)


def drawn_groups(names: Any, seed: int) -> Ints:
    """Number each row's group by its place in an order that is drawn from the seed."""
    codes = group_codes(names)
    return np.random.RandomState(seed).permutation(codes.max() + 1)[codes]


def split_groups(
    groups: Ints, train_size: int, seed: int, classes: Ints | None = None
) -> tuple[Ints, Ints]:
    """Return the training and the test rows.

    Groups train, in order, until there are enough rows, but the last is kept to test on.

    With `classes`, a group counts for the rarest class that it has, and each class gives its first
    groups, in its share of the whole.
    """
    n = len(groups)
    sizes = np.bincount(groups)
    shuffled, untrained = split_rows(n, n, seed)
    if train_size == n:
        return shuffled, untrained
    strata = np.zeros(len(sizes), np.int64)
    if classes is not None:
        ranks = np.bincount(classes).argsort(kind="stable").argsort()  # The rarest is first.
        strata[:] = len(ranks)
        np.minimum.at(strata, groups, ranks[classes])
    trains = np.zeros(len(sizes), bool)
    rows = 0
    for stratum in np.unique(strata):
        members = np.flatnonzero(strata == stratum)
        rows += sizes[members].sum()
        share = round(train_size * rows / n) - sizes[trains].sum()
        rows_before = np.cumsum(sizes[members]) - sizes[members]
        trains[members[rows_before < share]] = True
        if len(members) > 1:
            trains[members[-1]] = False
    if trains.all() and len(sizes) > 1:  # Each class has a single group.
        trains[-1] = False
    in_training = trains[groups[shuffled]]
    return shuffled[in_training], shuffled[~in_training]


def held_out_groups(y: Any, groups: Ints, folds: int, classes: Sequence[str]) -> list[Mask]:
    """Return the rows that each fold holds out.

    They are those of scikit-learn's StratifiedGroupKFold, or of GroupKFold if there are no classes.
    """
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

    splitter = StratifiedGroupKFold(folds) if classes else GroupKFold(folds)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")  # We warn of it ourselves.
        masks = [np.isin(np.arange(len(y)), held) for _, held in splitter.split(y, y, groups)]
    for held in masks:
        is_usable = bool(held.any())
        if classes:
            is_usable &= len(np.unique(y[~held])) > 1
        if len(classes) == 2:
            is_usable &= len(np.unique(y[held])) == 2
        if not is_usable:
            raise InputError(
                f"the {len(np.unique(groups)):,} training groups are too few or too unequal for "
                f"{folds} folds, one of which would lack a class; {_ADVICE}"
            )
    return masks


def require_groups_for_folds(y: Any, groups: Ints, folds: int, classes: Sequence[str]) -> None:
    """Require a group for every fold and, where there are two classes, a group with each."""
    if (count := len(np.unique(groups))) < folds:
        raise InputError(
            f"the training rows have {counted(count, 'group')}, too few for {folds} folds; "
            f"{_ADVICE}"
        )
    if len(classes) != 2:
        return
    for code, name in enumerate(classes):
        if (count := len(np.unique(groups[y == code]))) < folds:
            raise InputError(
                f"class {name!r} is in {counted(count, 'training group')}, too few for {folds} "
                f"folds; {_ADVICE}"
            )
