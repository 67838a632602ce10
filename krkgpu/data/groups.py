"""Rows that belong together, such as one patient's, and are never parted by a split or a fold."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from krkgpu.data.prepare import split_rows
from krkgpu.data.table import RawTable, marked, texts_of
from krkgpu.support.arrays import Ints, Mask
from krkgpu.support.errors import InputError
from krkgpu.support.text import counted

_CURE = "use fewer --folds, a larger --train-size, or a --group column that has more values"


def read_groups(table: RawTable, column: int, left_out: Mask) -> Any:
    """Return the name of each row's group. A gap among the training rows goes to the remarks."""
    cells = table.columns[column]
    if isinstance(cells, np.ndarray):
        texts, is_gap = [*map(repr, cells.tolist())], np.isnan(cells)
    else:
        texts = texts_of(cells)
        is_gap = marked(texts, table.gap_test())
    gaps = np.flatnonzero(is_gap & ~left_out)
    if len(gaps) and table.remarks.is_training:
        table.remarks.refuse(
            f"{table.place(gaps[0], column)}: the group is missing ({counted(len(gaps), 'row')} "
            "in all), and --group needs one for every row; fill it in, or delete those rows"
        )
    return np.array([text.removesuffix(".0") for text in texts], object)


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
    """Return the training and the test rows. Groups train, in order, until there are enough rows,
    but the last is kept to test on.

    With `classes`, a group counts for the rarest class that it has, and each class gives its first
    groups, in its share of the whole.
    """
    n, sizes = len(groups), np.bincount(groups)
    shuffled, untrained = split_rows(n, n, seed)
    if train_size == n:
        return shuffled, untrained
    strata = np.zeros(len(sizes), np.int64)
    if classes is not None:
        places = np.bincount(classes).argsort(kind="stable").argsort()  # The rarest is first.
        strata[:] = len(places)
        np.minimum.at(strata, groups, places[classes])
    trains, rows = np.zeros(len(sizes), bool), 0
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
    """Return the rows that each fold holds out: those of scikit-learn's StratifiedGroupKFold, or
    of GroupKFold if there are no classes."""
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

    splitter = StratifiedGroupKFold(folds) if classes else GroupKFold(folds)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")  # The briefing says so.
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
                f"{folds} folds, one of which would lack a class; {_CURE}"
            )
    return masks


def require_groups_for_folds(y: Any, groups: Ints, folds: int, classes: Sequence[str]) -> None:
    """Every fold needs a group and, where there are two classes, a group with each."""
    if (count := len(np.unique(groups))) < folds:
        raise InputError(
            f"the training rows have {counted(count, 'group')}, too few for {folds} folds; {_CURE}"
        )
    if len(classes) != 2:
        return
    for code, name in enumerate(classes):
        if (count := len(np.unique(groups[y == code]))) < folds:
            raise InputError(
                f"class {name!r} is in {counted(count, 'training group')}, too few for {folds} "
                f"folds; {_CURE}"
            )
