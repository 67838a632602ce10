"""How the time grows with the number of training rows."""

import itertools
import math
import statistics

import numpy as np

from krkgpu.harness.results import Results
from krkgpu.report.document import Table
from krkgpu.report.numbers import ABSENT
from krkgpu.report.speed import median_seconds, objection


def seconds_by_size(results: Results) -> dict[str, dict[int, float]]:
    """Return each backend's median time at each size, of the runs whose time may be compared."""
    samples: dict[str, dict[int, list[float]]] = {}
    for run in results.finished():
        if not objection(results, run):
            by_size = samples.setdefault(run.backend, {})
            by_size.setdefault(run.train_size, []).append(median_seconds(run))
    return {
        backend: {size: statistics.median(by_size[size]) for size in sorted(by_size)}
        for backend, by_size in samples.items()
    }


def growth_exponent(seconds: dict[int, float]) -> float | None:
    """Return the least-squares slope of log time against log rows."""
    if len(seconds) < 2:
        return None
    return statistics.linear_regression(
        [*map(math.log, seconds)], [*map(math.log, seconds.values())]
    ).slope


def overtakings(times: dict[str, dict[int, float]]) -> list[str]:
    """Say where one backend overtakes another. Nothing is extrapolated."""
    lines = []
    for a, b in itertools.combinations(times, 2):
        leads = {n: math.log(times[b][n] / times[a][n]) for n in times[a] if n in times[b]}
        crossings = [
            (m, n) for m, n in itertools.pairwise(leads) if (leads[m] > 0) != (leads[n] > 0)
        ]
        for m, n in crossings:
            rows = m * (n / m) ** (leads[m] / (leads[m] - leads[n]))
            winner, loser = (a, b) if leads[n] > 0 else (b, a)
            lines.append(
                f"{winner} overtakes {loser} between {m:,} and {n:,} rows: at about "
                f"{np.round(rows, -1):,.0f}, by interpolation."
            )
        if leads and not crossings:
            winner, loser = (a, b) if min(leads.values()) > 0 else (b, a)
            lines.append(f"{winner} is ahead of {loser} at every size that both finished.")
    return lines


def growth(results: Results) -> Table:
    times = seconds_by_size(results) if len(results.settings.train_sizes) > 1 else {}
    rows = []
    for backend, seconds in times.items():
        exponent = growth_exponent(seconds)
        sizes = f"{min(seconds):,} to {max(seconds):,}"
        rows.append([backend, sizes, ABSENT if exponent is None else f"{exponent:.2f}"])
    notes = ["The search time grows as the rows to this power.", *overtakings(times)]
    return Table("Growth", ["Backend", "Rows", "Exponent"], rows, 1, notes)
