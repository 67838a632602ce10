"""The heavy steps of a large fit, which a device supplies."""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple, Protocol

from krkgpu.solver.large.rows import Subset
from krkgpu.support.arrays import Floats, Ints
from krkgpu.svm.kernel import Kernel


class Precision(IntEnum):
    """How the entries of a product are computed, from the quickest way to the most exact."""

    FLOAT32 = 0
    FLOAT64 = 1
    CAREFUL = 2  # In float64, and in a way that loses no digits to points far from the centre.


class Sums(NamedTuple):
    values: Floats
    errors: Floats | None  # A bound on the first-order error of each, if that was asked for.


class KernelProduct(Protocol):
    def __call__(
        self,
        kernel: Kernel,
        targets: Ints,
        vectors: Ints,
        weights: Floats,
        precision: Precision,
        with_errors: bool = False,
    ) -> Sums:
        """Return K[targets, vectors] @ weights. Errors are bounded only for the RBF kernel."""


class Survey(NamedTuple):
    violation: float
    free: int  # How many rows are.


class NotConvergedError(Exception):
    """Rounding keeps a fit from reaching its tolerance."""


class Engine(Protocol):
    """The steps for one chain. They raise CancelledError once the fit has been cancelled."""

    product: KernelProduct
    most_block_rows: int
    rounds: int  # Of all blocks so far.

    def survey(self, rows: Subset) -> Survey:
        """Return how far these rows are from their own optimum."""

    def split(self, rows: Subset, violators: int, keeps_free: bool) -> tuple[Ints, Ints]:
        """Return the places of about so many rows that most want to move, and of the others.

        Half of them can rise, and half can fall. With `keeps_free`, all free rows come on top.
        """

    def solve_block(
        self, rows: Subset, tol: float, is_rough: bool, note: Callable[[float], None]
    ) -> None:
        """Solve the problem on these rows alone, in place, or raise NotConvergedError.

        With `is_rough`, their residuals may be updated in float32. `note` is told the violation
        from time to time.
        """
