"""The grid search as a scikit-learn estimator."""

import itertools
import math
import time
import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import check_cv

from krkgpu.api.classifier import BinaryClassifier, RbfClassifier
from krkgpu.api.cv_results import cv_results
from krkgpu.arrays import Floats, Mask
from krkgpu.backends import registry
from krkgpu.backends.protocol import Cell, Problem
from krkgpu.backends.weights import weighted_problem
from krkgpu.errors import BackendError, InputError, require, require_choice
from krkgpu.expansion import Expansion
from krkgpu.harness.parity import cross_check
from krkgpu.limits import MAX_EXPONENT, check_grid_size
from krkgpu.scoring import SCORERS, SCORINGS
from krkgpu.search import COARSE_LOG2_C, COARSE_LOG2_GAMMA, Grid, pick_winner
from krkgpu.tally import CellResult, Tally
from krkgpu.text import counted


class SVCSearchCV(BinaryClassifier):
    """Replaces `GridSearchCV(SVC(), {"C": ..., "gamma": ...})` for two classes.

    Parameters
    ----------
    C, gamma : lists of positive numbers; by default 2^-5 to 2^15 and 2^-15 to 2^3, in steps of 4.
    cv : a number of stratified folds, any splitter, or pairs of training and test indices.
    refine : whether to search 11 by 11 more cells around the winner.
    scoring : accuracy, balanced_accuracy, f1, roc_auc or average_precision.
    class_weight : None, "balanced" (from each fit's own rows), or a dict from label to weight.
    tol : the stopping tolerance, as in SVC.
    backend : "auto" for the fastest usable one, or a name that `krkgpu doctor` lists.
    n_jobs : threads, as in joblib; -1 is all usable cores.

    Of cells that tie, the smallest C wins, then the smallest gamma. The rows are not scaled.
    """

    def __init__(
        self,
        C: Any = None,
        gamma: Any = None,
        *,
        cv: Any = 5,
        refine: bool = False,
        scoring: str | None = "accuracy",
        class_weight: Any = None,
        tol: float = 1e-3,
        backend: str = "auto",
        n_jobs: int | None = -1,
    ) -> None:
        self.C, self.gamma, self.cv, self.refine, self.scoring = C, gamma, cv, refine, scoring
        self.class_weight, self.tol, self.backend, self.n_jobs = class_weight, tol, backend, n_jobs

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        require_choice("scoring", self._scoring, SCORINGS)
        c_values = _axis("C", self.C, COARSE_LOG2_C)
        gammas = _axis("gamma", self.gamma, COARSE_LOG2_GAMMA)
        check_grid_size(len(c_values), len(gammas))
        x, y = self._training_rows(X, y)
        problem, backend = self._problem(x, y, groups), self._backend_name()
        start = time.perf_counter()
        results = self._search(
            backend, problem, [*map(Cell._make, itertools.product(c_values, gammas))]
        )
        if self.refine and len(results) > 1:
            fine = _fine_grid(c_values, gammas, _best(results))
            results += self._search(backend, problem, fine.cells, fine.seed)
        self.cv_results_ = cv_results(results, time.perf_counter() - start)
        best = _best(results)
        self._cross_check(backend, problem, best)
        self.best_index_, self.best_score_ = results.index(best), best.mean_score
        self.best_params_ = {"C": best.c, "gamma": best.gamma}
        self.n_splits_, self.backend_ = len(problem.folds), backend
        self.best_estimator_ = RbfClassifier(
            best.c, best.gamma, class_weight=self.class_weight, tol=self.tol, backend=backend
        ).fit(X, y)
        stalled = sum(r.unconverged for r in results) + (self.best_estimator_.converged_ is False)
        if stalled:
            warnings.warn(f"{counted(stalled, 'fit')} did not converge", ConvergenceWarning, 2)
        return self

    def score(self, X: Any, y: Any) -> float:
        """Return the figure of `scoring` on these rows, as GridSearchCV does."""
        if self._scoring == "accuracy":
            return float(super().score(X, y))
        scores, positive = self.decision_function(X), np.ravel(y) == self.classes_[1]
        flipped = self._detects_first_class
        return SCORERS[self._scoring](positive ^ flipped, -scores if flipped else scores)

    @property
    def _detects_first_class(self) -> bool:
        """scikit-learn scores these two for the label 1, even where that is the lesser."""
        return self._scoring in ("f1", "average_precision") and self.classes_.tolist()[0] == 1

    @property
    def _scoring(self) -> str:
        return self.scoring or "accuracy"

    @property
    def _expansion(self) -> Expansion:
        return self.best_estimator_._expansion

    def _problem(self, x: Floats, y: Any, groups: Any) -> Problem:
        positive, rule = y == self.classes_[1], self._weight_rule(y)
        if self._detects_first_class:
            positive, rule = ~positive, rule[::-1] if isinstance(rule, tuple) else rule
        splitter = check_cv(self.cv, y, classifier=True)
        splits = [(_mask(a, len(y)), _mask(b, len(y))) for a, b in splitter.split(x, y, groups)]
        require(bool(splits), "cv", "a source of at least one split", "an empty one")
        for number, (train, held_out) in enumerate(splits, 1):
            needed = [train, *[held_out] * (self._scoring == "roc_auc")]
            if any(positive[rows].all() or not positive[rows].any() for rows in needed):
                raise InputError(
                    f"split {number} of cv has only one class on a side that needs both"
                )
        return weighted_problem(x, positive, splits, self.tol, rule)

    def _search(
        self, name: str, problem: Problem, cells: Sequence[Cell], seed: Cell | None = None
    ) -> list[CellResult]:
        backend = self._create(name)
        tally = Tally(problem, self._scoring, backend.xp)
        fits = backend.open(problem).cross_validate(list(dict.fromkeys(cells)), seed=seed)
        results = {result.cell: result for _, finished in tally.count(fits) for result in finished}
        return [results[cell] for cell in cells]

    def _cross_check(self, backend: str, problem: Problem, best: CellResult) -> None:
        if registry.entry(backend).refereed:
            [again] = self._search(registry.REFEREE, problem, [best.cell])
            check = cross_check(sum(best.correct), sum(again.correct), len(problem.y))
            if not check.passed:
                raise BackendError(
                    f"{backend} and {registry.REFEREE} differ by {check.value:g} rows at "
                    f"{best.cell}; use backend={registry.REFEREE!r}, and please report this"
                )


def _axis(name: str, values: Any, default_exponents: list[float]) -> list[float]:
    if values is None:
        return [2.0**exponent for exponent in default_exponents]
    array = np.atleast_1d(values)
    usable = array.ndim == 1 and array.size > 0 and array.dtype.kind in "iuf"
    in_range = usable and ((array >= 2.0**-MAX_EXPONENT) & (array <= 2.0**MAX_EXPONENT)).all()
    require(bool(in_range), name, "a list of positive numbers", f"{values!r:.60}")
    return [float(value) for value in array]


def _mask(rows: Any, n: int) -> Mask:
    chosen, mask = np.arange(n)[rows], np.zeros(n, bool)
    mask[chosen] = True
    if not 0 < len(chosen) == mask.sum():
        raise InputError("each side of a split of cv must have some rows, and none of them twice")
    return mask


def _best(results: list[CellResult]) -> CellResult:
    winner = pick_winner({result.cell: result.mean_score for result in results})
    return next(result for result in results if result.cell == winner)


def _fine_grid(c_values: list[float], gammas: list[float], winner: CellResult) -> Grid:
    coarse = Grid("coarse", *(sorted(set(map(math.log2, axis))) for axis in (c_values, gammas)))
    return coarse.refined(math.log2(winner.c), math.log2(winner.gamma))
