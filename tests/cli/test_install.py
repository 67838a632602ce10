"""The package as users get it, away from the checkout."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from krkgpu.solver.cpu.build import Target
from tests.support import ROOT, SMALL, copy_folder, needs, posix_only, stored


def run(*command, **environment):
    done = subprocess.run(
        [*map(str, command)], capture_output=True, env={**os.environ, **environment}, timeout=400
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done


def write_sdist(folder):
    ignored = shutil.ignore_patterns("__pycache__", "lib")
    copy_folder(ROOT / "krkgpu", folder / "krkgpu", ignore=ignored)
    for name in ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    project = folder / "pyproject.toml"
    lacking = project.read_text("utf-8").replace('"numpy>=', '"lacking", "numpy>=', 1)
    project.write_text(lacking, "utf-8")  # No host has that package.
    hatchling = [sys.executable, "-m", "hatchling", "build", "-t", "sdist"]
    subprocess.run(hatchling, cwd=folder, check=True)
    [sdist] = folder.glob("dist/krkgpu-*.tar.gz")
    return sdist


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """It is built from a git URL, of a repository that has only what the sdist has."""
    needs(importlib.util.find_spec("hatchling") and shutil.which("git"), "hatchling or git")
    folder = tmp_path_factory.mktemp("install")
    shutil.unpack_archive(write_sdist(folder / "source"), folder)
    [source] = folder.glob("krkgpu-*")
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in (["init"], ["add", "."], ["commit", "-m", "Test"]):
        run(*git, *step)
    options = ["--no-deps", "--no-build-isolation", "--wheel-dir", folder]
    run(sys.executable, "-m", "pip", "wheel", *options, f"git+{source.as_uri()}")
    [built] = folder.glob("krkgpu-*-py3-none-*.whl")
    return built


def install(what, site):
    options = ["--no-deps", "--no-index", "--no-compile", "--target", site]
    run(sys.executable, "-m", "pip", "install", *options, what)
    ask = "import krkgpu; print(krkgpu.__file__)"
    assert str(site) in run(sys.executable, "-c", ask, PYTHONPATH=str(site)).stdout.decode()
    assert list((site / "krkgpu" / "solver" / "gpu").rglob("*.cu"))


@pytest.mark.slow
def test_from_a_git_url_on_an_ascii_console(wheel, tmp_path, benchmark_folder):
    site = tmp_path / "site"
    install(wheel, site)
    [program] = (site / "bin").iterdir()
    installed = set(site.rglob("*"))
    arguments = ["run", *SMALL, "--folds", 2, "--backend", "batch-cpu", "--out", "résultats"]
    environment = {"PYTHONIOENCODING": "ascii", "PYTHONDONTWRITEBYTECODE": "1", "CXX": "false"}
    done = run(program, *arguments, PYTHONPATH=str(site), **environment)
    assert b"r\\xe9sultats" in done.stdout and set(site.rglob("*")) == installed
    [ours], expected = stored("résultats")["runs"], stored(benchmark_folder[0])["runs"][0]
    assert ours["stages"][0] == expected["stages"][0]


def survey_recipes():
    """Return the Colab cell and the shell command of the manual."""
    page = (ROOT / "docs" / "gpu.md").read_text("utf-8")
    blocks = re.findall(r"```(python|sh)\n(.*?)```", page, re.DOTALL)
    recipes = {language: code for language, code in blocks if "bootstrap.py" in code}
    return recipes["python"], recipes["sh"].strip()


def test_the_colab_cell_runs_the_same_command_and_downloads_its_file():
    cell, command = survey_recipes()
    assert f"\n!{command.replace('$SOURCE', '{SOURCE}')} --force\n" in cell
    assert 'files.download("krkgpu-survey.json")' in cell
    compile(cell.replace("\n!", "\n#"), "cell", "exec")


def write_empty_wheel(name):
    with zipfile.ZipFile(f"{name}-1.0-py3-none-any.whl", "w") as wheel:
        folder = f"{name}-1.0.dist-info"
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\nRequires-Dist: numpy\n"
        wheel.writestr(f"{folder}/METADATA", metadata)
        wheel.writestr(f"{folder}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{folder}/RECORD", "")


@pytest.mark.slow
@posix_only
def test_the_manuals_command_adds_only_what_the_host_lacks(wheel):
    write_empty_wheel("lacking")
    target = Target.here()
    names = {Path(name).name for name in zipfile.ZipFile(wheel).namelist()}
    assert {target.file_of(name) for name in target.instruction_sets} <= names
    assert "interface.cpp" not in names and not wheel.name.endswith("-any.whl")
    Path("krkgpu-survey.json").touch()  # The survey starts, and refuses to replace this.
    environment = {
        **os.environ,
        "SOURCE": str(wheel),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": "",
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(Path.cwd()),
        "PIP_COMPILE": "false",
    }
    done = subprocess.run(survey_recipes()[1], shell=True, env=environment, capture_output=True)
    assert b"error: krkgpu-survey.json already exists" in done.stderr, done.stderr
    installed = [path.name.split("-")[0] for path in Path("krkgpu-survey").rglob("*.dist-info")]
    assert sorted(installed) == ["krkgpu", "lacking"]


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from krkgpu.cli.main import main; main(['run', '--help']); print(*sys.modules)"
    )
    printed = run(sys.executable, "-c", code, PYTHONPATH=str(ROOT)).stdout.decode().split()
    assert "--train-size" in printed
    assert not {"numpy", "sklearn", "matplotlib", "pandas", "cupy"} & set(printed)
