"""How a fold is put to a library's SVC or SVR, and how the answers become ours."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from krkgpu.support.arrays import Ints
from krkgpu.svm.formulation import Formulation, Regression
from krkgpu.svm.model import coefficient_row
from krkgpu.svm.problem import Fold, Problem
from krkgpu.svm.votes import pairs_by_class, pairs_of


class Interface(NamedTuple):
    """What one of scikit-learn's classes needs and offers, which a library may imitate."""

    name: str
    purpose: str
    scoring_method: str
    parameters: tuple[str, ...]  # The parameters that it always needs, beside C and the kernel's.


SVC = Interface("SVC", "classification", "decision_function", ())
SVR = Interface("SVR", "regression", "predict", ("epsilon",))


class LibraryCall(ABC):
    """One call of a library's `fit`, at any cell."""

    interface: Interface
    rows: Ints  # The problem's rows that train.
    y: Any  # Their labels or targets, as the library takes them.
    parameters: dict[str, Any]
    pairs: Ints  # The decision functions that it fits.
    sign = 1.0  # Turns its scores, coefficients and intercepts into ours.

    @classmethod
    @abstractmethod
    def for_fold(cls, problem: Problem, fold: Fold, all_pairs: bool) -> Sequence["LibraryCall"]:
        """Return the calls that fit one fold.

        `all_pairs` says whether the library takes more than two classes at once.
        """

    @abstractmethod
    def coefficient_rows(self, support: Ints) -> Ints:
        """Return the row of our coefficients for each entry of `dual_coef_`."""


class SvcCall(LibraryCall):
    """A fit of the classes with these codes, which the library sees numbered from 0."""

    interface = SVC

    def __init__(self, problem: Problem, fold: Fold, codes: Sequence[int]) -> None:
        self._codes = np.array(codes)
        self.rows = np.flatnonzero(fold.train & np.isin(problem.y, codes))
        self.y = np.searchsorted(codes, problem.y[self.rows]).astype(np.int32)
        first, second = self._codes[pairs_of(len(codes))].T
        self.pairs = pairs_by_class(problem.classes)[first, second - 1]
        # Our positive scores are for the second class of a pair. So are scikit-learn's with two
        # classes, but with more they are for the first.
        self.sign = 1.0 if len(codes) == 2 else -1.0
        self.parameters = {}
        if fold.class_weights:
            self.parameters["class_weight"] = dict(enumerate(fold.class_weights[k] for k in codes))

    @classmethod
    def for_fold(cls, problem: Problem, fold: Fold, all_pairs: bool) -> Sequence[LibraryCall]:
        codes = problem.trained_classes(fold)
        if all_pairs:
            return [cls(problem, fold, codes)]
        return [cls(problem, fold, pair) for pair in itertools.combinations(codes, 2)]

    def coefficient_rows(self, support: Ints) -> Ints:
        # Row k of `dual_coef_` is against the k-th class other than the vector's own.
        own = self.y[support]
        library_rows = np.arange(len(self._codes) - 1)[:, None]
        others = np.where(library_rows < own, library_rows, library_rows + 1)
        return np.asarray(coefficient_row(self._codes[others], self._codes[own]))


class SvrCall(LibraryCall):
    """The one fit of a regression."""

    interface = SVR

    def __init__(self, problem: Problem, fold: Fold) -> None:
        self.rows = np.flatnonzero(fold.train)
        self.y = problem.y[self.rows].astype(np.float64)
        self.pairs = np.array([0])
        self.parameters = {"epsilon": problem.formulation.epsilon}

    @classmethod
    def for_fold(cls, problem: Problem, fold: Fold, all_pairs: bool) -> Sequence[LibraryCall]:
        return [cls(problem, fold)]

    def coefficient_rows(self, support: Ints) -> Ints:
        return np.zeros((1, len(support)), np.int64)


def call_type(formulation: Formulation) -> type[LibraryCall]:
    return SvrCall if isinstance(formulation, Regression) else SvcCall
