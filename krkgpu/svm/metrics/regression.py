"""The errors of predicted numbers, on NumPy or CuPy."""

import math
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from krkgpu.support.arrays import Array, Floats, to_host

_POWERS = {"rmse": 2, "mae": 1}
_PLOTTED_ROWS = 2000


@dataclass(frozen=True)
class Errors:
    rmse: float
    mae: float
    r2: float | None  # None where the rows' target is constant.


class RegressionEvaluation(msgspec.Struct, frozen=True, tag_field="kind", tag="regression"):
    """The errors of a regression on some rows, in the target's own units."""

    rmse: float
    mae: float
    r2: float | None
    mean_guess: Errors  # Of always guessing the training rows' mean.
    rows: int
    weighted: bool = False


@dataclass(frozen=True)
class Predictions:
    """Some rows, evenly spread, for the plots."""

    true: list[float]
    predicted: list[float]

    @classmethod
    def sampled(cls, true: Floats, predicted: Floats) -> "Predictions":
        return cls(plotted_rows(true), plotted_rows(predicted))


def plotted_rows(values: Floats) -> list[float]:
    return values[:: math.ceil(len(values) / _PLOTTED_ROWS)].tolist()


def _mean(values: Array, weights: Array | None) -> Any:
    """Return the mean along the last axis, on the host; NaN if the rows weigh nothing."""
    if weights is None:
        return to_host(values.sum(axis=-1)[None])[0] / values.shape[-1]
    return to_host((values * weights).sum(axis=-1)[None])[0] / (float(weights.sum()) or math.nan)


def error_of(scoring: str, residuals: Array, weights: Array | None) -> Any:
    """Return the "rmse" or the "mae" of the residuals along their last axis."""
    power = _POWERS[scoring]
    return _mean(abs(residuals) ** power, weights) ** (1 / power)


def pooled_error(scoring: str, errors: Floats, weights: Floats) -> float:
    """Return the error of several sets of rows together, given each one's error and weight."""
    return float(error_of(scoring, errors[weights > 0], weights[weights > 0]))


def evaluate_regression(
    truth: Array, predicted: Array, centre: float, spread: float, weights: Array | None = None
) -> RegressionEvaluation:
    """Return the errors of the predictions, and those of always guessing `centre`.

    `centre` and `spread` are the mean and the standard deviation of the training rows.
    """
    own_mean = float(_mean(truth, weights))
    deviation = float(error_of("rmse", (truth - own_mean) / spread, weights))
    is_constant = deviation <= np.finfo(float).eps * abs(own_mean) / spread

    def errors_of(guess: Array) -> Errors:
        residuals = (guess - truth) / spread
        rmse = float(error_of("rmse", residuals, weights))
        mae = float(error_of("mae", residuals, weights))
        r2 = None if is_constant else 1 - (rmse / deviation) ** 2
        return Errors(spread * rmse, spread * mae, r2)

    errors = errors_of(predicted)
    return RegressionEvaluation(
        rmse=errors.rmse,
        mae=errors.mae,
        r2=errors.r2,
        mean_guess=errors_of(centre),
        rows=len(truth),
        weighted=weights is not None,
    )
