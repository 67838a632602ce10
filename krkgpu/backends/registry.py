"""The backends by name: a new one is added to BACKENDS.

Nothing heavy is imported until one is created.
"""

import importlib.util
import pkgutil
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from krkgpu.support.errors import BackendUnavailableError, InputError

if TYPE_CHECKING:
    from krkgpu.backends.base import Backend
    from krkgpu.support.resources import Resources

BASELINE = "sklearn"
OUR_CPU = "batch-cpu"
REFEREE = OUR_CPU  # In its part as the solver by whose fits other backends' are judged.
GPU_EXTRAS = 'pip install ".[cuda12]" or ".[cuda13]" in the krkgpu checkout'
INTELEX_EXTRA = 'on x86-64 Linux or Windows, pip install ".[intelex]" in the krkgpu checkout'
# Keys of a backend's `environment()`.
SLOW_FLOAT64 = "slow float64"
GPUS_USED = "GPUs used"


@dataclass(frozen=True)
class Listing:
    """What is known of a backend without importing it."""

    constructor: str  # As module:Class.
    ours: bool = False  # Our own solvers must meet the certificate; others are only reported.
    gpu: bool = False
    by_default: bool = True  # Otherwise it runs only when it is named.

    @property
    def refereed(self) -> bool:
        """Whether its winner is solved again on the REFEREE: the GPU may be new to this code."""
        return self.ours and self.gpu


# Fastest first.
BACKENDS = {
    "batch-gpu": Listing("krkgpu.backends.batch:BatchGpu", ours=True, gpu=True),
    "batch-cpu": Listing("krkgpu.backends.batch:BatchCpu", ours=True),
    "cuml": Listing("krkgpu.backends.libraries.cuml:Cuml", gpu=True),
    "cuml-f32": Listing("krkgpu.backends.libraries.cuml:CumlFloat32", gpu=True, by_default=False),
    "intelex": Listing("krkgpu.backends.libraries.intelex:Intelex", by_default=False),
    "sklearn": Listing("krkgpu.backends.libraries.baseline:Sklearn"),
}
DEFAULT_ORDER = tuple(name for name, each in BACKENDS.items() if each.by_default)


def listing(name: str) -> Listing:
    """Return the listing of a backend or a plug-in, and refuse any other name."""
    if name in BACKENDS:
        return BACKENDS[name]
    module, _, attribute = name.partition(":")
    if all(part.isidentifier() for part in (*module.split("."), attribute)):
        return Listing("krkgpu.backends.libraries.plugin:Plugin")
    raise InputError(
        f"there is no backend {name!r}; choose from {', '.join(BACKENDS)}, "
        "or name a class as package.module:Class"
    )


def require_installed(name: str) -> None:
    """Rule out a backend without importing anything, where that can be done."""
    if listing(name).gpu and importlib.util.find_spec("cupy") is None:
        raise BackendUnavailableError(f"CuPy is not installed; with an NVIDIA GPU, {GPU_EXTRAS}")
    if name == "intelex" and importlib.util.find_spec("sklearnex") is None:
        raise BackendUnavailableError(f"scikit-learn-intelex is not installed; {INTELEX_EXTRA}")


_constructor_named = cache(pkgutil.resolve_name)


def create(name: str, resources: "Resources") -> "Backend":
    require_installed(name)
    constructor = _constructor_named(listing(name).constructor)
    if name in BACKENDS:
        return constructor(resources)
    return constructor(resources, name)
