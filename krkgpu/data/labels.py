"""From a column of labels to classes and their codes."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Self

import msgspec
import numpy as np

from krkgpu.data.options import ReadOptions
from krkgpu.data.remarks import Remarks
from krkgpu.data.table import RawTable, cleaned, labels_of, marked, number_of
from krkgpu.support.arrays import Ints
from krkgpu.support.errors import InputError
from krkgpu.support.limits import check_class_count
from krkgpu.support.text import listed

# Whole numbers are taken for measurements if at least _MANY_RARE of them, and a fifth, occur fewer
# than _FEW_ROWS times; or if there are over _MANY_VALUES, other than even classes counted from 0 or
# 1.
_FEW_ROWS, _MANY_RARE, _MANY_VALUES = 5, 5, 30


class Classes(msgspec.Struct, frozen=True):
    """A label's code is its place in `names`. Of two classes, the second is the positive one."""

    first: str = msgspec.field(name="negative")
    second: str = msgspec.field(name="positive")
    rest: list[str] = []  # The labels that the first stands for, in one against the rest.
    more: list[str] = []  # The classes after the first two.

    @property
    def names(self) -> tuple[str, ...]:
        return self.first, self.second, *self.more

    @classmethod
    def of(cls, names: Sequence[str]) -> Self:
        return cls(names[0], names[1], more=list(names[2:]))


def identity(label: str) -> float | str:
    """Return what makes a label the same as another: +1 is 1.0, and Yes is yes."""
    number = number_of(label)
    return label.casefold() if number is None else number


def label_counts(table: RawTable, k: int, options: ReadOptions, remarks: Remarks) -> dict[str, int]:
    """Count each label under its commonest spelling, in scikit-learn's order of classes."""
    texts = labels_of(table.columns[k], options.decimal)
    is_named = k in table.find_all("--categorical", options.categorical)
    is_gap = table.gap_test(words_are_values=is_named and options.missing in (None, "refuse"))
    labels = itertools.compress(texts, ~marked(texts, is_gap))
    spelling: dict[float | str, str] = {}
    counts: Counter[str] = Counter()
    for label, count in Counter(labels).most_common():
        name = spelling.setdefault(identity(label), label)
        if name != label and number_of(label) is None:
            remarks.warn(f"the label {label!r} is taken to be {name!r}")
        counts[name] += count
    if not all(isinstance(key, float) for key in spelling):
        return dict(sorted(counts.items()))
    names = (spelling[number] for number in sorted(spelling))
    return {name.replace("\u2212", "-"): counts[name] for name in names}


def choose_classes(where: str, counts: dict[str, int], options: ReadOptions) -> Classes:
    positive = options.positive
    listing = listed([f"{name} ({count:,})" for name, count in counts.items()], most=50)
    if len(counts) < 2:
        raise InputError(
            f"{where} has the one label {listing}, and two are needed; if another column holds "
            "the labels, name it with --label"
        )
    if positive is None:
        if len(counts) > 2:
            _refuse_measurements(where, counts, options.multiclass)
            check_class_count(where, len(counts))
        return Classes.of([*counts])
    rest = [name for name in counts if identity(name) != identity(cleaned(positive))]
    if len(rest) == len(counts):
        raise InputError(f"{where} has no label {positive!r} for --positive; it has {listing}")
    [chosen] = set(counts) - set(rest)
    return Classes(rest[0], chosen) if len(rest) == 1 else Classes(f"not {chosen}", chosen, rest)


def _refuse_measurements(where: str, counts: dict[str, int], multiclass: bool) -> None:
    numbers, rows = [n for name in counts if (n := number_of(name)) is not None], [*counts.values()]
    is_numeric, rare = len(numbers) == len(counts), sum(count < _FEW_ROWS for count in rows)
    what = f"{where} has {len(counts):,} different values, such as {listed([*counts], most=5)}"
    if is_numeric and not all(number.is_integer() for number in numbers):
        raise InputError(
            f"{what}; fractions are measurements, not classes, so use --regression to predict "
            "them, or name the column of the labels with --label"
        )
    if is_numeric:
        are_codes = (
            max(numbers) <= len(numbers) and min(numbers) >= 0 and max(rows) <= 2 * min(rows)
        )
        doubtful = rare >= max(_MANY_RARE, len(rows) / 5) or (
            len(rows) > _MANY_VALUES and not are_codes
        )
    else:
        doubtful = rare >= _MANY_RARE and 2 * len(rows) > sum(rows)
    if doubtful and not multiclass:
        doubt = "IDs, not classes;"
        if is_numeric:
            doubt = "measurements, not classes; use --regression to predict them, or"
        raise InputError(
            f"{what}, which look like {doubt} name the column of the labels with --label or, if "
            "these are the classes, use --multiclass"
        )


def codes_of(
    where: str, labels: list[str], classes: Classes, remarks: Remarks, is_whole: bool = True
) -> Ints:
    """Return each row's class. A label new to the model can only be one of the rest."""
    codes = dict.fromkeys(map(identity, classes.rest), 0)
    codes |= {identity(name): code for code, name in enumerate(classes.names)}
    found = {label: codes.get(identity(label)) for label in dict.fromkeys(labels)}
    if new := [label for label, code in found.items() if code is None]:
        if not classes.rest or (len(new) == len(found) and is_whole):
            problem = (
                f"{where} has labels that the training file does not: {listed(new)}; its classes "
                f"are {listed(classes.names)}"
            )
            if new == labels[-1:] and any(name.startswith(new[0]) for name in classes.names):
                problem += "; the file may be cut off in its last line"
            raise InputError(problem)
        remarks.warn(f"{where} has new labels, counted as {classes.first}: {listed(new)}")
    found |= dict.fromkeys(new, 0)
    return np.fromiter(map(found.__getitem__, labels), np.int64)
