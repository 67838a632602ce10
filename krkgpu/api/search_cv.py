"""The grid search as a scikit-learn estimator."""

import itertools
import math
import time
import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv

from krkgpu.api import sklearn_private
from krkgpu.api.backend_choice import backend_name, create_backend
from krkgpu.api.classifier import Classifier, RbfClassifier
from krkgpu.api.cross_check import check_cell
from krkgpu.api.threads import thread_count
from krkgpu.backends.registry import listing
from krkgpu.support.arrays import Floats, Ints, Mask
from krkgpu.support.errors import InputError, require, require_choice
from krkgpu.support.limits import MAX_EXPONENT, check_grid_size
from krkgpu.support.resources import Resources
from krkgpu.support.sparse import Rows
from krkgpu.support.text import counted
from krkgpu.svm import defaults, free_offsets
from krkgpu.svm.defaults import (
    COARSE_LOG2_C,
    COARSE_LOG2_GAMMA,
    GAMMA_RULES,
    SCORINGS,
    TWO_CLASS_SCORINGS,
    require_scoring_for,
)
from krkgpu.svm.kernel import LINEAR, Kernel, gamma_by_rule
from krkgpu.svm.metrics import score_of
from krkgpu.svm.model import Svm
from krkgpu.svm.problem import Cell, Problem, make_problem
from krkgpu.svm.search import (
    FINE_POINTS,
    TIE_DECIMALS,
    CellResult,
    Grid,
    Point,
    Stage,
    Tally,
    fill_stage,
    two_stage_search,
)
from krkgpu.svm.votes import Decisions


class SVCSearchCV(Classifier):
    """A search over C and gamma with an optional fine stage, on rows that are already prepared.

    Parameters
    ----------
    C, gamma : lists of positive numbers; by default 2^-5 to 2^15 and 2^-15 to 2^3, in steps of 4.
        A gamma may also be "scale" or "auto", which is worked out once, from all rows.
    cv : a number of stratified folds, any splitter, or pairs of training and test indices.
    refine : whether to search 11 by 11 more cells around the winner.
    scoring : accuracy, balanced_accuracy, f1_macro or roc_auc; for two classes also f1 or
        average_precision.
    class_weight : None, "balanced" (from each fit's own rows), or a dict from label to weight.
    tol, kernel, degree, coef0 : as in SVC. The kernel is rbf, linear or poly.
    backend : "auto" for the CPU, or a card if the search is large; or a name that `krkgpu doctor`
        lists.
    n_jobs : threads, as in joblib; -1 is all usable cores.

    Of cells that tie, the smallest C wins, then the smallest gamma.
    """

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
        backend: str = "auto",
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

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        require_choice("scoring", self._scoring, SCORINGS)
        x, codes, weights = self._training_rows(X, y, sample_weight)
        require_scoring_for(len(self.classes_), self._scoring)
        c_values = _axis("C", self.C, COARSE_LOG2_C)
        gammas = [1.0] if self.kernel == LINEAR else _gammas(self.gamma, x)
        check_grid_size(len(c_values), len(gammas))
        problem = self._problem(x, codes, weights, groups)
        name = self._backend_for(problem, len(c_values), len(gammas))
        start = time.perf_counter()
        cells = _CellSearch(name, problem, self._scoring, self._kernel(1.0), self.n_jobs)
        results, best = cells.run(c_values, gammas, self.refine)
        self.cv_results_ = _cv_results(results, time.perf_counter() - start, self.kernel == LINEAR)
        self.best_index_ = results.index(best)
        self.best_score_ = best.mean_score
        self.best_params_ = dict(self.cv_results_["params"][self.best_index_])
        self.n_splits_ = len(problem.folds)
        self.backend_ = name
        winner = RbfClassifier(
            C=best.c,
            gamma=best.gamma,
            kernel=self.kernel,
            degree=self.degree,
            coef0=self.coef0,
            class_weight=self.class_weight,
            tol=self.tol,
            backend=name,
            n_jobs=self.n_jobs,
        )
        self.best_estimator_ = winner.fit(X, y, sample_weight)
        stalled = sum(result.unconverged for result in results)
        if winner.converged_ is False:
            stalled += 1
        if stalled:
            warnings.warn(f"{counted(stalled, 'fit')} did not converge", ConvergenceWarning, 2)
        if winner.depends_on_a_free_offset(x):
            warnings.warn(free_offsets.WARNING, UserWarning, 2)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the figure of `scoring` on these rows, as GridSearchCV does."""
        if self._scoring == "accuracy":
            return float(super().score(X, y, sample_weight))
        matches = np.ravel(y)[:, None] == self.classes_
        is_known = matches.any(axis=1)
        # scikit-learn decides what a new label counts as. But it has no AUC of many classes' votes.
        if len(self.classes_) == 2:
            asks_scikit_learn = not is_known.all()
        else:
            asks_scikit_learn = self._scoring != "roc_auc"
        if asks_scikit_learn:
            return float(get_scorer(self._scoring)(self, X, y, sample_weight=sample_weight))
        decisions = self._decisions(X)
        codes = np.where(is_known, matches.argmax(axis=1), -1)
        if self._detects_first_class:
            codes = 1 - codes
            decisions = Decisions.of(-decisions.scores)
        weights = None if sample_weight is None else np.asarray(sample_weight, np.float64)
        return score_of(self._scoring, codes, decisions, weights)

    @property
    def _detects_first_class(self) -> bool:
        """Whether the first class is the positive one, as the label 1 is for scikit-learn's F1."""
        return self._scoring in TWO_CLASS_SCORINGS and self.classes_.tolist()[0] == 1

    @property
    def _scoring(self) -> str:
        return self.scoring or defaults.SCORING

    @property
    def _svm(self) -> Svm:
        return self.best_estimator_._svm

    def _backend_for(self, problem: Problem, c_values: int, gammas: int) -> str:
        cells = c_values * gammas
        if self.refine:
            cells += math.prod(FINE_POINTS for axis in (c_values, gammas) if axis > 1)
        rows = max(int(fold.train.sum()) for fold in problem.folds)
        return backend_name(self.backend, rows, fits=cells * len(problem.folds))

    def _problem(self, x: Rows, y: Ints, weights: Floats | None, groups: Any) -> Problem:
        """Return the rows with the folds that `cv` gives them."""
        labels = self.classes_[y]
        class_weights = self._class_weights(y)
        if self._detects_first_class:
            y = 1 - y
            if isinstance(class_weights, tuple):
                class_weights = class_weights[::-1]
        splitter = check_cv(self.cv, labels, classifier=True)
        splits = [
            (_mask(train, len(y)), _mask(test, len(y)))
            for train, test in splitter.split(x, labels, groups)
        ]
        require(bool(splits), "cv", "a source of at least one split", "an empty one")
        problem = make_problem(x, y, len(self.classes_), splits, self.tol, class_weights, weights)
        self._check_folds(problem)
        return problem

    def _check_folds(self, problem: Problem) -> None:
        """Refuse a fold that cannot be fitted or scored, and warn of a class that one lacks."""
        present = set(problem.trained_classes(problem.whole))
        lacking = set[int]()
        for number, fold in enumerate(problem.folds, 1):
            sides = [fold.train, fold.held_out] if self._scoring == "roc_auc" else [fold.train]
            if any(len(np.unique(problem.y[rows])) < 2 for rows in sides):
                raise InputError(
                    f"split {number} of cv has only one class on a side that needs both"
                )
            lacking |= present - set(problem.trained_classes(fold))
        for label in self.classes_[sorted(lacking)].tolist():
            message = f"class {label!r} has so few rows that a split of cv trains without it"
            warnings.warn(message, UserWarning, 4)


class _CellSearch:
    """One run of the two-stage search, with the backend in the caller's own process."""

    def __init__(
        self, name: str, problem: Problem, scoring: str, kernel: Kernel, n_jobs: int | None
    ) -> None:
        self._name = name
        self._problem = problem
        self._scoring = scoring
        self._kernel = kernel
        self._backend = create_backend(name, Resources(thread_count(n_jobs)))
        self._fitter = self._backend.open(problem)
        self._tally = Tally(problem, scoring)
        self._results: dict[Point, CellResult] = {}
        # For each cell, the cells that were solved with it, and the seed from which they started.
        self._solved_with: dict[Point, tuple[list[Cell], Cell | None]] = {}

    def run(
        self, c_values: list[float], gammas: list[float], refine: bool
    ) -> tuple[list[CellResult], CellResult]:
        """Return every cell's result, and the best one.

        The coarse cells come first, in the order of GridSearchCV, and then the fine ones.
        """
        # A grid holds exponents, and 2 to the power of one need not be exactly the given value.
        self._c_by_exponent = {math.log2(c): c for c in c_values}
        self._gamma_by_exponent = {math.log2(gamma): gamma for gamma in gammas}
        grid = Grid("coarse", sorted(self._c_by_exponent), sorted(self._gamma_by_exponent))
        stages = two_stage_search(grid, refine, self._evaluate)
        winner = self._cell_at(stages[-1].best.point)
        if listing(self._name).refereed:
            self._cross_check(winner)
        coarse = list(itertools.product(c_values, gammas))
        fine = sorted(set(self._results) - set(coarse))
        return [self._results[point] for point in coarse + fine], self._results[winner.point]

    def _cell_at(self, exponents: Point) -> Cell:
        log2_c, log2_gamma = exponents
        c = self._c_by_exponent.get(log2_c, 2.0**log2_c)
        gamma = self._gamma_by_exponent.get(log2_gamma, 2.0**log2_gamma)
        return Cell(c, self._kernel._replace(gamma=gamma))

    def _evaluate(self, grid: Grid) -> Stage:
        """Cross-validate those cells of a grid that have no result yet."""
        cells = [self._cell_at(point) for point in grid.points]
        new = [cell for cell in cells if cell.point not in self._results]
        seed = grid.seed(self._kernel)
        if seed:
            seed = seed._replace(c=cells[0].c)
        fits = self._fitter.cross_validate(new, seed=seed, pair_scores=False)
        for _, finished in self._tally.count(fits):
            self._results.update({result.point: result for result in finished})
        self._solved_with.update({cell.point: (new, seed) for cell in new})
        results = [self._results[cell.point] for cell in cells]
        return fill_stage(grid, results, scored=True, must_converge=True)

    def _cross_check(self, winner: Cell) -> None:
        cells, seed = self._solved_with[winner.point]
        chain = [cell for cell in cells if cell.kernel == winner.kernel]
        result = self._results[winner.point]
        check_cell(self._name, self._backend, self._problem, self._scoring, result, chain, seed)


def _axis(name: str, values: Any, default_exponents: Sequence[float]) -> list[float]:
    """Return the checked values of C or of gamma."""
    if values is None:
        return [2.0**exponent for exponent in default_exponents]
    array = np.atleast_1d(values)
    usable = array.ndim == 1 and array.size > 0 and array.dtype.kind in "iuf"
    in_range = usable and ((array >= 2.0**-MAX_EXPONENT) & (array <= 2.0**MAX_EXPONENT)).all()
    require(bool(in_range), name, "a list of positive numbers", f"{values!r:.60}")
    return [float(value) for value in array]


def _gammas(values: Any, x: Rows) -> list[float]:
    if values is not None:
        given = np.atleast_1d(np.array(values, object)).tolist()
        values = [gamma_by_rule(value, x) if value in GAMMA_RULES else value for value in given]
    return _axis("gamma", values, COARSE_LOG2_GAMMA)


def _mask(rows: Any, n: int) -> Mask:
    chosen = np.arange(n)[rows]
    mask = np.zeros(n, bool)
    mask[chosen] = True
    if not 0 < len(chosen) == mask.sum():
        raise InputError("each side of a split of cv must have some rows, and none of them twice")
    return mask


def _cv_results(results: list[CellResult], seconds: float, c_alone: bool) -> dict[str, Any]:
    """Return `cv_results_`. Fits share their work, so each is given an equal part of the time."""
    names = ("C",) if c_alone else ("C", "gamma")
    params = [dict(zip(names, result.point, strict=False)) for result in results]
    scores = [score for result in results for score in result.scores]
    times = {"fit_time": seconds / len(scores), "score_time": 0.0}
    table = sklearn_private.cv_results(params, [{"test_scores": s, **times} for s in scores])
    # These two follow the search: its means leave out undefined folds, and its ties are rounded.
    table["mean_test_score"] = means = np.array([result.mean_score for result in results])
    losses = -means.round(TIE_DECIMALS)
    table["rank_test_score"] = (np.searchsorted(np.sort(losses), losses) + 1).astype(np.int32)
    return table
