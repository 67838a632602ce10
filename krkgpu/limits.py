"""Limits far above real use, so that a slip is refused before anything is allocated."""

from krkgpu.errors import InputError

MAX_CELLS = 100_000
MAX_EXPONENT = 100  # Of two, for C and gamma.
MIN_TOL = 1e-12
MAX_JOBS = 4096


def check_grid_size(c_values: int, gammas: int) -> None:
    if not 1 <= c_values * gammas <= MAX_CELLS:
        raise InputError(
            f"a grid must have from 1 to {MAX_CELLS:,} cells, not {c_values:,} values of C by "
            f"{gammas:,} of gamma; change the step"
        )
