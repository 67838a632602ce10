"""A model that scikit-learn has fitted predicts with our code, under the patch and in a search."""

import numpy as np
import pytest
from sklearn import svm
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import krkgpu
from krkgpu.estimators import solving
from tests.estimators.test_nu import KINDS, data_for, scores_of


@pytest.fixture
def scorers(monkeypatch):
    """Those of ours that are made."""
    made, usual = [], solving.Scorer
    monkeypatch.setattr(solving, "Scorer", lambda *given: made.append(given) or usual(*given))
    return made


@pytest.mark.parametrize("kind", KINDS)
def test_under_the_patch(kind, scorers):
    x, y = data_for(kind, 200, classes=3)
    model = getattr(svm, kind)().fit(x, y)
    expected, labels = scores_of(model, x + 0.1), model.predict(x + 0.1)
    krkgpu.patch_sklearn()
    try:
        assert scores_of(model, x + 0.1) == pytest.approx(expected, abs=1e-9)
        assert model.predict(x + 0.1) == pytest.approx(labels, abs=1e-9)
    finally:
        krkgpu.unpatch_sklearn()
    assert len(scorers) == 2


def test_through_a_search(scorers):
    x, y = data_for("SVC", 200)
    search = krkgpu.GridSearchCV(make_pipeline(StandardScaler(), svm.SVC()), {"svc__C": [1]})
    best = search.fit(x, y).best_estimator_
    scorers.clear()
    assert np.array_equal(search.predict(x), best.predict(x)) and len(scorers) == 1
    assert search.score(x, y) == best.score(x, y) and len(scorers) == 2
    assert type(best[-1]) is svm.SVC and not hasattr(search, "predict_proba")
