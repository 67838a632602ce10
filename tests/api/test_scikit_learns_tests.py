"""scikit-learn's own tests, with our classes in place of its own."""

import os
import re
import subprocess
import sys

import pytest

from tests.support import ROOT

# Each asks for the very point at which LIBSVM stops.
EXCEPTED = ["test_precomputed", "test_svc_clone_with_callable_kernel"]


def run_tests(plug_in, *modules, excepted=EXCEPTED):
    """Return what pytest has printed."""
    command = [sys.executable, "-m", "pytest", "-q", "-p", plug_in, "-p", "no:cacheprovider"]
    command += ["--disable-warnings", "--tb=short", "-k", f"not ({' or '.join(excepted)})"]
    done = subprocess.run(
        [*command, "--pyargs", *modules],
        capture_output=True,
        text=True,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
    )
    assert done.returncode == 0, done.stdout[-5000:]
    return done.stdout


@pytest.mark.parametrize(
    "module", ["model_selection.tests.test_search", "svm.tests.test_svm", "svm.tests.test_sparse"]
)
def test_they_pass_and_our_solver_does_the_fits(module):
    printed = run_tests("tests.swap_classes", f"sklearn.{module}")
    assert int(re.search(r"krkgpu solved (\d+)", printed)[1]) >= 20
