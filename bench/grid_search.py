"""krkgpu.GridSearchCV against scikit-learn's: python -m bench.grid_search PART FOLDER

FOLDER holds german.numer, phoneme.csv, segment.scale, heart_scale and vehicle.arff.

`everyday` times eight searches of 16 cells on one thread, and `variants` the same with data frames,
other scalers and other scorers. `jobs` times 110 cells with one job and with two. `balanced` sets
our winner against scikit-learn's scores, with balanced class weights. The two classes take turns,
and the command fails if scikit-learn's search scores our winner well below its own.
"""

import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
from krkgpu.estimators.search.fold_batch import FoldBatch
from sklearn import datasets, model_selection
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler
from sklearn.svm import SVC
from tabulate import tabulate
from threadpoolctl import threadpool_limits

import krkgpu
from krkgpu.support.sparse import dense
from krkgpu.svm.defaults import COARSE_LOG2_C, COARSE_LOG2_GAMMA
from krkgpu.tables.loading import load_training
from krkgpu.tables.options import ReadOptions

GRID = {"svc__C": [0.1, 1, 10, 100], "svc__gamma": [0.001, 0.01, 0.1, 1]}
_MOST_REGRET = 0.01
_QUICK_SECONDS, _TURNS = 1.0, 5  # A search that scikit-learn does so quickly is timed so often.


class Case(NamedTuple):
    name: str
    x: Any
    y: Any
    cv: Any = 5


def read(path: Path) -> tuple[Any, Any]:
    data = load_training(path, ReadOptions())
    return dense(data.x), data.y


def everyday_cases(folder: Path) -> Iterator[Case]:
    yield Case("iris", *datasets.load_iris(return_X_y=True))
    yield Case("breast cancer", *datasets.load_breast_cancer(return_X_y=True))
    yield Case("german.numer", *read(folder / "german.numer"))
    x, y = read(folder / "phoneme.csv")
    some = np.random.RandomState(0).permutation(len(y))[:1500]
    yield Case("phoneme.csv, 1,500 rows", x[some], y[some])
    yield Case("phoneme.csv", x, y)
    yield Case("digits", *datasets.load_digits(return_X_y=True))
    yield Case("segment.scale", *read(folder / "segment.scale"))
    x, y = read(folder / "heart_scale")
    yield Case("heart_scale, leave one out", x[:120], y[:120], model_selection.LeaveOneOut())


def timed(search: Any, case: Case) -> float:
    start = time.perf_counter()
    search.fit(case.x, case.y)
    return time.perf_counter() - start


def regret(ours: Any, theirs: Any) -> float:
    return float(theirs.best_score_ - theirs.cv_results_["mean_test_score"][ours.best_index_])


def race(case: Case, scaler: Any, scoring: str | None) -> tuple[float, float]:
    ours, theirs = (
        kind(make_pipeline(scaler, SVC()), GRID, cv=case.cv, scoring=scoring, n_jobs=1)
        for kind in (krkgpu.GridSearchCV, model_selection.GridSearchCV)
    )
    timed(ours, case)
    samples = [(timed(ours, case), timed(theirs, case))]
    while samples[0][1] < _QUICK_SECONDS and len(samples) < _TURNS:
        samples.append((timed(ours, case), timed(theirs, case)))
    assert ours.accelerated_.all() and regret(ours, theirs) <= _MOST_REGRET, case.name
    our_seconds, their_seconds = map(statistics.median, zip(*samples, strict=True))
    return our_seconds, their_seconds


def everyday(folder: Path) -> None:
    table = []
    for case in everyday_cases(folder):
        ours, theirs = race(case, StandardScaler(), None)
        table.append(
            [case.name, f"{len(case.y):,} x {case.x.shape[1]}", ours, theirs, theirs / ours]
        )
    print(tabulate(table, ["Data", "Rows", "Ours (s)", "sklearn (s)", "Ratio"], floatfmt=".3g"))
    print(f"Geometric mean: {statistics.geometric_mean(row[-1] for row in table):.3g}")


def variants(folder: Path) -> None:
    cases = list(everyday_cases(folder))
    frames = [case._replace(x=pd.DataFrame(case.x), y=pd.Series(case.y)) for case in cases]
    rankable = [case for case in cases if case.y.max() == 1 and case.cv == 5]
    table = []
    for name, chosen, scaler, scoring in (
        ("Data frames", frames, StandardScaler(), None),
        ("MinMaxScaler", cases, MinMaxScaler(), None),
        ("RobustScaler", cases, RobustScaler(), None),
        ("f1_macro", cases, StandardScaler(), "f1_macro"),
        ("roc_auc", rankable, StandardScaler(), "roc_auc"),
    ):
        times = [race(case, scaler, scoring) for case in chosen]
        ratios = [theirs / ours for ours, theirs in times]
        table.append(
            [name, len(ratios), statistics.geometric_mean(ratios), min(ratios), max(ratios)]
        )
    print(tabulate(table, ["Variant", "Searches", "Mean ratio", "Worst", "Best"], floatfmt=".3g"))


def jobs(folder: Path) -> None:
    case = Case("german.numer", *read(folder / "german.numer"))
    grid = {"svc__C": np.exp2(COARSE_LOG2_C), "svc__gamma": np.exp2(COARSE_LOG2_GAMMA)}
    one, two = (
        krkgpu.GridSearchCV(make_pipeline(StandardScaler(), SVC()), grid, n_jobs=n_jobs)
        for n_jobs in (1, 2)
    )
    samples = [(timed(one, case), timed(two, case)) for _ in range(2 * _TURNS + 1)]
    alone, together = map(statistics.median, zip(*samples, strict=True))
    print(f"One job {alone:.3g} s, two {together:.3g} s: {alone / together:.3g} times as fast.")
    solve, parallel = FoldBatch.solve, []

    def timed_solve(*arguments: Any) -> None:
        start = time.perf_counter()
        solve(*arguments)
        parallel.append(time.perf_counter() - start)

    with mock.patch.object(FoldBatch, "solve", timed_solve):
        whole = sum(timed(one, case) for _ in range(_TURNS))
    print(f"On one thread, {1 - sum(parallel) / whole:.1%} is spent outside the folds' solving.")


def balanced(folder: Path) -> None:
    sets = {name: read(folder / name) for name in ("heart_scale", "german.numer", "vehicle.arff")}
    for name in ("breast_cancer", "wine", "iris"):
        sets[name] = getattr(datasets, f"load_{name}")(return_X_y=True)
    sets["one in ten positive"] = datasets.make_classification(600, weights=[0.9], random_state=0)
    grid = {"svc__C": np.logspace(-2, 2, 5), "svc__gamma": np.logspace(-4, -1, 4)}
    pipeline, table = make_pipeline(StandardScaler(), SVC(class_weight="balanced")), []
    for name, (x, y) in sets.items():
        regrets, ratios = [], []
        for seed in range(10):
            train_x, _, train_y, _ = model_selection.train_test_split(x, y, random_state=seed)
            ours = krkgpu.GridSearchCV(pipeline, grid, n_jobs=1)
            theirs, case = (
                model_selection.GridSearchCV(pipeline, grid),
                Case(name, train_x, train_y),
            )
            ratios.append(timed(theirs, case) / timed(ours, case))
            regrets.append(regret(ours, theirs))
        table.append([name, max(regrets), statistics.median(ratios), min(ratios)])
    print(tabulate(table, ["Data", "Worst regret", "Median ratio", "Worst"], floatfmt=".3g"))
    assert max(row[1] for row in table) <= _MOST_REGRET


if __name__ == "__main__":
    krkgpu.SVC().fit([[0], [1]], [0, 1])
    part = {"everyday": everyday, "variants": variants, "jobs": jobs, "balanced": balanced}
    with threadpool_limits(1):
        part[sys.argv[1]](Path(sys.argv[2]))
