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
from krkgpu.solver.memory import LARGE_ALONE, LARGE_IN_A_SEARCH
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
    if not (is_worth_a_card(rows, fits) and _has_a_usable_card()):
        return REFEREE
    # Only a large fit does most of its work in float32.
    is_large = rows > (LARGE_ALONE if fits == 1 else LARGE_IN_A_SEARCH)
    return _ON_A_CARD if is_large or not _is_slow_in_float64(current_card()) else REFEREE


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
    return True


@cache
def _is_slow_in_float64(card: int) -> bool:
    """Most consumer cards are, so much that a few cores would beat them."""
    rate = registry.create(_ON_A_CARD, Resources(1, device=card)).environment().get(SLOW_FLOAT64)
    if rate:
        log.info("%s is passed over: this card runs float64 at %s", _ON_A_CARD, rate)
    return bool(rate)
