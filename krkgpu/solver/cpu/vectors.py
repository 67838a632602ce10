"""Loops over vectors of equal length. Each counts from zero, which is what lets it vectorise."""

from krkgpu.arrays import Floats
from krkgpu.solver.cpu.jit import kernel, reduction


@reduction
def dot(u: Floats, v: Floats) -> float:
    total = 0.0
    for k in range(len(u)):
        total += u[k] * v[k]
    return total


@reduction
def mean(u: Floats) -> float:
    total = 0.0
    for k in range(len(u)):
        total += u[k]
    return total / len(u)


@kernel
def copy(target: Floats, source: Floats) -> None:
    for k in range(len(target)):
        target[k] = source[k]


@kernel
def subtract_multiple(target: Floats, factor: float, source: Floats) -> None:
    for k in range(len(target)):
        target[k] -= factor * source[k]


@kernel
def rotate(u: Floats, v: Floats, cosine: float, sine: float) -> None:
    for k in range(len(u)):
        u[k], v[k] = cosine * u[k] + sine * v[k], cosine * v[k] - sine * u[k]
