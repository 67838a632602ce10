"""The small untimed trial that finds out what a plug-in's class can take.

Tags and signatures are inherited, so they cannot be believed. Instead the class solves a small
problem in the plain style, which every plug-in must support: once for each pair of classes, on
dense rows, with no optional parameter. It is then offered one thing after another that the baseline
gets, and keeps each with which it still gives the same answers.
"""

import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from krkgpu.backends.base import Backend, CallStyle
from krkgpu.support.arrays import Floats, Ints, to_host
from krkgpu.support.errors import log
from krkgpu.support.sparse import Narrowing, Rows, by_density, compressed, is_sparse
from krkgpu.svm.formulation import Classification, Formulation, Regression
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.problem import Cell, Problem, make_problem

# Three classes have three pairs, so one-vs-rest scores would have the right shape. Past ten classes
# a library that sorts its labels as text goes wrong; more would only make the trial slow.
_FEWEST_CLASSES, _MOST_CLASSES = 4, 12
_ROWS = 160
_DENSE_FEATURES = 4
_SPARSE_FEATURES = 200
_TOL = 1e-4
# Of the largest score. It lets a solver take another path to its tolerance, or round to float32.
_AGREEMENT = 5e-3


@dataclass(frozen=True)
class TrialPlan:
    """All that the trial needs to know of a problem. It holds none of the problem's rows."""

    classes: int | None  # None for a regression.
    rows: int  # It decides the size of the cache that is offered.
    kernel: Kernel
    is_sparse: bool
    has_class_weights: bool
    has_row_weights: bool

    @classmethod
    def of(cls, problem: Problem, kernel: Kernel) -> Self:
        x = problem.x
        return cls(
            classes=None if problem.formulation.is_regression else problem.classes,
            rows=x.shape[0],
            kernel=_mild(kernel),
            is_sparse=is_sparse(x) and is_sparse(by_density(Narrowing(x).apply(x))),
            has_class_weights=problem.whole.class_weights is not None,
            has_row_weights=problem.row_weights is not None,
        )

    @property
    def has_many_classes(self) -> bool:
        return self.classes is not None and self.classes > 2

    def cells(self) -> list[Cell]:
        return [Cell(1.0, self.kernel), Cell(8.0, self.kernel)]

    def problem(self) -> Problem:
        """Return a small problem of this kind.

        Its classes overlap, differ in size and first appear out of order, and its features are
        neither centred nor scaled. So a library shows itself if it balances, scales or numbers the
        classes differently when it sees them all at once.
        """
        random = np.random.RandomState(0)
        classes = 2
        if self.classes and self.has_many_classes:
            classes = min(max(self.classes, _FEWEST_CLASSES), _MOST_CLASSES)
        codes = _unequal_classes(classes, random)
        x = _sparse_rows(codes, random) if self.is_sparse else _dense_rows(codes, random)
        y: Any = codes
        formulation: Formulation = Classification(classes)
        if self.classes is None:
            y = codes + 0.3 * random.normal(size=_ROWS)
            formulation = Regression(epsilon=0.1)
        class_weights = None
        if self.has_class_weights:
            class_weights = tuple(np.geomspace(0.4, 2.5, classes).tolist())
        row_weights = random.uniform(0.3, 3.0, _ROWS) if self.has_row_weights else None
        every_row = np.ones(_ROWS, bool)
        splits = [(every_row, every_row)]
        return make_problem(x, y, formulation, splits, _TOL, class_weights, row_weights)


def _mild(kernel: Kernel) -> Kernel:
    """Return a kernel of the same family, with which the trial's problem is convex and quick."""
    coef0 = min(abs(kernel.coef0), 1.0)
    return Kernel.of(kernel.name, gamma=0.5, degree=min(kernel.degree, 3), coef0=coef0)


def _unequal_classes(classes: int, random: np.random.RandomState) -> Ints:
    shares = np.linspace(1, 3, classes)
    codes = random.choice(classes, _ROWS, p=shares / shares.sum())
    codes[:classes] = np.roll(np.arange(classes), 1)
    return np.asarray(codes, np.int64)


def _dense_rows(codes: Ints, random: np.random.RandomState) -> Rows:
    centres = random.uniform(0, 0.8, (codes.max() + 1, _DENSE_FEATURES))
    spreads = np.linspace(0.2, 0.5, _DENSE_FEATURES)
    return centres[codes] + spreads * random.normal(size=(_ROWS, _DENSE_FEATURES))


def _sparse_rows(codes: Ints, random: np.random.RandomState) -> Rows:
    """Each row has a value in its class's own column, and three more at random."""
    x = np.zeros((_ROWS, _SPARSE_FEATURES))
    columns = np.column_stack([codes, random.randint(_SPARSE_FEATURES, size=(_ROWS, 3))])
    np.put_along_axis(x, columns, random.uniform(-0.4, 1.0, columns.shape), axis=1)
    return compressed(x)


class _Outcome(NamedTuple):
    """What a class did with the trial's problem in one style."""

    scores: list[Floats]  # Its own, and those that follow from any coefficients that it exposes.
    warnings: set[str]

    def agrees_with(self, plain: "_Outcome") -> bool:
        if len(self.scores) != len(plain.scores):
            return False
        for found, expected in zip(self.scores, plain.scores, strict=True):
            tolerance = _AGREEMENT * max(1.0, np.abs(expected).max())
            if not np.abs(found - expected).max() <= tolerance:
                return False
        return True


class Trial:
    """`make_backend` returns the plug-in as it would be called in a given style."""

    def __init__(self, plan: TrialPlan, make_backend: Callable[[CallStyle], Backend]) -> None:
        self._plan = plan
        self._problem = plan.problem()
        self._make_backend = make_backend

    def best_style(self, jobs: int) -> CallStyle | None:
        """Return the fullest style that gives the plain style's answers, or None if that fails."""
        style = CallStyle()
        plain = self._run(style)
        if plain is None:
            return None
        for alternatives in self._offers():
            for changes in alternatives:
                offered = replace(style, **changes)
                outcome = self._run(offered)
                if outcome and outcome.agrees_with(plain):
                    style = offered
                    break
        if jobs > 1 and self._objects_to_threads(style):
            style = replace(style, in_processes=True)
        return style

    def _offers(self) -> list[list[dict[str, bool]]]:
        """Return what the class is offered in turn, each as a list of ways of offering it."""
        offers = []
        if self._plan.has_many_classes:
            offers.append([{"all_classes": True, "asks_for_pairs": True}, {"all_classes": True}])
        if self._plan.is_sparse:
            offers.append([{"sparse_rows": True}])
        offers.append([{"cache_size": True}])
        offers.append([{"n_jobs": True}])
        return offers

    def _objects_to_threads(self, style: CallStyle) -> bool:
        """Whether the class fails, or gives a new warning, when it is fitted on another thread."""
        here = self._run(replace(style, in_processes=True))
        if here is None:
            return False
        with ThreadPoolExecutor(1) as other_thread:
            there = other_thread.submit(self._run, style).result()
        return there is None or bool(there.warnings - here.warnings)

    def _run(self, style: CallStyle) -> _Outcome | None:
        """Solve the problem in one style. None means that the class failed."""
        x = self._problem.x
        scores = []
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                fitter = self._make_backend(style).open(self._problem)
                for cell in self._plan.cells():
                    refit = fitter.refit(cell)
                    scores.append(to_host(refit.score(x)))
                    if refit.svm:
                        scores.append(refit.svm.scores(x))
            except (Exception, SystemExit):
                log.debug("The plug-in fails its trial with %s:", style, exc_info=True)
                return None
        return _Outcome(scores, {str(warning.message) for warning in caught or []})
