"""krkgpu.GridSearchCV against scikit-learn's: python -m bench.grid_search JOBS CASE...

Both have the same n_jobs. The cases are iris, pipeline, coarse, and a CSV file of numbers, which is
searched with the linear kernel.
"""

import sys
import time
from functools import partial
from typing import Any

import numpy as np
from sklearn import model_selection
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import krkgpu
from krkgpu.harness.parity import EVERY_CELL
from krkgpu.harness.settings import COARSE_LOG2_C, COARSE_LOG2_GAMMA


def case(name: str) -> tuple[Any, dict[str, Any], Any, Any]:
    if name == "iris":
        return SVC(), {"C": [0.1, 1, 10], "gamma": [0.1, 1]}, *load_iris(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), SVC())
    if name not in ("pipeline", "coarse"):
        table, grid = np.loadtxt(name, delimiter=","), {"svc__C": [0.01, 0.1, 1, 10, 100]}
        return pipeline, {**grid, "svc__kernel": ["linear"]}, table[:, :-1], table[:, -1]
    x, y = krkgpu.load_krk()
    rows = np.random.RandomState(0).permutation(len(y))[: 2500 if name == "pipeline" else 5000]
    axes = np.logspace(-1, 4, 6), np.logspace(-4, 0, 5)
    if name == "coarse":
        axes = 2 ** np.array(COARSE_LOG2_C), 2 ** np.array(COARSE_LOG2_GAMMA)
    return pipeline, {"svc__C": axes[0], "svc__gamma": axes[1]}, x[rows], y[rows]


def timed_search(
    kind: Any, estimator: Any, grid: dict[str, Any], x: Any, y: Any
) -> tuple[float, Any]:
    start = time.perf_counter()
    search = kind(estimator, grid).fit(x, y)
    return time.perf_counter() - start, search


def main(jobs: int, names: list[str]) -> None:
    kinds = [partial(k, n_jobs=jobs) for k in (krkgpu.GridSearchCV, model_selection.GridSearchCV)]
    for kind in kinds:
        timed_search(kind, *case("iris"))
    for name in names:
        given = case(name)
        samples = [
            [timed_search(k, *given) for k in kinds] for _ in range(31 if name == "iris" else 1)
        ]
        ours, theirs = np.median([[seconds for seconds, _ in pair] for pair in samples], axis=0)
        means = [search.cv_results_["mean_test_score"] for _, search in samples[0]]
        rows, refit = (
            np.abs(means[0] - means[1]).max() * len(given[3]),
            samples[0][0][1].refit_time_,
        )
        assert rows <= EVERY_CELL.of(len(given[3])) and samples[0][0][1].accelerated_.all()
        print(
            f"{name}: {ours:.3g} s ({refit:.2g} s of it the stock refit) against {theirs:.3g} s, "
            f"{theirs / ours:.3g}x; cells differ by at most {rows:.0f} rows"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
