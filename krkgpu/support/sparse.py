"""Rows that may be sparse. Nothing here costs time or memory for a column that is all zeros."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from krkgpu.support.arrays import Floats, Ints, Mask
from krkgpu.support.limits import check_data_size, could_be_dense

Rows: TypeAlias = Any  # A NumPy array, or a SciPy CSR array with sorted indices.

# Past this share of values that are not zero, LIBSVM and our solver are faster on dense rows.
SPARSE_DENSITY = 0.05
_FEWEST_FEATURES = 32
_BLOCK_VALUES = 2**20


def is_sparse(x: Any) -> bool:
    return hasattr(x, "toarray")


def dense(x: Any) -> Any:
    """Return a sparse matrix as an array, and anything else as it is."""
    if not is_sparse(x):
        return x
    check_data_size("the data, made dense,", *x.shape)
    return x.toarray()


def compressed(x: Any, shape: tuple[int, int] | None = None) -> Rows:
    """Return a sparse copy of rows, or of anything that SciPy makes sparse rows from."""
    from scipy.sparse import csr_array

    rows = csr_array(x, shape, np.float64, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows


def with_small_indices(x: Any) -> Rows:
    """Return sparse rows with indices of 32 bits if they fit, as scikit-learn's SVMs require."""
    rows = compressed(x)
    if max(rows.shape[1], rows.nnz) < 2**31:
        rows.indices, rows.indptr = rows.indices.astype(np.int32), rows.indptr.astype(np.int32)
    return rows


def by_density(x: Rows) -> Rows:
    """Return the rows sparse if they are mostly zeros or too large to be dense, and else dense."""
    rows, features = x.shape
    mostly_zeros = np.count_nonzero(stored_values(x)) <= SPARSE_DENSITY * rows * features
    too_large = is_sparse(x) and not could_be_dense(rows, features)
    if too_large or (mostly_zeros and features >= _FEWEST_FEATURES):
        return compressed(x)
    return dense(x)


def stored_values(x: Rows) -> Floats:
    """Return the values that are held: all of dense rows, and the non-zeros of sparse ones."""
    return x.data if is_sparse(x) else x


def places_of(x: Rows, found: Mask) -> tuple[Ints, Ints]:
    """Return the row and the column of each of the `stored_values` that is marked."""
    places = np.flatnonzero(found)
    if not is_sparse(x):
        return places // max(x.shape[1], 1), places % max(x.shape[1], 1)
    return np.searchsorted(x.indptr, places, "right") - 1, x.indices[places]


def squared_norms(x: Rows) -> Floats:
    return row_sums(x, x.data**2) if is_sparse(x) else np.einsum("ij,ij->i", x, x)


def row_sums(x: Rows, values: Any) -> Any:
    """Sum, for each sparse row, what is given for each of its stored values."""
    sums = np.zeros(x.shape[0], values.dtype)
    filled = np.diff(x.indptr) > 0
    sums[filled] = np.add.reduceat(values, x.indptr[:-1][filled])
    return sums


def stacked(blocks: Sequence[Rows]) -> Rows:
    """Join blocks of rows. The result is sparse if any block is."""
    if not any(map(is_sparse, blocks)):
        return np.concatenate(blocks)
    from scipy.sparse import vstack

    return vstack(list(map(compressed, blocks)), "csr")


def side_by_side(blocks: Sequence[Rows]) -> Rows:
    """Join blocks of columns. Several make sparse rows."""
    if len(blocks) == 1:
        return blocks[0]
    from scipy.sparse import hstack

    return compressed(hstack(list(map(compressed, blocks)), "csr"))


def row_blocks(rows: int, width: int) -> Iterator[slice]:
    """Cut so many rows into blocks, at least one, of about a million values."""
    step = max(1, _BLOCK_VALUES // max(width, 1))
    return (slice(first, first + step) for first in range(0, max(rows, 1), step))


def locate(columns: Ints, indices: Ints) -> tuple[Ints, Mask]:
    """Return the place of each index among ascending columns, and whether it is there at all."""
    places = np.searchsorted(columns, indices)
    return places, np.append(columns, -1)[places] == indices


class Narrowing:
    """Keeps the columns that some sparse rows use, and one more for the length of the rest.

    So any row keeps its distance to each of those rows, and its product with them.
    """

    def __init__(self, x: Rows) -> None:
        self._columns = np.unique(x.indices)

    def apply(self, x: Rows) -> Rows:
        """Return the rows in the kept columns, followed by the length of all that they lose."""
        x = compressed(x)
        row_count = x.shape[0]
        last_column = len(self._columns)
        new_columns, known = locate(self._columns, x.indices)
        known_rows, _ = places_of(x, known)
        lost_lengths = np.sqrt(row_sums(x, np.where(known, 0.0, x.data**2)))

        values = np.append(x.data[known], lost_lengths)
        rows = np.append(known_rows, np.arange(row_count)).astype(np.int32)
        columns = np.append(new_columns[known], np.full(row_count, last_column)).astype(np.int32)
        return compressed((values, (rows, columns)), shape=(row_count, last_column + 1))
