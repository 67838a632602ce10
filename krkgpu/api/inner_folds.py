"""The sigmoids of `SVC(probability=True)`, fitted on the folds that LIBSVM draws."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np

from krkgpu.api.backend_choice import create_backend
from krkgpu.api.fitting import Request, TrainingRows
from krkgpu.backends.registry import REFEREE
from krkgpu.support.arrays import Floats, Ints, to_host
from krkgpu.support.resources import Resources
from krkgpu.svm.platt import Sigmoid, fit_sigmoid
from krkgpu.svm.problem import make_problem
from krkgpu.svm.votes import pairs_of

_FOLDS = 5
_WORD = 2**32  # The random generator gives whole numbers below this.


def pair_sigmoids(
    rows: TrainingRows, request: Request, seed: int, resources: Resources
) -> tuple[list[Sigmoid], float]:
    """Return, for each pair, the probability of its second class as a function of its score.

    Return also how far the freest offset of any fold could move.
    """
    assert rows.classes
    trains = True if rows.weights is None else rows.weights > 0
    members = [np.flatnonzero(trains & (rows.y == code)) for code in range(rows.classes)]
    folds_of = cache(partial(_libsvm_folds, seed))
    sigmoids, slacks = [], []
    for first, second in pairs_of(rows.classes).tolist():
        own = np.concatenate([members[first], members[second]])
        y = (rows.y[own] == second).astype(np.int64)
        pair = TrainingRows(rows.x[own], y, 2, None if rows.weights is None else rows.weights[own])
        for_pair = request
        weights = request.class_weights
        if isinstance(weights, tuple):
            for_pair = request._replace(class_weights=(weights[first], weights[second]))
        scores, slack = _held_out(pair, folds_of(len(y)), for_pair, resources)
        sigmoids.append(fit_sigmoid(scores, y == 1))
        slacks.append(slack)
    return sigmoids, max(slacks)


def _held_out(
    rows: TrainingRows, folds: Ints, request: Request, resources: Resources
) -> tuple[Floats, float]:
    """Return the held-out score of each row of a pair, and the largest slack of an offset.

    The folds are solved in one batch. One that trains on a single class scores 1 for that class.
    """
    scores = np.empty(len(rows.y))
    splits = []
    slack = 0.0
    for fold in np.unique(folds).tolist():
        held_out = folds == fold
        trained = np.unique(rows.y[~held_out])
        if len(trained) == 2:
            splits.append((~held_out, held_out))
        else:
            scores[held_out] = 2.0 * trained[0] - 1.0
    if splits:
        problem = make_problem(
            rows.x, rows.y, 2, splits, request.tol, request.class_weights, rows.weights
        )
        fitter = create_backend(request.backend, replace(resources, cache=request.cache)).open(
            problem
        )
        for fits in fitter.cross_validate([request.cell], coefficients=True):
            if fits.converged[0] is False and request.backend != REFEREE:
                return _held_out(rows, folds, request._replace(backend=REFEREE), resources)
            scores[problem.folds[fits.fold].held_out] = to_host(fits.scores)[0, 0]
            if fits.slack is not None:
                slack = max(slack, float(fits.slack.max()))
    return scores, slack


def _libsvm_folds(seed: int, rows: int) -> Ints:
    """Return each row's fold. LIBSVM shuffles the rows, and cuts them into five runs.

    It seeds its generator again in every fit, so each pair's shuffle starts from the seed.
    """
    order = list(range(rows))
    words = _random_words(seed, rows)
    for k in range(rows):
        other = k + _below(rows - k, words)
        order[k], order[other] = order[other], order[k]
    ends = np.arange(_FOLDS + 1) * rows // _FOLDS
    folds = np.empty(rows, np.int64)
    folds[order] = np.arange(_FOLDS).repeat(np.diff(ends))
    return folds


def _random_words(seed: int, at_once: int) -> Iterator[int]:
    """Yield LIBSVM's random numbers. NumPy's legacy generator is the same Mersenne twister."""
    generator = np.random.RandomState(seed)
    while True:
        yield from generator.randint(_WORD, size=at_once, dtype=np.uint32).tolist()


def _below(limit: int, words: Iterator[int]) -> int:
    """Draw a whole number below a limit, by Lemire's multiplication with rejection."""
    while True:
        number, remainder = divmod(next(words) * limit, _WORD)
        if remainder >= _WORD % limit:
            return number
