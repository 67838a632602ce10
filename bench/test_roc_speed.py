"""Our ROC, AUC and EER together, against scikit-learn's roc_curve alone."""

import numpy as np
import pytest
from sklearn import metrics

from krkgpu.svm.metrics.roc import roc

pytestmark = pytest.mark.benchmark(group="ROC")


@pytest.fixture(scope="module")
def scored(request):
    random, count = np.random.RandomState(0), request.config.getoption("--scores")
    labels = random.rand(count) < 0.1
    return labels, random.normal(size=count) + 2 * labels


@pytest.mark.parametrize("library", ["numpy", "cupy"])
def test_roc_auc_and_eer(benchmark, scored, library):
    xp = pytest.importorskip(library, reason=f"{library} is not installed")
    if library == "cupy" and not xp.is_available():
        pytest.skip("there is no NVIDIA GPU")

    def figures(labels, scores):
        curve = roc(labels, scores)
        return curve.auc, curve.eer  # Reading them waits for the device.

    found = benchmark.pedantic(figures, [*map(xp.asarray, scored)], rounds=10, warmup_rounds=1)
    fpr, tpr, _ = metrics.roc_curve(*scored)
    assert found == pytest.approx((metrics.auc(fpr, tpr), np.interp(1, fpr + tpr, fpr)), abs=1e-12)


def test_scikit_learns_roc_curve(benchmark, scored):
    fpr, tpr, _ = benchmark.pedantic(metrics.roc_curve, scored, rounds=10, warmup_rounds=1)
    assert metrics.auc(fpr, tpr) == pytest.approx(roc(*scored).auc, abs=1e-12)
