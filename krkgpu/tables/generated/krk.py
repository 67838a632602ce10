"""The King-Rook vs. King table of Michael Bain and Arthur van Hoff, on a board of any even size."""

import string
from collections.abc import Collection

import numpy as np

from krkgpu.support.arrays import Floats, Ints
from krkgpu.support.errors import require
from krkgpu.tables.choosing.labels import choose_classes
from krkgpu.tables.columns import Classes
from krkgpu.tables.generated.chess import DRAW, solve_endgame
from krkgpu.tables.options import ReadOptions

USUAL_BOARD = 8
DRAW_LABEL = "draw"
DEPTH_WORDS = (
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
    "thirteen",
    "fourteen",
    "fifteen",
    "sixteen",
)
_DEPTHS = [*DEPTH_WORDS, *map(str, range(64))]  # Well past the longest win on the largest board.


def krk_table(board: int = USUAL_BOARD) -> tuple[Ints, Ints]:
    """Return the six coordinates, counted from 1, and the depths, in the public table's order."""
    require(board in range(4, 17, 2), "--board", "an even number from 4 to 16", board)
    positions, depth = solve_endgame(board)
    order = np.lexsort((*positions[::-1], depth))
    return positions.T[order].astype(np.int64) + 1, depth[order]


def load_krk(board: int = USUAL_BOARD, multiclass: bool = False) -> tuple[Floats, Ints]:
    """Generate the King-Rook vs. King table: six coordinates from 1, and y = 1 for a draw.

    With `multiclass`, y is the number of moves that White needs to mate, and -1 for a draw. The
    rows are sorted by label, draws first, so shuffle them before splitting.
    """
    rows, depths = krk_table(board)
    y = depths if multiclass else (depths == DRAW).astype(np.int64)
    return rows.astype(np.float64), y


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
    """Return whether the labels are `draw` and at least one depth, and nothing else."""
    depths = {label.casefold() for label in labels} - {DRAW_LABEL}
    return 0 < len(depths) < len(labels) and depths <= set(_DEPTHS)


def _depth_of(label: str) -> int:
    word = label.casefold()
    if word == DRAW_LABEL:
        return DRAW
    if word in DEPTH_WORDS:
        return DEPTH_WORDS.index(word)
    return int(word)


def classes_of_krk(where: str, counts: dict[str, int], options: ReadOptions) -> Classes:
    """Return the draws against the wins, unless the options ask for other classes."""
    if options.multiclass:
        return Classes.of(sorted(counts, key=_depth_of))
    if (options.positive or DRAW_LABEL).casefold() != DRAW_LABEL:
        return choose_classes(where, counts, options)
    return Classes(f"not {DRAW_LABEL}", DRAW_LABEL, _DEPTHS)
