"""A binary RBF-SVM with scikit-learn's interface: what a search or a saved model gives."""

import math
from functools import cache
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from krkgpu.arrays import Floats, Mask, to_host
from krkgpu.backends import registry
from krkgpu.backends.protocol import Backend, Cell, ClassWeights, Resources
from krkgpu.backends.weights import BALANCED, weighted_problem
from krkgpu.data.frames import dense
from krkgpu.errors import InputError, require
from krkgpu.expansion import Expansion
from krkgpu.harness.lineup import fastest_usable
from krkgpu.limits import MIN_TOL, check_magnitude
from krkgpu.metrics import is_positive

_fastest_usable = cache(fastest_usable)


class BinaryClassifier(ClassifierMixin, BaseEstimator):
    """What the search and its result share. `classes_[1]` has the scores of 0 and above."""

    class_weight: Any
    tol: float
    backend: str
    n_jobs: int | None

    def predict(self, X: Any) -> Any:
        positive = is_positive(self.decision_function(X))
        return self.classes_[positive.astype(int)]

    def decision_function(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, accept_sparse="csr", dtype=np.float64)
        return np.asarray(self._expansion.scores(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = True
        return tags

    def _training_rows(self, X: Any, y: Any) -> tuple[Floats, Any]:
        require(MIN_TOL <= self.tol < math.inf, "tol", f"finite and at least {MIN_TOL}", self.tol)
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64)
        check_classification_targets(y)
        if (kind := type_of_target(y, input_name="y")) != "binary":
            raise InputError(
                f"Only binary classification is supported. The type of the target is {kind}. "
                "Wrap the estimator in OneVsRestClassifier."
            )
        self.classes_ = np.unique(y)
        if len(self.classes_) < 2:
            raise InputError("The number of classes has to be greater than one; got 1 class")
        x = dense(X)
        check_magnitude("X", x)
        return x, y

    def _weight_rule(self, y: Any) -> str | ClassWeights | None:
        if self.class_weight is None or self.class_weight == BALANCED:
            return self.class_weight
        negative, positive = compute_class_weight(self.class_weight, classes=self.classes_, y=y)
        for weight in (negative, positive):
            require(0 < weight < math.inf, "a class weight", "a positive number", weight)
        return float(negative), float(positive)

    def _backend_name(self) -> str:
        return _fastest_usable() if self.backend == "auto" else self.backend

    def _create(self, name: str) -> Backend:
        return registry.create(name, Resources(effective_n_jobs(self.n_jobs)))


class RbfClassifier(BinaryClassifier):
    """One C and one gamma. Its fitted attributes mean what those of sklearn.svm.SVC do."""

    def __init__(
        self,
        C: float = 1.0,
        gamma: float = 1.0,
        *,
        class_weight: Any = None,
        tol: float = 1e-3,
        backend: str = "auto",
        n_jobs: int | None = -1,
    ) -> None:
        self.C, self.gamma, self.class_weight = C, gamma, class_weight
        self.tol, self.backend, self.n_jobs = tol, backend, n_jobs

    def fit(self, X: Any, y: Any) -> Self:
        for name, value in (("C", self.C), ("gamma", self.gamma)):
            require(0 < value < math.inf, name, "a positive number", value)
        x, y = self._training_rows(X, y)
        positive: Mask = y == self.classes_[1]
        problem = weighted_problem(x, positive, [], self.tol, self._weight_rule(y))
        cell = Cell(float(self.C), float(self.gamma))
        refit = self._create(self._backend_name()).open(problem).refit(cell)
        if refit.offset is None:  # A plug-in that keeps its coefficients to itself.
            refit = self._create(registry.REFEREE).open(problem).refit(cell)
        assert refit.offset is not None
        beta = to_host(refit.coefficients)
        self.support_, self.converged_ = np.flatnonzero(beta), refit.converged
        return self.adopt(Expansion.of_rows(x, beta, refit.offset, cell.gamma), self.classes_)

    def adopt(self, svm: Expansion, classes: Any) -> Self:
        """Become the fitted model `svm`."""
        self.classes_, self.n_features_in_ = classes, svm.vectors.shape[1]
        self.support_vectors_, self.dual_coef_ = svm.vectors, svm.coefficients[None, :]
        self.intercept_ = np.array([svm.offset])
        self.n_support_ = np.bincount(svm.coefficients > 0, minlength=2)
        self._gamma = svm.gamma
        return self

    @property
    def _expansion(self) -> Expansion:
        offset = float(self.intercept_[0])
        return Expansion(self.support_vectors_, self.dual_coef_[0], offset, self._gamma)
