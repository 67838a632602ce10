"""Checking on the CPU the winner of a search that our solver has made on a card.

The winner is first solved again on the CPU. If it scores the same there, the card is trusted. Two
right fits can also score differently, since the optimum of an SVM need not be unique. So where the
scores differ, the card solves the winner a second time, with the same values of C before it, and
the certificate judges those fits.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from krkgpu.api.candidates import Candidate
from krkgpu.api.fitting import Request, problem_of, resources_for
from krkgpu.api.fold_batch import FoldBatch, Search, Split
from krkgpu.backends.base import Backend
from krkgpu.backends.batch import BatchCpu
from krkgpu.backends.registry import REFEREE
from krkgpu.support.errors import BackendError, log
from krkgpu.support.resources import Resources
from krkgpu.svm.certificate import Certificate, audit_fits, audit_refit, score_error
from krkgpu.svm.model import svm_of_rows
from krkgpu.svm.problem import Cell, Fits, Problem, Refit
from krkgpu.svm.search import CellResult, Tally

_SCORE_SHARE = 0.005  # Two scores agree if they differ by at most this share of the second.
_TOLERANCES = (
    10  # A right fit is within so many times the tolerance. A wrong one misses by about 1.
)


def check_cell(
    name: str,
    backend: Backend,
    problem: Problem,
    scoring: str,
    result: CellResult,
    chain: Sequence[Cell],
    seed: Cell | None,
) -> None:
    """Raise BackendError if the winner of a search over cells is wrong.

    `chain` has the cells of the winner's kernel that were solved with it, starting from `seed`.
    """
    [winner] = [cell for cell in chain if cell.point == result.point]
    on_cpu = BatchCpu(Resources(backend.resources.jobs)).open(problem).cross_validate([winner])
    [expected] = [r for _, finished in Tally(problem, scoring).count(on_cpu) for r in finished]
    if _agree(result.mean_score, expected.mean_score):
        return
    tally, second = Tally(problem, scoring), {}
    are_right = True
    for fits, finished in tally.count(backend.open(problem).cross_validate(chain, True, seed)):
        second.update({each.point: each for each in finished})
        if winner in fits.cells:
            are_right &= _is_right(problem, fits.on_host(), fits.cells.index(winner))
    if not (are_right and _agree(result.mean_score, second[winner.point].mean_score)):
        raise _error(name, str(winner), result.mean_score, expected.mean_score)


def check_candidate(
    search: Search, candidates: list[Candidate], winner: int, split: Split, scores: Any
) -> None:
    """Raise BackendError if the winner of a drop-in search is wrong on this split.

    `scores` are the test scores of its fit on the card.
    """
    best = candidates[winner]
    expected = _test_scores(_solved(search, {winner: best.on_backend(REFEREE)}, split), winner)
    if _agree(scores, expected):
        return
    chain = {number: each for number, each in enumerate(candidates) if _shares_a_chain(each, best)}
    batch = _solved(search, chain, split)
    if not _is_certified(batch, winner):
        raise _error(str(best.backend), str(best.params), scores, expected)
    second = _test_scores(batch, winner)
    if not _agree(scores, second):  # A step or a scorer that draws random numbers would do that.
        log.warning(
            f"on one split, {best.params} scored {scores} on {best.backend}, then {second} there "
            f"and {expected} on {REFEREE}; unless the estimator or the scorer is random, do not "
            "trust this card"
        )


def _shares_a_chain(candidate: Candidate, other: Candidate) -> bool:
    if candidate.svm is None or candidate.preprocessing != other.preprocessing:
        return False
    return bool(candidate.backend == other.backend and candidate.svm.gamma == other.svm.gamma)


def _solved(search: Search, candidates: dict[int, Candidate], split: Split) -> FoldBatch:
    batch = FoldBatch(search, candidates, split)
    batch.prepare()
    batch.solve(resources_for(search.threads))
    return batch


def _test_scores(batch: FoldBatch, number: int) -> Any:
    """Return None for a candidate that the batch could not solve."""
    result = batch.finish(only=number).get(number)
    return result.outcome["test_scores"] if result else None


def _agree(scores: Any, expected: Any) -> bool:
    """Compare two scores, or two dicts of them by metric."""
    if expected is None:
        return False
    if isinstance(scores, dict) and isinstance(expected, dict):
        return all(_agree(score, expected.get(name)) for name, score in scores.items())
    if isinstance(scores, dict) or isinstance(expected, dict):  # One scorer has failed.
        return False
    return bool(np.isclose(scores, expected, rtol=_SCORE_SHARE, atol=0))


def _is_certified(batch: FoldBatch, number: int) -> bool:
    if not (fit := batch.fit_of(number)):
        return False
    request: Request = batch.requests[number]
    refit = Refit(fit.svm, fit.support, fit.converged, fit.svm.scores)
    audit = audit_refit(problem_of(batch.rows, request), request.cell.c, refit)
    return _meets(audit.certificates[0], request.tol)


def _is_right(problem: Problem, fits: Fits, k: int) -> bool:
    """Return whether fit `k` is certified, and its scores follow from its coefficients."""
    svm, _ = svm_of_rows(
        fits.kernel, problem.x, problem.codes, fits.coefficients[k], fits.offsets[k]
    )
    held_out = problem.x[problem.folds[fits.fold].held_out]
    error, rounding = score_error(svm, held_out, fits.scores[k])
    is_certified = _meets(audit_fits(problem, [fits]).certificates[k], problem.tol)
    return is_certified and error <= rounding + problem.tol


def _meets(certificate: Certificate, tol: float) -> bool:
    return certificate.meets(_TOLERANCES * tol)


def _error(name: str, winner: str, score: Any, expected: Any) -> BackendError:
    return BackendError(
        f"{name} and {REFEREE} differ at the winner, {winner}, with scores of {score} and "
        f"{expected}; use backend={REFEREE!r}, and please report this"
    )
