"""One split of the data, encoded, scaled and folded; and what the user is told about it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from krkgpu.data.columns import CATEGORY
from krkgpu.data.loading import Dataset, Inputs
from krkgpu.data.prepare import (
    Features,
    Scaling,
    fit_features,
    fit_scaling,
    held_out_masks,
    require_rows_for_folds,
    split_rows,
)
from krkgpu.harness.settings import Settings
from krkgpu.support.arrays import Floats, Ints
from krkgpu.support.text import counted, listed
from krkgpu.svm.kernel import LINEAR, Kernel, gamma_by_rule
from krkgpu.svm.problem import Problem, make_problem
from krkgpu.svm.search import Grid

_LARGE_MAJORITY = 0.75


@dataclass(frozen=True)
class Split:
    seed: int
    problem: Problem  # What every backend is given.
    kernel: Kernel  # Its gamma is that of no cell.
    coarse_grid: Grid
    features: Features
    scaling: Scaling
    test_x: Floats  # The schema's columns.
    test_y: Ints
    test_weights: Floats | None

    @property
    def train_size(self) -> int:
        return len(self.problem.y)

    @cached_property
    def test_inputs(self) -> Floats:
        return self.scaling.apply(self.features.apply(self.test_x))


def make_split(
    data: Dataset, test: Dataset | None, settings: Settings, seed: int, train_size: int
) -> Split:

    def weights_of(rows: Ints) -> Floats | None:
        return None if data.weights is None else data.weights[rows]

    train, rest = split_rows(len(data.y), train_size, seed, data.y if settings.stratify else None)
    x, y, classes = data.x[train], data.y[train], len(data.classes)
    require_rows_for_folds(y, settings.folds, data.classes)
    folds = [(~held, held) for held in held_out_masks(y, settings.folds)]
    features = fit_features(x, data.schema, settings.features)
    x = features.apply(x)
    scaling = fit_scaling(x, settings.scale)
    x = scaling.apply(x)
    problem = make_problem(
        x, y, classes, folds, settings.tol, settings.class_weight, weights_of(train)
    )
    log2_gamma = (
        [math.log2(gamma_by_rule(settings.gamma, x))] if settings.gamma else settings.log2_gamma
    )
    log2_gamma = [0.0] if settings.kernel == LINEAR else sorted(set(log2_gamma))
    grid = Grid("coarse", sorted(set(settings.log2_c)), log2_gamma)
    tested = (
        (test.x, test.y, test.weights) if test else (data.x[rest], data.y[rest], weights_of(rest))
    )
    return Split(seed, problem, kernel_of(settings), grid, features, scaling, *tested)


def kernel_of(settings: Settings) -> Kernel:
    return Kernel.of(settings.kernel, 1.0, settings.degree, settings.coef0)


def describe_data(inputs: Inputs, split: Split) -> list[str]:
    data, test = inputs.data, inputs.test
    rows, columns = data.x.shape
    classes = f"There are {len(data.classes)} classes: {listed(data.classes)}."
    if len(data.classes) == 2:
        classes = (
            f"The positive class is {data.classes[1]}: {data.y.sum():,} rows, {data.y.mean():.1%}."
        )
    lines = [
        f"{data.name}: {counted(rows, 'row')}, {counted(columns, 'feature')}. "
        + " ".join(data.notes),
        f"{classes} {split.train_size:,} rows train and {len(split.test_y):,} test.",
    ]
    if data.weights is not None and split.problem.whole.class_weights:
        lines.append("Balanced class weights come from the counts of rows, not from their weights.")
    if test:
        lines.append(f"The test rows are those of {test.name}. " + " ".join(test.notes))
    if text := [column.name for column in data.schema.columns if column.kind == CATEGORY]:
        lines.append(
            f"{counted(len(text), 'text column')} one-hot encoded from the training rows "
            f"({listed(text)}), which makes {split.features.count:,} features."
        )
    if unseen := split.features.count_unseen(split.test_x):
        lines.append(f"{counted(unseen, 'test cell')} with an unseen category set to zeros.")
    return lines


def small_classes(split: Split, classes: Sequence[str]) -> list[str]:
    """Return a warning for the classes that have fewer training rows than there are folds."""
    problem = split.problem
    counts = np.bincount(problem.y, minlength=problem.classes).tolist()
    small = [
        f"{name} ({n})" for name, n in zip(classes, counts, strict=True) if n < len(problem.folds)
    ]
    if not small:
        return []
    return [
        f"{'class' if len(small) == 1 else 'classes'} {listed(small)}: fewer training rows than "
        f"the {len(problem.folds)} folds; a fit that lacks a class never predicts it"
    ]


def warnings_about(data: Dataset, train_size: int) -> list[str]:
    if data.schema.is_krk:
        return []
    lines = []
    if 2 * train_size < len(data.y):
        lines.append(
            f"only {train_size:,} of {len(data.y):,} rows train; --train-size 0.8 would use more"
        )
    if len(data.classes) == 2 and data.y.mean() >= _LARGE_MAJORITY:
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
