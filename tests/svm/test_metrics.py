import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference
from sklearn.base import BaseEstimator, ClassifierMixin

from krkgpu.support.arrays import to_host
from krkgpu.svm.defaults import SCORINGS
from krkgpu.svm.metrics.classification import evaluate
from krkgpu.svm.metrics.roc import roc
from tests.support import score_of


def arrays(labels, scores):
    return np.array(labels, bool), np.array(scores, float)


def as_pair(labels, scores):
    return labels.astype(np.int64), scores[None]


def noisy(rows, decimals=12, seed=0):
    random = np.random.RandomState(seed)
    labels = random.rand(rows) < 0.1
    return labels, np.round(random.normal(size=rows) + 2 * labels - 1, decimals)


def test_tied_scores_move_together_in_any_order():
    for rows in itertools.permutations(zip([1, 0, 1, 0, 0], [3, 2, 2, 2, 1], strict=True)):
        curve = roc(*arrays(*zip(*rows, strict=True)))
        assert curve.fpr.tolist() == pytest.approx([0, 0, 2 / 3, 1])
        assert curve.tpr.tolist() == [0, 0.5, 1, 1]
        assert curve.auc == pytest.approx(5 / 6)


def test_eer_is_interpolated():
    assert roc(*arrays([1, 1, 0, 1, 0, 0, 0], np.linspace(0.9, 0.3, 7))).eer == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("scores", "auc", "eer"), [([1, 0], 1, 0), ([0, 1], 0, 1), ([1, 1], 0.5, 0.5)]
)
def test_extreme_curves(scores, auc, eer):
    curve = roc(*arrays([1, 0], scores))
    assert (curve.auc, curve.eer) == (auc, eer)


def test_one_class_has_counts_but_no_curve():
    test, curves = evaluate(*as_pair(*arrays([0, 0, 0], [-1, -0.5, 0.2])))
    assert test.confusion == [[2, 1], [0, 0]]
    assert (test.auc, test.eer, test.recall, curves) == (None, None, None, [None, None])


def test_a_score_of_zero_is_positive():
    assert evaluate(*as_pair(*arrays([1, 0], [0.0, -0.0])))[0].matrix.tolist() == [[0, 1], [0, 1]]


@pytest.mark.parametrize("decimals", [1, 12])
def test_a_million_scores_agree_with_scikit_learn(decimals):
    labels, scores = noisy(10**6, decimals)
    fpr, tpr, _ = reference.roc_curve(labels, scores, drop_intermediate=False)
    curve = roc(labels, scores)
    assert np.abs(curve.fpr - fpr).max() <= 1e-12 and np.abs(curve.tpr - tpr).max() <= 1e-12
    assert abs(curve.auc - reference.auc(fpr, tpr)) <= 1e-12
    assert abs(curve.eer - np.interp(1, fpr + tpr, fpr)) <= 1e-12


def walk_bins(fpr, tpr):
    points, bins, first = list(zip(fpr, tpr, strict=True))[::-1], [], 0
    while first < len(points):
        after = first
        while after < len(points) and points[after][0] > points[first][0] - 0.001:
            after += 1
        bins.append((points[first][0], np.mean([y for _, y in points[first : after + 1]])))
        first = after
    return np.array(bins[::-1]).T


@given(st.integers(40, 4000), st.integers(0, 4), st.integers(0, 99))
def test_binned_curve_is_the_plain_walk(rows, decimals, seed):
    labels, scores = noisy(rows, decimals, seed)
    labels[:2] = True, False
    curve = roc(labels, scores)
    binned = curve.binned()
    np.testing.assert_allclose(
        [binned.fpr, binned.tpr], walk_bins(curve.fpr, curve.tpr), atol=1e-12
    )


class Scored(ClassifierMixin, BaseEstimator):
    """A classifier whose rows are their own scores."""

    classes_ = np.array([False, True])

    def decision_function(self, scores):
        return scores

    def predict(self, scores):
        return scores >= 0


@pytest.mark.parametrize("weights", [None, np.arange(500.0) % 4])
@pytest.mark.parametrize("name", SCORINGS)
def test_scorings_are_scikit_learns(name, weights):
    labels, scores = noisy(500, decimals=1)
    expected = reference.get_scorer(name)(Scored(), scores, labels, sample_weight=weights)
    assert score_of(name, *as_pair(labels, scores), weights) == pytest.approx(expected, abs=1e-12)


def test_on_cupy_only_single_numbers_leave_the_device(fake_cupy):
    labels, scores = noisy(20_000, decimals=3)
    on_device = fake_cupy.asarray(labels), fake_cupy.asarray(scores)
    curve, expected = roc(*on_device), roc(labels, scores)
    binned = curve.binned()
    assert (curve.auc, curve.eer) == (expected.auc, expected.eer)
    on_device, on_host = as_pair(*on_device), as_pair(labels, scores)
    assert all(score_of(name, *on_device) == score_of(name, *on_host) for name in SCORINGS)
    assert set(fake_cupy.host_copies) == {1, 2}  # The second is a count for each class.
    assert to_host(binned.tpr) == pytest.approx(expected.binned().tpr, abs=1e-9)
    assert evaluate(*on_device)[0] == evaluate(*on_host)[0]
    assert max(fake_cupy.host_copies) <= 1001  # The points to be plotted.


def test_on_cupy_weighted_figures_are_numpys_and_curves_repeat_bit_for_bit(fake_cupy):
    on_host = as_pair(*noisy(2000, decimals=2))
    weights = np.random.RandomState(0).rand(2000)
    y, scores, there = map(fake_cupy.asarray, (*on_host, weights))
    for name in SCORINGS:
        assert score_of(name, y, scores, there) == score_of(name, *on_host, weights)
    figures, curves = evaluate(y, scores, weights=there)
    assert figures == evaluate(*on_host, weights=weights)[0]
    assert curves == evaluate(y, scores, weights=there)[1]
