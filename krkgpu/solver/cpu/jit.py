"""How the kernels are compiled."""

import contextlib
import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

F = TypeVar("F", bound=Callable[..., Any])


def _compile(function: F, fastmath: set[str], **options: bool) -> Any:
    # Kernels allocate nothing, so they run without Numba's reference counting (_nrt), which
    # would cost two atomic operations for each array in each call.
    return numba.njit(fastmath=fastmath, error_model="numpy", _nrt=False, **options)(function)


def kernel(function: F) -> F:
    """Compile a function that other kernels call. Only multiply-adds may be fused."""
    return cast(F, _compile(function, {"contract"}, no_cpython_wrapper=True, no_cfunc_wrapper=True))


def small(function: F) -> F:
    """Compile a kernel into its callers, where a call would cost more than its work."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return cast(F, _compile(function, {"contract"}, **options))


def reduction(function: F) -> F:
    """Compile a kernel whose sums may be reordered, so that they vectorise."""
    flags = {"contract", "reassoc"}
    return cast(F, _compile(function, flags, no_cpython_wrapper=True, no_cfunc_wrapper=True))


def inlined(function: F) -> F:
    """Mark a function to be written out in its callers: a kernel cannot return an array."""
    return cast(F, numba.njit(inline="always")(function))


def entry_point(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    # Numba checks only the entry point's own file for changes, but names the cache after the
    # function. A digest in the name makes a change to any kernel compile afresh.
    function.__qualname__ += "_" + _source_digest()
    dispatcher = _compile(function, {"contract"}, nogil=True)
    with contextlib.suppress(RuntimeError):  # Nowhere to write: compile in every process.
        dispatcher.enable_caching()
    event.register("numba:compile", _Announcer(dispatcher))
    return cast(F, dispatcher)


class _Announcer(event.Listener):
    """Says why there is a wait, when an entry point is not in the cache."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"] is self._dispatcher:
            logging.getLogger("krkgpu").info(
                "Compiling batch-cpu, once: this takes about half a minute."
            )

    def on_end(self, ended: Any) -> None:
        pass


def _source_digest() -> str:
    sources = sorted([*Path(__file__).parent.glob("*.py"), Path(__file__).parents[1] / "method.py"])
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
