"""Labelled rows."""

from dataclasses import dataclass, field

from krkgpu.arrays import Floats, Mask
from krkgpu.data.schema import Schema


@dataclass(frozen=True)
class Dataset:
    name: str
    x: Floats  # A column for each of the schema's: a category as its code, a missing value as NaN.
    y: Mask  # True for the positive class.
    schema: Schema
    notes: list[str] = field(default_factory=list)  # How the file was understood.

    @property
    def classes(self) -> tuple[str, str]:
        return self.schema.classes.names
