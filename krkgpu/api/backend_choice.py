"""Which backend the estimators use when they are left to choose, and on which card."""

import importlib.util
import os
import subprocess
import sys
from dataclasses import replace
from functools import cache

from krkgpu.backends import registry
from krkgpu.backends.base import Backend
from krkgpu.backends.cuda import current_card
from krkgpu.backends.registry import REFEREE, SLOW_FLOAT64, listing
from krkgpu.support.errors import BackendUnavailableError, log
from krkgpu.support.resources import Resources

AUTO = "auto"
_ON_A_CARD = "batch-gpu"
# Training rows, squared, times fits. It is an estimate; bench/card_or_cpu.py can measure it.
LEAST_WORK_FOR_A_CARD = 1e11
_SELF_TEST_SECONDS = 180.0  # This covers importing CuPy and compiling.


def is_worth_a_card(rows: int, fits: int) -> bool:
    """Return whether `backend="auto"` looks for a card, for so many fits on so many training rows.

    Testing a card, opening CUDA and compiling take seconds, and each launch takes milliseconds.
    Work that the CPU would finish in that time stays on the CPU, and CuPy is not even imported.
    The work of a fit is taken to grow with the square of its rows.
    """
    return rows**2 * fits >= LEAST_WORK_FOR_A_CARD


def backend_name(asked: str | None, rows: int, fits: int = 1) -> str:
    """Return the backend for an estimator's `backend` argument. None stands for the CPU."""
    if asked != AUTO:
        return asked or REFEREE
    if is_worth_a_card(rows, fits) and _has_a_usable_card():
        return _ON_A_CARD
    return REFEREE


def create_backend(name: str, resources: Resources) -> Backend:
    """Create a backend. One for a card uses the calling thread's, and that card's own memory."""
    if listing(name).gpu:
        registry.require_installed(name)
        resources = replace(resources, memory=None, face_memory=None, device=current_card())
    return registry.create(name, resources)


def _has_a_usable_card() -> bool:
    if importlib.util.find_spec("cupy") is None:
        return False
    try:
        return _passes_the_self_test(current_card())
    except BackendUnavailableError as error:
        log.info("%s is passed over: %s", _ON_A_CARD, error)
        return False


@cache
def _passes_the_self_test(card: int) -> bool:
    """Test a card in a process of its own, since one that this code has never met may hang."""
    command = [sys.executable, "-P", "-m", "krkgpu.backends.self_test", _ON_A_CARD, str(card)]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    try:
        subprocess.run(
            command, env=environment, capture_output=True, timeout=_SELF_TEST_SECONDS, check=True
        )
    except (subprocess.SubprocessError, OSError):
        log.warning(
            f"card {card} did not pass its self-test, so {REFEREE} is used; `krkgpu doctor "
            f"--device {card}` says why"
        )
        return False
    if rate := create_backend(_ON_A_CARD, Resources(jobs=1)).environment().get(SLOW_FLOAT64):
        log.warning(
            f"this card runs float64 at {rate}, so backend={REFEREE!r} may be faster than "
            f"{_ON_A_CARD}; `krkgpu doctor` times both"
        )
    return True
