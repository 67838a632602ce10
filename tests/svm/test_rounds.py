"""How the cells of the rounds are chosen, on scores that are known functions of the cell."""

import math

import pytest

from krkgpu.svm.rounds import BEYOND_THE_GRID, Planner, Round
from krkgpu.svm.search import Stage
from tests.support import COARSE

SIZES = [10_000, 20_000, 40_000, 80_000]
BOTH = ["log2_c", "log2_gamma"]


def planned(score, sizes=SIZES, open_axes=BOTH, margin=0.001):
    table = [[score(c, gamma, 5000) for gamma in COARSE.log2_gamma] for c in COARSE.log2_c]
    zeros = [[0] * len(row) for row in table]
    coarse = Stage("coarse", COARSE.log2_c, COARSE.log2_gamma, zeros, zeros, table)

    def evaluate(candidates):
        scores = [[score(*point, candidates.rows)] for point in candidates.points]
        zeros = [[0] for _ in scores]
        axes = candidates.log2_c, candidates.log2_gamma
        return Round(
            candidates.name, *axes, zeros, zeros, scores, rows=candidates.rows, margin=margin
        )

    return Planner([coarse], 5000, sizes, open_axes).run(evaluate)


def peak_at(best_c, best_gamma):
    return lambda c, gamma, rows: 0.9 - 0.004 * math.hypot(c - best_c, 2 * (gamma - best_gamma))


def test_a_winner_that_stays_goes_on_with_ever_fewer_cells():
    rounds = planned(peak_at(3, -5))
    assert [each.rows for each in rounds] == SIZES
    assert {each.best.point for each in rounds} == {(3, -5)}
    assert [len(each.points) for each in rounds][-2:] == [3, 1]


def test_the_rounds_follow_a_gamma_that_rises_with_the_rows():
    def score(c, gamma, rows):
        return peak_at(3, -5 + math.log2(rows / 5000))(c, gamma, rows)

    leaders = {each.rows: each.best.point for each in planned(score)}
    assert [*leaders.values()] == [(3, -4), (3, -3), (3, -2), (3, -1)]


def test_a_large_gamma_can_come_from_far_behind():
    def score(c, gamma, rows):
        if gamma >= 1:
            return 1 - 0.33 * (5000 / rows) ** 0.5
        return 0.5 if c < 0 else 0.75

    assert planned(score)[-1].best.log2_gamma >= 1


@pytest.mark.parametrize(("on_40_000", "goes_on"), [(0.851, True), (0.848, False)])
def test_a_costly_round_takes_a_rival_only_if_it_is_about_to_catch_up(on_40_000, goes_on):
    rival = {5000: 0.8, 10_000: 0.829, 20_000: 0.844, 40_000: on_40_000}

    def score(c, gamma, rows):
        if (c, gamma) == (1, 1):
            return rival.get(rows, 0.86)
        return 0.854 if gamma < -10 else 0.5

    rounds = planned(score, sizes=[*SIZES, 160_000])
    assert (rounds[-1].best.point == (1, 1)) == goes_on


def test_of_cells_that_cannot_be_told_apart_the_cheapest_wins():
    def winner(margin):
        zeros = [[0], [0], [0]]
        scores = [[0.899], [0.9], [0.85]]
        searched = Round(
            "round 1", [1, 5, -1], [-3, -3, -3], zeros, zeros, scores, rows=9, margin=margin
        )
        return searched.best.point

    assert (winner(0.002), winner(0.0005)) == ((1, -3), (5, -3))


@pytest.mark.parametrize("sizes", [SIZES, []])
def test_an_edge_is_followed_only_on_an_open_axis_and_within_bounds(sizes):
    def largest_c(open_axes):
        rounds = planned(peak_at(99, -5), sizes, open_axes, margin=0.0)
        return max((c for each in rounds for c in each.log2_c), default=15)

    assert largest_c(BOTH) == 15 + BEYOND_THE_GRID
    assert largest_c(["log2_gamma"]) == 15


def test_without_more_rows_a_winner_within_the_grid_is_final():
    assert planned(peak_at(3, -5), sizes=[]) == []
