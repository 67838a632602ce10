"""Speed-ups, which need evidence that the answers agree, and the growth of time with the rows."""

import itertools
import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from krkgpu.harness.results import Results, Run
from krkgpu.harness.verdict import objection
from krkgpu.report.figures import ABSENT, digits, run_table
from krkgpu.report.render import Table

_Z_95 = 1.96


def median_seconds(run: Run, phase: str = "search") -> float:
    return statistics.median(run.seconds[phase])


@dataclass(frozen=True)
class SpeedUp:
    ratio: float  # Of the medians.
    interval: tuple[float, float] | None

    def __str__(self) -> str:
        within = " ({} to {})".format(*map(digits, self.interval)) if self.interval else ""
        return f"{digits(self.ratio)}x{within}"


def ratio_interval(slow: list[float], fast: list[float]) -> tuple[float, float] | None:
    """Return a 95% interval for the ratio, or None below four samples each.

    It inverts the Mann-Whitney test, so it assumes nothing of the shape of the noise.
    """
    ratios = sorted(a / b for a in slow for b in fast)
    spread = math.sqrt(len(ratios) * (len(slow) + len(fast) + 1) / 12)
    rank = math.floor(len(ratios) / 2 - _Z_95 * spread)
    return (ratios[rank - 1], ratios[-rank]) if rank >= 1 else None


def speed_up(results: Results, run: Run, other: Run) -> SpeedUp | str:
    """Return how many times faster `run` searched than `other`, or why that is withheld."""
    if reason := objection(results, run) or objection(results, other):
        return f"withheld: {reason}"
    if run.cluster != other.cluster:
        return "withheld: not the same cluster"
    ratio = median_seconds(other) / median_seconds(run)
    return SpeedUp(ratio, ratio_interval(other.seconds["search"], run.seconds["search"]))


# A backend, the one that it is set against, and what differs between them.
_PAIRS = (
    ("cuml", "sklearn", "hardware"),
    ("cuml-f32", "sklearn", "hardware, in float32"),
    ("batch-gpu", "batch-cpu", "hardware"),
    ("batch-cpu", "sklearn", "method"),
    ("batch-gpu", "cuml", "method"),
    ("batch-gpu", "sklearn", "hardware and method"),
)


def named_pairs(runs: list[Run]) -> Iterator[tuple[Run, Run, str]]:
    for name, other, kind in _PAIRS:
        for run in runs:
            rivals = [each for each in runs if (each.backend, each.split) == (other, run.split)]
            if run.backend == name and rivals:
                yield run, rivals[0], kind


def gains(results: Results) -> Table:
    rows = (
        (run, [other.backend, kind, str(speed_up(results, run, other))])
        for run, other, kind in named_pairs(results.finished())
    )
    return run_table(results, "Gains", ["Against", "Gain from", "Speed-up"], rows, text_columns=2)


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
