"""What every backend is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from krkgpu.arrays import Array, ArrayModule, Floats, Mask
from krkgpu.errors import describe

ClassWeights: TypeAlias = tuple[float, float]  # What C is multiplied by: negative, positive.
UNWEIGHTED: ClassWeights = (1.0, 1.0)


class Cell(NamedTuple):
    c: float
    gamma: float

    def __str__(self) -> str:
        return f"C={self.c:.6g}, gamma={self.gamma:.6g}"


@dataclass(frozen=True)
class Fold:
    """A row may train, be held out, both, or neither."""

    train: Mask
    held_out: Mask
    class_weights: ClassWeights = UNWEIGHTED


@dataclass(frozen=True)
class Problem:
    x: Floats  # Already scaled.
    y: Mask  # True for the positive class.
    folds: Sequence[Fold]
    tol: float
    class_weights: ClassWeights = UNWEIGHTED  # For the refit.

    @property
    def all_rows(self) -> Fold:
        """The fold of the refit."""
        return Fold(np.ones_like(self.y), np.zeros_like(self.y), self.class_weights)

    def row_weights(self, fold: Fold) -> Floats:
        """Return what C is multiplied by for each row: 0 where the row does not train."""
        negative, positive = fold.class_weights
        return np.where(self.y, float(positive), float(negative)) * fold.train


@dataclass(frozen=True)
class Fits:
    """Finished fits of one gamma and one fold. The arrays have a line for each C."""

    gamma: float
    fold: int
    c_values: Sequence[float]
    scores: Array  # Of the held-out rows, in row order.
    converged: Sequence[bool | None]  # None where the library does not tell.
    coefficients: Array | None = None  # y * alpha for every row, if asked for and exposed.
    offsets: Array | None = None


@dataclass(frozen=True)
class Refit:
    """One fit on all rows."""

    score: Callable[[Floats], Array]
    converged: bool | None
    coefficients: Array | None
    offset: float | None


@dataclass(frozen=True)
class Resources:
    jobs: int
    memory: int | None = None  # Bytes; by default a share of what is free.
    device: int = 0
    face_memory: int | None = None  # The budget that limits a face, where that is not `memory`.


class Fitter(Protocol):
    """A backend at work on one problem."""

    def cross_validate(
        self, cells: Sequence[Cell], coefficients: bool = False, seed: Cell | None = None
    ) -> Generator[Fits, None, None]:
        """Fit each cell on each fold, yielding in any order. Closing the generator cancels.

        A backend may start each fit from the same fold's at `seed`, whose C is no larger.
        """

    def refit(self, cell: Cell) -> Refit: ...


class Backend(ABC):
    """A way of fitting. The constructor raises BackendUnavailableError where it cannot run."""

    xp: ArrayModule = np  # The module of every array that it returns.

    def __init__(self, resources: Resources) -> None:
        self.resources = resources

    @abstractmethod
    def open(self, problem: Problem) -> Fitter:
        """Take the rows, moving them to the device if there is one."""

    def synchronize(self) -> None:  # noqa: B027 - a processor has nothing to wait for.
        """Wait until the device has done all that it was given."""

    def free_device_bytes(self) -> int | None:
        """Return the free memory of the device, if there is one. Any thread may ask."""
        return None

    def explain(self, error: Exception) -> str:
        """Return an error of this backend's as one line, with the cure if one is known."""
        return describe(error)

    def environment(self) -> dict[str, str]:
        """Return the device and the library versions that the machine's description lacks."""
        return {}
