"""Dataclasses as strict JSON, and back. msgspec converts and checks them.

Their field names are today's format. A stored record is first upgraded to it, as plain dicts.
Unknown fields are ignored, and absent ones take their defaults.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from krkgpu.storage.upgrades import Upgrades
from krkgpu.support.errors import InputError, describe
from krkgpu.support.files import write_text

T = TypeVar("T")

DAMAGE = (ValueError, TypeError, KeyError, IndexError, AttributeError)  # How a bad record shows.


def to_json(value: Any) -> bytes:
    return msgspec.json.encode(value, enc_hook=float)


def from_fields(fields: Any, kind: type[T]) -> T:
    """Return the value of this type that decoded JSON stands for, or raise ValueError."""
    try:
        return msgspec.convert(
            fields, kind, str_keys=True, dec_hook=lambda measured, value: measured(value)
        )
    except msgspec.MsgspecError as error:
        raise ValueError(str(error)) from error


def decoded(text: bytes | str) -> Any:
    """Return JSON as dicts and lists, or raise ValueError."""
    try:
        return msgspec.json.decode(text)
    except msgspec.MsgspecError as error:
        raise ValueError(str(error)) from error


def save_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(json.loads(to_json(value)), indent=1) + "\n")


def load_json(
    path: Path, kind: type[T], upgrades: Upgrades, check: Callable[[T], None] | None = None
) -> T:
    """Read a stored file of any format, or raise InputError.

    `check` may look at the value further, and raise ValueError if it is damaged.
    """
    try:
        value = from_fields(upgrades.apply(decoded(path.read_text("utf-8-sig")), path), kind)
        if check:
            check(value)
    except InputError:
        raise
    except DAMAGE as error:
        raise InputError(f"{path} is damaged ({describe(error)})") from error
    return value
