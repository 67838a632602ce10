"""Check the C++ of the core and of its tests: python -m bench.lint_cpp [--fix]

It runs clang-format, the compiler with warnings as errors for each instruction set, and clang-tidy.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from krkgpu.solver.cpu import build

TOOLS = Path(sys.executable).parent
UNITS = [*sorted(build.SOURCES.glob("*.cpp")), Path(__file__).parents[1] / "tests/solver/steps.cpp"]
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wfloat-conversion", "-Werror"]


def commands(headers: Path) -> list[list[str | Path]]:
    files = [*UNITS, *sorted(build.SOURCES.glob("*.h"))]
    style = ["-i"] if "--fix" in sys.argv else ["--dry-run", "--Werror"]
    found: list[list[str | Path]] = [[TOOLS / "clang-format", *style, *files]]
    options = [*build.LANGUAGE, *WARNINGS, f"-I{headers}", f"-I{build.SOURCES}"]
    compiler = build.find_compiler().compile
    instruction_sets = list(build.Target.here().instruction_sets.values())
    for instructions in instruction_sets:
        found.append([*compiler, *options, *instructions, "-fsyntax-only", *UNITS])
    found.append([TOOLS / "clang-tidy", "--quiet", *UNITS, "--", *options, *instruction_sets[-1]])
    return found


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        build.write_method_header(Path(folder))
        return max(abs(subprocess.run(command).returncode) for command in commands(Path(folder)))


if __name__ == "__main__":
    sys.exit(main())
