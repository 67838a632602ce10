"""Objects that Python fills in and compiled code reads, as a C struct of 8-byte fields."""

import inspect
from typing import Any

import numpy as np


class Struct:
    """Annotations declare the fields. A number is held by value, and all else by its address.

    Compiled code may change the numbers and the arrays' contents. It sees an array as a bare
    pointer, with no length and no check of bounds.
    """

    fields: dict[str, Any]

    def __init_subclass__(cls) -> None:
        cls.fields = inspect.get_annotations(cls)
        for place, (name, kind) in enumerate(cls.fields.items()):
            setattr(cls, name, _Field(place, kind))

    def __init__(self, **values: Any) -> None:
        """A field that is not given is 0."""
        self._words = np.zeros(len(self.fields), np.int64)
        self._alive: dict[int, Any] = {}
        self.address = self._words.ctypes.data
        for name, value in values.items():
            setattr(self, name, value)


class _Field:
    def __init__(self, place: int, kind: Any) -> None:
        self._place, self._kind = place, kind

    def __get__(self, struct: Struct, owner: type) -> Any:
        if self._kind in (int, bool, float):
            return self._kind(self._numbers(struct)[self._place])
        return struct._alive[self._place]

    def __set__(self, struct: Struct, value: Any) -> None:
        if self._kind not in (int, bool, float):
            struct._alive[self._place] = value
            assert isinstance(value, Struct) or value.flags.c_contiguous
            value = value.address if isinstance(value, Struct) else value.ctypes.data
        self._numbers(struct)[self._place] = value

    def _numbers(self, struct: Struct) -> Any:
        return struct._words.view(np.float64) if self._kind is float else struct._words
