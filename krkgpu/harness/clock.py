"""The one clock."""

import time
from collections.abc import Callable
from typing import TypeVar

from krkgpu.backends.protocol import Backend

T = TypeVar("T")


def timed(backend: Backend, work: Callable[[], T]) -> tuple[T, float]:
    """Return the result and the wall time. Launches return at once, so both readings wait."""
    backend.synchronize()
    start = time.perf_counter()
    result = work()
    backend.synchronize()
    return result, time.perf_counter() - start
