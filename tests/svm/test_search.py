import numpy as np
import pytest

from krkgpu.support.errors import InputError
from krkgpu.svm.search import (
    Best,
    CellResult,
    Grid,
    break_ties,
    edges_reached,
    exponents,
    fill_stage,
)
from krkgpu.tables.encoding.scaling import fit_scaling
from krkgpu.tables.splitting import count_training_rows, require_rows_for_folds
from tests.support import COARSE, RBF_KERNEL, krk, split_of


@pytest.mark.parametrize("scored", [False, True])
def test_equal_counts_tie_whatever_their_folds(scored):
    grid = Grid("coarse", [0.0, 1.0], [0.0])
    folds = {(1.0, 1.0): [7, 7, 7, 7, 8], (2.0, 1.0): [7, 7, 8, 7, 7]}
    results = [CellResult(*cell, n, [k / 10 for k in n], 0) for cell, n in folds.items()]
    assert fill_stage(grid, results, scored).best.log2_c == 0


def test_a_cell_with_a_fit_of_ours_that_did_not_converge_cannot_win():
    grid = Grid("coarse", [0.0, 1.0], [0.0])
    results = [CellResult(1.0, 1.0, [7], [0.7], 0), CellResult(2.0, 1.0, [9], [0.9], 1)]
    assert fill_stage(grid, results, scored=False).best.log2_c == 0


def test_the_fine_grid_holds_the_coarse_winner_on_an_uneven_axis():
    fine = Grid("coarse", [0.0, 1.0, 9.0], [-3.0]).refined(1.0, -3.0)
    assert (1.0, -3.0) in fine.points and len(fine.points) == 11


def test_ties_go_to_the_smallest_c_then_gamma_in_any_order():
    merits = {(3, -5): 9, (1, 2): 9, (1, 0): 9, (-1, -9): 8}
    assert break_ties(merits) == break_ties(dict(reversed(merits.items()))) == (1, 0)
    assert exponents(15, -5, -2) == exponents(-5, 15, 2)
    assert split_of(krk(), 500, log2_c=[3.0, 1.0]).coarse_grid.log2_c == [1, 3]


def test_the_fine_grid_spans_the_midpoints_and_stops_at_an_edge():
    fine = COARSE.refined(15, -9)
    assert (len(COARSE.cells(RBF_KERNEL)), len(fine.cells(RBF_KERNEL))) == (110, 121)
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
        require_rows_for_folds(np.arange(13) < 3, 5, ("common", "rare"))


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
