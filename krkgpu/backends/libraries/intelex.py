"""`intelex`: the SVC and SVR of Intel's extension for scikit-learn, which solve with oneDAL.

The classes are imported directly, and scikit-learn is never patched.
"""

import importlib
import importlib.metadata
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from krkgpu.backends.libraries.calls import SVC, SVR, Interface
from krkgpu.backends.libraries.host import HostLibrary, each_warning_once
from krkgpu.backends.libraries.stock import stock_class
from krkgpu.backends.libraries.trial import TrialPlan
from krkgpu.backends.registry import INTELEX_EXTRA
from krkgpu.support.arrays import Array
from krkgpu.support.errors import BackendUnavailableError, describe
from krkgpu.support.resources import Resources
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.problem import Problem

_DISTRIBUTION = "scikit-learn-intelex"


@contextmanager
def onedal_threads(count: int) -> Iterator[None]:
    """Within this, oneDAL has so many threads.

    `n_jobs` alone is not enough. The extension would change the number and change it back at every
    call, which slows small fits. And off the main thread, as on a Dask worker, it ignores `n_jobs`
    and warns that it uses all the threads.
    """
    daal4py = importlib.import_module("daal4py")
    usual = daal4py.num_threads()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'Threading' parallel backend is not supported")
        if usual != count:
            daal4py.daalinit(count)
        try:
            yield
        finally:
            if usual != count:
                daal4py.daalinit(usual)


class Intelex(HostLibrary):
    """oneDAL holds the GIL, so the jobs go either to threads within each fit or to processes
    across fits. `python -m bench.rivals` times both. A refit always has them within it."""

    across_fits = True
    fits_all_pairs = True

    def __init__(self, resources: Resources) -> None:
        super().__init__(resources)
        try:
            svm = importlib.import_module("sklearnex.svm")
        except Exception as error:
            raise BackendUnavailableError(
                f"Intel's extension cannot be imported ({describe(error)}); {INTELEX_EXTRA}"
            ) from error
        self._classes = {SVC: svm.SVC, SVR: svm.SVR}

    @property
    def threads(self) -> int:
        return 1

    def prepare(self, problem: Problem, kernel: Kernel) -> None:
        if self.across_fits:
            self.spread_over_processes(TrialPlan.of(problem, kernel))

    def new_svc(self, rows: int, interface: Interface = SVC, **parameters: Any) -> Any:
        if interface == SVC:
            parameters["decision_function_shape"] = "ovo"
        return self._classes[interface](
            cache_size=self.cache_size(rows), n_jobs=self.jobs_per_fit, **parameters
        )

    def train(self, svc: Any, x: Array, y: Array, **weights: Array) -> tuple[Any, bool | None]:
        svc, converged = super().train(svc, x, y, **weights)
        if len(svc.support_) > 0 or not isinstance(svc, self._classes[SVR]):
            return svc, converged
        # The tube holds every row. oneDAL then gives no intercept, and refuses to predict.
        self.count_handed_back()
        parameters = svc.get_params()
        del parameters["n_jobs"]
        return stock_class("SVR")(**parameters).fit(x, y, **weights), converged

    @contextmanager
    def calling_library(self) -> Iterator[None]:
        with onedal_threads(self.jobs_per_fit), each_warning_once("intelex"):
            yield

    def adaptations(self) -> list[str]:
        if not self.handed_back():
            return []
        return [
            "intelex left some fits to scikit-learn: those that Intel's extension does not "
            "support, or regressions with no support vector, from which it cannot predict."
        ]

    def environment(self) -> dict[str, str]:
        return {_DISTRIBUTION: importlib.metadata.version(_DISTRIBUTION)}
