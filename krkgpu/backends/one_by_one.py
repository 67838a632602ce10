"""Libraries with the interface of scikit-learn's SVC, which fit one model at a time."""

from abc import abstractmethod
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

import numpy as np

from krkgpu.arrays import Array, Floats
from krkgpu.backends.protocol import UNWEIGHTED, Backend, Cell, Fits, Fitter, Fold, Problem, Refit
from krkgpu.errors import BackendError


class SvcBackend(Backend):
    dtype: type[np.floating[Any]] = np.float64

    @abstractmethod
    def new_svc(self, rows: int, **parameters: Any) -> Any:
        """Build a classifier from C, gamma, tol and, for a weighted fit only, class_weight."""

    def fit(self, svc: Any, x: Array, y: Array) -> bool | None:
        """Fit, and return whether that converged, or None if the library does not tell."""
        svc.fit(x, y)
        return None

    def as_array(self, values: Any) -> Array:
        """Turn what the library returns into an array of `xp`."""
        return values

    @property
    def threads(self) -> int:
        return self.resources.jobs

    def open(self, problem: Problem) -> Fitter:
        return OneByOneFitter(self, problem)


class _FoldRows:
    """A fold's rows, gathered once on the backend's device."""

    def __init__(self, backend: SvcBackend, x: Array, y: Array, fold: Fold) -> None:
        self.train = backend.xp.asarray(np.flatnonzero(fold.train))
        self.x, self.y = x[self.train], y[self.train]
        self.held_out = x[backend.xp.asarray(np.flatnonzero(fold.held_out))]
        self.class_weights = fold.class_weights


class OneByOneFitter:
    def __init__(self, backend: SvcBackend, problem: Problem) -> None:
        self._backend, self._problem = backend, problem
        self._x = backend.xp.asarray(problem.x.astype(backend.dtype))
        self._y = backend.xp.asarray(problem.y.astype(np.int32))
        self._folds = [_FoldRows(backend, self._x, self._y, fold) for fold in problem.folds]

    def cross_validate(
        self, cells: Sequence[Cell], coefficients: bool = False, seed: Cell | None = None
    ) -> Generator[Fits, None, None]:
        # Large C is slowest. Going first, it leaves no thread with a long fit alone at the end.
        fits = [(cell, k) for cell in sorted(cells, reverse=True) for k in range(len(self._folds))]
        if self._backend.threads == 1:  # A CUDA device is chosen for one thread only.
            yield from (self._held_out_fit(*fit, coefficients) for fit in fits)
            return
        pool = ThreadPoolExecutor(self._backend.threads)
        try:
            for done in as_completed(
                pool.submit(self._held_out_fit, *f, coefficients) for f in fits
            ):
                yield done.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def refit(self, cell: Cell) -> Refit:
        rows = _FoldRows(self._backend, self._x, self._y, self._problem.all_rows)
        try:
            svc, converged = self._fit(cell, rows)
        except Exception as error:
            raise BackendError(f"refit at {cell}: {self._backend.explain(error)}") from error
        beta, offsets = self._coefficients(svc, rows)

        def score(x: Floats) -> Array:
            return self._scores(svc, self._backend.xp.asarray(x.astype(self._backend.dtype)))

        if beta is None:
            return Refit(score, converged, None, None)
        return Refit(score, converged, beta[0], float(offsets[0]))

    def _held_out_fit(self, cell: Cell, fold: int, coefficients: bool) -> Fits:
        rows = self._folds[fold]
        try:
            svc, converged = self._fit(cell, rows)
            scores = self._scores(svc, rows.held_out)
        except Exception as error:
            raise BackendError(
                f"{cell}, fold {fold + 1}: {self._backend.explain(error)}"
            ) from error
        beta, offsets = self._coefficients(svc, rows) if coefficients else (None, None)
        return Fits(cell.gamma, fold, [cell.c], scores[None, :], [converged], beta, offsets)

    def _fit(self, cell: Cell, rows: _FoldRows) -> tuple[Any, bool | None]:
        parameters: dict[str, Any] = {"C": cell.c, "gamma": cell.gamma, "tol": self._problem.tol}
        if rows.class_weights != UNWEIGHTED:
            parameters["class_weight"] = dict(enumerate(rows.class_weights))
        svc = self._backend.new_svc(len(rows.x), **parameters)
        return svc, self._backend.fit(svc, rows.x, rows.y)

    def _scores(self, svc: Any, x: Array) -> Array:
        scores = self._backend.as_array(svc.decision_function(x)).astype(np.float64).ravel()
        if len(scores) != len(x):
            raise ValueError(f"decision_function gave {len(scores)} scores for {len(x)} rows")
        return scores

    def _coefficients(self, svc: Any, rows: _FoldRows) -> tuple[Array, Array]:
        """Return a line of y * alpha for all rows, and the offset; or None twice."""
        if not all(hasattr(svc, name) for name in ("support_", "dual_coef_", "intercept_")):
            return None, None
        as_array = self._backend.as_array
        dual = as_array(svc.dual_coef_).ravel()
        beta = self._backend.xp.zeros(len(self._x), dtype=dual.dtype)
        beta[rows.train[as_array(svc.support_)]] = dual
        return beta[None, :], as_array(svc.intercept_).ravel()
