"""The heavy steps of a large fit, in the core. All use the team of one workspace."""

from collections.abc import Callable

import numpy as np

from krkgpu.solver.cpu import structs
from krkgpu.solver.cpu.library import core
from krkgpu.solver.cpu.points import kernel_struct
from krkgpu.solver.cpu.structs import Extremes, Points, Product, Selection
from krkgpu.solver.cpu.workspace import CoreTask, Status, Workspace
from krkgpu.solver.large.engine import KernelProduct, NotConvergedError, Precision, Sums, Survey
from krkgpu.solver.large.nu import Step
from krkgpu.solver.large.rows import Subset
from krkgpu.solver.method import VERY_MANY_FEATURES
from krkgpu.solver.task import Chains, Task
from krkgpu.support.arrays import Floats, Ints
from krkgpu.support.sparse import locate
from krkgpu.svm.kernel import Kernel

MOST_BLOCK_ROWS = 60_000
# A block of very wide points keeps its kernel rows, if it has no more than these.
_CACHED_ROWS = 12_000
_MOST_PACKED_DOUBLES = 2**23
_SAMPLED_ROWS = 2048
# These set tied rows apart, as `tie_breaker` in core/selection.h does.
_TIE_MULTIPLIER = 648055
_TIE_MODULUS = 2**20
_TIE_SHARE = 1e-13
_LEAST_TIE_SPREAD = 1e-300

_ROOM_DOUBLES = 2**17  # For the vectors of one call, which then stay in the processor's cache.
_LEAST_VECTORS = 480  # Of one call, so that laying out its targets costs little beside it.
_PADDING_VECTORS = 48  # The core fills up its runs of either sign with at most so many.
_CYCLES_PER_CALL = 10**9  # Between two of them Ctrl-C is noticed.


class CoreProduct:
    """A `KernelProduct` on dense points. `centre` is a point amid them."""

    def __init__(self, points: Points, centre: Floats, space: Workspace) -> None:
        self._points = points
        self._centre = centre
        self._space = space
        length = points.features + 2
        self._most_vectors = max(_LEAST_VECTORS, _ROOM_DOUBLES // length)
        self._room = np.empty((self._most_vectors + _PADDING_VECTORS) * length)

    def __call__(
        self,
        kernel: Kernel,
        targets: Ints,
        vectors: Ints,
        weights: Floats,
        precision: Precision,
        with_errors: bool = False,
    ) -> Sums:
        order = np.argsort(weights <= 0, kind="stable")
        vectors, weights = vectors[order], weights[order]
        sums = np.zeros(len(targets))
        errors = np.zeros(len(targets) if with_errors else 0)
        for first in range(0, len(vectors), self._most_vectors):
            some = slice(first, first + self._most_vectors)
            step = 1 + _CYCLES_PER_CALL // (len(vectors[some]) * self._points.entry_cycles)
            for start in range(0, len(targets), step):
                part = slice(start, start + step)
                product = Product(
                    kernel=kernel_struct(kernel),
                    precision=precision,
                    centre=self._centre,
                    targets=targets[part],
                    vectors=vectors[some],
                    weights=weights[some],
                    sums=sums[part],
                    errors=errors[part],
                    room=self._room,
                )
                self._space.raise_if_cancelled()
                core().add_product(self._space, product)
        return Sums(sums, errors if with_errors else None)


class CoreEngine:
    """An `Engine` for one chain."""

    def __init__(self, points: Points, centre: Floats, kernel: Kernel, space: Workspace) -> None:
        self.product: KernelProduct = CoreProduct(points, centre, space)
        self.most_block_rows = MOST_BLOCK_ROWS
        self.rounds = 0
        self._features = points.features
        self._centre = centre
        self._kernel = kernel
        self._space = space
        self._tile_room = np.empty(tile_room_length(points.features))
        self._newton_credit = 0.0
        self._last_block: Ints | None = None  # Its points.

    def survey(self, rows: Subset) -> Survey:
        found = Extremes()
        core().find_extremes(self._space, _subset_struct(rows), found)
        return Survey(found.top - found.bottom, found.free)

    def split(self, rows: Subset, violators: int, keeps_free: bool) -> tuple[Ints, Ints]:
        """The two thresholds come from a sample, so that nothing has to sort all rows."""
        sampled = np.arange(0, len(rows), 1 + len(rows) // _SAMPLED_ROWS)
        slopes = rows.take(sampled).slopes()
        spread = _TIE_SHARE * float(np.abs(rows.residuals[sampled]).max()) + _LEAST_TIE_SPREAD
        shifts = spread * (sampled * _TIE_MULTIPLIER % _TIE_MODULUS) / _TIE_MODULUS
        is_candidate = ~slopes.free if keeps_free else np.ones(len(sampled), bool)
        rank = 1 + violators * len(sampled) // (2 * len(rows))
        places = np.empty(len(rows), np.int64)
        selection = Selection(
            keeps_free=keeps_free,
            least_rising=_largest_at(rank, (slopes.rising + shifts)[is_candidate]),
            most_falling=-_largest_at(rank, (shifts - slopes.falling)[is_candidate]),
            spread=spread,
            places=places,
        )
        near = core().select_near(self._space, _subset_struct(rows), selection)
        return places[:near], places[near:]

    def solve_block(
        self, rows: Subset, tol: float, is_rough: bool, note: Callable[[float], None]
    ) -> None:
        """The block is solved as a chain with one C."""
        chains = Chains(
            starts=np.array([0, len(rows)]),
            rows=rows.ids,
            targets=rows.residuals,
            sides=np.sign(rows.lo + rows.hi),
            weights=np.maximum(-rows.lo, rows.hi),
            held_out=np.arange(len(rows)),
            epsilon=rows.epsilon,
            totals=rows.beta.sum(keepdims=True),
        )
        task = Task(self._kernel, np.ones(1), chains, start=rows.beta)
        block = CoreTask(task, tol, coefficients=True, shares_rows=True)
        block.struct.assign(is_block=True, newton_credit=self._newton_credit)
        if self._last_block is not None:
            block.struct.assign(new_rows=_places_among(rows.ids, self._last_block))
        self._last_block = rows.ids
        is_worth_caching = self._features >= VERY_MANY_FEATURES and len(rows) <= _CACHED_ROWS
        if is_rough and not is_worth_caching:
            block.struct.assign(centre=self._centre, tile_room=self._tile_room)
        while block.advance(self._space) == Status.WORKING:
            self._space.raise_if_cancelled()
            note(block.struct.violation)
        found = block.solution()
        assert found.coefficients is not None and found.rounds is not None
        self._newton_credit = block.struct.newton_credit
        self.rounds += int(found.rounds[0, 0])
        if not found.converged[0]:
            raise NotConvergedError
        rows.beta = found.coefficients[0]
        rows.residuals = rows.residuals - (found.scores[0] - found.intercepts[0, 0])


class CoreMultipliers(structs.MultiplierSearch):
    """The core's search for the multiplier of a nu-SVM."""

    def begin(self, wanted: float, tol: float, is_rho: bool, first: float) -> None:
        core().begin_multiplier(self, wanted, tol, is_rho, first)

    def after(self, size: float) -> Step:
        return Step(core().next_multiplier(self, size))

    def reject(self) -> None:
        core().reject_multiplier(self)


def tile_room_length(features: int) -> int:
    """Return the doubles in which a block keeps its vectors and, if they fit, its packed points."""
    for_points = min(MOST_BLOCK_ROWS * features // 2, _MOST_PACKED_DOUBLES)
    return _LEAST_VECTORS * (features + 2) + for_points


def _subset_struct(rows: Subset) -> structs.Subset:
    return structs.Subset(
        beta=rows.beta, residuals=rows.residuals, lo=rows.lo, hi=rows.hi, epsilon=rows.epsilon
    )


def _places_among(ids: Ints, wanted: Ints) -> Ints:
    """Return the place of each wanted point among the ids, or -1."""
    order = np.argsort(ids, kind="stable")
    places, is_there = locate(ids[order], wanted)
    return np.where(is_there, np.append(order, -1)[places], -1)


def _largest_at(rank: int, values: Floats) -> float:
    """Return the value with so many above it. If fewer are finite, return one below them all."""
    if np.isfinite(values).sum() <= rank:
        return float(np.finfo(np.float64).min)
    return float(-np.partition(-values, rank)[rank])
