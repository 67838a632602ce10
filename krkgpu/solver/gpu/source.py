"""The CUDA source as one text. It includes nothing, so NVRTC needs no headers to compile it."""

from importlib import resources

from krkgpu.solver import method
from krkgpu.solver.gpu.state import LAYOUT, THREADS

# Each uses only those before it.
_FILES = ("block", "state", "entries", "rows", "working_set", "smo", "factor", "newton", "chain")
OPTIONS = ("--std=c++17",)


def cuda_source() -> str:
    constants = {name: value for name, value in vars(method).items() if name.isupper()}
    kinds = {int: "int", float: "double"}
    lines = [
        f"[[maybe_unused]] constexpr {kinds[type(value)]} {name} = {value!r};"
        for name, value in {**constants, "THREADS": THREADS}.items()
    ]
    lines += [f"enum {{ {', '.join(names)}, {count} }};" for count, names in LAYOUT.items()]
    for name in (*_FILES, "advance"):
        path = resources.files("krkgpu.solver.gpu") / "cuda" / f"{name}.cu"
        lines += [f'#line 1 "{name}.cu"', path.read_text(encoding="utf-8")]
    return "\n".join(lines)
