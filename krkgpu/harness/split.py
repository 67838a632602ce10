"""One split of the data, encoded, scaled and folded; and what the user is told about it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from krkgpu.data.columns import CATEGORY
from krkgpu.data.encoding import UNSEEN_CATEGORY, Encoding, fit_encoding
from krkgpu.data.loading import Dataset, Inputs
from krkgpu.data.prepare import held_out_masks, require_rows_for_folds, split_rows
from krkgpu.harness.settings import Settings
from krkgpu.support.arrays import Floats, Ints
from krkgpu.support.sparse import Rows, is_sparse, row_blocks, row_sums
from krkgpu.support.text import counted, listed
from krkgpu.svm.kernel import LINEAR, POLY, Kernel, gamma_by_rule
from krkgpu.svm.problem import Problem, make_problem
from krkgpu.svm.search import Grid

_LARGE_MAJORITY, _USUAL_OVERLAP = 0.75, 0.05
_ODD = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio, which mixes bits well.


@dataclass(frozen=True)
class Split:
    seed: int
    problem: Problem  # What every backend is given.
    kernel: Kernel  # Its gamma is that of no cell.
    coarse_grid: Grid
    encoding: Encoding
    tested: Dataset
    test_rows: Ints  # Of that. Where every row trains they are those, for the checks alone.
    has_test: bool

    @property
    def train_size(self) -> int:
        return len(self.problem.y)

    @property
    def test_y(self) -> Ints:
        return self.tested.y[self.test_rows]

    @property
    def test_weights(self) -> Floats | None:
        return _weights(self.tested, self.test_rows)

    @property
    def test_inputs(self) -> Rows:
        """They may be many, so they are not kept."""
        return self.encoding.apply(self.tested.x, self.test_rows)


def _weights(data: Dataset, rows: Ints) -> Floats | None:
    return None if data.weights is None else data.weights[rows]


def _draw(data: Dataset, settings: Settings, seed: int, train_size: int) -> tuple[Ints, Ints]:
    return split_rows(len(data.y), train_size, seed, data.y if settings.stratify else None)


def make_split(
    data: Dataset, test: Dataset | None, settings: Settings, seed: int, train_size: int
) -> Split:
    train, rest = _draw(data, settings, seed, train_size)
    x, y, classes = data.x[train], data.y[train], len(data.classes)
    require_rows_for_folds(y, settings.folds, data.classes)
    folds = [(~held, held) for held in held_out_masks(y, settings.folds)]
    centred = "--gamma scale" if settings.gamma == "scale" else None
    centred = "--kernel poly" if settings.kernel == POLY else centred
    encoding = fit_encoding(x, data.schema, settings.features, settings.scale, centred)
    x = encoding.apply(x)
    problem = make_problem(
        x, y, classes, folds, settings.tol, settings.class_weight, _weights(data, train)
    )
    log2_gamma = (
        [math.log2(gamma_by_rule(settings.gamma, x))] if settings.gamma else settings.log2_gamma
    )
    log2_gamma = [0.0] if settings.kernel == LINEAR else sorted(set(log2_gamma))
    grid = Grid("coarse", sorted(set(settings.log2_c)), log2_gamma)
    rows = np.arange(len(test.y)) if test else rest if len(rest) else train
    tested = test or data, rows, bool(test or len(rest))
    return Split(seed, problem, kernel_of(settings), grid, encoding, *tested)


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
    tested = f"{len(split.test_rows):,}" if split.has_test else "none"
    sparse = ", held sparse" * is_sparse(data.x)
    lines = [
        f"{data.name}: {counted(rows, 'row')}, {counted(columns, 'feature')}{sparse}. "
        + " ".join(data.notes),
        f"{classes} {split.train_size:,} rows train and {tested} test.",
    ]
    if data.weights is not None and split.problem.whole.class_weights:
        lines.append("Balanced class weights come from the counts of rows, not from their weights.")
    if test:
        lines.append(f"The test rows are those of {test.name}. " + " ".join(test.notes))
    if text := [column.name for column in data.schema.columns if column.kind == CATEGORY]:
        lines.append(
            f"{counted(len(text), 'text column')} one-hot encoded from the training rows "
            f"({listed(text)}), which makes {split.encoding.count:,} features."
        )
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


def warnings_about(inputs: Inputs, settings: Settings, split: Split) -> list[str]:
    data, test, lines = inputs.data, inputs.test, _overlap(inputs, settings, split)
    lines += data.warnings
    lines += [w if test.name in w else f"{test.name}: {w}" for w in test.warnings] if test else []
    if unseen := split.encoding.count_unseen(split.tested.x, split.test_rows):
        lines.append(UNSEEN_CATEGORY.format(counted(unseen, "test cell")))
    if data.schema.is_krk:
        return lines
    if 2 * split.train_size < len(data.y):
        lines.append(
            f"only {split.train_size:,} of {len(data.y):,} rows train; --train-size 0.8 would "
            "use more"
        )
    if len(data.classes) == 2 and data.y.mean() >= _LARGE_MAJORITY:
        lines.append(
            f"the positive class, {data.classes[1]}, is {data.y.mean():.0%} of the rows; if the "
            "rare class is the one to detect, name it with --positive"
        )
    if is_sparse(data.x) and settings.scale != "none":
        lines.append(
            f"the rows are mostly zeros, for which --scale none is usual: --scale {settings.scale} "
            "makes rare features large, which can cost much accuracy"
        )
    return lines


def _overlap(inputs: Inputs, settings: Settings, split: Split) -> list[str]:
    """Say how many test rows also train. Of one file's own rows, a few may by chance."""
    if not split.has_test:
        return []
    own = _fingerprints(inputs.data)
    trained = own[_draw(inputs.data, settings, split.seed, split.train_size)[0]]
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
    if is_sparse(x):
        return row_sums(x, mixed(x.data, x.indices)) + data.y.astype(np.uint64)
    sums = (mixed(x[part], np.arange(x.shape[1])).sum(axis=1) for part in row_blocks(*x.shape))
    return np.concatenate(list(sums)) + data.y.astype(np.uint64)
