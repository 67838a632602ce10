"""The tests of large fits that the CPU, the fake of a GPU and a real GPU all have to pass."""

from dataclasses import replace

import numpy as np
import pytest

from krkgpu.solver.gpu.product import GpuProduct
from krkgpu.solver.large.engine import Precision
from krkgpu.solver.large.products import Geometry, Products
from krkgpu.svm.formulation import Regression
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.problem import Cell, make_problem
from tests.support import assert_certified, backend, fit_all, random_problem, rbf

POLY = Kernel(0.2, "poly", 3, 1.0)


def large_from(monkeypatch, rows):
    monkeypatch.setattr("krkgpu.solver.solve.LARGE_ALONE", rows)
    monkeypatch.setattr("krkgpu.solver.solve.LARGE_ALONE_IF_VERY_WIDE", rows)
    monkeypatch.setattr("krkgpu.solver.solve.LARGE_IN_A_SEARCH", rows)


def problem_of(rows, features, tol=1e-3):
    return replace(random_problem(rows, features, tol=tol), folds=[])


def awkward_problems():
    base, random = problem_of(2600, 4), np.random.RandomState(1)
    x, y = base.x, base.y
    stray = x.copy()
    stray[0, 0] = 999_999_999
    rare = np.zeros(2600, int)
    rare[-3:] = 1
    weights = random.choice([0.0, 0.5, 3.0], 2600)
    target = np.sin(x[:, 0]) + 0.2 * random.normal(size=2600)
    by_label = np.argsort(y)
    return {
        "plain": base,
        "sorted by label": replace(base, x=x[by_label], y=y[by_label]),
        "weights": make_problem(x, y, 2, [], 1e-3, "balanced", weights),
        "three classes": make_problem(x, np.digitize(target, [-0.4, 0.4]), 3, [], 1e-3),
        "a rare class": replace(base, y=rare),
        "regression": make_problem(x, target, Regression(0.1), [], 1e-3),
        "a constant target": make_problem(x, 0 * target + 5, Regression(0.1), [], 1e-3),
        "far from the origin": replace(base, x=x + 1e7),
        "a stray value": replace(base, x=stray),
    }


class LargeCases:
    backend_name: str

    def product(self, kernel, geometry):
        raise NotImplementedError

    @pytest.mark.parametrize("kernel", [Kernel(0.1), Kernel(3.0), Kernel(0.001, "poly", 3, 0.5)])
    @pytest.mark.parametrize("features", [1, 9, 70])
    def test_every_product_keeps_within_its_bound(self, kernel, features):
        random = np.random.RandomState(features)
        x = random.standard_t(5, (700, features)) / np.sqrt(features)
        targets, vectors = random.permutation(700)[:203], random.permutation(700)[:601]
        weights = random.normal(size=601) + 0.5
        pairs = x[targets, None].astype(np.longdouble), x[vectors]
        is_rbf = kernel.name == "rbf"
        pairwise = (pairs[0] - pairs[1]) ** 2 if is_rbf else pairs[0] * pairs[1]
        expected = kernel.of_pairwise(pairwise.sum(axis=2)) @ weights
        geometry = Geometry(x, is_centred=is_rbf)
        product = self.product(kernel, geometry)
        products = Products(product, kernel, geometry)

        sums, errors = products.with_errors(targets, vectors, weights)
        assert (np.abs(sums - expected) <= errors).all()
        assert 0 < np.median(np.abs(sums - expected)) < np.median(errors) < 0.01
        sums, error = products.exactly(targets, vectors, weights, allowed_error=1e-6)
        assert np.abs(sums - expected).max() <= error <= 1e-6
        careful = product(kernel, targets, vectors, weights, Precision.CAREFUL).values
        assert np.abs(careful - expected).max() <= 1e-11

    @pytest.mark.parametrize("name", awkward_problems())
    def test_a_large_fit_is_certified(self, monkeypatch, name):
        large_from(monkeypatch, 1000)
        problem = awkward_problems()[name]
        assert_certified(problem, backend(self.backend_name).solve(problem, [rbf(3.0, 0.3)]))

    @pytest.mark.parametrize("kernel", [Kernel(1.0, "linear"), POLY])
    @pytest.mark.parametrize("name", ["weights", "regression"])
    def test_with_the_other_kernels_too(self, monkeypatch, name, kernel):
        large_from(monkeypatch, 1000)
        problem = awkward_problems()[name]
        assert_certified(problem, backend(self.backend_name).solve(problem, [Cell(0.5, kernel)]))

    def test_a_large_search_is_certified(self, monkeypatch):
        large_from(monkeypatch, 1000)
        problem, cells = random_problem(3400, 3), [rbf(c, 0.5) for c in (0.01, 1.0, 8.0, 3e4)]
        assert_certified(problem, fit_all(backend(self.backend_name), problem, cells))


class LargeCasesOnAGpu(LargeCases):
    backend_name = "batch-gpu"

    def product(self, kernel, geometry):
        return GpuProduct(backend("batch-gpu").xp, 3 * 10**6, geometry)
