"""The package as users get it, away from the checkout."""

import importlib.util
import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, SMALL, needs, stored


def run(*command, **environment):
    done = subprocess.run(
        [*map(str, command)], capture_output=True, env={**os.environ, **environment}, timeout=400
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done


@pytest.fixture
def source(tmp_path):
    needs(importlib.util.find_spec("hatchling") and shutil.which("git"), "hatchling or git")
    folder = tmp_path / "source"
    shutil.copytree(
        ROOT / "krkgpu", folder / "krkgpu", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    return folder


def install(what, site):
    options = ["--no-deps", "--no-build-isolation", "--no-index", "--no-compile", "--target", site]
    run(sys.executable, "-m", "pip", "install", *options, what)
    ask = "import krkgpu; print(krkgpu.__file__)"
    assert str(site) in run(sys.executable, "-c", ask, PYTHONPATH=str(site)).stdout.decode()
    assert list((site / "krkgpu" / "solver" / "gpu").rglob("*.cu"))


def test_from_a_git_url_on_an_ascii_console(source, tmp_path):
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in (["init"], ["add", "."], ["commit", "-m", "Test"]):
        run(*git, *step)
    site = tmp_path / "site"
    install(f"git+{source.as_uri()}", site)
    [program] = (site / "bin").iterdir()
    arguments = ["run", *SMALL, "--backend", "sklearn", "--out", "résultats"]
    done = run(program, *arguments, PYTHONPATH=str(site), PYTHONIOENCODING="ascii")
    assert b"r\\xe9sultats" in done.stdout and stored("résultats")["runs"][0]["status"] == "ok"


def test_from_a_wheel_with_nowhere_to_cache(source, tmp_path, benchmark_folder):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", source)
    site = tmp_path / "site"
    install(next(tmp_path.glob("*.whl")), site)
    # A file in the place of a folder stops even the superuser from writing there.
    blocked = site / "krkgpu" / "solver" / "cpu" / "__pycache__"
    shutil.rmtree(blocked, ignore_errors=True)
    blocked.touch()
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked / "home"))
    arguments = ["run", *SMALL, "--folds", 2, "--backend", "batch-cpu", "--out", "out"]
    done = run(sys.executable, "-m", "krkgpu", *arguments, PYTHONPATH=str(site), **nowhere)
    assert b"Compiling" in done.stderr and not list(tmp_path.rglob("solver-*.bin"))
    assert (
        stored("out")["runs"][0]["stages"][0] == stored(benchmark_folder[0])["runs"][0]["stages"][0]
    )


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from krkgpu.cli.main import main; main(['run', '--help']); print(*sys.modules)"
    )
    printed = run(sys.executable, "-c", code, PYTHONPATH=str(ROOT)).stdout.decode().split()
    assert "--train-size" in printed
    assert not {"numpy", "numba", "sklearn", "matplotlib", "pandas", "cupy"} & set(printed)
