"""Tests that need a real GPU. `make gpu-check` runs them."""

import numpy as np
import pytest

from krkgpu.backends.self_test import self_test
from krkgpu.support.arrays import to_host
from krkgpu.support.errors import BackendUnavailableError
from krkgpu.svm.metrics.classification import evaluate
from tests.solver.gpu_cases import NEAR, GpuCases, noisy_regression
from tests.solver.large_cases import LargeCasesOnAGpu
from tests.support import assert_certified, backend, fit_all, random_problem, rbf, stored

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("cupy")]


class TestOnTheGpu(GpuCases):
    pass


class TestLargeFitsOnTheGpu(LargeCasesOnAGpu):
    pass


@pytest.mark.parametrize(
    "problem", [random_problem(600, features=5), noisy_regression(600)], ids=["SVC", "SVR"]
)
def test_small_enough_for_the_sanitizer(problem):
    cells = [rbf(c, gamma) for c in (1.0, 64.0) for gamma in (2.0**-6, 4.0)]
    for memory in (None, 3_500_000):
        assert_certified(problem, fit_all(backend("batch-gpu", memory=memory), problem, cells))


def test_metrics_on_the_gpu_agree_with_numpy(cupy):
    random = np.random.RandomState(0)
    labels = random.rand(10**5) < 0.1
    scores = np.round(random.normal(size=10**5) + 2 * labels - 1, 3)
    (ours, [our_curves]), (theirs, [their_curves]) = (
        evaluate(xp.asarray(labels * 1), xp.asarray(scores[None])) for xp in (cupy, np)
    )
    assert vars(ours) == pytest.approx(vars(theirs), abs=1e-12)
    assert our_curves.binned.tpr == pytest.approx(their_curves.binned.tpr, abs=1e-9)


@pytest.mark.parametrize("name", ["batch-gpu", "cuml"])
@pytest.mark.parametrize("options", [[], ["--class-weight", "balanced", "--scoring", "f1"]])
def test_parity_with_scikit_learn(cli, name, options):
    if name == "cuml":
        pytest.importorskip("cuml", reason="cuML is not installed")
    outcome = cli("bench", "--quick", "--backends", f"{name},sklearn", *options, "--out", "out")
    assert outcome.status == 0 and stored("out")["parity"]["passed"], outcome


@pytest.mark.parametrize("name", ["cuml", "cuml-f32"])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_real_cuml_predicts_like_scikit_learn(name, is_sparse):
    pytest.importorskip("cuml", reason="cuML is not installed")
    problem = noisy_regression(300, is_sparse=is_sparse, row_weights=np.arange(300.0) % 4)
    ours, theirs = (backend(n).open(problem).refit(rbf(4.0, 0.5)) for n in (name, "sklearn"))
    expected = pytest.approx(theirs.score(problem.x), abs=NEAR)
    assert to_host(ours.score(problem.x)) == expected
    assert ours.svm.scores(problem.x) == expected


def test_real_cuml_predicts_the_mean_without_support_vectors():
    pytest.importorskip("cuml", reason="cuML is not installed")
    problem = noisy_regression(40, epsilon=50.0)
    refit = backend("cuml").open(problem).refit(rbf(4.0, 0.5))
    assert len(refit.support) == 0
    assert to_host(refit.score(problem.x)) == pytest.approx(problem.y.mean())


@pytest.mark.parametrize("name", ["cuml", "cuml-f32"])
def test_real_cuml_passes_the_self_test(name):
    try:
        cuml = backend(name)
    except BackendUnavailableError as error:
        pytest.skip(str(error))
    self_test(cuml, exact=False)
