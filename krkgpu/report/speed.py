"""Speed-ups, and the rule that none is given without evidence that the answers agree."""

import math
import statistics
from dataclasses import dataclass

from krkgpu.harness.failures import misses_certificate
from krkgpu.harness.results import Results, Run
from krkgpu.report.numbers import digits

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


def objection(results: Results, run: Run) -> str | None:
    """Return why a run's time may not be set against another's, if there is a reason."""
    if results.fails_parity(run) or run.fails_cross_check:
        return "parity failed"
    if misses_certificate(run):
        return "certificate failed"
    return "resumed" if run.resumed else None


def speed_up(results: Results, run: Run, other: Run) -> SpeedUp | str:
    """Return how many times faster `run` searched than `other`, or why that is withheld."""
    if reason := objection(results, run) or objection(results, other):
        return f"withheld: {reason}"
    if run.cluster != other.cluster:
        return "withheld: not the same cluster"
    ratio = median_seconds(other) / median_seconds(run)
    return SpeedUp(ratio, ratio_interval(other.seconds["search"], run.seconds["search"]))
