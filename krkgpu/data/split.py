"""Which rows train and which test, and the folds among those that train."""

import numpy as np

from krkgpu.arrays import Ints, Mask
from krkgpu.errors import InputError

DEFAULT_TRAIN_SIZE = 5000
# A file too small to leave a fifth of its rows for testing trains on this share instead.
DEFAULT_TRAIN_SHARE = 0.8


def count_training_rows(n: int, asked: int | None, own_test_rows: bool) -> int:
    """Return how many of n rows train. With a separate test file, all of them may."""
    if asked is None:
        return n if own_test_rows else min(DEFAULT_TRAIN_SIZE, int(DEFAULT_TRAIN_SHARE * n))
    most = n if own_test_rows else n - 1
    if asked > most:
        raise InputError(
            f"the data has {n:,} rows, so --train-size can be at most {most:,}, not {asked:,}"
        )
    return asked


def split_rows(n: int, train_size: int, seed: int) -> tuple[Ints, Ints]:
    """Return the training and the test rows. NumPy keeps RandomState's stream fixed for ever."""
    order = np.random.RandomState(seed).permutation(n)
    return order[:train_size], order[train_size:]


def held_out_masks(y: Mask, folds: int, classes: tuple[str, str]) -> list[Mask]:
    """Return the rows that each of scikit-learn's unshuffled stratified folds holds out."""
    counts = np.bincount(y, minlength=2)
    if counts.min() < folds:
        raise InputError(
            f"class {classes[counts.argmin()]!r} has {counts.min()} training rows, too few for "
            f"{folds} folds; use fewer --folds or a larger --train-size"
        )
    from sklearn.model_selection import StratifiedKFold

    rows = np.arange(len(y))
    return [np.isin(rows, held) for _, held in StratifiedKFold(folds).split(rows, y)]
