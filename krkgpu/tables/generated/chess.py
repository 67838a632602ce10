"""King and rook against king, solved by retrograde analysis.

A set of positions is an array with a column for each position. Its six rows are the file and the
rank, counted from 0, of the white king, the white rook and the black king. One position stands for
its eight mirror images.
"""

import itertools
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from krkgpu.support.arrays import Ints, Mask

Positions: TypeAlias = NDArray[np.int8]

DRAW = -1
WHITE_KING, ROOK, BLACK_KING = 0, 2, 4
_KING_STEPS = [step for step in itertools.product((-1, 0, 1), repeat=2) if step != (0, 0)]
_ROOK_STEPS = [(1, 0), (-1, 0), (0, 1), (0, -1)]


def solve_endgame(board: int = 8) -> tuple[Positions, Ints]:
    """Return every position with Black to move, and the moves that White needs to mate, or DRAW."""
    positions = _all_positions(board)
    depth = np.full(board**6, DRAW, np.int8)
    white_wins = np.zeros(board**6, bool)  # With White to move.
    lost = _only(positions, _is_lost(positions, white_wins, board))
    for moves in itertools.count():
        if lost.size == 0:
            break
        depth[_number(lost, board)] = moves
        won = _distinct(_before_white_move(lost, board), ~white_wins, board)
        white_wins[_number(won, board)] = True
        threatened = _distinct(_king_moves(won, BLACK_KING, board), depth == DRAW, board)
        lost = _only(threatened, _is_lost(threatened, white_wins, board))
    return positions, depth[_number(positions, board)].astype(np.int64)


def _only(p: Positions, wanted: Mask) -> Positions:
    """Return p[:, wanted], with each row contiguous, which makes all that follows faster."""
    return np.compress(wanted, p, axis=1)


def _all_positions(board: int) -> Positions:
    half = board // 2
    p = np.indices((half, half, board, board, board, board), np.int8).reshape(6, -1)
    p = _only(p, _is_legal(p, board))
    return _only(p, np.all(p == _canonical(p, board), axis=0))


def _canonical(p: Positions, board: int) -> Positions:
    """Mirror each position so that its white king stands in the triangle a1-d1-d4.

    If that king is on the long diagonal, the black king decides the last mirror, and then the rook.
    """
    files = _in_near_half(p[::2], board)
    ranks = _in_near_half(p[1::2], board)
    white_king, rook, black_king = np.sign(ranks - files)
    is_above_diagonal = 4 * white_king + 2 * black_king + rook > 0
    swap = is_above_diagonal * (ranks - files)  # Arithmetic is faster here than np.where.
    mirrored = np.empty_like(p)
    mirrored[::2] = files + swap
    mirrored[1::2] = ranks - swap
    return mirrored


def _in_near_half(coordinates: Positions, board: int) -> Positions:
    """Mirror the pieces' files, or their ranks, wherever the white king's is past the middle."""
    is_past_middle = 2 * coordinates[0] >= board
    return coordinates + is_past_middle * (board - 1 - 2 * coordinates)


def _number(p: Positions, board: int) -> Ints:
    """Return an index that a position shares with its mirror images alone."""
    return np.asarray(np.ravel_multi_index(tuple(_canonical(p, board)), (board,) * 6))


def _distinct(groups: Iterator[Positions], wanted: Mask, board: int) -> Positions:
    """Return each of these positions once, if `wanted` is true at its number."""
    seen = np.zeros_like(wanted)
    seen[_number(np.concatenate(list(groups), axis=1), board)] = True
    return np.array(np.unravel_index(np.flatnonzero(seen & wanted), (board,) * 6), np.int8)


def _distance(p: Positions, a: int, b: int) -> Positions:
    return np.maximum(np.abs(p[a] - p[b]), np.abs(p[a + 1] - p[b + 1]))


def _kings_can_stand(p: Positions, board: int) -> Mask:
    return np.all((p >= 0) & (p < board), axis=0) & (_distance(p, WHITE_KING, BLACK_KING) > 1)


def _is_legal(p: Positions, board: int) -> Mask:
    rook_alone = (_distance(p, ROOK, WHITE_KING) > 0) & (_distance(p, ROOK, BLACK_KING) > 0)
    return _kings_can_stand(p, board) & rook_alone


def _in_check(p: Positions) -> Mask:
    """Return where the rook attacks the black king, along a file or along a rank."""
    files = p[::2]
    ranks = p[1::2]
    return _rook_attacks(shared=files, along=ranks) | _rook_attacks(shared=ranks, along=files)


def _rook_attacks(shared: Positions, along: Positions) -> Mask:
    """Return where rook and black king have one `shared` coordinate, and nothing between them."""
    white_king, rook, black_king = 0, 1, 2
    are_aligned = (shared[rook] == shared[black_king]) & (along[rook] != along[black_king])
    from_rook = np.sign(along[white_king] - along[rook])
    from_black_king = np.sign(along[white_king] - along[black_king])
    is_blocked = (shared[white_king] == shared[rook]) & (from_rook != from_black_king)
    return are_aligned & ~is_blocked


def _moved(p: Positions, piece: int, step: tuple[int, ...]) -> Positions:
    after = p.copy()
    after[piece] += step[0]
    after[piece + 1] += step[1]
    return after


def _is_lost(p: Positions, white_wins: Mask, board: int) -> Mask:
    """Return where Black is mated, or has moves that all lead into `white_wins`."""
    can_move, can_escape = np.zeros((2, p.shape[1]), bool)
    for step in _KING_STEPS:
        after = _moved(p, BLACK_KING, step)
        allowed = _kings_can_stand(after, board) & ~_in_check(after)
        can_move |= allowed
        # A position with the rook captured is never among White's wins.
        can_escape[allowed] |= ~white_wins[_number(_only(after, allowed), board)]
    return ~can_escape & (can_move | _in_check(p))


def _king_moves(p: Positions, king: int, board: int) -> Iterator[Positions]:
    for step in _KING_STEPS:
        after = _moved(p, king, step)
        yield _only(after, _is_legal(after, board))


def _rook_moves(p: Positions, board: int) -> Iterator[Positions]:
    for step in _ROOK_STEPS:
        sliding = p
        while sliding.size:
            sliding = _moved(sliding, ROOK, step)
            sliding = _only(sliding, _is_legal(sliding, board))
            yield sliding


def _before_white_move(p: Positions, board: int) -> Iterator[Positions]:
    """Yield the positions that White can have moved from. These moves are their own reverse."""
    for before in itertools.chain(_king_moves(p, WHITE_KING, board), _rook_moves(p, board)):
        yield _only(before, ~_in_check(before))
