"""Whether one fit is right. The race, the self-test and the searches' check of a GPU all ask here.

The certificate decides where it can. But other libraries round more than it allows, or hide their
coefficients, and the optimum need not be unique. Such a fit is right if its coefficients do not
prove it wrong, and its scores are those of a certified fit at some optimal intercept.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from krkgpu.support.arrays import Floats, to_host
from krkgpu.support.sparse import Rows
from krkgpu.svm.certificate import Audit, audit_fits, audit_refit, score_error
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.model import Svm, svm_of_rows
from krkgpu.svm.problem import Cell, Fits, Problem, Refit

_AGREEMENT = 10  # Scores agree within so many times the tolerance. A wrong fit misses by about 1.
# Another solver's coefficients may be off their bounds and their zero sum by this share. That is
# far more than float32 rounds away, and far less than a wrong C moves them.
_COEFFICIENT_ERROR = 1e-3
# Held-out scores may come from a solver's gradient, which drifts by this share of the tolerance.
_DRIFT = 0.1


@dataclass(frozen=True)
class Finding:
    """What the judge makes of a fit."""

    fault: str | None = None  # Why it is wrong, if it is.
    inexact: bool = False  # Whether it is right only with its kernel rounded to float32.


@dataclass(frozen=True)
class ScoredFit:
    """One fit, with the rows that it scored."""

    kernel: Kernel
    x: Rows
    scores: Floats
    svm: Svm | None  # None for a library that hides its coefficients.
    audit: Callable[..., Audit]  # Of that Svm, given a `cache_type` and a `bound_margin`.

    def is_certified(self, tol: float, cache_type: Any = np.float64) -> bool:
        return self.svm is not None and self.audit(cache_type).certificates[0].meets(tol)

    def shifts(self) -> tuple[Floats, Floats]:
        """Return how far each pair's scores can go down and up with an optimal intercept."""
        assert self.svm
        audit = self.audit(np.float64)
        down = audit.lowest_intercepts[0] - self.svm.intercepts
        up = audit.highest_intercepts[0] - self.svm.intercepts
        return np.minimum(down, 0)[:, None], np.maximum(up, 0)[:, None]

    def score_range(self, tol: float) -> tuple[Floats, Floats]:
        """Return the lowest and the highest scores that another right fit could give."""
        if not self.is_certified(tol):
            return self.scores, self.scores
        down, up = self.shifts()
        return self.scores + down - _AGREEMENT * tol, self.scores + up + _AGREEMENT * tol


def fits_of(problem: Problem, part: Fits) -> Iterator[tuple[Cell, ScoredFit]]:
    """Yield each cell of a part of a search, with its fit."""
    part = part.on_host()
    x = problem.x[problem.folds[part.fold].held_out]
    for k, cell in enumerate(part.cells):
        svm = None
        single = part
        if part.coefficients is not None and part.intercepts is not None:
            beta = part.coefficients[k : k + 1]
            intercepts = part.intercepts[k : k + 1]
            single = replace(part, c_values=[cell.c], coefficients=beta, intercepts=intercepts)
            svm, _ = svm_of_rows(cell.kernel, problem.x, problem.codes, beta[0], intercepts[0])
        audit = cache(partial(audit_fits, problem, [single]))
        yield cell, ScoredFit(cell.kernel, x, part.scores[k], svm, audit)


def scored_refit(problem: Problem, cell: Cell, refit: Refit, x: Rows) -> ScoredFit:
    audit = cache(partial(audit_refit, problem, cell.c, refit))
    return ScoredFit(cell.kernel, x, to_host(refit.score(x)), refit.svm, audit)


def judge(
    fit: ScoredFit,
    tol: float,
    reference: Callable[[], ScoredFit] | None = None,
    exact: bool = False,
    caches_float32: bool = False,
) -> Finding:
    """Judge a fit. `reference` makes the same fit on our CPU solver, and is called only if needed.

    An `exact` fit must meet the certificate itself. Without a reference, any other need only come
    near it. `caches_float32` excuses what that rounding of the kernel explains, as in LIBSVM.
    """
    if fit.svm:
        error, allowed = score_error(fit.svm, fit.x, fit.scores)
        if not error <= allowed + _DRIFT * tol:
            return Finding("its scores do not follow from its coefficients")
    if fit.is_certified(tol):
        return Finding()
    # Where all scores are tiny, any two fits have scores that agree, and yet ranks and signs
    # differ. So scores excuse a fit only if its coefficients do not prove it wrong.
    gross_error = _gross_error(fit, tol)
    if not (gross_error or exact):
        if reference is None and fit.svm:
            return Finding()
        if reference and fit.kernel.is_positive_semidefinite and _agrees(fit, reference(), tol):
            return Finding()
    if caches_float32 and fit.is_certified(tol, np.float32):
        return Finding(inexact=True)
    if fit.svm is None:
        return Finding("its scores are not those of a certified fit")
    violation = fit.audit(np.float64).certificates[0].violation
    return Finding(gross_error or _misses_certificate(violation))


def _gross_error(fit: ScoredFit, tol: float) -> str | None:
    """Return how the coefficients miss the certificate by more than rounding to float32 and another
    stopping rule can explain, if they do."""
    if fit.svm is None:
        return None
    certificate = fit.audit(np.float64, _COEFFICIENT_ERROR).certificates[0]
    if not certificate.infeasibility <= _COEFFICIENT_ERROR:
        return (
            "its fit misses the certificate, with coefficients that are off their bounds or "
            f"their zero sum by {certificate.infeasibility:.1%}"
        )
    _, rounding = score_error(fit.svm, fit.x, fit.scores.astype(np.float32))
    if not certificate.violation <= _AGREEMENT * tol + rounding:
        return _misses_certificate(certificate.violation)
    return None


def _misses_certificate(violation: float) -> str:
    return f"its fit misses the certificate, with a KKT violation of {violation:.2g}"


def _agrees(fit: ScoredFit, reference: ScoredFit, tol: float) -> bool:
    """Return whether the scores are a certified fit's, at some intercept that is optimal."""
    if not reference.is_certified(tol):
        return False
    gaps = fit.scores - reference.scores
    middle = (gaps.min(axis=1, keepdims=True) + gaps.max(axis=1, keepdims=True)) / 2
    down, up = reference.shifts()
    return bool(np.abs(gaps - np.clip(middle, down, up)).max() <= _AGREEMENT * tol)
