"""Dataclasses to the values of strict JSON, and back."""

import dataclasses
import math
import types
import typing
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from krkgpu.errors import InputError

T = TypeVar("T")
_field_types = cache(typing.get_type_hints)


def to_plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {f.name: to_plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {key: to_plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [to_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def from_plain(kind: type[T], value: Any) -> T:
    """Rebuild a value by its annotations. Unknown fields are ignored; absent ones take defaults."""
    return typing.cast(T, _rebuild(kind, value))


def _rebuild(kind: Any, value: Any) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType:  # Always `X | None`.
        return None if value is None else _rebuild(arguments[0], value)
    if origin is list:
        return [_rebuild(arguments[0], item) for item in _rebuild(list, value)]
    if origin is dict:
        return {key: _rebuild(arguments[1], item) for key, item in _rebuild(dict, value).items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        hints, fields = _field_types(kind), _rebuild(dict, value)
        return kind(**{k: _rebuild(hints[k], v) for k, v in fields.items() if k in hints})
    if kind is float and (value is None or isinstance(value, int)):
        return math.nan if value is None else float(value)
    if not isinstance(value, kind):
        raise TypeError(f"expected {kind.__name__}, found {value!r:.40}")
    return value


def require_known_format(path: Path, found: int, newest: int) -> None:
    if found > newest:
        raise InputError(
            f"{path} has format {found}, and this krkgpu reads up to {newest}; upgrade krkgpu"
        )
