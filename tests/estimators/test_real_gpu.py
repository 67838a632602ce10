"""The estimators and the weighted figures on a real GPU. `make gpu-check` runs these tests."""

import numpy as np
import pytest
from sklearn import svm
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import krkgpu
from krkgpu.estimators import backend_choice
from krkgpu.svm.defaults import SCORINGS
from krkgpu.svm.metrics.classification import evaluate
from tests.support import score_of

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("cupy")]

_random = np.random.RandomState(0)
X = _random.normal(size=(600, 4))
TARGET = X[:, 0] * X[:, 1] + 0.3 * _random.normal(size=600)
WEIGHTS = _random.rand(600) + 0.1
GRID = {"C": [1.0, 16.0], "gamma": [0.1, 0.5]}


def labels(classes):
    return np.digitize(TARGET, [0.2] if classes == 2 else [-0.4, 0.4])


@pytest.mark.parametrize("classes", [2, 3])
def test_an_svc_scores_as_on_the_cpu(classes):
    on_gpu, on_cpu = (
        krkgpu.SVC(C=4, tol=1e-6, decision_function_shape="ovo", backend=name)
        for name in ("batch-gpu", "batch-cpu")
    )
    for svc in (on_gpu, on_cpu):
        assert svc.fit(X, labels(classes), WEIGHTS).accelerated_
    assert on_gpu.decision_function(X) == pytest.approx(on_cpu.decision_function(X), abs=1e-4)


def test_an_svr_predicts_as_scikit_learns():
    ours = krkgpu.SVR(C=4, tol=1e-6, backend="batch-gpu").fit(X, TARGET)
    assert ours.accelerated_
    assert ours.predict(X) == pytest.approx(
        svm.SVR(C=4, tol=1e-6).fit(X, TARGET).predict(X), abs=1e-3
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_a_grid_search_passes_its_cross_check_and_scores_as_on_the_cpu(classes, caplog):
    pipeline = make_pipeline(StandardScaler(), svm.SVC())
    grid = {f"svc__{name}": values for name, values in GRID.items()}
    on_gpu, on_cpu = (
        krkgpu.GridSearchCV(pipeline, grid, cv=3, backend=name).fit(X, labels(classes))
        for name in ("batch-gpu", "batch-cpu")
    )
    assert on_gpu.accelerated_.all() and not caplog.records
    expected = pytest.approx(on_cpu.cv_results_["mean_test_score"], abs=3 / len(X))
    assert on_gpu.cv_results_["mean_test_score"] == expected


def test_a_weighted_search_repeats_bit_for_bit():
    search = krkgpu.SVCSearchCV(**GRID, cv=3, scoring="roc_auc", backend="batch-gpu")
    first, second = (
        search.fit(X, labels(2), sample_weight=WEIGHTS).cv_results_["mean_test_score"].tolist()
        for _ in range(2)
    )
    assert first == second


def test_weighted_figures_repeat_bit_for_bit_and_are_numpys(cupy):
    random, rows = np.random.RandomState(0), 200_000
    y = (random.rand(rows) < 0.3).astype(np.int64)
    on_host = y, (random.normal(size=rows) + 2 * y - 1)[None], random.rand(rows)
    y, scores, weights = map(cupy.asarray, on_host)
    for name in SCORINGS:
        [figure] = {score_of(name, y, scores, weights) for _ in range(5)}
        assert figure == pytest.approx(score_of(name, *on_host), abs=1e-12)
    first, *others = (evaluate(y, scores, weights=weights) for _ in range(5))
    assert all(other == first for other in others)


def test_the_callers_gpu_is_used_and_kept(cupy):
    last = cupy.cuda.runtime.getDeviceCount() - 1
    with cupy.cuda.Device(last):
        cupy.get_default_memory_pool().free_all_blocks()  # It counts for the current GPU.
        before = cupy.get_default_memory_pool().total_bytes()
        krkgpu.SVC(backend="batch-gpu").fit(X, labels(2))
        assert cupy.cuda.Device().id == last
        assert cupy.get_default_memory_pool().total_bytes() > before


def test_auto_takes_the_gpu_only_for_a_large_search(monkeypatch):
    search = krkgpu.SVCSearchCV(**GRID, cv=3)
    assert search.fit(X, labels(2)).backend_ == "batch-cpu"
    monkeypatch.setattr(backend_choice, "LEAST_WORK_FOR_A_GPU", 1)
    assert search.fit(X, labels(2)).backend_ == "batch-gpu"
