"""The King-Rook vs. King table of Michael Bain and Arthur van Hoff, on a board of any even size."""

import string
from collections import Counter
from collections.abc import Collection

import numpy as np

from krkgpu.arrays import Ints
from krkgpu.data.chess import DRAW, solve_endgame
from krkgpu.data.dataset import Dataset
from krkgpu.data.labels import choose_classes
from krkgpu.data.schema import CHESS_FILE, Classes, Column, Schema
from krkgpu.errors import require

USUAL_BOARD = 8
DRAW_LABEL = "draw"
DEPTH_WORDS = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen"),
)
_DEPTHS = [*DEPTH_WORDS, *map(str, range(64))]  # Well past the longest win on the largest board.


def krk_table(board: int = USUAL_BOARD) -> tuple[Ints, Ints]:
    """Return the six coordinates, counted from 1, and the depths, in the public table's order."""
    require(board in range(4, 17, 2), "--board", "an even number from 4 to 16", board)
    positions, depth = solve_endgame(board)
    order = np.lexsort((*positions[::-1], depth))
    return positions.T[order].astype(np.int64) + 1, depth[order]


def label_of(depth: int) -> str:
    if depth == DRAW:
        return DRAW_LABEL
    return DEPTH_WORDS[depth] if depth < len(DEPTH_WORDS) else str(depth)


def krk_text(board: int = USUAL_BOARD) -> str:
    """Return the table as the lines of krkopt.data."""
    rows, depths = krk_table(board)
    letter = "?" + string.ascii_lowercase
    return "".join(
        f"{letter[a]},{b},{letter[c]},{d},{letter[e]},{f},{label_of(depth)}\n"
        for (a, b, c, d, e, f), depth in zip(rows.tolist(), depths.tolist(), strict=True)
    )


def has_krk_labels(labels: Collection[str]) -> bool:
    depths = {label.casefold() for label in labels} - {DRAW_LABEL}
    return 0 < len(depths) < len(labels) and depths <= set(_DEPTHS)


def classes_of_krk(where: str, counts: dict[str, int], positive: str | None) -> Classes:
    if (positive or DRAW_LABEL).casefold() != DRAW_LABEL:
        return choose_classes(where, counts, positive)
    return Classes(f"not {DRAW_LABEL}", DRAW_LABEL, _DEPTHS)


def krk_dataset(board: int = USUAL_BOARD, positive: str | None = None) -> Dataset:
    rows, depths = krk_table(board)
    counts = Counter(depths.tolist())
    classes = classes_of_krk("the KRK table", {label_of(d): n for d, n in counts.items()}, positive)
    y = np.isin(depths, [depth for depth in counts if label_of(depth) == classes.positive])
    columns = [
        column
        for piece in ("white_king", "white_rook", "black_king")
        for column in (Column(f"{piece}_file", CHESS_FILE), Column(f"{piece}_rank"))
    ]
    schema = Schema(columns, classes, "depth", len(columns), named=True, is_krk=True)
    name = "KRK" if board == USUAL_BOARD else f"KRK {board}x{board}"
    notes = ["Generated from the rules of chess."]
    return Dataset(name, rows.astype(np.float64), y, schema, notes)
