"""All that only `SVC(probability=True)` needs. It can go when scikit-learn drops that argument.

Each pair of classes gets a sigmoid, fitted on the folds that LIBSVM draws. The pairs are coupled by
the second method of Wu, Lin and Weng (JMLR 5, 2004).
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from krkgpu.backends.registry import OUR_CPU
from krkgpu.estimators import sklearn_private
from krkgpu.estimators.backend_choice import create_backend
from krkgpu.estimators.fitting import Request, TrainingRows, problem_of
from krkgpu.solver.cpu.scoring import Scorer
from krkgpu.support.arrays import Floats, Ints, to_host
from krkgpu.support.resources import Resources
from krkgpu.support.sparse import Rows, row_blocks
from krkgpu.svm.sigmoid import Sigmoid, fit_sigmoid, logistic
from krkgpu.svm.votes import classes_in, pairs_of

# These are LIBSVM's, so that both stop at the same point.
_LEAST_PROBABILITY = 1e-7
_COUPLING_TOLERANCE = 0.005
_MOST_SWEEPS = 100
_FOLDS = 5
_WORD = 2**32  # The random generator gives whole numbers below this.


def has_probabilities(estimator: Any) -> bool:
    return getattr(estimator, "probability", False) not in (False, "deprecated")


class LateSigmoids:
    """Lets an SVC put off fitting its sigmoids, since a search's scorer may never ask for them."""

    def put_off_sigmoids(self, compute: Callable[[], tuple[list[Sigmoid], float]]) -> None:
        for name in sklearn_private.SIGMOID_NAMES:
            delattr(self, name)
        self._late_sigmoids = compute

    def complete_sigmoids(self) -> None:
        if compute := vars(self).pop("_late_sigmoids", None):
            sigmoids, _ = compute()
            sklearn_private.store_sigmoids(self, sigmoids)

    def __getattr__(self, name: str) -> Any:
        if name in sklearn_private.SIGMOID_NAMES:
            self.complete_sigmoids()
        return object.__getattribute__(self, name)

    def __getstate__(self) -> Any:
        self.complete_sigmoids()
        return super().__getstate__()


def probabilities(estimator: Any, scorer: Scorer, X: Rows) -> Floats:
    """Return rows by classes."""
    slopes, intercepts = sklearn_private.sigmoids_of(estimator)
    blocks = []
    for part in row_blocks(X.shape[0], len(estimator.classes_) ** 2):
        by_pairs = logistic(slopes[:, None] * scorer.scores(X[part]) + intercepts[:, None])
        blocks.append(coupled(by_pairs))
    return np.concatenate(blocks)


def pair_sigmoids(
    rows: TrainingRows, request: Request, seed: int, resources: Resources
) -> tuple[list[Sigmoid], float]:
    """Return, for each pair, the probability of its second class as a function of its score.

    Return also how far the freest intercept of any fold could move. That is infinite if a fold has
    no solution.
    """
    assert rows.classes
    trains = True if rows.weights is None else rows.weights > 0
    members = [np.flatnonzero(trains & (rows.y == code)) for code in range(rows.classes)]
    folds_of = cache(partial(_libsvm_folds, seed))
    sigmoids, slacks = [], []
    for first, second in pairs_of(rows.classes).tolist():
        own = np.concatenate([members[first], members[second]])
        pair = rows.of_pair(own, second)
        for_pair = request
        weights = request.class_weights
        if isinstance(weights, tuple):
            for_pair = request._replace(class_weights=(weights[first], weights[second]))
        scores, slack = _held_out(pair, folds_of(len(own)), for_pair, resources)
        sigmoids.append(fit_sigmoid(scores, pair.y == 1))
        slacks.append(slack)
    return sigmoids, max(slacks)


def _held_out(
    rows: TrainingRows, folds: Ints, request: Request, resources: Resources
) -> tuple[Floats, float]:
    """Return the held-out score of each row of a pair, and the largest slack of an intercept.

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
        problem = problem_of(rows, request, splits)
        fitter = create_backend(request.backend, replace(resources, cache=request.cache)).open(
            problem
        )
        for fits in fitter.cross_validate([request.cell], coefficients=True):
            if fits.converged[0] is False and request.backend != OUR_CPU:
                return _held_out(rows, folds, request._replace(backend=OUR_CPU), resources)
            if fits.converged[0] is False and request.cell.nu:  # It is infeasible in this fold.
                slack = math.inf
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


def coupled(second_wins: Floats) -> Floats:
    """Return rows by classes, given pairs by rows of the probability of the pair's second class.

    Each row's p minimises p'Qp with sum(p) = 1, by sweeps over the classes until it has settled.
    """
    classes = classes_in(second_wins)
    rows = second_wins.shape[1]
    first, second = pairs_of(classes).T
    wins = np.zeros((rows, classes, classes))  # Of one class against another.
    wins[:, second, first] = second_wins.T.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    wins[:, first, second] = 1 - wins[:, second, first]
    q = -wins * wins.transpose(0, 2, 1)
    diagonal = np.arange(classes)
    q[:, diagonal, diagonal] = (wins * wins).sum(axis=1)
    p = np.full((rows, classes), 1 / classes)
    unsettled = np.arange(rows)
    for _ in range(max(_MOST_SWEEPS, classes)):
        own = p[unsettled]
        qp = np.einsum("rij,rj->ri", q, own)
        error = np.abs(qp - (own * qp).sum(axis=1, keepdims=True)).max(axis=1)
        left = error >= _COUPLING_TOLERANCE / classes
        if not left.any():
            break
        unsettled = unsettled[left]
        q = q[left]
        p[unsettled] = _swept(q, own[left], qp[left])
    return p


def _swept(q: Floats, p: Floats, qp: Floats) -> Floats:
    """Improve each class's probability in turn, and keep `qp`, which is Qp, up to date."""
    for k in range(p.shape[1]):
        change = ((p * qp).sum(axis=1) - qp[:, k]) / q[:, k, k]
        p[:, k] += change
        qp += change[:, None] * q[:, k]
        p /= 1 + change[:, None]
        qp /= 1 + change[:, None]
    return p
