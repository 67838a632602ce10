"""Make the Makefile's virtual environment. It sees this Python's packages if cuML or CuPy is one.

--system-site-packages would show those of the base Python only, which is the wrong one when this
Python is itself a virtual environment.
"""

import importlib.util
import site
import subprocess
import sys
import venv
from pathlib import Path


def main(folder: Path) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 - this runs before anything is installed.
        sys.exit("krkgpu needs Python 3.11 or later; name one, as in: make PYTHON=python3.12")
    venv.create(folder, with_pip=True, symlinks=True)
    found = [name for name in ("cuml", "cupy") if importlib.util.find_spec(name)]
    if not found:
        return
    ask = [folder / "bin" / "python", "-c", "import site; print(site.getsitepackages()[0])"]
    packages = Path(subprocess.check_output(ask, encoding="utf-8").strip())
    theirs = [path for path in sys.path if path in (*site.getsitepackages(), site.USER_SITE)]
    lines = "".join(f"import site; site.addsitedir({path!r})\n" for path in theirs)
    (packages / "gpu_host.pth").write_text(lines, encoding="utf-8")
    print(f"{folder} also sees the packages of {sys.executable}, which has {' and '.join(found)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
