"""A model's columns and features, arranged as both formats need them."""

from typing import NamedTuple

import numpy as np

from krkgpu.support.arrays import Floats, Ints
from krkgpu.tables.columns import CHESS_FILE, NUMBER, Schema
from krkgpu.tables.encoding.expansion import IS_GAP, VALUE, Features
from krkgpu.tables.encoding.features import UNSEEN
from krkgpu.tables.encoding.inputs import EACH_COLUMN, SparseEncoding
from krkgpu.tables.encoding.scaling import Scaling
from krkgpu.tables.values import LAST_CHESS_FILE

_CHESS_FILES = ord(LAST_CHESS_FILE) - ord("a") + 1


class Lookup(NamedTuple):
    """The features of a column of texts, for each text that it can have."""

    features: Ints
    texts: list[str]
    rows: Ints  # Of `table`: one for each text, then that of a gap, and last that of any other.
    table: Floats  # NaN stands for a value that is yet to be filled in.


def lookup_of(schema: Schema, features: Features, k: int) -> Lookup:
    """Have the model's own encoding say what each value of column k becomes."""
    column = schema.columns[k]
    texts = column.categories
    values = [*range(len(texts)), np.nan, UNSEEN]
    if column.kind == CHESS_FILE:
        numbers = range(1, _CHESS_FILES + 1)
        texts = [*(chr(ord("a") + number - 1) for number in numbers), *map(str, numbers)]
        values = [*numbers, *numbers, np.nan, np.nan]
    own = np.flatnonzero(features.source == k)
    lookups = {
        place: features.lookups[j] for place, j in enumerate(own.tolist()) if j in features.lookups
    }
    alone = Features(np.zeros_like(own), features.code[own], features.means[own], False, lookups)
    found = np.nan_to_num(alone.with_gaps(np.array(values, float)[:, None]), nan=np.inf)
    table, rows = np.unique(found, axis=0, return_inverse=True)
    return Lookup(own, texts, rows.ravel(), np.where(np.isinf(table), np.nan, table))


class Numbers(NamedTuple):
    """The columns of numbers, and the features that are their values and that mark their gaps."""

    columns: Ints
    values: Ints
    marks: Ints
    marked: Ints  # For each mark, its column's place among `columns`.


def numbers_of(schema: Schema, features: Features) -> Numbers:
    columns = np.flatnonzero([column.kind == NUMBER for column in schema.columns])
    is_own = np.isin(features.source, columns)
    values, marks = (np.flatnonzero(is_own & (features.code == code)) for code in (VALUE, IS_GAP))
    return Numbers(columns, values, marks, np.searchsorted(columns, features.source[marks]))


class Compressions(NamedTuple):
    """Those of all features, as arrays. One that has none keeps its values under them."""

    has_knee: Ints
    pivot: Floats  # Of those with a knee.
    knee: Floats
    low: Floats  # Of all.
    high: Floats


def compressions_of(scaling: Scaling) -> Compressions:
    low, high = (np.full(len(scaling.spread), end) for end in (-np.inf, np.inf))
    for k, compression in scaling.compressions.items():
        low[k], high[k] = compression.low, compression.high
    bent = {k: each for k, each in sorted(scaling.compressions.items()) if each.knee}
    pivot = np.array([each.pivot for each in bent.values()])
    knee = np.array([each.knee for each in bent.values()])
    return Compressions(np.array(list(bent), np.int64), pivot, knee, low, high)


def spelt_out(encoding: SparseEncoding) -> tuple[Floats, Floats]:
    """Return what a gap becomes, and what a value is multiplied by, for every sparse feature."""
    means = np.zeros(encoding.count)
    factors = np.full(encoding.count, 1.0 if encoding.method == EACH_COLUMN else 0.0)
    means[encoding.columns] = encoding.means
    factors[encoding.columns] = 1 / encoding.spread
    return means, factors


def positions_of(schema: Schema) -> list[int]:
    """Return where the training file had each of the schema's columns."""
    others = {schema.label_position, *schema.dropped}
    return [k for k in range(schema.width) if k not in others]


def takes_a_matrix(schema: Schema) -> bool:
    """Return whether the rows came as LIBSVM text or a sparse matrix, and not as a table."""
    return schema.first_index is not None or bool(schema.unlisted)
