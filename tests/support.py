"""Problems and helpers that several test modules use."""

import json
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock
from sklearn.svm import SVC

from krkgpu.backends import registry
from krkgpu.benchmarking.settings import Settings
from krkgpu.benchmarking.splits.split import make_split
from krkgpu.solver.cpu import build
from krkgpu.solver.source import Measure
from krkgpu.support.resources import Resources
from krkgpu.svm.certificate import certify_fits
from krkgpu.svm.defaults import COARSE_LOG2_C, COARSE_LOG2_GAMMA
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.metrics.scorers import Truth, scores_of
from krkgpu.svm.problem import Cell, make_problem
from krkgpu.svm.search import Grid, Tally, fill_stage
from krkgpu.svm.votes import Decisions
from krkgpu.tables.loading import krk_dataset
from krkgpu.tables.splitting import held_out_masks

ROOT = Path(__file__).resolve().parents[1]
FAKES = ROOT / "tests" / "fakes"
COARSE = Grid("coarse", [*COARSE_LOG2_C], [*COARSE_LOG2_GAMMA])
# A search that takes no time, on which a wrong backend still goes visibly wrong.
SMALL = ["--train-size", "500", "--log2c=1,9,4", "--log2g=-5,-1,2", "--no-refine"]

RBF_KERNEL = Kernel(1.0)

posix_only = pytest.mark.skipif(os.name != "posix", reason="it needs POSIX signals, links or sh")
needs_probability = pytest.mark.skipif(
    "probability" not in SVC().get_params(), reason="this scikit-learn's SVC has no probability"
)


def shared(name):
    path = ROOT.parent / "shared" / name
    if not path.exists():
        # In CI, a file that is missing from a folder that is there is a mistake.
        expected = os.environ.get("CI") and (ROOT.parent / "shared").is_dir()
        reason = f"../shared/{name} is absent; public data is not part of the repository"
        if expected:
            pytest.fail(reason)
        pytest.skip(reason)
    return path


def needs(available, what):
    """Skip a test whose tool is missing, except in CI, which must have them all."""
    if available:
        return
    if os.environ.get("CI"):
        pytest.fail(f"{what} is not installed")
    pytest.skip(f"{what} is not installed")


def built_once(tmp_path_factory, name, source, options, compiler=None):
    """Compile C++ that includes the core's headers, once for all of pytest's workers."""
    folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        folder = folder.parent
    target = build.Target.here()
    output = folder / target.file_of(name)
    with FileLock(f"{output}.lock"):
        if not output.exists():
            build.compile_library(
                source, output, options, compiler or build.find_compiler(), target
            )
    return output


krk = cache(krk_dataset)


def rbf(c, gamma):
    return Cell(c, Kernel(gamma))


def split_of(data, rows, seed=0, **settings):
    return make_split(data, None, Settings(**settings), seed, rows)


def krk_problem(rows, seed=0):
    return split_of(krk(), rows, seed).problem


def random_problem(rows, features=3, seed=0, folds=2, tol=1e-3):
    random = np.random.RandomState(seed)
    x = random.normal(size=(rows, features))
    y = x[:, 0] * x[:, -1] + 0.3 * random.normal(size=rows) > 0.2
    y[: 2 * folds] = np.arange(2 * folds) < folds
    held_out = [np.arange(rows) % folds == k for k in range(folds)]
    return make_problem(x, y.astype(int), 2, [(~held, held) for held in held_out], tol)


def whole_problem(x, y, tol=1e-3, **weights):
    """Every row trains and is scored."""
    y = np.array(y, int)
    every = np.ones(len(y), bool)
    return make_problem(np.array(x, float), y, y.max() + 1, [(every, every)], tol, **weights)


def backend(name, jobs=2, memory=None):
    return registry.create(name, Resources(jobs, memory))


def fit_all(solver, problem, cells):
    return list(solver.open(problem).cross_validate(cells, coefficients=True))


def fit_with_face_limit(solver, problem, cells, limit):
    fitter = solver.open(problem)
    chain_solver = fitter.chain_solver(Measure.SQUARED_DISTANCE)
    chain_solver.face_limit, chain_solver.first_capacity = limit, 8
    return list(fitter.cross_validate(cells, coefficients=True))


def counts(solver, problem, fits, grid):
    tally = Tally(problem, "accuracy")
    results = {result.point: result for part in fits for result in tally.add(part)}
    return fill_stage(grid, [results[c.point] for c in grid.cells(fits[0].kernel)], scored=False)


def assert_certified(problem, fits):
    assert all(all(part.converged) for part in fits)
    certificates = certify_fits(problem, fits)
    assert set(certificates) == {cell for part in fits for cell in part.cells}
    for cell, by_fold in certificates.items():
        for certificate in by_fold:
            assert certificate.meets(problem.tol), (cell, certificate)


def copy_folder(source, target, **options):
    """Copy the files' contents, without their times and modes. Return the new folder."""
    return Path(shutil.copytree(source, target, copy_function=shutil.copyfile, **options))


def stored(folder):
    def refuse(constant):
        raise AssertionError(f"{constant} is not strict JSON")

    return json.loads((Path(folder) / "results.json").read_bytes(), parse_constant=refuse)


def start_command(*arguments, **environment):
    """Start krkgpu as a program of its own, which finds tests.plugins."""
    return subprocess.Popen(
        [sys.executable, "-m", "krkgpu", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        env={**os.environ, "PYTHONPATH": str(ROOT), **environment},
    )


def unequal_classes(rows, features=3):
    """Four classes with duplicates, of which the smallest is absent from one fold's training."""
    random = np.random.RandomState(0)
    x = random.normal(size=(rows, features))[random.randint(rows, size=rows)]
    y = np.digitize(x[:, 0] + 0.4 * random.normal(size=rows), [-0.8, 0.7])
    y[y == 1] = 3
    y[0] = 1
    folds = [(~held, held) for held in held_out_masks(y, 2)]
    return make_problem(x, y, 4, folds, 1e-3, "balanced")


def score_of(name, y, scores, weights=None):
    """Score one fit, given its pairs' scores."""
    decisions = Decisions.of(scores[None])
    truth = Truth(y, max(2, decisions.scores.shape[1]), weights)
    return float(scores_of([name], truth, decisions)[0, 0])
