"""`sklearn`: scikit-learn's own SVC and SVR, against which the others are timed."""

from typing import Any

from krkgpu.backends.libraries.calls import SVC, SVR, Interface
from krkgpu.backends.libraries.host import HostLibrary
from krkgpu.backends.libraries.stock import stock_class
from krkgpu.support.arrays import Array
from krkgpu.support.resources import Resources


class Sklearn(HostLibrary):
    """LIBSVM releases the GIL, so fits on threads use every job."""

    fits_all_pairs = True

    def __init__(self, resources: Resources) -> None:
        super().__init__(resources)
        self._classes = {SVC: stock_class("SVC"), SVR: stock_class("SVR")}

    def new_svc(self, rows: int, interface: Interface = SVC, **parameters: Any) -> Any:
        if interface == SVC:
            parameters["decision_function_shape"] = "ovo"
        return self._classes[interface](cache_size=self.cache_size(rows), **parameters)

    def fit(self, svc: Any, x: Array, y: Array, **weights: Array) -> bool | None:
        svc.fit(x, y, **weights)
        return bool(svc.fit_status_ == 0)
