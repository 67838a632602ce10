"""A number that may not be finite, as the type of a stored field."""

import math
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    Measured: TypeAlias = float
else:

    class Measured(float):
        """JSON has no NaN, so such a number is stored as null, and read as NaN."""

        def __new__(cls, value: float | None) -> "Measured":
            return super().__new__(cls, math.nan if value is None else value)
