"""The estimators on the fakes of CuPy and cuML: which backend, which GPU, and whose word."""

import sys

import joblib
import numpy as np
import pytest
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.multiclass import OneVsRestClassifier

import krkgpu
from krkgpu.estimators import backend_choice
from krkgpu.estimators.search import cross_check, loop

pytestmark = pytest.mark.usefixtures("fake_cupy")

X = np.random.RandomState(0).normal(size=(60, 2))
TARGET = X[:, 0] * X[:, 1]
Y = (TARGET > 0).astype(int)
GRID = {"C": [4.0, 512.0], "gamma": [0.5]}


def searches(backend):
    return {
        "grid": krkgpu.GridSearchCV(svm.SVC(), GRID, cv=2, backend=backend),
        "random": krkgpu.RandomizedSearchCV(svm.SVC(), GRID, n_iter=2, cv=2, backend=backend),
        "cells": krkgpu.SVCSearchCV(**GRID, cv=2, backend=backend),
    }


@pytest.fixture
def always_worth_a_gpu(monkeypatch):
    monkeypatch.setattr(backend_choice, "LEAST_WORK_FOR_A_GPU", 1)
    yield
    backend_choice._passes_the_self_test.cache_clear()
    backend_choice._is_slow_in_float64.cache_clear()


def test_small_work_does_not_even_import_cupy():
    for name in [name for name in sys.modules if name.startswith("cupy")]:
        del sys.modules[name]
    for estimator in (krkgpu.SVC(backend="auto"), *searches("auto").values()):
        estimator.fit(X, Y)
    assert "cupy" not in sys.modules
    assert not backend_choice.is_worth_a_gpu(rows=900, fits=16 * 5)
    assert backend_choice.is_worth_a_gpu(rows=100_000, fits=110 * 5)


@pytest.mark.slow
def test_large_work_takes_the_callers_gpu_if_it_passes_the_self_test(
    fake_cupy, always_worth_a_gpu, monkeypatch, caplog
):
    caplog.set_level("INFO", "krkgpu")
    monkeypatch.setenv("FAKE_GPU", "card-0-broken,consumer")
    assert searches("auto")["cells"].fit(X, Y).backend_ == "batch-cpu"
    assert "GPU 0 did not pass its self-test" in caplog.text
    with fake_cupy.cuda.Device(1):
        assert backend_choice.backend_name("auto", rows=5000, fits=100) == "batch-cpu"
        assert backend_choice.backend_name("auto", rows=500_000) == "batch-gpu"
    assert fake_cupy.cuda.devices_used == {1} and "float64 at 1/64" in caplog.text


def test_without_a_driver_large_work_stays_on_the_cpu(always_worth_a_gpu, monkeypatch):
    monkeypatch.setenv("FAKE_GPU", "no-driver")
    assert searches("auto")["cells"].fit(X, Y).backend_ == "batch-cpu"


@pytest.mark.parametrize("backend", ["batch-gpu", "cuml"])
def test_the_callers_gpu_is_used_and_kept_also_after_an_error(fake_cupy, monkeypatch, backend):
    fake_cupy.cuda.Device(1).use()
    for estimator in (krkgpu.SVC(backend=backend), *searches(backend).values()):
        monkeypatch.setenv("FAKE_GPU", "")
        estimator.fit(X, Y)
        monkeypatch.setenv("FAKE_GPU", "card-1-broken")
        with pytest.raises(krkgpu.BackendError, match="device 1"):
            estimator.fit(X, Y)
        assert fake_cupy.cuda.devices_used == {1} and fake_cupy.cuda.Device().id == 1


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (krkgpu.SVC(backend="cuml"), {"C": [4.0]}),
        (OneVsRestClassifier(krkgpu.SVC(backend="cuml")), {"estimator__C": [4.0]}),
    ],
)
def test_joblibs_workers_use_the_callers_gpu(fake_cupy, monkeypatch, estimator, grid):
    monkeypatch.setattr(loop, "_SECONDS_FOR_PROCESSES", 0)
    with fake_cupy.cuda.Device(1), joblib.parallel_config("threading"):
        krkgpu.GridSearchCV(estimator, grid, cv=3, n_jobs=2, refit=False).fit(X, Y)
    assert fake_cupy.cuda.devices_used == {1} and len(sys.modules["cuml.svm"].fits) == 3


class OnAGpu(svm.SVC):
    def fit(self, x, y):
        sys.modules["cupy"].zeros(1)
        return super().fit(x, y)


def test_a_plug_ins_threads_use_the_callers_gpu(fake_cupy):
    with fake_cupy.cuda.Device(1):
        searches(f"{__name__}:OnAGpu")["cells"].set_params(n_jobs=2).fit(X, Y)
    assert fake_cupy.cuda.devices_used == {1}


@pytest.mark.parametrize("kind", ["grid", "random", "cells"])
def test_a_wrong_gpu_is_caught_at_the_winner(monkeypatch, kind):
    monkeypatch.setenv("FAKE_GPU", "wrong")
    with pytest.raises(krkgpu.BackendError, match="batch-gpu and batch-cpu differ at the winner"):
        searches("batch-gpu")[kind].fit(X, Y)


@pytest.mark.parametrize(
    "options",
    [
        {"scoring": ["r2", "neg_mean_squared_error"], "refit": False},
        {"scoring": lambda model, x, y: -np.abs(model.predict(x) - y).mean()},
    ],
)
def test_a_wrong_gpu_is_caught_with_any_scoring(monkeypatch, options):
    search = krkgpu.GridSearchCV(svm.SVR(), GRID, cv=2, backend="batch-gpu", **options)
    assert search.fit(X, TARGET).accelerated_.all()
    monkeypatch.setenv("FAKE_GPU", "wrong")
    with pytest.raises(krkgpu.BackendError, match="differ at the winner"):
        search.fit(X, TARGET)


def test_a_right_gpu_whose_scores_differ_is_cleared_by_the_certificate(monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr(cross_check, "_test_scores", lambda *_: 0.0)  # As if the CPU's differed.
        assert searches("batch-gpu")["cells"].fit(X, Y).backend_ == "batch-gpu"
    draws = np.random.RandomState(0)
    searches("batch-gpu")["grid"].set_params(scoring=lambda *_: draws.rand()).fit(X, Y)
    assert "unless the estimator or the scorer is random" in caplog.text


def test_a_stalled_fit_of_cumls_is_not_taken_for_a_model(monkeypatch):
    monkeypatch.setenv("FAKE_GPU", "cuml-no-progress")
    assert searches("cuml")["grid"].fit(X, Y).accelerated_.tolist() == [True, False]
    # A stalled fit calls every row positive, which here scores best.
    y, search = np.arange(60) % 10 > 0, krkgpu.SVCSearchCV([512.0, 1e6], [1.0], backend="cuml")
    with pytest.warns(ConvergenceWarning, match="5 fits did not converge"):
        search.fit(X, y)
    assert search.cv_results_["mean_test_score"].argmax() == 0 and search.best_index_ == 1
