"""Libraries with the interface of scikit-learn's SVC or SVR, which fit one model at a time."""

from abc import abstractmethod
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from krkgpu.backends.base import Backend, Fitter
from krkgpu.backends.cuda import thread_initializer
from krkgpu.backends.libraries.calls import SVC, Interface, LibraryCall, call_type
from krkgpu.backends.libraries.stock import without_our_patch
from krkgpu.support.arrays import Array, Floats, to_host
from krkgpu.support.errors import BackendError
from krkgpu.support.sparse import Narrowing, Rows, by_density, dense, is_sparse
from krkgpu.svm.model import svm_of_rows
from krkgpu.svm.problem import Cell, Fits, Fold, Problem, Refit
from krkgpu.svm.votes import pairs_of

_FITTED_ATTRIBUTES = ("support_", "dual_coef_", "intercept_")


def cache_mib(rows: int, bytes_per_entry: int, budget: int) -> float:
    """Return a library's cache size: the whole kernel matrix and its bookkeeping, if that fits."""
    return max(1.0, min(1.05 * bytes_per_entry * rows**2 + 2**20, budget) / 2**20)


class SvcBackend(Backend):
    """A library's estimator: how to build one, fit it and read what it returns."""

    dtype: type[np.floating[Any]] = np.float64
    fits_all_pairs = False  # Otherwise it is called once for each pair of classes.
    takes_sparse = True

    @abstractmethod
    def new_svc(self, rows: int, interface: Interface = SVC, **parameters: Any) -> Any:
        """Build an estimator from C, tol, the kernel's parameters and those of the call."""

    def fit(self, svc: Any, x: Array, y: Array, **weights: Array) -> bool | None:
        """Fit, and return whether that converged, or None if the library does not tell."""
        svc.fit(x, y, **weights)
        return None

    def train(self, svc: Any, x: Array, y: Array, **weights: Array) -> tuple[Any, bool | None]:
        """Return the fitted estimator, which a subclass may replace, and whether it converged."""
        return svc, self.fit(svc, x, y, **weights)

    def send(self, x: Rows) -> Array:
        """Return rows as the library takes them."""
        return x.astype(self.dtype, copy=False)

    def as_array(self, values: Any) -> Array:
        """Turn what the library returns into an array of `xp`."""
        return dense(values)

    def calling_library(self) -> AbstractContextManager[None]:
        """Return a context that is held around a whole cross-validation, refit or scoring."""
        return nullcontext()

    @property
    def threads(self) -> int:
        """The number of fits that run at once in this process."""
        return self.resources.jobs

    def open(self, problem: Problem) -> Fitter:
        return SvcFitter(self, problem)


def fit_each(
    fit: Callable[[Cell, int], Fits], cells: Sequence[Cell], folds: int, threads: int
) -> Generator[Fits, None, None]:
    """Call `fit` with each cell and the number of each fold, and yield the fits as they finish."""
    # Large C is slowest. Going first, it leaves no thread with a long fit alone at the end.
    tasks = [(cell, fold) for cell in sorted(cells, reverse=True) for fold in range(folds)]
    if threads == 1:  # A CUDA device is chosen for one thread only, so stay on this one.
        for cell, fold in tasks:
            yield fit(cell, fold)
        return
    pool = ThreadPoolExecutor(threads, initializer=thread_initializer())
    try:
        # No list of the futures is kept, so each result is freed once it has been counted.
        for done in as_completed(pool.submit(fit, cell, fold) for cell, fold in tasks):
            yield done.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


class _TrainingSet:
    """The rows, labels and weights of one library call, gathered once and kept on the device."""

    def __init__(self, backend: SvcBackend, problem: Problem, x: Rows, call: LibraryCall) -> None:
        self.call = call
        self.x = backend.send(x[call.rows])
        self.y = backend.xp.asarray(call.y)
        self.weights: dict[str, Array] = {}
        if problem.row_weights is not None:
            self.weights["sample_weight"] = backend.xp.asarray(problem.row_weights[call.rows])


# The fitted estimators of one cell and fold: one for each pair of classes, or one for all.
_Estimators = dict[LibraryCall, Any]


class SvcFitter:
    """A library at work on one problem."""

    def __init__(self, backend: SvcBackend, problem: Problem) -> None:
        self._backend = backend
        self._problem = problem
        self._x = problem.x
        self._narrowing = None
        if is_sparse(problem.x):
            self._narrowing = Narrowing(problem.x)
            narrow = self._narrowing.apply(problem.x)
            self._x = by_density(narrow) if backend.takes_sparse else dense(narrow)
        self._training_sets = [self._training_sets_of(fold) for fold in problem.folds]
        self._held_out = [backend.send(self._x[fold.held_out]) for fold in problem.folds]

    def cross_validate(
        self,
        cells: Sequence[Cell],
        coefficients: bool = False,
        seed: Cell | None = None,
        pair_scores: bool = True,
    ) -> Generator[Fits, None, None]:
        fit = partial(self.fit_fold, coefficients=coefficients)
        with self._backend.calling_library():
            yield from fit_each(fit, cells, len(self._problem.folds), self._backend.threads)

    def fit_fold(self, cell: Cell, number: int, coefficients: bool) -> Fits:
        """Fit one cell on the fold with this number, and score the rows that it holds out."""
        fold = self._problem.folds[number]
        try:
            estimators, converged = self._fit(cell, self._training_sets[number])
            scores = self._scores(estimators, fold, self._held_out[number])
        except Exception as error:
            cause = self._backend.explain(error)
            raise BackendError(f"{cell}, fold {number + 1}: {cause}") from error
        fits = Fits(cell.kernel, number, [cell.c], scores[None], [converged])
        if coefficients and (solution := self._solution(estimators, fold)):
            beta, intercepts = solution
            return replace(fits, coefficients=beta[None], intercepts=intercepts[None])
        return fits

    def refit(self, cell: Cell) -> Refit:
        backend = self._backend
        problem = self._problem
        try:
            with backend.calling_library():
                estimators, converged = self._fit(cell, self._training_sets_of(problem.whole))
        except Exception as error:
            raise BackendError(f"refit at {cell}: {backend.explain(error)}") from error

        def score(x: Rows) -> Array:
            if self._narrowing:
                x = self._narrowing.apply(x)
            if not is_sparse(self._x):
                x = dense(x)
            with backend.calling_library():
                return self._scores(estimators, problem.whole, backend.send(x))

        solution = self._solution(estimators, problem.whole)
        if solution is None:
            return Refit(svm=None, support=None, converged=converged, score=score)
        beta, intercepts = solution
        svm, support = svm_of_rows(cell.kernel, problem.x, problem.codes, beta, intercepts)
        return Refit(svm, support, converged, score)

    def _training_sets_of(self, fold: Fold) -> list[_TrainingSet]:
        problem = self._problem
        calls = call_type(problem.formulation).for_fold(problem, fold, self._backend.fits_all_pairs)
        return [_TrainingSet(self._backend, problem, self._x, call) for call in calls]

    def _fit(
        self, cell: Cell, training_sets: list[_TrainingSet]
    ) -> tuple[_Estimators, bool | None]:
        """Return the fitted estimators, and whether they converged: None if that is not told."""
        parameters = {"C": cell.c, "tol": self._problem.tol, **cell.kernel.parameters}
        estimators: _Estimators = {}
        flags = []
        with without_our_patch():
            for training in training_sets:
                call = training.call
                svc = self._backend.new_svc(
                    len(call.rows), call.interface, **parameters, **call.parameters
                )
                estimators[call], converged = self._backend.train(
                    svc, training.x, training.y, **training.weights
                )
                flags.append(converged)
        return estimators, False if False in flags else flags[0]

    def _scores(self, estimators: _Estimators, fold: Fold, x: Array) -> Array:
        """Return the scores of these rows, pairs by rows, in the library's own type."""
        rows = x.shape[0]
        if rows == 0:  # The libraries refuse that.
            return self._backend.xp.empty((len(pairs_of(self._problem.classes)), 0))
        # A pair that no estimator has fitted keeps a constant score.
        by_pair = dict(enumerate(self._problem.unfitted_intercepts(fold).tolist()))
        for call, estimator in estimators.items():
            method = call.interface.scoring_method
            with without_our_patch():
                found = self._backend.as_array(getattr(estimator, method)(x))
            if found.size != rows * len(call.pairs):
                raise ValueError(f"{method} gave {found.size} scores for {rows} rows")
            found = call.sign * found.reshape(rows, -1)
            for column, pair in enumerate(call.pairs.tolist()):
                by_pair[pair] = found[:, column]
        scores = self._backend.xp.empty((len(by_pair), rows), found.dtype)
        for pair, values in by_pair.items():
            scores[pair] = values
        return scores

    def _solution(self, estimators: _Estimators, fold: Fold) -> tuple[Any, Floats] | None:
        """Return the coefficients of every row and the intercepts, if the library exposes them."""
        problem = self._problem
        beta = None
        intercepts = problem.unfitted_intercepts(fold)
        for call, estimator in estimators.items():
            if not all(hasattr(estimator, name) for name in _FITTED_ATTRIBUTES):
                return None
            support = self._on_host(estimator.support_)
            dual = self._on_host(estimator.dual_coef_)
            if beta is None:
                beta = np.zeros((problem.classes - 1, len(problem.y)), dual.dtype)
            rows = call.coefficient_rows(support)
            beta[rows, call.rows[support]] = call.sign * dual.reshape(rows.shape)
            intercepts[call.pairs] = call.sign * self._on_host(estimator.intercept_).ravel()
        return beta, intercepts

    def _on_host(self, values: Any) -> Any:
        return to_host(self._backend.as_array(values))
