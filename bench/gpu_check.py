"""`make gpu-check`: everything that needs a card, from a bare checkout, into one folder.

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
SMALL_TEST = "tests/solver/test_gpu_card.py::test_small_enough_for_the_sanitizer"


def run_step(folder: Path, name: str, command: list[str]) -> bool:
    print(f"{name} ...", flush=True)
    with (folder / f"{name}.txt").open("wb") as log:
        return (
            subprocess.run(command, cwd=ROOT, stdout=log, stderr=subprocess.STDOUT).returncode == 0
        )


def main() -> int:
    folder = ROOT / "results" / time.strftime("gpu-check-%Y%m%d-%H%M%S")
    folder.mkdir(parents=True)
    sanitizer = shutil.which("compute-sanitizer")
    first_run = ["run", "--quick", "--backend", "batch-gpu", "--out", str(folder / "first-run")]
    benchmark = ["bench", "--certify", "--out", str(folder / "benchmark"), *sys.argv[1:]]
    steps = {"doctor": [*KRKGPU, "doctor"], "first-run": [*KRKGPU, *first_run]}
    steps["tests"] = [*PYTEST, "-m", "gpu", "tests/solver/test_gpu_card.py"]
    for tool in ("memcheck", "racecheck", "synccheck") if sanitizer else ():
        steps[tool] = [str(sanitizer), "--tool", tool, "--error-exitcode", "1", *PYTEST, SMALL_TEST]
    steps["benchmark"] = [*KRKGPU, *benchmark]

    passed = {}
    for name, command in steps.items():
        passed[name] = run_step(folder, name, command)
        if name == "first-run" and not passed[name]:  # Without a card, the tests would only skip.
            print((folder / "first-run.txt").read_text("utf-8", "replace"))
            break
    lines = [f"{name}: {'passed' if ok else 'FAILED'}" for name, ok in passed.items()]
    lines += [] if sanitizer else ["compute-sanitizer: not installed"]
    (folder / "summary.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
    print(*lines, f"Everything is in {folder}", sep="\n")
    return 0 if all(passed.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
