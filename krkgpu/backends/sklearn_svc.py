"""`sklearn`: the stock SVC, the baseline. LIBSVM releases the GIL, so threads use every job."""

from typing import Any

from sklearn.svm import SVC

from krkgpu.arrays import Array
from krkgpu.backends.budget import cache_mib, host_budget
from krkgpu.backends.one_by_one import SvcBackend
from krkgpu.backends.protocol import Fitter, Problem


class Sklearn(SvcBackend):
    def open(self, problem: Problem) -> Fitter:
        self._budget_per_fit = host_budget(self.resources) // self.threads
        return super().open(problem)

    def new_svc(self, rows: int, **parameters: Any) -> Any:
        # LIBSVM caches the kernel in float32, and fills the cache only as it needs rows.
        return SVC(kernel="rbf", cache_size=cache_mib(rows, 4, self._budget_per_fit), **parameters)

    def fit(self, svc: Any, x: Array, y: Array) -> bool | None:
        return bool(svc.fit(x, y).fit_status_ == 0)
