"""An SVM with scikit-learn's interface: what a search or a saved model gives."""

import math
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from krkgpu.api.backend_choice import backend_name
from krkgpu.api.fitting import Request, TrainingRows, fit_one, resources_for, rows_of
from krkgpu.api.threads import thread_count
from krkgpu.backends.registry import REFEREE
from krkgpu.solver.cpu.scoring import Scorer
from krkgpu.solver.pairs import PairLayout
from krkgpu.support.arrays import Floats, Ints
from krkgpu.support.errors import InputError, require, require_choice
from krkgpu.support.limits import MAX_DEGREE, MIN_TOL, check_class_count
from krkgpu.support.sparse import Rows, is_sparse
from krkgpu.svm import defaults
from krkgpu.svm.calibration import Calibration
from krkgpu.svm.free_offsets import is_notably_free
from krkgpu.svm.kernel import LINEAR, POLY, RBF, Kernel
from krkgpu.svm.model import Svm
from krkgpu.svm.problem import BALANCED, Cell, ClassWeights
from krkgpu.svm.votes import Decisions

_SAMPLED_SCORES = 2**20


class Classifier(ClassifierMixin, BaseEstimator):
    """What `SVCSearchCV` and its best estimator share.

    With two classes, a score of 0 or more predicts `classes_[1]`.
    """

    class_weight: Any
    tol: float
    backend: str
    n_jobs: int | None
    # Pickles from before these arguments find them here.
    kernel = defaults.KERNEL
    degree = defaults.DEGREE
    coef0 = defaults.COEF0

    def predict(self, X: Any) -> Any:
        codes = self._decisions(X).predictions
        return self.classes_[codes]

    def decision_function(self, X: Any) -> Floats:
        """Return a score for each row or, with more than two classes, for each row and class."""
        scores = self._decisions(X).scores
        return np.asarray(scores[0] if len(scores) == 1 else scores.T)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _decisions(self, X: Any) -> Decisions:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, accept_sparse="csr", dtype=np.float64)
        return Scorer(self._svm, thread_count(self.n_jobs)).decisions(X)

    def _training_rows(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Rows, Ints, Floats | None]:
        """Return the rows, their codes and their weights."""
        require(MIN_TOL <= self.tol < math.inf, "tol", f"finite and at least {MIN_TOL}", self.tol)
        require_choice("kernel", self.kernel, (RBF, LINEAR, POLY))
        degrees = range(1, MAX_DEGREE + 1)
        require(self.degree in degrees, "degree", f"from 1 to {MAX_DEGREE}", self.degree)
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        check_class_count("y", len(self.classes_))
        x = rows_of(X)
        weights = None if sample_weight is None else _row_weights(sample_weight, len(y))
        if len(np.unique(codes if weights is None else codes[weights > 0])) < 2:
            raise InputError("The number of classes has to be greater than one; got 1 class")
        return x, codes, weights

    def _class_weights(self, y: Ints) -> str | ClassWeights | None:
        """Return a weight for each class, unless there are none or each fit balances its own."""
        if self.class_weight is None or self.class_weight == BALANCED:
            return self.class_weight
        weights = compute_class_weight(self.class_weight, classes=self.classes_, y=self.classes_[y])
        for weight in weights:
            require(0 < weight < math.inf, "a class weight", "a positive number", weight)
        return tuple(weights.tolist())

    def _kernel(self, gamma: float) -> Kernel:
        return Kernel.of(self.kernel, gamma, self.degree, self.coef0)


def _row_weights(sample_weight: Any, rows: int) -> Floats:
    """Return a checked weight for each row. A single number stands for all rows."""
    weights = np.asarray(sample_weight, np.float64)
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    usable = weights.shape == (rows,) and ((weights >= 0) & (weights < math.inf)).all()
    require(usable, "sample_weight", "a number from 0 for each row", f"{sample_weight!r:.40}")
    require(weights.any(), "sample_weight", "above zero for some rows", "all zero")
    return weights


def _has_calibration(classifier: Any) -> bool:
    if getattr(classifier, "_calibration", None) is None:
        raise AttributeError("only a model that `krkgpu run` has saved comes with probabilities")
    return True


class RbfClassifier(Classifier):
    """A classifier with one C and one kernel, which despite its name need not be RBF.

    Its fitted attributes are SVC's, but with the support vectors in the order of the rows.
    """

    def __init__(
        self,
        C: float = 1.0,
        gamma: float = 1.0,
        *,
        kernel: str = defaults.KERNEL,
        degree: int = defaults.DEGREE,
        coef0: float = defaults.COEF0,
        class_weight: Any = None,
        tol: float = defaults.TOL,
        backend: str = "auto",
        n_jobs: int | None = -1,
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.class_weight = class_weight
        self.tol = tol
        self.backend = backend
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        for name, value in (("C", self.C), ("gamma", self.gamma)):
            require(0 < value < math.inf, name, "a positive number", value)
        x, y, weights = self._training_rows(X, y, sample_weight)
        rows = TrainingRows(x, y, len(self.classes_), weights)
        cell = Cell(float(self.C), self._kernel(self.gamma))
        resources = resources_for(thread_count(self.n_jobs))
        backend = backend_name(self.backend, len(y))
        request = Request(cell, self.tol, self._class_weights(y), backend)
        fit = fit_one(rows, request, resources)
        if backend != REFEREE and (fit is None or fit.converged is False):
            # A plug-in may hide its coefficients, and cuML may stall.
            fit = fit_one(rows, request._replace(backend=REFEREE), resources)
        assert fit
        self._sparse = is_sparse(X)
        self.support_ = fit.support
        self.converged_ = fit.converged
        self._slack = fit.slack
        return self.adopt(fit.svm, self.classes_)

    @available_if(_has_calibration)
    def predict_proba(self, X: Any) -> Floats:
        """Return the probability of each class, for each row.

        `predict` goes by the scores, and so may give a class that is not the likeliest.
        """
        assert self._calibration
        return self._calibration.probabilities(self._decisions(X).scores).T

    def adopt(self, svm: Svm, classes: Any, calibration: Calibration | None = None) -> Self:
        """Become the fitted model `svm`. With more than two classes, SVC reverses its signs."""
        sign = 1.0 if svm.classes == 2 else -1.0
        self.support_vectors_ = svm.vectors
        self.intercept_ = sign * svm.offsets
        self.dual_coef_ = sign * svm.coefficients.astype(np.float64)
        self.classes_ = classes
        self.n_features_in_ = svm.vectors.shape[1]
        self.n_support_ = np.bincount(svm.codes, minlength=svm.classes)
        self._gamma = svm.kernel.gamma
        self._codes = svm.codes
        self._calibration = calibration
        return self

    def depends_on_a_free_offset(self, x: Rows) -> bool:
        """Return whether another offset, just as optimal, would change many rows' classes."""
        if not self._slack.any():
            return False
        sample = x[:: 1 + x.shape[0] * len(self._slack) // _SAMPLED_SCORES]
        scores = Scorer(self._svm, thread_count(self.n_jobs)).scores(sample)
        return is_notably_free(scores, down=self._slack, up=self._slack, tol=self.tol)

    @property
    def coef_(self) -> Any:
        """The weights of a linear fit, a row for each pair of classes; sparse if its rows were."""
        if self.kernel != LINEAR:
            raise AttributeError("coef_ is only available when using a linear kernel")
        layout = PairLayout.of(self._svm.codes, len(self.classes_))
        weights = self.dual_coef_[layout.coefficient_rows, layout.rows]
        shape = len(self.intercept_), self.support_vectors_.shape[0]
        planes = sparse.csr_array((weights, layout.rows, layout.starts), shape)
        planes = planes @ self.support_vectors_
        return sparse.csr_array(planes) if getattr(self, "_sparse", False) else planes

    @property
    def _svm(self) -> Svm:
        sign = 1.0 if len(self.classes_) == 2 else -1.0
        codes = (self.dual_coef_[0] > 0).astype(np.int64) if sign > 0 else self._codes
        coefficients = sign * self.dual_coef_
        offsets = sign * self.intercept_
        return Svm(self._kernel(self._gamma), self.support_vectors_, codes, coefficients, offsets)
