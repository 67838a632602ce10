"""Finding a schema's columns in a table, by their names or else by their positions."""

from collections import Counter, defaultdict
from typing import NamedTuple

from krkgpu.support.errors import InputError
from krkgpu.support.text import counted, listed
from krkgpu.tables.columns import NUMBER, TIME, Schema
from krkgpu.tables.table import Table
from krkgpu.tables.texts import present_texts
from krkgpu.tables.values import identity


class Match(NamedTuple):
    """Where a table has the schema's columns."""

    features: list[int]  # One for each of the schema's columns.
    label: int | None  # None if the table lacks it.


def match_columns(table: Table, schema: Schema, labelled: bool = False) -> Match:
    """Match by name if both files have a header. `labelled` says that a label is expected."""
    if not (schema.named and table.named):
        return match_by_position(table, schema, labelled)
    found = _find_names(table, schema)
    absent = [column.name for column in schema.columns if column.name not in found]
    if absent and not schema.is_krk:
        raise InputError(f"{table.source} lacks the training file's columns {listed(absent)}")
    if absent:  # Every copy of the KRK table has other names.
        table.diagnostics.warn(
            f"{table.source} has other column names than the training file; they are taken in order"
        )
        return match_by_position(table, schema, labelled)
    features = [found[column.name] for column in schema.columns]
    if schema.label in found:
        return Match(features, found[schema.label])
    # If just one column is left over, it is the label under another name.
    taken = {*features, find_weights(table, schema), find_groups(table, schema)}
    others = [k for k in range(len(table.names)) if k not in taken]
    return Match(features, others[0] if len(others) == 1 else None)


def _find_names(table: Table, schema: Schema) -> dict[str, int]:
    """Find the schema's names exactly, or else in another letter case if that is unambiguous."""
    wanted = {schema.label, *schema.dropped_names, *(column.name for column in schema.columns)}
    wanted |= {name for name in (schema.weight, schema.group) if name}
    found = {}
    spare = defaultdict(list)
    for k, name in enumerate(table.names):
        if name in wanted:
            found[name] = k
        else:
            spare[name.casefold()].append(k)
    unfound = wanted - set(found)
    claims = Counter(name.casefold() for name in unfound)
    for name in unfound:
        candidates = spare[name.casefold()]
        if len(candidates) == 1 and claims[name.casefold()] == 1:
            found[name] = candidates[0]
    return found


def match_by_position(table: Table, schema: Schema, labelled: bool) -> Match:
    """Match a table that may lack the label, the dropped columns, or both."""
    if schema.unlisted or table.unlisted is not None:
        if table.unlisted is None or table.unlisted.shape[1] != schema.unlisted:
            raise InputError(
                f"{table.source} must have the training file's {schema.features:,} features; so "
                "many are given as LIBSVM text or as SciPy's sparse rows"
            )
        return Match([], 0 if table.columns else None)
    label = {schema.label_position}
    dropped = set(schema.dropped)
    if table.first_index is not None:  # A table of LIBSVM text has its label last, if at all.
        features = _match_without(schema, label).features
        return Match(features, schema.width - 1 if table.names[-1] == "label" else None)

    def fitting(absences: list[set[int]]) -> list[Match]:
        lacking = schema.width - len(table.columns)
        return [_match_without(schema, absent) for absent in absences if len(absent) == lacking]

    matches = fitting([set(), label, dropped, label | dropped])
    if not matches and schema.group_position is not None:
        group = {schema.group_position}
        matches = fitting([group, group | label])
    if not matches:
        raise InputError(
            f"{table.source} has {counted(len(table.columns), 'column')}, read as {table.form}; "
            f"the training file had {schema.width}, its label included"
        )
    if matches[0] == matches[-1]:
        return matches[0]
    # One column is absent, and it could be the label or the one that was dropped.
    without_label, with_label = matches
    assert with_label.label is not None
    if labelled or _holds_labels(table, schema, with_label.label):
        return with_label
    return without_label


def _match_without(schema: Schema, absent: set[int]) -> Match:
    """Return the match for a table that has the training file's columns, except for these."""
    present = [k for k in range(schema.width) if k not in absent]
    no_features = {schema.label_position, *schema.dropped}
    features = [position for position, k in enumerate(present) if k not in no_features]
    if schema.label_position in absent:
        return Match(features, None)
    return Match(features, present.index(schema.label_position))


def _holds_labels(table: Table, schema: Schema, k: int) -> bool:
    """Return whether column k holds labels. Numbers that could also be a feature are refused."""
    found = {identity(text) for text in present_texts(table.columns[k])}
    if schema.classes:
        known = {identity(name) for name in (*schema.classes.names, *schema.classes.rest)}
    else:
        known = {value for value in found if isinstance(value, float)}
    if found <= known and not any(isinstance(value, str) for value in found):
        raise InputError(
            f"{table.source} lacks either the label or the dropped column, for its column "
            f"{table.title(k)} could hold labels or a feature; give both, or neither"
        )
    return found <= known


def find_weights(table: Table, schema: Schema) -> int | None:
    """Return the table's column of row weights, if both it and the training file have one."""
    return _find_dropped(table, schema, schema.weight, schema.weight_position)


def find_groups(table: Table, schema: Schema) -> int | None:
    """Return the table's column of groups, if both it and the training file have one."""
    return _find_dropped(table, schema, schema.group, schema.group_position)


def _find_dropped(
    table: Table, schema: Schema, name: str | None, position: int | None
) -> int | None:
    if name and schema.named and table.named:
        return _find_names(table, schema).get(name)
    return position if len(table.columns) == schema.width else None


def text_columns(schema: Schema, match: Match) -> set[int]:
    """Return the matched columns that must keep their spelling, even if they look like numbers."""
    pairs = zip(match.features, schema.columns, strict=True)
    columns = {k for k, column in pairs if column.kind not in (NUMBER, TIME) or column.unit}
    if schema.classes and match.label is not None:
        columns.add(match.label)
    return columns
