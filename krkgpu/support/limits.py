"""Limits far above real use, so that a slip is refused before anything is allocated."""

from typing import Any

from krkgpu.support.errors import InputError

MAX_ROWS = 10_000_000
MAX_FEATURES = 100_000  # Of dense rows, and of any that have names.
MAX_INDEX = 2**32  # Of a sparse row's value.
MAX_VALUES = 250_000_000  # Those that are held: all of a dense row's, at 8 bytes each.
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


def could_be_dense(rows: int, features: int) -> bool:
    return features <= MAX_FEATURES and rows * features <= MAX_VALUES


def check_data_size(name: object, rows: int, features: int) -> None:
    _check_count(name, features, MAX_FEATURES, "features")
    check_values_held(name, rows, rows * features)


def check_values_held(name: object, rows: int, values: int) -> None:
    _check_count(name, rows, MAX_ROWS, "rows")
    _check_count(name, values, MAX_VALUES, "values")


def _check_count(name: object, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"{name} has at least {count:,} {what}, and the limit is {limit:,}")


def is_within_magnitude(values: Any) -> bool:
    return not (abs(values) > MAX_MAGNITUDE).any()


def check_magnitude(name: str, values: Any) -> None:
    if not is_within_magnitude(values):
        raise InputError(f"{name} has a value past the limit of {MAX_MAGNITUDE:g}")


def check_class_count(name: str, classes: int) -> None:
    if classes > MAX_CLASSES:
        raise InputError(f"{name} has {classes:,} classes, and the limit is {MAX_CLASSES}")
