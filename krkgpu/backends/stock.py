"""Keeping the baseline and plug-ins on scikit-learn's own code, whatever has been patched."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_in_a_library = ContextVar("in_a_library", default=False)


def stock_class(name: str) -> Any:
    """Return SVC or SVR from where it is defined. Intel's and cuML's patches rebind the public
    name."""
    return getattr(importlib.import_module("sklearn.svm._classes"), name)


@contextmanager
def without_our_patch() -> Iterator[None]:
    """Within this, in this thread, `krkgpu.patch_sklearn()` has no effect."""
    token = _in_a_library.set(True)
    try:
        yield
    finally:
        _in_a_library.reset(token)


def is_patch_suspended() -> bool:
    return _in_a_library.get()
