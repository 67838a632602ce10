"""Libraries with the interface of scikit-learn's SVC, which fit one model at a time."""

import importlib
import inspect
import itertools
import pkgutil
import sys
from abc import abstractmethod
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from typing import Any

import numpy as np

from krkgpu.backends.base import Backend, Fitter, Resources
from krkgpu.support.arrays import Array, Floats, to_host
from krkgpu.support.errors import BackendError, BackendUnavailableError, describe
from krkgpu.support.sparse import Narrowing, Rows, by_density, dense, is_sparse
from krkgpu.svm.model import line_against, svm_of_rows
from krkgpu.svm.problem import Cell, Fits, Fold, Problem, Refit
from krkgpu.svm.votes import pairs_by_class, pairs_of


def cache_mib(rows: int, bytes_per_entry: int, budget: int) -> float:
    """Return a library's cache size: the whole kernel matrix and its bookkeeping, if that fits."""
    return max(1.0, min(1.05 * bytes_per_entry * rows**2 + 2**20, budget) / 2**20)


class SvcBackend(Backend):
    dtype: type[np.floating[Any]] = np.float64
    fits_all_pairs = False  # Else it is called for each pair of classes.
    takes_sparse = True

    @abstractmethod
    def new_svc(self, rows: int, **parameters: Any) -> Any:
        """Build a classifier from C, tol, the kernel's parameters and perhaps class_weight."""

    def fit(self, svc: Any, x: Array, y: Array, **weights: Array) -> bool | None:
        """Fit, and return whether that converged, or None if the library does not tell."""
        svc.fit(x, y, **weights)
        return None

    def send(self, x: Rows) -> Array:
        """Return rows as the library takes them."""
        return x.astype(self.dtype, copy=False)

    def as_array(self, values: Any) -> Array:
        """Turn what the library returns into an array of `xp`."""
        return dense(values)

    @property
    def threads(self) -> int:
        return self.resources.jobs

    def open(self, problem: Problem) -> Fitter:
        return SvcFitter(self, problem)


class _Group:
    """The training rows of the classes that one call fits, gathered once on the device."""

    def __init__(
        self, backend: SvcBackend, problem: Problem, x: Rows, fold: Fold, codes: Any
    ) -> None:
        self.codes, xp = np.array(codes), backend.xp
        self.rows = np.flatnonzero(fold.train & np.isin(problem.y, codes))
        self.x = backend.send(x[self.rows])
        self.y = xp.asarray(np.searchsorted(codes, problem.y[self.rows]).astype(np.int32))
        first, second = self.codes[pairs_of(len(codes))].T
        self.pairs = pairs_by_class(problem.classes)[first, second - 1]
        self.sign = 1.0 if len(codes) == 2 else -1.0  # scikit-learn's pairs favour their first.
        self.parameters, self.weights = dict[str, Any](), dict[str, Array]()
        if fold.class_weights:
            self.parameters["class_weight"] = dict(enumerate(fold.class_weights[k] for k in codes))
        if problem.row_weights is not None:
            self.weights["sample_weight"] = xp.asarray(problem.row_weights[self.rows])


class SvcFitter:
    def __init__(self, backend: SvcBackend, problem: Problem) -> None:
        self._backend, self._problem = backend, problem
        self._x, self._narrowing = problem.x, Narrowing(problem.x) if is_sparse(problem.x) else None
        if self._narrowing:
            narrow = self._narrowing.apply(problem.x)
            self._x = by_density(narrow) if backend.takes_sparse else dense(narrow)
        self._groups = [self._groups_of(fold) for fold in problem.folds]
        self._held_out = [backend.send(self._x[fold.held_out]) for fold in problem.folds]

    def cross_validate(
        self,
        cells: Sequence[Cell],
        coefficients: bool = False,
        seed: Cell | None = None,
        pair_scores: bool = True,
    ) -> Generator[Fits, None, None]:
        # Large C is slowest. Going first, it leaves no thread with a long fit alone at the end.
        fits = [(cell, k) for cell in sorted(cells, reverse=True) for k in range(len(self._groups))]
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
        backend, problem, fold = self._backend, self._problem, self._problem.whole
        try:
            svcs, converged = self._fit(cell, self._groups_of(fold))
        except Exception as error:
            raise BackendError(f"refit at {cell}: {backend.explain(error)}") from error

        def score(x: Rows) -> Array:
            x = self._narrowing.apply(x) if self._narrowing else x
            return self._scores(svcs, fold, backend.send(x if is_sparse(self._x) else dense(x)))

        if not (found := self._coefficients(svcs, fold)):
            return Refit(None, None, converged, score)
        return Refit(*svm_of_rows(cell.kernel, problem.x, problem.codes, *found), converged, score)

    def _groups_of(self, fold: Fold) -> list[_Group]:
        codes = self._problem.trained_classes(fold)
        each = [codes] if self._backend.fits_all_pairs else itertools.combinations(codes, 2)
        return [_Group(self._backend, self._problem, self._x, fold, group) for group in each]

    def _held_out_fit(self, cell: Cell, k: int, coefficients: bool) -> Fits:
        fold = self._problem.folds[k]
        try:
            svcs, converged = self._fit(cell, self._groups[k])
            scores = self._scores(svcs, fold, self._held_out[k])
        except Exception as error:
            raise BackendError(f"{cell}, fold {k + 1}: {self._backend.explain(error)}") from error
        fits = Fits(cell.kernel, k, [cell.c], scores[None], [converged])
        if coefficients and (found := self._coefficients(svcs, fold)):
            return replace(fits, coefficients=found[0][None], offsets=found[1][None])
        return fits

    def _fit(self, cell: Cell, groups: list[_Group]) -> tuple[dict[_Group, Any], bool | None]:
        parameters = {"C": cell.c, "tol": self._problem.tol, **cell.kernel.parameters}
        svcs = {g: self._backend.new_svc(len(g.rows), **parameters, **g.parameters) for g in groups}
        told = [self._backend.fit(svc, g.x, g.y, **g.weights) for g, svc in svcs.items()]
        return svcs, False if False in told else told[0]

    def _scores(self, svcs: dict[_Group, Any], fold: Fold, x: Array) -> Array:
        """Return pairs by rows, in the library's own type."""
        lines, rows = dict(enumerate(self._problem.unfitted_offsets(fold).tolist())), x.shape[0]
        for group, svc in svcs.items():
            found = self._backend.as_array(svc.decision_function(x))
            if found.size != rows * len(group.pairs):
                raise ValueError(f"decision_function gave {found.size} scores for {rows} rows")
            found = group.sign * found.reshape(rows, -1)
            lines |= {pair: found[:, k] for k, pair in enumerate(group.pairs.tolist())}
        scores = self._backend.xp.empty((len(lines), rows), found.dtype)
        for pair, line in lines.items():
            scores[pair] = line
        return scores

    def _coefficients(self, svcs: dict[_Group, Any], fold: Fold) -> tuple[Any, Floats] | None:
        """Return the coefficients of every row and the offsets, if the library exposes them."""
        y, names = self._problem.y, ("support_", "dual_coef_", "intercept_")
        beta, offsets = None, self._problem.unfitted_offsets(fold)
        for group, svc in svcs.items():
            if not all(hasattr(svc, name) for name in names):
                return None
            support, dual, intercept = (
                to_host(self._backend.as_array(getattr(svc, n))) for n in names
            )
            if beta is None:
                beta = np.zeros((self._problem.classes - 1, len(y)), dual.dtype)
            rows, lines = group.rows[support], np.arange(len(group.codes) - 1)[:, None]
            others = group.codes[lines + (lines >= np.searchsorted(group.codes, y[rows]))]
            beta[line_against(others, y[rows]), rows] = group.sign * dual.reshape(len(lines), -1)
            offsets[group.pairs] = group.sign * intercept.ravel()
        return beta, offsets


class Sklearn(SvcBackend):
    """`sklearn`: the stock SVC, the baseline. LIBSVM releases the GIL, so threads use every job."""

    fits_all_pairs = True

    def __init__(self, resources: Resources) -> None:
        super().__init__(resources)
        self._svc = importlib.import_module("sklearn.svm").SVC

    def open(self, problem: Problem) -> Fitter:
        self._budget_per_fit = self.resources.host_budget() // self.threads
        return super().open(problem)

    def new_svc(self, rows: int, **parameters: Any) -> Any:
        # LIBSVM caches the kernel in float32, and fills the cache only as it needs rows.
        cache = cache_mib(rows, 4, self._budget_per_fit)
        return self._svc(cache_size=cache, decision_function_shape="ovo", **parameters)

    def fit(self, svc: Any, x: Array, y: Array, **weights: Array) -> bool | None:
        return bool(svc.fit(x, y, **weights).fit_status_ == 0)


class Plugin(SvcBackend):
    """`package.module:Class`.

    It is given NumPy rows and labels of 0 and 1. Its fits run on threads, as sklearn's do.
    """

    takes_sparse = False

    def __init__(self, resources: Resources, name: str) -> None:
        super().__init__(resources)
        try:
            self._class = pkgutil.resolve_name(name)
            parameters = inspect.signature(self._class).parameters
        except Exception as error:
            raise BackendUnavailableError(
                f"it cannot be imported ({describe(error)}); install its package, or run from "
                "the folder that holds it"
            ) from error
        for method in ("fit", "decision_function"):
            if not hasattr(self._class, method):
                raise BackendUnavailableError(f"it has no {method} method, which a backend needs")
        self._takes_tol = "tol" in parameters or any(
            parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()
        )
        self._package = name.partition(":")[0].partition(".")[0]

    def new_svc(self, rows: int, **parameters: Any) -> Any:
        if not self._takes_tol:
            del parameters["tol"]
        return self._class(**parameters)

    def as_array(self, values: Any) -> Array:
        return np.asarray(values.get() if hasattr(values, "__cuda_array_interface__") else values)

    def environment(self) -> dict[str, str]:
        version = getattr(sys.modules[self._package], "__version__", None)
        return {self._package: str(version)} if version else {}
