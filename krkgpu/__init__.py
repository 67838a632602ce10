"""SVM model selection on CPU and GPU, with evidence that the answers agree.

The public interface is the command line and the names in `__all__`. Submodules are internal.
"""

import importlib
from typing import TYPE_CHECKING, Any

from krkgpu.support.errors import BackendError, InputError
from krkgpu.support.version import __version__

if TYPE_CHECKING:
    from krkgpu.accel.patching import patch_sklearn, unpatch_sklearn
    from krkgpu.api.benchmarking import benchmark
    from krkgpu.api.estimators import SVC, SVR
    from krkgpu.api.functions import equal_error_rate, load_krk, roc_auc, roc_curve
    from krkgpu.api.grid_search import GridSearchCV, RandomizedSearchCV
    from krkgpu.api.pipeline import load
    from krkgpu.api.search_cv import SVCSearchCV

__all__ = [
    "SVC",
    "SVR",
    "BackendError",
    "GridSearchCV",
    "InputError",
    "RandomizedSearchCV",
    "SVCSearchCV",
    "__version__",
    "benchmark",
    "equal_error_rate",
    "load",
    "load_krk",
    "patch_sklearn",
    "roc_auc",
    "roc_curve",
    "unpatch_sklearn",
]

# Imported on first use, so that the command line starts at once.
_NAMES_BY_MODULE = {
    "accel.patching": ("patch_sklearn", "unpatch_sklearn"),
    "api.benchmarking": ("benchmark",),
    "api.estimators": ("SVC", "SVR"),
    "api.functions": ("equal_error_rate", "load_krk", "roc_auc", "roc_curve"),
    "api.grid_search": ("GridSearchCV", "RandomizedSearchCV"),
    "api.pipeline": ("load",),
    "api.search_cv": ("SVCSearchCV",),
}
_HOMES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'krkgpu' has no attribute {name!r}")
    return getattr(importlib.import_module(f"krkgpu.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
