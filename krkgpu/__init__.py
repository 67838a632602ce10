"""SVM model selection on CPU and GPU, with evidence that the answers agree.

The public interface is the command line and the names in `__all__`. Submodules are internal.
"""

import importlib
from typing import TYPE_CHECKING, Any

from krkgpu.storage import old_modules
from krkgpu.support.errors import BackendError, InputError
from krkgpu.support.version import __version__

if TYPE_CHECKING:
    from krkgpu.benchmarking.function import benchmark
    from krkgpu.estimators.accel.patching import patch_sklearn, unpatch_sklearn
    from krkgpu.estimators.saved import SavedColumns, SavedSVC, SavedSVR, load
    from krkgpu.estimators.search.classes import GridSearchCV, RandomizedSearchCV
    from krkgpu.estimators.search.svc_search import SVCSearchCV
    from krkgpu.estimators.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM
    from krkgpu.svm.metrics.curves import equal_error_rate, roc_auc, roc_curve
    from krkgpu.tables.generated.krk import load_krk

__all__ = [
    "SVC",
    "SVR",
    "BackendError",
    "GridSearchCV",
    "InputError",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "RandomizedSearchCV",
    "SVCSearchCV",
    "SavedColumns",
    "SavedSVC",
    "SavedSVR",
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
    "benchmarking.function": ("benchmark",),
    "estimators.accel.patching": ("patch_sklearn", "unpatch_sklearn"),
    "estimators.saved": ("SavedColumns", "SavedSVC", "SavedSVR", "load"),
    "estimators.search.classes": ("GridSearchCV", "RandomizedSearchCV"),
    "estimators.search.svc_search": ("SVCSearchCV",),
    "estimators.svm": ("SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM"),
    "svm.metrics.curves": ("equal_error_rate", "roc_auc", "roc_curve"),
    "tables.generated.krk": ("load_krk",),
}
_HOMES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}

old_modules.provide()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'krkgpu' has no attribute {name!r}")
    found = getattr(importlib.import_module(f"krkgpu.{_HOMES[name]}"), name)
    if _HOMES[name].startswith("estimators.") and not _HOMES[name].endswith("patching"):
        importlib.import_module("krkgpu.estimators.export").make_known_to_skl2onnx()
    return found


def __dir__() -> list[str]:
    return __all__
