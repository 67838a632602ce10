"""RawModule on the CPU harness. Unlike CuPy, it checks a launch against the kernel's signature.

With `watch` in FAKE_GPU, every access to memory is checked for races, and reads are counted.
"""

import ctypes
import functools
import hashlib
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cupy import cuda
from cupy._array import ndarray, unwrap

_TYPES = {"double": np.float64, "int": np.int32, "long long": np.int64}
_HERE = Path(__file__).parent
_FLAGS = ["-std=c++17", "-O2", "-march=native", "-fcf-protection=none", "-fPIC", f"-I{_HERE}"]
_FLAGS += ["-fvisibility=hidden"]  # libc has an `advance` too.
_WATCH = ["-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0"]
_WATCH += ["-fno-tree-vectorize", "-fno-tree-loop-distribute-patterns"]  # One hook for each access.
_SHARED_WITHOUT_ASKING = 48 * 1024


class Launch(NamedTuple):
    """With the counts on the critical path of its slowest block."""

    name: str
    blocks: int
    threads: int
    shared_bytes: int
    barriers: int
    exchanges: int
    reads: int


launches = []


def _signatures(code):
    """Return each kernel's parameters, as the type and whether it is a pointer."""
    found = re.findall(
        r'extern "C" __global__ void (?:__launch_bounds__\(.*?\)\s+)?(\w+)\((.*?)\)', code, re.S
    )
    parameter = r"\s*(?:const )?(double|int|long long) (\*?)\w+"
    return {
        name: [re.fullmatch(parameter, p).groups() for p in text.split(",")] for name, text in found
    }


def _launcher(name, parameters):
    values = ", ".join(
        f"({kind} *)a[{k}]" if star else f"*({kind} *)a[{k}]"
        for k, (kind, star) in enumerate(parameters)
    )
    return f"""
        __attribute__((no_sanitize_thread))
        static void call_{name}(char **a) {{ {name}({values}); }}
        extern "C" __attribute__((visibility("default"), no_sanitize_thread)) const char *
        launch_{name}(int blocks, int threads, int shared, int reverse, char **starts, char **ends,
                      harness::Path *longest) {{
            harness::Launch it{{blocks, threads, shared, reverse, {len(parameters)}, starts, ends}};
            return harness::launch(it, call_{name}, longest);
        }}"""


@functools.cache
def _built(text, *flags):
    """Return the file that g++ makes of this source, if any, and these flags."""
    folder = Path(os.environ.get("FAKE_GPU_CACHE") or tempfile.mkdtemp())
    headers = [path.read_bytes() for path in sorted(_HERE.glob("*.h"))]
    path = folder / hashlib.sha256(repr((text, flags, headers)).encode()).hexdigest()[:16]
    if not path.exists():
        partial = path.with_suffix(f".{os.getpid()}")
        source = ["-c", "-x", "c++", "-"] if text else []
        command = ["g++", *_FLAGS, *flags, *source, "-o", partial]
        built = subprocess.run(command, input=text, capture_output=True, encoding="utf-8")
        if built.returncode:
            raise cuda.CompileException(built.stderr)
        partial.replace(path)
    return str(path)


@functools.cache
def _library(code, watch, unoptimised):
    text = '#include "cuda_on_cpu.h"\n' + code.replace("extern __shared__", "extern")
    text += "".join(_launcher(*signature) for signature in _signatures(code).items())
    flags = list(_WATCH) if watch else []
    if unoptimised:  # That compiles sooner.
        flags.append("-O1")
    harness = [_built(path.read_text("utf-8")) for path in sorted(_HERE.glob("*.cpp"))]
    return ctypes.CDLL(_built("", "-shared", _built(text, *flags), *harness))


class RawModule:
    def __init__(self, *, code, options=()):
        if not isinstance(options, tuple):
            raise TypeError("options must be a tuple")
        self._code = code

    def get_function(self, name):
        cuda.require_driver()
        if cuda.has_fault("no-compiler"):
            raise cuda.CompileException("nvrtc: error: invalid value for --gpu-architecture")
        return RawKernel(self._code, name)


class RawKernel:
    def __init__(self, code, name):
        library = _library(code, cuda.has_fault("watch"), cuda.has_fault("unoptimised"))
        self._function = getattr(library, f"launch_{name}")
        self._function.restype = ctypes.c_char_p
        self._name, self._parameters = name, _signatures(code)[name]
        self.max_dynamic_shared_size_bytes = _SHARED_WITHOUT_ASKING

    def __call__(self, grid, block, arguments, *, shared_mem=0):
        assert all(isinstance(part, tuple) for part in (grid, block, arguments))
        name, [blocks], [threads] = self._name, grid, block
        assert 0 < blocks < 2**31 and 0 < threads <= 1024
        most = cuda.Device().attributes["MaxSharedMemoryPerBlockOptin"]
        assert 0 <= shared_mem <= self.max_dynamic_shared_size_bytes <= most
        values = self._checked(arguments)
        cuda.require_sound_gpu()
        if cuda.has_fault("hangs"):
            time.sleep(600)
        pointers, path = ctypes.c_void_p * len(values), (ctypes.c_longlong * 3)()
        starts = pointers(*(value.ctypes.data for value in values))
        ends = pointers(*(value.ctypes.data + value.nbytes for value in values))
        order = cuda.has_fault("reverse")
        if fault := self._function(blocks, threads, shared_mem, order, starts, ends, path):
            raise cuda.CUDARuntimeError(f"{name}: {fault.decode()}")
        launches.append(Launch(name, blocks, threads, shared_mem, *path))
        if name == "fill_matrices" and (
            cuda.has_fault("wrong")
            or cuda.has_fault(f"card-{cuda.runtime.getDevice()}-wrong")
            or (cuda.has_fault("wrong-later") and values[3] != 400)
        ):
            values[-1] **= 30

    def _checked(self, arguments):
        name, values = self._name, []
        assert len(arguments) == len(self._parameters), f"{name} has other arguments"
        for k, (value, (kind, star)) in enumerate(zip(arguments, self._parameters, strict=True)):
            assert isinstance(value, ndarray if star else np.generic), f"argument {k} of {name}"
            assert not star or value.allocator == "cupy", f"argument {k} of {name} is not pooled"
            values.append(np.asarray(unwrap(value)))
            assert values[-1].dtype == _TYPES[kind], f"argument {k} of {name} must be {kind}"
            assert values[-1].flags.c_contiguous, f"argument {k} of {name} has strides"
        return values
