"""Completing encoded features to rows that can train or test: their labels, weights and groups."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from krkgpu.support.arrays import Floats, Ints, Mask
from krkgpu.support.errors import InputError
from krkgpu.support.sparse import Rows
from krkgpu.support.text import counted, listed
from krkgpu.tables.choosing.matching import Match, find_groups, find_weights
from krkgpu.tables.columns import Classes, Schema
from krkgpu.tables.diagnostics import Diagnostics
from krkgpu.tables.encoding.features import read_amounts, read_numbers
from krkgpu.tables.encoding.gaps import apply_missing_rule
from krkgpu.tables.options import ReadOptions
from krkgpu.tables.table import Table
from krkgpu.tables.texts import Texts, labels_of
from krkgpu.tables.values import identity, loose_identity


class Labelled(NamedTuple):
    """Encoded rows, less those that are left out."""

    x: Rows
    y: Any  # The code of each row's class, or the target of a regression.
    weights: Floats | None
    groups: Any = None  # With --group, the name of each row's group.


def labelled_rows(
    table: Table, schema: Schema, match: Match, x: Rows, options: ReadOptions, with_groups: bool
) -> Labelled:
    """Add the table's labels to its features `x`, or raise the error that lists its problems."""
    if match.label is None:
        raise InputError(f"{table.source} lacks the label column, {schema.label}")
    table.refuse_formulas(match.label)
    decimal = options.decimal or "."
    if schema.classes:
        labels = labels_of(table.columns[match.label], decimal)
        lacks_label = _missing_labels(table, labels, schema.classes)
    else:
        target = _read_target(table, match.label, decimal, schema.target_unit)
        lacks_label = np.isnan(target)
    left_out = apply_missing_rule(table, x, match, options.missing or schema.missing, lacks_label)
    weights = _read_weights(table, schema, decimal, left_out)
    groups = _read_groups(table, schema, left_out) if with_groups else None
    table.diagnostics.raise_if_refused()

    if weights is not None:
        table.diagnostics.count((weights[~left_out] == 0).sum(), "row", "{} of weight 0 left out")
        left_out |= weights == 0
    used: Any = ~left_out if left_out.any() else slice(None)  # A slice does not copy the rows.
    if schema.classes:
        labels = labels[used] if left_out.any() else labels
        y: Any = codes_of(table.source, labels, schema.classes, table.diagnostics, table.is_whole)
    else:
        y = target[used]
    return Labelled(
        x=x[used],
        y=y,
        weights=None if weights is None else weights[used],
        groups=None if groups is None else groups[used],
    )


def rough_labels(table: Table, schema: Schema, k: int, decimal: str) -> Any:
    """Return a code for every row's label, or its target, with nothing checked."""
    if schema.classes:
        return labels_of(table.columns[k], decimal).codes.astype(np.int64)
    return _read_target(table, k, decimal, schema.target_unit)


def _missing_labels(table: Table, labels: Texts, classes: Classes) -> Mask:
    """Return which rows lack a label. A word such as NA is no gap if it names a class."""
    is_gap = table.gap_test()
    known = {*classes.names, *classes.rest}
    return labels.per_row(lambda text: is_gap(text) and text not in known, bool)


def codes_of(
    where: str, labels: Texts, classes: Classes, diagnostics: Diagnostics, is_whole: bool = True
) -> Ints:
    """Return the code of each row's class. A label new to the model can only be one of the rest."""
    codes = dict.fromkeys(map(identity, classes.rest), 0)
    codes |= {identity(name): code for code, name in enumerate(classes.names)}
    by_spelling = {loose_identity(str(name)): code for name, code in codes.items()}
    for label in labels.distinct:
        if loose_identity(label) in by_spelling:
            codes.setdefault(identity(label), by_spelling[loose_identity(label)])
    if new := [label for label in labels.distinct if identity(label) not in codes]:
        all_are_new = is_whole and len(new) == len(labels.distinct)
        if all_are_new or not classes.rest:
            problem = (
                f"{where} has labels that the training file does not: {listed(new)}; its classes "
                f"are {listed(classes.names)}"
            )
            if new == [labels.at(-1)] and any(name.startswith(new[0]) for name in classes.names):
                problem += "; the file may be cut off in its last line"
            raise InputError(problem)
        diagnostics.warn(f"{where} has new labels, counted as {classes.first}: {listed(new)}")
    return labels.per_row(lambda label: codes.get(identity(label), 0), np.int64)


def _read_target(table: Table, k: int, decimal: str, unit: str) -> Floats:
    # Problems go to the same lists, without the advice to drop the column or to make it categories.
    diagnostics = replace(table.diagnostics, is_training=False)
    return read_amounts(replace(table, diagnostics=diagnostics), k, decimal, unit)


def _read_weights(table: Table, schema: Schema, decimal: str, left_out: Mask) -> Floats | None:
    """Return the column of weights, or else those that the format itself gives, if any."""
    k = find_weights(table, schema)
    if k is None:
        return table.weights
    weights = read_numbers(table, k, decimal)
    if len(wrong := np.flatnonzero(~(weights >= 0) & ~left_out)):
        table.diagnostics.refuse(
            f"{table.place(wrong[0], k)}: a row's weight must be a number from 0 up"
        )
    return weights


def _read_groups(table: Table, schema: Schema, left_out: Mask) -> Any:
    """Return the name of each row's group, if the table has them. A training row needs one."""
    k = find_groups(table, schema)
    if k is None:
        return None
    values = table.columns[k]
    if isinstance(values, Texts):
        names = values.clean
        is_gap = names.per_row(table.gap_test(), bool)
    else:
        names = Texts.of_numbers(values, repr)
        is_gap = np.isnan(values)
    gaps = np.flatnonzero(is_gap & ~left_out)
    groups = names.per_row(lambda name: name.removesuffix(".0"), object)
    if schema.group in schema.left_out:  # It was found. A row without one is a group of its own.
        groups[gaps] = [f"{table.source}, line {table.lines[row]}" for row in gaps.tolist()]
        return groups
    if len(gaps) and table.diagnostics.is_training:
        table.diagnostics.refuse(
            f"{table.place(gaps[0], k)}: the group is missing ({counted(len(gaps), 'row')} "
            "in all), and --group needs one for every row; fill it in, or delete those rows"
        )
    return groups
