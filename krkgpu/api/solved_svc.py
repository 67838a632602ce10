"""Many of scikit-learn's SVCs on the same rows, solved in one batch, for scorers to score."""

import math
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.svm import SVC
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, validate_data

from krkgpu.api.classifier import rows_of, svc_attributes
from krkgpu.backends.base import Backend
from krkgpu.harness.settings import GAMMA_RULES
from krkgpu.support.arrays import Floats, Ints
from krkgpu.support.limits import check_class_count
from krkgpu.svm.kernel import LINEAR, POLY, RBF, Kernel, gamma_by_rule
from krkgpu.svm.model import Svm, svm_of_rows
from krkgpu.svm.problem import Cell, ClassWeights, Fits, Problem, make_problem
from krkgpu.svm.votes import class_scores, vote

_MOST_KEPT_SCORES = 2**18


def obstacle_in(svc: SVC) -> str | None:
    """Return why an SVC with valid arguments must be left to scikit-learn, if it must."""
    reasons = {
        "its kernel": svc.kernel not in (RBF, LINEAR, POLY),
        "a negative coef0": svc.kernel == POLY and svc.coef0 < 0,
        "max_iter": svc.max_iter != -1,
        "probability": getattr(svc, "probability", False) not in (False, "deprecated"),
        "invalid arguments": svc.break_ties and svc.decision_function_shape == "ovo",
        "an infinite C": math.inf == svc.C,
    }
    return next((reason for reason, applies in reasons.items() if applies), None)


class _Chain:
    """The fits of one kernel. They share their vectors, so rows are scored once for all."""

    def __init__(self, problem: Problem, fits: Fits) -> None:
        self.svms, self.support = svm_of_rows(
            fits.kernel, problem.x, problem.y, fits.coefficients, fits.offsets
        )
        self._scored: list[tuple[Floats, Floats]] = []  # Held-out rows, and perhaps training rows.

    def one(self, line: int) -> tuple[Svm, Ints]:
        svms = self.svms
        svm, kept = svm_of_rows(
            svms.kernel, svms.vectors, svms.codes, svms.coefficients[line], svms.offsets[line]
        )
        return svm, self.support[kept]

    def scores(self, line: int, x: Any) -> Floats:
        if self.svms.offsets.size * x.shape[0] > _MOST_KEPT_SCORES or not isinstance(x, np.ndarray):
            return self.one(line)[0].scores(x)
        known = next((scores for rows, scores in self._scored if np.array_equal(rows, x)), None)
        if known is None:
            known = self.svms.scores(x)
            self._scored = [*self._scored[-1:], (x.copy(), known)]
        return known[line].copy()


class SolvedSVC(SVC):
    """An SVC that a backend has fitted. It lives only while a search scores it."""

    _chain: _Chain
    _line: int

    def predict(self, X: Any) -> Any:
        scores = self._pair_scores(X)
        by_scores = self.break_ties and len(scores) > 1
        return self.classes_[class_scores(scores).argmax(axis=0) if by_scores else vote(scores)]

    def decision_function(self, X: Any) -> Floats:
        scores = self._pair_scores(X)
        if len(scores) == 1:
            return scores[0]
        return (-scores if self.decision_function_shape == "ovo" else class_scores(scores)).T

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def _pair_scores(self, X: Any) -> Floats:
        X = validate_data(self, X, reset=False, accept_sparse="csr", dtype=np.float64)
        return self._chain.scores(self._line, X)

    @cached_property
    def _attributes(self) -> dict[str, Any]:
        svm, support = self._chain.one(self._line)
        order = np.argsort(svm.codes, kind="stable")
        svm = Svm(
            svm.kernel,
            svm.vectors[order],
            svm.codes[order],
            svm.coefficients[:, order],
            svm.offsets,
        )
        counts = np.bincount(svm.codes, minlength=svm.classes)
        return {**svc_attributes(svm), "support_": support[order], "n_support_": counts}

    support_ = property(lambda self: self._attributes["support_"])
    n_support_ = _n_support = property(lambda self: self._attributes["n_support_"])
    support_vectors_ = property(lambda self: self._attributes["support_vectors_"])
    dual_coef_ = property(lambda self: self._attributes["dual_coef_"])
    intercept_ = property(lambda self: self._attributes["intercept_"])


def solve_svcs(
    backend: Backend, svcs: Mapping[int, SVC], X: Any, y: Any, sample_weight: Any
) -> dict[int, SolvedSVC | str]:
    """Return each one fitted, or why it is not. Rows that no SVC could take raise an error."""
    seen = SVC()  # It notes the number and the names of the features.
    X, y = validate_data(seen, X, y, accept_sparse="csr", dtype=np.float64)
    check_classification_targets(y)
    (classes, codes), x = np.unique(y, return_inverse=True), rows_of(X)
    check_class_count("y", len(classes))
    weights = None if sample_weight is None else column_or_1d(sample_weight, dtype=np.float64)
    if len(classes) < 2 or (weights is not None and weights.shape != y.shape):
        return dict.fromkeys(svcs, "invalid arguments")
    if weights is not None and not _are_positive(weights):
        return dict.fromkeys(svcs, "row weights of zero")
    fitted = {k: v for k, v in vars(seen).items() if k.endswith("_")}
    fitted |= {"classes_": classes, "shape_fit_": x.shape, "fit_status_": 0}
    solved: dict[int, SolvedSVC | str] = {}
    for (tol, class_weights), group in _by_problem(svcs, classes, y).items():
        if not _are_positive(np.array(class_weights)):
            solved |= dict.fromkeys(group, "class weights that are zero or invalid")
            continue
        every, first = np.ones(len(y), bool), np.arange(len(y)) == 0  # A fold must score something.
        problem = make_problem(
            x, codes, len(classes), [(every, first)], tol, class_weights, weights
        )
        for number, found in _solve(backend, problem, group).items():
            solved[number] = "a fit that did not converge"
            if found:
                solved[number] = svc = SolvedSVC.__new__(SolvedSVC)
                svc.__dict__ = (
                    vars(group[number]) | fitted | {"class_weight_": np.array(class_weights)}
                )
                svc._chain, svc._line = found
    return solved


def _are_positive(weights: Floats) -> bool:
    return bool(((weights > 0) & (weights < math.inf)).all())


def _by_problem(
    svcs: Mapping[int, SVC], classes: Any, y: Any
) -> dict[tuple[float, ClassWeights], dict[int, SVC]]:
    """Group the SVCs by their tolerance and class weights."""
    groups: dict[tuple[float, ClassWeights], dict[int, SVC]] = defaultdict(dict)
    for number, svc in svcs.items():
        weights = (1.0,) * len(classes)
        if svc.class_weight is not None:
            try:
                weights = tuple(
                    compute_class_weight(svc.class_weight, classes=classes, y=y).tolist()
                )
            except (TypeError, ValueError):
                weights = (0.0,)
        groups[float(svc.tol), weights][number] = svc
    return groups


def _solve(
    backend: Backend, problem: Problem, svcs: dict[int, SVC]
) -> dict[int, tuple[_Chain, int] | None]:
    rules = {
        rule: gamma_by_rule(rule, problem.x)
        for rule in GAMMA_RULES
        if any(s.gamma == rule for s in svcs.values())
    }
    cells = {
        number: Cell(
            float(s.C), Kernel.of(s.kernel, rules.get(s.gamma, s.gamma), s.degree, s.coef0)
        )
        for number, s in svcs.items()
    }
    found: dict[Cell, tuple[_Chain, int]] = {}
    for fits in backend.open(problem).cross_validate(list(dict.fromkeys(cells.values())), True):
        if fits.coefficients is not None:
            chain = _Chain(problem, fits)
            found |= {
                cell: (chain, k)
                for k, cell in enumerate(fits.cells)
                if fits.converged[k] is not False
            }
    return {number: found.get(cell) for number, cell in cells.items()}
