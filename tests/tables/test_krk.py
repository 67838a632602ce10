"""The generated table, against the public one and against a plain search of the game."""

import hashlib
import itertools

import numpy as np
import pytest

from krkgpu import load_krk
from krkgpu.benchmarking.results import DataSummary
from krkgpu.tables.generated.krk import DEPTH_WORDS, krk_table, label_of
from krkgpu.tables.loading import krk_dataset, load_training
from krkgpu.tables.options import ReadOptions

PUBLIC_SHA256 = "497b61d20d3d9e2ce310f9f4d2ca92dbdb0691d9e449d983ec6f7baf387dc7a9"


def test_the_table_is_the_public_one_byte_for_byte(cli, tmp_path):
    assert cli("data", "--out", "new/krkopt.data").status == 0
    assert hashlib.sha256((tmp_path / "new/krkopt.data").read_bytes()).hexdigest() == PUBLIC_SHA256
    x, y = load_krk()
    assert (x.shape, y.sum(), x[0].tolist()) == ((28_056, 6), 2796, [1, 1, 2, 3, 3, 2])


def test_another_file_is_not_overwritten(cli, tmp_path):
    (tmp_path / "mine").write_text("mine")
    assert "did not write" in cli("data", "--out", "mine", "--board", 4, "--force").refusal()
    assert cli("data", "--out", "ours", "--board", 4).status == 0
    assert "--force" in cli("data", "--out", "ours", "--board", 6).refusal()
    assert cli("data", "--out", "ours", "--board", 6, "--force").status == 0
    assert (tmp_path / "mine").read_text() == "mine"


def plain_search(board):
    """Return the moves to mate from every position with Black to move, with no use of symmetry."""
    squares = set(itertools.product(range(board), repeat=2))
    around = {
        a: {b for b in squares if max(abs(a[0] - b[0]), abs(a[1] - b[1])) == 1} for a in squares
    }

    def rook_reach(rook, blockers):
        for dx, dy in ((1, 0), (-1, 0), (0, 1), (0, -1)):
            square = (rook[0] + dx, rook[1] + dy)
            while square in squares and square not in blockers:
                yield square
                square = (square[0] + dx, square[1] + dy)

    def after_white(king, rook, black):
        yield from ((to, rook, black) for to in around[king] - around[black] - {rook})
        yield from ((king, to, black) for to in rook_reach(rook, {king, black}))

    positions = [p for p in itertools.permutations(squares, 3) if p[2] not in around[p[0]]]
    depths, replies = {}, {}
    for king, rook, black in positions:
        attacked = set(rook_reach(rook, {king}))
        moves = around[black] - around[king] - attacked
        if not moves and black in attacked:
            depths[king, rook, black] = 0
        elif moves and rook not in moves:
            replies[king, rook, black] = [set(after_white(king, rook, to)) for to in moves]
    for depth in itertools.count(1):
        won = set(depths)
        lost = [p for p, each in replies.items() if p not in won and all(r & won for r in each)]
        if not lost:
            return {position: depths.get(position, -1) for position in positions}
        depths |= dict.fromkeys(lost, depth)


def mirror_images(position, board):
    for flip_x, flip_y, swap in itertools.product((False, True), repeat=3):
        image = [
            (board - 1 - x if flip_x else x, board - 1 - y if flip_y else y) for x, y in position
        ]
        yield tuple(square[::-1] if swap else square for square in image)


@pytest.mark.slow
@pytest.mark.parametrize("board", [4, 6])
def test_small_boards_agree_with_a_plain_search(board):
    rows, depths = krk_table(board)
    found = {}
    for row, depth in zip((rows - 1).reshape(-1, 3, 2).tolist(), depths.tolist(), strict=True):
        images = set(mirror_images(row, board))
        assert found.keys().isdisjoint(images)
        found |= dict.fromkeys(images, depth)
    assert found == plain_search(board)


def test_a_written_board_reads_back_as_the_same_data(cli, tmp_path):
    assert cli("data", "--board", 10, "--out", "ten").status == 0
    last = (tmp_path / "ten").read_text().splitlines()[-1]
    assert int(last.split(",")[-1]) > 16 and label_of(16) == DEPTH_WORDS[-1]
    read, generated = load_training(tmp_path / "ten", ReadOptions()), krk_dataset(10)
    assert read.x.max() == 10 and read.classes == generated.classes
    assert DataSummary.of(read).sha256 == DataSummary.of(generated).sha256


def test_another_positive_class():
    data = krk_dataset(8, ReadOptions(positive="Zero"))
    assert (data.classes, np.count_nonzero(data.y)) == (("not zero", "zero"), 27)
