"""scikit-learn's own tests, with our classes in place of its own."""

import os
import re
import subprocess
import sys

import pytest

from tests.support import ROOT

# Each asks for the very point at which LIBSVM stops.
EXCEPTED = [
    "test_precomputed",
    "test_svc_clone_with_callable_kernel",
    "(test_svm_with_infinite_C and SVR)",
]


def batches_solved(module, **environment):
    """Run a module's tests, which must pass."""
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "tests.swap_classes",
        "-p",
        "no:cacheprovider",
    ]
    command += ["--disable-warnings", "--tb=short", "-k", f"not ({' or '.join(EXCEPTED)})"]
    done = subprocess.run(
        [*command, "--pyargs", f"sklearn.{module}"],
        capture_output=True,
        text=True,
        env={**os.environ, "PYTHONPATH": str(ROOT), **environment},
    )
    assert done.returncode == 0, done.stdout[-5000:]
    return int(re.search(r"krkgpu solved (\d+)", done.stdout)[1])


@pytest.mark.slow
@pytest.mark.parametrize(
    "module", ["model_selection.tests.test_search", "svm.tests.test_svm", "svm.tests.test_sparse"]
)
def test_they_pass_and_our_solver_does_the_fits(module):
    assert batches_solved(module) >= 20


@pytest.mark.slow
@pytest.mark.parametrize("module", ["svm.tests.test_svm", "tests.test_multiclass"])
def test_some_of_them_pass_under_the_patch_too(module):
    assert batches_solved(module, PATCH="1") >= 20
