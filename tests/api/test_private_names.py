"""A scikit-learn whose private names have changed."""

import pkgutil
import subprocess
import sys

import pytest
from sklearn import model_selection, svm
from sklearn.datasets import load_iris

import krkgpu
from krkgpu.api import sklearn_private
from tests.support import ROOT

X, Y = load_iris(return_X_y=True)
GRID = {"C": [1, 30]}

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


@pytest.fixture
def checked_afresh():
    def forget():
        for check in ("can_replace_libsvm", "can_run_searches", "_private"):
            getattr(sklearn_private, check).cache_clear()

    forget()
    yield
    krkgpu.unpatch_sklearn()
    forget()


@pytest.mark.parametrize("gone", [*sklearn_private.FIT_NAMES, *sklearn_private.SEARCH_NAMES])
def test_each_name_in_turn_can_go(checked_afresh, monkeypatch, capsys, gone):
    """scikit-learn itself needs most of them, so they are hidden only from us."""
    resolve = pkgutil.resolve_name
    monkeypatch.setattr(
        pkgutil, "resolve_name", lambda name: resolve(name.replace(gone, "no:name"))
    )
    expected = model_selection.GridSearchCV(svm.SVC(), GRID, cv=2).fit(X, Y).best_score_
    is_for_searches = gone in sklearn_private.SEARCH_NAMES

    assert krkgpu.SVC().fit(X, Y).accelerated_ == is_for_searches
    ours = krkgpu.GridSearchCV(svm.SVC(), GRID, cv=2).fit(X, Y)
    assert ours.best_score_ == expected and not ours.accelerated_.any()
    krkgpu.patch_sklearn()
    assert model_selection.GridSearchCV(svm.SVC(), GRID, cv=2).fit(X, Y).best_score_ == expected
    [line] = capsys.readouterr().err.splitlines()
    assert f"has changed {gone.rpartition(':')[2]}, so its own code runs" in line


def test_a_fitted_attribute_can_go(checked_afresh, monkeypatch, capsys):
    monkeypatch.setattr(sklearn_private, "FITTED_NAMES", ("_gamma", "_renamed"))
    model = krkgpu.SVC().fit(X, Y)
    assert not model.accelerated_ and model.score(X, Y) == svm.SVC().fit(X, Y).score(X, Y)
    assert "has changed _renamed" in capsys.readouterr().err
