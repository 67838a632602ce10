"""Compiling the C++ core into shared libraries, one for each instruction set.

The build backend runs this before anything is installed, so it uses only the standard library.
"""

import hashlib
import importlib.util
import os
import platform
import runpy
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

_SOLVER = Path(__file__).resolve().parents[1]
SOURCES = _SOLVER / "core"  # A checkout has this folder, and a wheel does not.
LIBRARIES = _SOLVER / "cpu" / "lib"
PROCESSOR = "processor"  # The library that says which instruction set to load.

# The options for each instruction set, from the lowest up, by architecture.
_INSTRUCTION_SETS: dict[str, dict[str, list[str]]] = {
    "x86_64": {
        "baseline": [],
        "avx2": ["-mavx2", "-mfma"],
        "avx512": ["-mavx2", "-mfma", "-mavx512f", "-mavx512dq", "-mavx512vl"],
    },
    "aarch64": {"neon": []},
}
_ARCHITECTURE_OF = {"amd64": "x86_64", "arm64": "aarch64"}
LANGUAGE = ["-std=c++17", "-fno-exceptions", "-fno-rtti"]
# The core fuses a product with a sum only where it says so, which keeps its results repeatable.
_CODE = ["-O2", "-ffp-contract=off", "-fno-math-errno", "-fvisibility=hidden", "-g0"]
_OLDEST_MACOS = "11.0"


class BuildError(Exception):
    """The core could not be compiled."""


class Target(NamedTuple):
    """The machines that a library is for."""

    system: str  # As sys.platform.
    architecture: str

    @classmethod
    def here(cls) -> "Target":
        # Windows on ARM reports its own processor, even to a Python for x86-64.
        is_windows = sys.platform == "win32"
        name = sysconfig.get_platform().removeprefix("win-") if is_windows else platform.machine()
        return cls(sys.platform, _ARCHITECTURE_OF.get(name, name))

    @property
    def instruction_sets(self) -> dict[str, list[str]]:
        return _INSTRUCTION_SETS.get(self.architecture, {"baseline": []})

    @property
    def wheel_platform(self) -> str:
        if self.system == "darwin":
            name = "arm64" if self.architecture == "aarch64" else self.architecture
            return f"macosx_{_OLDEST_MACOS.replace('.', '_')}_{name}"
        return sysconfig.get_platform().replace("-", "_").replace(".", "_")

    def file_of(self, library: str) -> str:
        """Return the file name of PROCESSOR, or of the core for an instruction set."""
        suffix = "dll" if self.system == "win32" else "so"
        return f"{library}-{self.system}-{self.architecture}.{suffix}"


class Compiler(NamedTuple):
    """The commands that compile C++, and that link it without a C++ runtime library."""

    compile: list[str]
    link: list[str]


def installed_compiler() -> Compiler | None:
    """Return the compiler that CXX names, or else GCC or Clang if one works here.

    On Windows only CXX counts. GCC there misaligns wide registers on the stack, and Clang may need
    a Visual Studio that is not installed.
    """
    if named := os.environ.get("CXX"):
        command = shlex.split(named, posix=sys.platform != "win32")
        return Compiler(command, command)
    for name in () if sys.platform == "win32" else ("g++", "clang++"):
        if shutil.which(name) and _knows_cpp17(name):
            unused = "-Wl,-dead_strip_dylibs" if sys.platform == "darwin" else "-Wl,--as-needed"
            return Compiler([name], [name, unused])
    return None


def _knows_cpp17(compiler: str) -> bool:
    """macOS has a stub for a compiler that is not installed, and Clang may lack C++'s headers."""
    command = [compiler, *LANGUAGE, "-fsyntax-only", "-x", "c++", "-"]
    source = b"#include <cstddef>\nstd::byte byte;\n"
    return subprocess.run(command, input=source, capture_output=True).returncode == 0


def zig(target: Target) -> Compiler:
    """Return the Clang of the package ziglang. Given a target, it assumes no newer processor."""
    systems = {"linux": "linux-gnu", "darwin": f"macos.{_OLDEST_MACOS}", "win32": "windows-gnu"}
    system = systems[target.system]
    if target.system == "linux" and platform.libc_ver()[0] != "glibc":
        system = "linux-musl"
    program = [sys.executable, "-m", "ziglang"]
    options = ["-target", f"{target.architecture}-{system}"]
    return Compiler([*program, "c++", *options], [*program, "cc", *options, "-s"])


def find_compiler() -> Compiler:
    if compiler := installed_compiler():
        return compiler
    if importlib.util.find_spec("ziglang"):
        return zig(Target.here())
    raise BuildError("there is no C++ compiler; install GCC or Clang, or run: pip install ziglang")


def write_method_header(folder: Path) -> None:
    """Write method.h, which gives the constants of solver/method.py to the C++."""
    types = {int: "std::int64_t", float: "double"}
    constants = runpy.run_path(str(_SOLVER / "method.py"))
    lines = ["#pragma once", "#include <cstdint>", "namespace krkgpu {"]
    for name, value in constants.items():
        if name.isupper():
            lines.append(f"constexpr {types[type(value)]} {name} = {value!r};")
    (folder / "method.h").write_text("\n".join([*lines, "}", ""]), encoding="utf-8")


def compile_library(
    source: Path, output: Path, options: Sequence[str], compiler: Compiler, target: Target
) -> None:
    """Compile one file into a shared library. The output appears whole, or not at all."""
    options = [*_CODE, *options]
    if target.system != "win32":
        options.append("-fPIC")
    if target.system == "darwin":
        options.append(f"-mmacosx-version-min={_OLDEST_MACOS}")
    with tempfile.TemporaryDirectory(dir=output.parent) as name:
        folder = Path(name)
        write_method_header(folder)
        code, library = folder / "code.o", folder / output.name
        headers = [f"-I{folder}", f"-I{SOURCES}"]
        _run([*compiler.compile, *LANGUAGE, *options, *headers, "-c", source, "-o", code])
        _run([*compiler.link, *options, "-shared", code, "-o", library])
        library.replace(output)


def _run(command: list[str | Path]) -> None:
    try:
        subprocess.run(command, check=True, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise BuildError(f"the compiler {command[0]} cannot be run: {error.strerror}") from error
    except subprocess.CalledProcessError as error:
        raise BuildError(f"the compiler {command[0]} failed:\n{error.stderr}") from error


def build(library: str, folder: Path, compiler: Compiler, target: Target) -> Path:
    """Build PROCESSOR, or the core for an instruction set, and return its file."""
    folder.mkdir(exist_ok=True)
    output = folder / target.file_of(library)
    if library == PROCESSOR:
        compile_library(SOURCES / "processor.cpp", output, [], compiler, target)
    else:
        options = target.instruction_sets[library]
        compile_library(SOURCES / "interface.cpp", output, options, compiler, target)
    return output


def build_all(folder: Path, compiler: Compiler, target: Target) -> list[Path]:
    """Build all that a wheel holds, side by side."""
    names = [*target.instruction_sets, PROCESSOR]
    with ThreadPoolExecutor(len(names)) as pool:
        return list(pool.map(lambda name: build(name, folder, compiler, target), names))


def update(library: str) -> None:
    """In a checkout, build a library again unless it was built from the present sources."""
    digest = hashlib.sha256()
    for path in [*sorted(SOURCES.iterdir()), _SOLVER / "method.py", Path(__file__)]:
        digest.update(path.read_bytes())
    target = Target.here()
    output = LIBRARIES / target.file_of(library)
    stamp = output.with_suffix(".sha256")
    if not (output.exists() and stamp.exists() and stamp.read_bytes() == digest.digest()):
        build(library, LIBRARIES, find_compiler(), target)
        stamp.write_bytes(digest.digest())


def update_all() -> None:
    names = [*Target.here().instruction_sets, PROCESSOR]
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(update, names))
