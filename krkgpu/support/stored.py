"""Dataclasses as strict JSON, and back. msgspec converts and checks them.

Their field names are the stored formats. Unknown fields are ignored; absent ones take defaults.
"""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import msgspec

from krkgpu.support.errors import InputError, describe
from krkgpu.support.files import write_text

T = TypeVar("T")

if TYPE_CHECKING:
    Measured: TypeAlias = float
else:

    class Measured(float):
        """A number that may not be finite. It is then stored as null, and read as NaN."""

        @classmethod
        def from_stored(cls, value: Any) -> float:
            return cls(math.nan if value is None else value)


def to_json(value: Any) -> bytes:
    return msgspec.json.encode(value, enc_hook=lambda number: float(number))


def from_json(text: bytes | str, kind: type[T]) -> T:
    """Raise ValueError for what is not of that kind."""
    try:
        return msgspec.json.decode(text, type=kind, dec_hook=_of_our_type)
    except msgspec.MsgspecError as error:
        raise ValueError(str(error)) from error


def _of_our_type(kind: Any, value: Any) -> Any:
    return kind.from_stored(value)


class _Versioned(msgspec.Struct):
    format: int


def require_known_format(path: Path, text: bytes | str, newest: int) -> None:
    if (found := from_json(text, _Versioned).format) > newest:
        raise InputError(
            f"{path} has format {found}, and this krkgpu reads up to {newest}; upgrade krkgpu"
        )


def save_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(json.loads(to_json(value)), indent=1) + "\n")


def load_json(
    path: Path, kind: type[T], newest: int, check: Callable[[T], None] | None = None
) -> T:
    """Read a file that has a format. `check` may find it damaged, by raising any such error."""
    try:
        require_known_format(path, text := path.read_text("utf-8-sig"), newest)
        value = from_json(text, kind)
        if check:
            check(value)
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, IndexError) as error:
        raise InputError(f"{path} is damaged ({describe(error)})") from error
    return value
