import pytest

from krkgpu.backends import registry
from krkgpu.support.errors import BackendUnavailableError
from krkgpu.support.machine import usable_cores
from krkgpu.support.resources import Resources


def pytest_addoption(parser):
    parser.addoption("--rows", type=int, default=1000, help="KRK training rows")
    parser.addoption("--scores", type=int, default=10**6, help="scores in the ROC benchmarks")


@pytest.fixture(params=registry.DEFAULT_ORDER)
def backend(request):
    try:
        backend = registry.create(request.param, Resources(usable_cores()))
    except BackendUnavailableError as error:
        pytest.skip(str(error))
    if request.param != "batch-gpu":
        yield backend
        return
    # Importing cuML replaces CuPy's allocator for the whole process.
    with backend.xp.cuda.using_allocator(backend.xp.get_default_memory_pool().malloc):
        yield backend
