"""From a column of labels to two classes."""

import logging
from collections import Counter

import numpy as np

from krkgpu.arrays import Mask
from krkgpu.data.cells import number_of
from krkgpu.data.schema import Classes
from krkgpu.data.table import cleaned
from krkgpu.errors import InputError
from krkgpu.text import listed

log = logging.getLogger("krkgpu")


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


def choose_classes(where: str, counts: dict[str, int], positive: str | None) -> Classes:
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


def positive_rows(where: str, labels: list[str], classes: Classes) -> Mask:
    """Return which rows are positive. A label new to the model can only be one of the rest."""
    known = {identity(name) for name in (*classes.names, *classes.rest)}
    keys = {label: identity(label) for label in dict.fromkeys(labels)}
    if new := [label for label, key in keys.items() if key not in known]:
        if not classes.rest or len(new) == len(keys):
            raise InputError(
                f"{where} has labels that the training file does not: {listed(new)}; its classes "
                f"are {classes.negative} and {classes.positive}"
            )
        log.warning(f"{where} has new labels, counted as {classes.negative}: {listed(new)}")
    positive = identity(classes.positive)
    return np.array([keys[label] == positive for label in labels], bool)
