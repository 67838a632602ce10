"""One split of the data, encoded, scaled and folded."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from krkgpu.benchmarking.settings import Settings
from krkgpu.benchmarking.splits.schedule import (
    Schedule,
    Selection,
    order_of_use,
    schedule_of,
    stratified_part,
)
from krkgpu.support.arrays import Floats, Ints, Mask
from krkgpu.support.errors import InputError
from krkgpu.support.sparse import Rows
from krkgpu.svm.formulation import Classification, Formulation, Regression
from krkgpu.svm.kernel import LINEAR, POLY, Kernel, gamma_by_rule
from krkgpu.svm.problem import Problem, make_problem
from krkgpu.svm.search import Grid
from krkgpu.tables.encoding.decisions import Decision, decisions_about
from krkgpu.tables.encoding.expansion import Labels
from krkgpu.tables.encoding.inputs import Encoding, fit_encoding
from krkgpu.tables.loading import Dataset
from krkgpu.tables.splitting import (
    drawn_groups,
    group_codes,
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
    problem: Problem  # What every backend is given. If the grids run on a sample, it has no folds.
    kernel: Kernel  # The kind of kernel. Each cell replaces its gamma.
    coarse_grid: Grid
    encoding: Encoding
    train_rows: Ints
    tested: Dataset  # The test file if there is one, or else the data.
    test_rows: Ints  # Of `tested`. Where every row trains they are the training rows, for checks.
    has_test: bool
    asked_size: int | None = None  # With groups, which seldom make exactly that many rows.
    schedule: Schedule = field(default_factory=Schedule)
    columns: tuple[Decision, ...] = ()  # What each was taken for.

    @property
    def search_size(self) -> int:
        """How many rows the grids run on."""
        sample = self.schedule.sample
        return len(sample.whole.train) if sample else self.train_size

    @property
    def train_size(self) -> int:
        return len(self.problem.y)

    @property
    def independent_share(self) -> float:
        """Return what the test rows are worth, as a share of them, if a group counts as one row."""
        if self.tested.groups is None:
            return 1.0
        sizes = np.bincount(group_codes(self.tested.groups[self.test_rows]))
        return float(sizes.sum() / (sizes**2).sum())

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


def _formulation(data: Dataset, train: Ints, settings: Settings) -> Formulation:
    y = data.y[train]
    if data.classes:
        require_rows_for_folds(y, settings.folds, data.classes)
        return Classification(len(data.classes))
    require_rows_for_regression(y, settings.folds)
    return Regression.standardising(settings.epsilon, y)


def make_split(
    data: Dataset, test: Dataset | None, settings: Settings, seed: int, train_size: int
) -> Split:
    """Draw the training rows and their folds, and fit the encoding to them."""
    strata = data.y if settings.stratify else None
    groups = None if data.groups is None else drawn_groups(data.groups, seed)
    if groups is None:
        train, rest = split_rows(len(data.y), train_size, seed, strata)
    else:
        train, rest = split_groups(groups, train_size, seed, strata)
        require_groups_for_folds(data.y[train], groups[train], settings.folds, data.classes)
    formulation = _formulation(data, train, settings)

    order = None
    if isinstance(settings.search_size, int) and settings.search_size < len(train):
        own_groups = None if groups is None else groups[train]
        codes = formulation.codes(data.y[train])
        order = order_of_use(codes, own_groups, settings.search_size, seed)
        train = train[order.rows]

    labels = Labels(
        data.y[train], len(data.classes), np.arange(len(train)) if groups is None else groups[train]
    )
    centring_option = _option_that_needs_centring(settings)
    encoding, x = fit_encoding(
        data.x[train], data.schema, settings.features, settings.scale, centring_option, labels
    )
    rows = _TrainingRows(
        x=x,
        y=data.y[train],
        formulation=formulation,
        weights=_weights(data, train),
        groups=None if groups is None else groups[train],
        classes=data.classes,
        settings=settings,
        seed=seed,
    )
    if order and len(order.ends) > 1:
        problem = rows.problem(slice(None), held_out=[])
        schedule = schedule_of(order, rows.selection)
    else:
        problem = rows.problem(slice(None), held_out=None)
        schedule = Schedule()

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
        schedule=schedule,
        columns=tuple(decisions_about(data.schema, encoding, settings.scale)),
    )


@dataclass(frozen=True)
class _TrainingRows:
    """All that a problem is made from."""

    x: Rows
    y: Any  # Codes, or a target in its own units.
    formulation: Formulation
    weights: Floats | None
    groups: Ints | None
    classes: tuple[str, ...]
    settings: Settings
    seed: int

    def problem(self, rows: slice, held_out: list[Mask] | None) -> Problem:
        """Return the problem of these rows. By default the settings say what is held out."""
        y = self.y[rows]
        if isinstance(self.formulation, Regression):
            y = self.formulation.standardised(y)
        if held_out is None:
            held_out = self._held_out(y, None if self.groups is None else self.groups[rows])
        class_weight: Any = self.settings.class_weight
        if isinstance(class_weight, dict):
            class_weight = tuple(class_weight.get(name, 1.0) for name in self.classes)
        return make_problem(
            self.x[rows],
            y,
            self.formulation,
            [(~held, held) for held in held_out],
            self.settings.tol,
            class_weight,
            None if self.weights is None else self.weights[rows],
        )

    def selection(self, rows: slice, held_out: list[Mask] | None) -> Selection:
        problem = self.problem(rows, held_out)
        return Selection(rows, list(problem.folds), problem.whole)

    def _held_out(self, y: Any, groups: Ints | None) -> list[Mask]:
        codes = self.formulation.codes(y)
        if share := self.settings.hold_out:
            size = min(max(round((1 - share) * len(y)), 2), len(y) - 1)
            trained, _ = stratified_part(codes, groups, size, self.seed)
            if self.classes and len(np.unique(codes[trained])) < 2:
                raise InputError(f"--hold-out {share:g} leaves only one class to train on")
            return [~np.isin(np.arange(len(y)), trained)]
        if groups is None:
            return held_out_masks(codes, self.settings.folds)
        return held_out_groups(y, groups, self.settings.folds, self.classes)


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
