"""Run `krkgpu survey` on a host without changing any of its packages.

    python3 -m pip install --no-deps --upgrade --target FOLDER WHEEL_OR_GIT_URL
    python3 FOLDER/krkgpu/cli/bootstrap.py [--cuda 12|13] [options of krkgpu survey]

This is a script, and imports only the standard library, since nothing else need be installed yet.
It adds to FOLDER just the dependencies that the host lacks. With --target, pip alone would add all
of them, and a second NumPy or SciPy would hide the one that the host's CuPy and cuML work with.
"""

import argparse
import importlib.util
import json
import os
import runpy
import subprocess
import sys
import venv
from importlib import metadata
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[2]
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
INSTALL = ["install", "--quiet", "--root-user-action=ignore"]  # Colab's user is root.


def main() -> int:
    parser = argparse.ArgumentParser(
        description="Install what this host lacks into krkgpu's own folder, and survey the host.",
        epilog="Other options go to `krkgpu survey`.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--cuda", choices=["12", "13"], help="also install CuPy and cuML, for this major version"
    )
    options, survey_options = parser.parse_known_args()
    # With --target, pip leaves the metadata of earlier versions in the folder.
    version = runpy.run_path(str(FOLDER / "krkgpu" / "support" / "version.py"))["__version__"]
    metadata_folder = FOLDER / f"krkgpu-{version}.dist-info"
    if not metadata_folder.is_dir():
        parser.error("this copy of krkgpu was not installed by pip; run `krkgpu survey` instead")
    requirements = metadata.Distribution.at(metadata_folder).requires or []

    if not options.cuda and importlib.util.find_spec("cupy") is None:
        print("This Python has no CuPy. To install it too, add --cuda 12 or --cuda 13.", flush=True)
    try:
        if options.cuda:
            python, import_path = install_with_cuda(requirements, options.cuda), str(FOLDER)
        else:
            python, import_path = sys.executable, install_missing(requirements)
    except subprocess.CalledProcessError:
        print("error: pip could not install krkgpu's dependencies; see above", file=sys.stderr)
        return 1
    command = [python, "-P", "-m", "krkgpu", "survey", *survey_options]
    return subprocess.run(command, env={**os.environ, "PYTHONPATH": import_path}).returncode


def install_missing(requirements: list[str]) -> str:
    """Install what the host lacks, or has too old. Return the PYTHONPATH that finds it all."""
    target = FOLDER / f"dependencies-{sys.implementation.cache_tag}"
    folders = [str(FOLDER), str(target), os.environ.get("PYTHONPATH", "")]
    import_path = os.pathsep.join(filter(None, folders))
    plan = subprocess.run(
        [*PIP, *INSTALL, "--dry-run", "--report", "-", *requirements],
        env={**os.environ, "PYTHONPATH": import_path, "PYTHONIOENCODING": "utf-8"},
        stdout=subprocess.PIPE,
        check=True,
    )
    packages = [entry["metadata"] for entry in json.loads(plan.stdout)["install"]]
    if missing := [f"{package['name']}=={package['version']}" for package in packages]:
        print(f"Installing into {target}: {', '.join(missing)}", flush=True)
        options = ["--no-deps", "--upgrade", "--target", str(target)]
        subprocess.run([*PIP, *INSTALL, *options, *missing], check=True)
    return import_path


def install_with_cuda(requirements: list[str], major: str) -> str:
    """Install everything into a new environment, and return its Python.

    CuPy looks for NVIDIA's libraries only in an environment's own packages, so a plain folder
    would not do. The host's pip gives the environment the newest pip, so no ensurepip is needed.
    An old pip would download one CUDA toolkit after another in search of a set that fits.
    """
    target = FOLDER / f"cuda{major}-{sys.implementation.cache_tag}"
    venv.create(target, symlinks=os.name != "nt")
    python = target / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    # pip takes a requirement whose marker is true with no extra asked for.
    wanted = [text.replace(f"extra == 'cuda{major}'", "extra == ''") for text in requirements]
    print(f"Installing CuPy, cuML and the rest into {target}. They take several GB.", flush=True)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run([*PIP, "--python", str(python), *INSTALL, "pip"], env=environment, check=True)
    subprocess.run([str(python), "-m", "pip", *INSTALL, *wanted], env=environment, check=True)
    return str(python)


if __name__ == "__main__":
    sys.exit(main())
