"""The sentences that tell the user, before a search, how the data was read and split."""

import numpy as np

from krkgpu.benchmarking.settings import Settings
from krkgpu.benchmarking.splits.split import Split
from krkgpu.support.sparse import is_sparse
from krkgpu.support.text import counted, listed
from krkgpu.svm.formulation import Regression
from krkgpu.svm.problem import BALANCED
from krkgpu.tables.loading import Dataset, Inputs


def describe_data(inputs: Inputs, settings: Settings, split: Split) -> list[str]:
    """Return a short paragraph on each of the rows, labels, groups and weights."""
    data, test = inputs.data, inputs.test
    rows, columns = len(data.y), data.schema.features
    shape = f"{counted(rows, 'row')}, {counted(columns, 'feature')}"
    if is_sparse(data.x):
        shape += ", held sparse"
    tested = f"{len(split.test_rows):,}" if split.has_test else "none"
    paragraphs = [
        f"{data.name}: {shape}. " + " ".join(data.notes),
        f"{_describe_labels(data, split)} {split.train_size:,} rows train and {tested} test.",
    ]
    if split.schedule.rounds:
        paragraphs.append(
            f"The grids run on {split.search_size:,} of the training rows. The best cells then go "
            "on to more rows, in rounds, and the last winner is fitted on all."
        )
    if data.groups is not None:
        paragraphs.append(_describe_groups(data, split))
    if data.classes and settings.scoring != "accuracy":
        weighted = ", with balanced class weights" if settings.class_weight == BALANCED else ""
        paragraphs.append(
            f"The winner is picked by {settings.scoring}{weighted}; --scoring and --class-weight "
            "say otherwise."
        )
    if isinstance(settings.class_weight, dict):
        weights = [f"{weight:g} for {name}" for name, weight in settings.class_weight.items()]
        others = ", and 1 for any other" if len(weights) < len(data.classes) else ""
        paragraphs.append(f"The class weights are {listed(weights)}{others}.")
    if data.weights is not None and settings.class_weight == BALANCED:
        paragraphs.append(
            "Balanced class weights come from the counts of rows, not from their weights."
        )
    if test:
        paragraphs.append(f"The test rows are those of {test.name}. " + " ".join(test.notes))
    return paragraphs


def _describe_groups(data: Dataset, split: Split) -> str:
    if data.schema.group is None:
        copies = len(data.y) - len(np.unique(data.groups))
        return (
            f"{counted(copies, 'row')} repeat others more than chance explains, so copies stay on "
            "one side of every split; --no-groups lets them part."
        )
    column = repr(data.schema.group) if data.schema.named else data.schema.group
    counts = f"{len(set(data.groups[split.train_rows])):,} groups train"
    if not split.has_test:
        counts += " and none test"
    elif split.tested.groups is not None:
        counts += f" and {len(set(split.tested.groups[split.test_rows])):,} test"
    return f"Rows are grouped by column {column}, which is no feature: {counts}."


def _describe_labels(data: Dataset, split: Split) -> str:
    formulation = split.problem.formulation
    if isinstance(formulation, Regression):
        return (
            f"In the training rows the target has a mean of {formulation.centre:.6g} and a "
            f"standard deviation of {formulation.spread:.6g}."
        )
    if len(data.classes) == 2:
        return (
            f"The positive class is {data.classes[1]}: {data.y.sum():,} rows, {data.y.mean():.1%}."
        )
    return f"There are {len(data.classes)} classes: {listed(data.classes)}."
