"""The compiled solver: built once, kept on disk, and loaded without importing Numba."""

import contextlib
import ctypes
import hashlib
import os
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from krkgpu.support.errors import BackendError, log
from krkgpu.support.files import replacing

ENTRY_POINT, PLAIN = "advance", "--plain"
_HERE = Path(__file__).parent
_CONSTANTS = (_HERE.parent / "method.py", _HERE.parents[1] / "svm" / "kernel.py")
_DIGEST_BYTES = 32


@cache
def _processor() -> tuple[str, str]:
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(*_processor(), opt=3, jit=True)


@cache
def load_solver() -> Callable[[int, int, int, int], None]:
    """Return `chain.advance`, which takes its structs' addresses and releases the GIL."""
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(_cached_code()))
    engine.finalize_object()
    prototype = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3, ctypes.c_int64)
    advance = prototype(engine.get_function_address(ENTRY_POINT))
    advance.engine = engine  # type: ignore[attr-defined]  # It owns the code.
    return advance


def cache_files() -> list[Path]:
    """Return the places for the code, the preferred one first. The name covers all its inputs."""
    sources = [path.read_bytes() for path in (*sorted(_HERE.glob("*.py")), *_CONSTANTS)]
    tools = [metadata.version("numba"), metadata.version("llvmlite"), sys.platform, *_processor()]
    name = f"solver-{hashlib.sha256(repr((sources, tools)).encode()).hexdigest()[:16]}.bin"
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen) / name]
    users = os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return [_HERE / "__pycache__" / name, Path(users, "krkgpu", name)]


def _cached_code() -> bytes:
    """A file starts with the digest of the rest, so one that is damaged is built again."""
    paths = cache_files()
    for path in paths:
        with contextlib.suppress(OSError):
            content = path.read_bytes()
            digest, code = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
            if hashlib.sha256(code).digest() == digest:
                return code
    log.info("Compiling batch-cpu, once: this takes about ten seconds.")
    code = build()
    for path in paths:
        with contextlib.suppress(OSError):  # With nowhere to write, every process compiles.
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as stream:
                stream.write(hashlib.sha256(code).digest() + code)
            break
    return code


def build() -> bytes:
    """Compile in a process of its own: by the quick route or, if that fails, by the plain one."""
    command = [sys.executable, "-P", "-m", f"{__package__}.build"]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA_")}
    environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    for route in ([], [PLAIN]):
        done = subprocess.run([*command, *route], capture_output=True, env=environment)
        if done.returncode == 0:
            return done.stdout
        log.debug("%s", errors := done.stderr.decode(errors="replace").strip())
    raise BackendError(f"the solver does not compile ({errors.rpartition(os.linesep)[2]})")
