"""Whether a column can be the label, and which classes it has."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from krkgpu.support.errors import InputError
from krkgpu.support.limits import check_class_count
from krkgpu.support.text import listed
from krkgpu.tables.columns import Classes
from krkgpu.tables.diagnostics import Diagnostics, TableError
from krkgpu.tables.options import ReadOptions
from krkgpu.tables.table import Table
from krkgpu.tables.texts import (
    Texts,
    holds_numbers,
    labels_of,
    present_texts,
    texts_among_numbers,
    texts_of,
)
from krkgpu.tables.values import amount_of, cleaned, identity, loose_identity, number_of, unit_of

_FEW_ROWS = 5  # A label is rare if fewer rows have it.
_MANY_RARE = 5
_MANY_VALUES = 30
_FEW_CODES = 5
# The names that a label often has, the likeliest first.
_LABEL_NAMES = ("target", "label", "survived", "outcome", "churn", "diagnosis", "class", "response")
# A label may well have one of these names, but so may a feature.
_OTHER_LABEL_NAMES = ("y", "labels", "species", "category", "kind", "type", "result", "status")


def label_counts(
    table: Table, k: int, options: ReadOptions, diagnostics: Diagnostics
) -> dict[str, int]:
    """Count each label under its commonest spelling, in scikit-learn's order of classes."""
    is_named = k in table.find_all("--categorical", options.categorical)
    is_gap = table.gap_test(
        words_are_values=is_named and options.missing in (None, "mark", "refuse")
    )
    identity_of = loose_identity if table.rules.prepares_columns else identity
    spelling: dict[float | str, str] = {}
    counts: Counter[str] = Counter()
    for label, count in Counter(
        labels_of(table.columns[k], options.decimal).counts()
    ).most_common():
        if is_gap(label):
            continue
        name = spelling.setdefault(identity_of(label), label)
        if name != label and number_of(label) is None:
            diagnostics.warn(f"the label {label!r} is taken to be {name!r}")
        counts[name] += count
    if not all(isinstance(key, float) for key in spelling):
        return dict(sorted(counts.items()))
    names = (spelling[number] for number in sorted(spelling))
    return {name.replace("\u2212", "-"): counts[name] for name in names}


def is_target(table: Table, k: int, options: ReadOptions) -> bool:
    """Return whether a column of labels holds measurements: fractions, and more than a few."""
    if options.multiclass or options.positive is not None or not table.rules.prepares_columns:
        return False
    values = table.columns[k]
    if isinstance(values, Texts):
        texts = texts_among_numbers(values)
        unit = unit_of(texts[0]) if texts else ""
        amounts = [amount_of(text, unit, options.decimal or ".") for text in texts]
        numbers = np.unique([amount for amount in amounts if amount is not None])
        if 2 * amounts.count(None) >= len(amounts):
            return False
    else:
        numbers = np.unique(values[~np.isnan(values)])
    are_codes = len(numbers) <= 2 or (
        len(numbers) <= _FEW_CODES and 2 * len(numbers) <= len(values)
    )
    return bool((numbers != numbers.round()).any()) and not are_codes


def choose_classes(where: str, counts: dict[str, int], options: ReadOptions) -> Classes:
    """Return a class for each label or, with --positive, that label against the rest."""
    listing = listed([f"{name} ({count:,})" for name, count in counts.items()], most=50)
    if len(counts) < 2:
        raise InputError(
            f"{where} has the one label {listing}, and two are needed; if another column holds "
            "the labels, name it with --label"
        )
    positive = options.positive
    if positive is None:
        if len(counts) > 2:
            _refuse_unless_classes(where, counts, options.multiclass)
            check_class_count(where, len(counts))
        return Classes.of(list(counts))
    rest = [name for name in counts if identity(name) != identity(cleaned(positive))]
    if len(rest) == len(counts):
        raise InputError(f"{where} has no label {positive!r} for --positive; it has {listing}")
    [chosen] = set(counts) - set(rest)
    if len(rest) == 1:
        return Classes(rest[0], chosen)
    return Classes(f"not {chosen}", chosen, rest)


def _refuse_unless_classes(where: str, counts: dict[str, int], multiclass: bool) -> None:
    """Refuse labels that look like measurements or IDs. --multiclass allows them."""
    numbers = [number for name in counts if (number := number_of(name)) is not None]
    is_numeric = len(numbers) == len(counts)
    sizes = list(counts.values())
    what = f"{where} has {len(counts):,} different values, such as {listed(list(counts), most=5)}"
    if multiclass:
        return
    advice = (
        "name the column of the labels with --label or, if these are the classes, use --multiclass"
    )
    if is_numeric and _look_like_measurements(numbers, sizes):
        problem = (
            f"{what}, which look like measurements, not classes; use --regression to predict "
            f"them, or {advice}"
        )
        raise TableError({problem: {"regression": True}})
    if not is_numeric and _count_rare(sizes) >= _MANY_RARE and 2 * len(sizes) > sum(sizes):
        raise InputError(f"{what}, which look like IDs, not classes; {advice}")


def _look_like_measurements(numbers: list[float], sizes: list[int]) -> bool:
    """Judge whole numbers, given how many rows have each.

    They are measurements if many of them, and a fifth, are rare. So are very many, unless they are
    counted from 0 or 1 and no class is over twice as large as another.
    """
    if _count_rare(sizes) >= max(_MANY_RARE, len(sizes) / 5):
        return True
    are_counted = min(numbers) >= 0 and max(numbers) <= len(numbers)
    are_even = max(sizes) <= 2 * min(sizes)
    return len(sizes) > _MANY_VALUES and not (are_counted and are_even)


def _count_rare(sizes: list[int]) -> int:
    return sum(size < _FEW_ROWS for size in sizes)


def require_numeric_target(table: Table, k: int) -> None:
    if not holds_numbers(table.columns[k]):
        examples = listed(present_texts(table.columns[k]), most=5)
        raise InputError(
            f"{table.where(k)} is text, such as {examples}, and --regression needs numbers; name "
            "the target with --label or, if these are classes, leave out --regression"
        )


def likelier_label(
    table: Table, label: int, dropped: Collection[int], options: ReadOptions
) -> int | None:
    """Return a column that is named like a label and could be one, unless `label` is so named."""
    names = [name.casefold() for name in table.names]
    if not table.named or names[label] in _LABEL_NAMES + _OTHER_LABEL_NAMES:
        return None
    wanted = list(_LABEL_NAMES)
    if not _could_be_label(table, label, options):
        wanted += _OTHER_LABEL_NAMES
    for k in [names.index(name) for name in wanted if name in names]:
        if k != label and k not in dropped and _could_be_label(table, k, options):
            return k
    return None


def _could_be_label(table: Table, k: int, options: ReadOptions) -> bool:
    if options.regression:
        return holds_numbers(table.columns[k])
    if is_target(table, k, options):
        return True
    try:
        choose_classes("", label_counts(table, k, options, Diagnostics()), options)
    except InputError:
        return False
    return True


def warn_of_odd_labels(table: Table, k: int, counts: dict[str, int]) -> None:
    """Warn of a label that may be a gap, and of a last label that may have been cut short."""
    if table.is_typed or not counts:
        return
    if "None" in counts:
        table.diagnostics.warn(
            f"{table.where(k)} has the label 'None', which is read as a class; if it means that "
            "the label is missing, empty those fields"
        )
    if k != len(table.columns) - 1 or not table.ends_in_a_line:
        return
    last = texts_of(table.columns[k][-1:]).at(0)
    longer = [name for name in counts if name != last and name.startswith(last)]
    if counts.get(last) == 1 and longer:
        table.diagnostics.warn(
            f"{table.place(-1, k)}: the label {last!r} occurs only here, and is the start of "
            f"{longer[0]!r}; the file may be cut off"
        )
