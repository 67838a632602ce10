"""One split of the data, encoded, scaled and folded."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from krkgpu.benchmarking.settings import Settings
from krkgpu.support.arrays import Floats, Ints
from krkgpu.support.sparse import Rows
from krkgpu.svm.formulation import Classification, Formulation, Regression
from krkgpu.svm.kernel import LINEAR, POLY, Kernel, gamma_by_rule
from krkgpu.svm.problem import Problem, make_problem
from krkgpu.svm.search import Grid
from krkgpu.tables.encoding.scaling import Encoding, fit_encoding
from krkgpu.tables.loading import Dataset
from krkgpu.tables.splitting import (
    drawn_groups,
    held_out_groups,
    held_out_masks,
    require_groups_for_folds,
    require_rows_for_folds,
    require_rows_for_regression,
    split_groups,
    split_rows,
)


@dataclass(frozen=True)
class Split:
    """The training rows of one seed and size, as a problem, and the rows that test its model."""

    seed: int
    problem: Problem  # What every backend is given.
    kernel: Kernel  # The kind of kernel. Each cell replaces its gamma.
    coarse_grid: Grid
    encoding: Encoding
    train_rows: Ints
    tested: Dataset  # The test file if there is one, or else the data.
    test_rows: Ints  # Of `tested`. Where every row trains they are the training rows, for checks.
    has_test: bool
    asked_size: int | None = None  # With groups, which seldom make exactly that many rows.

    @property
    def train_size(self) -> int:
        return len(self.problem.y)

    @property
    def test_y(self) -> Any:
        """Codes, or a target in its own units."""
        return self.tested.y[self.test_rows]

    @property
    def test_weights(self) -> Floats | None:
        return _weights(self.tested, self.test_rows)

    @property
    def test_inputs(self) -> Rows:
        """The test rows, encoded and scaled. They may be many, so they are not kept."""
        return self.encoding.apply(self.tested.x, self.test_rows)


def _weights(data: Dataset, rows: Ints) -> Floats | None:
    return None if data.weights is None else data.weights[rows]


def _formulated(data: Dataset, train: Ints, settings: Settings) -> tuple[Formulation, Any]:
    """Return the formulation, and the training rows' labels as a backend is given them."""
    y = data.y[train]
    if data.classes:
        require_rows_for_folds(y, settings.folds, data.classes)
        return Classification(len(data.classes)), y
    require_rows_for_regression(y, settings.folds)
    regression = Regression.standardising(settings.epsilon, y)
    return regression, regression.standardised(y)


def make_split(
    data: Dataset, test: Dataset | None, settings: Settings, seed: int, train_size: int
) -> Split:
    """Draw the training rows and their folds, and fit the encoding to them."""
    strata = data.y if settings.stratify else None
    if data.groups is None:
        train, rest = split_rows(len(data.y), train_size, seed, strata)
        formulation, y = _formulated(data, train, settings)
        held_out = held_out_masks(formulation.codes(y), settings.folds)
    else:
        groups = drawn_groups(data.groups, seed)
        train, rest = split_groups(groups, train_size, seed, strata)
        require_groups_for_folds(data.y[train], groups[train], settings.folds, data.classes)
        formulation, y = _formulated(data, train, settings)
        held_out = held_out_groups(y, groups[train], settings.folds, data.classes)
    folds = [(~held, held) for held in held_out]
    x = data.x[train]
    centring_option = _option_that_needs_centring(settings)
    encoding = fit_encoding(x, data.schema, settings.features, settings.scale, centring_option)
    x = encoding.apply(x)
    class_weight: Any = settings.class_weight
    if isinstance(class_weight, dict):
        class_weight = tuple(class_weight.get(name, 1.0) for name in data.classes)
    problem = make_problem(
        x, y, formulation, folds, settings.tol, class_weight, _weights(data, train)
    )
    if test:
        test_rows = np.arange(len(test.y))
    elif len(rest):
        test_rows = rest
    else:
        test_rows = train
    return Split(
        seed=seed,
        problem=problem,
        kernel=kernel_of(settings),
        coarse_grid=_coarse_grid(settings, x),
        encoding=encoding,
        train_rows=train,
        tested=test or data,
        test_rows=test_rows,
        has_test=bool(test or len(rest)),
        asked_size=None if data.groups is None else train_size,
    )


def _option_that_needs_centring(settings: Settings) -> str | None:
    """Return the option, if there is one, under which moving the origin changes the answer."""
    if settings.kernel == POLY:
        return "--kernel poly"
    return "--gamma scale" if settings.gamma == "scale" else None


def _coarse_grid(settings: Settings, x: Rows) -> Grid:
    log2_gamma = sorted(set(settings.log2_gamma))
    if settings.gamma:
        log2_gamma = [math.log2(gamma_by_rule(settings.gamma, x))]
    if settings.kernel == LINEAR:
        log2_gamma = [0.0]
    return Grid("coarse", sorted(set(settings.log2_c)), log2_gamma)


def kernel_of(settings: Settings) -> Kernel:
    return Kernel.of(settings.kernel, 1.0, settings.degree, settings.coef0)
