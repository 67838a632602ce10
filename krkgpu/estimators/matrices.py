"""Whether a precomputed kernel has the one answer that any solver must find.

That takes a symmetric, positive semidefinite matrix. Only a factorisation shows the latter.
"""

import hashlib
import math

import numpy as np

from krkgpu.support.arrays import Floats

NOT_SYMMETRIC = "a matrix that is not symmetric"
NOT_SEMIDEFINITE = "a matrix that is not positive semidefinite"
TOO_LARGE = "a matrix that would take longer to check than to fit"
# The factorisation costs the cube of the rows, and a fit only about their square.
_MOST_ROWS_ALONE = 4000
_MOST_ROWS_IN_A_SEARCH = 20_000
_ROUNDING = 2.0**-22  # Of an entry, against the largest. LIBSVM itself keeps them in float32.

Verdicts = dict[bytes, str | None]  # By a digest of the matrix. One search keeps them for its fits.


def is_too_large(rows: int, verdicts: Verdicts | None) -> bool:
    """This is asked first, so that a callable kernel is not computed in vain."""
    return rows > (_MOST_ROWS_ALONE if verdicts is None else _MOST_ROWS_IN_A_SEARCH)


def fault_of(matrix: Floats, verdicts: Verdicts | None) -> str | None:
    """Return why a matrix must be left to scikit-learn, if it must."""
    rows = len(matrix)
    allowed = _ROUNDING * math.sqrt(rows) * float(np.abs(matrix.diagonal()).max())
    probe = np.sin(np.arange(1, rows + 1) ** 2.0)  # As good as random, for this.
    product = matrix @ probe
    if not np.abs(product - probe @ matrix).max() <= allowed:
        return NOT_SYMMETRIC
    verdicts = {} if verdicts is None else verdicts
    digest = hashlib.sha256(product.tobytes()).digest()
    if digest not in verdicts:
        verdicts[digest] = None if _is_semidefinite(matrix) else NOT_SEMIDEFINITE
    return verdicts[digest]


def _is_semidefinite(matrix: Floats) -> bool:
    """The quicker precision is enough for most matrices."""
    return _can_be_factored(matrix, np.float32) or _can_be_factored(matrix, np.float64)


def _can_be_factored(matrix: Floats, precision: type) -> bool:
    """Try Cholesky's method, with a ridge as large as float32's rounding of the matrix."""
    from scipy.linalg import get_lapack_funcs

    size = float(np.linalg.norm(matrix)) or 1.0
    raised = np.multiply(matrix, 1 / size, out=np.empty(matrix.shape, precision))
    raised += _ROUNDING**2  # That keeps out subnormal numbers, which are slow.
    raised.flat[:: len(matrix) + 1] += _ROUNDING
    factor = get_lapack_funcs("potrf", dtype=precision)
    _, failure = factor(raised.T, lower=True, clean=False, overwrite_a=True)
    return bool(failure == 0)
