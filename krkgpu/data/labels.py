"""From a column of labels to classes and their codes."""

from collections import Counter

import msgspec
import numpy as np

from krkgpu.data.options import ReadOptions
from krkgpu.data.table import cleaned, number_of
from krkgpu.support.arrays import Ints
from krkgpu.support.errors import InputError, log
from krkgpu.support.text import listed


class Classes(msgspec.Struct, frozen=True):
    """A label's code is its place in `names`. Of two classes, the second is the positive one."""

    first: str = msgspec.field(name="negative")
    second: str = msgspec.field(name="positive")
    rest: list[str] = []  # The labels that the first stands for, in one against the rest.

    @property
    def names(self) -> tuple[str, ...]:
        return self.first, self.second


def identity(label: str) -> float | str:
    """Return what makes a label the same as another: +1 is 1.0, and Yes is yes."""
    number = number_of(label)
    return label.casefold() if number is None else number


def count_labels(labels: list[str]) -> dict[str, int]:
    """Count each label under its commonest spelling, in scikit-learn's order of classes."""
    spelling: dict[float | str, str] = {}
    counts: Counter[str] = Counter()
    for label, count in Counter(labels).most_common():
        name = spelling.setdefault(identity(label), label)
        if name != label and number_of(label) is None:
            log.warning(f"the label {label!r} is taken to be {name!r}")
        counts[name] += count
    numeric = all(isinstance(key, float) for key in spelling)
    return {name: counts[name] for name in sorted(counts, key=float if numeric else str)}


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
            raise InputError(
                f"{where} has {len(counts):,} labels: {listing}; set one against the rest with "
                "--positive LABEL, or name another column with --label"
            )
        return Classes(*counts)  # type: ignore[arg-type]
    rest = [name for name in counts if identity(name) != identity(cleaned(positive))]
    if len(rest) == len(counts):
        raise InputError(f"{where} has no label {positive!r} for --positive; it has {listing}")
    [chosen] = set(counts) - set(rest)
    return Classes(rest[0], chosen) if len(rest) == 1 else Classes(f"not {chosen}", chosen, rest)


def codes_of(where: str, labels: list[str], classes: Classes) -> Ints:
    """Return each row's class. A label new to the model can only be one of the rest."""
    codes = dict.fromkeys(map(identity, classes.rest), 0)
    codes |= {identity(name): code for code, name in enumerate(classes.names)}
    found = {label: codes.get(identity(label)) for label in dict.fromkeys(labels)}
    if new := [label for label, code in found.items() if code is None]:
        if not classes.rest or len(new) == len(found):
            raise InputError(
                f"{where} has labels that the training file does not: {listed(new)}; its classes "
                f"are {listed(classes.names)}"
            )
        log.warning(f"{where} has new labels, counted as {classes.first}: {listed(new)}")
    return np.array([found[label] or 0 for label in labels], np.int64)
