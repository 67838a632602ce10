"""Limits far above real use, so that a slip is refused before anything is allocated."""

from typing import Any

from krkgpu.support.errors import InputError

MAX_ROWS = 10_000_000
MAX_FEATURES = 100_000
MAX_VALUES = 250_000_000  # Rows times features: the data is held dense, at 8 bytes a value.
MAX_FILE_BYTES = 2 * 10**9  # Unpacked.
MAX_MAGNITUDE = 1e100  # Of a value; the squares of much larger ones overflow.
MAX_CLASSES = 300  # They make 44,850 pairs.
MAX_DEGREE = 20
MAX_CELLS = 100_000
MAX_EXPONENT = 100  # Of two, for C and gamma.
MIN_TOL = 1e-12
MAX_JOBS = 4096
MAX_SEEDS = 10_000


def check_grid_size(c_values: int, gammas: int) -> None:
    if not 1 <= c_values * gammas <= MAX_CELLS:
        raise InputError(
            f"a grid must have from 1 to {MAX_CELLS:,} cells, not {c_values:,} values of C by "
            f"{gammas:,} of gamma; change the step"
        )


def check_data_size(name: object, rows: int, features: int) -> None:
    for count, limit, what in (
        (rows, MAX_ROWS, "rows"),
        (features, MAX_FEATURES, "features"),
        (rows * features, MAX_VALUES, "values (rows times features)"),
    ):
        if count > limit:
            raise InputError(f"{name} has at least {count:,} {what}, and the limit is {limit:,}")


def check_magnitude(name: str, values: Any) -> None:
    if (abs(values) > MAX_MAGNITUDE).any():
        raise InputError(f"{name} has a value past the limit of {MAX_MAGNITUDE:g}")


def check_class_count(name: str, classes: int) -> None:
    if classes > MAX_CLASSES:
        raise InputError(f"{name} has {classes:,} classes, and the limit is {MAX_CLASSES}")
