"""From a training table and the options to a schema."""

from dataclasses import replace
from typing import NamedTuple

from krkgpu.support.errors import InputError
from krkgpu.support.limits import MAX_FEATURES
from krkgpu.support.text import command_line
from krkgpu.tables.choosing.kinds import feature_column, find_unit, krk_column, warn_of_spellings
from krkgpu.tables.choosing.labels import (
    choose_classes,
    is_target,
    label_counts,
    likelier_label,
    require_numeric_target,
    warn_of_odd_labels,
)
from krkgpu.tables.columns import Classes, Column, Schema
from krkgpu.tables.diagnostics import TableError
from krkgpu.tables.generated.krk import classes_of_krk, has_krk_labels
from krkgpu.tables.options import ReadOptions
from krkgpu.tables.table import Table


class Roles(NamedTuple):
    """The columns to which the options give a part."""

    label: int
    dropped: list[int]  # The columns of the weights and of the groups are among them.
    named_by: dict[int, str]  # The option that says what kind a column is.
    weight: int | None = None
    group: int | None = None


def roles_of(table: Table, options: ReadOptions) -> Roles:
    """Find the columns that the options name. By default the label is the last that is kept."""
    if table.unlisted is not None:
        if options.names_columns:
            raise InputError(
                f"{table.source} has over {MAX_FEATURES:,} features, too many for --label, --drop, "
                "--categorical, --feature, --text, --weight or --group"
            )
        return Roles(label=0, dropped=[], named_by={})
    weight = None if options.weight is None else table.find("--weight", options.weight)
    group = None if options.group is None else table.find("--group", options.group)
    dropped_by = dict.fromkeys(table.find_all("--drop", options.drop), "--drop")
    if weight is not None:
        dropped_by[weight] = "--weight"
    if group is not None:
        dropped_by[group] = "--group"
    kept = [k for k in range(len(table.columns)) if k not in dropped_by]
    if len(kept) < 2:
        raise InputError(
            f"{table.source} needs a label and at least one feature, but was read as {table.form} "
            f"and has {len(kept)} column; check --delimiter, --format and --drop"
        )
    label = kept[-1] if options.label is None else table.find("--label", options.label)
    if label in dropped_by:
        raise InputError(f"--label and {dropped_by[label]} both name column {table.title(label)}")
    named_by: dict[int, str] = {}
    kinds = {
        "--feature": options.feature,
        "--categorical": options.categorical,
        "--text": options.text,
    }
    for option, names in kinds.items():
        for k in table.find_all(option, names):
            other = dropped_by.get(k) or named_by.get(k, "--feature")
            if other != "--feature" and (option != "--categorical" or k not in dropped_by):
                raise InputError(f"{option} and {other} both name column {table.title(k)}")
            named_by[k] = option
    return Roles(label, sorted(dropped_by), named_by, weight, group)


def training_text_columns(head: Table, options: ReadOptions) -> set[int]:
    """Return the columns that must keep their spelling, even if they look like numbers."""
    roles = roles_of(head, options)
    columns = {k for k, option in roles.named_by.items() if option != "--feature"}
    options = replace(options, decimal=options.decimal or head.decimal)
    if not (options.regression or is_target(head, roles.label, options)):
        columns.add(roles.label)
    if roles.group is not None:
        columns.add(roles.group)
    return columns


def infer_schema(table: Table, options: ReadOptions) -> Schema:
    """Return the schema, and note problems in the diagnostics."""
    roles = roles_of(table, options)
    features = sorted(set(range(len(table.columns))) - {roles.label, *roles.dropped})
    if table.refuse_formulas(roles.label):
        table.diagnostics.raise_if_refused()

    is_regression = options.regression or is_target(table, roles.label, options)
    if is_regression:
        target_unit = find_unit(table, roles.label, options.decimal)
        counts = {}
    else:
        target_unit = ""
        counts = label_counts(table, roles.label, options, table.diagnostics)
    is_krk = len(features) == 6 and has_krk_labels(counts)
    classes = None if target_unit else _check_label(table, roles, counts, options, is_krk)

    columns = []
    left_out: dict[int, str] = {}
    for feature, k in enumerate(features):
        column: Column | str
        if is_krk and k not in roles.named_by:
            column = krk_column(table, k, is_file=feature % 2 == 0)
        else:
            column = feature_column(table, k, options, roles.named_by.get(k))
        if isinstance(column, Column):
            columns.append(column)
        else:
            left_out[k] = column
    dropped = sorted([*roles.dropped, *left_out])

    unlisted = 0 if table.unlisted is None else table.unlisted.shape[1]
    return Schema(
        columns=columns,
        classes=classes,
        label=table.names[roles.label],
        label_position=unlisted or roles.label,
        dropped=dropped,
        named=table.named,
        is_krk=is_krk,
        first_index=table.first_index,
        encoding=options.encoding or "utf-8",
        decimal=options.decimal or ".",
        missing=options.missing or "mark",
        weight=None if roles.weight is None else table.names[roles.weight],
        weight_position=roles.weight,
        unlisted=unlisted,
        rules=table.rules,
        target_unit=target_unit,
        dropped_names=[table.names[k] for k in dropped],
        group=None if roles.group is None else table.names[roles.group],
        group_position=roles.group,
        left_out={table.names[k]: what for k, what in left_out.items()},
    )


def _check_label(
    table: Table, roles: Roles, counts: dict[str, int], options: ReadOptions, is_krk: bool
) -> Classes | None:
    """Check that the label's column can be one, and return its classes. A target has none."""
    label = roles.label
    better = None
    if not options.label and not is_krk:
        better = likelier_label(table, label, roles.dropped, options)
    advice = ""
    remedy = {}
    if better is not None:
        name = remedy["label"] = table.option_for(better)
        advice = f"column {table.title(better)} is named like a label, so try --label {name}"
    classes = None
    try:
        if options.regression or is_target(table, label, options):
            require_numeric_target(table, label)
        elif is_krk:
            classes = classes_of_krk(table.where(label), counts, options)
        else:
            classes = choose_classes(table.where(label), counts, options)
    except InputError as error:
        if remedy:  # It is raised alone, since another label changes what else is wrong.
            problem = next(iter(error.problems)) if isinstance(error, TableError) else error
            raise TableError({f"{problem}; {advice}": remedy}) from error
        problems = error.problems if isinstance(error, TableError) else {str(error): {}}
        table.diagnostics.problems |= problems
        return Classes("", "")  # With these, the other columns can still be checked.
    if better is not None and table.rules.prepares_columns:
        last = command_line(["--label", table.option_for(label)])
        problem = (
            f"{table.where(better)} is named like a label, but the label is by default the last "
            f"column, {table.title(label)}; {last} confirms that one"
        )
        raise TableError({problem: remedy})
    warn_of_spellings(table, label, list(counts))
    warn_of_odd_labels(table, label, counts)
    return classes
