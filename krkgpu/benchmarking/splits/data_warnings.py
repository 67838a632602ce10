"""Warnings about the data and its split, which the user is given before a search."""

from typing import Any

import numpy as np

from krkgpu.benchmarking.settings import Settings
from krkgpu.benchmarking.splits.split import Split
from krkgpu.support.arrays import Floats
from krkgpu.support.sparse import is_sparse, row_blocks, row_sums
from krkgpu.support.text import counted, listed
from krkgpu.tables.encoding.scaling import UNSEEN_CATEGORY
from krkgpu.tables.loading import Dataset, Inputs

_LARGE_MAJORITY = 0.75
_USUAL_OVERLAP = 0.05  # The share of one file's test rows that may equal training rows by chance.
_ODD = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio, which mixes bits well.


def small_classes(split: Split, data: Dataset) -> list[str]:
    """Return a warning for the classes that have fewer training rows, or groups, than folds."""
    if not (classes := data.classes):
        return []
    problem = split.problem
    folds = len((split.schedule.sample or problem).folds)
    if data.groups is None:
        unit = "rows"
        counts = np.bincount(problem.y, minlength=problem.classes).tolist()
    else:
        unit = "groups"
        groups = data.groups[split.train_rows]
        counts = [len(set(groups[problem.y == code])) for code in range(problem.classes)]
    small = [f"{name} ({n})" for name, n in zip(classes, counts, strict=True) if n < folds]
    if not small:
        return []
    return [
        f"{'class' if len(small) == 1 else 'classes'} {listed(small)}: fewer training {unit} than "
        f"the {folds} folds; a fit that lacks a class never predicts it"
    ]


def warnings_about(inputs: Inputs, settings: Settings, split: Split) -> list[str]:
    """Return the warnings of reading the files, and those that only the split can show."""
    data, test = inputs.data, inputs.test
    warnings = _overlap(inputs, split) + _shared_groups(inputs, split)
    warnings += data.warnings
    if test:
        for warning in test.warnings:
            warnings.append(warning if test.name in warning else f"{test.name}: {warning}")
    if unseen := split.encoding.count_unseen(split.tested.x, split.test_rows):
        warnings.append(UNSEEN_CATEGORY.format(counted(unseen, "test value")))
    if data.schema.is_krk:
        return warnings
    if 2 * split.train_size < len(data.y):
        warnings.append(
            f"only {split.train_size:,} of {len(data.y):,} rows train; --train-size 0.8 would "
            "use more"
        )
    if len(data.classes) == 2 and data.y.mean() >= _LARGE_MAJORITY:
        warnings.append(
            f"the positive class, {data.classes[1]}, is {data.y.mean():.0%} of the rows; if the "
            "rare class is the one to detect, name it with --positive"
        )
    if is_sparse(data.x) and settings.scale != "none":
        warnings.append(
            f"the rows are mostly zeros, for which --scale none is usual: --scale {settings.scale} "
            "makes rare features large, which can cost much accuracy"
        )
    return warnings


def _shared_groups(inputs: Inputs, split: Split) -> list[str]:
    """Warn of groups that are on both sides, as they can be when the user gives a test file."""
    data, test = inputs.data, inputs.test
    if data.groups is None or test is None:
        return []
    if test.groups is None:
        return [f"{test.name} lacks the --group column, so its groups may also train"]
    if shared := sorted(set(test.groups).intersection(data.groups[split.train_rows])):
        return [
            f"{test.name} shares {counted(len(shared), 'group')} with the training rows "
            f"({listed(shared, most=5)}), so the test figures may be too good"
        ]
    return []


def _overlap(inputs: Inputs, split: Split) -> list[str]:
    """Say how many test rows also train. Of one file's own rows, a few may by chance."""
    if not split.has_test:
        return []
    own = _fingerprints(inputs.data)
    trained = own[split.train_rows]
    tested = _fingerprints(inputs.test) if inputs.test else own[split.test_rows]
    count = int(np.isin(tested, trained).sum())
    if count <= (0 if inputs.test else _USUAL_OVERLAP * len(tested)):
        return []
    return [
        f"{count / len(tested):.1%} of the test rows ({count:,} of {len(tested):,}) also train, "
        "with the same values and label, so the test figures may be too good"
    ]


def _fingerprints(data: Dataset) -> Any:
    """Return 64 bits for each row and its label, the same whether the rows are dense or sparse."""

    def mixed(values: Floats, columns: Any) -> Any:
        bits = (np.nan_to_num(values, nan=np.inf) + 0.0).view(np.uint64)  # Zero stays zero.
        for factor in (_ODD * (2 * columns.astype(np.uint64) + 1), _ODD):
            bits = (bits ^ bits >> 32) * factor
        return bits ^ bits >> 32

    x = data.x
    labels = (data.y + 0.0).view(np.uint64)
    if is_sparse(x):
        return row_sums(x, mixed(x.data, x.indices)) + labels
    sums = (mixed(x[part], np.arange(x.shape[1])).sum(axis=1) for part in row_blocks(*x.shape))
    return np.concatenate(list(sums)) + labels
