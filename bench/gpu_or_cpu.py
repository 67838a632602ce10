"""From which size a GPU pays in a user's script: python -m bench.gpu_or_cpu [JOBS...]

A search of 16 cells and one fit are timed on `batch-gpu`, and on `batch-cpu` with each number of
threads, by default all. Both are warm, and take turns. The GPU's time includes the check of its
winner on the CPU. The command fails if the answers disagree.
"""

import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from joblib import parallel_config
from sklearn.datasets import make_classification
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from tabulate import tabulate

import krkgpu
from krkgpu.support.machine import usable_cores

_GRID = {"svc__C": [0.1, 1, 10, 100], "svc__gamma": [0.001, 0.01, 0.1, 1]}
_TURNS = 3
_LONG_SECONDS = 2.0  # Work that takes longer is timed once.
_MOST_DISAGREEMENT = 0.005  # In accuracy. Solvers stop at different points within the tolerance.

Work = Callable[[Any, Any, str], Any]


def search(x: Any, y: Any, backend: str) -> Any:
    pipeline = make_pipeline(StandardScaler(), SVC())
    found = krkgpu.GridSearchCV(pipeline, _GRID, backend=backend).fit(x, y)
    return found.cv_results_["mean_test_score"]


def one_fit(x: Any, y: Any, backend: str) -> Any:
    return krkgpu.SVC(backend=backend).fit(x, y).score(x[:1000], y[:1000])


def median_seconds(work: Work, rows: int, rivals: list[tuple[str, int]]) -> list[float]:
    x, y = make_classification(rows, 20, n_informative=10, flip_y=0.05, random_state=0)
    samples = defaultdict(list)
    answers = []
    for _ in range(_TURNS):
        for backend, jobs in rivals:
            if sum(samples[backend, jobs]) > _LONG_SECONDS:
                continue
            start = time.perf_counter()
            with parallel_config(n_jobs=jobs):
                answers.append(work(x, y, backend))
            samples[backend, jobs].append(time.perf_counter() - start)
    if not np.ptp(answers, axis=0).max() <= _MOST_DISAGREEMENT:
        sys.exit(f"{work.__name__} on {rows} rows: the backends disagree")
    return [statistics.median(samples[rival]) for rival in rivals]


def main(jobs: list[int]) -> None:
    rivals = [("batch-gpu", max(jobs))] + [("batch-cpu", count) for count in jobs]
    median_seconds(search, 500, rivals)  # This warms up.
    table = [
        [work.__name__, rows, *median_seconds(work, rows, rivals)]
        for work, sizes in ((search, (500, 2000, 8000, 20_000)), (one_fit, (2000, 20_000, 60_000)))
        for rows in sizes
    ]
    headers = ["Work", "Rows", "batch-gpu (s)"] + [f"batch-cpu on {count} (s)" for count in jobs]
    print(tabulate(table, headers, floatfmt=".3g", intfmt=","))


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]] or [usable_cores()])
