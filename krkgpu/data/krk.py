"""The King-Rook vs. King table of Michael Bain and Arthur van Hoff, generated or read."""

import re
import string
from pathlib import Path

import numpy as np

from krkgpu.arrays import Ints
from krkgpu.data.chess import DRAW, solve_endgame
from krkgpu.data.dataset import Dataset
from krkgpu.errors import InputError

DEPTH_WORDS = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen"),
)
_ROW = re.compile(r"([a-h]),([1-8])," * 3 + f"(draw|{'|'.join(DEPTH_WORDS)})")


def krk_table() -> tuple[Ints, list[str]]:
    """Return the six coordinates, counted from 1, and the labels, in the public table's order."""
    positions, depth = solve_endgame()
    order = np.lexsort((*positions[::-1], depth))
    labels = ["draw" if moves == DRAW else DEPTH_WORDS[moves] for moves in depth[order].tolist()]
    return positions.T[order].astype(np.int64) + 1, labels


def krk_text() -> str:
    """Return the table as the lines of krkopt.data."""
    rows, labels = krk_table()
    letter = "?" + string.ascii_lowercase
    return "".join(
        f"{letter[a]},{b},{letter[c]},{d},{letter[e]},{f},{label}\n"
        for (a, b, c, d, e, f), label in zip(rows.tolist(), labels, strict=True)
    )


def load_dataset(path: Path | None) -> Dataset:
    """Read a krkopt.data file, or generate the table."""
    rows, labels = krk_table() if path is None else _read(path)
    name = "KRK" if path is None else path.name
    return Dataset(name, rows.astype(np.float64), np.array(labels) == "draw", ("not draw", "draw"))


def _read(path: Path) -> tuple[Ints, list[str]]:
    rows, labels = [], []
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        if match := _ROW.fullmatch(line.strip()):
            *fields, label = match.groups()
            rows.append([int(v) if v.isdigit() else ord(v) - ord("a") + 1 for v in fields])
            labels.append(label)
        elif line.strip():
            raise InputError(f"{path}, line {number}: not a KRK row such as a,1,b,3,c,2,draw")
    if not rows:
        raise InputError(f"{path} has no rows")
    return np.array(rows), labels
