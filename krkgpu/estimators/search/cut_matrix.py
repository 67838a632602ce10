"""One split of a precomputed kernel, for candidates whose SVM is inside another estimator."""

import time
from functools import cached_property
from typing import Any

from sklearn.utils import get_tags

from krkgpu.estimators import sklearn_private
from krkgpu.estimators.search.batch import Search, Split, outcome_of
from krkgpu.estimators.search.candidates import Candidate, with_params
from krkgpu.estimators.sklearn_private import Outcome
from krkgpu.estimators.solving import FREE_INTERCEPT, Overrides, overriding


class CutMatrix:
    """scikit-learn would cut the matrix again for each candidate. Here they all share one cut."""

    def __init__(self, search: Search, split: Split) -> None:
        self._search = search
        self._train, test = split
        self._sides = {"test_scores": test, "train_scores": self._train}

    @cached_property
    def _cuts(self) -> dict[str, tuple[Any, Any]]:
        search = self._search
        cuts = {}
        for side, rows in self._sides.items():
            X, y = sklearn_private.split_rows(
                search.estimator, search.X, search.y, rows, self._train
            )
            X.flags.writeable = False  # A step that works in place then copies it, or fails.
            cuts[side] = X, y
        return cuts

    def outcome_of(self, candidate: Candidate) -> Outcome | None:
        """Fit and score a candidate. If anything fails, scikit-learn is to do that in its way."""
        search = self._search
        obstacles: list[str] = []
        overrides = Overrides(
            search.backend,
            search.threads,
            as_libsvm=True,
            obstacles=obstacles,
            verdicts=search.verdicts,
        )
        try:
            with overriding(overrides):
                outcome = self._fitted_and_scored(with_params(search.estimator, candidate.params))
        except Exception:  # From the user's estimators.
            return None
        candidate.obstacle = min(set(obstacles) - {FREE_INTERCEPT}, default=candidate.obstacle)
        return outcome

    def _fitted_and_scored(self, estimator: Any) -> Outcome | None:
        if not get_tags(estimator).input_tags.pairwise:
            return None
        search = self._search
        fit_params = sklearn_private.params_for_rows(search.X, search.params.fit, self._train)
        began = time.perf_counter()
        estimator.fit(*self._cuts["train_scores"], **fit_params)
        fitted = time.perf_counter()
        scores = {}
        for side in self._sides if search.return_train_score else ["test_scores"]:
            params = sklearn_private.params_for_rows(
                search.X, search.params.score, self._sides[side]
            )
            scores[side] = sklearn_private.score_with(
                estimator, *self._cuts[side], search.scorer, params, "raise"
            )
        test_rows = len(self._sides["test_scores"])
        return outcome_of(scores, fitted - began, time.perf_counter() - fitted, test_rows)
