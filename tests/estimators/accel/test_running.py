"""python -m krkgpu.accel, and the extension for notebooks."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, needs, posix_only

ENVIRONMENT = {**os.environ, "PYTHONPATH": str(ROOT)}
ACCEL = ["-m", "krkgpu.accel"]


def python(*words):
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True, env=ENVIRONMENT)
    return done.returncode, done.stdout, done.stderr


def script(text, name="folder/script.py"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text, "utf-8")
    return name


SHOW = """
import atexit, pickle, sys, neighbour
class Own: pass
print(__name__, __file__, sys.argv, sys.path[:2], "numpy" in sys.modules)
"""


@pytest.mark.parametrize(
    "ending",
    [
        "atexit.register(lambda: print(pickle.dumps(Own())))",
        "sys.exit(7)",
        "sys.exit('no')",
        "def f(): 1 / 0\nf()",
        "raise KeyboardInterrupt",
        "(",
    ],
)
def test_a_script_runs_as_python_would_run_it(ending):
    script("", "folder/neighbour.py")
    words = [script(SHOW + ending), "-v", "--help", "é b"]
    assert python(*ACCEL, *words) == python(*words)


def test_so_do_a_module_and_a_folder():
    script("import sys; print(__name__, __package__, sys.argv, sys.path[0])", "tool/__main__.py")
    assert python(*ACCEL, "-m", "tool", "-m", "x") == python("-m", "tool", "-m", "x")
    assert python(*ACCEL, "tool")[1].startswith("__main__")


@pytest.mark.parametrize("words", [[], ["-v"], ["-m"], ["absent.py"], ["-x"], ["-m", "absent"]])
def test_a_wrong_command_gets_one_line(words):
    status, out, errors = python(*ACCEL, *words)
    assert status and not out and errors.startswith("error: ") and errors.count("\n") == 1


FITS = """
import sys
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier
X, y = load_iris(return_X_y=True)
GridSearchCV(DecisionTreeClassifier(), {"max_depth": [2]}).fit(X, y)
print("krkgpu.solver.solve" in sys.modules)
cross_val_score(SVC(C=30), X, y, n_jobs=2)
GridSearchCV(SVC(C=30), {"kernel": ["rbf", "sigmoid"]}, cv=3).fit(X, y)
SVR().fit(X, y)
"""


@pytest.mark.slow
def test_the_table_counts_every_fit_also_in_workers():
    status, out, errors = python(*ACCEL, "-v", script(FITS))
    assert (status, out) == (0, "False\n")
    assert [" ".join(line.split()) for line in errors.splitlines()] == [
        "Estimator Fits Made by",
        "SVC 9 krkgpu",
        "SVR 1 krkgpu",
        "SVC 3 scikit-learn, for its kernel",
    ]


def test_without_the_option_it_prints_nothing():
    logging = "import logging; logging.basicConfig(level='INFO')"
    assert python(*ACCEL, script(logging + FITS.replace(", n_jobs=2", ""))) == (0, "False\n", "")


def test_importing_krkgpu_patches_nothing():
    check = "import krkgpu, krkgpu.accel, sklearn.svm as s; krkgpu.SVC\n"
    check += "print('_dense_fit' in vars(s.SVC))"
    assert python("-c", check)[1] == "False\n"


def test_the_extension_in_a_real_kernel():
    try:
        from jupyter_client.manager import start_new_kernel
    except ImportError:
        needs(False, "ipykernel")
    manager, client = start_new_kernel(env=ENVIRONMENT)
    fit = "assert hasattr(SVC().fit([[0], [1], [3]], [0, 1, 1]), 'accelerated_') == "
    cells = ["from sklearn.svm import SVC", "%load_ext krkgpu.accel", fit + "True"]
    cells += ["%unload_ext krkgpu.accel", fit + "False"]
    try:
        replies = [client.execute_interactive(cell, timeout=120) for cell in cells]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert [reply["content"]["status"] for reply in replies] == ["ok"] * len(cells)


IN_PROCESSES = """
import multiprocessing, sys
from sklearn.svm import LinearSVC, NuSVC, OneClassSVM, SVC
X, y = [[0.0], [1], [2], [4], [5], [7]], [0, 0, 0, 1, 1, 1]
def fit(nu):
    return NuSVC(nu=nu).fit(X, y).accelerated_
if __name__ == "__main__":
    with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
        print(pool.map(fit, [0.3, 0.5]))
    OneClassSVM(nu=0.4).fit(X), LinearSVC().fit(X, y), SVC(kernel="sigmoid").fit(X, y)
"""


@pytest.mark.parametrize("method", ["spawn", pytest.param("forkserver", marks=posix_only)])
def test_new_processes_are_patched_and_every_fallback_is_named(method):
    status, out, errors = python(*ACCEL, "-v", script(IN_PROCESSES), method)
    assert (status, out) == (0, "[True, True]\n"), errors
    lines = {" ".join(line.split()) for line in errors.splitlines()}
    assert {"NuSVC 2 krkgpu", "OneClassSVM 1 krkgpu", "SVC 1 scikit-learn, for its kernel"} < lines
    assert any(line.startswith("LinearSVC 1 scikit-learn, for") for line in lines)
