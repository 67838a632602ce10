"""The CUDA source as one text. It includes nothing, so NVRTC needs no headers to compile it."""

from importlib import resources

from krkgpu.solver import method
from krkgpu.solver.gpu import state

# Each uses only those before it.
_FILES = (
    *("block", "state", "entries", "rows", "working_set", "smo"),
    *("triangular", "factor", "newton", "fit", "chain"),
)
_SIZES = ("THREADS", "PANEL", "PATCH", "MAX_VIOLATORS", "LEAST_STEPS", "LINES_PER_SMO_STEP")
OPTIONS = ("--std=c++17",)


def cuda_source() -> str:
    constants = {name: value for name, value in vars(method).items() if name.isupper()}
    constants |= {k: v for k, v in vars(state).items() if k in _SIZES or k.endswith("_BYTES")}
    kinds = {int: "int", float: "double"}
    lines = [
        f"[[maybe_unused]] constexpr {kinds[type(value)]} {name} = {value!r};"
        for name, value in constants.items()
    ]
    lines += [f"enum {{ {', '.join(names)}, {count} }};" for count, names in state.ENUMS.items()]
    lines.append(f"struct Layout {{ long long {', '.join(state.LAYOUT)}; }};")
    for name in _FILES:
        path = resources.files("krkgpu.solver.gpu") / "cuda" / f"{name}.cu"
        lines += [f'#line 1 "{name}.cu"', path.read_text(encoding="utf-8")]
    return "\n".join(lines)
