"""How figures are written."""

import math

ABSENT = "n/a"


def digits(value: float, count: int = 3) -> str:
    """Round to significant digits, without an exponent."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    return f"{value:,.{max(0, count - 1 - math.floor(math.log10(abs(value))))}f}"


def percent(rate: float | None) -> str:
    return "undefined" if rate is None else f"{rate:.2%}"


def area(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.5f}"


def whole(count: int | None) -> str:
    return ABSENT if count is None else f"{count:,}"


def parameter(log2: float) -> str:
    """Write C or gamma as a plain number that Python reads."""
    return f"{2.0**log2:.6g}"


def megabytes(size: int | None) -> str:
    return ABSENT if size is None else f"{size / 1e6:,.0f}"
