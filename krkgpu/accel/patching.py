"""Putting our solver behind scikit-learn's own classes.

The classes stay scikit-learn's, and only some of their methods are replaced. So the order of
imports does not matter, and a pickle names nothing of ours. A module is patched when it is
imported, and our solver is imported when it is first called. Until then nothing but the standard
library is loaded, and a script can still set the variables that NumPy reads.
"""

import atexit
import functools
import importlib
import importlib.abc
import importlib.util
import sys
from collections.abc import Callable
from typing import Any

from krkgpu.support import fit_log

_LIBSVM_CALLS = ("fit", "predict", "decision_function", "predict_proba")
_LIBSVM_METHODS = [f"_{form}_{call}" for form in ("dense", "sparse") for call in _LIBSVM_CALLS]
# The methods to replace, by module and class. These names are private to the libraries.
_TARGETS = {
    "sklearn.svm._classes": {"SVC": _LIBSVM_METHODS, "SVR": _LIBSVM_METHODS},
    "sklearn.model_selection._search": {"GridSearchCV": ["fit"], "RandomizedSearchCV": ["fit"]},
    "joblib.parallel": {"BatchedCalls": ["__reduce__"]},
}
_INHERITED = object()
_replaced: dict[tuple[type, str], Any] = {}  # What each class had of its own.
_reported_patches: set[str] = set()


def patch_sklearn() -> None:
    """Have krkgpu's solver do the work of scikit-learn's SVC, SVR and their searches.

    It holds for classes and estimators that already exist, and in joblib's workers.
    """
    if is_patched():
        return
    sys.meta_path.insert(0, _FINDER)
    for name in _TARGETS:
        if name in sys.modules:
            _patch_module(sys.modules[name])
    _report_other_patches()
    atexit.register(_report_other_patches)


def unpatch_sklearn() -> None:
    """Undo `patch_sklearn`."""
    if is_patched():
        sys.meta_path.remove(_FINDER)
        atexit.unregister(_report_other_patches)
    while _replaced:
        (kind, name), own = _replaced.popitem()
        if own is _INHERITED:
            delattr(kind, name)
        else:
            setattr(kind, name, own)


def is_patched() -> bool:
    return _FINDER in sys.meta_path


def _patch_module(module: Any) -> None:
    for class_name, names in _TARGETS[module.__name__].items():
        kind = getattr(module, class_name, None)
        if kind is None:
            continue
        for name in names:
            if hasattr(kind, name) and (kind, name) not in _replaced:
                _replaced[kind, name] = vars(kind).get(name, _INHERITED)
                setattr(kind, name, _replacement(class_name, name, getattr(kind, name)))


def _replacement(class_name: str, name: str, stock: Callable[..., Any]) -> Callable[..., Any]:
    """Return the method that takes the place of a stock one."""

    @functools.wraps(stock)
    def reduce_batch(batch: Any) -> Any:
        kind, arguments = stock(batch)
        return _PatchedBatch, (kind, arguments, fit_log.path())

    @functools.wraps(stock)
    def method(self: Any, *arguments: Any, **options: Any) -> Any:
        if class_name in _report_other_patches():
            return stock(self, *arguments, **options)
        if name == "fit":
            patched = importlib.import_module("krkgpu.api.patched_search")
            return patched.fit_search(self, class_name, stock, *arguments, **options)
        patched = importlib.import_module("krkgpu.api.patched")
        return patched.call(self, class_name, name, stock, *arguments, **options)

    return reduce_batch if name == "__reduce__" else method


def _report_other_patches() -> list[str]:
    """Return the classes that another patch, such as Intel's, has taken, and say so once."""
    public = sys.modules.get("sklearn.svm")
    stock = sys.modules.get("sklearn.svm._classes")
    taken = []
    owner = ""
    for name in ("SVC", "SVR"):
        kind = getattr(public, name, None)
        if kind is not None and kind is not getattr(stock, name, kind):
            packages = {base.__module__.partition(".")[0] for base in kind.__mro__}
            if others := packages & {"sklearnex", "daal4py", "cuml"}:
                taken.append(name)
                owner = max(others)
    if taken and owner not in _reported_patches:
        _reported_patches.add(owner)
        names = " and ".join(taken)
        print(
            f"krkgpu: {owner} has also patched {names}, so its code runs, not ours.",
            file=sys.stderr,
        )
    return taken


class _PatchedBatch:
    """What a batch of joblib's becomes in a worker. That is patched only while it runs the batch,
    since joblib keeps its workers for later calls."""

    def __init__(self, kind: Any, arguments: tuple[Any, ...], log_path: str | None) -> None:
        self._batch = kind(*arguments)
        self._log_path = log_path

    def __call__(self) -> Any:
        if is_patched():
            return self._batch()
        fit_log.write_to(self._log_path)
        patch_sklearn()
        try:
            return self._batch()
        finally:
            unpatch_sklearn()
            fit_log.write_to(None)


class _PatchOnImport(importlib.abc.MetaPathFinder):
    """Gives each module in `_TARGETS` a loader that patches it."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name not in _TARGETS:
            return None
        for finder in sys.meta_path:
            if finder is not self and (spec := finder.find_spec(name, path, target)):
                if spec.loader:
                    spec.loader = _PatchingLoader(spec.loader)
                return spec
        return None


class _PatchingLoader(importlib.abc.Loader):
    """Runs a module with its own loader, and then patches it."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        if is_patched():
            _patch_module(module)


_FINDER = _PatchOnImport()
