"""What a training table's columns are taken to mean, and finding them again in another table."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from krkgpu.data.amounts import find_unit, read_amounts
from krkgpu.data.dates import holds_dates, holds_iso_dates, read_times
from krkgpu.data.doubts import likelier_label, warn_of_odd_labels, warn_of_spellings
from krkgpu.data.krk import classes_of_krk, has_krk_labels
from krkgpu.data.labels import Classes, choose_classes, identity, label_counts
from krkgpu.data.options import FIRST_RULES, ReadOptions
from krkgpu.data.remarks import TableError
from krkgpu.data.table import (
    UNSAVED_FORMULA,
    RawTable,
    SparseColumns,
    file_of,
    holds_numbers,
    is_missing,
    looks_numeric,
    number_of,
    read_categories,
    read_files,
    texts_of,
    too_large,
)
from krkgpu.data.target import require_numeric_target
from krkgpu.support.errors import InputError
from krkgpu.support.limits import MAX_FEATURES, MAX_MAGNITUDE, check_data_size
from krkgpu.support.sparse import Rows, compressed, places_of
from krkgpu.support.text import counted, listed

NUMBER, CHESS_FILE, CATEGORY, TIME = "number", "chess file", "category", "time"


@dataclass(frozen=True)
class Column:
    name: str
    kind: str = NUMBER
    categories: list[str] = field(default_factory=list)
    unit: str = ""  # The currency or the per cent sign that its numbers were written with.
    span: tuple[float, float] | None = None  # Its least and its greatest value.


@dataclass(frozen=True)
class Schema:
    columns: list[Column]  # The features, in the file's order.
    classes: Classes | None  # None in a regression, whose label is its target.
    label: str
    label_position: int  # Among all the file's columns, from 0.
    dropped: list[int] = field(default_factory=list)  # Positions, likewise.
    named: bool = False  # Whether other files' columns are matched by name.
    is_krk: bool = False
    first_index: int | None = None  # Of a LIBSVM file.
    encoding: str = "utf-8"
    decimal: str = "."
    missing: str = "refuse"
    weight: str | None = None  # The name of the column of row weights, which is among the dropped,
    weight_position: int | None = None  # and its position.
    unlisted: int = 0  # How many features there are, where they are too many for `columns`.
    rules: int = FIRST_RULES  # Those by which the training file was read.
    target_unit: str = ""
    dropped_names: list[str] = field(default_factory=list)
    group: str | None = None  # The name of the column of groups, which is among the dropped,
    group_position: int | None = None  # and its position.

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.classes.names if self.classes else ()

    @property
    def features(self) -> int:
        return self.unlisted or len(self.columns)

    @property
    def width(self) -> int:
        """The columns of the training file, the label and the dropped ones included."""
        return self.features + len(self.dropped) + 1


_FEW_CATEGORIES = 5  # Up to this many are no ID, however short the file.
_SAMPLE_ROWS = 2000


class Roles(NamedTuple):
    """The columns that options name."""

    label: int
    dropped: list[int]  # Those of the weights and the groups too.
    categorical: list[int]
    weight: int | None
    group: int | None = None


def roles_of(table: RawTable, options: ReadOptions) -> Roles:
    if table.unlisted is not None:
        if options.names_columns:
            raise InputError(
                f"{table.source} has over {MAX_FEATURES:,} features, too many for --label, --drop, "
                "--categorical, --weight or --group"
            )
        return Roles(0, [], [], None)
    weight = None if options.weight is None else table.find("--weight", options.weight)
    group = None if options.group is None else table.find("--group", options.group)
    dropped = {k for k in (*table.find_all("--drop", options.drop), weight, group) if k is not None}
    kept = [k for k in range(len(table.columns)) if k not in dropped]
    if len(kept) < 2:
        raise InputError(
            f"{table.source} needs a label and at least one feature, but was read as {table.form} "
            f"and has {len(kept)} column; check --delimiter, --format and --drop"
        )
    label = kept[-1] if options.label is None else table.find("--label", options.label)
    if label in dropped:
        other = {weight: "--weight", group: "--group"}.get(label, "--drop")
        raise InputError(f"--label and {other} both name column {table.title(label)}")
    return Roles(
        label, sorted(dropped), table.find_all("--categorical", options.categorical), weight, group
    )


def infer_schema(table: RawTable, options: ReadOptions) -> Schema:
    """What is wrong goes to the table's remarks. A column that is refused counts as dropped."""
    label, dropped, forced, weight, group = roles_of(table, options)
    features = sorted(set(range(len(table.columns))) - {label, *dropped})
    if refuse_formulas(table, label):
        table.remarks.raise_if_refused()
    target_unit = find_unit(table, label, options.decimal) if options.regression else ""
    counts = {} if options.regression else label_counts(table, label, options, table.remarks)
    is_krk = not options.regression and len(features) == 6 and has_krk_labels(counts)
    classes = None if target_unit else _classes(table, label, counts, options, is_krk)
    columns = {
        k: _krk_column(table, k, is_file=place % 2 == 0)
        if is_krk and k not in forced
        else _column(table, k, k in forced, options.decimal)
        for place, k in enumerate(features)
    }
    unlisted = 0 if table.unlisted is None else table.unlisted.shape[1]
    return Schema(
        [column for column in columns.values() if column],
        classes,
        table.names[label],
        unlisted or label,
        sorted([*dropped, *(k for k, column in columns.items() if not column)]),
        table.named,
        is_krk,
        table.first_index,
        options.encoding or "utf-8",
        options.decimal or ".",
        options.missing or "refuse",
        None if weight is None else table.names[weight],
        weight,
        unlisted,
        rules=table.rules,
        target_unit=target_unit,
        dropped_names=[table.names[k] for k in dropped],
        group=None if group is None else table.names[group],
        group_position=group,
    )


def _classes(
    table: RawTable, label: int, counts: dict[str, int], options: ReadOptions, is_krk: bool
) -> Classes | None:
    dropped = roles_of(table, options).dropped
    better = None if options.label or is_krk else likelier_label(table, label, dropped, options)
    hint, cure = "", {} if better is None else {"label": table.option_for(better)}
    if better is not None:
        hint = f"column {table.title(better)} is named like a label, so try --label {cure['label']}"
    classes = None
    try:
        if options.regression:
            require_numeric_target(table, label)
        else:
            choose = classes_of_krk if is_krk else choose_classes
            classes = choose(table.where(label), counts, options)
    except InputError as error:
        if cure:  # Alone, since the other label changes what else is wrong.
            raise TableError({f"{error}; {hint}": cure}) from error
        table.remarks.refuse(str(error))
        return Classes("", "")
    if cure:
        table.remarks.warn(
            f"the label is the last column, {table.title(label)}, but {hint}", **cure
        )
    warn_of_spellings(table, label, "labels", list(counts))
    warn_of_odd_labels(table, label, counts)
    return classes


def _krk_column(table: RawTable, k: int, is_file: bool) -> Column:
    """Files that are counted from 0 stay plain numbers, for then `a` could not be 1."""
    values = set(texts_of(table.columns[k]))
    is_file |= not holds_numbers(table.columns[k])
    if is_file and all(number_of(text) != 0 for text in values) and any(map(file_of, values)):
        return Column(table.names[k], CHESS_FILE)
    return Column(table.names[k])


def refuse_formulas(table: RawTable, k: int) -> bool:
    """Return whether the column has a formula that was saved without its value."""
    if not table.form.startswith("Excel") or isinstance(cells := table.columns[k], np.ndarray):
        return False
    if UNSAVED_FORMULA in cells:
        table.remarks.refuse(
            f"{table.place(cells.index(UNSAVED_FORMULA), k)} is a formula, and the column's "
            "formulas were saved without their values; open the file in a spreadsheet and save it"
        )
    return UNSAVED_FORMULA in cells


def _is_numeric(table: RawTable, k: int) -> bool:
    """A typed file's text is numeric only if all of it is."""
    cells = table.columns[k]
    if table.rules == FIRST_RULES:
        return holds_numbers(cells, table.gap_test())
    if not table.is_typed or isinstance(cells, np.ndarray):
        return holds_numbers(cells)
    values = [text for text in set(texts_of(cells)) if not is_missing(text)]
    return bool(values) and all(map(looks_numeric, values))


def _column(table: RawTable, k: int, forced: bool, decimal: str | None) -> Column | None:
    name, drop = table.names[k], [table.option_for(k)]
    if table.is_held_sparse(k) and not forced:
        return Column(name)
    cells, cure = table.columns[k], f"leave it out with --drop {table.title(k)}"
    if refuse_formulas(table, k):
        return None
    is_gap = is_missing if isinstance(cells, np.ndarray) else table.gap_test()
    if all(is_gap(str(cell).strip()) for cell in cells):
        table.remarks.refuse(f"{table.where(k)} has no values; {cure}", drop=drop)
        return None
    is_open = not forced and k not in table.declared_text
    is_numeric, has_dates = is_open and _is_numeric(table, k), False
    if is_open and table.rules != FIRST_RULES:
        if k in table.declared_times or (not is_numeric and holds_iso_dates(cells)):
            return Column(name, TIME)
        if unit := find_unit(table, k, decimal):
            return Column(name, unit=unit)
        has_dates = holds_dates(cells[:_SAMPLE_ROWS])
    if is_numeric and not has_dates:
        return Column(name)
    counts = Counter(texts_of(cells))
    categories = sorted(text for text in counts if text and (forced or not is_gap(text)))
    is_id = len(categories) > max(sum(map(counts.__getitem__, categories)) / 2, _FEW_CATEGORIES)
    if has_dates:
        dates = (
            f"{table.where(k)} has dates such as {categories[0]!r:.60}, which are read as times "
            "only if they are written like 2024-01-31"
        )
        if is_id or is_numeric:
            table.remarks.refuse(f"{dates}; save them so, or {cure}", drop=drop)
            return None
        table.remarks.warn(f"{dates}; as it is, each is a category, and any other date is unknown")
    if is_id and not forced and table.is_typed and all(c.startswith("[") for c in categories):
        table.remarks.refuse(
            f"{table.where(k)} has lists of unequal lengths, or of other things than numbers; "
            f"{cure}",
            drop=drop,
        )
        return None
    if is_id and not forced:
        table.remarks.refuse(
            f"{table.where(k)} is text with {len(categories):,} different values in "
            f"{len(cells):,} rows, like an ID; {cure}",
            drop=drop,
        )
        return None
    warn_of_spellings(table, k, "categories", categories)
    return Column(name, CATEGORY, categories)


Layout = tuple[list[int], int | None]  # The place of each feature, and of the label if it is there.


def match_columns(table: RawTable, schema: Schema, labelled: bool = False) -> Layout:
    if schema.named and table.named:
        places = _places_by_name(table, schema)
        absent = [column.name for column in schema.columns if column.name not in places]
        if not absent:
            features = [places[column.name] for column in schema.columns]
            others = sorted(
                set(range(len(table.names)))
                - {*features, find_weights(table, schema), find_groups(table, schema)}
            )
            return features, places.get(schema.label, others[0] if len(others) == 1 else None)
        if not schema.is_krk:
            raise InputError(f"{table.source} lacks the training file's columns {listed(absent)}")
        # Every copy of the KRK table has other names.
        table.remarks.warn(
            f"{table.source} has other column names than the training file; they are taken in order"
        )
    return by_position(table, schema, labelled)


def _places_by_name(table: RawTable, schema: Schema) -> dict[str, int]:
    """Names match exactly first, and then in another letter case where that is unambiguous."""
    wanted = {schema.label, *schema.dropped_names, *(column.name for column in schema.columns)}
    if schema.weight:
        wanted.add(schema.weight)
    places = {name: k for k, name in enumerate(table.names) if name in wanted}
    left = {name: name.casefold() for name in wanted - set(places)}
    spare = [(name.casefold(), k) for k, name in enumerate(table.names) if name not in wanted]
    asked, offered, at = Counter(left.values()), Counter(name for name, _ in spare), dict(spare)
    return places | {name: at[key] for name, key in left.items() if asked[key] == offered[key] == 1}


def by_position(table: RawTable, schema: Schema, labelled: bool) -> Layout:
    """The table may lack the label, the dropped columns, or both."""
    if schema.unlisted or table.unlisted is not None:
        if table.unlisted is None or table.unlisted.shape[1] != schema.unlisted:
            raise InputError(
                f"{table.source} must have the training file's {schema.features:,} features; so "
                "many are given as LIBSVM text or as SciPy's sparse rows"
            )
        return [], 0 if table.columns else None
    label, dropped = {schema.label_position}, set(schema.dropped)

    def layout(order: list[int]) -> Layout:
        others = label | dropped
        features = [place for place, k in enumerate(order) if k not in others]
        return features, next((place for place, k in enumerate(order) if k in label), None)

    def without(absent: set[int]) -> list[int]:
        return [k for k in range(schema.width) if k not in absent]

    if table.first_index is not None:
        return layout(without(label) + [*label] * (table.names[-1] == "label"))
    orders = [without(absent) for absent in (set(), label, dropped, label | dropped)]
    fitting = [layout(order) for order in orders if len(order) == len(table.columns)]
    if not fitting and schema.group_position is not None:
        group = {schema.group_position}
        orders = [without(group), without(group | label)]
        fitting = [layout(order) for order in orders if len(order) == len(table.columns)]
    if not fitting:
        raise InputError(
            f"{table.source} has {counted(len(table.columns), 'column')}, read as {table.form}; "
            f"the training file had {schema.width}, its label included"
        )
    if fitting[0] == fitting[-1]:
        return fitting[0]
    return fitting[-1] if labelled or _has_labels(table, schema, fitting[-1][1]) else fitting[0]


def _has_labels(table: RawTable, schema: Schema, place: int | None) -> bool:
    """With one column dropped and one absent, tell which is absent by what stands in `place`."""
    assert place is not None
    found = {identity(text) for text in texts_of(table.columns[place]) if not is_missing(text)}
    if schema.classes:
        known = {identity(name) for name in (*schema.classes.names, *schema.classes.rest)}
    else:
        known = {value for value in found if isinstance(value, float)}
    if found <= known and not any(isinstance(value, str) for value in found):
        raise InputError(
            f"{table.source} lacks either the label or the dropped column, for its column "
            f"{table.title(place)} could hold labels or a feature; give both, or neither"
        )
    return found <= known


def find_weights(table: RawTable, schema: Schema) -> int | None:
    """Return the place of the training file's column of row weights, if the table has it."""
    if schema.weight and schema.named and table.named:
        return _places_by_name(table, schema).get(schema.weight)
    return schema.weight_position if len(table.columns) == schema.width else None


def find_groups(table: RawTable, schema: Schema) -> int | None:
    """Return the place of the training file's column of groups, if the table has it."""
    return find_weights(
        table, replace(schema, weight=schema.group, weight_position=schema.group_position)
    )


def read_features(table: RawTable, places: list[int], schema: Schema, decimal: str) -> Rows:
    """Return the rows, sparse if the table is. What is wrong goes to the table's remarks."""
    pairs = list(zip(places, schema.columns, strict=True))
    if table.unlisted is not None:
        return _checked(table, table.unlisted, None)
    if pairs and all(table.is_held_sparse(k) and column.kind == NUMBER for k, column in pairs):
        assert isinstance(table.columns, SparseColumns)
        return _checked(table, compressed(table.columns.matrix[:, places]), places)
    check_data_size(table.source, len(table.lines), len(places))
    x = np.empty((len(table.lines), len(places)))
    for feature, (k, column) in zip(x.T, pairs, strict=True):
        if refuse_formulas(table, k):
            feature[:] = 0
        elif column.kind == CATEGORY:
            feature[:] = read_categories(table, k, column.categories)
        elif column.kind == TIME:
            feature[:] = read_times(table, k)
        elif column.kind == CHESS_FILE:
            feature[:] = read_files(table, k, decimal)
        else:
            feature[:] = read_amounts(table, k, decimal, column.unit)
    return x


def _checked(table: RawTable, x: Rows, places: list[int] | None) -> Rows:
    if (huge := np.abs(x.data) > MAX_MAGNITUDE).any():
        (row, *_), (feature, *_) = places_of(x, huge)
        place = (
            table.place(row, places[feature])
            if places
            else f"{table.source}, line {table.lines[row]}"
        )
        table.remarks.refuse(too_large(place, x.data[huge][0]))
    return x
