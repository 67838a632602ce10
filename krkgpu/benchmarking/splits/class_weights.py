"""From `--class-weight LABEL=WEIGHT` to a weight for each class."""

from collections.abc import Iterable, Iterator, Sequence

from krkgpu.support.errors import InputError, require
from krkgpu.support.text import listed
from krkgpu.svm.problem import BALANCED
from krkgpu.tables.values import cleaned, identity, number_of

# A weight multiplies C, and these already move it across the whole of the usual grid.
_LEAST = 1e-6
_MOST = 1e6


def resolved_class_weight(
    asked: str | dict[str, float] | None, classes: Sequence[str]
) -> str | dict[str, float] | None:
    """Return the weights as they are stored: under the classes' own names, and in their order.

    Those of 1 are left out, so that all ways to ask for the same weights compare equal.
    """
    if asked in (None, "none", BALANCED):
        return BALANCED if asked == BALANCED else None
    assert asked is not None
    pairs: Iterable[tuple[str, object]]
    pairs = _pairs(asked, classes) if isinstance(asked, str) else asked.items()
    weights: dict[str, float] = {}
    for label, given in pairs:
        name = _class_called(label, classes)
        weight = number_of(str(given).strip())
        if name is None:
            raise InputError(
                f"there is no class {label!r} for --class-weight; the classes are {listed(classes)}"
            )
        if name in weights:
            raise InputError(f"--class-weight names the class {name!r} twice")
        is_usable = weight is not None and _LEAST <= weight <= _MOST
        rule = f"a number from {_LEAST:f} to {_MOST:,.0f}"
        require(is_usable, f"the --class-weight of {name!r}", rule, repr(given))
        assert weight
        weights[name] = weight
    return {name: weights[name] for name in classes if weights.get(name, 1) != 1} or None


def _class_called(label: str, classes: Sequence[str]) -> str | None:
    return next((name for name in classes if identity(name) == identity(cleaned(label))), None)


def _pairs(text: str, classes: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield each label and its weight, as text.

    A label may hold commas and equals signs, so a pair is the longest run of comma-separated pieces
    that names a class.
    """
    pieces = text.rstrip(", ").split(",")
    most = 1 + max(name.count(",") for name in classes)
    while pieces:
        for count in range(min(most, len(pieces)), 0, -1):
            label, equals, weight = ",".join(pieces[:count]).rpartition("=")
            if _class_called(label, classes) is not None:
                break
        if not equals:
            raise InputError(
                f"{pieces[0]!r} in --class-weight is not LABEL=WEIGHT, such as {classes[-1]}=2.5; "
                f"the classes are {listed(classes)}"
            )
        yield label, weight
        del pieces[:count]
