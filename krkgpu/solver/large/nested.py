"""Nested shrinking: solve the rows nearest the margin, and update the others in one product.

Those near rows are solved in the same way, until they are few enough to be a *block*, which the
solver of chains takes. This is Joachims's shrinking (1999) at several depths.
"""

from collections.abc import Callable

import numpy as np

from krkgpu.solver.large.engine import Engine, NotConvergedError
from krkgpu.solver.large.products import Products
from krkgpu.solver.large.rows import Subset

_BLOCK_ROWS = 1400
_SHRINKAGE = 6  # Each depth has so many times fewer rows than the one above.
_ROWS_PER_FREE_ROW = 1.4  # The near rows hold all the free ones, and leave room for others.
_MOST_NEAR_SHARE = 0.7  # A further depth with more of the rows than this would not pay.
# The near rows are solved to a share of the present violation. Early on, precision would be undone.
_EARLY_VIOLATION = 0.1
_EARLY_SHARE = 0.3
_LATE_SHARE = 0.06
_LEAST_INNER_SHARE = 0.8  # Of the tolerance.


def solve_nested(
    rows: Subset,
    tol: float,
    engine: Engine,
    products: Products,
    note_violation: Callable[[float], None],
) -> None:
    """Solve the problem on these rows, in place.

    Their residuals are only as exact as `products.quickly` is.
    """
    while True:
        survey = engine.survey(rows)
        note_violation(survey.violation)
        if not survey.violation >= tol:
            return
        size = max(_BLOCK_ROWS, int(len(rows) / _SHRINKAGE), int(_ROWS_PER_FREE_ROW * survey.free))
        if size <= _MOST_NEAR_SHARE * len(rows):
            near, far = engine.split(rows, size - survey.free, keeps_free=True)
        elif len(rows) > engine.most_block_rows:
            near, far = engine.split(rows, engine.most_block_rows // 2, keeps_free=False)
        else:
            engine.solve_block(rows, tol, products.is_rough, note_violation)
            return
        part = rows.take(near)
        share = _EARLY_SHARE if survey.violation > _EARLY_VIOLATION else _LATE_SHARE
        inner_tol = max(_LEAST_INNER_SHARE * tol, share * survey.violation)
        solve_nested(part, inner_tol, engine, products, note_violation)
        changes = part.beta - rows.beta[near]
        moved = np.flatnonzero(changes)
        if len(moved) == 0:
            raise NotConvergedError
        rows.residuals[far] -= products.quickly(rows.ids[far], part.ids[moved], changes[moved])
        rows.put(near, part)
