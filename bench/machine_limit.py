"""Where the default search spends its time on one thread, and how near that is to the machine's
limit: python bench/machine_limit.py
"""

import time
import timeit

import numba
import numpy as np
from krkgpu.solver.cpu.rbf import exponentials, squares_by_feature
from tabulate import tabulate

from krkgpu.arrays import Floats
from krkgpu.data.krk import krk_dataset
from krkgpu.harness.settings import Settings
from krkgpu.harness.trial import make_trial
from krkgpu.solver.cpu.state import with_padding, zeros
from krkgpu.solver.cpu.threads import CpuSolver
from krkgpu.solver.cpu.vectors import subtract_four
from krkgpu.solver.task import Task

ROWS = 5000


@numba.njit
def compute_rows(columns: Floats, out: Floats, count: int) -> None:
    for row in range(count):
        squares_by_feature(columns, row, out, len(out))
        exponentials(out, 0.01, out, len(out))


@numba.njit
def read_rows(rows: Floats, g: Floats) -> None:
    for r in range(0, len(rows), 4):
        subtract_four(
            g, (1.0, 1.0, 1.0, 1.0), (rows[r], rows[r + 1], rows[r + 2], rows[r + 3]), 0, len(g)
        )


def measure_rates(x: Floats) -> tuple[float, float, float]:
    """Return kernel entries computed, and bytes read from memory and from the cache, a second."""
    columns, g = with_padding(x.T), zeros(ROWS)
    computing = min(timeit.repeat(lambda: compute_rows(columns, g, 2000), number=1, repeat=9))
    reading = [
        rows.nbytes / min(timeit.repeat(lambda rows=rows: read_rows(rows, g), number=1, repeat=9))
        for rows in (np.ones((10_000, ROWS)), np.ones((200, ROWS)))
    ]
    return 2000 * ROWS / computing, reading[0], reading[1]


def main() -> None:
    problem, coarse = (
        make_trial(krk_dataset(), None, Settings(), 0, ROWS).problem,
        Settings().coarse_grid,
    )
    solver = CpuSolver(problem.x, np.where(problem.y, 1.0, -1.0), problem.tol, 1, 10**9)
    folds = [(problem.row_weights(fold), np.flatnonzero(fold.held_out)) for fold in problem.folds]
    list(solver.solve([Task(1.0, np.ones(1), *folds[0])], False))  # Compiles.
    work, lines, longest = solver.workspaces[0].rows.work, [], 0.0
    for grid in (coarse, coarse.refined(15, -9)):
        for exponent in grid.log2_gamma:
            work[:], seconds = 0, []
            for fold in folds:
                start = time.perf_counter()
                list(solver.solve([Task(2**exponent, 2 ** np.array(grid.log2_c), *fold)], False))
                seconds.append(time.perf_counter() - start)
            longest = max(longest, *seconds)
            lines.append([grid.name, exponent, sum(seconds), work[0] / 1e6, 8 * work[1] / 1e9])
    seconds, entries, gigabytes = np.sum([line[2:] for line in lines], axis=0)
    lines.append(["all", None, seconds, entries, gigabytes])
    print(
        tabulate(
            lines, ["Stage", "log2 gamma", "Seconds", "Million entries", "GB read"], floatfmt=".3g"
        )
    )
    computed, from_memory, from_cache = measure_rates(problem.x)
    print(f"\nThe longest chain takes {longest:.3f} s.")
    print(
        f"Computing: {computed / 1e6:.0f} million entries/s, so {entries * 1e6 / computed:.2f} s."
    )
    for source, rate in (("memory", from_memory), ("the cache", from_cache)):
        print(f"Reading from {source}: {rate / 1e9:.1f} GB/s, so {gigabytes * 1e9 / rate:.2f} s.")


if __name__ == "__main__":
    main()
