"""Warnings about the data and its split, which the user is given before a search."""

from typing import Any

import numpy as np

from krkgpu.benchmarking.splits.split import Split
from krkgpu.support.text import counted, listed
from krkgpu.tables.choosing.copies import fingerprints
from krkgpu.tables.loading import Dataset, Inputs

_LARGE_MAJORITY = 0.75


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


def warnings_about(inputs: Inputs, split: Split) -> list[str]:
    """Return the warnings of reading the files, and those that only the split can show."""
    data, test = inputs.data, inputs.test
    warnings = _overlap(inputs, split) + _shared_groups(inputs, split)
    warnings += data.warnings
    if test:
        for warning in test.warnings:
            warnings.append(warning if test.name in warning else f"{test.name}: {warning}")
    if data.schema.is_krk:
        return warnings
    if len(data.classes) == 2 and data.y.mean() >= _LARGE_MAJORITY:
        warnings.append(
            f"the positive class, {data.classes[1]}, is {data.y.mean():.0%} of the rows; if the "
            "rare class is the one to detect, name it with --positive"
        )
    return warnings


def _shared_groups(inputs: Inputs, split: Split) -> list[str]:
    """Warn of groups that are on both sides, as they can be when the user gives a test file."""
    data, test = inputs.data, inputs.test
    if data.schema.group is None or test is None:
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
    """Say how many rows of a test file also train."""
    if not inputs.test:
        return []
    trained, tested = _fingerprints(inputs.data)[split.train_rows], _fingerprints(inputs.test)
    if not (count := int(np.isin(tested, trained).sum())):
        return []
    return [
        f"{count / len(tested):.1%} of the test rows ({count:,} of {len(tested):,}) also train, "
        "with the same values and label, so the test figures may be too good"
    ]


def _fingerprints(data: Dataset) -> Any:
    return fingerprints(data.x) + (data.y + 0.0).view(np.uint64)
