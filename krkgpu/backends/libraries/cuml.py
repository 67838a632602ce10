"""`cuml`: NVIDIA's cuml.svm.SVC and SVR."""

import importlib
import io
from contextlib import redirect_stdout
from typing import Any

import numpy as np

from krkgpu.backends.base import Fitter
from krkgpu.backends.cuda import CudaBackend
from krkgpu.backends.libraries.calls import SVC, SVR, Interface
from krkgpu.backends.libraries.fitting import SvcBackend, cache_mib
from krkgpu.backends.registry import GPU_EXTRAS
from krkgpu.support.arrays import Array
from krkgpu.support.errors import BackendUnavailableError, describe
from krkgpu.support.resources import Resources
from krkgpu.support.sparse import Rows, is_sparse
from krkgpu.svm.problem import Problem

_MOST_CACHED_ENTRIES = 2**31 - 2**20  # RAFT counts them in an int.
# What cuML throws when its solver stalls, in newer releases and in older ones.
_STALL_MESSAGES = ("solver made no progress", "Working set has already been initialized")


class _StartingPoint:
    """The model from which a solver starts, with all coefficients and scores at 0."""

    def __init__(self, dtype: Any) -> None:
        self.support_ = np.zeros(0, np.int32)
        self.dual_coef_ = np.zeros((1, 0), dtype)
        self.intercept_ = np.zeros(1, dtype)

    def decision_function(self, x: Array) -> Array:
        return np.zeros(x.shape[0], self.intercept_.dtype)

    predict = decision_function


class Cuml(CudaBackend, SvcBackend):
    """cuML in float64. It is given rows of that type, since for any other it uses float32."""

    def __init__(self, resources: Resources) -> None:
        super().__init__(resources)  # First: importing cuML may succeed where there is no device.
        try:
            self._cuml = importlib.import_module("cuml")
            svm = importlib.import_module("cuml.svm")
            self._classes = {SVC: svm.SVC, SVR: svm.SVR}
        except Exception as error:
            raise BackendUnavailableError(
                f"cuML cannot be imported ({describe(error)}); on Linux or WSL 2, {GPU_EXTRAS}"
            ) from error

    @property
    def threads(self) -> int:
        return 1

    def open(self, problem: Problem) -> Fitter:
        fitter = super().open(problem)
        self._budget = self.budget()
        return fitter

    def new_svc(self, rows: int, interface: Interface = SVC, **parameters: Any) -> Any:
        # cuML allocates the whole cache in every fit, so more than the kernel would only cost.
        size = np.dtype(self.dtype).itemsize
        cache = cache_mib(rows, size, min(self._budget, size * _MOST_CACHED_ENTRIES))
        return self._classes[interface](cache_size=cache, output_type="cupy", **parameters)

    def train(self, svc: Any, x: Array, y: Array, **weights: Array) -> tuple[Any, bool | None]:
        """Return the fitted estimator, and False if cuML has stalled. Else convergence is unknown.

        Its `fit_status_` is always 0. It prints a line or throws when it stalls, and says nothing
        when it reaches its limit of steps. A fit that throws leaves no model.
        """
        try:
            with redirect_stdout(io.StringIO()) as printed:
                svc.fit(x, y, **weights)
        except RuntimeError as error:
            if any(message in str(error) for message in _STALL_MESSAGES):
                return _StartingPoint(self.dtype), False
            raise
        return svc, False if "SMO error" in printed.getvalue() else None

    def send(self, x: Rows) -> Array:
        if is_sparse(x):
            return importlib.import_module("cupyx.scipy.sparse").csr_matrix(super().send(x))
        return self.xp.asarray(super().send(x))

    def as_array(self, values: Any) -> Array:
        return self.xp.asarray(values)  # cuML's global output type overrides ours.

    def environment(self) -> dict[str, str]:
        return {**super().environment(), "cuml": self._cuml.__version__}


class CumlFloat32(Cuml):
    """`cuml-f32`: cuML in float32, as most of cuML's users run it."""

    dtype = np.float32
