"""An SVM with scikit-learn's interface: what a search or a saved model gives."""

import math
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from krkgpu.backends import registry
from krkgpu.backends.base import Backend, Resources
from krkgpu.backends.registry import REFEREE
from krkgpu.harness.processes import fastest_usable
from krkgpu.harness.settings import Settings
from krkgpu.support.arrays import Floats, Ints
from krkgpu.support.errors import InputError, require, require_choice
from krkgpu.support.limits import MAX_DEGREE, MIN_TOL, check_class_count, check_magnitude
from krkgpu.support.sparse import Rows, by_density, is_sparse, stored_values
from krkgpu.svm.kernel import LINEAR, POLY, RBF, Kernel
from krkgpu.svm.model import Svm
from krkgpu.svm.problem import BALANCED, Cell, ClassWeights, make_problem
from krkgpu.svm.votes import class_scores, vote


class Classifier(ClassifierMixin, BaseEstimator):
    """What the search and its result share. Of two classes, `classes_[1]` has the scores from 0
    up."""

    class_weight: Any
    tol: float
    backend: str
    n_jobs: int | None
    # Pickles from before these arguments find them here.
    kernel, degree, coef0 = Settings.kernel, Settings.degree, Settings.coef0

    def predict(self, X: Any) -> Any:
        codes = vote(self._pair_scores(X))
        return self.classes_[codes]

    def decision_function(self, X: Any) -> Floats:
        """Return a score for each row or, with more than two classes, for each row and class."""
        scores = self._pair_scores(X)
        return scores[0] if len(scores) == 1 else class_scores(scores).T

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _pair_scores(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, accept_sparse="csr", dtype=np.float64)
        return self._svm.scores(X)

    def _training_rows(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Rows, Ints, Floats | None]:
        """Return the rows, their codes and their weights."""
        require(MIN_TOL <= self.tol < math.inf, "tol", f"finite and at least {MIN_TOL}", self.tol)
        require_choice("kernel", self.kernel, (RBF, LINEAR, POLY))
        require(
            self.degree in range(1, MAX_DEGREE + 1),
            "degree",
            f"from 1 to {MAX_DEGREE}",
            self.degree,
        )
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        check_class_count("y", len(self.classes_))
        x, weights = rows_of(X), None
        if sample_weight is not None:
            weights = np.asarray(sample_weight, np.float64)
            weights = np.full(len(y), weights) if weights.ndim == 0 else weights
            usable = weights.shape == codes.shape and ((weights >= 0) & (weights < math.inf)).all()
            require(
                usable, "sample_weight", "a number from 0 for each row", f"{sample_weight!r:.40}"
            )
            require(weights.any(), "sample_weight", "above zero for some rows", "all zero")
        if len(np.unique(codes if weights is None else codes[weights > 0])) < 2:
            raise InputError("The number of classes has to be greater than one; got 1 class")
        return x, codes, weights

    def _class_weights(self, y: Ints) -> str | ClassWeights | None:
        if self.class_weight is None or self.class_weight == BALANCED:
            return self.class_weight
        weights = compute_class_weight(self.class_weight, classes=self.classes_, y=self.classes_[y])
        for weight in weights:
            require(0 < weight < math.inf, "a class weight", "a positive number", weight)
        return tuple(weights.tolist())

    def _kernel(self, gamma: float) -> Kernel:
        return Kernel.of(self.kernel, gamma, self.degree, self.coef0)


def rows_of(X: Any) -> Rows:
    """Return validated rows for the solver. Sparse ones stay so if they are mostly zeros."""
    check_magnitude("X", stored_values(X))
    return by_density(X) if is_sparse(X) else X


def backend_name(name: str) -> str:
    return fastest_usable() if name == "auto" else name


def create_backend(name: str, n_jobs: int | None) -> Backend:
    return registry.create(name, Resources(effective_n_jobs(n_jobs)))


def svc_attributes(svm: Svm) -> dict[str, Any]:
    """Return the fitted attributes of an SVC. With more than two classes its signs are reversed."""
    sign = 1.0 if svm.classes == 2 else -1.0
    return {
        "support_vectors_": svm.vectors,
        "dual_coef_": sign * svm.coefficients.astype(np.float64),
        "intercept_": sign * svm.offsets,
    }


class RbfClassifier(Classifier):
    """One C and one kernel, of any kind. Its fitted attributes are SVC's, in the order of the
    rows."""

    def __init__(
        self,
        C: float = 1.0,
        gamma: float = 1.0,
        *,
        kernel: str = Settings.kernel,
        degree: int = Settings.degree,
        coef0: float = Settings.coef0,
        class_weight: Any = Settings.class_weight,
        tol: float = Settings.tol,
        backend: str = "auto",
        n_jobs: int | None = -1,
    ) -> None:
        self.C, self.gamma, self.kernel, self.degree, self.coef0 = C, gamma, kernel, degree, coef0
        self.class_weight, self.tol, self.backend, self.n_jobs = class_weight, tol, backend, n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        for name, value in (("C", self.C), ("gamma", self.gamma)):
            require(0 < value < math.inf, name, "a positive number", value)
        x, y, weights = self._training_rows(X, y, sample_weight)
        problem = make_problem(
            x, y, len(self.classes_), [], self.tol, self._class_weights(y), weights
        )
        cell = Cell(float(self.C), self._kernel(self.gamma))
        refit = create_backend(backend_name(self.backend), self.n_jobs).open(problem).refit(cell)
        if refit.svm is None:  # A plug-in that keeps its coefficients to itself.
            refit = create_backend(REFEREE, self.n_jobs).open(problem).refit(cell)
        assert refit.svm
        self.support_, self.converged_ = refit.support, refit.converged
        return self.adopt(refit.svm, self.classes_)

    def adopt(self, svm: Svm, classes: Any) -> Self:
        """Become the fitted model `svm`, held as plain arrays."""
        self.__dict__.update(svc_attributes(svm))
        self.classes_, self.n_features_in_ = classes, svm.vectors.shape[1]
        self.n_support_ = np.bincount(svm.codes, minlength=svm.classes)
        self._gamma, self._codes = svm.kernel.gamma, svm.codes
        return self

    @property
    def _svm(self) -> Svm:
        sign = 1.0 if len(self.classes_) == 2 else -1.0
        codes = (self.dual_coef_[0] > 0).astype(np.int64) if sign > 0 else self._codes
        fit = sign * self.dual_coef_, sign * self.intercept_
        return Svm(self._kernel(self._gamma), self.support_vectors_, codes, *fit)
