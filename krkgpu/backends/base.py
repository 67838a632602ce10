"""The interface of a backend."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from krkgpu.support.arrays import ArrayModule
from krkgpu.support.errors import describe
from krkgpu.support.resources import Resources
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.problem import WHOLE, Cell, Fits, Problem, Refit


@dataclass(frozen=True)
class CallStyle:
    """What a plug-in's class is given. The default, the plain style, asks the least of it."""

    all_classes: bool = False  # Otherwise it is fitted once for each pair of classes.
    asks_for_pairs: bool = False  # Whether it is built with decision_function_shape="ovo".
    sparse_rows: bool = False
    cache_size: bool = False
    n_jobs: bool = False
    in_processes: bool = False  # Otherwise its fits run on threads.


class Fitter(Protocol):
    """A backend at work on one problem."""

    def cross_validate(
        self,
        cells: Sequence[Cell],
        coefficients: bool = False,
        seed: Cell | None = None,
        pair_scores: bool = True,
    ) -> Generator[Fits, None, None]:
        """Fit each cell on each fold, yielding in any order. Closing the generator cancels.

        A backend may start each fit from the same fold's at `seed`, whose C is no larger.
        Without `pair_scores`, it may give the Decisions in their place.
        """

    def refit(self, cell: Cell) -> Refit:
        """Fit one cell on all the training rows."""


class Backend(ABC):
    """A way of fitting. The constructor raises BackendUnavailableError where it cannot run."""

    xp: ArrayModule = np  # The module of the scores that it returns.
    call_style = CallStyle()  # Only a plug-in has another, once it has been prepared.

    def __init__(self, resources: Resources) -> None:
        self.resources = resources

    def prepare(self, problem: Problem, kernel: Kernel) -> None:  # noqa: B027 - it is optional.
        """Find out how to take a problem of this kind. The harness calls this before each timed
        search, with the clock stopped, so it must keep nothing that a fit could reuse."""

    @abstractmethod
    def open(self, problem: Problem) -> Fitter:
        """Take the rows, moving them to the device if there is one."""

    def solve(self, problem: Problem, cells: Sequence[Cell]) -> list[Fits]:
        """Fit each cell on all rows, with its coefficients if the backend tells them."""
        fitter = self.open(replace(problem, folds=[problem.whole]))
        found = fitter.cross_validate(cells, coefficients=True)
        return [replace(fits, fold=WHOLE) for fits in found]

    def synchronize(self) -> None:  # noqa: B027 - a processor has nothing to wait for.
        """Wait until the device has done all that it was given."""

    def free_device_bytes(self) -> int | None:
        """Return the free memory of the device, if there is one. Any thread may ask."""
        return None

    def release(self) -> None:  # noqa: B027
        """Give back the device memory that is pooled, so that another backend can have it."""

    def explain(self, error: Exception) -> str:
        """Return an error of this backend's as one line, with a remedy if one is known."""
        return describe(error)

    def environment(self) -> dict[str, str]:
        """Return the device and the library versions that the machine's description lacks."""
        return {}

    def adaptations(self) -> list[str]:
        """Return full sentences that say how this backend has been called differently from the
        baseline since it was created, and which fits it has handed back to scikit-learn."""
        return []

    def handed_back(self) -> int:
        """Return how many of its fits so far were really made by scikit-learn."""
        return 0
