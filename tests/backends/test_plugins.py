"""A plug-in gets what its class can take, and gives the answers of the plain style."""

import os
import warnings
from pathlib import Path

import numpy as np
import pytest
from sklearn.svm._base import BaseLibSVM

import krkgpu
from krkgpu.backends.base import CallStyle
from krkgpu.backends.libraries import host, plugin
from krkgpu.backends.libraries.trial import TrialPlan
from krkgpu.support.errors import BackendError
from krkgpu.svm.kernel import Kernel
from tests.support import (
    RBF_KERNEL,
    SMALL,
    backend,
    fit_all,
    random_problem,
    rbf,
    stored,
    unequal_classes,
)

CELLS = [rbf(0.5, 0.25), rbf(30.0, 1.0)]


def problem_of(classes=3, sparse=False, class_weights=False, row_weights=False):
    return TrialPlan(classes, 0, RBF_KERNEL, sparse, class_weights, row_weights).problem()


def prepared(name, problem, jobs=2, kernel=RBF_KERNEL):
    library = backend(name if ":" in name else f"tests.plugins:{name}", jobs, memory=10**10)
    library.prepare(problem, kernel)
    return library


def scores_of(library, problem):
    fits = sorted(fit_all(library, problem, CELLS), key=lambda part: (part.cells, part.fold))
    return np.concatenate([part.scores.ravel() for part in fits])


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("SVC", random_problem(80)),
        ("SVC", unequal_classes(80)),
        ("SVC", problem_of(sparse=True, row_weights=True)),
        ("SVR", problem_of(classes=None, sparse=True)),
    ],
)
def test_scikit_learns_class_is_called_exactly_as_the_baseline(monkeypatch, name, problem):
    library = prepared(f"sklearn.svm:{name}", problem)
    decisions = []
    stock_fit = BaseLibSVM.fit

    def fit(self, x, y, sample_weight=None):
        parameters = {**self.get_params(), "decision_function_shape": None}
        decisions.append(repr((parameters, type(x), x.shape, y.tolist())))
        return stock_fit(self, x, y, sample_weight)

    monkeypatch.setattr(BaseLibSVM, "fit", fit)
    scores = scores_of(library, problem)
    as_plugin = sorted(decisions)
    decisions.clear()
    assert scores.tolist() == scores_of(backend("sklearn", memory=10**10), problem).tolist()
    assert as_plugin == sorted(decisions) and len(decisions) == len(CELLS) * len(problem.folds)
    assert library.adaptations() == []


@pytest.mark.parametrize(
    ("name", "problem", "adaptation"),
    [
        ("Bare", problem_of(), "each pair of classes"),
        ("OneVsRest", problem_of(), "each pair of classes"),
        ("ReversedPairs", problem_of(), "each pair of classes"),
        ("OtherCoefficientOrder", problem_of(), "each pair of classes"),
        ("ExitsOnManyClasses", problem_of(), "each pair of classes"),
        ("WeighsOnlyPairs", problem_of(class_weights=True), "each pair of classes"),
        ("WeighsOnlyPairs", problem_of(row_weights=True), "each pair of classes"),
        ("DenseOnly", problem_of(sparse=True), "dense rows"),
        ("MisreadsSparse", problem_of(sparse=True), "dense rows"),
        ("AlwaysPairs", problem_of(), "its own kernel cache"),
    ],
)
def test_what_a_class_cannot_take_is_withheld_and_said(name, problem, adaptation):
    library = prepared(name, problem)
    plain = backend(f"tests.plugins:{name}")
    assert scores_of(library, problem) == pytest.approx(scores_of(plain, problem), abs=1e-9)
    assert adaptation in library.adaptations()[0]
    assert len(library.adaptations()) == (2 if name == "Bare" else 1)


def test_three_classes_are_tried_as_four():
    """With three, one-vs-rest scores have the shape of the pairs' scores."""
    assert TrialPlan(3, 0, RBF_KERNEL, False, False, False).problem().classes == 4


def test_a_weight_that_the_search_lacks_is_not_held_against_a_class():
    assert prepared("WeighsOnlyPairs", problem_of()).call_style.all_classes


def test_the_trial_uses_the_kernel_of_the_search():
    linear = Kernel.of("linear", 1, 1, 0)
    assert "failed a small trial" in prepared("Bare", problem_of(), kernel=linear).adaptations()[0]
    assert prepared("sklearn.svm:SVC", problem_of(), kernel=linear).call_style.all_classes


def test_the_trial_offers_the_cache_that_the_search_will_ask_for():
    assert prepared("SmallCacheOnly", random_problem(100)).call_style.cache_size
    assert not prepared("SmallCacheOnly", random_problem(8000)).call_style.cache_size


def test_a_signature_is_not_believed():
    style = prepared("ForwardsKeywords", problem_of()).call_style
    assert style == CallStyle(all_classes=True, asks_for_pairs=True, cache_size=True)


def test_fits_on_threads_get_one_job_each():
    problem = random_problem(40)
    library = prepared("Threaded", problem, jobs=3)
    library.open(problem)
    assert library.threads == 3 and library.new_svc(40, C=1, gamma=1, tol=1).n_jobs == 1


def test_a_class_that_objects_to_threads_is_fitted_in_processes():
    problem = random_problem(60)
    library = prepared("MainThreadOnly", problem)
    assert "one process for each job" in library.adaptations()[0]
    expected = scores_of(backend("sklearn"), problem)
    with warnings.catch_warnings(action="error"):
        assert scores_of(library, problem).tolist() == expected.tolist()
    assert library.new_svc(60, C=1, gamma=1, tol=1).n_jobs == 2  # For the refit.
    with pytest.raises(BackendError, match=r"C=13, gamma=1, fold \d: ValueError: unlucky"):
        fit_all(library, problem, [rbf(13.0, 1.0)])
    other = random_problem(50, seed=1)
    assert scores_of(library, other).tolist() == scores_of(backend("sklearn"), other).tolist()
    with pytest.raises(BackendError, match="its process ended"):
        fit_all(library, problem, [rbf(17.0, 1.0)])


def test_each_kind_of_problem_is_tried_once_and_never_by_a_fit(monkeypatch):
    problem = problem_of()
    library = prepared("sklearn.svm:SVC", problem)
    monkeypatch.setattr(plugin, "Trial", None)
    library.prepare(problem, Kernel(8.0))
    assert scores_of(library, problem) == pytest.approx(
        scores_of(backend("sklearn.svm:SVC"), problem)
    )


@pytest.mark.filterwarnings("always")
def test_a_warning_of_every_fit_is_one_line(caplog, monkeypatch):
    monkeypatch.setattr(host, "_warnings_shown", set())
    problem = random_problem(40)
    scores_of(prepared("Grumbling", problem), problem)
    lines = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert lines == ["tests.plugins:Grumbling warns: only 20 rows"]


def test_the_version_is_the_distributions(monkeypatch):
    import sklearn

    version = sklearn.__version__
    monkeypatch.setattr(sklearn, "__version__", "2199.9.9")
    assert backend("sklearn.svm:SVC").environment() == {"scikit-learn": version}
    monkeypatch.setattr("tests.__version__", "1.2", raising=False)
    assert backend("tests.plugins:Bare").environment() == {"tests": "1.2"}


@pytest.mark.parametrize("name", ["sklearn", "sklearn.svm:SVC"])
@pytest.mark.parametrize(("long_bits", "mib"), [(32, 2047), (64, 4768)])
def test_the_cache_fits_in_a_c_long(monkeypatch, name, long_bits, mib):
    monkeypatch.setattr(host, "_LONG_BITS", long_bits)
    library = backend(name, jobs=2, memory=10**10)
    library.call_style = CallStyle(cache_size=True)
    library.open(random_problem(20))
    assert library.new_svc(100_000, C=1.0, tol=1e-3).cache_size == mib


@pytest.mark.parametrize("name", ["sklearn", "sklearn.svm:SVC"])
def test_our_patch_neither_fits_nor_scores_for_a_library(monkeypatch, name):
    problem = random_problem(40)
    expected = scores_of(backend(name), problem)
    monkeypatch.setattr("krkgpu.estimators.solving._scorer", None)
    monkeypatch.setattr("krkgpu.estimators.solving._solve", None)
    krkgpu.patch_sklearn()
    try:
        assert scores_of(backend(name), problem).tolist() == expected.tolist()
    finally:
        krkgpu.unpatch_sklearn()


@pytest.mark.slow
@pytest.mark.parametrize("cluster", [[], ["--scheduler", "local"]])
def test_the_report_says_how_a_plug_in_was_called(cli, no_plots, monkeypatch, cluster):
    monkeypatch.setenv("MARKER", "classes")
    if cluster:
        pytest.importorskip("distributed", reason="Dask is not installed")
        if os.name != "posix":
            pytest.skip("the tests of Dask are for POSIX")
    search = ["--backend", "tests.plugins:CountsClasses", "--multiclass", *SMALL, "--folds", 2]
    outcome = cli("run", *search, *cluster, "--jobs", 1, "--out", "out")
    [run] = stored("out")["runs"]
    [sentence] = run["adaptations"]
    assert outcome.status == 0 and "kept its own kernel cache" in sentence
    assert sentence in outcome.words
    assert min(map(int, Path("classes").read_text().split())) > 2


@pytest.mark.parametrize("classes", [2, 5])
def test_the_example_plug_in_takes_all_that_the_baseline_gets(classes):
    pytest.importorskip("libsvm", reason="libsvm-official is not installed")
    problem = problem_of(classes, sparse=True)
    library = prepared("bench.libsvm_plugin:Libsvm", problem)
    assert library.adaptations() == []
    expected = scores_of(backend("sklearn"), problem)
    assert scores_of(library, problem) == pytest.approx(expected, abs=1e-3)
