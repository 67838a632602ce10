"""Regression against scikit-learn: python -m bench.regression PART FILE...

`parity` runs `krkgpu bench --regression --no-refine --certify` on up to 1,500 rows of each file.
`wrong` checks on fewer rows that three wrong plug-ins fail. `search` times `GridSearchCV` on 60
cells and one thread, and `fit` one fit on all rows. The last two z-score the features and the
target.
"""

import importlib
import importlib.util
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import model_selection, svm
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from tabulate import tabulate
from threadpoolctl import threadpool_limits

import krkgpu
from krkgpu.support.machine import usable_cores
from krkgpu.tables.loading import load_training
from krkgpu.tables.options import ReadOptions

_MOST_ROWS, _FEW_ROWS, _TURNS = 1500, 250, 3
_WRONG = [f"tests.plugins:Svr{fault}" for fault in ("WrongC", "HalfGamma", "TwiceEpsilon")]


def read(file: Path) -> tuple[Any, Any]:
    data = load_training(file, ReadOptions(regression=True, missing="mean"))
    return data.x, data.y


def coarse_grid(file: Path, backends: list[str], most_rows: int, certify: bool) -> dict[str, Any]:
    rows = min(most_rows, 4 * len(read(file)[1]) // 5)
    options: dict[str, Any] = {"regression": True, "missing": "mean", "refine": False}
    return krkgpu.benchmark(file, backends=backends, train_size=rows, certify=certify, **options)


def parity(files: list[Path]) -> None:
    table = []
    for file in files:
        results = coarse_grid(file, ["batch-cpu", "sklearn"], _MOST_ROWS, certify=True)
        assert results["parity"]["passed"] and not results["failures"], file.name
        ours, theirs = (run["seconds"]["search"][0] for run in results["runs"])
        table.append([file.name, results["runs"][0]["train_size"], ours, theirs, theirs / ours])
    titles = ["File", "Rows", "batch-cpu (s)", "sklearn (s)", "Ratio"]
    print(tabulate(table, titles, floatfmt=".3g"))
    print(f"Geometric mean: {statistics.geometric_mean(row[-1] for row in table):.3g}")


def wrong(files: list[Path]) -> None:
    for file in files:
        results = coarse_grid(file, [*_WRONG, "batch-cpu"], _FEW_ROWS, certify=False)
        assert {line.split()[0] for line in results["failures"] if "fails parity" in line} == set(
            _WRONG
        ), file.name
        print(f"{file.name}: all three fail parity.")


def seconds(estimator: Any, x: Any, y: Any) -> float:
    start = time.perf_counter()
    estimator.fit(x, y)
    return time.perf_counter() - start


def search(files: list[Path]) -> None:
    grid = {
        "svr__C": np.logspace(-1, 3, 5),
        "svr__gamma": np.logspace(-3, 0, 4),
        "svr__epsilon": [0.01, 0.1, 0.5],
    }
    for file in files:
        (x, y), pipeline = read(file), make_pipeline(StandardScaler(), svm.SVR())
        ours = krkgpu.GridSearchCV(pipeline, grid, n_jobs=1)
        theirs = model_selection.GridSearchCV(pipeline, grid)
        with threadpool_limits(1):
            times = seconds(ours, x, scale(y)), seconds(theirs, x, scale(y))
        assert ours.accelerated_.all() and abs(ours.best_score_ - theirs.best_score_) <= 0.005
        print(f"{file.name}: {times[0]:.3g} s against {times[1]:.3g} s, {times[1] / times[0]:.3g}x")


def fit(files: list[Path]) -> None:
    arguments = {"C": 10, "gamma": 0.1, "cache_size": 2000}
    models = {"ours": krkgpu.SVR(**arguments), "sklearn": svm.SVR(**arguments)}
    if importlib.util.find_spec("sklearnex"):
        intels = importlib.import_module("sklearnex.svm").SVR
        models["Intel's"] = intels(**arguments, n_jobs=usable_cores())
    for file in files:
        x, y = map(scale, read(file))
        samples = [[seconds(model, x, y) for model in models.values()] for _ in range(_TURNS)]
        assert np.abs(models["ours"].predict(x) - models["sklearn"].predict(x)).max() <= 0.01
        times = zip(models, np.median(samples, axis=0), strict=True)
        print(f"{file.name}: " + ", ".join(f"{name} {median:.3g} s" for name, median in times))


if __name__ == "__main__":
    krkgpu.SVR().fit([[0], [1]], [0, 1])
    part = {"parity": parity, "wrong": wrong, "search": search, "fit": fit}[sys.argv[1]]
    part([Path(name) for name in sys.argv[2:]])
