"""Intercepts that are free within a range, and the one rule by which every search treats them.

Where no coefficient of a pair lies strictly between its bounds, any intercept in a range is
optimal. Half that range is the pair's *slack*. Our solvers take the middle. So does LIBSVM if all
rows have the same weight. With unequal weights, rounding often leaves one of its coefficients short
of its bound, and it takes an end. At a small C, that gives every row the same class.

People hand a search's winner to a stock SVC. So a cell cannot win if its intercept is *too free* in
any fold, unless that is so for every cell.
"""

import numpy as np

from krkgpu.support.arrays import Floats, Mask
from krkgpu.svm.certificate import audit_fits
from krkgpu.svm.problem import Fits, Problem

WARNING = (
    "every C that was searched is so small that the intercept is free within a wide range, and "
    "scikit-learn's SVC may give all rows one class with the winner's parameters; search larger "
    "values of C"
)

_MOST_SLACK = 0.1  # The margin is at 1. From about 0.5, an end of the range gives one class.
_NEAR_A_BOUND = 1e-6  # As a share of that bound.
_TOLERANCES = 10  # A solver's own error can look like a slack of so many times its tolerance.


def has_unequal_weights(problem: Problem, fold: int) -> bool:
    """Return whether a classifier's training rows differ in weight."""
    if problem.formulation.is_regression:
        return False
    weights = problem.weights(problem.fold(fold))
    return bool(np.ptp(weights[weights > 0]) > 0)


def are_too_free(problem: Problem, fold: int, slack: Floats) -> Mask:
    """Given the slack of each pair in some fits of one fold, return which are too free."""
    is_wide = slack > _MOST_SLACK
    if is_wide.any() and has_unequal_weights(problem, fold):
        return is_wide
    return np.zeros(slack.shape, bool)


def slack_of(problem: Problem, fits: Fits) -> Floats:
    """Return fits by pairs.

    Where the backend is silent, the certificate tells from the coefficients.
    """
    if fits.slack is not None:
        return np.asarray(fits.slack)
    alpha = np.abs(fits.coefficients)
    limits = np.outer(fits.c_values, problem.weights(problem.fold(fits.fold)))[:, None]
    is_free = (alpha > _NEAR_A_BOUND * limits) & (alpha < (1 - _NEAR_A_BOUND) * limits)
    if problem.classes == 2 and is_free.any(axis=(1, 2)).all():
        return np.zeros(fits.intercepts.shape)
    found = audit_fits(problem, [fits])
    up = found.highest_intercepts - fits.intercepts
    down = fits.intercepts - found.lowest_intercepts
    slack = np.maximum(up, down)
    return np.where(slack > _TOLERANCES * problem.tol, slack, 0.0)
