"""Libraries with the interface of scikit-learn's SVC or SVR, which fit one model at a time."""

import inspect
import pkgutil
import sys
from abc import abstractmethod
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from krkgpu.backends.base import Backend, Fitter, Resources
from krkgpu.backends.library_calls import SVC, SVR, Interface, LibraryCall, call_type
from krkgpu.backends.stock import stock_class, without_our_patch
from krkgpu.support.arrays import Array, Floats, to_host
from krkgpu.support.errors import BackendError, BackendUnavailableError, describe
from krkgpu.support.sparse import Narrowing, Rows, by_density, dense, is_sparse
from krkgpu.svm.model import svm_of_rows
from krkgpu.svm.problem import Cell, Fits, Fold, Problem, Refit


def cache_mib(rows: int, bytes_per_entry: int, budget: int) -> float:
    """Return a library's cache size: the whole kernel matrix and its bookkeeping, if that fits."""
    return max(1.0, min(1.05 * bytes_per_entry * rows**2 + 2**20, budget) / 2**20)


class SvcBackend(Backend):
    dtype: type[np.floating[Any]] = np.float64
    fits_all_pairs = False  # Else it is called for each pair of classes.
    takes_sparse = True

    @abstractmethod
    def new_svc(self, rows: int, interface: Interface = SVC, **parameters: Any) -> Any:
        """Build an estimator from C, tol, the kernel's parameters and those of the call."""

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
    """The training rows of one call, gathered once on the device."""

    def __init__(self, backend: SvcBackend, problem: Problem, x: Rows, call: LibraryCall) -> None:
        self.call, self.weights = call, dict[str, Array]()
        self.x, self.y = backend.send(x[call.rows]), backend.xp.asarray(call.y)
        if problem.row_weights is not None:
            self.weights["sample_weight"] = backend.xp.asarray(problem.row_weights[call.rows])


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
        backend, problem = self._backend, self._problem
        calls = call_type(problem.formulation).for_fold(problem, fold, backend.fits_all_pairs)
        return [_Group(backend, problem, self._x, call) for call in calls]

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
        svcs = {
            g: self._backend.new_svc(len(g.y), g.call.interface, **parameters, **g.call.parameters)
            for g in groups
        }
        with without_our_patch():
            told = [self._backend.fit(svc, g.x, g.y, **g.weights) for g, svc in svcs.items()]
        return svcs, False if False in told else told[0]

    def _scores(self, svcs: dict[_Group, Any], fold: Fold, x: Array) -> Array:
        """Return pairs by rows, in the library's own type."""
        lines, rows = dict(enumerate(self._problem.unfitted_offsets(fold).tolist())), x.shape[0]
        for group, svc in svcs.items():
            call, method = group.call, group.call.interface.scoring_method
            found = self._backend.as_array(getattr(svc, method)(x))
            if found.size != rows * len(call.pairs):
                raise ValueError(f"{method} gave {found.size} scores for {rows} rows")
            found = call.sign * found.reshape(rows, -1)
            lines |= {pair: found[:, k] for k, pair in enumerate(call.pairs.tolist())}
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
            call, lines = group.call, group.call.lines(support)
            beta[lines, call.rows[support]] = call.sign * dual.reshape(lines.shape)
            offsets[call.pairs] = call.sign * intercept.ravel()
        return beta, offsets


class Sklearn(SvcBackend):
    """`sklearn`: the stock SVC and SVR. LIBSVM releases the GIL, so threads use every job."""

    fits_all_pairs = True

    def __init__(self, resources: Resources) -> None:
        super().__init__(resources)
        by_pairs = partial(stock_class("SVC"), decision_function_shape="ovo")
        self._classes = {SVC: by_pairs, SVR: stock_class("SVR")}

    def open(self, problem: Problem) -> Fitter:
        self._budget_per_fit = self.resources.host_budget() // self.threads
        return super().open(problem)

    def new_svc(self, rows: int, interface: Interface = SVC, **parameters: Any) -> Any:
        # LIBSVM caches the kernel in float32, and fills the cache only as it needs rows.
        cache = cache_mib(rows, 4, self._budget_per_fit)
        return self._classes[interface](cache_size=cache, **parameters)

    def fit(self, svc: Any, x: Array, y: Array, **weights: Array) -> bool | None:
        return bool(svc.fit(x, y, **weights).fit_status_ == 0)


class Plugin(SvcBackend):
    """`package.module:Class`.

    It is given NumPy rows, with labels of 0 and 1 or with a regression's targets. Its fits run on
    threads, as sklearn's do.
    """

    takes_sparse = False

    def __init__(self, resources: Resources, name: str) -> None:
        super().__init__(resources)
        try:
            self._class = pkgutil.resolve_name(name)
            self._parameters = inspect.signature(self._class).parameters
        except Exception as error:
            raise BackendUnavailableError(
                f"it cannot be imported ({describe(error)}); install its package, or run from "
                "the folder that holds it"
            ) from error
        if not hasattr(self._class, "fit"):
            raise BackendUnavailableError("it has no fit method, which a backend needs")
        if not any(hasattr(self._class, each.scoring_method) for each in (SVC, SVR)):
            raise BackendUnavailableError(
                "it has no decision_function method, which a backend needs for classification, "
                "and no predict method, which it needs for regression"
            )
        self._package = name.partition(":")[0].partition(".")[0]

    def _takes(self, name: str) -> bool:
        return name in self._parameters or any(
            parameter.kind is parameter.VAR_KEYWORD for parameter in self._parameters.values()
        )

    def open(self, problem: Problem) -> Fitter:
        wanted = call_type(problem.formulation).interface
        lacks = [f"{name} parameter" for name in wanted.parameters if not self._takes(name)]
        if not hasattr(self._class, wanted.scoring_method):
            lacks.append(f"{wanted.scoring_method} method")
        if lacks:
            raise BackendUnavailableError(
                f"it has no {' and no '.join(lacks)}, which {wanted.purpose} needs; name a class "
                f"like sklearn.svm:{wanted.name}"
            )
        return super().open(problem)

    def new_svc(self, rows: int, interface: Interface = SVC, **parameters: Any) -> Any:
        if not self._takes("tol"):
            del parameters["tol"]
        return self._class(**parameters)

    def as_array(self, values: Any) -> Array:
        return np.asarray(values.get() if hasattr(values, "__cuda_array_interface__") else values)

    def environment(self) -> dict[str, str]:
        version = getattr(sys.modules[self._package], "__version__", None)
        return {self._package: str(version)} if version else {}
