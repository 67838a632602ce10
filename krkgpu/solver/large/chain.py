"""A chain of many rows, solved for ascending values of C.

float32 only finds the way. After each rough solve, the residuals are brought up to date with a
bound on their error, and those for which the bound is too wide are computed in float64. So the
stopping rule holds in float64 for every row. This is iterative refinement.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from krkgpu.solver.large.engine import Engine, NotConvergedError
from krkgpu.solver.large.nested import solve_nested
from krkgpu.solver.large.products import Products
from krkgpu.solver.large.rows import Subset
from krkgpu.solver.method import DRIFT_SHARE, IDLE_ROUNDS, MAX_IMBALANCE, MAX_SCALE, ROUNDING
from krkgpu.solver.task import Chain
from krkgpu.support.arrays import Floats, Ints
from krkgpu.support.resources import FitProgress

_FIRST_ROWS = 1500
_GROWTH = 1.5  # Of the rows, from one stage of a first fit to the next.
# These are in units of the targets' spread, which is about 1 for classes.
_STAGE_TOL = 0.5
_LAST_STAGE_TOL = 0.2
_ACTIVE_DISTANCE = 0.35  # Rows further than this from wanting to move are set aside.
_REFINED_DISTANCE = 0.2  # The same, once all rows have been taken in.
_LIKELY_MOVE = 0.03  # A row this much further than its error is still likely to need float64.
_ROUGH_SHARE = 0.85  # Of the tolerance, which leaves room for the error of a rough solve.
_SURE_VIOLATION = 30  # Times the tolerance. Beyond it, no row is worth making exact yet.
_DOUBT_MARGIN = 5  # Times the tolerance. So the next move seldom raises new doubts.
_SLOW_ROUGH_SOLVES = 3  # After so many that do not halve the violation, float32 is given up.
_SAMPLED_ERRORS = 256


class Fit(NamedTuple):
    beta: Floats
    scores: Floats  # Of the held-out rows.
    intercept: float
    slack: float
    converged: bool
    epsilon: float


class LargeChain:
    """The rows of a chain, with residuals that are up to date within known errors."""

    def __init__(
        self,
        chain: Chain,
        tol: float,
        engine: Engine,
        products: Products,
        report: Callable[[FitProgress], None],
    ) -> None:
        self._chain = chain
        self._tol = tol
        self._engine = engine
        self._products = products
        self._report = report
        count = len(chain.rows)
        zeros = np.zeros(count)
        self._rows = Subset(chain.rows, zeros, chain.targets.copy(), zeros, zeros, chain.epsilon)
        self._training = np.flatnonzero(chain.weights)
        self._unit = 1.0 if chain.sides.any() else float(chain.targets[self._training].std())
        self._errors = np.zeros(count)  # From float32. A row that has none is *exact*.
        self._drift = 0.0  # The error of the exact rows.
        self._c = 0.0
        self._total = 0.0  # Of the coefficients.

    def fit(self, c: float, start: Floats | None, is_last: bool) -> Fit:
        """Solve for the next C. `start` is for the first."""
        is_first = self._c == 0.0
        self._set_limits(c)
        try:
            if is_first:
                self._begin(start, wants_all_exact=not is_last)
            self._refine()
            converged = self._is_trusted()
        except NotConvergedError:
            converged = False
        return self._result(converged)

    def _result(self, converged: bool) -> Fit:
        slopes = self._rows.slopes()
        held_out = self._chain.held_out
        intercept = slopes.intercept()
        scores = self._chain.targets[held_out] - self._rows.residuals[held_out] + intercept
        slack = max(slopes.bottom - slopes.top, 0.0) / 2
        return Fit(self._rows.beta.copy(), scores, intercept, slack, converged, self._rows.epsilon)

    def _set_limits(self, c: float) -> None:
        """Give the rows the box of a new C, and scale the last solution to suit it."""
        rows, chain = self._rows, self._chain
        limits = c * chain.weights
        if self._c:
            ratio = c / self._c
            is_bounded = (np.abs(rows.beta) == self._c * chain.weights) & (rows.beta != 0)
            scale = self._choose_scale(ratio, int(is_bounded.sum()))
            rows.beta = np.clip(scale * rows.beta, -limits, limits)
            if scale == ratio:
                rows.beta[is_bounded] = np.copysign(limits, rows.beta)[is_bounded]
            rows.residuals = chain.targets - scale * (chain.targets - rows.residuals)
            self._errors *= scale
            self._drift = scale * self._drift + ROUNDING * self._size_of_terms()
        rows.lo = np.where(chain.sides <= 0, -limits, 0.0)
        rows.hi = np.where(chain.sides >= 0, limits, 0.0)
        self._c = c
        self._products.allow_float32(rows.ids, limits)

    def _choose_scale(self, ratio: float, bounded: int) -> float:
        """See "Chains and warm starts" in docs/solver.md."""
        beta, targets = self._rows.beta, self._chain.targets
        if bounded == 0 or ratio > MAX_SCALE:
            return 1.0
        linear_part = (beta * targets).sum() - self._rows.epsilon * np.abs(beta).sum()
        quadratic = (beta * (targets - self._rows.residuals)).sum()
        if np.count_nonzero(beta) <= 2 * bounded or not quadratic > 0:
            return ratio
        return float(np.clip(linear_part / quadratic, 1.0, ratio))

    def _begin(self, start: Floats | None, wants_all_exact: bool) -> None:
        """Move from 0 to a first guess, and choose which rows are to be exact."""
        rows = self._rows
        distances = np.zeros(len(rows))
        if start is None:
            start, distances = self._grow()
        is_exact = np.ones(len(rows), bool)
        vectors = np.flatnonzero(start)
        if self._products.is_rough and not wants_all_exact:
            sample = np.ascontiguousarray(rows.ids[:: 1 + len(rows) // _SAMPLED_ERRORS])
            _, errors = self._products.with_errors(sample, rows.ids[vectors], start[vectors])
            is_exact = distances < np.median(errors) + _LIKELY_MOVE * self._unit
            is_exact[self._chain.held_out] = True
        self._move_to(start.copy(), exact=np.flatnonzero(is_exact), rough=np.flatnonzero(~is_exact))

    def _grow(self) -> tuple[Floats, Floats]:
        """Solve roughly on ever more rows, in a fixed random order. Most rows soon find their
        bound, and cost nothing more once they are set aside.

        Return the coefficients, and how far each row was from wanting to move when last seen.
        """
        guess = self._rows.take(np.arange(len(self._rows)))
        order = np.random.RandomState(0).permutation(self._training)
        distances = np.full(len(guess), np.inf)
        active = order[:0]
        for new, count in _stages(order):
            vectors = np.flatnonzero(guess.beta)
            guess.residuals[new] -= self._products.quickly(
                guess.ids[new], guess.ids[vectors], guess.beta[vectors]
            )
            active = np.sort(np.concatenate([active, new]))
            distances[active] = guess.take(active).slopes().distances()
            active = active[distances[active] < _ACTIVE_DISTANCE * self._unit]
            if len(active) == 0:
                continue
            tol = (_LAST_STAGE_TOL if count == len(order) else _STAGE_TOL) * self._unit
            part = self._solve_roughly(guess, active, max(tol, self._tol), count)
            guess.put(active, part)
            distances[active] = part.slopes().distances()
        return guess.beta, distances

    def _solve_roughly(self, rows: Subset, places: Ints, tol: float, rows_begun: int) -> Subset:
        """Return a solved copy of some rows. If float32 stalls, it is given up."""

        def note(violation: float) -> None:
            self._report(FitProgress(rows_begun, len(self._training), violation, self._tol))

        part = rows.take(places)
        try:
            solve_nested(part, tol, self._engine, self._products, note)
        except NotConvergedError:
            if not self._products.is_rough:
                raise
            self._products.is_rough = False
            return self._solve_roughly(rows, places, tol, rows_begun)
        return part

    def _refine(self) -> None:
        """Solve roughly and bring all rows up to date, until the stopping rule surely holds."""
        rows = self._rows
        least_violation = np.inf
        slow_solves = 0
        while slow_solves < IDLE_ROUNDS:
            self._settle_doubts()
            slopes = rows.slopes()
            violation = slopes.top - slopes.bottom
            if violation + 2 * self._drift < self._tol:
                count = len(self._training)
                self._report(FitProgress(count, count, violation, self._tol))
                return
            if not violation < least_violation / 2:
                slow_solves += 1
            least_violation = min(violation, least_violation)
            if slow_solves == _SLOW_ROUGH_SOLVES:
                self._products.is_rough = False
            active = np.flatnonzero(
                slopes.distances() < max(violation, _REFINED_DISTANCE * self._unit)
            )
            part = self._solve_roughly(rows, active, _ROUGH_SHARE * self._tol, len(self._training))
            beta = rows.beta.copy()
            beta[active] = part.beta
            self._move_all_to(beta)
        raise NotConvergedError

    def _move_all_to(self, beta: Floats) -> None:
        self._move_to(beta, np.flatnonzero(self._errors == 0), np.flatnonzero(self._errors))

    def _move_to(self, beta: Floats, exact: Ints, rough: Ints) -> None:
        """Take new coefficients, and update the residuals of all rows."""
        rows = self._rows
        moved = np.flatnonzero(beta != rows.beta)
        vectors, changes = rows.ids[moved], beta[moved] - rows.beta[moved]
        rows.beta = beta
        if len(moved) == 0:
            return
        if self._products.is_rough:
            sums, errors = self._products.with_errors(rows.ids[rough], vectors, changes)
            rows.residuals[rough] -= sums
            self._errors[rough] += errors
        else:
            exact = np.arange(len(rows))
        sums, error = self._products.exactly(rows.ids[exact], vectors, changes, self._allowed_error)
        rows.residuals[exact] -= sums
        self._drift += error

    def _settle_doubts(self) -> None:
        """Unless the fit is surely far from optimal, make exact every row that might be the one
        which gives `top` or `bottom`. Those are then as they would be if all rows were exact.
        """
        if self._drift > DRIFT_SHARE * self._tol:
            self._drift = 0.0
            self._recompute(np.flatnonzero(self._errors == 0))
            self._drift = min(self._drift, DRIFT_SHARE * self._tol)  # float64 can do no better.
        slopes = self._rows.slopes()
        errors = self._errors
        top = (slopes.rising - errors).max()  # At the least,
        bottom = (slopes.falling + errors).min()  # and at the most.
        if top - bottom > _SURE_VIOLATION * self._tol:
            return
        margin = _DOUBT_MARGIN * self._tol
        may_be_top = slopes.rising + errors > min(top, bottom) - margin
        may_be_bottom = slopes.falling - errors < max(top, bottom) + margin
        self._recompute(np.flatnonzero((may_be_top | may_be_bottom) & (errors > 0)))

    def _recompute(self, places: Ints) -> None:
        if len(places) == 0:
            return
        rows = self._rows
        vectors = np.flatnonzero(rows.beta)
        sums, error = self._products.exactly(
            rows.ids[places], rows.ids[vectors], rows.beta[vectors], self._allowed_error
        )
        rows.residuals[places] = self._chain.targets[places] - sums
        self._errors[places] = 0.0
        self._drift = max(self._drift, error)

    @property
    def _allowed_error(self) -> float:
        return DRIFT_SHARE * self._tol / 4

    def _size_of_terms(self) -> float:
        terms = self._products.size_of_terms(self._rows.ids, self._rows.beta)
        return terms + float(np.abs(self._chain.targets).max())

    def _is_trusted(self) -> bool:
        """With coefficients so large that rounding alone exceeds tol, residuals prove nothing."""
        beta = self._rows.beta
        is_balanced = abs(beta.sum() - self._total) <= MAX_IMBALANCE * np.abs(beta).sum()
        return bool(is_balanced and ROUNDING * self._size_of_terms() < self._tol)


def _stages(order: Ints) -> list[tuple[Ints, int]]:
    """Return the rows that each stage adds, and how many there then are."""
    counts = [len(order)]
    while counts[0] > _GROWTH * _FIRST_ROWS:
        counts.insert(0, int(counts[0] / _GROWTH))
    return list(zip(map(np.sort, np.split(order, counts[:-1])), counts, strict=True))
