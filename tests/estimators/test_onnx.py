"""skl2onnx converts our estimators and searches as it does scikit-learn's."""

import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from skl2onnx import to_onnx
from sklearn import model_selection, svm
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import krkgpu
from tests.estimators.test_nu import KINDS, data_for
from tests.support import ROOT


def outputs(model, x, **options):
    x = x.astype(np.float32)
    session = onnxruntime.InferenceSession(to_onnx(model, x[:1], **options).SerializeToString())
    return [each.name for each in session.get_outputs()], session.run(None, {"X": x})


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_an_svm(kind, classes):
    x, y = data_for(kind, 120, classes=classes)
    ours = getattr(krkgpu, kind)().fit(x, y)
    names, found = outputs(ours, x + 0.1)
    stock_names, expected = outputs(ours.to_sklearn(), x + 0.1)
    assert names == stock_names and str(found) == str(expected)
    assert found[0].ravel() == pytest.approx(ours.predict(x + 0.1), abs=1e-4)


@pytest.mark.parametrize("options", [None, {"zipmap": False}])
@pytest.mark.parametrize(
    "search",
    [
        krkgpu.GridSearchCV(svm.SVC(), {"C": [1, 4]}),
        krkgpu.GridSearchCV(make_pipeline(StandardScaler(), krkgpu.SVC()), {"svc__C": [1, 4]}),
        krkgpu.RandomizedSearchCV(krkgpu.SVC(), {"C": [1, 4]}, n_iter=2),
        krkgpu.SVCSearchCV([1, 4], [0.3]),
        make_pipeline(StandardScaler(), krkgpu.SVCSearchCV([1, 4], [0.3])),
    ],
)
def test_a_search_of_classifiers(search, options):
    x, y = data_for("SVC", 120, classes=3)
    _, (labels, _) = outputs(search.fit(x, y), x, options=options)
    assert labels.tolist() == search.predict(x).tolist()


def test_a_search_of_a_regression():
    x, y = data_for("SVR", 120)
    ours, stock = (
        module.GridSearchCV(svm.SVR(), {"C": [3]}).fit(x, y) for module in (krkgpu, model_selection)
    )
    (names, [found]), (stock_names, [expected]) = outputs(ours, x), outputs(stock, x)
    assert names == stock_names and found == pytest.approx(expected, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    "imports",
    [
        "from krkgpu import SVC; import skl2onnx",
        "import skl2onnx; from krkgpu import SVCSearchCV, SVC",
    ],
)
def test_either_may_be_imported_first(imports):
    fit = "import numpy; x = numpy.eye(4, dtype='f'); model = SVC().fit(x, [0, 0, 1, 1])"
    code = f"{imports}; {fit}; skl2onnx.to_onnx(model, x)"
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
