"""`SVCSearchCV`: the command line's two-stage search, as a `GridSearchCV` of a bare SVC."""

import copy
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from joblib import parallel_config
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.metrics import average_precision_score, f1_score, get_scorer, make_scorer
from sklearn.model_selection import check_cv
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from krkgpu.backends.registry import listing
from krkgpu.estimators import sklearn_private
from krkgpu.estimators.backend_choice import AUTO
from krkgpu.estimators.search.batch import CommonScorers, Split
from krkgpu.estimators.search.classes import GridSearchCV, log_obstacles
from krkgpu.estimators.search.running import RunningSearch
from krkgpu.estimators.svm import SVC
from krkgpu.support.errors import InputError, require, require_choice
from krkgpu.support.limits import MAX_EXPONENT, check_grid_size
from krkgpu.support.sparse import dense, is_sparse, with_small_indices
from krkgpu.svm import defaults
from krkgpu.svm.kernel import LINEAR, POLY, RBF, gamma_by_rule
from krkgpu.svm.metrics.scorers import Truth, scores_of
from krkgpu.svm.search import around
from krkgpu.svm.votes import Decisions


class SVCSearchCV(GridSearchCV):
    """A search over C and gamma with an optional fine stage, on rows that are already prepared.

    - `C` and `gamma` are lists of positive numbers. By default they are 2^-5 to 2^15 and 2^-15 to
      2^3, in steps of 4. A gamma may also be "scale" or "auto", which is worked out once, from all
      rows.
    - `cv` is a number of stratified folds, any splitter, or pairs of training and test indices.
    - `refine` adds 11 by 11 cells around the winner.
    - `scoring` is accuracy, balanced_accuracy, f1_macro or roc_auc. For two classes it may also be
      f1 or average_precision.
    - `class_weight`, `tol`, `kernel`, `degree` and `coef0` are those of `SVC`. The kernel is rbf,
      linear or poly.
    - `backend` is that of `GridSearchCV`.
    - `n_jobs` is the number of threads, counted as in joblib.

    Of cells that tie, the smallest C wins, and then the smallest gamma.
    """

    __module__ = "krkgpu"  # For pickles.

    # The arguments of GridSearchCV that this class does not take.
    verbose = 0
    pre_dispatch = "2*n_jobs"
    error_score = "raise"
    return_train_score = False
    refit: Any = True

    get_metadata_routing = BaseEstimator.get_metadata_routing  # It uses the metadata itself.

    def __init__(
        self,
        C: Any = None,
        gamma: Any = None,
        *,
        cv: Any = defaults.FOLDS,
        refine: bool = False,
        scoring: str | None = defaults.SCORING,
        class_weight: Any = None,
        tol: float = defaults.TOL,
        kernel: str = defaults.KERNEL,
        degree: int = defaults.DEGREE,
        coef0: float = defaults.COEF0,
        backend: str = AUTO,
        n_jobs: int | None = -1,
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.cv = cv
        self.refine = refine
        self.scoring = scoring
        self.class_weight = class_weight
        self.tol = tol
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.backend = backend
        self.n_jobs = n_jobs

    @property
    def estimator(self) -> SVC:
        """The SVC whose C and gamma are searched."""
        names = ("kernel", "degree", "coef0", "class_weight", "tol")
        return SVC(**{name: getattr(self, name) for name in names})

    def fit(  # type: ignore[override]
        self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None
    ) -> Self:
        """Run the search. `sample_weight` counts in the fit and in the score."""
        require_choice("scoring", self.scoring or defaults.SCORING, defaults.SCORINGS)
        require_choice("kernel", self.kernel, (RBF, LINEAR, POLY))
        if self.backend not in (AUTO, None):
            listing(self.backend)
        X = with_small_indices(X) if is_sparse(X) else X
        x = check_array(X, accept_sparse="csr", dtype=np.float64, estimator=self)
        y = column_or_1d(y, warn=True)
        splits = list(check_cv(self.cv, y, classifier=True).split(x, y, groups))
        params = {}
        if sample_weight is not None:
            weights = _row_weights(sample_weight, len(y))
            if not weights.all():
                splits = _without_rows(splits, weights == 0)
                X = X[weights > 0] if hasattr(X, "iloc") else x[weights > 0]
                x, y, weights = x[weights > 0], y[weights > 0], weights[weights > 0]
            params["sample_weight"] = weights
        scorer = self._scorer(np.unique(y))

        # The search runs on a twin, whose arguments are spelt as scikit-learn's code expects.
        twin: Any = copy.copy(self)
        twin.cv, twin.scoring, twin.refit = splits, scorer, _smallest_of_the_best
        twin.param_grid = self._coarse_grid(x)
        # LIBSVM releases the GIL, so the fits that are left to it need no processes.
        with config_context(enable_metadata_routing=False), parallel_config(prefer="threads"):
            twin._search(X, y, params, scorer.common)
        twin.__dict__.pop("scorer_")
        self.__dict__.update(
            {name: value for name, value in vars(twin).items() if name.endswith("_")}
        )
        self.best_score_ = twin.cv_results_["mean_test_score"][twin.best_index_]
        return self

    def predict(self, X: Any) -> Any:
        return self._winner().predict(self._like_the_training_rows(X))

    def decision_function(self, X: Any) -> Any:
        return self._winner().decision_function(self._like_the_training_rows(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:  # type: ignore[override]
        """Return the figure of `scoring` on these rows."""
        return self._scorer(self._winner().classes_)(self, X, y, sample_weight)

    def _search(self, X: Any, y: Any, params: dict[str, Any], common: CommonScorers) -> None:
        if not sklearn_private.can_run_searches():
            self._fit_as_stock(X, y, params)
            return
        running = RunningSearch(self, X, y, params, own_scorer=common)
        self._run_search(running.evaluate)
        running.finish()
        log_obstacles([candidate.obstacle for candidate in running.candidates])
        self.backend_ = running.candidates[self.best_index_].backend

    def _run_search(self, evaluate_candidates: Callable[[Any], dict[str, Any]]) -> None:
        """Try the coarse grid, and then the fine one. scikit-learn documents this hook."""
        names = list(self.param_grid)
        coarse = list(itertools.product(*self.param_grid.values()))
        results = evaluate_candidates([dict(zip(names, cell, strict=True)) for cell in coarse])
        if not self.refine:
            return
        winner = results["params"][_smallest_of_the_best(results)]
        axes = [_fine_axis(self.param_grid[name], winner[name]) for name in names]
        if fine := sorted(set(itertools.product(*axes)) - set(coarse)):
            evaluate_candidates([dict(zip(names, cell, strict=True)) for cell in fine])

    def _coarse_grid(self, x: Any) -> dict[str, list[float]]:
        grid = {"C": _axis("C", self.C, defaults.COARSE_LOG2_C)}
        if self.kernel != LINEAR:
            gammas = self.gamma
            if gammas is not None:
                given = np.atleast_1d(np.array(gammas, object)).tolist()
                gammas = [gamma_by_rule(g, x) if g in defaults.GAMMA_RULES else g for g in given]
            grid["gamma"] = _axis("gamma", gammas, defaults.COARSE_LOG2_GAMMA)
        check_grid_size(len(grid["C"]), len(grid.get("gamma", [1.0])))
        return grid

    def _scorer(self, classes: Any) -> "_Scorer":
        name = self.scoring or defaults.SCORING
        defaults.require_scoring_for(len(classes), name)
        labels = classes.tolist()
        return _Scorer(name, positive_label=1 if 1 in labels else labels[-1])

    def _winner(self) -> Any:
        check_is_fitted(self)
        return self.best_estimator_

    def _like_the_training_rows(self, X: Any) -> Any:
        """An SVC refuses sparse rows if it was fitted to dense ones."""
        if not is_sparse(X):
            return X
        return with_small_indices(X) if is_sparse(self._winner().support_vectors_) else dense(X)


@dataclass(frozen=True)
class _Scorer:
    """One of the command line's scorings. Unlike scikit-learn's, it takes labels of any kind."""

    name: str
    positive_label: Any

    @property
    def common(self) -> CommonScorers:
        return CommonScorers({None: self.name}, self.positive_label, is_strict=False)

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        if self.name == "roc_auc" and len(estimator.classes_) > 2:
            score = _auc_of_votes(estimator, X, y, sample_weight)
        else:
            score = float(self._stock()(estimator, X, y, sample_weight=sample_weight))
        if math.isnan(score):
            raise InputError(f"{self.name} is undefined on rows that have only one class")
        return score

    def _stock(self) -> Any:
        if self.name == "f1":
            return make_scorer(f1_score, pos_label=self.positive_label)
        if self.name == "average_precision":
            options = {"response_method": "decision_function", "pos_label": self.positive_label}
            return make_scorer(average_precision_score, **options)
        return get_scorer(self.name)


def _auc_of_votes(estimator: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """Return the mean of each class's AUC against the rest. scikit-learn's needs probabilities."""
    matches = np.ravel(y)[:, None] == estimator.classes_
    codes = np.where(matches.any(axis=1), matches.argmax(axis=1), -1)
    weights = None if sample_weight is None else np.asarray(sample_weight, np.float64)
    scores = estimator.decision_function(X).T[None]
    truth = Truth(codes, len(estimator.classes_), weights)
    return float(scores_of(["roc_auc"], truth, Decisions(scores.argmax(axis=1), scores))[0, 0])


def _smallest_of_the_best(results: dict[str, Any]) -> int:
    best = np.flatnonzero(results["rank_test_score"] == 1).tolist()
    return int(min(best, key=lambda k: tuple(results["params"][k].values())))


def _axis(name: str, values: Any, default_exponents: Sequence[float]) -> list[float]:
    """Return the checked values of C or of gamma."""
    if values is None:
        return [2.0**exponent for exponent in default_exponents]
    array = np.atleast_1d(values)
    usable = array.ndim == 1 and array.size > 0 and array.dtype.kind in "iuf"
    in_range = usable and ((array >= 2.0**-MAX_EXPONENT) & (array <= 2.0**MAX_EXPONENT)).all()
    require(bool(in_range), name, "a list of positive numbers", f"{values!r:.60}")
    return [float(value) for value in array]


def _fine_axis(coarse: list[float], winner: float) -> list[float]:
    # 2 to the power of an exponent need not be exactly the value that was given.
    by_exponent = {math.log2(value): value for value in coarse}
    exponents = around(sorted(by_exponent), math.log2(winner))
    return [by_exponent.get(exponent, 2.0**exponent) for exponent in exponents]


def _row_weights(sample_weight: Any, rows: int) -> Any:
    """Return a checked weight for each row. A single number stands for all rows."""
    weights = np.asarray(sample_weight, np.float64)
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    usable = weights.shape == (rows,) and ((weights >= 0) & (weights < math.inf)).all()
    require(usable, "sample_weight", "a number from 0 for each row", f"{sample_weight!r:.40}")
    require(weights.any(), "sample_weight", "above zero for some rows", "all zero")
    return weights


def _without_rows(splits: list[Split], is_deleted: Any) -> list[Split]:
    """Return the splits as they are once some rows are deleted, and the others numbered anew."""
    numbers = np.where(is_deleted, -1, np.cumsum(~is_deleted) - 1)
    renumbered = [(numbers[train], numbers[test]) for train, test in splits]
    return [(train[train >= 0], test[test >= 0]) for train, test in renumbered]
