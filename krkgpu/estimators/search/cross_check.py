"""Checking on the CPU the winner of a search that our solver has made on a GPU.

The winner is first solved again on the CPU. If it scores the same there, the GPU is trusted. Two
right fits can also score differently, since the optimum of an SVM need not be unique. So where the
scores differ, the GPU solves the winner a second time, with the same values of C before it, and
those fits are judged.
"""

from typing import Any

import numpy as np

from krkgpu.backends.registry import REFEREE
from krkgpu.estimators.fitting import problem_of, resources_for
from krkgpu.estimators.search.all_splits import AllSplits
from krkgpu.estimators.search.batch import Place, Search, Split
from krkgpu.estimators.search.candidates import Candidate
from krkgpu.estimators.search.one_split import OneSplit
from krkgpu.support.errors import BackendError, log
from krkgpu.svm.judge import judge, scored_refit
from krkgpu.svm.problem import Refit

_SCORE_SHARE = 0.005  # Two scores agree if they differ by at most this share of the second.


def check_candidate(
    search: Search,
    candidates: list[Candidate],
    place: Place,
    split: Split,
    scores: Any,
    all_splits: AllSplits | None,
) -> None:
    """Raise BackendError if the winner is wrong on this split.

    `scores` are the test scores of its fit on the GPU, which `all_splits` has made if it is given.
    """
    winner, _ = place
    best = candidates[winner]
    expected = _test_scores(_solved(search, {winner: best.on_backend(REFEREE)}, split), winner)
    if _agree(scores, expected):
        return
    ours = {number: each for number, each in enumerate(candidates) if each.svm is not None}
    batch = None
    if all_splits:
        fault = all_splits.fault_in(ours, place, scores)
    else:
        chain = {number: each for number, each in ours.items() if _shares_a_chain(each, best)}
        batch = _solved(search, chain, split)
        fault = _fault_in(batch, winner)
    if fault:
        raise BackendError(
            f"{best.backend} and {REFEREE} differ at the winner, {best.params}, with scores of "
            f"{scores} and {expected}, and {fault}; use backend={REFEREE!r}, and please report this"
        )
    # A step or a scorer that draws random numbers would make a right GPU differ from itself.
    if batch and not _agree(scores, second := _test_scores(batch, winner)):
        log.warning(
            f"on one split, {best.params} scored {scores} on {best.backend}, then {second} there "
            f"and {expected} on {REFEREE}; unless the estimator or the scorer is random, do not "
            "trust this GPU"
        )


def _shares_a_chain(candidate: Candidate, other: Candidate) -> bool:
    if candidate.preprocessing != other.preprocessing:
        return False
    return bool(candidate.backend == other.backend and candidate.svm.gamma == other.svm.gamma)


def _solved(search: Search, candidates: dict[int, Candidate], split: Split) -> OneSplit:
    batch = OneSplit(search, candidates, split)
    batch.prepare()
    batch.solve(resources_for(search.threads))
    return batch


def _test_scores(batch: OneSplit, number: int) -> Any:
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


def _fault_in(batch: OneSplit, number: int) -> str | None:
    if not (fit := batch.fit_of(number)):
        return "it has no fit"
    request = batch.requests[number]
    refit = Refit(fit.svm, fit.support, fit.converged, fit.svm.scores)
    scored = scored_refit(problem_of(batch.rows, request), request.cell, refit, batch.rows.x[:1])
    return judge(scored, request.tol).fault
