"""Which backend the estimators use when they are left to choose, and on which GPU."""

import importlib.util
from dataclasses import replace
from functools import cache

from krkgpu.backends import registry
from krkgpu.backends.base import Backend
from krkgpu.backends.cuda import current_gpu
from krkgpu.backends.registry import OUR_CPU, SLOW_FLOAT64, listing
from krkgpu.backends.self_test import SELF_TEST_SECONDS, SelfTester
from krkgpu.solver.memory import LARGE_ALONE, LARGE_IN_A_SEARCH
from krkgpu.support.errors import BackendError, BackendUnavailableError, log
from krkgpu.support.resources import Resources
from krkgpu.support.worker import Worker

AUTO = "auto"
_ON_A_GPU = "batch-gpu"
# Training rows, squared, times fits. It is an estimate; bench/gpu_or_cpu.py can measure it.
LEAST_WORK_FOR_A_GPU = 1e11


def is_worth_a_gpu(rows: int, fits: int) -> bool:
    """Return whether `backend="auto"` looks for a GPU, for so many fits on so many training rows.

    Testing a GPU, opening CUDA and compiling take seconds, and each launch takes milliseconds.
    Work that the CPU would finish in that time stays on the CPU, and CuPy is not even imported.
    The work of a fit is taken to grow with the square of its rows.
    """
    return rows**2 * fits >= LEAST_WORK_FOR_A_GPU


def backend_name(asked: str | None, rows: int, fits: int = 1) -> str:
    """Return the backend for an estimator's `backend` argument. None stands for the CPU."""
    if asked != AUTO:
        return asked or OUR_CPU
    if not (is_worth_a_gpu(rows, fits) and _has_a_usable_gpu()):
        return OUR_CPU
    # Only a large fit does most of its work in float32.
    is_large = rows > (LARGE_ALONE if fits == 1 else LARGE_IN_A_SEARCH)
    return _ON_A_GPU if is_large or not _is_slow_in_float64(current_gpu()) else OUR_CPU


def create_backend(name: str, resources: Resources) -> Backend:
    """Create a backend. One for a GPU uses the calling thread's, and that GPU's own memory."""
    if listing(name).gpu:
        registry.require_installed(name)
        resources = replace(resources, memory=None, face_memory=None, device=current_gpu())
    return registry.create(name, resources)


def _has_a_usable_gpu() -> bool:
    if importlib.util.find_spec("cupy") is None:
        return False
    try:
        return _passes_the_self_test(current_gpu())
    except BackendUnavailableError as error:
        log.info("%s is passed over: %s", _ON_A_GPU, error)
        return False


@cache
def _passes_the_self_test(gpu: int) -> bool:
    """Test a GPU in a process of its own, since one that this code has never met may hang."""
    worker = Worker[SelfTester](f"{SelfTester.__module__}:SelfTester")
    try:
        with worker.limited(SELF_TEST_SECONDS):
            worker.call(SelfTester.test, _ON_A_GPU, gpu)
    except BackendError:
        log.warning(
            f"GPU {gpu} did not pass its self-test, so {OUR_CPU} is used; `krkgpu doctor "
            f"--device {gpu}` says why"
        )
        return False
    finally:
        worker.stop()
    return True


@cache
def _is_slow_in_float64(gpu: int) -> bool:
    """Most consumer GPUs are, so much that a few cores would beat them."""
    rate = registry.create(_ON_A_GPU, Resources(1, device=gpu)).environment().get(SLOW_FLOAT64)
    if rate:
        log.info("%s is passed over: this GPU runs float64 at %s", _ON_A_GPU, rate)
    return bool(rate)
