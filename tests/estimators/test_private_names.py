"""A scikit-learn whose private names have changed."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from krkgpu.estimators import sklearn_private
from tests.support import ROOT, posix_only

WITHOUT_PROBABILITIES = """
from sklearn import model_selection, svm
from sklearn.datasets import load_iris
del svm._base.BaseSVC._dense_predict_proba, svm._base.BaseSVC._sparse_predict_proba
import krkgpu
X, y = load_iris(return_X_y=True)
assert krkgpu.SVC().fit(X, y).accelerated_ and krkgpu.SVR().fit(X, y).accelerated_
assert krkgpu.GridSearchCV(svm.SVC(), {"C": [30]}).fit(X, y).accelerated_.all()
krkgpu.patch_sklearn()
assert svm.SVC(C=30).fit(X, y).accelerated_
assert model_selection.GridSearchCV(svm.SVC(), {"C": [30]}).fit(X, y).accelerated_.all()
"""


def test_without_the_methods_for_probabilities_our_solver_still_fits():
    done = subprocess.run([sys.executable, "-c", WITHOUT_PROBABILITIES], cwd=ROOT, stderr=-1)
    assert (done.returncode, done.stderr) == (0, b"")


NAMES = [
    *(path.rpartition(":")[2].rpartition(".")[2] for path in sklearn_private.SEARCH_NAMES),
    *sklearn_private.LIBSVM_METHODS,
    *sklearn_private.FITTED_NAMES,
    *sklearn_private.SIGMOID_NAMES,
    *("_sparse", "_effective_probability", "_scorers", "_skl_callbacks"),
    *("_metadata_request", "BatchedCalls"),
]


def test_that_list_has_every_private_name_that_we_use():
    source = Path(sklearn_private.__file__).read_text("utf-8")
    used = set(re.findall(r"(?<=[.\":])_[a-z]\w*[^\W_]\b", source))
    # Modules cannot be renamed, and nor can a function that scikit-learn's compiled code imports.
    assert len(used) > 20 and used - set(NAMES) <= {"_base", "_validation", "_align_api_if_sparse"}


@pytest.mark.slow
@posix_only
def test_each_name_in_turn_can_be_renamed():
    script = Path(__file__).with_name("renamed.py")
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path])}
    done = subprocess.run(
        [sys.executable, script, *NAMES],
        capture_output=True,
        text=True,
        env=environment,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    outcomes = dict(zip(NAMES, map(json.loads, done.stdout.splitlines()), strict=True))
    for name, (fits, searches, lines) in outcomes.items():
        assert len(lines) == (0 if searches else 1), (name, lines)
        assert all("has changed" in line and name in line for line in lines)
        assert fits or not searches
    assert outcomes["_dense_predict_proba"] == [True, True, []]
    assert outcomes["_fit_and_score"][:2] == [True, False]
    assert outcomes["_dense_fit"][:2] == outcomes["_n_support"][:2] == [False, False]
