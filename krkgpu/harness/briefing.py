"""What was understood of the data, and what may not be what the user meant."""

import numpy as np

from krkgpu.data.dataset import Dataset
from krkgpu.data.schema import CATEGORY
from krkgpu.harness.inputs import Inputs
from krkgpu.harness.trial import Trial
from krkgpu.text import counted, listed

_LARGE_MAJORITY = 0.75


def understanding(inputs: Inputs, trial: Trial) -> list[str]:
    data, test = inputs.data, inputs.test
    rows, columns = data.x.shape
    lines = [
        f"{data.name}: {counted(rows, 'row')}, {counted(columns, 'feature')}. "
        + " ".join(data.notes),
        f"The positive class is {data.classes[1]}: {data.y.sum():,} rows, {data.y.mean():.1%}. "
        f"{trial.train_size:,} rows train and {len(trial.test_y):,} test.",
    ]
    if test:
        lines.append(f"The test rows are those of {test.name}. " + " ".join(test.notes))
    if text := [column.name for column in data.schema.columns if column.kind == CATEGORY]:
        lines.append(
            f"{counted(len(text), 'text column')} one-hot encoded from the training rows "
            f"({listed(text)}), which makes {trial.features.count:,} features."
        )
    if unseen := trial.features.count_unseen(trial.test_x):
        lines.append(f"{counted(unseen, 'test cell')} with an unseen category set to zeros.")
    return lines


def doubts(data: Dataset, train_size: int) -> list[str]:
    if data.schema.is_krk:
        return []
    lines = []
    if 2 * train_size < len(data.y):
        lines.append(
            f"only {train_size:,} of {len(data.y):,} rows train; --train-size 0.8 would use more"
        )
    if data.y.mean() >= _LARGE_MAJORITY:
        lines.append(
            f"the positive class, {data.classes[1]}, is {data.y.mean():.0%} of the rows; if the "
            "rare class is the one to detect, name it with --positive"
        )
    counting = (np.diff(data.x[:1000], axis=0) == 1).all(axis=0)
    lines += [
        f"column {column.name} counts the rows, like an ID; leave it out with --drop {column.name}"
        for column, counts in zip(data.schema.columns, counting, strict=True)
        if counts
    ]
    return lines
