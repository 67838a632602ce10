"""Speed-ups, which need evidence that the answers agree, and the growth of time with the rows."""

import itertools
import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from krkgpu.benchmarking.checks.verdict import objection
from krkgpu.benchmarking.report.formats.render import Table
from krkgpu.benchmarking.report.sections.figures import ABSENT, digits, run_table
from krkgpu.benchmarking.results import Results, Run
from krkgpu.benchmarking.timing.marks import marked
from krkgpu.svm.metrics.intervals import Z_95

_SHORTEST_SECONDS = 1.0  # A time under this is mostly overhead and noise.
_FEWEST_SIZES = 3  # An exponent of growth needs so many times that are longer.
CLEAR_GAIN = 1.25  # Without an interval, times within a fifth of each other may differ by noise.


def median_seconds(run: Run, phase: str = "search") -> float:
    return statistics.median(run.seconds[phase])


def marked_time(run: Run) -> str:
    """Return a run's search time as text, with its unit and its marks."""
    return marked(f"{digits(median_seconds(run))} s", run)


@dataclass(frozen=True)
class SpeedUp:
    """How many times as fast as another a backend searched."""

    ratio: float  # Of the medians.
    interval: tuple[float, float] | None  # At 95%, from four samples each.

    @property
    def is_clear(self) -> bool:
        """Whether the faster is surely so."""
        return self.interval[0] > 1 if self.interval else self.ratio > CLEAR_GAIN

    def __str__(self) -> str:
        if not self.interval:
            return f"{digits(self.ratio)}x"
        low, high = self.interval
        return f"{digits(self.ratio)}x ({digits(low)} to {digits(high)})"


def cannot_be_told_apart(backends: Sequence[str], has_interval: bool = False) -> str:
    """Return the advice, without its full stop, for backends of which none is clearly faster."""
    names = f"{', '.join(backends[:-1])} and {backends[-1]}"
    if has_interval:
        why = "the difference is within the spread of their times, so try more --repeats"
    else:
        why = "their times are within a fifth of each other, so try --repeats 5"
    return f"{names} cannot be told apart here: {why}"


def ratio_interval(slow: list[float], fast: list[float]) -> tuple[float, float] | None:
    """Return a 95% interval for the ratio, or None below four samples each.

    It inverts the Mann-Whitney test, so it assumes nothing of the shape of the noise.
    """
    ratios = sorted(a / b for a in slow for b in fast)
    spread = math.sqrt(len(ratios) * (len(slow) + len(fast) + 1) / 12)
    rank = math.floor(len(ratios) / 2 - Z_95 * spread)
    return (ratios[rank - 1], ratios[-rank]) if rank >= 1 else None


def speed_up(results: Results, run: Run, other: Run) -> SpeedUp | str:
    """Return how many times faster `run` searched than `other`, or why that is withheld."""
    if reason := objection(results, run) or objection(results, other):
        return f"withheld: {reason}"
    if run.cluster != other.cluster:
        return "withheld: not the same cluster"
    ratio = median_seconds(other) / median_seconds(run)
    return SpeedUp(ratio, ratio_interval(other.seconds["search"], run.seconds["search"]))


def marked_speed_up(results: Results, run: Run, other: Run) -> str:
    """Return a speed-up as a table shows it, with the marks of both times."""
    gain = speed_up(results, run, other)
    if isinstance(gain, SpeedUp):
        return marked(str(gain), run, other)
    return gain


# A backend, the one that it is set against, and what differs between them.
_PAIRS = (
    ("cuml", "sklearn", "a library on the GPU against one on the CPU"),
    ("cuml-f32", "sklearn", "the same, with the GPU in float32"),
    ("batch-gpu", "batch-cpu", "our solver on the GPU against the CPU"),
    ("batch-cpu", "sklearn", "another solver on the same CPU"),
    ("batch-gpu", "cuml", "another solver on the same GPU"),
    ("batch-gpu", "sklearn", "another solver, and a GPU"),
)


def named_pairs(runs: list[Run]) -> Iterator[tuple[Run, Run, str]]:
    """Yield each of the usual pairs that ran on the same split, and what differs between them."""
    for name, other, kind in _PAIRS:
        for run in runs:
            rivals = [each for each in runs if (each.backend, each.split) == (other, run.split)]
            if run.backend == name and rivals:
                yield run, rivals[0], kind


def gains(results: Results) -> Table:
    """Return the table that keeps the gains of hardware apart from those of method."""
    rows = (
        (run, [other.backend, kind, marked_speed_up(results, run, other)])
        for run, other, kind in named_pairs(results.finished())
    )
    return run_table(
        results, "Gains", ["Against", "What differs", "Speed-up"], rows, text_columns=2
    )


def seconds_by_size(results: Results) -> dict[str, dict[int, float]]:
    """Return each backend's median time at each size, of the runs whose time may be compared."""
    samples: dict[str, dict[int, list[float]]] = {}
    for run in results.finished():
        if not objection(results, run):
            by_size = samples.setdefault(run.backend, {})
            by_size.setdefault(run.size, []).append(median_seconds(run))
    return {
        backend: {size: statistics.median(by_size[size]) for size in sorted(by_size)}
        for backend, by_size in samples.items()
    }


def compared_runs(results: Results, *backends: str) -> list[Run]:
    """Return the runs of these backends that stand behind `seconds_by_size`."""
    runs = (run for run in results.finished() if run.backend in backends)
    return [run for run in runs if not objection(results, run)]


def long_enough(seconds: dict[int, float]) -> dict[int, float]:
    return {size: time for size, time in seconds.items() if time >= _SHORTEST_SECONDS}


def growth_exponent(seconds: dict[int, float]) -> float | None:
    """Return the least-squares slope of log time against log rows, if the times can bear one."""
    seconds = long_enough(seconds)
    if len(seconds) < _FEWEST_SIZES or max(seconds) < 2 * min(seconds):
        return None
    log_rows = [math.log(rows) for rows in seconds]
    log_seconds = [math.log(time) for time in seconds.values()]
    return statistics.linear_regression(log_rows, log_seconds).slope


def overtakings(times: dict[str, dict[int, float]]) -> list[str]:
    """Say where one backend overtakes another. Nothing is extrapolated."""
    sentences = []
    for first, second in itertools.combinations(times, 2):
        # The logarithm of how many times as fast the first is, at each size that both finished.
        sizes = [size for size in times[first] if size in times[second]]
        leads = {size: math.log(times[second][size] / times[first][size]) for size in sizes}
        crossings = [
            (smaller, larger)
            for smaller, larger in itertools.pairwise(sizes)
            if (leads[smaller] > 0) != (leads[larger] > 0)
        ]
        for smaller, larger in crossings:
            fraction = leads[smaller] / (leads[smaller] - leads[larger])
            rows = smaller * (larger / smaller) ** fraction
            winner, loser = (first, second) if leads[larger] > 0 else (second, first)
            sentences.append(
                f"{winner} overtakes {loser} between {smaller:,} and {larger:,} rows: at about "
                f"{np.round(rows, -1):,.0f}, by interpolation."
            )
        if sizes and not crossings:
            winner, loser = (first, second) if min(leads.values()) > 0 else (second, first)
            sentences.append(f"{winner} is ahead of {loser} at every size that both finished.")
    return sentences


def growth(results: Results) -> Table:
    """Return the table of how the times grow with the rows. With one size it is empty."""
    times = seconds_by_size(results) if len(results.settings.train_sizes) > 1 else {}
    rows = []
    for backend, seconds in times.items():
        exponent = growth_exponent(seconds)
        used = seconds if exponent is None else long_enough(seconds)
        sizes = f"{min(used):,} to {max(used):,}"
        shown = ABSENT
        if exponent is not None:
            shown = marked(f"{exponent:.1f}", *compared_runs(results, backend))
        rows.append([backend, sizes, shown])
    note = (
        f"The search time grows as the rows to this power. It is given only from {_FEWEST_SIZES} "
        f"sizes on that each take {_SHORTEST_SECONDS:g} s or more, and span a factor of two."
    )
    notes = [note]
    for pair in itertools.combinations(times, 2):
        runs = compared_runs(results, *pair)
        for sentence in overtakings({backend: times[backend] for backend in pair}):
            notes.append(marked(sentence.removesuffix("."), *runs) + ".")
    return Table("Growth", ["Backend", "Rows", "Exponent"], rows, notes=notes)
