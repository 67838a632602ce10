"""Scaling dense features: all alike, or each as its values ask."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from krkgpu.support.arrays import Floats, Mask

AUTO = "auto"
_JUDGED_ROWS = 20_000
_FAR = 10  # A stray lies so many spans beyond the middle eight tenths of the values.
_FAR_ONCE_COMPRESSED = 3
_TAIL = 2
_HEAVY = 0.6  # In such spans. The standard deviation of a normal column is 0.39 of one.
_LEAST_SPREAD = 0.3  # As a share of a rare value. At a tenth of the rows, that is its z-score's.
_LEAST_PIXELS = 30
_CLOSE_CORRELATION = 0.5


class Compression(NamedTuple):
    """What draws in the tails of a feature. With a knee of 0, it is only clipped."""

    pivot: float
    knee: float  # So far from the pivot, arcsinh turns from a line into a logarithm.
    low: float
    high: float

    def apply(self, values: Floats) -> Floats:
        if self.knee:
            values = np.arcsinh((values - self.pivot) / self.knee)
        return np.clip(values, self.low, self.high)


@dataclass(frozen=True)
class Scaling:
    # The least value goes first, which is exact for whole numbers. So a column counted from 0
    # gives the same result, to the last bit, as one counted from 1.
    origin: Floats
    centre: Floats
    spread: Floats
    compressions: dict[int, Compression] = field(default_factory=dict)  # They come before all that.

    def apply(self, x: Floats) -> Floats:
        """Scale the rows in place."""
        for k, compression in self.compressions.items():
            x[:, k] = compression.apply(x[:, k])
        x -= self.origin
        x -= self.centre
        x /= self.spread
        return x


def fit_scaling(x: Floats, method: str) -> Scaling:
    """Return z-scores (divisor n - 1), a map onto [-1, 1], or no change."""
    if method == "none":
        return Scaling(np.zeros(x.shape[1]), np.zeros(x.shape[1]), np.ones(x.shape[1]))
    origin = x.min(axis=0)
    shifted = np.ascontiguousarray(x - origin)  # A constant column is now exactly zero.
    if method == "minmax":
        centre = spread = shifted.max(axis=0) / 2
    else:
        centre = shifted.mean(axis=0)
        spread = shifted.std(axis=0, ddof=1)
    return Scaling(origin, centre, np.where(spread == 0, 1.0, spread))


def fit_suitable_scaling(x: Floats, is_number: Mask, target: Floats | None) -> Scaling:
    """Return z-scores for well-behaved numbers, and for the others what suits them.

    The features that are no numbers lie between -1 and 1, and stay as they are. A feature keeps its
    tails if the `target` of a regression follows them.
    """
    is_pixel = pixels_among(x.min(axis=0), x.max(axis=0), is_number)
    own = np.flatnonzero(is_number & ~is_pixel).tolist()
    sample = np.sort(x[:: 1 + len(x) // _JUDGED_ROWS, own], axis=0).T
    compressions = {}
    least_spreads = np.zeros(x.shape[1])
    for k, ordered in zip(own, sample, strict=True):
        compression = _compression_of(ordered, x[:, k].min(), x[:, k].max())
        if compression and not _follows_the_tails(target, x[:, k], compression):
            compressions[k] = compression
            ordered = compression.apply(ordered)
        least_spreads[k] = _LEAST_SPREAD * _size_of_a_rare_value(ordered)
    if compressions:
        x = x.copy()
        for k, compression in compressions.items():
            x[:, k] = compression.apply(x[:, k])
    z_scores = fit_scaling(x, "zscore")
    spread = np.maximum(z_scores.spread, least_spreads)
    if is_pixel.any():
        spread[is_pixel] = np.sqrt(x[:_JUDGED_ROWS, is_pixel].var(axis=0).mean()) or 1.0
    origin, centre = (np.where(is_number, each, 0.0) for each in (z_scores.origin, z_scores.centre))
    return Scaling(origin, centre, np.where(is_number, spread, 1.0), compressions)


def _follows_the_tails(target: Floats | None, values: Floats, compression: Compression) -> bool:
    if target is None:
        return False
    with np.errstate(invalid="ignore"):
        correlations = np.asarray(np.corrcoef([target, values, compression.apply(values)]))
    plain, compressed = np.abs(correlations[0, 1:])
    return bool(plain > max(compressed, _CLOSE_CORRELATION))


def pixels_among(lows: Floats, highs: Floats, is_number: Mask) -> Mask:
    """Return the features that share one range from 0, if there are many. They get one scale.

    Z-scores would make a pixel that is nearly always blank count as much as any other.
    """
    tops, counts = np.unique(highs[is_number & (lows == 0) & (highs > 0)], return_counts=True)
    if not len(tops) or counts.max() < max(_LEAST_PIXELS, np.count_nonzero(is_number) / 2):
        return np.zeros(len(lows), bool)
    return np.asarray(is_number & (lows >= 0) & (highs <= tops[counts.argmax()]))


def _quantile(ordered: Floats, share: float) -> float:
    return float(ordered[round(share * (len(ordered) - 1))])


def _size_of_a_rare_value(ordered: Floats) -> float:
    """Return how far the others usually lie from a value that most rows have, or else 0."""
    usual = _quantile(ordered, 0.1)
    if usual != _quantile(ordered, 0.9) or ordered[0] == ordered[-1]:
        return 0.0
    return float(np.median(np.abs(ordered[ordered != usual] - usual)))


def _middle(ordered: Floats) -> tuple[float, float]:
    """Return the ends of the usual values. A code such as 999999 may fill many rows."""
    low, lower, upper, high = (_quantile(ordered, share) for share in (0.1, 0.25, 0.75, 0.9))
    return (lower, upper) if high - low > 100 * (upper - lower) > 0 else (low, high)


def _compression_of(ordered: Floats, least: float, greatest: float) -> Compression | None:
    """Return what a feature needs for its heavy tails or its strays, given a sorted sample."""
    low, high = _middle(ordered)
    span = high - low
    if span == 0:
        size = _size_of_a_rare_value(ordered)
        if max(greatest - low, low - least) <= _FAR * size or not size:
            return None
        return Compression(low, size, -_FAR / 2, _FAR / 2)
    body = ordered[(ordered >= low - _FAR * span) & (ordered <= high + _FAR * span)]
    has_a_tail = max(body[-1] - high, low - body[0]) > _TAIL * span
    if has_a_tail and body.std() > _HEAVY * span:
        return _logarithm_for(ordered, low, high)
    if least < low - _FAR * span or greatest > high + _FAR * span:
        return Compression(0.0, 0.0, float(body[0] - span / 2), float(body[-1] + span / 2))
    return None


def _logarithm_for(ordered: Floats, low: float, high: float) -> Compression:
    """One long tail is measured from the other end, and two from the median."""
    span = high - low
    pivot = median = _quantile(ordered, 0.5)
    share = 0.5
    if high - median > 2 * (median - low):
        pivot, share = max(float(ordered[0]), low - span), 0.25
    elif median - low > 2 * (high - median):
        pivot, share = min(float(ordered[-1]), high + span), 0.25
    knee = float(np.quantile(np.abs(ordered[ordered != pivot] - pivot), share))
    low, high = np.arcsinh((np.array([low, high]) - pivot) / knee).tolist()
    margin = _FAR_ONCE_COMPRESSED * (high - low)
    return Compression(pivot, knee, low - margin, high + margin)
