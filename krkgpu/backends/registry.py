"""The backends by name. Nothing heavy is imported until one is created."""

import pkgutil
from dataclasses import dataclass

from krkgpu.backends.protocol import Backend, Resources
from krkgpu.errors import InputError

BASELINE = "sklearn"


@dataclass(frozen=True)
class Entry:
    constructor: str
    ours: bool = False  # Our own solvers must meet the certificate; others are only reported.
    gpu: bool = False


# Fastest first.
BACKENDS = {
    "batch-cpu": Entry("krkgpu.backends.batch_cpu:BatchCpu", ours=True),
    "cuml": Entry("krkgpu.backends.cuml_svc:Cuml", gpu=True),
    "sklearn": Entry("krkgpu.backends.sklearn_svc:Sklearn"),
}
DEFAULT_ORDER = tuple(BACKENDS)


def is_ours(name: str) -> bool:
    return name in BACKENDS and BACKENDS[name].ours


def entry(name: str) -> Entry:
    if name in BACKENDS:
        return BACKENDS[name]
    module, _, attribute = name.partition(":")
    if all(part.isidentifier() for part in (*module.split("."), attribute)):
        return Entry("krkgpu.backends.plugin:Plugin")
    raise InputError(
        f"there is no backend {name!r}; choose from {', '.join(BACKENDS)}, "
        "or name a class as package.module:Class"
    )


def create(name: str, resources: Resources) -> Backend:
    constructor = pkgutil.resolve_name(entry(name).constructor)
    backend: Backend = constructor(resources) if name in BACKENDS else constructor(resources, name)
    return backend
