"""Options are declared once, as the fields of a dataclass that are annotated with an `Option`.

The command line, a suite's file and `krkgpu.benchmark` all take their options from those fields.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, get_type_hints

import msgspec

from krkgpu.support.errors import InputError


@dataclass(frozen=True)
class Option:
    """How a field is given on the command line. The help text states any default itself."""

    help: str
    metavar: str | None = None
    flag: str = ""  # By default it is made of the field's name.
    typed: Any = None  # The type in which it is typed, where cli/parsing.py must convert that.
    kind: Any = None  # The field's own type. `options_of` fills in these three.


@cache
def options_of(group: type) -> dict[str, Option]:
    """Return the options of a dataclass, by the names of their fields."""
    options = {}
    for name, hint in get_type_hints(group, include_extras=True).items():
        for option in getattr(hint, "__metadata__", ()):
            kind = hint.__origin__
            flag = option.flag or "--" + name.replace("_", "-")
            options[name] = replace(option, flag=flag, typed=option.typed or kind, kind=kind)
    return options


def converted(name: str, value: Any, kind: Any) -> Any:
    """Return a value from Python or from TOML in an option's type.

    Anything may stand for a text, and a single value for a list of texts.
    """
    try:
        value = msgspec.to_builtins(value, enc_hook=_as_builtin)
        items = value if isinstance(value, list | tuple) else [value]
        if kind == list[str]:
            return [str(item) for item in items]
        if kind in (str, str | None) and not isinstance(value, dict):
            return ",".join(map(str, items))
        return msgspec.convert(value, kind, strict=False)
    except (msgspec.ValidationError, TypeError) as error:
        raise InputError(f"{name} cannot be {value!r:.60}: {error}") from error


def _as_builtin(value: Any) -> Any:
    """Convert what msgspec does not know, such as NumPy's numbers and arrays, or a range."""
    return value.tolist() if hasattr(value, "tolist") else list(value)
