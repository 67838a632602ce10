"""The default search on liquidSVM: python bench/liquid_svm.py krkopt.data

liquidSVM is under the AGPL and is no dependency of krkgpu; docs/performance.md says how to build
it in an environment of its own, which is why this imports nothing of ours. It solves the SVM
without an intercept and draws its own folds, so only the time and the test accuracy compare.
"""

import os
import sys
import sysconfig
import time

import numpy as np

# The grids that krkgpu searches on seed 0, as exponents of C and of gamma.
STAGES = (
    (np.arange(-5.0, 16, 2), np.arange(-15.0, 4, 2)),
    (np.linspace(14, 15, 11), np.linspace(-10, -8, 11)),
)


def coordinate(field: str) -> int:
    """Return a square's file, a to h, or its rank, 1 to 8, as a number from 1."""
    if field.isalpha():
        return "abcdefgh".index(field) + 1
    return int(field)


def main(path: str) -> None:
    sysconfig.get_config_vars()["SO"] = ".so"  # Which it reads, and Python 3.11 dropped.
    from liquidSVM import mcSVM

    table = np.loadtxt(path, delimiter=",", dtype=str)
    x = np.array([[coordinate(field) for field in row[:6]] for row in table])
    y = np.where(table[:, 6] == "draw", 1.0, 0.0)  # Its predict() needs 0 to be a label.
    train, test = np.split(np.random.RandomState(0).permutation(len(y)), [5000])
    x = (x - x[train].mean(axis=0)) / x[train].std(axis=0, ddof=1)
    start = time.perf_counter()
    for log2_c, log2_gamma in STAGES:
        widths = (2 ** (-log2_gamma / 2)).tolist()  # Its "gamma" is the kernel's width.
        c_values = (2**log2_c).tolist()
        model = mcSVM(
            x[train], y[train], gammas=widths, c_values=c_values, folds=5, threads=os.cpu_count()
        )
    seconds = time.perf_counter() - start
    accuracy = np.mean(np.ravel(model.predict(x[test])) == y[test])
    print(f"liquidSVM searched in {seconds:.1f} s; test accuracy {accuracy:.2%}")


if __name__ == "__main__":
    main(sys.argv[1])
