"""Which of a file's columns a model goes by, and whether one alone gives the label away.

A column's permutation importance is how much worse the score gets when its values are shuffled
among the rows (Breiman, 2001). All its features, such as a text's words, are shuffled together.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from krkgpu.solver.cpu.scoring import Scorer
from krkgpu.support.arrays import Floats, Ints
from krkgpu.support.sparse import Rows, compressed, dense, is_sparse, stacked
from krkgpu.svm.votes import Decisions
from krkgpu.tables.columns import CATEGORY, Schema
from krkgpu.tables.encoding.inputs import DenseEncoding
from krkgpu.tables.judging.scores import Marker, rows_of
from krkgpu.tables.model import Model

SHUFFLES = 5
_MOST_COLUMNS, _BLOCKS = 100, 20  # With more columns, neighbours are shuffled in so many blocks.
_FEWEST_ROWS, _MOST_ROWS = 150, 2000
# The multiplications that a small model may take. A large one may score as many rows as trained it.
_SMALL_WORK = 2 * 10**10
_SUSPECTS = 10
_MOST_BINS, _ROWS_OF_A_BIN = 64, 5
_LEAST_JUDGED_ROWS = 20
_NEARLY_ALL = 0.95  # Of what a guess gets wrong.


@dataclass(frozen=True)
class ColumnImportance:
    name: str
    mean: float  # By how much the score gets worse.
    spread: float  # The standard deviation over the shuffles.
    gives_the_label: bool = False


@dataclass(frozen=True)
class Importance:
    rows: int  # The test rows that it was measured on.
    columns: list[ColumnImportance]  # The most important first.


class Labelled(NamedTuple):
    """Rows of the schema's columns."""

    x: Rows
    y: Any


class _Block(NamedTuple):
    """Columns that are shuffled together: mostly just one."""

    name: str
    columns: Ints
    values: Ints  # Their places in a row, with those of their words.


def importance_of(
    model: Model, train: Labelled, test_x: Rows, marker: Marker, threads: int
) -> Importance | None:
    """Return None for very many sparse features, which are no columns that anyone would name."""
    schema = model.schema
    if not isinstance(model.encoding, DenseEncoding) and schema.features > _MOST_COLUMNS:
        return None
    blocks = _blocks_of(schema)
    random = np.random.RandomState(0)
    rows, sampled = _sample(marker, _affordable_rows(model, len(train.y), len(blocks)), random)
    x = test_x[rows]
    scorer = Scorer(model.svm, threads)

    def merits(copies: list[Rows]) -> Floats:
        decisions: Decisions = model.formulation.predict(
            scorer.decisions(model.encoding.apply(stacked(copies)))
        )
        parts = (slice(k * len(rows), (k + 1) * len(rows)) for k in range(len(copies)))
        return np.array([sampled.merit(rows_of(decisions, part)) for part in parts])

    [usual] = merits([x])
    orders = [random.permutation(len(rows)) for _ in range(SHUFFLES)]
    found = []
    for block in blocks:
        losses = usual - merits([_shuffled(x, block.values, order) for order in orders])
        found.append(ColumnImportance(block.name, float(losses.mean()), float(losses.std(ddof=1))))
    ranking = sorted(range(len(blocks)), key=lambda k: -found[k].mean)
    test = Labelled(test_x, marker.y)
    for k in ranking[:_SUSPECTS]:
        if any(
            _gives_the_label(schema, column, train, test)
            for column in blocks[k].columns[:_SUSPECTS]
        ):
            found[k] = replace(found[k], gives_the_label=True)
    return Importance(len(rows), [found[k] for k in ranking])


def _blocks_of(schema: Schema) -> list[_Block]:
    count = len(schema.columns)
    words = [len(column.words) for column in schema.columns]
    owners = np.concatenate([np.arange(count), np.repeat(np.arange(count), words)])
    blocks = []
    for own in np.array_split(np.arange(count), count if count <= _MOST_COLUMNS else _BLOCKS):
        name = schema.columns[own[0]].name
        if len(own) > 1:
            name += f" to {schema.columns[own[-1]].name}"
        blocks.append(_Block(name, own, np.flatnonzero(np.isin(owners, own))))
    return blocks


def _affordable_rows(model: Model, trained: int, blocks: int) -> int:
    svm = model.svm
    terms = svm.terms_per_row + svm.classes * len(svm.codes)
    scored = max(_SMALL_WORK // max(terms, 1), trained)
    return int(min(max(scored // (blocks * SHUFFLES), _FEWEST_ROWS), _MOST_ROWS))


def _sample(marker: Marker, size: int, random: np.random.RandomState) -> tuple[Ints, Marker]:
    """Draw about so many rows. A rare class gives more than its share, and those weigh less."""
    codes = marker.y if marker.classes else np.zeros(len(marker.y), np.int64)
    counts = np.bincount(codes)
    wanted = np.maximum(np.ceil(counts * size / len(codes)), size // (4 * len(counts)))
    taken = np.minimum(wanted, counts).astype(np.int64)
    by_class = [
        random.permutation(np.flatnonzero(codes == code))[:n] for code, n in enumerate(taken)
    ]
    rows = np.sort(np.concatenate(by_class))
    sampled = marker.of_rows(rows)
    weights = (counts / np.maximum(taken, 1))[codes[rows]]
    return rows, replace(
        sampled, weights=weights if sampled.weights is None else weights * sampled.weights
    )


def _shuffled(x: Rows, places: Ints, order: Ints) -> Rows:
    if not is_sparse(x):
        copy = x.copy()
        copy[:, places] = x[:, places][order]
        return copy
    moved, staying = x[order], x.copy()
    moved.data[~np.isin(moved.indices, places)] = 0.0
    staying.data[np.isin(staying.indices, places)] = 0.0
    return compressed(moved + staying)


def _gives_the_label(schema: Schema, k: int, train: Labelled, test: Labelled) -> bool:
    """Return whether the training rows with the column's value nearly always show the label."""
    classes = len(schema.class_names)
    if len(test.y) < _LEAST_JUDGED_ROWS or np.ptp(test.y) == 0:
        return False
    known, later = (dense(rows.x[:, [k]]).ravel() for rows in (train, test))
    edges = np.unique(known[~np.isnan(known)])
    most = min(_MOST_BINS, max(len(known) // _ROWS_OF_A_BIN, 1))
    if len(edges) > most and schema.columns[k].kind != CATEGORY:
        edges = np.nanquantile(known, np.linspace(0, 1, most, endpoint=False))
    edges = np.append(edges, np.inf)  # Gaps sort behind that.
    bins, later_bins = (np.searchsorted(edges, values, side="right") for values in (known, later))
    count = len(edges) + 1
    if not classes:
        centre = train.y.mean()
        means = np.bincount(bins, train.y - centre, count) / np.maximum(
            np.bincount(bins, None, count), 1
        )
        return bool(
            1 - np.mean((centre + means[later_bins] - test.y) ** 2) / test.y.var() >= _NEARLY_ALL
        )
    counts = np.bincount(bins * classes + train.y, None, count * classes).reshape(count, classes)
    called = (counts / np.maximum(counts.sum(axis=0), 1)).argmax(axis=1)[later_bins]
    recalls = [np.mean(called[test.y == code] == code) for code in np.unique(test.y)]
    chance = 1 / len(recalls)
    return bool((np.mean(recalls) - chance) / (1 - chance) >= _NEARLY_ALL)
