import numpy as np
import pytest

from krkgpu.backends.protocol import Cell
from krkgpu.data.scaling import fit_scaling
from krkgpu.data.split import count_training_rows, held_out_masks
from krkgpu.errors import InputError
from krkgpu.harness.settings import Settings
from krkgpu.search import Best, Grid, edges_reached, exponents, fill_stage, pick_winner
from krkgpu.tally import CellResult
from tests.support import COARSE


@pytest.mark.parametrize("scored", [False, True])
def test_equal_counts_tie_whatever_their_folds(scored):
    grid = Grid("coarse", [0.0, 1.0], [0.0])
    folds = {Cell(1.0, 1.0): [7, 7, 7, 7, 8], Cell(2.0, 1.0): [7, 7, 8, 7, 7]}
    results = {cell: CellResult(*cell, n, [k / 10 for k in n], 0) for cell, n in folds.items()}
    assert fill_stage(grid, results, scored).best.log2_c == 0


def test_ties_go_to_the_smallest_c_then_gamma_in_any_order():
    merits = {(3, -5): 9, (1, 2): 9, (1, 0): 9, (-1, -9): 8}
    assert pick_winner(merits) == pick_winner(dict(reversed(merits.items()))) == (1, 0)
    assert exponents(15, -5, -2) == exponents(-5, 15, 2)
    assert Settings(log2_c=[3.0, 1.0]).coarse_grid.log2_c == [1, 3]


def test_the_fine_grid_spans_the_midpoints_and_stops_at_an_edge():
    fine = COARSE.refined(15, -9)
    assert (len(COARSE.cells), len(fine.cells)) == (110, 121)
    assert fine.log2_c == pytest.approx(np.linspace(14, 15, 11))
    assert fine.log2_gamma == pytest.approx(np.linspace(-10, -8, 11))
    assert edges_reached([COARSE, fine], Best(15, -9.2, 0)) == ["largest C"]
    assert edges_reached([COARSE, fine], Best(14, -10, 0)) == []


@pytest.mark.parametrize(
    ("rows", "own_test_rows", "expected"),
    [(28_056, False, 5000), (6250, False, 5000), (270, False, 216), (7000, True, 7000)],
)
def test_default_training_size(rows, own_test_rows, expected):
    assert count_training_rows(rows, None, own_test_rows) == expected


def test_a_class_smaller_than_the_fold_count_is_refused():
    with pytest.raises(InputError, match="'rare' has 3 training rows, too few for 5 folds"):
        held_out_masks(np.arange(13) < 3, 5, ("common", "rare"))


@pytest.mark.parametrize("method", ["zscore", "minmax"])
def test_a_constant_column_is_only_shifted(method):
    scaling = fit_scaling(np.full((3, 1), 0.1), method)
    assert scaling.apply(np.array([[0.2]])).item() == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("method", "expected"), [("zscore", [-1, 0, 1]), ("minmax", [-1, 0, 1]), ("none", [2, 5, 8])]
)
def test_scalings(method, expected):
    x = np.array([[2.0], [5.0], [8.0]])
    assert fit_scaling(x, method).apply(x).ravel().tolist() == expected
