"""The structs that Python shares with the C++ core. Each has the fields of its namesake there."""

import ctypes
from ctypes import c_double, c_int64, c_void_p
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

WIDTH = 8  # The core pads its vectors to a multiple of this.


def padded(count: int) -> int:
    return -(-count // WIDTH) * WIDTH


def address_of(array: NDArray[Any]) -> int:
    """Return where a contiguous array starts. NumPy's own way takes four times as long."""
    if array.size and array.flags.writeable:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]
    return array.ctypes.data


def as_floats(array: NDArray[Any]) -> NDArray[np.float64]:
    """Return the array as a FloatSpan takes it, without a copy if it can."""
    floats = np.ascontiguousarray(array, np.float64)
    return floats if floats.flags.aligned else floats.copy()


class Span(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("size", c_int64))
    dtype: ClassVar[np.dtype[Any]]


class FloatSpan(Span):
    dtype = np.dtype(np.float64)


class IntSpan(Span):
    dtype = np.dtype(np.int64)


class Struct(ctypes.Structure):
    """It takes NumPy arrays for its spans, and keeps them alive. Other fields are 0 or empty."""

    def __init__(self, **fields: Any) -> None:
        self._given: list[dict[str, Any]] = []
        self.assign(**fields)

    def assign(self, **fields: Any) -> None:
        self._given.append(fields)
        for name, value in fields.items():
            if isinstance(value, np.ndarray):
                span = getattr(self, name)
                flags = value.flags
                if not (value.dtype == span.dtype and flags.c_contiguous and flags.aligned):
                    raise TypeError(f"{name} must be a contiguous array of {span.dtype}")
                span.data = address_of(value)
                span.size = value.size
            else:
                setattr(self, name, value)


class Kernel(ctypes.Structure):
    _fields_ = (("measure", c_int64), ("gamma", c_double), ("degree", c_int64), ("coef0", c_double))


class Compressed(Struct):
    _fields_ = (("starts", IntSpan), ("indices", IntSpan), ("values", FloatSpan))


class Points(Struct):
    _fields_ = (
        ("measure", c_int64),
        ("route", c_int64),
        ("count", c_int64),
        ("features", c_int64),
        ("entry_cycles", c_int64),
        ("dense", FloatSpan),
        ("norms", FloatSpan),
        ("by_point", Compressed),
        ("by_feature", Compressed),
    )


class Table(Struct):
    _fields_ = (
        ("values", FloatSpan),
        ("all", IntSpan),
        ("row_of", IntSpan),
        ("rows_taken", IntSpan),
    )


class Task(Struct):
    _fields_ = (
        ("kernel", Kernel),
        ("tol", c_double),
        ("epsilon", c_double),
        ("shares_rows", c_int64),
        ("is_block", c_int64),
        ("newton_credit", c_double),
        ("new_rows", IntSpan),
        ("violation", c_double),
        ("constraint", c_int64),
        ("nu_values", FloatSpan),
        ("kept", FloatSpan),
        ("epsilons", FloatSpan),
        ("c_values", FloatSpan),
        ("starts", IntSpan),
        ("rows", IntSpan),
        ("targets", FloatSpan),
        ("sides", FloatSpan),
        ("weights", FloatSpan),
        ("totals", FloatSpan),
        ("start", FloatSpan),
        ("centre", FloatSpan),
        ("tile_room", FloatSpan),
        ("held_out", IntSpan),
        ("scores", FloatSpan),
        ("coefficients", FloatSpan),
        ("intercepts", FloatSpan),
        ("slack", FloatSpan),
        ("rounds", IntSpan),
        ("stalled", IntSpan),
        ("next_chain", c_int64),
    )


class MultiplierSearch(ctypes.Structure):
    _fields_ = (
        *(
            (name, c_double)
            for name in ("wanted", "tol", "direction", "value", "tolerance", "share")
        ),
        *((name, c_double) for name in ("floor", "slope", "reach", "strictness")),
        ("trials", c_int64),
        *((name, c_double * 3) for name in ("small", "large", "last")),
    )


class Shape(ctypes.Structure):
    _fields_ = (
        ("most_rows", c_int64),
        ("capacity", c_int64),
        ("limit", c_int64),
        ("spare", c_int64),
        ("most_packed", c_int64),
    )


class Model(Struct):
    _fields_ = (
        ("kernel", Kernel),
        ("classes", c_int64),
        ("fits", c_int64),
        ("terms", c_int64),
        ("starts", IntSpan),
        ("rows", IntSpan),
        ("coefficients", FloatSpan),
        ("intercepts", FloatSpan),
    )


class Answers(Struct):
    _fields_ = (
        ("queries", IntSpan),
        ("pair_scores", FloatSpan),
        ("class_scores", FloatSpan),
        ("winners", IntSpan),
        ("next_strip", c_int64),
    )


class Copies(Struct):
    _fields_ = (
        ("place", IntSpan),
        ("weights", FloatSpan),
        ("merged_weights", FloatSpan),
        ("c_values", FloatSpan),
        ("merged", FloatSpan),
        ("shares", FloatSpan),
    )


class Product(Struct):
    _fields_ = (
        ("kernel", Kernel),
        ("precision", c_int64),
        ("centre", FloatSpan),
        ("targets", IntSpan),
        ("vectors", IntSpan),
        ("weights", FloatSpan),
        ("sums", FloatSpan),
        ("errors", FloatSpan),
        ("room", FloatSpan),
        ("packed", FloatSpan),
    )


class Subset(Struct):
    _fields_ = (
        ("beta", FloatSpan),
        ("residuals", FloatSpan),
        ("lo", FloatSpan),
        ("hi", FloatSpan),
        ("epsilon", c_double),
    )


class Extremes(ctypes.Structure):
    _fields_ = (("top", c_double), ("bottom", c_double), ("free", c_int64))


class Selection(Struct):
    _fields_ = (
        ("keeps_free", c_int64),
        ("least_rising", c_double),
        ("most_falling", c_double),
        ("spread", c_double),
        ("places", IntSpan),
    )
