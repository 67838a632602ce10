"""Loading the build of the C++ core that suits this processor, and declaring its functions."""

import ctypes
import os
from ctypes import POINTER, c_double, c_int64, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from krkgpu.solver.cpu import build
from krkgpu.solver.cpu.structs import (
    Answers,
    Copies,
    Extremes,
    Model,
    MultiplierSearch,
    Points,
    Product,
    Selection,
    Shape,
    Subset,
    Table,
    Task,
    address_of,
)
from krkgpu.support.errors import BackendUnavailableError, require_choice

VARIABLE = "KRKGPU_INSTRUCTIONS"  # It can force a lower instruction set.

_MEMORY = [c_void_p, c_int64]
_WORKSPACE = [POINTER(Points), POINTER(Table), POINTER(Shape)]
# The result and the arguments of each function in core/interface.cpp.
_FUNCTIONS: dict[str, tuple[Any, list[Any]]] = {
    "first_copies": (c_int64, [POINTER(Points), c_void_p, c_void_p, c_int64, c_void_p]),
    "share_out": (None, [POINTER(Copies)]),
    "workspace_bytes": (c_int64, _WORKSPACE),
    "workspace_create": (c_void_p, [*_MEMORY, *_WORKSPACE]),
    "advance": (c_int64, [c_void_p, POINTER(Task), c_int64]),
    "begin_multiplier": (None, [POINTER(MultiplierSearch), c_double, c_double, c_int64, c_double]),
    "next_multiplier": (c_int64, [POINTER(MultiplierSearch), c_double]),
    "reject_multiplier": (None, [POINTER(MultiplierSearch)]),
    "add_product": (None, [c_void_p, POINTER(Product)]),
    "find_extremes": (None, [c_void_p, POINTER(Subset), POINTER(Extremes)]),
    "select_near": (c_int64, [c_void_p, POINTER(Subset), POINTER(Selection)]),
    "cancel": (None, [c_void_p]),
    "scratch_bytes": (c_int64, [POINTER(Points), c_int64]),
    "scratch_create": (c_void_p, [*_MEMORY, POINTER(Points), c_int64]),
    "scratch_of": (c_void_p, [c_void_p]),
    "assist": (None, [c_void_p, c_void_p]),
    "terms_bytes": (c_int64, [POINTER(Points), POINTER(Model)]),
    "terms_create": (c_void_p, [*_MEMORY, POINTER(Points), POINTER(Model)]),
    "scorer_bytes": (c_int64, [c_void_p, POINTER(Points)]),
    "scorer_create": (c_void_p, [*_MEMORY, c_void_p, POINTER(Points)]),
    "score": (c_int64, [c_void_p, POINTER(Answers), c_int64]),
}


class Core:
    """The functions of one build, as attributes. They release the GIL while they run."""

    def __init__(self, path: Path) -> None:
        library = ctypes.CDLL(str(path))
        for name, (result, arguments) in _FUNCTIONS.items():
            function = library[f"krkgpu_{name}"]
            function.restype = result
            function.argtypes = arguments
            setattr(self, name, function)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"the core has no function {name}")


def library_file(name: str) -> Path:
    """Return the file of a library. A checkout first builds it again if the C++ has changed."""
    if build.SOURCES.is_dir():
        try:
            build.update(name)
        except (build.BuildError, OSError) as error:
            raise BackendUnavailableError(f"the solver cannot be compiled: {error}") from error
    path = build.LIBRARIES / build.Target.here().file_of(name)
    if not path.exists():
        raise BackendUnavailableError(f"the solver's {path.name} is missing; install krkgpu again")
    return path


@cache
def usable_instruction_sets() -> list[str]:
    """Return those that this processor can run, from the lowest up."""
    best = ctypes.CDLL(str(library_file(build.PROCESSOR))).krkgpu_best_instruction_set()
    return list(build.Target.here().instruction_sets)[: best + 1]


@cache
def instruction_set() -> str:
    usable = usable_instruction_sets()
    chosen = os.environ.get(VARIABLE, "").strip().lower() or usable[-1]
    require_choice(f"on this processor, {VARIABLE}", chosen, usable)
    return chosen


@cache
def core() -> Core:
    return Core(library_file(instruction_set()))


class CoreObject:
    """An object of the core, in memory that NumPy owns. It keeps alive all that it refers to."""

    def __init__(self, count_bytes: Any, create: Any, *arguments: Any) -> None:
        self._arguments = arguments
        self._memory = np.empty(count_bytes(*arguments), np.uint8)
        # ctypes passes this address wherever the object is given as an argument.
        self._as_parameter_ = create(address_of(self._memory), len(self._memory), *arguments)
