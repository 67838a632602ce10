"""The last step of a saved regression's pipeline. Users' pickles name this module."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from krkgpu.api.threads import thread_count
from krkgpu.solver.cpu.scoring import Scorer
from krkgpu.support.arrays import Floats
from krkgpu.support.errors import require
from krkgpu.support.sparse import dense
from krkgpu.svm import defaults
from krkgpu.svm.formulation import Regression
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.model import Svm


class StandardisedRegressor(RegressorMixin, BaseEstimator):
    """Epsilon-SVR as the command line fits it: C and epsilon are for the z-scored target.

    The predictions, `dual_coef_` and `intercept_` are in the target's own units.
    """

    def __init__(
        self,
        C: float = 1.0,
        gamma: float = 1.0,
        *,
        epsilon: float = defaults.EPSILON,
        kernel: str = defaults.KERNEL,
        degree: int = defaults.DEGREE,
        coef0: float = defaults.COEF0,
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.epsilon = epsilon
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        from krkgpu.api.estimators import SVR  # A saved model predicts without the solver.

        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64, y_numeric=True)
        require(y.min() < y.max(), "y", "of more than one value", f"always {y[0]:g}")
        regression = Regression.standardising(self.epsilon, y)
        svr = SVR(**self.get_params()).fit(X, regression.standardised(y), sample_weight)
        svm = self._svm(svr.support_vectors_, dense(svr.dual_coef_), svr.intercept_)
        return self.adopt(regression.in_own_units(svm))

    def adopt(self, svm: Svm) -> Self:
        """Become the fitted model `svm`, whose scores are in the target's units."""
        self.support_vectors_ = svm.vectors
        self.dual_coef_ = svm.coefficients
        self.intercept_ = svm.offsets
        self.n_features_in_ = svm.vectors.shape[1]
        return self

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, accept_sparse="csr", dtype=np.float64)
        svm = self._svm(self.support_vectors_, self.dual_coef_, self.intercept_)
        return np.asarray(Scorer(svm, thread_count()).scores(X)[0])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _svm(self, vectors: Any, coefficients: Floats, offsets: Floats) -> Svm:
        kernel = Kernel.of(self.kernel, self.gamma, self.degree, self.coef0)
        return Svm(kernel, vectors, np.zeros(vectors.shape[0], np.int64), coefficients, offsets)
