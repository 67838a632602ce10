"""Many fits on one set of rows, solved in one batch. A single fit is the case of one."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from krkgpu.backends.base import Backend
from krkgpu.estimators.backend_choice import create_backend
from krkgpu.support.arrays import Floats, Ints, Mask
from krkgpu.support.limits import check_magnitude
from krkgpu.support.machine import usable_cores
from krkgpu.support.resources import Resources
from krkgpu.support.sparse import Rows, by_density, is_sparse, stored_values
from krkgpu.svm.formulation import (
    Classification,
    Formulation,
    NuClassification,
    NuRegression,
    OneClass,
    Regression,
)
from krkgpu.svm.free_intercepts import slack_of
from krkgpu.svm.model import Svm, svm_of_rows
from krkgpu.svm.problem import Cell, ClassWeights, Fits, Problem, make_problem


class TrainingRows(NamedTuple):
    """The rows on which a set of fits trains."""

    x: Rows  # From `rows_of`.
    y: Any
    classes: int | None  # None in a regression, and for one class.
    weights: Floats | None
    matrix: Floats | None = None  # A precomputed kernel. `x` then has each row's number.

    @classmethod
    def of_matrix(cls, matrix: Floats, y: Any, classes: int | None, weights: Floats | None) -> Self:
        return cls(np.arange(len(y), dtype=np.float64)[:, None], y, classes, weights, matrix)

    def of_pair(self, own: Ints, second: int) -> "TrainingRows":
        """Return the rows of two classes, as a problem of their own."""
        y = (self.y[own] == second).astype(np.int64)
        weights = None if self.weights is None else self.weights[own]
        if self.matrix is None:
            return TrainingRows(self.x[own], y, 2, weights)
        return self.of_matrix(self.matrix[np.ix_(own, own)], y, 2, weights)


class Request(NamedTuple):
    """All that tells one fit from another on the same rows."""

    cell: Cell
    tol: float
    class_weights: str | ClassWeights | None
    backend: str
    epsilon: float | None = None  # In a regression.
    cache: int | None = None  # In bytes, if `cache_size` is not the default.
    kind: str = "SVC"  # The name of scikit-learn's class.


@dataclass(frozen=True)
class Fit:
    """One solved request."""

    svm: Svm
    support: Ints  # The rows that are its vectors.
    converged: bool | None
    slack: Floats  # For each pair, how far its intercept could move and stay optimal.
    rounds: Ints  # For each pair; 0 where the backend does not count them.


@dataclass(frozen=True)
class FitStack:
    """Fits of one kernel on the same vectors, which can be scored together."""

    requests: list[Request]
    problem: Problem
    svms: Svm
    support: Ints
    converged: list[bool | None]
    slack: Floats
    rounds: Ints

    def fit(self, k: int) -> Fit:
        """Return the fit of request number `k`."""
        svms = self.svms
        support = self.support
        svm = Svm(svms.kernel, svms.vectors, svms.codes, svms.coefficients[k], svms.intercepts[k])
        if len(self.requests) > 1:  # Some of the vectors may be the other fits' alone.
            svm, kept = svm_of_rows(
                svm.kernel, svm.vectors, svm.codes, svm.coefficients, svm.intercepts
            )
            support = support[kept]
        return Fit(svm, support, self.converged[k], self.slack[k], self.rounds[k])


def rows_of(X: Any) -> Rows:
    """Return validated rows for the solver. Sparse ones stay so if they are mostly zeros."""
    check_magnitude("X", stored_values(X))
    return by_density(X) if is_sparse(X) else X


def resources_for(threads: int, cancelled: threading.Event | None = None) -> Resources:
    """Return the threads and the memory for a fit.

    A fit on some of the cores leaves memory for others beside it, such as joblib's workers. The
    limit of a face still comes from the whole budget, so that results do not depend on the threads.
    """
    whole = Resources(threads).host_budget()
    memory = int(whole * min(1.0, threads / usable_cores()))
    return Resources(threads, memory, face_memory=whole, cancelled=cancelled)


def _formulation(rows: TrainingRows, request: Request) -> Formulation:
    if rows.classes:
        return (NuClassification if request.kind == "NuSVC" else Classification)(rows.classes)
    kind = {"NuSVR": NuRegression, "OneClassSVM": OneClass}.get(request.kind, Regression)
    return kind(request.epsilon or 0.0)


def problem_of(
    rows: TrainingRows, request: Request, splits: Iterable[tuple[Mask, Mask]] = ()
) -> Problem:
    """Return the problem of fitting these rows. By default it has no folds."""
    formulation = _formulation(rows, request)
    problem = make_problem(
        rows.x, rows.y, formulation, splits, request.tol, request.class_weights, rows.weights
    )
    return problem if rows.matrix is None else replace(problem, matrix=rows.matrix)


def by_problem(requests: Iterable[Request]) -> list[dict[Cell, Request]]:
    """Group the requests that differ only in their cell."""
    groups: dict[tuple[Any, ...], dict[Cell, Request]] = defaultdict(dict)
    for request in requests:
        key = request.tol, request.class_weights, request.backend, request.epsilon, request.cache
        groups[key][request.cell] = request
    return list(groups.values())


def backend_for(request: Request, resources: Resources) -> Backend:
    own = replace(resources, cache=request.cache) if request.cache else resources
    return create_backend(request.backend, own)


def fit_many(
    rows: TrainingRows, requests: Iterable[Request], resources: Resources
) -> Iterator[FitStack]:
    """Yield the fits as they finish. Those of a backend that hides its coefficients never come."""
    for by_cell in by_problem(requests):
        first = next(iter(by_cell.values()))
        problem = problem_of(rows, first)
        for fits in backend_for(first, resources).solve(problem, list(by_cell)):
            if fits.coefficients is not None:
                yield _stack(problem, fits.on_host(), [by_cell[cell] for cell in fits.cells])


def fit_one(rows: TrainingRows, request: Request, resources: Resources) -> Fit | None:
    """Return one fit, or None if the backend hides its coefficients."""
    stacks = list(fit_many(rows, [request], resources))
    return stacks[0].fit(0) if stacks else None


def _stack(problem: Problem, fits: Fits, requests: list[Request]) -> FitStack:
    svms, support = svm_of_rows(
        fits.kernel, problem.x, problem.codes, fits.coefficients, fits.intercepts
    )
    rounds = np.zeros(fits.intercepts.shape, np.int64) if fits.rounds is None else fits.rounds
    slack = slack_of(problem, fits)
    return FitStack(requests, problem, svms, support, list(fits.converged), slack, rounds)
