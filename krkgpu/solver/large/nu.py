"""Large chains of a nu-SVM, and of the SVM of one class. They follow core/nu.h."""

from enum import IntEnum
from typing import Protocol

import numpy as np

from krkgpu.solver.large.chain import Fit, LargeChain
from krkgpu.solver.large.engine import NotConvergedError
from krkgpu.support.arrays import Floats

_FIRST_ROWS = 16
_ROWS_PER_MARGIN = 2000  # The margin of a nu-SVC grows with the rows. This is for a first guess.
_NEARLY_ALL = 1 - 1e-9


class Step(IntEnum):
    """What the search for the multiplier asks for next. See core/multiplier.h."""

    SOLVE = 0
    ACCEPT = 1
    MIX = 2
    GIVE_UP = 3


class Multipliers(Protocol):
    """That search, which is in the core."""

    value: float
    tolerance: float
    share: float

    def begin(self, wanted: float, tol: float, is_rho: bool, first: float) -> None: ...

    def after(self, size: float) -> Step: ...

    def reject(self) -> None: ...


class OneClassChain(LargeChain):
    def fit_nu(self, c: float, nu: float, tol: float, search: Multipliers) -> Fit:
        """Solve for the next nu, which is no smaller than the last."""
        self._set_limits(c)
        self._total = nu * float(self._rows.hi.sum())
        self._tol = tol * min(1.0, self._total / c)
        try:
            self._fill_up()
            self._unit = max(float(self._rows.residuals[self._training].std()) / 10, self._tol)
            self._refine()
        except NotConvergedError:
            return self._result(converged=False)
        return self._result(self._is_trusted())

    def _fill_up(self) -> None:
        """Raise the sum in stages, each with the rows that are then furthest from the filled."""
        guess = self._rows.take(np.arange(len(self._rows)))
        first = _FIRST_ROWS * float(guess.hi.mean())
        filled = float(guess.beta.sum())
        while filled < self._total:
            amount = min(self._total - filled, max(first, filled / 8))
            order = np.argsort(-guess.residuals, kind="stable")
            room = (guess.hi - guess.beta)[order]
            changes = np.clip(amount - (room.cumsum() - room), 0.0, room)
            moved = order[changes > 0]
            raised = np.where(changes == room, guess.hi[order], guess.beta[order] + changes)
            guess.beta[order] = raised
            guess.residuals -= self._products.quickly(
                guess.ids, guess.ids[moved], changes[changes > 0]
            )
            filled = self._total if amount == self._total - filled else filled + amount
        self._move_all_to(guess.beta)


class NuChain(LargeChain):
    """A classification has its margin times the rows' signs as its targets, and no epsilon."""

    _multiplier = 0.0

    @property
    def _is_rho(self) -> bool:
        return bool(self._chain.sides.any())

    def fit_nu(self, c: float, nu: float, tol: float, search: Multipliers) -> Fit:
        is_first = self._c == 0.0
        self._set_limits(c)
        rows = self._rows
        wanted = nu * c * float(self._chain.weights.sum())
        first = self._multiplier
        if is_first:
            first = c * max(1.0, len(rows) / _ROWS_PER_MARGIN) if self._is_rho else rows.epsilon
        search.begin(wanted, tol, self._is_rho, first)
        self._aim_at(search.value, search.tolerance)
        try:
            if is_first:
                self._begin(None, wants_all_exact=True)
            if self._is_rho and wanted > _NEARLY_ALL * 2 * min(rows.hi.sum(), -rows.lo.sum()):
                raise NotConvergedError
            fit = self._search(search, wanted, tol)
        except NotConvergedError:
            return self._result(converged=False)
        if not self._is_rho:
            return fit
        rho = self._multiplier
        scaled = (fit.beta / rho, fit.scores / rho, fit.intercept / rho, fit.slack / rho)
        return Fit(*scaled, fit.converged, -rho)

    def _search(self, search: Multipliers, wanted: float, tol: float) -> Fit:
        kept: dict[bool, Floats] = {}  # By whether it was too large.
        while True:
            self._refine()
            beta = self._rows.beta
            size = float(np.abs(beta).sum())
            kept[size > wanted] = beta.copy()
            step = search.after(size)
            if step == Step.GIVE_UP:
                raise NotConvergedError
            if step != Step.SOLVE:
                self._aim_at(search.value, tol * min(1.0, search.value) if self._is_rho else tol)
            if step == Step.MIX:
                self._move_all_to(kept[False] + search.share * (kept[True] - kept[False]))
            if step != Step.SOLVE:
                self._settle_doubts()
                slopes = self._rows.slopes()
                if slopes.top - slopes.bottom + 2 * self._drift < self._tol:
                    return self._result(self._is_trusted())
                search.reject()
            self._aim_at(search.value, search.tolerance)

    def _aim_at(self, multiplier: float, tol: float) -> None:
        self._tol = tol
        self._multiplier = multiplier
        self._rows.epsilon = 0.0 if self._is_rho else multiplier
        if self._is_rho:
            targets = multiplier * self._chain.sides
            self._rows.residuals += targets - self._chain.targets
            self._chain = self._chain._replace(targets=targets)
            self._unit = multiplier
