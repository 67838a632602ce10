"""RawModule on the CPU harness. Unlike CuPy, it checks a launch against the kernel's signature."""

import ctypes
import functools
import hashlib
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from cupy import cuda
from cupy._array import ndarray, unwrap

_TYPES = {"double": np.float64, "int": np.int32, "long long": np.int64}
_HEADER = Path(__file__).with_name("cuda_on_cpu.h")
launches = []  # The name of each kernel launched.


def _signatures(code):
    """Return each kernel's parameters, as the type and whether it is a pointer."""
    found = re.findall(
        r'extern "C" __global__ void (?:__launch_bounds__\(\w+\)\s+)?(\w+)\((.*?)\)', code, re.S
    )
    parameter = r"\s*(?:const )?(double|int|long long) (\*?)\w+"
    return {
        name: [re.fullmatch(parameter, p).groups() for p in text.split(",")] for name, text in found
    }


def _launcher(name, parameters):
    values = (
        f"({kind} *)a[{k}]" if star else f"*({kind} *)a[{k}]"
        for k, (kind, star) in enumerate(parameters)
    )
    return (
        f'extern "C" int launch_{name}(int blocks, int threads, int reverse, void **a) {{ return '
        f"harness::launch(blocks, threads, reverse, [=] {{ {name}({', '.join(values)}); }}); }}\n"
    )


@functools.cache
def _library(code):
    text = (
        _HEADER.read_text("utf-8")
        + code
        + "".join(_launcher(*s) for s in _signatures(code).items())
    )
    folder = Path(os.environ.get("FAKE_GPU_CACHE") or tempfile.mkdtemp())
    path = folder / f"{hashlib.sha256(text.encode()).hexdigest()[:16]}.so"
    if not path.exists():
        partial = path.with_suffix(f".{os.getpid()}")
        flags = ["-std=c++17", "-O2", "-march=native", "-fcf-protection=none", "-shared", "-fPIC"]
        flags += ["-fno-semantic-interposition", "-Wl,-Bsymbolic"]  # libc has an `advance` too.
        command = ["g++", *flags, "-x", "c++", "-", "-o", partial]
        built = subprocess.run(command, input=text, capture_output=True, encoding="utf-8")
        if built.returncode:
            raise cuda.CompileException(built.stderr)
        partial.replace(path)
    return ctypes.CDLL(str(path))


class RawModule:
    def __init__(self, *, code, options=()):
        if not isinstance(options, tuple):
            raise TypeError("options must be a tuple")
        self._code = code

    def get_function(self, name):
        cuda.require_driver()
        if cuda.has_fault("no-compiler"):
            raise cuda.CompileException("nvrtc: error: invalid value for --gpu-architecture")
        function = getattr(_library(self._code), f"launch_{name}")
        return functools.partial(_launch, name, function, _signatures(self._code)[name])


def _launch(name, function, parameters, grid, block, arguments):
    assert all(isinstance(part, tuple) for part in (grid, block, arguments))
    [blocks], [threads] = grid, block
    assert 0 < blocks < 2**31 and 0 < threads <= 1024
    assert len(arguments) == len(parameters), f"{name} takes {len(parameters)} arguments"
    values = []
    for k, (value, (kind, star)) in enumerate(zip(arguments, parameters, strict=True)):
        assert isinstance(value, ndarray if star else np.generic), f"argument {k} of {name}"
        values.append(np.asarray(unwrap(value)))
        assert values[-1].dtype == _TYPES[kind], f"argument {k} of {name} must be {kind}"
        assert values[-1].flags.c_contiguous, f"argument {k} of {name} has strides"
    launches.append(name)
    if cuda.has_fault("hangs"):
        time.sleep(600)
    pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
    if function(blocks, threads, cuda.has_fault("reverse"), pointers):
        raise cuda.CUDARuntimeError(f"the threads of {name} did not all reach the same barrier")
    rows = values[0].shape[-1]
    if name == "fill_rows" and (
        cuda.has_fault("wrong") or (cuda.has_fault("wrong-later") and rows != 400)
    ):
        values[-1] **= 30
