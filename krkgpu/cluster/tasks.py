"""What runs on a worker. Each task has one thread, and returns host arrays."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from distributed import get_worker
from threadpoolctl import threadpool_limits

from krkgpu.arrays import Array, Floats, to_host
from krkgpu.backends import registry
from krkgpu.backends.budget import HOST_SHARE, host_budget
from krkgpu.backends.protocol import Backend, Cell, Fits, Problem, Resources
from krkgpu.machine import processor_name


def _backend(name: str, resources: Resources) -> Backend:
    """Create the backend with this thread's part of the worker's memory."""
    worker, memory = get_worker(), resources.memory
    if memory is None and not registry.entry(name).gpu:
        memory = host_budget(resources)
        memory = min(memory, int(HOST_SHARE * (worker.memory_manager.memory_limit or 0)) or memory)
    share = memory and memory // worker.state.nthreads
    return registry.create(name, replace(resources, jobs=1, memory=share))


def _on_host(array: Array | None) -> Any:
    return None if array is None else to_host(array)


def introduce(name: str, resources: Resources, sample: Problem, cell: Cell) -> dict[str, str]:
    """Warm the worker up on a small problem, and say what it is."""
    threadpool_limits(1)
    backend = _backend(name, resources)
    list(backend.open(sample).cross_validate([cell]))
    facts = backend.environment()
    hardware = facts.pop("gpu", None) or processor_name()
    return {**facts, "hardware": hardware}


def cross_validate(
    name: str,
    resources: Resources,
    problem: Problem,
    cells: Sequence[Cell],
    coefficients: bool,
    seed: Cell | None,
) -> list[Fits]:
    return [
        replace(
            part,
            scores=to_host(part.scores),
            coefficients=_on_host(part.coefficients),
            offsets=_on_host(part.offsets),
        )
        for part in _backend(name, resources)
        .open(problem)
        .cross_validate(cells, coefficients, seed)
    ]


def refit(
    name: str, resources: Resources, problem: Problem, cell: Cell
) -> tuple[bool | None, Array | None, float | None]:
    fitted = _backend(name, resources).open(problem).refit(cell)
    return fitted.converged, _on_host(fitted.coefficients), fitted.offset


def refit_and_score(
    name: str, resources: Resources, problem: Problem, cell: Cell, x: Floats
) -> Floats:
    return to_host(_backend(name, resources).open(problem).refit(cell).score(x))
