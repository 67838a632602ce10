"""Putting our solver behind scikit-learn's own classes.

The classes stay scikit-learn's, and only some of their methods are replaced. So the order of
imports does not matter, and a pickle names nothing of ours. A module is patched when it is
imported, and our solver is imported when it is first called. Until then NumPy is not loaded, and a
script can still set the variables that it reads.
"""

import atexit
import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from wrapt import register_post_import_hook

from krkgpu.backends.libraries.stock import SVMS, stock_class
from krkgpu.estimators import fit_log

_LINEAR_SVMS = ("LinearSVC", "LinearSVR")
_SEARCHES = ("GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV")
_INHERITED = object()

_is_patched = False
_replaced: dict[tuple[type, str], Any] = {}  # What each class had of its own.
_reported_patches: set[str] = set()


def patch_sklearn() -> None:
    """Have krkgpu's solver do the work of scikit-learn's five SVMs and their searches.

    It holds for classes and estimators that already exist, in joblib's workers, and in the
    processes that `multiprocessing` starts.
    """
    global _is_patched
    if _is_patched:
        return
    _is_patched = True
    register_post_import_hook(_patch_svms, "sklearn.svm")
    register_post_import_hook(_patch_searches, "sklearn.model_selection")
    register_post_import_hook(_patch_searches, "sklearn.experimental.enable_halving_search_cv")
    register_post_import_hook(_patch_joblib, "joblib.parallel")
    register_post_import_hook(_patch_spawning, "multiprocessing.spawn")
    _report_other_patches()
    atexit.register(_report_other_patches)


def unpatch_sklearn() -> None:
    """Undo `patch_sklearn`."""
    global _is_patched
    _is_patched = False
    atexit.unregister(_report_other_patches)
    while _replaced:
        (kind, name), own = _replaced.popitem()
        if own is _INHERITED:
            delattr(kind, name)
        else:
            setattr(kind, name, own)


def is_patched() -> bool:
    return _is_patched


def _replace(kind: Any, name: str, replacement: Callable[..., Any]) -> None:
    """Replace a method, if the class has it. The replacement is first given the stock one."""
    if not _is_patched or not hasattr(kind, name) or (kind, name) in _replaced:
        return
    stock = getattr(kind, name)

    @functools.wraps(stock)
    def method(self: Any, *arguments: Any, **options: Any) -> Any:
        return replacement(stock, self, *arguments, **options)

    _replaced[kind, name] = vars(kind).get(name, _INHERITED)
    setattr(kind, name, method)


def _patch_svms(module: Any) -> None:
    from krkgpu.estimators.sklearn_private import LIBSVM_METHODS

    for class_name in SVMS:
        for name in LIBSVM_METHODS:
            _replace(stock_class(class_name), name, functools.partial(_call_svm, class_name, name))
    for class_name in _LINEAR_SVMS if fit_log.path() else ():
        _replace(stock_class(class_name), "fit", functools.partial(_note_linear_fit, class_name))


def _note_linear_fit(
    class_name: str, stock: Callable[..., Any], /, *given: Any, **named: Any
) -> Any:
    fit_log.note(class_name, "being LIBLINEAR's, which we do not replace")
    return stock(*given, **named)


def _call_svm(
    class_name: str, name: str, stock: Callable[..., Any], svm: Any, /, *given: Any, **named: Any
) -> Any:
    from krkgpu.estimators.accel import dispatch

    if class_name in _report_other_patches():
        if name.endswith("fit"):
            fit_log.note(class_name, "another library's patch")
        return stock(svm, *given, **named)
    return dispatch.call_svm(svm, class_name, name, stock, *given, **named)


def _patch_searches(module: Any) -> None:
    """The halving searches are there only once they have been enabled."""
    searches = vars(sys.modules["sklearn.model_selection"])
    for class_name in searches.keys() & _SEARCHES:
        _replace(searches[class_name], "fit", functools.partial(_fit_search, class_name))


def _fit_search(
    class_name: str, stock: Callable[..., Any], search: Any, /, *given: Any, **named: Any
) -> Any:
    from krkgpu.estimators.accel import dispatch

    _report_other_patches()
    return dispatch.fit_search(search, class_name, stock, *given, **named)


def _patch_joblib(module: Any) -> None:
    """joblib has no public way into its workers. Without this class, they simply run unpatched."""
    if hasattr(module, "BatchedCalls"):
        _replace(module.BatchedCalls, "__reduce__", _reduce_batch)


def _reduce_batch(stock: Callable[..., Any], batch: Any) -> Any:
    reduced = stock(batch)
    if len(reduced) != 2:
        return reduced
    kind, arguments = reduced
    return _PatchedBatch, (kind, arguments, fit_log.path())


def _patch_spawning(module: Any) -> None:
    """A process that is spawned, or comes from a fork server, first unpickles these data."""
    _replace(module, "get_preparation_data", _with_the_patch)


def _with_the_patch(stock: Callable[..., Any], name: str) -> Any:
    return stock(name) | {"krkgpu": _PatchOnArrival()}


class _PatchOnArrival:
    """It patches the process that unpickles it, whose import path has not yet been set."""

    _CODE = (
        "import sys; sys.path[:] = path; import krkgpu; from krkgpu.estimators import fit_log; "
        "fit_log.write_to(log); krkgpu.patch_sklearn()"
    )

    def __reduce__(self) -> Any:
        return exec, (
            self._CODE,
            {"path": list(map(os.path.abspath, sys.path)), "log": fit_log.path()},
        )


def _report_other_patches() -> list[str]:
    """Return the classes that another patch, such as Intel's, has taken, and say so once."""
    public = sys.modules.get("sklearn.svm")
    taken = []
    owner = ""
    for name in SVMS:
        kind = getattr(public, name, None)
        packages = {base.__module__.partition(".")[0] for base in getattr(kind, "__mro__", ())}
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
    """What a batch of joblib's becomes in a worker.

    That is patched only while it runs the batch, since joblib keeps its workers for later calls.
    """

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
