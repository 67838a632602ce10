"""`make gpu-check`: everything that needs a GPU, from a bare checkout, into one folder.

Further arguments go to `krkgpu bench`.
"""

import shutil
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
KRKGPU = [sys.executable, "-m", "krkgpu"]
PYTEST = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider"]
SMALL_TEST = "tests/solver/test_gpu_real.py::test_small_enough_for_the_sanitizer"


def files_with_gpu_tests() -> list[str]:
    """Only these are collected, since other files import packages that a GPU host may lack."""
    paths = sorted((ROOT / "tests").rglob("test_*.py"))
    return [str(path) for path in paths if "pytest.mark.gpu" in path.read_text("utf-8")]


def plan(folder: Path, sanitizer: str | None, bench_options: list[str]) -> dict[str, list[str]]:
    """Return the command of each step, by its name."""
    first_run = ["--quick", "--backend", "batch-gpu", "--out", str(folder / "first-run")]
    steps = {
        "doctor": [*KRKGPU, "doctor"],
        "first-run": [*KRKGPU, "run", *first_run],
        "tests": [*PYTEST, "-m", "gpu", *files_with_gpu_tests()],
    }
    if sanitizer:
        for tool in ("memcheck", "racecheck", "synccheck"):
            steps[tool] = [sanitizer, "--tool", tool, "--error-exitcode", "1", *PYTEST, SMALL_TEST]
    benchmark = ["--certify", "--out", str(folder / "benchmark"), *bench_options]
    steps["benchmark"] = [*KRKGPU, "bench", *benchmark]
    return steps


def run_step(folder: Path, name: str, command: list[str]) -> bool:
    print(f"{name} ...", flush=True)
    with (folder / f"{name}.txt").open("wb") as log:
        done = subprocess.run(command, cwd=ROOT, stdout=log, stderr=subprocess.STDOUT)
    return done.returncode == 0


def main() -> int:
    folder = ROOT / "results" / time.strftime("gpu-check-%Y%m%d-%H%M%S")
    folder.mkdir(parents=True)
    sanitizer = shutil.which("compute-sanitizer")

    passed = {}
    for name, command in plan(folder, sanitizer, sys.argv[1:]).items():
        passed[name] = run_step(folder, name, command)
        if name == "first-run" and not passed[name]:  # Without a GPU, the tests would only skip.
            print((folder / "first-run.txt").read_text("utf-8", "replace"))
            break

    lines = [f"{name}: {'passed' if ok else 'FAILED'}" for name, ok in passed.items()]
    if not sanitizer:
        lines.append("compute-sanitizer: not installed")
    summary = "\n".join(lines)
    (folder / "summary.txt").write_text(summary + "\n", encoding="utf-8")
    print(f"{summary}\nEverything is in {folder}")
    return 0 if all(passed.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
