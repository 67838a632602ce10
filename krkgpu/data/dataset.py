"""Labelled rows."""

from dataclasses import dataclass

from krkgpu.arrays import Floats, Mask


@dataclass(frozen=True)
class Dataset:
    name: str
    x: Floats
    y: Mask  # True for the positive class.
    classes: tuple[str, str]  # The names of the negative and the positive class.
