"""`package.module:Class`: any class with the interface of scikit-learn's SVC."""

import inspect
import pkgutil
import sys
from typing import Any

import numpy as np

from krkgpu.arrays import Array
from krkgpu.backends.one_by_one import SvcBackend
from krkgpu.backends.protocol import Resources
from krkgpu.errors import BackendUnavailableError, describe


class Plugin(SvcBackend):
    """It is given NumPy rows and labels of 0 and 1. Its fits run on threads, as sklearn's do."""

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
