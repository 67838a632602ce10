"""nu-SVM, one class and precomputed kernels, against scikit-learn, on one thread.

    python -m bench.formulations

The rows are standard normal, of ten features. The label is whether the sum of three of them, a
product of two and some noise is above 0, and a regression predicts that sum. The two libraries take
turns, up to 101 of them or until scikit-learn has had 15 seconds. Each time is their median.
"""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn import model_selection, svm
from sklearn.metrics.pairwise import rbf_kernel
from tabulate import tabulate
from threadpoolctl import threadpool_limits

import krkgpu

KINDS = ("OneClassSVM", "NuSVC", "NuSVR")
GRID = {"nu": [0.2, 0.3, 0.5, 0.7], "gamma": [0.03, 0.06, 0.1, 0.2]}
TURNS, SECONDS = 101, 15


def data_for(kind: str, rows: int) -> tuple[Any, Any]:
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, 10))
    signal = x[:, :3].sum(axis=1) + x[:, 3] * x[:, 4] + 0.5 * random.normal(size=rows)
    if kind == "OneClassSVM":
        return x, (x**2).sum(axis=1) < 16
    return x, signal > 0 if kind.endswith("SVC") else signal


def seconds_of(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    fitted = work()
    assert np.all(getattr(fitted, "accelerated_", True))
    return time.perf_counter() - start


def race(what: str, kind: str, ours: Any, theirs: Any, x: Any, y: Any) -> list[object]:
    works = [partial(estimator.fit, x, y) for estimator in (ours, theirs)]
    turns = [[seconds_of(work) for work in works]]
    while len(turns) < TURNS and sum(turn[1] for turn in turns) < SECONDS:
        turns.append([seconds_of(work) for work in works])
    our_time, their_time = map(statistics.median, zip(*turns, strict=True))
    row = [what, kind, len(y), our_time, their_time, their_time / our_time]
    print(*row, flush=True)
    return row


def searches(estimator: Any, grid: dict[str, Any], **options: Any) -> list[Any]:
    kinds = (krkgpu.GridSearchCV, model_selection.GridSearchCV)
    return [search(estimator, grid, n_jobs=1, **options) for search in kinds]


def main() -> None:
    table = []
    for rows in (150, 2000, 20_000):
        for kind in KINDS:
            fits = getattr(krkgpu, kind)(), getattr(svm, kind)()
            table.append(race("one fit", kind, *fits, *data_for(kind, rows)))
    for kind in KINDS:
        scoring = "roc_auc" if kind == "OneClassSVM" else None
        both = searches(getattr(svm, kind)(), GRID, scoring=scoring)
        table.append(race("16 cells", kind, *both, *data_for(kind, 2000)))
    x, y = data_for("SVC", 3000)
    both = searches(svm.SVC(kernel="precomputed"), {"C": np.logspace(-1.5, 2, 8)})
    table.append(race("8 values of C", "precomputed", *both, rbf_kernel(x, gamma=0.1), y))
    headers = ["Work", "Of", "Rows", "Ours (s)", "scikit-learn's (s)", "Speed-up"]
    print(tabulate(table, headers, "github", floatfmt=".3g"))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
