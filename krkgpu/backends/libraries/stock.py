"""Keeping the baseline and plug-ins on scikit-learn's own code, whatever has been patched."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

SVMS = ("SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM")
_in_a_library = ContextVar("in_a_library", default=False)


def stock_class(name: str) -> Any:
    """Return one of scikit-learn's SVMs from the module that defines them.

    Intel's and cuML's patches rebind the public names, but both leave OneClassSVM alone.
    """
    home = importlib.import_module("sklearn.svm").OneClassSVM.__module__
    return getattr(importlib.import_module(home), name)


@contextmanager
def without_our_patch() -> Iterator[None]:
    """Within this, in this thread, `krkgpu.patch_sklearn()` has no effect."""
    token = _in_a_library.set(True)
    try:
        yield
    finally:
        _in_a_library.reset(token)


def is_patch_suspended() -> bool:
    """Whether this thread is within `without_our_patch`."""
    return _in_a_library.get()


def is_intels(kind: type) -> bool:
    """Whether a class is, or is derived from, one of Intel's extension."""
    return any(base.__module__.startswith("sklearnex.") for base in kind.__mro__)


def was_handed_back(estimator: Any) -> bool:
    """Whether this fitted estimator is of Intel's extension, but scikit-learn made the fit.

    The extension keeps oneDAL's model in a private attribute. Should that be renamed, every fit is
    marked, and none passes unmarked.
    """
    return is_intels(type(estimator)) and not hasattr(estimator, "_onedal_estimator")
